//! All that a fold has left behind, and the file that holds it.

use std::collections::BTreeMap;
use std::io::Read as _;
use std::ops::ControlFlow;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use serde::{Deserialize, Serialize};

use crate::inputs::Read;
use crate::model::{Error, Freshness, Json, Position, Query, Result, Stream};
use crate::store::Store;

#[derive(Default)]
pub(super) struct Outcome {
    pub results: BTreeMap<String, Json>,
    /// Each as its line in the file.
    pub emits: Vec<Json>,
    /// By stream, as `REVISION@STREAM`.
    pub links: BTreeMap<String, Vec<String>>,
}

/// A result, an emitted event or a link.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    emit: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<String>,
}

/// A null is read as no value.
fn or_null(json: Option<Json>) -> Json {
    json.unwrap_or_else(|| Json::stored("null"))
}

impl Line {
    fn to_json(&self) -> Json {
        Json::stored(serde_json::to_string(self).expect("checked JSON always encodes"))
    }
}

impl Outcome {
    /// `head` is where the log ended before the projection emitted anything.
    pub fn of(store: &Store, name: &str, head: Position) -> Result<Self> {
        let mut outcome = Self::default();
        store.query(name, &Query::default(), Freshness::default(), |entry| {
            outcome.results.insert(entry.key, entry.state);
            ControlFlow::Continue(())
        })?;
        for event in store.read(&Read { from: Some(head.0 + 1), ..Read::default() })? {
            let event = event?;
            let (emit, kind, data) = (Some(event.stream), Some(event.kind), Some(event.data));
            let line = Line { emit, kind, data, metadata: event.metadata, ..Line::default() };
            outcome.emits.push(line.to_json());
        }
        for Stream { name: stream, .. } in store.link_streams(name)? {
            let links = store.read(&Read { stream: Some(stream.clone()), ..Read::default() })?;
            let targets =
                links.map(|event| event.map(|it| format!("{}@{}", it.revision, it.stream)));
            outcome.links.insert(stream, targets.collect::<Result<_>>()?);
        }
        Ok(outcome)
    }

    pub fn outputs(&self) -> u64 {
        (self.emits.len() + self.links.values().map(Vec::len).sum::<usize>()) as u64
    }

    pub fn read(file: &Path) -> Result<Self> {
        let mut text = String::new();
        std::fs::File::open(file)
            .and_then(|bytes| DecodeReaderBytes::new(bytes).read_to_string(&mut text))
            .map_err(|error| Error::input(error).about(file))?;
        Self::parse(text.trim_start_matches('\u{feff}')).map_err(|error| error.about(file))
    }

    fn parse(text: &str) -> Result<Self> {
        const FORM: &str = r#"each value must be {"key","state"}, {"emit","type","data"} or {"link","to"}, as --update writes them"#;
        if text.trim_start().starts_with('[') {
            return Err(Error::Input(format!(
                "write the values one after another, and not in an array; {FORM}"
            )));
        }
        let mut outcome = Self::default();
        let mut lines = serde_json::Deserializer::from_str(text).into_iter::<Line>();
        while let Some(line) = lines.next() {
            let line = line.map_err(|error| Error::Input(format!("{error}; {FORM}")))?;
            let is_result = line.key.is_some() || line.state.is_some();
            let is_emit = line.emit.is_some()
                || line.kind.is_some()
                || line.data.is_some()
                || line.metadata.is_some();
            let is_link = line.link.is_some() || line.to.is_some();
            let problem = match (line, [is_result, is_emit, is_link]) {
                (Line { key: Some(key), state, .. }, [_, false, false]) => {
                    let twice = outcome.results.insert(key.clone(), or_null(state));
                    twice.map(|_| format!("the key {key:?} comes twice"))
                }
                (line @ Line { emit: Some(_), .. }, [false, _, false]) => {
                    outcome.emits.push(Line { data: Some(or_null(line.data)), ..line }.to_json());
                    None
                }
                (Line { link: Some(stream), to: Some(to), .. }, [false, false, _]) => {
                    outcome.links.entry(stream).or_default().push(to);
                    None
                }
                _ => Some(FORM.into()),
            };
            if let Some(problem) = problem {
                let number = text[..lines.byte_offset()].lines().count();
                return Err(Error::Input(format!("line {number}: {problem}")));
            }
        }
        Ok(outcome)
    }

    /// Leaves a file alone that holds this already, so that watching it does not go round in a circle.
    pub fn write(&self, file: &Path) -> Result<()> {
        let results = self.results.iter().map(|(key, state)| {
            Line { key: Some(key.clone()), state: Some(state.clone()), ..Line::default() }.to_json()
        });
        let links = self.links.iter().flat_map(|(stream, targets)| {
            targets.iter().map(|to| {
                Line { link: Some(stream.clone()), to: Some(to.clone()), ..Line::default() }
                    .to_json()
            })
        });
        let lines = results.chain(self.emits.iter().cloned()).chain(links);
        let text: String = lines.map(|line| format!("{line}\n")).collect();
        if std::fs::read(file).is_ok_and(|old| old == text.as_bytes()) {
            return Ok(());
        }
        std::fs::write(file, text).map_err(|error| Error::file(file, error))
    }
}

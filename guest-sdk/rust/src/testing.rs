//! Runs a projection natively, for `cargo test`.

use std::collections::{BTreeMap, BTreeSet};

use foldhost_wire as wire;
use jiff::Timestamp;
use serde_json::Value;

use crate::definition::Keying;
use crate::{Definition, Output, Projection, Result, exports, state};

/// Events to fold in a test.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Log(Vec<Entry>);

#[derive(Clone, Debug, Default)]
struct Entry {
    stream: String,
    revision: u64,
    kind: String,
    time: Timestamp,
    id: String,
    data: String,
    metadata: String,
    is_result: bool,
}

impl Entry {
    fn is_read_by<D>(&self, definition: &Definition<D>) -> bool {
        let Definition { streams, categories, types, results, .. } = definition;
        let category = self.stream.split('-').next();
        let from_source = if self.is_result || !results.is_empty() {
            self.is_result && results.contains(&self.kind)
        } else {
            (streams.is_empty() && categories.is_empty())
                || streams.contains(&self.stream)
                || categories.iter().any(|name| Some(name.as_str()) == category)
        };
        from_source && (types.is_empty() || types.contains(&self.kind))
    }
}

impl Log {
    /// An empty log.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends an event, at the time of the one before it or at the Unix epoch.
    pub fn append(mut self, stream: &str, kind: &str, data: Value) -> Self {
        let previous = self.0.iter().rfind(|entry| entry.stream == stream);
        self.0.push(Entry {
            stream: stream.into(),
            revision: previous.map_or(0, |entry| entry.revision + 1),
            kind: kind.into(),
            time: self.0.last().map_or(Timestamp::UNIX_EPOCH, |entry| entry.time),
            data: data.to_string(),
            ..Entry::default()
        });
        self
    }

    /// Adds a result of another projection, for a projection that reads those.
    pub fn result(mut self, projection: &str, key: &str, state: Value) -> Self {
        let (stream, kind, data) = (key.into(), projection.into(), state.to_string());
        self.0.push(Entry { stream, kind, data, is_result: true, ..Entry::default() });
        self
    }

    /// Sets the time of the last event. Panics unless `time` is RFC 3339.
    #[track_caller]
    pub fn at(mut self, time: &str) -> Self {
        self.last().time = time.parse().expect("the time should be RFC 3339");
        self
    }

    /// Sets the id of the last event.
    #[track_caller]
    pub fn id(mut self, id: &str) -> Self {
        self.last().id = id.into();
        self
    }

    /// Sets the metadata of the last event.
    #[track_caller]
    pub fn metadata(mut self, metadata: Value) -> Self {
        self.last().metadata = metadata.to_string();
        self
    }

    #[track_caller]
    fn last(&mut self) -> &mut Entry {
        self.0.last_mut().expect("append an event first")
    }

    /// Folds the log as the host would, and returns each key's state.
    ///
    /// States go through JSON after every event, so one that loses something there fails its test.
    pub fn fold<P: Projection>(&self) -> Result<BTreeMap<String, P>> {
        let states = self.run::<P>(&mut Vec::new())?.into_iter();
        states.map(|(key, json)| Ok((key, state::load(&json)?))).collect()
    }

    /// Folds the log, and returns all that the projection has emitted and linked, in order.
    pub fn outputs<P: Projection>(&self) -> Result<Vec<Output>> {
        let mut outputs = Vec::new();
        self.run::<P>(&mut outputs).map(|_| outputs)
    }

    fn run<P: Projection>(&self, outputs: &mut Vec<Output>) -> Result<BTreeMap<String, String>> {
        let (definition, projection) = (P::define(), exports::<P>());
        let mut inputs: Vec<_> =
            (1..).zip(&self.0).filter(|(_, entry)| entry.is_read_by(&definition)).collect();
        if !definition.results.is_empty() {
            let place = |entry: &Entry| definition.results.iter().position(|it| *it == entry.kind);
            inputs.sort_by_key(|&(_, entry)| (place(entry), &entry.stream));
        } else if definition.by_time {
            inputs.sort_by_key(|(_, entry)| entry.time);
        }
        let mut states = BTreeMap::<String, String>::new();
        for (position, entry) in inputs {
            let event = wire::Event {
                position: if entry.is_result { 0 } else { position },
                revision: entry.revision,
                time: entry.time.as_microsecond(),
                stream: &entry.stream,
                kind: &entry.kind,
                id: &entry.id,
                metadata: &entry.metadata,
                data: &entry.data,
                ..wire::Event::default()
            };
            let located = |error| format!("at position {position}: {error}");
            let keys = match definition.keying {
                Keying::Stream => vec![entry.stream.clone()],
                Keying::Single => vec!["all".into()],
                Keying::Computed(_) => projection.keys(&event).map_err(located)?,
            };
            for key in BTreeSet::from_iter(keys) {
                let before = states.remove(&key);
                let after =
                    projection.fold(&key, before.as_deref(), &event, outputs).map_err(located)?;
                states.extend(after.map(|state| (key, state)));
            }
        }
        if !outputs.is_empty() && !definition.outputs {
            return Err("the fold emits or links, so its definition needs `.with_outputs()`".into());
        }
        Ok(states)
    }
}

//! Makes an event of a row.

use std::borrow::Cow;

use super::row::Row;
use super::template::Template;
use super::time::TimeReader;
use crate::log::Incoming;
use crate::model::{Error, Result};

const REQUIRED: [&str; 3] = ["stream", "type", "data"];
/// `position` is passed over: `export` writes it, and the log gives its own.
const FIELDS: [&str; 8] =
    ["stream", "type", "data", "time", "id", "metadata", "revision", "position"];
/// What `export` writes for a stream whose last events were deleted.
const GAP_FIELDS: [&str; 3] = ["stream", "revision", "deleted"];
const MAPPING_ADVICE: &str =
    "to import rows that are not events yet, map them with --stream 'cart-{id}' --type '{kind}'";

/// Templates that make events of any rows. In each, `{…}` is a column name or a dotted path.
#[derive(Clone, Debug, Default)]
pub struct Mapping {
    /// The stream's name.
    pub stream: String,
    /// The event's type.
    pub kind: String,
    /// When it happened.
    pub time: Option<String>,
    /// The event's id.
    pub id: Option<String>,
}

struct Templates {
    stream: Template,
    kind: Template,
    time: Option<Template>,
    id: Option<Template>,
}

/// The columns that a mapper reads.
pub(super) struct Needs<'a> {
    pub required: Vec<&'a str>,
    pub optional: Vec<&'a str>,
    pub is_mapped: bool,
}

impl Needs<'_> {
    /// Adds the likely way out to the error of a file that lacks a column.
    pub fn advise(&self, error: Error) -> Error {
        match error {
            Error::InFile { file, line, cause } if !self.is_mapped => Error::InFile {
                file,
                line,
                cause: Error::Input(format!("{cause}; {MAPPING_ADVICE}")).into(),
            },
            _ => error,
        }
    }
}

pub(super) struct Mapper {
    /// None if the rows are events already.
    templates: Option<Templates>,
    pub times: TimeReader,
}

impl Mapper {
    pub fn new(mapping: Option<&Mapping>, times: TimeReader) -> Result<Self> {
        let templates = mapping.map(|mapping| {
            Ok::<_, Error>(Templates {
                stream: Template::parse("--stream", &mapping.stream)?,
                kind: Template::parse("--type", &mapping.kind)?,
                time: mapping
                    .time
                    .as_deref()
                    .map(|time| Template::parse("--time", time))
                    .transpose()?,
                id: mapping.id.as_deref().map(|id| Template::parse("--id", id)).transpose()?,
            })
        });
        Ok(Self { templates: templates.transpose()?, times })
    }

    pub fn needs(&self) -> Needs<'_> {
        match &self.templates {
            Some(Templates { stream, kind, time, id }) => Needs {
                required: [stream, kind]
                    .into_iter()
                    .chain(time)
                    .chain(id)
                    .flat_map(Template::fields)
                    .collect(),
                optional: Vec::new(),
                is_mapped: true,
            },
            None => Needs {
                required: REQUIRED.into(),
                optional: FIELDS[REQUIRED.len()..].into(),
                is_mapped: false,
            },
        }
    }

    pub fn event(&mut self, row: &dyn Row, take: impl FnOnce(Incoming<'_>)) -> Result<()> {
        let Some(templates) = &self.templates else { return self.ready_event(row, take) };
        let fill =
            |template: &Option<Template>| template.as_ref().map(|it| it.fill(row)).transpose();
        take(Incoming {
            stream: &templates.stream.fill(row)?,
            kind: &templates.kind.fill(row)?,
            data: row.whole(),
            time: fill(&templates.time)?.map(|time| self.times.read(&time)).transpose()?,
            id: fill(&templates.id)?.as_deref(),
            ..Incoming::default()
        });
        Ok(())
    }

    fn ready_event(&mut self, row: &dyn Row, take: impl FnOnce(Incoming<'_>)) -> Result<()> {
        let lacking = |name| {
            Error::Input(format!(
                "an event needs {name:?}, which {}; {MAPPING_ADVICE}",
                row.lack(name)
            ))
        };
        let stream = row.text("stream")?.ok_or_else(|| lacking("stream"))?;
        let revision = |text: Cow<'_, str>| {
            text.parse().map_err(|_| {
                Error::Input(format!("the revision {text:?} is not a whole number from 0"))
            })
        };
        let Some(kind) = row.text("type")? else {
            if row.json("deleted")? != Some("true") || row.stray_field(&GAP_FIELDS).is_some() {
                return Err(lacking("type"));
            }
            let revision = revision(row.text("revision")?.ok_or_else(|| lacking("revision"))?)?;
            take(Incoming {
                stream: &stream,
                revision: Some(revision),
                is_gap: true,
                ..Incoming::default()
            });
            return Ok(());
        };
        let data = row.json("data")?.ok_or_else(|| lacking("data"))?;
        if let Some(name) = row.stray_field(&FIELDS) {
            return Err(Error::Input(format!(
                "{name:?} would be lost: an event has only {}, each once; {MAPPING_ADVICE}",
                FIELDS.join(", ")
            )));
        }
        take(Incoming {
            stream: &stream,
            kind: &kind,
            data,
            time: row.text("time")?.map(|time| self.times.read(&time)).transpose()?,
            id: row.text("id")?.as_deref(),
            metadata: row.json("metadata")?,
            revision: row.text("revision")?.map(revision).transpose()?,
            is_gap: false,
        });
        Ok(())
    }
}

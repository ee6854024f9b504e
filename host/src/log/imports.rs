//! Imports into a log that is shared. The file is read once, and its rows go to all machines as events.

use std::borrow::Cow;
use std::io::BufRead;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::command::Command;
use super::{Incoming, Log};
use crate::database::{Body, Size, Turn, next_line};
use crate::model::{Error, Result};

const ROWS_AT_ONCE: usize = 64;

/// Its line, stream, type and data; its id and metadata; its time and revision; and whether it is a gap.
#[derive(Serialize, Deserialize)]
struct Row<'a>(
    u64,
    [Cow<'a, str>; 3],
    [Option<Cow<'a, str>>; 2],
    Option<Timestamp>,
    Option<u64>,
    bool,
);

impl Row<'_> {
    fn event(&self) -> Incoming<'_> {
        let Self(_, [stream, kind, data], [id, metadata], time, revision, is_gap) = self;
        let (id, metadata) = (id.as_deref(), metadata.as_deref());
        Incoming {
            stream,
            kind,
            data,
            time: *time,
            id,
            metadata,
            revision: *revision,
            is_gap: *is_gap,
        }
    }
}

pub(crate) struct Rows {
    body: Body,
    is_empty: bool,
}

impl Rows {
    pub fn add(&mut self, line: u64, event: &Incoming<'_>) -> Result<()> {
        let texts = [event.stream, event.kind, event.data].map(Cow::from);
        let optional = [event.id, event.metadata].map(|it| it.map(Cow::from));
        self.is_empty = false;
        self.body.add_line(&Row(line, texts, optional, event.time, event.revision, event.is_gap))
    }

    pub fn is_empty(&self) -> bool {
        self.is_empty
    }
}

impl Log {
    pub fn new_rows(&self) -> Rows {
        Rows { body: self.database.new_body(), is_empty: true }
    }

    /// Returns how many events it has written.
    pub fn import(
        &self,
        now: Timestamp,
        file: &str,
        digest: String,
        again: bool,
        rows: Rows,
    ) -> Result<u64> {
        self.propose(&Command::Import { now, file: file.into(), digest, again }, rows.body)
    }

    pub(super) fn import_now(
        &self,
        turn: Turn<'_>,
        now: Timestamp,
        (file, digest, again): (&str, &str, bool),
        lines: &mut dyn BufRead,
    ) -> Result<u64> {
        self.write(turn, now, Size::Bulk, |writer| {
            writer.refuse_repeat(file, digest, again)?;
            loop {
                let rows = std::iter::from_fn(|| next_line(lines).transpose());
                let rows: Vec<Row<'_>> = rows.take(ROWS_AT_ONCE).collect::<Result<_>>()?;
                if rows.is_empty() {
                    return writer.note_import(digest).map(|()| writer.added());
                }
                let events: Vec<_> = rows.iter().map(Row::event).collect();
                writer
                    .import(&events)
                    .map_err(|(nth, cause)| Error::in_file(file, rows[nth].0, cause))?;
            }
        })
    }
}

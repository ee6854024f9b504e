//! Deletes events, and records what projections need for their repair.

use std::collections::BTreeMap;

use rusqlite::Connection;
use serde::Serialize;

use super::block::Block;
use super::command::Command;
use super::{Log, links, owners, stream_index};
use crate::database::Turn;
use crate::model::link::is_link;
use crate::model::{Conflict, Error, Result, Revision};

/// What a delete did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Deleted {
    /// How many events are gone.
    #[serde(rename = "deleted")]
    pub events: u64,
}

/// A stream has lost events of one type, or links.
pub(crate) struct Deletion {
    pub stream: String,
    /// None for links.
    pub kind: Option<String>,
    /// Where the first of them had arrived.
    pub position: u64,
}

/// The least position for each stream and type.
#[derive(Default)]
struct Losses(BTreeMap<(String, Option<String>), u64>);

impl Losses {
    fn note(&mut self, stream: &str, kind: Option<&str>, position: u64) {
        let least = self.0.entry((stream.into(), kind.map(Into::into))).or_insert(position);
        *least = position.min(*least);
    }
}

impl Log {
    /// Deletes one event, or with no `revision` the whole stream.
    pub fn delete(&self, stream: &str, revision: Option<Revision>) -> Result<Deleted> {
        self.submit(Command::Delete { stream: stream.into(), revision }, &[])
    }

    pub(super) fn delete_now(
        &self,
        turn: Turn<'_>,
        stream: &str,
        revision: Option<Revision>,
    ) -> Result<Deleted> {
        let deleted = self.change(turn, |connection| {
            if let Some(projection) = owners::linker(connection, stream)? {
                return Err(Conflict::Owned { stream: stream.into(), projection }.into());
            }
            let mut losses = Losses::default();
            let events = erase(connection, stream, revision, &mut losses)?;
            if events == 0 {
                return Err(Error::NotFound(match revision {
                    Some(revision) => format!("stream {stream:?} has no revision {revision}"),
                    None => format!("there is no stream {stream:?}"),
                }));
            }
            let mut record = connection.prepare("INSERT INTO deletions VALUES (NULL, ?, ?, ?)")?;
            for ((stream, kind), position) in losses.0 {
                record.execute((stream, kind, position))?;
            }
            Ok(Deleted { events })
        })?;
        // If a reader is in the way, the repair of results tries again.
        _ = self.empty_wal();
        Ok(deleted)
    }

    /// Calls `each` for the deletions after the first `done`, up to the first `upto`.
    pub fn deletions(&self, done: u64, upto: u64, mut each: impl FnMut(Deletion)) -> Result<()> {
        let connection = self.database.connection()?;
        let mut statement = connection.prepare_cached(
            "SELECT stream, type, position FROM deletions WHERE id > ? AND id <= ?",
        )?;
        for row in statement.query_map((done, upto), |row| row.try_into())? {
            let (stream, kind, position) = row?;
            each(Deletion { stream, kind, position });
        }
        Ok(())
    }
}

/// Returns how many events there were.
fn erase(
    connection: &Connection,
    stream: &str,
    revision: Option<Revision>,
    losses: &mut Losses,
) -> Result<u64> {
    let (mut next, last) = revision.map_or((0, u64::MAX), |only| (only.0, only.0));
    let has_links = links::exist(connection)?;
    let (mut block, mut erased) = (Block::default(), 0);
    while next <= last
        && let Some(chunk) = stream_index::onward(connection, stream, next)?
    {
        let revisions =
            next.max(chunk.first_revision)..chunk.next_revision().min(last.saturating_add(1));
        if revisions.is_empty() {
            break;
        }
        for revision in revisions.clone() {
            let position = chunk.positions[(revision - chunk.first_revision) as usize];
            if !block.holds(position) {
                block.overwrite(connection)?;
                block = Block::holding(connection, position)?;
            }
            block.blank(position, |event| {
                losses.note(stream, Some(event.kind).filter(|kind| !is_link(kind)), position);
                if has_links {
                    links::kill(connection, event, |stream, at| losses.note(stream, None, at))?;
                }
                Ok(())
            })?;
            erased += 1;
        }
        next = revisions.end;
        stream_index::cut(connection, stream, chunk, revisions)?;
    }
    block.overwrite(connection)?;
    Ok(erased)
}

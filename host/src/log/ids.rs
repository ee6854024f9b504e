//! Remembers each id with a digest of its event, so that a repeat is known without the event itself.

use rusqlite::{Connection, OptionalExtension};

use crate::model::{Conflict, Error, Position, Receipt, Result, Revision};
use crate::wire;

type Digest = [u8; 16];

fn digest(event: &wire::Event<'_>) -> Digest {
    let mut hasher = blake3::Hasher::new();
    for part in [event.kind, "\t", event.metadata, "\t", event.data] {
        hasher.update(part.as_bytes());
    }
    *hasher.finalize().as_bytes().first_chunk().expect("a hash has 32 bytes")
}

/// Where the event was first written, if its id has been used.
///
/// A repeat that gives no time matches any, since its first append may have taken the clock's.
pub(super) fn find(
    connection: &Connection,
    event: &wire::Event<'_>,
    time_given: bool,
) -> Result<Option<Receipt>> {
    if event.id.is_empty() {
        return Ok(None);
    }
    let row: Option<(u64, u64, i64, Digest)> = connection
        .prepare_cached(
            "SELECT position, revision, time, digest FROM ids WHERE id = ? AND stream = ?",
        )?
        .query_row((event.id, event.stream), |row| row.try_into())
        .optional()?;
    let Some((position, revision, time, stored)) = row else { return Ok(None) };
    let revision = Revision(revision);
    if stored != digest(event) || (time_given && time != event.time) {
        return Err(
            Conflict::Id { stream: event.stream.into(), id: event.id.into(), revision }.into()
        );
    }
    Ok(Some(Receipt { position: Position(position), revision }))
}

/// Whether a stored event is remembered as it is.
pub(super) fn has(connection: &Connection, event: &wire::Event<'_>) -> Result<bool> {
    match find(connection, event, true) {
        Err(Error::Conflict(_)) => Ok(false),
        found => Ok(found?.is_some_and(|receipt| receipt.position.0 == event.position)),
    }
}

pub(super) fn remember(connection: &Connection, event: &wire::Event<'_>) -> Result<()> {
    if !event.id.is_empty() {
        let wire::Event { id, stream, position, revision, time, .. } = event;
        connection.prepare_cached("INSERT INTO ids VALUES (?, ?, ?, ?, ?, ?)")?.execute((
            id,
            stream,
            position,
            revision,
            time,
            digest(event),
        ))?;
    }
    Ok(())
}

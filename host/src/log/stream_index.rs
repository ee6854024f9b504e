//! Finds a stream's events: its positions by revision, in chunks.

use std::ops::Range;

use rusqlite::{Connection, OptionalExtension, Params};

use super::Log;
use crate::model::{Chunk, Error, Result, Revision, Stream};

pub(super) const CHUNK_REVISIONS: usize = 128;

/// The chunk that takes the stream's next event. It is empty if the last ones were deleted.
pub(super) fn last(connection: &Connection, stream: &str) -> Result<Chunk> {
    let sql = "SELECT first_revision, positions FROM stream_index
               WHERE stream = ? ORDER BY first_revision DESC LIMIT 1";
    Ok(select(connection, sql, [stream])?.unwrap_or_default())
}

/// The last chunk with events that starts at or before `revision`.
pub(crate) fn up_to(connection: &Connection, stream: &str, revision: u64) -> Result<Option<Chunk>> {
    select(
        connection,
        "SELECT first_revision, positions FROM stream_index
         WHERE stream = ? AND first_revision <= ? AND count > 0 ORDER BY first_revision DESC LIMIT 1",
        (stream, i64::try_from(revision).unwrap_or(i64::MAX)),
    )
}

/// The first chunk that ends at or after `revision`.
pub(crate) fn onward(
    connection: &Connection,
    stream: &str,
    revision: u64,
) -> Result<Option<Chunk>> {
    select(
        connection,
        "SELECT first_revision, positions FROM stream_index
         WHERE stream = ?1 AND first_revision > ?2 - ?3 AND first_revision + count > ?2 AND count > 0
         ORDER BY first_revision LIMIT 1",
        (stream, i64::try_from(revision).unwrap_or(i64::MAX), CHUNK_REVISIONS),
    )
}

fn select(connection: &Connection, sql: &str, params: impl Params) -> Result<Option<Chunk>> {
    let row: Option<(u64, Vec<u8>)> =
        connection.prepare_cached(sql)?.query_row(params, |row| row.try_into()).optional()?;
    row.map(|(first_revision, packed)| unpack(first_revision, &packed)).transpose()
}

fn unpack(first_revision: u64, packed: &[u8]) -> Result<Chunk> {
    let mut positions: Vec<u64> = postcard::from_bytes(packed).map_err(Error::damaged)?;
    for index in 1..positions.len() {
        positions[index] = positions[index].wrapping_add(positions[index - 1]);
    }
    Ok(Chunk { first_revision, positions })
}

/// Calls `visit` with every event's stream, revision and position.
pub(super) fn each(connection: &Connection, mut visit: impl FnMut((&str, u64, u64))) -> Result<()> {
    let mut statement =
        connection.prepare("SELECT stream, first_revision, count, positions FROM stream_index")?;
    for row in statement.query_map([], |row| row.try_into())? {
        let (stream, first_revision, count, packed): (String, u64, usize, Vec<u8>) = row?;
        let positions = unpack(first_revision, &packed)?.positions;
        if positions.len() != count {
            return Err(Error::damaged("a stream's events are miscounted"));
        }
        (first_revision..).zip(positions).for_each(|(revision, it)| visit((&stream, revision, it)));
    }
    Ok(())
}

fn save(connection: &Connection, stream: &str, chunk: Chunk) -> Result<()> {
    if chunk.positions.is_empty() { Ok(()) } else { write(connection, stream, chunk) }
}

pub(super) fn write(connection: &Connection, stream: &str, mut chunk: Chunk) -> Result<()> {
    for index in (1..chunk.positions.len()).rev() {
        chunk.positions[index] -= chunk.positions[index - 1];
    }
    let packed = postcard::to_stdvec(&chunk.positions).expect("numbers always encode");
    connection.prepare_cached("REPLACE INTO stream_index VALUES (?, ?, ?, ?)")?.execute((
        stream,
        chunk.first_revision,
        chunk.positions.len(),
        packed,
    ))?;
    Ok(())
}

pub(super) enum Lookup {
    At(u64),
    /// It was deleted or passed over.
    Gone,
    NotYet,
}

pub(super) fn look_up(connection: &Connection, stream: &str, revision: u64) -> Result<Lookup> {
    if let Some(chunk) = up_to(connection, stream, revision)?
        && let Some(&position) = chunk.positions.get((revision - chunk.first_revision) as usize)
    {
        return Ok(Lookup::At(position));
    }
    let is_gone = revision < last(connection, stream)?.next_revision();
    Ok(if is_gone { Lookup::Gone } else { Lookup::NotYet })
}

pub(crate) fn has_events(connection: &Connection, stream: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM stream_index WHERE stream = ? AND count > 0";
    Ok(connection.prepare_cached(sql)?.exists([stream])?)
}

/// Takes `revisions` out of a stored chunk that has them all.
pub(super) fn cut(
    connection: &Connection,
    stream: &str,
    mut chunk: Chunk,
    revisions: Range<u64>,
) -> Result<()> {
    let (first, end) = (chunk.first_revision, last(connection, stream)?.next_revision());
    forget(connection, stream, first)?;
    let positions = chunk.positions.split_off((revisions.end - first) as usize);
    chunk.positions.truncate((revisions.start - first) as usize);
    save(connection, stream, chunk)?;
    let after = Chunk { first_revision: revisions.end, positions };
    if revisions.end == end {
        write(connection, stream, after)
    } else {
        save(connection, stream, after)
    }
}

pub(super) fn forget(connection: &Connection, stream: &str, first_revision: u64) -> Result<()> {
    connection
        .prepare_cached("DELETE FROM stream_index WHERE stream = ? AND first_revision = ?")?
        .execute((stream, first_revision))?;
    Ok(())
}

impl Log {
    /// Up to `limit` streams in name order, from the name `from` on.
    pub fn streams(&self, from: &str, limit: usize) -> Result<Vec<Stream>> {
        let connection = self.database.connection()?;
        let mut statement = connection.prepare_cached(
            "SELECT stream, sum(count), max(first_revision + count - 1) FROM stream_index
             WHERE stream >= ? GROUP BY stream HAVING sum(count) > 0 ORDER BY stream LIMIT ?",
        )?;
        let streams = statement.query_map((from, limit), |row| {
            Ok(Stream { name: row.get(0)?, events: row.get(1)?, revision: Revision(row.get(2)?) })
        })?;
        Ok(streams.collect::<Result<_, _>>()?)
    }

    /// The last revision of each stream whose last events were deleted, unless nothing is left of the
    /// stream and no link points to it.
    pub fn deleted_ends(&self) -> Result<Vec<(String, Revision)>> {
        let connection = self.database.connection()?;
        let mut statement = connection.prepare(
            "SELECT stream, first_revision - 1 FROM stream_index AS ended WHERE count = 0 AND (
                 EXISTS (SELECT 1 FROM stream_index WHERE stream = ended.stream AND count > 0)
                 OR EXISTS (SELECT 1 FROM links WHERE to_stream = ended.stream))",
        )?;
        let ends = statement.query_map([], |row| Ok((row.get(0)?, Revision(row.get(1)?))))?;
        Ok(ends.collect::<Result<_, _>>()?)
    }
}

//! Finds a stream's events: its positions by revision, in chunks.
//!
//! A bulk write gathers the chunks in memory and inserts them in name order, so it makes no random
//! B-tree insert for each event.

use std::ops::Range;

use rusqlite::{Connection, OptionalExtension, Params};

use super::Log;
use crate::database::PageCache;
use crate::model::{Chunk, Error, Result, Revision, Stream};
use crate::slots::{KeyHash, Slots};

const CHUNK_REVISIONS: usize = 128;
/// Bounds a bulk write's memory.
const PENDING_BYTES: usize = 128 << 20;
/// A bulk write that carries on more stored streams than this is reading the index in no order.
const LOOKUPS_IN_USUAL_CACHE: usize = 10_000;

/// The chunk that takes the stream's next event. It is empty if the last ones were deleted.
fn last(connection: &Connection, stream: &str) -> Result<Chunk> {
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
    let Some((first_revision, packed)) = row else { return Ok(None) };
    let mut positions: Vec<u64> = postcard::from_bytes(&packed).map_err(Error::damaged)?;
    for index in 1..positions.len() {
        positions[index] = positions[index].wrapping_add(positions[index - 1]);
    }
    Ok(Some(Chunk { first_revision, positions }))
}

fn save(connection: &Connection, stream: &str, chunk: Chunk) -> Result<()> {
    if chunk.positions.is_empty() { Ok(()) } else { write(connection, stream, chunk) }
}

fn write(connection: &Connection, stream: &str, mut chunk: Chunk) -> Result<()> {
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

fn forget(connection: &Connection, stream: &str, first_revision: u64) -> Result<()> {
    connection
        .prepare_cached("DELETE FROM stream_index WHERE stream = ? AND first_revision = ?")?
        .execute((stream, first_revision))?;
    Ok(())
}

/// The last chunk of each stream that a transaction has touched.
#[derive(Default)]
pub(super) struct Pending {
    streams: Slots,
    /// By slot.
    chunks: Vec<Chunk>,
    /// By slot: whether it has been written to.
    touched: Vec<bool>,
    positions: usize,
    chunks_found: usize,
}

impl Pending {
    /// The slot of each of the streams, good until this is called again.
    pub fn open<'s>(
        &mut self,
        connection: &Connection,
        streams: impl Iterator<Item = &'s str>,
    ) -> Result<Vec<u32>> {
        let bytes =
            self.streams.bytes() + size_of_val(self.chunks.as_slice()) + 16 * self.positions;
        if bytes > PENDING_BYTES {
            self.save(connection)?;
        }
        let hashed: Vec<_> = streams.map(|stream| (stream, KeyHash::of(stream))).collect();
        let slots = self.streams.find_or_add(|| hashed.iter().copied());
        for stream in &self.streams.keys()[self.chunks.len()..] {
            let chunk = last(connection, stream)?;
            self.positions += chunk.positions.len();
            self.chunks_found += usize::from(!chunk.positions.is_empty());
            if self.chunks_found == LOOKUPS_IN_USUAL_CACHE {
                self.chunks_found += 1;
                PageCache::Wide.give_to(connection)?;
            }
            self.chunks.push(chunk);
            self.touched.push(false);
        }
        // Read in one short loop, the chunks' cache misses overlap.
        for &slot in &slots {
            std::hint::black_box(self.chunks[slot as usize].positions.last().copied());
        }
        Ok(slots)
    }

    pub fn last_revision(&self, slot: u32) -> Option<Revision> {
        self.chunks[slot as usize].next_revision().checked_sub(1).map(Revision)
    }

    /// As [`Self::last_revision`], of the events that have not been deleted.
    pub fn last_left(&self, connection: &Connection, slot: u32) -> Result<Option<Revision>> {
        let chunk = &self.chunks[slot as usize];
        if chunk.first_revision == 0 || !chunk.positions.is_empty() {
            return Ok(self.last_revision(slot));
        }
        let before = up_to(connection, &self.streams.keys()[slot as usize], u64::MAX)?;
        Ok(before.map(|chunk| Revision(chunk.next_revision() - 1)))
    }

    /// True the first time that it is asked of a slot.
    pub fn touch(&mut self, slot: u32) -> bool {
        !std::mem::replace(&mut self.touched[slot as usize], true)
    }

    /// Uses up the revisions as far as `revision`, which must be above the last one.
    pub fn pass_over(&mut self, connection: &Connection, slot: u32, revision: u64) -> Result<()> {
        self.start_chunk(connection, slot, revision + 1)?;
        let end = Chunk { first_revision: revision + 1, positions: Vec::new() };
        write(connection, &self.streams.keys()[slot as usize], end)
    }

    fn start_chunk(
        &mut self,
        connection: &Connection,
        slot: u32,
        first_revision: u64,
    ) -> Result<()> {
        let new = Chunk { first_revision, positions: Vec::new() };
        let ended = std::mem::replace(&mut self.chunks[slot as usize], new);
        let stream = &self.streams.keys()[slot as usize];
        self.positions -= ended.positions.len();
        if ended.positions.is_empty() && ended.first_revision > 0 {
            forget(connection, stream, ended.first_revision)?;
        }
        save(connection, stream, ended)
    }

    /// `revision` must be above the last one.
    pub fn push(
        &mut self,
        connection: &Connection,
        slot: u32,
        revision: u64,
        position: u64,
    ) -> Result<()> {
        let chunk = &self.chunks[slot as usize];
        if revision != chunk.next_revision() || chunk.positions.len() == CHUNK_REVISIONS {
            self.start_chunk(connection, slot, revision)?;
        }
        self.chunks[slot as usize].positions.push(position);
        self.positions += 1;
        Ok(())
    }

    pub fn save(&mut self, connection: &Connection) -> Result<()> {
        let Self { streams, chunks, .. } = std::mem::take(self);
        let mut chunks: Vec<_> = streams.keys().iter().zip(chunks).collect();
        chunks.sort_unstable_by_key(|&(stream, _)| stream);
        chunks.into_iter().try_for_each(|(stream, chunk)| save(connection, stream, chunk))
    }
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

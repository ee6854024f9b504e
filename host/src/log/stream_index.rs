//! Finds a stream's events: its positions by revision, in chunks.
//!
//! A bulk write gathers the chunks in memory and inserts them in name order, so it makes no random
//! B-tree insert for each event.

use rusqlite::{Connection, OptionalExtension, Params};
use serde::Serialize;

use super::Log;
use crate::database::PageCache;
use crate::model::{Error, Result, Revision};
use crate::slots::{KeyHash, Slots};

const CHUNK_REVISIONS: usize = 128;
/// Bounds a bulk write's memory.
const PENDING_BYTES: usize = 128 << 20;
/// A bulk write that carries on more stored streams than this is reading the index in no order.
const LOOKUPS_IN_USUAL_CACHE: usize = 10_000;

/// A stream, as listed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stream {
    /// Its name.
    #[serde(rename = "stream")]
    pub name: String,
    /// How many events it has.
    pub events: u64,
    /// Its last revision.
    pub revision: Revision,
}

/// Consecutive revisions of one stream.
#[derive(Debug, Default)]
pub(super) struct Chunk {
    pub first_revision: u64,
    pub positions: Vec<u64>,
}

impl Chunk {
    /// The last chunk that starts at or before `revision`.
    pub fn up_to(connection: &Connection, stream: &str, revision: u64) -> Result<Option<Self>> {
        Self::select(
            connection,
            "SELECT first_revision, positions FROM stream_index
             WHERE stream = ? AND first_revision <= ? ORDER BY first_revision DESC LIMIT 1",
            (stream, i64::try_from(revision).unwrap_or(i64::MAX)),
        )
    }

    /// The first chunk that ends at or after `revision`.
    pub fn onward(connection: &Connection, stream: &str, revision: u64) -> Result<Option<Self>> {
        Self::select(
            connection,
            "SELECT first_revision, positions FROM stream_index
             WHERE stream = ?1 AND first_revision > ?2 - ?3 AND first_revision + count > ?2
             ORDER BY first_revision LIMIT 1",
            (stream, i64::try_from(revision).unwrap_or(i64::MAX), CHUNK_REVISIONS),
        )
    }

    fn select(connection: &Connection, sql: &str, params: impl Params) -> Result<Option<Self>> {
        let row: Option<(u64, Vec<u8>)> =
            connection.prepare_cached(sql)?.query_row(params, |row| row.try_into()).optional()?;
        let Some((first_revision, packed)) = row else { return Ok(None) };
        let mut positions: Vec<u64> = postcard::from_bytes(&packed).map_err(Error::damaged)?;
        for index in 1..positions.len() {
            positions[index] = positions[index].wrapping_add(positions[index - 1]);
        }
        Ok(Some(Self { first_revision, positions }))
    }

    pub fn next_revision(&self) -> u64 {
        self.first_revision + self.positions.len() as u64
    }

    fn save(mut self, connection: &Connection, stream: &str) -> Result<()> {
        if self.positions.is_empty() {
            return Ok(());
        }
        for index in (1..self.positions.len()).rev() {
            self.positions[index] -= self.positions[index - 1];
        }
        let packed = postcard::to_stdvec(&self.positions).expect("numbers always encode");
        connection.prepare_cached("REPLACE INTO stream_index VALUES (?, ?, ?, ?)")?.execute((
            stream,
            self.first_revision,
            self.positions.len(),
            packed,
        ))?;
        Ok(())
    }
}

/// The last chunk of each stream that a transaction has touched.
#[derive(Default)]
pub(super) struct Pending {
    streams: Slots,
    /// By slot.
    chunks: Vec<Chunk>,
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
            let chunk = Chunk::up_to(connection, stream, u64::MAX)?.unwrap_or_default();
            self.positions += chunk.positions.len();
            self.chunks_found += usize::from(!chunk.positions.is_empty());
            if self.chunks_found == LOOKUPS_IN_USUAL_CACHE {
                self.chunks_found += 1;
                PageCache::Wide.give_to(connection)?;
            }
            self.chunks.push(chunk);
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

    /// `revision` must be above the last one.
    pub fn push(
        &mut self,
        connection: &Connection,
        slot: u32,
        revision: u64,
        position: u64,
    ) -> Result<()> {
        let chunk = &mut self.chunks[slot as usize];
        if revision != chunk.next_revision() || chunk.positions.len() == CHUNK_REVISIONS {
            let ended =
                std::mem::replace(chunk, Chunk { first_revision: revision, positions: Vec::new() });
            self.positions -= ended.positions.len();
            ended.save(connection, &self.streams.keys()[slot as usize])?;
        }
        chunk.positions.push(position);
        self.positions += 1;
        Ok(())
    }

    pub fn save(&mut self, connection: &Connection) -> Result<()> {
        let Self { streams, chunks, .. } = std::mem::take(self);
        let mut chunks: Vec<_> = streams.keys().iter().zip(chunks).collect();
        chunks.sort_unstable_by_key(|&(stream, _)| stream);
        chunks.into_iter().try_for_each(|(stream, chunk)| chunk.save(connection, stream))
    }
}

impl Log {
    /// Up to `limit` streams in name order, from the name `from` on.
    pub fn streams(&self, from: &str, limit: usize) -> Result<Vec<Stream>> {
        let connection = self.database.connection()?;
        let mut statement = connection.prepare_cached(
            "SELECT stream, sum(count), max(first_revision + count - 1) FROM stream_index
             WHERE stream >= ? GROUP BY stream ORDER BY stream LIMIT ?",
        )?;
        let streams = statement.query_map((from, limit), |row| {
            Ok(Stream { name: row.get(0)?, events: row.get(1)?, revision: Revision(row.get(2)?) })
        })?;
        Ok(streams.collect::<Result<_, _>>()?)
    }
}

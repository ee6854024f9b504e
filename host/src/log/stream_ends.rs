//! What a transaction adds to the stream index.
//!
//! It only notes each event's stream, and sorts them out at the end. The index is then written in name
//! order, so a bulk write makes no random B-tree insert for each event.

use foldhash::HashMap;
use rusqlite::Connection;

use super::stream_index::{self, CHUNK_REVISIONS};
use crate::database::PageCache;
use crate::model::{Chunk, Result, Revision};
use crate::scattered;
use crate::slots::{KeyHash, Slots};

/// These bound a bulk write's memory. An event takes 8 bytes while they are sorted.
const MOST_EVENTS: usize = 32 << 20;
const MOST_STREAM_BYTES: usize = 192 << 20;
/// A bulk write that carries on more stored streams than this is reading the index in no order.
const LOOKUPS_IN_USUAL_CACHE: usize = 10_000;
/// So many streams keep the chunk that they were opened with, which spares an append a second look.
const CHUNKS_KEPT: usize = 1024;
const READ_AHEAD: usize = 64;

#[derive(Clone, Copy)]
struct End {
    next_revision: u64,
    is_stored: bool,
    /// Its last revision has no event.
    is_gap: bool,
    is_changed: bool,
    is_touched: bool,
}

/// The end of each stream that a transaction has opened.
#[derive(Default)]
pub(super) struct Ends {
    streams: Slots,
    /// By slot.
    ends: Vec<End>,
    /// By slot, for the first few.
    chunks: Vec<Chunk>,
    /// The slot of each position from `first_position` on.
    slots: Vec<u32>,
    first_position: u64,
    /// By position, the revisions that do not follow on from the stream's event before.
    jumps: HashMap<u64, u64>,
    chunks_found: usize,
}

impl Ends {
    /// The slot of each of the streams, good until this is called again.
    pub fn open<'s>(
        &mut self,
        connection: &Connection,
        streams: impl Iterator<Item = &'s str>,
    ) -> Result<Vec<u32>> {
        if self.streams.bytes() + size_of_val(self.ends.as_slice()) > MOST_STREAM_BYTES {
            self.save(connection)?;
            *self = Self::default();
        } else if self.slots.len() > MOST_EVENTS {
            self.save(connection)?;
        }
        let slots = self.streams.find_or_add(streams.map(|stream| (stream, KeyHash::of(stream))));
        for stream in &self.streams.keys()[self.ends.len()..] {
            let chunk = stream_index::last(connection, stream)?;
            let (next_revision, is_stored) = (chunk.next_revision(), chunk.next_revision() > 0);
            let is_gap = is_stored && chunk.positions.is_empty();
            if self.chunks.len() == self.ends.len() && self.chunks.len() < CHUNKS_KEPT {
                self.chunks.push(chunk);
            }
            let (is_changed, is_touched) = (false, false);
            self.ends.push(End { next_revision, is_stored, is_gap, is_changed, is_touched });
            self.chunks_found += usize::from(is_stored);
            if is_stored && self.chunks_found == LOOKUPS_IN_USUAL_CACHE {
                PageCache::Wide.give_to(connection)?;
            }
        }
        scattered::warm(slots.iter().map(|&slot| self.ends[slot as usize].next_revision as u8));
        Ok(slots)
    }

    pub fn last_revision(&self, slot: u32) -> Option<Revision> {
        self.ends[slot as usize].next_revision.checked_sub(1).map(Revision)
    }

    /// As [`Self::last_revision`], of the events that have not been deleted. Not for use after [`Self::pass_over`].
    pub fn last_left(&self, connection: &Connection, slot: u32) -> Result<Option<Revision>> {
        if !self.ends[slot as usize].is_gap {
            return Ok(self.last_revision(slot));
        }
        let before =
            stream_index::up_to(connection, &self.streams.keys()[slot as usize], u64::MAX)?;
        Ok(before.map(|chunk| Revision(chunk.next_revision() - 1)))
    }

    /// True the first time that it is asked of a slot.
    pub fn touch(&mut self, slot: u32) -> bool {
        !std::mem::replace(&mut self.ends[slot as usize].is_touched, true)
    }

    /// Uses up the revisions as far as `revision`, which must be above the last one.
    pub fn pass_over(&mut self, slot: u32, revision: u64) {
        let end = &mut self.ends[slot as usize];
        (end.next_revision, end.is_gap, end.is_changed) = (revision + 1, true, true);
    }

    /// `revision` must be above the last one, and `position` the one after the last.
    #[inline]
    pub fn push(&mut self, slot: u32, revision: u64, position: u64) {
        let end = &mut self.ends[slot as usize];
        if end.is_gap || revision != end.next_revision {
            self.jumps.insert(position, revision);
        }
        (end.next_revision, end.is_gap, end.is_changed) = (revision + 1, false, true);
        self.first_position = position - self.slots.len() as u64;
        self.slots.push(slot);
    }

    pub fn save(&mut self, connection: &Connection) -> Result<()> {
        let slots = std::mem::take(&mut self.slots);
        let offsets =
            slots.iter().enumerate().map(|(offset, &slot)| (slot as usize, offset as u32));
        let (offsets, bounds) = scattered::grouped(offsets, self.ends.len());
        drop(slots);
        let streams = self.streams.keys().iter().map(|stream| stream.as_str()).zip(0..);
        let changed = streams.filter(|&(_, slot)| self.ends[slot].is_changed);
        let mut changed: Vec<_> =
            changed.map(|(stream, slot)| (scattered::start_of(stream), stream, slot)).collect();
        changed.sort_unstable();
        let (mut kept, jumps) = (std::mem::take(&mut self.chunks), std::mem::take(&mut self.jumps));
        for (nth, &(_, stream, slot)) in changed.iter().enumerate() {
            if nth.is_multiple_of(READ_AHEAD) {
                let ahead = || changed[nth..].iter().take(READ_AHEAD);
                let first_offset = |slot| offsets.get(scattered::place_of(slot, &bounds).start);
                scattered::warm(ahead().map(|&(_, stream, slot)| {
                    let offset = first_offset(slot).map_or(0, |&it| it as u8);
                    scattered::lines::<1>(stream.as_bytes())
                        ^ u8::from(self.ends[slot].is_gap)
                        ^ offset
                }));
            }
            let end = &mut self.ends[slot];
            let mut chunk = match kept.get_mut(slot) {
                Some(chunk) => std::mem::take(chunk),
                None if end.is_stored => stream_index::last(connection, stream)?,
                None => Chunk::default(),
            };
            for &offset in &offsets[scattered::place_of(slot, &bounds)] {
                let position = self.first_position + u64::from(offset);
                let revision = jumps.get(&position).copied().unwrap_or(chunk.next_revision());
                if revision != chunk.next_revision() || chunk.positions.len() == CHUNK_REVISIONS {
                    start_chunk(connection, stream, &mut chunk, revision)?;
                }
                chunk.positions.push(position);
            }
            if end.is_gap {
                start_chunk(connection, stream, &mut chunk, end.next_revision)?;
            }
            stream_index::write(connection, stream, chunk)?;
            *end = End { is_stored: true, is_changed: false, ..*end };
        }
        Ok(())
    }
}

/// Saves a stream's last chunk, and puts an empty one in its place.
fn start_chunk(
    connection: &Connection,
    stream: &str,
    chunk: &mut Chunk,
    first_revision: u64,
) -> Result<()> {
    let ended = std::mem::replace(chunk, Chunk { first_revision, positions: Vec::new() });
    match ended.positions.is_empty() {
        true => stream_index::forget(connection, stream, ended.first_revision),
        false => stream_index::write(connection, stream, ended),
    }
}

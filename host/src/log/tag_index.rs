//! Finds categories and types: a bit for each run of 64 positions that holds one.
//!
//! Rows are keyed by their place in the log first, so writes stay at the end of the tree however many
//! names there are.

use compact_str::CompactString;
use foldhash::HashMap;
use rusqlite::{Connection, OptionalExtension};

use crate::model::Result;
use crate::model::segment::{SEGMENT_POSITIONS, bucket};

/// Bounds a bulk write's memory.
const MOST_ROWS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Tag {
    Category = 0,
    Type = 1,
}

/// The buckets of `segment` that hold any of the names.
pub(super) fn buckets<'a>(
    connection: &Connection,
    segment: u64,
    tag: Tag,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<u64> {
    let mut statement = connection.prepare_cached(
        "SELECT buckets FROM tag_index WHERE segment = ? AND tag = ? AND name = ?",
    )?;
    names.into_iter().try_fold(0, |found, name| {
        let buckets =
            statement.query_row((segment, tag as u8, name), |row| row.get(0)).optional()?;
        Ok(found | buckets.map_or(0, i64::cast_unsigned))
    })
}

/// The bits that a transaction has set. They are written late, so that no page is written twice.
#[derive(Default)]
pub(super) struct Pending {
    segment: u64,
    buckets: [HashMap<CompactString, u64>; 2],
    /// Those of the segments before, as the table has them.
    rows: Vec<(u64, usize, CompactString, u64)>,
}

impl Pending {
    pub fn push(
        &mut self,
        connection: &Connection,
        position: u64,
        tag: Tag,
        name: &str,
    ) -> Result<()> {
        if position / SEGMENT_POSITIONS != self.segment {
            self.end_segment();
            if self.rows.len() > MOST_ROWS {
                self.save(connection)?;
            }
            self.segment = position / SEGMENT_POSITIONS;
        }
        let names = &mut self.buckets[tag as usize];
        match names.get_mut(name) {
            Some(buckets) => *buckets |= bucket(position),
            None => _ = names.insert(name.into(), bucket(position)),
        }
        Ok(())
    }

    fn end_segment(&mut self) {
        for (tag, names) in self.buckets.iter_mut().enumerate() {
            self.rows.extend(names.drain().map(|(name, bits)| (self.segment, tag, name, bits)));
        }
    }

    pub fn save(&mut self, connection: &Connection) -> Result<()> {
        self.end_segment();
        self.rows.sort_unstable();
        let mut statement = connection.prepare_cached(
            "INSERT INTO tag_index VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT DO UPDATE SET buckets = buckets | ?4 WHERE buckets != buckets | ?4",
        )?;
        for (segment, tag, name, buckets) in self.rows.drain(..) {
            statement.execute((segment, tag, name.as_str(), buckets.cast_signed()))?;
        }
        Ok(())
    }
}

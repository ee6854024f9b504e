//! Finds categories and types: a bit for each run of 64 positions that holds one.
//!
//! Rows are keyed by their place in the log first, so writes stay at the end of the tree however many
//! names there are.

use compact_str::CompactString;
use foldhash::HashMap;
use rusqlite::{Connection, OptionalExtension};

use crate::model::Result;
use crate::model::segment::{SEGMENT_POSITIONS, bucket};

#[derive(Clone, Copy)]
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

/// The bits that a transaction has set in the current segment.
#[derive(Default)]
pub(super) struct Pending {
    segment: u64,
    buckets: [HashMap<CompactString, u64>; 2],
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
            self.save(connection)?;
            self.segment = position / SEGMENT_POSITIONS;
        }
        let names = &mut self.buckets[tag as usize];
        match names.get_mut(name) {
            Some(buckets) => *buckets |= bucket(position),
            None => _ = names.insert(name.into(), bucket(position)),
        }
        Ok(())
    }

    pub fn save(&mut self, connection: &Connection) -> Result<()> {
        let mut statement = connection.prepare_cached(
            "INSERT INTO tag_index VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT DO UPDATE SET buckets = buckets | ?4 WHERE buckets != buckets | ?4",
        )?;
        for (tag, names) in self.buckets.iter_mut().enumerate() {
            let mut names: Vec<_> = names.drain().collect();
            names.sort_unstable();
            for (name, buckets) in names {
                statement.execute((self.segment, tag, name.as_str(), buckets.cast_signed()))?;
            }
        }
        Ok(())
    }
}

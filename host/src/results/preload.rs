//! Finds stored states by key, and copies them all for a fold that turns out to need many.
//!
//! Reading a row in its turn costs a tenth of looking it up.

use std::ops::Range;

use compact_str::CompactString;
use rusqlite::Connection;

use super::tables::Tables;
use crate::model::Result;
use crate::slots::{KeyHash, Slots};

const FEWEST_LOOKUPS: u64 = 4096;
/// The copy is made once one in so many rows has been looked up, when each has cost as much as the other.
const ROWS_PER_LOOKUP: u64 = 16;
const ROWS_AT_ONCE: usize = 1024;

/// It is good until the table changes.
#[derive(Default)]
pub(super) struct Preload {
    lookups: u64,
    copy: Option<Copied>,
    is_too_large: bool,
}

#[derive(Default)]
struct Copied {
    keys: Slots,
    text: String,
    /// By slot.
    states: Vec<Range<usize>>,
}

impl Preload {
    /// A copy may take up `most_bytes`.
    pub fn state(
        &mut self,
        (connection, tables): (&Connection, &Tables),
        key: &str,
        most_bytes: u64,
    ) -> Result<Option<String>> {
        if let Some(Copied { keys, text, states }) = &self.copy {
            return Ok(keys.find(key).map(|slot| text[states[slot as usize].clone()].into()));
        }
        self.lookups += 1;
        if self.lookups.is_multiple_of(FEWEST_LOOKUPS)
            && !self.is_too_large
            && self.lookups * ROWS_PER_LOOKUP >= tables.rows(connection)?
        {
            self.copy = Copied::read(connection, tables, most_bytes)?;
            self.is_too_large = self.copy.is_none();
        }
        Ok(tables.state(connection, key)?.flatten())
    }

    pub fn outdate(&mut self) {
        (self.lookups, self.copy) = (0, None);
    }
}

impl Copied {
    /// None as soon as it looks like taking more than `most_bytes`.
    fn read(connection: &Connection, tables: &Tables, most_bytes: u64) -> Result<Option<Self>> {
        let (mut copy, mut keys) = (Self::default(), Vec::new());
        let count = tables.rows(connection)? as f64;
        let mut all = connection.prepare(&format!("SELECT key, state FROM {}", tables.states))?;
        let mut rows = all.query([])?;
        while let Some(row) = rows.next()? {
            let text = |column| Ok::<_, rusqlite::Error>(row.get_ref(column)?.as_str()?);
            let start = copy.text.len();
            keys.push(CompactString::from(text(0)?));
            copy.text.push_str(text(1)?);
            copy.states.push(start..copy.text.len());
            if keys.len() == ROWS_AT_ONCE || copy.text.len() as u64 > most_bytes {
                copy.add(&std::mem::take(&mut keys));
                let each = (copy.keys.bytes() + copy.text.len()) as f64 / copy.states.len() as f64;
                if each * count > most_bytes as f64 {
                    return Ok(None);
                }
            }
        }
        copy.add(&keys);
        Ok(Some(copy))
    }

    fn add(&mut self, keys: &[CompactString]) {
        self.keys.find_or_add(keys.iter().map(|key| (key.as_str(), KeyHash::of(key))));
    }
}

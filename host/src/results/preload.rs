//! Finds stored states by key, and copies them all for a fold that turns out to need many.
//!
//! Reading a row in its turn costs a tenth of looking it up.

use std::ops::Range;

use compact_str::CompactString;
use rusqlite::Connection;

use super::tables::Tables;
use crate::database::text;
use crate::model::Result;
use crate::slots::{KeyHash, Slots};

const FEWEST_LOOKUPS: u64 = 4096;
/// The copy is made once one in so many rows has been looked up, when each has cost as much as the other.
const ROWS_PER_LOOKUP: u64 = 16;
const ROWS_AT_ONCE: usize = 1024;
/// A sieve lets one new key in sixteen through, until it has 32 MiB.
const KEYS_PER_WORD: u64 = 4;
const MOST_WORDS: u64 = 4 << 20;

/// It is good until the table changes.
#[derive(Default)]
pub(super) struct Preload {
    lookups: u64,
    copy: Option<Copied>,
    /// Stands in for a copy that would be too large, and spares the lookups of new keys.
    sieve: Option<Sieve>,
}

/// A bit for each stored key's hash.
struct Sieve(Vec<u64>);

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
            && self.sieve.is_none()
            && self.lookups * ROWS_PER_LOOKUP >= tables.rows(connection)?
        {
            self.copy = Copied::read(connection, tables, most_bytes)?;
            self.sieve =
                self.copy.is_none().then(|| Sieve::read(connection, tables)).transpose()?;
        }
        if self.sieve.as_ref().is_some_and(|sieve| !sieve.may_have(key)) {
            return Ok(None);
        }
        Ok(tables.state(connection, key)?.flatten())
    }

    pub fn outdate(&mut self) {
        *self = Self::default();
    }
}

impl Sieve {
    fn read(connection: &Connection, tables: &Tables) -> Result<Self> {
        let words = (tables.rows(connection)? / KEYS_PER_WORD + 1).min(MOST_WORDS);
        let mut sieve = Self(vec![0; words as usize]);
        let mut keys = connection.prepare(&format!("SELECT key FROM {}", tables.states))?;
        let mut rows = keys.query([])?;
        while let Some(row) = rows.next()? {
            let (word, bit) = sieve.place(text(row, 0)?);
            sieve.0[word] |= bit;
        }
        Ok(sieve)
    }

    fn place(&self, key: &str) -> (usize, u64) {
        let nth = KeyHash::of(key).one_of(64 * self.0.len());
        (nth / 64, 1 << (nth % 64))
    }

    fn may_have(&self, key: &str) -> bool {
        let (word, bit) = self.place(key);
        self.0[word] & bit != 0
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
            let start = copy.text.len();
            keys.push(CompactString::from(text(row, 0)?));
            copy.text.push_str(text(row, 1)?);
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

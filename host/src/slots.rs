//! Numbers a large set of keys, a batch at a time, so that the time goes to work and not to cache misses.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use compact_str::CompactString;
use foldhash::quality::RandomState;

use crate::scattered;

/// About what a slot costs, here and in its owner's own tables, beside a long key's text.
const SLOT_BYTES: usize = 64;
const VACANT: (KeyHash, u32) = (KeyHash(0), u32::MAX);
/// Keys are looked up so many at a time.
const AT_ONCE: usize = 256;

/// Seeded for each process, so that nobody can choose keys that collide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KeyHash(u32);

impl KeyHash {
    #[inline]
    pub fn of(key: &str) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
        Self(HASHER.hash_one(key) as u32)
    }

    /// The key's place among so many, such as the lane that owns it.
    pub fn one_of(self, count: usize) -> usize {
        ((u64::from(self.0) * count as u64) >> 32) as usize
    }
}

#[derive(Default)]
pub(crate) struct Slots {
    /// Open addressing, at most half full. A library's table gives no way to read ahead.
    table: Vec<(KeyHash, u32)>,
    keys: Vec<CompactString>,
    key_bytes: usize,
}

impl Slots {
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// By slot.
    pub fn keys(&self) -> &[CompactString] {
        &self.keys
    }

    pub fn bytes(&self) -> usize {
        self.len() * SLOT_BYTES + self.key_bytes
    }

    /// Each key's slot. A new key takes the next one.
    pub fn find_or_add<'k>(
        &mut self,
        mut keys: impl Iterator<Item = (&'k str, KeyHash)>,
    ) -> Vec<u32> {
        let (mut slots, mut batch) = (Vec::with_capacity(keys.size_hint().0), Vec::new());
        loop {
            batch.extend(keys.by_ref().take(AT_ONCE));
            if batch.is_empty() {
                return slots;
            }
            self.make_room(self.len() + batch.len());
            scattered::warm(batch.iter().map(|&(_, hash)| self.table[self.home(hash)].1 as u8));
            // A guess by hash alone is nearly always right.
            let guess = |hash| self.table[self.search(hash, |own, _| own == hash)].1;
            let first = slots.len();
            slots.extend(batch.iter().map(|&(_, hash)| guess(hash)));
            let guessed = slots[first..].iter().filter_map(|&slot| self.keys.get(slot as usize));
            scattered::warm(guessed.map(|key| key.len() as u8));
            for (slot, (key, hash)) in slots[first..].iter_mut().zip(batch.drain(..)) {
                if self.keys.get(*slot as usize).is_none_or(|guessed| guessed != key) {
                    *slot = self.slot_of(key, hash);
                }
            }
        }
    }

    pub fn find(&self, key: &str) -> Option<u32> {
        let place = (!self.table.is_empty()).then(|| self.place_of(key, KeyHash::of(key)))?;
        (self.table[place] != VACANT).then_some(self.table[place].1)
    }

    #[inline]
    fn place_of(&self, key: &str, hash: KeyHash) -> usize {
        self.search(hash, |own, slot| own == hash && self.keys[slot as usize] == key)
    }

    /// The low bits, since a lane's hashes all start alike.
    fn home(&self, hash: KeyHash) -> usize {
        hash.0 as usize & (self.table.len() - 1)
    }

    /// The first place from the hash's own on that is vacant or is `wanted`.
    #[inline]
    fn search(&self, hash: KeyHash, wanted: impl Fn(KeyHash, u32) -> bool) -> usize {
        let mut place = self.home(hash);
        while self.table[place] != VACANT && !wanted(self.table[place].0, self.table[place].1) {
            place = (place + 1) & (self.table.len() - 1);
        }
        place
    }

    fn make_room(&mut self, keys: usize) {
        if self.table.len() < 2 * keys {
            let larger = vec![VACANT; (2 * keys).next_power_of_two()];
            for entry in std::mem::replace(&mut self.table, larger) {
                if entry != VACANT {
                    let place = self.search(entry.0, |_, _| false);
                    self.table[place] = entry;
                }
            }
        }
    }

    fn slot_of(&mut self, key: &str, hash: KeyHash) -> u32 {
        let place = self.place_of(key, hash);
        if self.table[place] == VACANT {
            self.table[place] = (hash, self.keys.len() as u32);
            self.keys.push(key.into());
            self.key_bytes += key.len();
        }
        self.table[place].1
    }
}

#[cfg(test)]
mod tests {
    use super::{KeyHash, Slots};

    #[test]
    fn keys_with_equal_hashes_get_slots_of_their_own() {
        let mut slots = Slots::default();
        let mut find =
            |keys: &[&'static str]| slots.find_or_add(keys.iter().map(|&key| (key, KeyHash(7))));
        assert_eq!(find(&["a", "b", "a"]), [0, 1, 0]);
        assert_eq!(find(&["c", "b", "a"]), [2, 1, 0]);
    }
}

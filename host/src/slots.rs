//! Numbers a large set of keys, a batch at a time, so that the time goes to work and not to cache misses.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use compact_str::CompactString;
use foldhash::quality::RandomState;
use hashbrown::HashTable;

/// About what a slot costs, here and in its owner's own tables, beside a long key's text.
const SLOT_BYTES: usize = 64;

/// Seeded for each process, so that nobody can choose keys that collide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KeyHash(u32);

impl KeyHash {
    #[inline]
    pub fn of(key: &str) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
        Self(HASHER.hash_one(key) as u32)
    }

    /// The lane that owns the key.
    pub fn lane(self, lanes: usize) -> usize {
        ((u64::from(self.0) * lanes as u64) >> 32) as usize
    }

    /// The table looks at both ends of 64 bits, and a lane's hashes all start alike.
    fn spread(self) -> u64 {
        u64::from(self.0).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

#[derive(Default)]
pub(crate) struct Slots {
    table: HashTable<(KeyHash, u32)>,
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
    ///
    /// Slots are first guessed by hash alone, and their keys touched. Those loops are so short that their
    /// cache misses overlap, which makes the three together faster than one.
    pub fn find_or_add<'k, I>(&mut self, keys: impl Fn() -> I) -> Vec<u32>
    where
        I: Iterator<Item = (&'k str, KeyHash)>,
    {
        let guess = |hash: KeyHash| self.table.find(hash.spread(), |(own, _)| *own == hash);
        let mut slots: Vec<_> =
            keys().map(|(_, hash)| guess(hash).map_or(u32::MAX, |it| it.1)).collect();
        for guessed in slots.iter().filter_map(|&slot| self.keys.get(slot as usize)) {
            std::hint::black_box(guessed.len());
        }
        for (slot, (key, hash)) in slots.iter_mut().zip(keys()) {
            if self.keys.get(*slot as usize).is_none_or(|guessed| guessed != key) {
                *slot = self.slot_of(key, hash);
            }
        }
        slots
    }

    fn slot_of(&mut self, key: &str, hash: KeyHash) -> u32 {
        let is_key = |&(own, slot): &(KeyHash, u32)| own == hash && self.keys[slot as usize] == key;
        let entry = self.table.entry(hash.spread(), is_key, |(own, _)| own.spread());
        let entry = entry.or_insert_with(|| {
            self.keys.push(key.into());
            self.key_bytes += key.len();
            (hash, self.keys.len() as u32 - 1)
        });
        entry.get().1
    }
}

#[cfg(test)]
mod tests {
    use super::{KeyHash, Slots};

    #[test]
    fn keys_with_equal_hashes_get_slots_of_their_own() {
        let mut slots = Slots::default();
        let mut find =
            |keys: &[&'static str]| slots.find_or_add(|| keys.iter().map(|&key| (key, KeyHash(7))));
        assert_eq!(find(&["a", "b", "a"]), [0, 1, 0]);
        assert_eq!(find(&["c", "b", "a"]), [2, 1, 0]);
    }
}

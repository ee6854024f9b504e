//! What a fold has done to many keys, on its way to the tables.

use std::cmp::Ordering;
use std::ops::Range;

use compact_str::CompactString;
use itertools::Itertools;

use crate::scattered;

/// Text is kept in pieces of about this size, so that none has to be moved to make room.
const PIECE_BYTES: usize = 256 << 10;

/// An input's place in time order: its time, then the position at which it arrived.
pub(crate) type Stamp = (i64, u64);

/// What a fold did to one key.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Change<'a> {
    pub key: &'a str,
    /// None removes the key.
    pub state: Option<&'a str>,
    /// The key's new inputs, ascending. Kept only in time order.
    pub inputs: &'a [Stamp],
    /// An input came too late to be folded on top, so the key needs folding from its start.
    pub late: bool,
}

/// Changes to distinct keys. They are written fastest in key order.
#[derive(Default)]
pub(crate) struct Changes {
    entries: Vec<Entry>,
    states: Vec<String>,
    inputs: Vec<Stamp>,
}

struct Entry {
    start: [u64; 2],
    key: CompactString,
    /// The piece, and the place in it. A state is never empty.
    state: (u32, Range<u32>),
    inputs: Range<u32>,
    late: bool,
}

impl Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        self.start.cmp(&other.start).then_with(|| self.key.cmp(&other.key))
    }
}

impl Changes {
    pub fn with_capacity(keys: usize) -> Self {
        Self { entries: Vec::with_capacity(keys), ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn has_late_keys(&self) -> bool {
        self.entries.iter().any(|entry| entry.late)
    }

    pub(super) fn has_inputs(&self) -> bool {
        !self.inputs.is_empty()
    }

    pub fn push(&mut self, Change { key, state, inputs, late }: Change<'_>) {
        let state = state.unwrap_or_default();
        if self.states.last().is_none_or(|piece| piece.capacity() - piece.len() < state.len()) {
            let usual = if self.entries.is_empty() { 0 } else { PIECE_BYTES };
            self.states.push(String::with_capacity(state.len().max(usual)));
        }
        let nth = self.states.len() - 1;
        let (start, first_input) = (self.states[nth].len() as u32, self.inputs.len() as u32);
        self.states[nth].push_str(state);
        self.inputs.extend_from_slice(inputs);
        self.entries.push(Entry {
            start: scattered::start_of(key),
            key: key.into(),
            state: (nth as u32, start..self.states[nth].len() as u32),
            inputs: first_input..self.inputs.len() as u32,
            late,
        });
    }

    pub fn sort(&mut self) {
        self.entries.sort_unstable_by(Entry::cmp);
    }

    /// The changes of several lists, in key order if each is.
    pub(super) fn merged(lists: &[Self]) -> impl Iterator<Item = Change<'_>> {
        let of_list = lists.iter().map(|list| list.entries.iter().map(move |entry| (list, entry)));
        of_list.kmerge_by(|(_, a), (_, b)| a.cmp(b).is_lt()).map(|(list, entry)| {
            let widened = |range: &Range<u32>| range.start as usize..range.end as usize;
            // SAFETY: `push` noted where it put a whole string. A check would wait for memory.
            let state = unsafe {
                list.states[entry.state.0 as usize].get_unchecked(widened(&entry.state.1))
            };
            let inputs = &list.inputs[widened(&entry.inputs)];
            Change { key: &entry.key, state: crate::wire::present(state), inputs, late: entry.late }
        })
    }
}

impl<'a> FromIterator<Change<'a>> for Changes {
    fn from_iter<I: IntoIterator<Item = Change<'a>>>(changes: I) -> Self {
        let mut all = Self::default();
        changes.into_iter().for_each(|change| all.push(change));
        all
    }
}

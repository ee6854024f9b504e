//! Ways to keep a loop over scattered data from waiting for memory at each turn.

/// Reads the bytes in one short loop, in which their cache misses overlap.
#[inline]
pub(crate) fn warm(bytes: impl Iterator<Item = u8>) {
    std::hint::black_box(bytes.fold(0, |all, byte| all ^ byte));
}

/// A byte from each of the first cache lines of `bytes`, found with no branch on their length.
#[inline]
pub(crate) fn lines<const N: usize>(bytes: &[u8]) -> u8 {
    let Some(last) = bytes.len().checked_sub(1) else { return 0 };
    (0..N).fold(0, |all, line| all ^ bytes[last.min(line * 64)])
}

/// The first bytes of a text as a number that sorts as they do, so that most comparisons need no others.
pub(crate) fn start_of(text: &str) -> [u64; 2] {
    let mut start = [0; 16];
    start.iter_mut().zip(text.bytes()).for_each(|(place, byte)| *place = byte);
    let start = u128::from_be_bytes(start);
    [(start >> 64) as u64, start as u64]
}

/// Groups items by a number below `groups`, keeping the order within each: a counting sort.
///
/// Returns the items, and where each group ends.
pub(crate) fn grouped<T: Clone + Default>(
    items: impl ExactSizeIterator<Item = (usize, T)> + Clone,
    groups: usize,
) -> (Vec<T>, Vec<u32>) {
    let (mut sorted, mut bounds) = (vec![T::default(); items.len()], vec![0_u32; groups]);
    items.clone().for_each(|(group, _)| bounds[group] += 1);
    bounds.iter_mut().fold(0, |sum, count| sum + std::mem::replace(count, sum));
    for (group, item) in items {
        sorted[bounds[group] as usize] = item;
        bounds[group] += 1;
    }
    (sorted, bounds)
}

/// The place of one group among what [`grouped`] returned.
pub(crate) fn place_of(group: usize, ends: &[u32]) -> std::ops::Range<usize> {
    group.checked_sub(1).map_or(0, |before| ends[before] as usize)..ends[group] as usize
}

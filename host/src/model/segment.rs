//! Indexes divide the log into segments, and have a bit for each of a segment's 64 buckets.

pub(crate) const BUCKET_POSITIONS: u64 = 64;
pub(crate) const SEGMENT_POSITIONS: u64 = BUCKET_POSITIONS * u64::BITS as u64;

/// By segment, a bit for each bucket.
pub(crate) type Buckets = foldhash::HashMap<u64, u64>;

/// A position's bit in its segment.
pub(crate) fn bucket(position: u64) -> u64 {
    1 << (position % SEGMENT_POSITIONS / BUCKET_POSITIONS)
}

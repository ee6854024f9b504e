//! How much to fold in one round. Cheap folds get large batches, and slow or hungry ones small.

use std::time::Duration;

/// Small, since each input may take all of its CPU time.
const FIRST_ROUND: u64 = 4;
/// Enough that a lane which finishes early finds more to route.
const PARCELS_PER_LANE: u64 = 16;
/// A parcel of small events then fits a core's own cache.
const LARGEST_PARCEL: u64 = 1024;
/// A round brings each state into the cache once, so large or many ones get rounds that are so many times as long.
const LARGE_STATE: u64 = 4096;
const MANY_KEYS: usize = 250_000;
const LONG_ROUND: u64 = 4;

/// Inputs per round.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pace(u64);

/// What a round used, and what is allowed.
pub(super) struct Cost {
    pub time: Duration,
    pub cpu_limit: Duration,
    pub keys: usize,
    pub bytes_per_key: u64,
    pub memory_growth: u64,
    pub memory_limit: u64,
}

impl Pace {
    pub const USUAL: Self = Self(FIRST_ROUND);
    pub const SLOWEST: Self = Self(1);

    pub fn round(self) -> u64 {
        self.0
    }

    pub fn parcel(self, lanes: usize) -> u64 {
        (self.0 / (PARCELS_PER_LANE * lanes as u64)).clamp(1, LARGEST_PARCEL)
    }

    /// Keeps each call far inside the CPU limit, and each round's growth far inside the memory limit.
    pub fn adapt(&mut self, cost: &Cost, lanes: usize) {
        let long = cost.cpu_limit.min(Duration::from_secs(1)) / 4;
        if cost.time > long || cost.memory_growth > cost.memory_limit / 8 {
            self.0 = (self.0 / 2).max(1);
        } else if cost.time < long / 4 && cost.memory_growth < cost.memory_limit / 32 {
            let length = if cost.bytes_per_key < LARGE_STATE && cost.keys < MANY_KEYS {
                1
            } else {
                LONG_ROUND
            };
            self.0 = (self.0 * 2).min(length * LARGEST_PARCEL * PARCELS_PER_LANE * lanes as u64);
        }
    }
}

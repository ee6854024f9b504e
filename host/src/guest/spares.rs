//! Instances that have folded a few events, and wait for the next few. Starting one costs more than
//! folding an append, and for an interpreter many times more.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use lru::LruCache;
use parking_lot::Mutex;

use super::{Guest, Memory};
use crate::model::Limits;

/// The states of earlier folds stay in an instance as litter, so it goes once it has this much memory.
const MOST_BYTES: u64 = 24 << 20;
const MOST_BYTES_IN_ALL: u64 = 16 * MOST_BYTES;

/// Whose an instance is. It may hold what it has seen, so it never passes to another tenant or version.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Owner {
    pub store: StoreId,
    pub version: u64,
}

/// One opening of one tenant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct StoreId(u64);

impl StoreId {
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

pub(crate) struct Spare {
    pub guest: Box<dyn Guest>,
    /// It has this to itself.
    pub memory: Arc<Memory>,
    /// How many it has filled.
    pub slots: u32,
}

pub(crate) struct Spares(Mutex<LruCache<Owner, Spare>>);

impl Spares {
    pub fn new(most: NonZeroUsize) -> Self {
        Self(Mutex::new(LruCache::new(most)))
    }

    pub fn take(&self, owner: Owner, limits: &Limits) -> Option<Spare> {
        let spare = self.0.lock().pop(&owner);
        spare.filter(|spare| spare.memory.limits == *limits)
    }

    pub fn keep(&self, owner: Owner, spare: Spare) {
        if spare.memory.used() > MOST_BYTES {
            return;
        }
        // What it pushes out is dropped after the lock.
        let mut oldest = Vec::new();
        let mut spares = self.0.lock();
        oldest.extend(spares.push(owner, spare));
        while spares.iter().map(|(_, it)| it.memory.used()).sum::<u64>() > MOST_BYTES_IN_ALL {
            oldest.extend(spares.pop_lru());
        }
    }
}

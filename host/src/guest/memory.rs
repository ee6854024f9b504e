//! One memory limit over all the instances of a projection.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use wasmtime::ResourceLimiter;

use crate::model::{Error, Limit, Limits};

/// Each memory reserves 4 GiB of address space, however small it is.
const MEMORIES: usize = 4;
const TABLES: usize = 64;
/// Wasmtime keeps some memory of its own for each, which no limiter hears of. Python needs about 20.
const CORE_INSTANCES: usize = 100;

#[derive(Debug)]
pub(crate) struct Memory {
    pub(super) limits: Limits,
    used: AtomicU64,
}

impl Memory {
    pub fn new(limits: &Limits) -> Arc<Self> {
        Arc::new(Self { limits: limits.clone(), used: AtomicU64::new(0) })
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }
}

/// What one instance holds. It is given back on drop.
pub(super) struct Share {
    pub memory: Arc<Memory>,
    held: u64,
}

impl Share {
    pub fn new(memory: &Arc<Memory>) -> Self {
        Self { memory: memory.clone(), held: 0 }
    }

    pub fn take(&mut self, bytes: usize) -> Result<(), Error> {
        let (limits, bytes) = (&self.memory.limits, bytes as u64);
        let within =
            |used: u64| used.checked_add(bytes).filter(|&sum| sum <= limits[Limit::MemoryBytes]);
        if self.memory.used.fetch_update(Relaxed, Relaxed, within).is_err() {
            return Err(limits.exceeded(Limit::MemoryBytes, "the projection's memory"));
        }
        self.held += bytes;
        Ok(())
    }

    pub fn give_back(&mut self, bytes: usize) {
        self.held -= bytes as u64;
        self.memory.used.fetch_sub(bytes as u64, Relaxed);
    }

    /// Past the limit this traps. A mere refusal could be caught by the guest, whose result would then
    /// depend on which other keys were in memory.
    fn grow(
        &mut self,
        from: usize,
        to: usize,
        maximum: Option<usize>,
        unit: usize,
    ) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| to > maximum) {
            return Ok(false);
        }
        self.take((to - from).saturating_mul(unit))?;
        Ok(true)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.memory.used.fetch_sub(self.held, Relaxed);
    }
}

impl ResourceLimiter for Share {
    fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(from, to, maximum, 1)
    }

    /// The system has refused. A guest that was told so would fail as if by its own fault, or fold otherwise.
    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        Err(error)
    }

    fn table_growing(
        &mut self,
        from: usize,
        to: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(from, to, maximum, size_of::<usize>())
    }

    fn memories(&self) -> usize {
        MEMORIES
    }

    fn tables(&self) -> usize {
        TABLES
    }

    fn instances(&self) -> usize {
        CORE_INSTANCES
    }
}

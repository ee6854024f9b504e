//! The threads on which one tenant's guests run, and what they have used.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use parking_lot::FairMutex;
use rayon::ThreadPool;
use rayon::prelude::*;

use super::{Sandbox, engine};
use crate::model::Result;

/// Work that takes longer than this is heavy, and so is the tenant for a while afterwards.
const LIGHT: Duration = Duration::from_millis(10);
const HEAVY_FOR: Duration = Duration::from_secs(1);
/// What was taken for light work is stopped after this much CPU time, and done again as heavy.
const LIGHT_AT_MOST: Duration = Duration::from_millis(20);

thread_local! {
    static LIGHT_UNTIL: Cell<Duration> = const { Cell::new(Duration::MAX) };
}

/// Lets other threads have the core first, and tells whether a guest that has brought this thread's CPU time
/// to `now` has to leave it.
pub(super) fn make_way(now: Duration) -> bool {
    if engine::BACKGROUND_JOBS.load(Relaxed) > 0 && rayon::current_thread_index().is_some() {
        std::thread::yield_now();
    }
    now > LIGHT_UNTIL.get()
}

/// What a tenant has used since this was last taken.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    pub cpu_micros: AtomicU64,
    /// Guest memory, times how long it was in use.
    pub byte_millis: AtomicU64,
    pub peak_bytes: AtomicU64,
}

impl Meter {
    /// Runs `work`, and adds the thread's CPU time.
    pub fn timing<T>(&self, work: impl FnOnce() -> T) -> T {
        let started = ThreadTime::now();
        let outcome = work();
        self.cpu_micros.fetch_add(started.elapsed().as_micros() as u64, Relaxed);
        outcome
    }

    pub fn add_memory(&self, bytes: u64, time: Duration) {
        self.byte_millis.fetch_add((bytes as f64 * time.as_secs_f64() * 1e3) as u64, Relaxed);
        self.peak_bytes.fetch_max(bytes, Relaxed);
    }
}

/// By default, the process's one pool.
#[derive(Default)]
pub(crate) struct Workers {
    share: Option<FairMutex<Share>>,
    pub meter: Arc<Meter>,
}

/// A running guest cannot be set aside, so it is left to the kernel to share the cores among tenants.
///
/// A tenant's projections take turns, and so get no more for being many. Light work runs on its caller's
/// thread. Heavy work runs on threads of the tenant's own, one for each core, at a low priority.
#[derive(Default)]
struct Share {
    /// With when it was last used.
    pool: Option<(ThreadPool, Instant)>,
    heavy_until: Option<Instant>,
}

impl Workers {
    /// For one tenant among others. Its callers must have the stack of a worker, and time themselves.
    pub fn fair(meter: Arc<Meter>) -> Self {
        Self { share: Some(FairMutex::default()), meter }
    }

    /// Does `work` for each item, side by side. A guest that takes long may be stopped as if it had failed,
    /// so its failures must not be final.
    pub fn try_map<I: Send, T: Send>(
        &self,
        items: Vec<I>,
        work: impl Fn(I) -> T + Send + Sync,
    ) -> Result<Vec<T>> {
        self.spread(true, items, work)
    }

    /// As [`Self::try_map`], where only the tenant's limits stop a guest.
    pub fn map<I: Send, T: Send>(
        &self,
        items: Vec<I>,
        work: impl Fn(I) -> T + Send + Sync,
    ) -> Result<Vec<T>> {
        self.spread(false, items, work)
    }

    pub fn try_run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        Ok(self.try_map(vec![work], |work| work())?.remove(0))
    }

    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        Ok(self.map(vec![work], |work| work())?.remove(0))
    }

    fn spread<I: Send, T: Send>(
        &self,
        may_stop: bool,
        items: Vec<I>,
        work: impl Fn(I) -> T + Send + Sync,
    ) -> Result<Vec<T>> {
        let Some(share) = &self.share else {
            return Ok(Sandbox::shared()?
                .run(|| items.into_par_iter().with_max_len(1).map(work).collect()));
        };
        let mut share = share.lock();
        let started = Instant::now();
        let outcomes = if may_stop && share.heavy_until.is_none_or(|until| until < started) {
            share.pool.take_if(|(_, used)| used.elapsed() > HEAVY_FOR);
            LIGHT_UNTIL.set(ThreadTime::now().as_duration() + LIGHT_AT_MOST);
            let outcomes = items.into_iter().map(work).collect();
            LIGHT_UNTIL.set(Duration::MAX);
            outcomes
        } else {
            let pool = share.pool.take().map_or_else(|| engine::pool(true), |(pool, _)| Ok(pool));
            let pool = pool.map_err(|error| engine::refused("start threads", &error.into()))?;
            let timed = |item| self.meter.timing(|| work(item));
            engine::BACKGROUND_JOBS.fetch_add(1, Relaxed);
            let outcomes =
                pool.install(|| items.into_par_iter().with_max_len(1).map(timed).collect());
            engine::BACKGROUND_JOBS.fetch_sub(1, Relaxed);
            share.pool = Some((pool, Instant::now()));
            outcomes
        };
        if started.elapsed() > LIGHT {
            share.heavy_until = Some(Instant::now() + HEAVY_FOR);
        }
        Ok(outcomes)
    }
}

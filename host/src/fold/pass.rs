//! The fast path: folds on all lanes at once, and gives up on the first failure.
//!
//! A pass goes in rounds. In each, every lane applies the pieces that the last round dealt to it, then
//! routes new parcels until none is left. A key has one lane and gets its pieces in feed order, so the
//! number of lanes and the size of the parcels cannot show in the results.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::feed::{Feed, Parcel};
use super::job::{Calls, Job, Stop, Stumble, Timing};
use super::lane::Lane;
use super::outlet;
use super::pace::{Cost, Pace};
use super::route::{Piece, route};
use super::share;
use crate::guest::{Interface, Memory};
use crate::model::{Limit, Result};
use crate::results::Draft;

/// The most that waits between two rounds.
const ROUND_BYTES: usize = 32 << 20;
/// Fewer inputs than this do not repay another instance.
const INPUTS_PER_LANE: u64 = 32;
/// More than this are worth fresh instances, on all cores.
const MOST_INPUTS_ON_SPARE: u64 = 256;
/// A crash loses at most about this much work, unless commits would then take a large part of the time.
const COMMIT_EVERY: Duration = Duration::from_secs(2);
/// A key that takes less than this is one cache line, which is quicker to miss than to sort for.
const SCATTERED_STATE: u64 = 64;
const CACHED_PER_LANE: u64 = 1 << 20;
const USUAL_FETCH: Duration = Duration::from_micros(300);
const WORK_PER_COMMIT: u32 = 10;
const COMMIT_TIME_PER_KEY: Duration = Duration::from_micros(2);

/// For each lane, its pieces in feed order.
type Dealt = Vec<Vec<Piece>>;

pub(super) struct Pass<'a, F> {
    job: &'a Job<'a>,
    feed: &'a F,
    timing: Timing,
    memory: Arc<Memory>,
    memory_at_start: u64,
    lanes: Vec<Lane<'a>>,
    pub most_lanes: usize,
    wanted_lanes: usize,
    pace: Pace,
    last_commit_time: Duration,
}

/// Hands out a round's parcels in feed order.
struct Dispenser {
    next: u64,
    last: u64,
    parcels_left: u64,
    bytes: usize,
}

impl Dispenser {
    fn take<F: Feed>(&mut self, feed: &F, count: u64) -> Result<Option<Parcel<F::Content>>> {
        if self.next > self.last || self.parcels_left == 0 || self.bytes > ROUND_BYTES {
            return Ok(None);
        }
        let parcel = feed.fetch(self.next..=self.last, count)?;
        self.next = parcel.marks.end() + 1;
        self.parcels_left -= 1;
        Ok(Some(parcel))
    }
}

impl<'a, F: Feed> Pass<'a, F> {
    pub fn new(job: &'a Job<'a>, feed: &'a F, timing: Timing) -> Self {
        Self {
            job,
            feed,
            timing,
            memory: Memory::new(job.limits),
            memory_at_start: 0,
            lanes: Vec::new(),
            most_lanes: job.threads,
            wanted_lanes: 0,
            pace: Pace::USUAL,
            last_commit_time: Duration::ZERO,
        }
    }

    /// Drops the instances, after a failure or after states have changed behind their backs.
    pub fn reset(&mut self) {
        self.lanes.clear();
        self.pace = Pace::SLOWEST;
    }

    /// Leaves an instance for the next fold, once all has been committed.
    pub fn finish(mut self) {
        self.lanes.truncate(1);
        if let Some(((spares, owner), lane)) = self.job.spares.zip(self.lanes.pop()) {
            spares.keep(owner, lane.into_spare(self.memory));
        }
    }

    /// Folds from after `done` towards `last`, commits, and returns the mark reached.
    pub fn advance(
        &mut self,
        draft: &mut Draft<'_>,
        done: u64,
        last: u64,
        calls: Calls,
    ) -> Result<u64, Stop> {
        let started = Instant::now();
        self.start_lanes(draft, done + 1, last)?;
        let (mut reached, mut dealt) = (done, Dealt::new());
        let mut goes_on = true;
        while goes_on {
            goes_on = reached == done || (reached < last && !self.is_commit_due(started));
            let upto = if goes_on { last } else { reached };
            (reached, dealt) = self.round(draft, dealt, reached + 1, upto, calls)?;
            self.feed.report(reached);
        }
        self.commit(draft, done + 1, reached)?;
        Ok(reached)
    }

    fn start_lanes(&mut self, draft: &Draft<'_>, first: u64, last: u64) -> Result<(), Stop> {
        let wanted = self.most_lanes.min(((last - first) / INPUTS_PER_LANE + 1) as usize);
        if !self.lanes.is_empty() && wanted <= self.wanted_lanes {
            return Ok(());
        }
        self.lanes.clear();
        self.wanted_lanes = wanted;
        let spares = self.job.spares.filter(|_| last - first < MOST_INPUTS_ON_SPARE);
        if let Some(spare) = spares.and_then(|(spares, owner)| spares.take(owner, self.job.limits))
        {
            self.lanes.push(Lane::on(self.job, spare.guest, spare.slots, self.timing, draft));
            self.memory = spare.memory;
            return Ok(());
        }
        // Instances of a large runtime must leave most of the memory to states.
        let room = self.job.limits[Limit::MemoryBytes] / 8;
        self.job.workers.try_run(|| {
            while self.lanes.is_empty() || (self.lanes.len() < wanted && self.memory.used() < room)
            {
                let lane =
                    Lane::start(self.job, Interface::Fastest, self.timing, &self.memory, draft);
                self.lanes
                    .push(lane.map_err(|failure| Stumble::at(first..=last).or_error(failure))?);
            }
            self.memory_at_start = self.memory.used();
            Ok(())
        })?
    }

    fn is_short_of_memory(&self) -> bool {
        let limit = self.job.limits[Limit::MemoryBytes];
        let host_bytes: usize = self.lanes.iter().map(Lane::host_bytes).sum();
        self.memory.used().max(host_bytes as u64) > limit / 2
    }

    fn keys(&self) -> usize {
        self.lanes.iter().map(Lane::keys).sum()
    }

    /// What a key takes in the guests, beyond what they needed to start and a cache holds anyway.
    fn bytes_per_key(&self) -> u64 {
        let cached = CACHED_PER_LANE * self.lanes.len() as u64;
        self.memory.used().saturating_sub(self.memory_at_start + cached) / self.keys().max(1) as u64
    }

    fn is_commit_due(&self, started: Instant) -> bool {
        let commit_time = self.last_commit_time.max(COMMIT_TIME_PER_KEY * self.keys() as u32);
        self.is_short_of_memory()
            || self.job.is_out_of_time()
            || started.elapsed() > COMMIT_EVERY.max(commit_time * WORK_PER_COMMIT)
    }

    /// Applies `dealt`, routes from `next` towards `last`, and returns the mark reached and the new pieces.
    fn round(
        &mut self,
        draft: &Draft<'_>,
        mut dealt: Dealt,
        next: u64,
        last: u64,
        calls: Calls,
    ) -> Result<(u64, Dealt), Stop> {
        let (job, feed, lanes) = (self.job, self.feed, self.lanes.len());
        let (started, memory_before) = (Instant::now(), self.memory.used());
        let count = if calls == Calls::Singly { 1 } else { self.pace.parcel(lanes) };
        let parcels_left = self.pace.round().div_ceil(count);
        let dispenser = Mutex::new(Dispenser { next, last, parcels_left, bytes: 0 });
        // Routing alone says nothing of what folding costs.
        let is_telling = !dealt.is_empty();
        dealt.resize_with(lanes, Vec::new);
        let is_compact = self.bytes_per_key() < SCATTERED_STATE;
        let calls = if calls == Calls::ByKey && is_compact { Calls::AsFed } else { calls };

        let work = |(lane, pieces): (&mut Lane<'_>, Vec<Piece>)| {
            share::fold(lane, pieces, draft, calls)?;
            let (mut routed, mut new_bytes) = (Vec::new(), 0);
            loop {
                let mut dispenser = lock_soon(&dispenser);
                dispenser.bytes += new_bytes;
                let Some(parcel) = dispenser.take(feed, count)? else { return Ok(routed) };
                drop(dispenser);
                let new =
                    route(job, lane.guest.as_mut(), &feed.open(&parcel)?, parcel.bytes, lanes)
                        .map_err(|failure| Stumble::at(parcel.marks.clone()).or_error(failure))?;
                new_bytes = new.iter().map(Piece::bytes).sum();
                routed.push((*parcel.marks.start(), new));
            }
        };
        let outcomes = job.workers.try_map(self.lanes.iter_mut().zip(dealt).collect(), work)?;
        let mut routed: Vec<_> = all_or_earliest_stop(outcomes)?.into_iter().flatten().collect();
        routed.sort_unstable_by_key(|(first_mark, _)| *first_mark);
        let mut dealt: Dealt = (0..lanes).map(|_| Vec::new()).collect();
        for (_, pieces) in routed {
            dealt.iter_mut().zip(pieces).for_each(|(lane, piece)| lane.push(piece));
        }
        let cost = Cost {
            time: started.elapsed(),
            cpu_limit: Duration::from_millis(job.limits[Limit::CpuMillis]),
            keys: self.keys(),
            bytes_per_key: self.bytes_per_key(),
            memory_growth: self.memory.used().saturating_sub(memory_before),
            memory_limit: job.limits[Limit::MemoryBytes],
        };
        job.workers.meter.add_memory(self.memory.used(), cost.time);
        if is_telling {
            self.pace.adapt(&cost, lanes);
        }
        Ok((dispenser.into_inner().next - 1, dealt))
    }

    fn commit(&mut self, draft: &mut Draft<'_>, first: u64, last: u64) -> Result<(), Stop> {
        let (started, evict) = (Instant::now(), self.is_short_of_memory());
        // JSON is often larger than the values in the guest, but not without bound.
        let most_bytes = 2 * self.job.limits[Limit::MemoryBytes] / self.lanes.len() as u64;
        let save = |lane: &mut Lane<'_>| {
            let stumble = Stumble { on_save: true, ..Stumble::at(first..=last) };
            lane.save(most_bytes).map_err(|failure| stumble.or_error(failure))
        };
        let outcomes = self.job.workers.try_map(self.lanes.iter_mut().collect(), save)?;
        let changes = all_or_earliest_stop(outcomes)?;
        let mut outputs = Vec::new();
        for lane in &mut self.lanes {
            outputs.append(&mut lane.take_outputs());
        }
        if let Some(refused) = outlet::admit(self.job, draft, &mut outputs)? {
            // Only a feed whose marks are positions can have outputs.
            return Err(Stop::Stumble(Stumble::at(refused.arrival..=refused.arrival)));
        }
        draft.set_outputs(outputs);
        for lane in &mut self.lanes {
            draft.add_printed(&lane.guest.take_printed());
        }
        if evict {
            self.lanes.clear();
        }
        draft.commit(&changes, last)?;
        self.last_commit_time = started.elapsed();
        Ok(())
    }
}

/// A fetch is over sooner than a thread that has gone to sleep would wake.
fn lock_soon<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    let started = Instant::now();
    while mutex.is_locked() && started.elapsed() < USUAL_FETCH {
        std::hint::spin_loop();
    }
    mutex.lock()
}

/// The host's own errors come first: they say nothing about any event.
fn all_or_earliest_stop<T>(outcomes: Vec<Result<T, Stop>>) -> Result<Vec<T>, Stop> {
    let (mut all, mut stops) = (Vec::new(), Vec::new());
    for outcome in outcomes {
        match outcome {
            Ok(value) => all.push(value),
            Err(stop) => stops.push(stop),
        }
    }
    let earliest = stops.into_iter().min_by_key(|stop| match stop {
        Stop::Error(_) => 0,
        Stop::Stumble(stumble) => *stumble.marks.start(),
    });
    earliest.map_or(Ok(all), Err)
}

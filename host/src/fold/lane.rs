//! One guest instance and the keys that it owns. Their states stay in it between commits.

use std::sync::Arc;

use super::job::{Job, Timing};
use super::outlet;
use super::route::Piece;
use super::tasks::{self, Task};
use crate::guest::{Failure, Guest, Interface, Memory, Spare, checked_state};
use crate::model::{Limit, Output};
use crate::results::{Change, Changes, Draft, Recalled, Stamp};
use crate::scattered;
use crate::slots::Slots;
use crate::wire::{self, Events, Reader};

/// About how much one call to `save` should return.
const SAVE_BYTES: usize = 256 << 10;
/// As a key's latest time: no input can be folded on top.
const LATE: i64 = i64::MAX;

pub(super) struct Lane<'a> {
    job: &'a Job<'a>,
    pub guest: Box<dyn Guest>,
    /// The guest's number for this lane's slot 0.
    first_slot: u32,
    timing: Timing,
    /// The draft was blank when the lane started, so a key that is not here has no state.
    knows_all: bool,
    slots: Slots,
    /// By slot: whether it has changed since the last save.
    changed: Vec<bool>,
    /// By slot, unless times are ignored: the time of its latest input.
    latest: Vec<i64>,
    /// Inputs since the last save, with their slots, unless times are ignored.
    noted: Vec<(u32, Stamp)>,
    /// Since the last save, and the memory that they take.
    outputs: Vec<Output>,
    output_bytes: usize,
}

impl<'a> Lane<'a> {
    pub fn start(
        job: &'a Job<'a>,
        interface: Interface,
        timing: Timing,
        memory: &Arc<Memory>,
        draft: &Draft<'_>,
    ) -> Result<Self, Failure> {
        Ok(Self::on(job, job.program.start(interface, memory)?, 0, timing, draft))
    }

    /// On an instance that has filled the slots before `first_slot`.
    pub fn on(
        job: &'a Job<'a>,
        guest: Box<dyn Guest>,
        first_slot: u32,
        timing: Timing,
        draft: &Draft<'_>,
    ) -> Self {
        Self {
            job,
            guest,
            first_slot,
            timing,
            knows_all: draft.is_blank(),
            slots: Slots::default(),
            changed: Vec::new(),
            latest: Vec::new(),
            noted: Vec::new(),
            outputs: Vec::new(),
            output_bytes: 0,
        }
    }

    pub fn into_spare(self, memory: Arc<Memory>) -> Spare {
        Spare { slots: self.first_slot + self.slots.len() as u32, guest: self.guest, memory }
    }

    /// The memory that the host holds for this lane.
    pub fn host_bytes(&self) -> usize {
        self.slots.bytes() + size_of_val(self.noted.as_slice()) + self.output_bytes
    }

    pub fn keys(&self) -> usize {
        self.slots.len()
    }

    /// Gives each key of one piece a loaded slot, and adds what can be folded now to `tasks`.
    pub fn enlist(
        &mut self,
        (nth, piece): (usize, &Piece),
        draft: &Draft<'_>,
        tasks: &mut Vec<Task>,
    ) -> Result<(), Failure> {
        let known = self.slots.len();
        let slots = self.slots.find_or_add(piece.steps().map(|(key, step)| (key, step.hash)));
        self.load(known, draft)?;
        tasks.reserve(slots.len());
        for ((index, step), slot) in (0..).zip(&piece.steps).zip(slots) {
            self.changed[slot as usize] = true;
            if self.timing == Timing::AsFed || self.note(slot, step.stamp) {
                tasks.push(Task { slot, piece: nth as u32, step: index, event: step.event });
            }
        }
        Ok(())
    }

    /// Folds a piece as it was fed, in one call to the guest.
    pub fn apply(&mut self, piece: &Piece, draft: &Draft<'_>) -> Result<(), Failure> {
        let (mut tasks, pieces) = (Vec::new(), std::slice::from_ref(piece));
        self.enlist((0, piece), draft, &mut tasks)?;
        let indexes = tasks.iter().map(|task| piece.steps[task.step as usize].index);
        if tasks.is_empty() { Ok(()) } else { self.call(pieces, &tasks, &piece.events, indexes) }
    }

    /// Does tasks that were enlisted from `pieces`, in one call to the guest.
    pub fn fold(&mut self, pieces: &[Piece], tasks: &[Task]) -> Result<(), Failure> {
        self.call(pieces, tasks, &tasks::gather(pieces, tasks), 0..)
    }

    /// `indexes` tell which of the `events` each task has.
    fn call(
        &mut self,
        pieces: &[Piece],
        tasks: &[Task],
        events: &Events,
        indexes: impl Iterator<Item = u32>,
    ) -> Result<(), Failure> {
        let pair = |(task, index): (&Task, u32)| [index, self.first_slot + task.slot];
        let work: Vec<_> = tasks.iter().zip(indexes).map(pair).collect();
        let written = self.guest.apply(events, &work)?;
        if written.is_empty() {
            return Ok(());
        }
        let events: Vec<_> = events.iter().collect();
        for (index, written) in written {
            let malformed = || Failure::guest("`apply` gave a malformed reply");
            let task = tasks.get(index as usize).ok_or_else(malformed)?;
            let arrival = pieces[task.piece as usize].steps[task.step as usize].stamp.1;
            let cause = (arrival, &events[work[index as usize][0] as usize]);
            let key = &self.slots.keys()[task.slot as usize];
            let output = outlet::checked(self.job, written, cause, key)?;
            // Each gets a copy of its key, so together they can be far larger than the reply.
            self.output_bytes += output.bytes();
            outlet::check_bytes(self.job, self.output_bytes).map_err(Failure::guest)?;
            self.outputs.push(output);
        }
        Ok(())
    }

    /// The outputs since this was last called, each key's in the order made.
    pub fn take_outputs(&mut self) -> Vec<Output> {
        self.output_bytes = 0;
        std::mem::take(&mut self.outputs)
    }

    /// False if the input is too late to be folded now.
    fn note(&mut self, slot: u32, stamp: Stamp) -> bool {
        self.noted.push((slot, stamp));
        let latest = &mut self.latest[slot as usize];
        *latest = if stamp.0 >= *latest { stamp.0 } else { LATE };
        *latest != LATE
    }

    /// Loads the states of the slots from `first` on.
    fn load(&mut self, first: usize, draft: &Draft<'_>) -> Result<(), Failure> {
        let keys = &self.slots.keys()[first..];
        if keys.is_empty() {
            return Ok(());
        }
        let limits = self.job.limits;
        let recalled = match self.timing {
            Timing::AllLate => {
                keys.iter().map(|_| Recalled { state: None, latest: Some(LATE) }).collect()
            }
            _ if self.knows_all => keys.iter().map(|_| Recalled::default()).collect(),
            timing => draft.recall(
                keys,
                timing == Timing::WhileInOrder,
                limits[Limit::MemoryBytes] / 4,
            )?,
        };
        if recalled.len() < keys.len() {
            return Err(Failure::guest("these states are too large to load together"));
        }
        let mut packed = Vec::new();
        for (key, Recalled { state, latest }) in keys.iter().zip(recalled) {
            wire::put_field(&mut packed, key.as_bytes());
            wire::put_field(&mut packed, state.unwrap_or_default().as_bytes());
            if self.timing != Timing::AsFed {
                self.latest.push(latest.unwrap_or(i64::MIN));
            }
        }
        self.changed.resize(self.slots.len(), false);
        self.guest.load(&packed)
    }

    /// What has changed since the last save, in key order. The states may take up `most_bytes`.
    pub fn save(&mut self, most_bytes: u64) -> Result<Changes, Failure> {
        let noted = std::mem::take(&mut self.noted);
        let noted = noted.iter().map(|&(slot, stamp)| (slot as usize, stamp));
        let (stamps, ends) = scattered::grouped(noted, self.latest.len());
        // In this order the guest finds its states one after another in memory.
        let changed = (0..)
            .zip(&mut self.changed)
            .filter_map(|(slot, it)| std::mem::take(it).then_some(slot));
        let (late, folded): (Vec<u32>, Vec<u32>) =
            changed.partition(|&slot| self.latest.get(slot as usize) == Some(&LATE));

        let (mut changes, mut inputs) =
            (Changes::with_capacity(late.len() + folded.len()), Vec::new());
        let mut add = |slot: u32, state: Option<&str>, late: bool| {
            if !stamps.is_empty() {
                stamps[scattered::place_of(slot as usize, &ends)].clone_into(&mut inputs);
                inputs.sort_unstable();
                // An event that comes through several links is noted once.
                inputs.dedup();
            }
            changes.push(Change {
                key: &self.slots.keys()[slot as usize],
                state,
                inputs: &inputs,
                late,
            });
        };
        late.into_iter().for_each(|slot| add(slot, None, true));

        let malformed = || Failure::guest("`save` gave a malformed reply");
        let (mut left, mut at_once, mut bytes) = (folded.as_slice(), 1, 0);
        while let Some(group) =
            left.split_off(..at_once.min(left.len())).filter(|it| !it.is_empty())
        {
            let slots: Vec<_> = group.iter().map(|slot| slot + self.first_slot).collect();
            let reply = self.guest.save(&slots)?;
            bytes += reply.len() as u64;
            if bytes > most_bytes {
                return Err(Failure::guest("these states are too large to save together"));
            }
            at_once = (at_once * SAVE_BYTES / reply.len().max(1)).clamp(1, at_once * 4);
            let mut reply = Reader::new(&reply);
            for &slot in group {
                let json = wire::present(reply.text().ok_or_else(malformed)?);
                let state = json.map(|json| checked_state(json, self.job.limits)).transpose()?;
                add(slot, state.as_deref(), false);
            }
            if !reply.rest().is_empty() {
                return Err(malformed());
            }
        }
        changes.sort();
        Ok(changes)
    }
}

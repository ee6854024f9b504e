//! One guest instance and the keys that it owns. Their states stay in it between commits.

use std::sync::Arc;

use compact_str::CompactString;
use foldhost_wire::{self as wire, Reader};

use super::job::{Job, Timing};
use super::outlet;
use super::route::Piece;
use crate::guest::{Failure, Guest, Interface, Memory, Spare, checked_state};
use crate::model::{Limit, Output};
use crate::results::{Change, Draft, Recalled, Stamp};
use crate::slots::Slots;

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

    pub fn apply(&mut self, piece: &Piece, draft: &Draft<'_>) -> Result<(), Failure> {
        let known = self.slots.len();
        let slots = self.slots.find_or_add(|| piece.steps().map(|(key, step)| (key, step.hash)));
        let mut work: Vec<_> =
            piece.steps().zip(slots).map(|((_, step), slot)| [step.event, slot]).collect();
        self.load(known, draft)?;
        for &[_, slot] in &work {
            self.changed[slot as usize] = true;
        }
        if self.timing != Timing::AsFed {
            let mut stamps = piece.steps().map(|(_, step)| step.stamp);
            work.retain(|&[_, slot]| stamps.next().is_some_and(|stamp| self.note(slot, stamp)));
        }
        work.iter_mut().for_each(|[_, slot]| *slot += self.first_slot);
        let written =
            if work.is_empty() { Vec::new() } else { self.guest.apply(&piece.events, &work)? };
        if written.is_empty() {
            return Ok(());
        }
        let events: Vec<_> = piece.events.iter().collect();
        for (index, written) in written {
            let malformed = || Failure::guest("`apply` gave a malformed reply");
            let &[event, slot] = work.get(index as usize).ok_or_else(malformed)?;
            let cause = (piece.arrival(index), &events[event as usize]);
            let output = outlet::checked(
                self.job,
                written,
                cause,
                &self.slots.keys()[(slot - self.first_slot) as usize],
            )?;
            self.output_bytes += output.bytes();
            self.outputs.push(output);
        }
        let limits = self.job.limits;
        limits
            .check(Limit::MemoryBytes, self.output_bytes, "the list of outputs")
            .map_err(Failure::guest)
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
    pub fn save(&mut self, most_bytes: u64) -> Result<Vec<Change>, Failure> {
        let mut keys: Vec<_> = (self.slots.keys().iter().map(CompactString::as_str).zip(0_u32..))
            .filter(|&(_, slot)| std::mem::take(&mut self.changed[slot as usize]))
            .collect();
        keys.sort_unstable();

        let mut change_of = vec![0; self.latest.len()];
        let mut changes = Vec::with_capacity(keys.len());
        for (index, &(key, slot)) in keys.iter().enumerate() {
            if let Some(place) = change_of.get_mut(slot as usize) {
                *place = index;
            }
            let late = self.latest.get(slot as usize) == Some(&LATE);
            changes.push(Change { key: key.into(), state: None, inputs: Vec::new(), late });
        }
        for (slot, stamp) in self.noted.drain(..) {
            let inputs = &mut changes[change_of[slot as usize]].inputs;
            // An event that comes through several links is noted once.
            if inputs.last() != Some(&stamp) {
                inputs.push(stamp);
            }
        }
        let mut folded = Vec::with_capacity(keys.len());
        for (change, (_, slot)) in changes.iter_mut().zip(keys) {
            if change.late {
                change.inputs.sort_unstable();
            } else {
                folded.push((slot, &mut change.state));
            }
        }
        self.fetch_states(&mut folded, most_bytes)?;
        Ok(changes)
    }

    fn fetch_states(
        &mut self,
        mut wanted: &mut [(u32, &mut Option<Box<str>>)],
        most_bytes: u64,
    ) -> Result<(), Failure> {
        let malformed = || Failure::guest("`save` gave a malformed reply");
        let (mut at_once, mut bytes) = (1, 0);
        while let Some(group) =
            wanted.split_off_mut(..at_once.min(wanted.len())).filter(|it| !it.is_empty())
        {
            let slots: Vec<_> = group.iter().map(|(slot, _)| slot + self.first_slot).collect();
            let reply = self.guest.save(&slots)?;
            bytes += reply.len() as u64;
            if bytes > most_bytes {
                return Err(Failure::guest("these states are too large to save together"));
            }
            at_once = (at_once * SAVE_BYTES / reply.len().max(1)).clamp(1, at_once * 4);
            let mut reply = Reader::new(&reply);
            for (_, state) in group {
                if let Some(json) = wire::present(reply.text().ok_or_else(malformed)?) {
                    **state = Some(checked_state(json, self.job.limits)?.into());
                }
            }
            if !reply.rest().is_empty() {
                return Err(malformed());
            }
        }
        Ok(())
    }
}

//! Finds each input's keys, and deals the work out to the lanes that own them.

use std::ops::RangeInclusive;

use foldhost_wire::{self as wire, Events, Reader, present};

use super::feed::Input;
use super::job::Job;
use crate::guest::{Failure, Guest};
use crate::model::{Keying, Limit};
use crate::results::Stamp;
use crate::slots::KeyHash;

/// The key of a projection that has only one.
const SINGLE_KEY: &str = "all";
const MOST_PARCEL_BYTES: usize = 32 << 20;

/// One lane's part of a parcel.
#[derive(Default)]
pub(super) struct Piece {
    pub events: Events,
    /// By event.
    marks: Vec<u64>,
    /// The index of the last event among its parcel's inputs.
    last_input: Option<usize>,
    keys: String,
    steps: Vec<Step>,
}

/// One event to fold into one key.
pub(super) struct Step {
    /// An index into the piece's events.
    pub event: u32,
    key_end: u32,
    pub hash: KeyHash,
    pub stamp: Stamp,
}

impl Piece {
    /// Adds a step, and the event unless the step before had it too.
    #[inline]
    pub fn push(
        &mut self,
        (nth, input): (usize, &Input<'_>),
        parsed: &[u8],
        key: &str,
        hash: KeyHash,
    ) {
        if self.last_input.replace(nth) != Some(nth) {
            self.events.push(&wire::Event { parsed, ..input.event });
            self.marks.push(input.mark);
        }
        self.keys.push_str(key);
        self.steps.push(Step {
            event: self.marks.len() as u32 - 1,
            key_end: self.keys.len() as u32,
            hash,
            stamp: (input.event.time, input.arrival),
        });
    }

    /// None if it is empty.
    pub fn marks(&self) -> Option<RangeInclusive<u64>> {
        Some(*self.marks.first()?..=*self.marks.last()?)
    }

    /// The position at which the input of the step with this index arrived.
    pub fn arrival(&self, step: u32) -> u64 {
        self.steps[step as usize].stamp.1
    }

    pub fn mark_of(&self, step: &Step) -> u64 {
        self.marks[step.event as usize]
    }

    pub fn bytes(&self) -> usize {
        self.events.as_bytes().len() + self.keys.len() + size_of_val(self.steps.as_slice())
    }

    pub fn steps(&self) -> impl ExactSizeIterator<Item = (&str, &Step)> {
        let mut start = 0;
        self.steps.iter().map(move |step| {
            let end = step.key_end as usize;
            (&self.keys[std::mem::replace(&mut start, end)..end], step)
        })
    }
}

fn pack(inputs: &[Input<'_>], bytes: usize) -> Events {
    let mut events = Events::with_capacity(bytes);
    for input in inputs {
        events.push(&input.event);
    }
    events
}

/// Returns a piece for each of `lanes` lanes. `bytes` is about how much the inputs hold.
pub(super) fn route(
    job: &Job<'_>,
    guest: &mut dyn Guest,
    inputs: &[Input<'_>],
    bytes: usize,
    lanes: usize,
) -> Result<Vec<Piece>, Failure> {
    // Only links make a parcel this large: each carries a copy of its event.
    if bytes > MOST_PARCEL_BYTES && inputs.len() > 1 {
        return Err(Failure::guest("these events are too large to fold together"));
    }
    let packed_bytes = bytes + 64 * inputs.len();
    let mut pieces = Vec::new();
    pieces.resize_with(lanes, || Piece {
        events: Events::with_capacity(packed_bytes / lanes * 2),
        steps: Vec::with_capacity(inputs.len() / lanes * 5 / 4),
        marks: Vec::with_capacity(inputs.len() / lanes * 5 / 4),
        keys: String::with_capacity(inputs.len() / lanes * 32),
        ..Piece::default()
    });
    let mut deal = |input: (usize, &Input<'_>), parsed: &[u8], key: &str| {
        if input.1.key.is_none_or(|only| only == key) {
            let hash = KeyHash::of(key);
            pieces[hash.lane(lanes)].push(input, parsed, key, hash);
        }
    };
    let Some(first) = inputs.first() else { return Ok(pieces) };
    // Keys can depend on the link, so of an event that comes several times, not each has the key given.
    let is_known = first.key.is_some() && !job.inputs.has_vias();
    if job.definition.key != Keying::Computed || is_known {
        for input @ (_, Input { event, key, .. }) in inputs.iter().enumerate() {
            deal(
                input,
                &[],
                match job.definition.key {
                    Keying::Stream => present(event.via_stream).unwrap_or(event.stream),
                    Keying::Single => SINGLE_KEY,
                    Keying::Computed => key.unwrap_or_default(),
                },
            );
        }
        return Ok(pieces);
    }

    let reply = guest.route(&pack(inputs, packed_bytes))?;
    let mut reply = Reader::new(&reply);
    let malformed = || Failure::guest("`route` gave a malformed reply");
    let mut keys = Vec::new();
    for input in inputs.iter().enumerate() {
        let parsed = reply.field().ok_or_else(malformed)?;
        keys.clear();
        for _ in 0..reply.u32().ok_or_else(malformed)? {
            let key = reply.text().ok_or_else(malformed)?;
            job.limits.check(Limit::NameBytes, key.len(), "a key").map_err(Failure::guest)?;
            keys.push(key);
            // Repeats count once, but are not allowed to pile up here.
            if keys.len() as u64 > 2 * job.limits[Limit::KeysPerEvent] {
                count_once(job, &mut keys)?;
            }
        }
        if keys.len() > 1 {
            count_once(job, &mut keys)?;
        }
        for key in &keys {
            deal(input, parsed, key);
        }
    }
    if !reply.rest().is_empty() {
        return Err(malformed());
    }
    Ok(pieces)
}

fn count_once(job: &Job<'_>, keys: &mut Vec<&str>) -> Result<(), Failure> {
    keys.sort_unstable();
    keys.dedup();
    job.limits
        .check(Limit::KeysPerEvent, keys.len(), "the event's list of keys")
        .map_err(Failure::guest)
}

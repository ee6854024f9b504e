//! Finds each input's keys, and deals the work out to the lanes that own them.

use std::ops::RangeInclusive;

use foldhost_wire::{self as wire, Events, Reader};

use super::feed::Input;
use super::job::Job;
use crate::guest::{Failure, Guest};
use crate::model::{Keying, Limit};
use crate::results::Stamp;
use crate::slots::KeyHash;

/// The key of a projection that has only one.
const SINGLE_KEY: &str = "all";

/// One lane's part of a parcel.
#[derive(Default)]
pub(super) struct Piece {
    pub events: Events,
    event_count: u32,
    /// The marks of the first and last event.
    marks: Option<(u64, u64)>,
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
    pub fn push(&mut self, mark: u64, event: &wire::Event<'_>, key: &str, hash: KeyHash) {
        if self.marks.is_none_or(|(_, last)| last != mark) {
            self.events.push(event);
            self.event_count += 1;
            self.marks = Some((self.marks.map_or(mark, |(first, _)| first), mark));
        }
        self.keys.push_str(key);
        self.steps.push(Step {
            event: self.event_count - 1,
            key_end: self.keys.len() as u32,
            hash,
            stamp: (event.time, event.position),
        });
    }

    /// None if it is empty.
    pub fn marks(&self) -> Option<RangeInclusive<u64>> {
        self.marks.map(|(first, last)| first..=last)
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
    let packed_bytes = bytes + 64 * inputs.len();
    let mut pieces = Vec::new();
    pieces.resize_with(lanes, || Piece {
        events: Events::with_capacity(packed_bytes / lanes * 2),
        steps: Vec::with_capacity(inputs.len() / lanes * 5 / 4),
        keys: String::with_capacity(inputs.len() / lanes * 32),
        ..Piece::default()
    });
    let mut deal = |mark, event: &wire::Event<'_>, key: &str| {
        let hash = KeyHash::of(key);
        pieces[hash.lane(lanes)].push(mark, event, key, hash);
    };
    let Some(first) = inputs.first() else { return Ok(pieces) };
    if job.definition.key != Keying::Computed || first.key.is_some() {
        let single = (job.definition.key == Keying::Single).then_some(SINGLE_KEY);
        for Input { mark, event, key } in inputs {
            deal(*mark, event, key.or(single).unwrap_or(event.stream));
        }
        return Ok(pieces);
    }

    let reply = guest.route(&pack(inputs, packed_bytes))?;
    let mut reply = Reader::new(&reply);
    let malformed = || Failure::guest("`route` gave a malformed reply");
    let mut keys = Vec::new();
    for Input { mark, event, .. } in inputs {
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
        let event = wire::Event { parsed, ..*event };
        for key in &keys {
            deal(*mark, &event, key);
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

//! Finds each input's keys, and deals the work out to the lanes that own them.

use std::ops::RangeInclusive;

use super::feed::Input;
use super::job::Job;
use crate::guest::{Failure, Guest};
use crate::model::{Keying, Limit};
use crate::results::Stamp;
use crate::slots::KeyHash;
use crate::wire::{Events, Place, Reader, present};

/// The key of a projection that has only one.
const SINGLE_KEY: &str = "all";
const MOST_PARCEL_BYTES: usize = 32 << 20;

/// One lane's part of a parcel.
#[derive(Default)]
pub(super) struct Piece {
    /// Each event once, however many of the lane's keys it has.
    pub events: Events,
    /// The index of the last event among its parcel's inputs.
    last_input: Option<usize>,
    keys: String,
    pub steps: Vec<Step>,
}

/// One event to fold into one key.
pub(super) struct Step {
    /// Among the piece's events, which one it is and where.
    pub index: u32,
    pub event: Place,
    key_end: u32,
    pub hash: KeyHash,
    pub mark: u64,
    pub stamp: Stamp,
}

impl Piece {
    /// One input, to fold into one key.
    pub fn single(input: &Input<'_>, key: &str) -> Self {
        let mut piece = Self::default();
        piece.push((0, input), key, KeyHash::of(key), |events| events.push(&input.event));
        piece
    }

    /// Adds a step, and has `pack` add the event unless the step before had it too.
    #[inline]
    fn push(
        &mut self,
        (nth, input): (usize, &Input<'_>),
        key: &str,
        hash: KeyHash,
        pack: impl FnOnce(&mut Events) -> Place,
    ) {
        let (index, event) = match self.steps.last() {
            Some(before) if self.last_input == Some(nth) => (before.index, before.event),
            before => (before.map_or(0, |before| before.index + 1), pack(&mut self.events)),
        };
        self.last_input = Some(nth);
        self.keys.push_str(key);
        let (key_end, stamp) = (self.keys.len() as u32, (input.event.time, input.arrival));
        self.steps.push(Step { index, event, key_end, hash, mark: input.mark, stamp });
    }

    pub fn bytes(&self) -> usize {
        self.events.as_bytes().len() + self.keys.len() + size_of_val(self.steps.as_slice())
    }

    /// It must not be empty.
    pub fn marks(&self) -> RangeInclusive<u64> {
        self.steps[0].mark..=self.steps[self.steps.len() - 1].mark
    }

    /// Whether its events would take much more room, and time, with a copy for each of their keys.
    pub fn fans_out(&self) -> bool {
        let copies: usize = self.steps.iter().map(|step| step.event.bytes()).sum();
        copies > 2 * self.events.as_bytes().len()
    }

    pub fn steps(&self) -> impl ExactSizeIterator<Item = (&str, &Step)> {
        let mut start = 0;
        self.steps.iter().map(move |step| {
            let end = step.key_end as usize;
            (&self.keys[std::mem::replace(&mut start, end)..end], step)
        })
    }
}

/// Deals steps to the lanes that own their keys.
struct Dealer(Vec<Piece>);

impl Dealer {
    /// With room for somewhat more than an even share of so many inputs and bytes.
    fn new(lanes: usize, inputs: usize, bytes: usize) -> Self {
        let share = |whole: usize| whole / lanes * 9 / 8;
        let piece = |_| Piece {
            events: Events::with_capacity(share(bytes)),
            keys: String::with_capacity(share(inputs * 24)),
            steps: Vec::with_capacity(share(inputs)),
            last_input: None,
        };
        Self((0..lanes).map(piece).collect())
    }

    #[inline]
    fn deal(
        &mut self,
        input: (usize, &Input<'_>),
        key: &str,
        pack: impl FnOnce(&mut Events) -> Place,
    ) {
        if input.1.key.is_none_or(|only| only == key) {
            let (hash, lanes) = (KeyHash::of(key), self.0.len());
            self.0[hash.one_of(lanes)].push(input, key, hash, pack);
        }
    }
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
    let packed_bytes = bytes + 48 * inputs.len();
    // Keys can depend on the link, so of an event that comes several times, not each has the key given.
    let is_known = inputs.first().is_none_or(|first| first.key.is_some() && !job.inputs.has_vias());
    if job.definition.key != Keying::Computed || is_known {
        let mut dealer = Dealer::new(lanes, inputs.len(), packed_bytes);
        for input @ (_, Input { event, key, .. }) in inputs.iter().enumerate() {
            let key = match job.definition.key {
                Keying::Stream => present(event.via_stream).unwrap_or(event.stream),
                Keying::Single => SINGLE_KEY,
                Keying::Computed => key.unwrap_or_default(),
            };
            dealer.deal(input, key, |events| events.push(event));
        }
        return Ok(dealer.0);
    }

    let mut all = Events::with_capacity(packed_bytes);
    let places: Vec<Place> = inputs.iter().map(|input| all.push(&input.event)).collect();
    let reply = guest.route(&all)?;
    let room = (all.as_bytes().len() + reply.len()).min(MOST_PARCEL_BYTES);
    let (mut dealer, mut dealt_bytes) = (Dealer::new(lanes, inputs.len(), room), reply.len());
    let (mut reply, mut keys) = (Reader::new(&reply), Vec::new());
    let malformed = || Failure::guest("`route` gave a malformed reply");
    for (input, place) in inputs.iter().enumerate().zip(places) {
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
        // A step is many times as large as a short key, and each lane with a step gets a copy of the event.
        let copies = keys.len().min(lanes).saturating_sub(1);
        dealt_bytes += keys.len() * size_of::<Step>() + copies * (place.bytes() + parsed.len());
        if dealt_bytes > MOST_PARCEL_BYTES && inputs.len() * lanes > 1 {
            return Err(Failure::guest("these events have too many keys to fold together"));
        }
        for key in &keys {
            // SAFETY: the place is one in `all`, and inputs come with no `parsed`.
            dealer.deal(input, key, |events| unsafe { events.copy(&all, place, parsed) });
        }
    }
    if !reply.rest().is_empty() {
        return Err(malformed());
    }
    Ok(dealer.0)
}

fn count_once(job: &Job<'_>, keys: &mut Vec<&str>) -> Result<(), Failure> {
    keys.sort_unstable();
    keys.dedup();
    job.limits
        .check(Limit::KeysPerEvent, keys.len(), "the event's list of keys")
        .map_err(Failure::guest)
}

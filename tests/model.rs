//! A log in memory, written from the manual and with none of the host's code.

use std::collections::BTreeMap;

use fastrand::Rng;
use foldhost::{Expect, NewEvent, Revision, Timestamp};
use serde_json::{Value, json};

use crate::support::Fixture;

#[derive(Clone, Debug)]
pub struct Entry {
    pub position: u64,
    pub stream: String,
    pub revision: u64,
    pub kind: String,
    pub time: Timestamp,
    pub data: Value,
    pub aim: Option<(String, u64)>,
}

#[derive(Clone, Debug)]
pub struct Delivery<'a> {
    pub arrival: u64,
    pub event: &'a Entry,
    pub via: Option<(String, u64)>,
}

impl Delivery<'_> {
    /// The link's stream, or the event's own.
    pub fn stream(&self) -> &str {
        self.via.as_ref().map_or(&self.event.stream, |via| &via.0)
    }

    pub fn category(&self) -> &str {
        self.stream().split('-').next().unwrap()
    }

    pub fn place(&self) -> String {
        let via = self.via.as_ref().map(|(stream, revision)| format!(" via {revision}@{stream}"));
        format!("{}@{}{}", self.event.revision, self.event.stream, via.unwrap_or_default())
    }
}

#[derive(Default)]
pub struct Log {
    pub entries: BTreeMap<u64, Entry>,
    positions: BTreeMap<(String, u64), u64>,
    lengths: BTreeMap<String, u64>,
    pub head: u64,
}

impl Log {
    /// Notes an event that the store writes by itself, or is about to be given.
    pub fn note(&mut self, stream: &str, kind: &str, time: Timestamp, data: Value) -> &mut Entry {
        let length = self.lengths.entry(stream.into()).or_default();
        let (position, revision) = (self.head + 1, *length);
        (self.head, *length) = (position, revision + 1);
        self.positions.insert((stream.into(), revision), position);
        let (stream, kind) = (stream.into(), kind.into());
        let entry = Entry { position, stream, revision, kind, time, data, aim: None };
        self.entries.entry(position).or_insert(entry)
    }

    /// Notes a link to an event of `target`, or to one that is yet to come, in either spelling.
    pub fn note_link(&mut self, stream: &str, target: &str, random: &mut Rng) {
        let revision = random.u64(..self.lengths.get(target).unwrap_or(&0) + 2);
        let (kind, data) = match random.bool() {
            true => ("$>", json!(format!("{revision}@{target}"))),
            false => ("$link", json!({"stream": target, "sequence": revision})),
        };
        self.note(stream, kind, Timestamp::UNIX_EPOCH, data).aim = Some((target.into(), revision));
    }

    /// Writes what has been noted after `position`: in one import, or an append each.
    pub fn write(&self, store: &Fixture, position: u64, at_once: bool) {
        let entries = self.entries.range(position + 1..).map(|(_, entry)| entry);
        if at_once {
            return store.add_all(entries.map(
                |it| json!({"stream": it.stream, "type": it.kind, "time": it.time, "data": it.data}),
            ));
        }
        for entry in entries {
            let mut event = NewEvent::new(&entry.kind, entry.data.clone());
            event.time = Some(entry.time);
            let receipt = store.append(&entry.stream, Expect::Any, &[event]).unwrap();
            assert_eq!((receipt.position.0, receipt.revision.0), (entry.position, entry.revision));
        }
    }

    /// Deletes an event or its whole stream, here and in the store.
    pub fn delete_some(&mut self, store: &Fixture, random: &mut Rng) {
        let Some(chosen) = random.choice(self.entries.values()).cloned() else { return };
        let revision = (random.u8(..5) > 0).then_some(chosen.revision);
        let before = self.entries.len();
        self.entries.retain(|_, it| {
            it.stream != chosen.stream || revision.is_some_and(|one| one != it.revision)
        });
        let deleted = store.delete(&chosen.stream, revision.map(Revision)).unwrap();
        assert_eq!(deleted.events as usize, before - self.entries.len());
    }

    /// Every event and every link that leads to one, in log order.
    pub fn resolved(&self) -> Vec<Delivery<'_>> {
        let resolve = |start: &Entry| {
            let (mut event, mut arrival) = (&self.entries[&start.position], start.position);
            for _ in 0..=self.entries.len() {
                let Some(aim) = &event.aim else {
                    let via = start.aim.is_some().then(|| (start.stream.clone(), start.revision));
                    return Some(Delivery { arrival, event, via });
                };
                event = self.entries.get(self.positions.get(aim)?)?;
                arrival = arrival.max(event.position);
            }
            None
        };
        self.entries.values().filter_map(resolve).collect()
    }

    /// The same, as a fold gets them.
    pub fn arrivals(&self) -> Vec<Delivery<'_>> {
        let mut all = self.resolved();
        all.sort_by_key(|it| (it.arrival, it.via.is_some()));
        all
    }
}

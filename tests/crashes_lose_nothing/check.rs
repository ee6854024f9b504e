//! Compares a crashed data folder with the ledger.

use std::collections::{BTreeMap, BTreeSet};

use foldhost::{Event, Freshness, Read};
use serde_json::{Value, json};

use super::ledger::Ledger;
use super::projections::{Module, PROJECTIONS, supply_code};
use super::steps::{Input, Step};
use crate::support::Fixture;

/// `is_durable` says that no later crash can take away what is in the files.
pub fn check(store: &Fixture, ledger: &mut Ledger, is_durable: bool) {
    supply_code(store.folder.path());
    let as_it_lies = Read { freshness: Freshness::Stale, ..Read::default() };
    let found: Vec<_> = store.read(&as_it_lies).unwrap().map(Result::unwrap).collect();
    check_inputs(&found, ledger);
    let emitted: Vec<_> = found.iter().filter(|event| event.stream == "out").cloned().collect();
    assert!(emitted.starts_with(&ledger.emitted), "emitted events have gone or changed");
    if is_durable {
        ledger.emitted = emitted;
    }

    let log = store.events();
    assert!(log.starts_with(&found), "folding has changed the log");
    check_numbering(&log, store.info().unwrap().position.0, ledger);
    let index = check_results(store, &log, ledger);
    check_links(store, &log, index);
    check_emits(&log, ledger, index.is_some());
    if let Some(deleted) = &ledger.last_deleted {
        assert!(!store.info().unwrap().erasure_pending);
        let files = store.files_with(&deleted.mark());
        assert!(files.is_empty(), "{deleted:?} was erased, and is in {files:?}");
    }
}

fn data(event: &Event) -> Value {
    event.data.deserialize().unwrap()
}

fn place(event: &Event) -> (u64, u64) {
    (event.position.0, event.revision.0)
}

fn inputs(log: &[Event]) -> impl Iterator<Item = &Event> {
    log.iter().filter(|event| event.stream != "out")
}

/// What was acknowledged is there once, what was in flight wholly or not at all, and nothing else.
fn check_inputs(log: &[Event], ledger: &mut Ledger) {
    let mut found = BTreeMap::new();
    for event in inputs(log) {
        let data = data(event);
        let number = data["n"].as_u64().unwrap();
        let input = Input { number, stream: event.stream.clone() };
        assert_eq!((data, event.time), (input.data(), input.time()));
        assert!(found.insert(number, event).is_none(), "{input:?} is there twice");
    }
    let mut may_be_gone = BTreeSet::new();
    for step in &ledger.in_flight {
        let (Step::Append(inputs) | Step::Import(inputs) | Step::Delete(inputs, _)) = step else {
            continue;
        };
        let there = inputs.iter().filter(|input| found.contains_key(&input.number)).count();
        assert!(there == 0 || there == inputs.len(), "{step} is half done");
        for input in inputs {
            if let Step::Delete(..) = step {
                may_be_gone.insert(input.number);
            } else if let Some(event) = found.remove(&input.number) {
                assert_eq!(event.stream, input.stream);
            }
        }
    }
    for (number, written) in &mut ledger.written {
        let (input, by) = (&written.input, written.by);
        let Some(event) = found.remove(number) else {
            let is_due = !written.is_deleted && !may_be_gone.contains(number);
            assert!(!is_due, "an acknowledged {by:?} is lost: {input:?}");
            continue;
        };
        assert!(!written.is_deleted, "an acknowledged Delete is undone: {input:?}");
        let told = *written.place.get_or_insert(place(event));
        assert_eq!((&event.stream, place(event)), (&input.stream, told), "{input:?} has moved");
    }
    assert!(found.is_empty(), "nobody wrote {found:?}");
}

/// The stream and revision at each position, deleted events included.
fn places<'a>(log: &'a [Event], ledger: &'a Ledger) -> BTreeMap<u64, (&'a str, u64)> {
    let known = ledger.written.values().filter_map(|it| Some((&it.input.stream, it.place?)));
    let mut places = BTreeMap::new();
    for (stream, (position, revision)) in known.chain(log.iter().map(|it| (&it.stream, place(it))))
    {
        let other = places.insert(position, (stream.as_str(), revision));
        assert!(other.is_none_or(|it| it == (stream, revision)), "{position} is used twice");
    }
    places
}

fn check_numbering(log: &[Event], head: u64, ledger: &Ledger) {
    let (places, mut next) = (places(log, ledger), BTreeMap::new());
    assert!(places.keys().copied().eq(1..=head), "the positions up to {head} have gaps");
    for (stream, revision) in places.into_values() {
        assert_eq!(revision, next.insert(stream, revision + 1).unwrap_or(0), "in {stream}");
    }
}

/// Returns the stream that the live emitter links into.
fn check_results(store: &Fixture, log: &[Event], ledger: &Ledger) -> Option<&'static str> {
    let (deployed, mut index) = (store.projections().unwrap(), None);
    for (name, _) in PROJECTIONS {
        let acknowledged = ledger.live.get(name);
        let mut allowed = vec![acknowledged.map(|&(module, _)| module)];
        allowed.extend(ledger.in_flight.iter().filter_map(|step| match *step {
            Step::Deploy(it, module) | Step::Takeover(it, module) if it == name => {
                Some(Some(module))
            }
            Step::Remove(it) if it == name => Some(None),
            _ => None,
        }));
        if !deployed.iter().any(|it| it == name) {
            assert!(allowed.contains(&None), "an acknowledged Deploy is lost: {name}");
            continue;
        }
        assert!(allowed != [None], "an acknowledged Remove is undone: {name}");
        if let ([_], Some(&(_, version))) = (&allowed[..], acknowledged) {
            let found = u64::from(store.status(name).unwrap().version);
            assert_eq!(found, version, "an acknowledged Takeover is lost: {name}");
        }
        let mut states = store.states(name);
        for state in states.values_mut() {
            state.as_object_mut().unwrap().retain(|field, _| field != "sum" && field != "types");
        }
        let modules: Vec<Module> = allowed.into_iter().flatten().collect();
        let Some(module) = modules.iter().find(|it| it.results(log, index) == states) else {
            let expected = modules[0].results(log, index);
            let keys = || expected.keys().chain(states.keys());
            let key = keys().find(|&key| expected.get(key) != states.get(key)).unwrap();
            let (found, expected) = (json!(states.get(key)), json!(expected.get(key)));
            panic!("{name} is none of {modules:?}: {key} is {found}, and not {expected}");
        };
        index = index.or(module.index());
        let verified = store.verify(name).unwrap();
        assert!(verified.different == 0 && verified.different_links.is_empty(), "{verified:?}");
    }
    index
}

fn check_links(store: &Fixture, log: &[Event], index: Option<&str>) {
    for stream in ["index-a", "index-b"] {
        let linked = inputs(log).filter(|_| index == Some(stream)).enumerate();
        let link =
            |(nth, it): (_, &Event)| format!("{}@{} via {nth}@{stream}", it.revision, it.stream);
        assert!(store.stream(stream) == linked.map(link).collect::<Vec<_>>(), "{stream} is wrong");
    }
}

/// Each input has one emit, in order. One that was deleted, or that no emitter has seen, may have none.
fn check_emits(log: &[Event], ledger: &Ledger, has_emitter: bool) {
    let places = places(log, ledger);
    let (mut counts, mut waiting) = (BTreeMap::new(), BTreeMap::new());
    for event in inputs(log) {
        let count = counts.entry(&event.stream).and_modify(|count| *count += 1).or_insert(1);
        waiting.insert(event.position.0, (*count, event.time));
    }
    let mut last = 0;
    for emit in log.iter().filter(|event| event.stream == "out") {
        let data = data(emit);
        let [cause, count] = ["cause", "count"].map(|field| data[field].as_u64().unwrap());
        assert!(cause > last, "{data} is emitted again, or out of order");
        last = cause;
        let (stream, revision) = places[&cause];
        let (least, time) = waiting.remove(&cause).unwrap_or((1, emit.time));
        // Its count has the events that were deleted later.
        let is_right = data["key"] == stream && (least..=revision + 1).contains(&count);
        assert!(is_right && emit.time == time, "{emit:?} is not for {revision}@{stream}");
    }
    let lost = waiting.keys().find(|&&position| has_emitter || position < last);
    assert_eq!(lost, None, "an input has no emit");
}

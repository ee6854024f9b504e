//! Whatever a guest replies, the host refuses it, faults, or stores sound results.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::LazyLock;

use foldhost::{Error, Freshness, Json, Query, Read, Result, Revision};
use serde_json::{Value, json};

use crate::noise::{Noise, scaled};
use crate::support::{Fixture, Guest, built, renamed, timed};

/// The guest in `guests/garbled`, whose `describe` gives these bytes.
pub fn garbled(definition: &[u8]) -> Vec<u8> {
    static WASM: LazyLock<Vec<u8>> = LazyLock::new(|| built("tests/guests/garbled"));
    let mut wasm = WASM.clone();
    let at = memchr::memmem::find(&wasm, format!("{:~<512}", "@").as_bytes()).unwrap();
    wasm[at..at + 512].fill(b' ');
    wasm[at..at + definition.len()].copy_from_slice(definition);
    wasm
}

#[track_caller]
fn assert_compact(json: &Json) {
    assert_eq!(json.as_str().parse::<Json>().ok().as_ref(), Some(json));
}

#[track_caller]
fn assert_at_most_a_fault<T>(outcome: Result<T>, case: &str) {
    match outcome {
        Ok(_) | Err(Error::Faulted { .. }) => {}
        Err(Error::RefoldFaulted { .. } | Error::NotTakenOver { .. }) => {}
        Err(error) => panic!("{case}: {error}"),
    }
}

/// The results of `p` can be sorted and filtered, and they and the log hold only compact JSON.
pub fn assert_sound(store: &Fixture, case: &str) {
    let sorted = Query { order_by: "count".parse().ok(), ..Query::default() };
    let filtered = Query { filters: vec!["order!=1".parse().unwrap()], ..Query::default() };
    for (query, freshness) in [(sorted, Freshness::default()), (filtered, Freshness::Stale)] {
        let each = |entry: foldhost::Entry| {
            assert_compact(&entry.state);
            ControlFlow::Continue(())
        };
        assert_at_most_a_fault(store.query("p", &query, freshness, each), case);
    }
    let log = store.read(&Read { freshness: Freshness::Stale, ..Read::default() }).unwrap();
    for event in log.map(Result::unwrap) {
        event.metadata.iter().chain([&event.data]).for_each(assert_compact);
    }
}

/// A garbled projection `p` beside an honest one, `source`, which holds each stream's last order.
struct Trial<'a> {
    store: Fixture,
    noise: &'a mut Noise,
    definition: &'a Value,
    /// The stream and order of each event that is left.
    events: Vec<(String, String)>,
    revisions: BTreeMap<String, u64>,
    /// The functions whose odd replies have had an effect.
    felt: &'a mut BTreeSet<&'static str>,
}

impl Trial<'_> {
    fn reads_results(&self) -> bool {
        self.definition["from"]["results"].is_array()
    }

    /// Adds honest events around the order, at times that go back and forth. Returns where it is.
    fn add(&mut self, order: &str) -> (String, Revision, usize) {
        let count = self.noise.usize(1..6);
        let (chosen, mut rows, mut place) = (self.noise.usize(..count), Vec::new(), None);
        for nth in 0..count {
            // A later event of its stream would replace a result before that was read.
            let number = if self.reads_results() { self.revisions.len() } else { nth % 3 };
            let (stream, order) = (format!("in-{number}"), if nth == chosen { order } else { "" });
            let next = self.revisions.entry(stream.clone()).or_default();
            if nth == chosen {
                place = Some((stream.clone(), Revision(*next), self.events.len()));
            }
            *next += 1;
            let second = self.events.len() as u64 + self.noise.pick(&[0, 9, 9, 9]);
            rows.push(timed(&stream, second, json!({"do": "set", "state": order})));
            self.events.push((stream, order.into()));
        }
        self.store.add_all(rows);
        place.unwrap()
    }

    fn expected(&self) -> Value {
        let mut expected = BTreeMap::<&str, u64>::new();
        for (stream, _) in &self.events {
            let keys = match self.definition["key"].as_str() {
                Some("computed") => vec![&stream[stream.len() - 1..], "all"],
                _ => vec![stream.as_str()],
            };
            keys.into_iter().for_each(|key| *expected.entry(key).or_default() += 1);
        }
        json!(expected)
    }

    fn counts(&self) -> Result<Value, String> {
        let texts = self.store.texts("p", Freshness::default()).map_err(|it| it.to_string())?;
        let count =
            |text: &str| Some(serde_json::from_str::<Value>(text).ok()?.get("count")?.clone());
        Ok(texts.iter().map(|(key, text)| (key, count(text))).collect())
    }

    #[track_caller]
    fn assert_right(&self, case: &str) {
        assert_eq!(self.counts(), Ok(self.expected()), "{case}");
    }

    fn garble(&mut self, function: &'static str, how: &str) {
        let order = format!("!{function} {how} {}!", self.noise.u32(..));
        let case = format!("{order} in {}", self.definition);
        let (stream, revision, index) = self.add(&order);
        // The second read loads what the first has saved.
        for is_first in [true, false] {
            match (function, how) {
                (_, "odd") if self.counts() != Ok(self.expected()) => {
                    _ = self.felt.insert(function)
                }
                (_, "odd") => {}
                ("keys" | "fold", _) => match self.store.get("p", "", Freshness::default()) {
                    Err(Error::Faulted { fault, .. }) => assert_eq!(fault.stream, stream, "{case}"),
                    other => panic!("{case}: expected a fault, got {other:?}"),
                },
                // Only the plain interface can fault, and that gives honest replies here.
                _ => self.assert_right(&case),
            }
            assert_sound(&self.store, &case);
            if is_first {
                self.add("");
            }
        }
        // Now in larger batches.
        match self.noise.u8(..6) {
            0 => assert_at_most_a_fault(self.store.rebuild("p"), &case),
            1 => assert_at_most_a_fault(self.store.verify("p"), &case),
            _ => {}
        }
        let orders: Value = self.events.iter().cloned().collect();
        assert_eq!(json!(self.store.states("source")), orders, "{case}");

        self.store.delete(&stream, Some(revision)).unwrap();
        self.events.remove(index);
        // An odd reply may have been believed for keys that no repair looks at.
        if how == "odd" {
            self.store.rebuild("p").unwrap_or_else(|error| panic!("{case}: {error}"));
        }
        self.assert_right(&case);
    }
}

fn garble_every_function(mut definition: Value) {
    (definition["index"], definition["search"]) = (json!(["count", "order"]), json!(["order"]));
    let batched = garbled(definition.to_string().as_bytes());
    let plain = renamed(batched.clone(), "foldhost:batch/", "foldhost:other/");
    let mut functions = vec!["fold", "fold", "apply", "save", "save", "load"];
    if definition["key"] == "computed" {
        functions.extend(["keys", "route"]);
    }
    let (mut noise, mut felt) = (Noise::new(), BTreeSet::new());
    for _ in 0..scaled(1) {
        let (store, definition) = (Fixture::new(), &definition);
        store
            .deploy("source", &Guest::Raw.defined(json!({"from": {"categories": ["in"]}})))
            .unwrap();
        let (events, revisions) = Default::default();
        let mut trial =
            Trial { store, noise: &mut noise, definition, events, revisions, felt: &mut felt };
        for (wasm, threads) in [(&batched, 1), (&batched, 2), (&batched, 3), (&plain, 2)] {
            trial.store.restart(threads);
            trial.store.deploy("p", wasm).unwrap();
            for _ in 0..12 {
                let function = trial.noise.pick(&functions);
                let how = trial.noise.pick(&["broken", "odd"]);
                trial.garble(function, how);
            }
            trial.store.remove("p").unwrap();
        }
    }
    println!("{felt:?}");
    assert!(felt.contains("save") && felt.contains("fold"), "the guest has not garbled anything");
}

#[test]
fn keyed_by_stream() {
    garble_every_function(json!({"from": {"categories": ["in"]}}));
}

#[test]
fn with_computed_keys() {
    garble_every_function(json!({"from": {"categories": ["in"]}, "key": "computed"}));
}

#[test]
fn in_time_order() {
    garble_every_function(
        json!({"from": {"categories": ["in"]}, "key": "computed", "order": "time"}),
    );
}

#[test]
fn over_results() {
    garble_every_function(json!({"from": {"results": ["source"]}, "key": "computed"}));
}

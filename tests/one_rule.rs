//! A key's state is the fold of its inputs, however the folding was done.

use std::collections::{BTreeMap, BTreeSet};

use std::time::Duration;

use fastrand::Rng;
use foldhost::{Event, Freshness, Limit, Position};
use serde_json::{Value, json};

use crate::support::{Fixture, Guest, parsed, row, seed, trail};

fn random_row(random: &mut Rng, clock: &mut u64) -> Value {
    *clock += random.u64(..3);
    let lateness = if random.u8(..20) == 0 { random.u64(..500) } else { 0 };
    let keys: Vec<_> =
        (0..random.usize(..4)).map(|_| format!("k\"é/{}", random.u8(..60))).collect();
    let data = match random.u8(..40) {
        0 => json!({"keys": keys, "do": "remove"}),
        1 => json!({"keys": keys, "do": "grow", "n": random.u32(..40_000)}),
        _ => json!({"keys": keys}),
    };
    json!({
        "stream": format!("{}-{}", ["a", "b", "c"][random.usize(..3)], random.u8(..30)),
        "type": format!("T{}", random.u8(..6)),
        "time": 1_700_000_000 + *clock - lateness,
        "data": data,
    })
}

/// The simplest fold there is, written without any of the host.
fn model(definition: &Value, events: &[Event]) -> BTreeMap<String, Value> {
    let histories = histories(definition, events).into_iter();
    histories.map(|(key, history)| (key, state_after(&history))).collect()
}

/// Each key's inputs since it was last removed, in order, with their data.
fn histories<'a>(
    definition: &Value,
    events: &'a [Event],
) -> BTreeMap<String, Vec<(&'a Event, Value)>> {
    let is_read = |event: &&Event| {
        definition.get("from").is_none()
            || ((event.stream.starts_with("a-") || event.stream == "b-7") && event.kind != "T5")
    };
    let mut inputs: Vec<_> = events.iter().filter(is_read).collect();
    if definition["order"] == "time" {
        inputs.sort_by_key(|event| (event.time, event.position));
    }
    let mut histories = BTreeMap::<String, Vec<(&Event, Value)>>::new();
    for event in inputs {
        let data: Value = event.data.deserialize().unwrap();
        let keys: BTreeSet<String> = match definition["key"].as_str().unwrap() {
            "stream" => [event.stream.clone()].into(),
            "single" => ["all".into()].into(),
            _ => serde_json::from_value(data["keys"].clone()).unwrap(),
        };
        for key in keys {
            if data["do"] == "remove" {
                histories.remove(&key);
            } else {
                histories.entry(key).or_default().push((event, data.clone()));
            }
        }
    }
    histories
}

fn state_after(history: &[(&Event, Value)]) -> Value {
    let positions = || history.iter().map(|(event, _)| event.position.0);
    let mut types = BTreeMap::<&str, u64>::new();
    for (event, _) in history {
        *types.entry(&event.kind).or_default() += 1;
    }
    let sum = positions().fold(0.0, |sum, position| sum + 0.1 / position as f64);
    let mut state =
        json!({"count": history.len(), "trail": trail(positions()), "sum": sum, "types": types});
    if let Some(length @ 1..) = history.iter().rev().find_map(|(_, data)| data["n"].as_u64()) {
        state["note"] = "x".repeat(length as usize).into();
    }
    state
}

fn check(seed: u64, definition: Value) {
    let mut random = Rng::with_seed(seed);
    let mut store = Fixture::new();
    let guests = [("batch", Guest::Batch), ("plain", Guest::Plain), ("raw", Guest::Raw)];
    for (name, guest) in guests {
        store.deploy(name, &guest.defined(definition.clone())).unwrap();
    }
    let mut clock = 1000;
    for step in 0..25 {
        let count = [1, 2, 10, 100, 600][random.usize(..5)];
        store.add_all((0..random.usize(1..=count)).map(|_| random_row(&mut random, &mut clock)));
        if random.bool() {
            store.restart(random.usize(1..=5));
            // The low limit has states written out and loaded again in the middle of a fold.
            store
                .set_limits(&[(Limit::MemoryBytes, [3 << 20, 256 << 20][random.usize(..2)])])
                .unwrap();
        }
        let expected = model(&definition, &store.events());
        for (name, _) in guests.iter().filter(|_| random.u8(..3) > 0) {
            assert!(
                store.states(name) == expected,
                "{name} at step {step} of seed {seed}: {definition}"
            );
        }
    }

    // The history may have ended by removing its only key.
    store.add_all([json!({"stream": "a-1", "type": "T0", "data": {"keys": ["last"]}})]);
    let texts = |name| store.texts(name, Freshness::default()).unwrap();
    assert!(
        texts("batch") == texts("plain"),
        "the interfaces differ with seed {seed}: {definition}"
    );
    for (name, _) in guests {
        let live = texts(name);
        assert!(!live.is_empty() && parsed(live.clone()) == model(&definition, &store.events()));
        store.rebuild(name).unwrap();
        assert!(texts(name) == live, "{name} rebuilt otherwise with seed {seed}: {definition}");
    }
}

fn check_both_orders(key: &str) {
    let seed = seed();
    let from =
        json!({"categories": ["a"], "streams": ["b-7"], "types": ["T0", "T1", "T2", "T3", "T4"]});
    let filtered_order =
        if (seed + u64::from(key == "computed")).is_multiple_of(2) { "arrival" } else { "time" };
    for (seed, order) in [(2 * seed, "arrival"), (2 * seed + 1, "time")] {
        let mut definition = json!({"key": key, "order": order});
        if order == filtered_order {
            definition["from"] = from.clone();
        }
        check(seed, definition);
    }
}

#[test]
fn live_folding_equals_a_rebuild_when_keyed_by_stream() {
    check_both_orders("stream");
}

#[test]
fn live_folding_equals_a_rebuild_with_a_single_key() {
    check_both_orders("single");
}

#[test]
fn live_folding_equals_a_rebuild_with_computed_keys() {
    check_both_orders("computed");
}

/// Mixes in events that always fail, and ones that fail only while they come first in their key.
fn check_with_faults(definition: Value) {
    let (mut random, mut store, mut clock) = (Rng::with_seed(seed()), Fixture::new(), 1000);
    store.deploy("p", &Guest::Batch.defined(definition.clone())).unwrap();
    let visible = |store: &Fixture, upto: Position| {
        let skipped = store.status("p").unwrap().skipped;
        let mut events = store.events();
        events.retain(|event| event.position <= upto && !skipped.contains(&event.position));
        events
    };
    let mut faults = 0;
    for step in (0..15).rev() {
        store.restart(random.usize(1..=4));
        store.add_all((0..random.usize(1..120)).map(|_| {
            let mut row = random_row(&mut random, &mut clock);
            let action = match random.u8(..100) {
                0 => "error",
                1 => "fail-keys",
                2..8 => "not-first",
                _ => "",
            };
            row["data"] = json!({"keys": row["data"]["keys"], "do": action});
            row["time"] = json!(1_700_000_000 + clock - random.u64(..3) / 2 * random.u64(..900));
            row
        }));
        _ = store.texts("p", Freshness::Wait(Duration::ZERO));
        loop {
            let waited = store.texts("p", Freshness::default());
            let status = store.status("p").unwrap();
            let stored = parsed(store.texts("p", Freshness::Stale).unwrap());
            assert!(stored == model(&definition, &visible(&store, status.position)), "{status:?}");
            assert_eq!(waited.is_err(), status.fault.is_some());
            let Some(fault) = status.fault else { break };

            // Only an event that fails in the whole log may be blamed, since a skip is for good.
            let events = visible(&store, Position(u64::MAX));
            let blamed = events.iter().find(|event| event.position == fault.position).unwrap();
            match blamed.data.deserialize::<Value>().unwrap()["do"].as_str().unwrap() {
                "not-first" => {
                    assert_eq!(histories(&definition, &events)[&fault.key.unwrap()][0].0, blamed)
                }
                action => assert!(["error", "fail-keys"].contains(&action), "{fault}"),
            }
            if definition["order"] == "arrival" {
                assert_eq!(status.position.0 + 1, fault.position.0);
            }
            if step > 0 && random.u8(..4) == 0 {
                break;
            }
            store.skip("p").unwrap();
            faults += 1;
        }
    }
    let live = store.states("p");
    store.rebuild("p").unwrap();
    assert!(faults > 5 && store.states("p") == live);
}

#[test]
fn faults_skips_and_timeouts_never_leave_a_wrong_result_or_blame_a_good_event() {
    check_with_faults(json!({"key": "computed", "order": "arrival"}));
    check_with_faults(json!({"key": "computed", "order": "time"}));
    check_with_faults(json!({"key": "stream", "order": "time"}));
}

#[test]
fn a_state_that_a_later_event_mends_does_not_stop_following_since_it_would_not_stop_a_rebuild() {
    let store = Fixture::new();
    store.set_limits(&[(Limit::StateBytes, 1000)]).unwrap();
    store.deploy("p", &Guest::Batch.defined(json!({}))).unwrap();
    store.add("s", json!({"do": "grow", "n": 5000}));
    assert_eq!(store.fault("p").position, Position(1));
    store.add("s", json!({"do": "grow", "n": 1}));
    let live = store.states("p");
    store.rebuild("p").unwrap();
    assert!(live["s"]["count"] == 2 && store.states("p") == live);
}

#[test]
fn processes_that_fold_at_once_count_each_event_once() {
    let store = Fixture::new();
    store.deploy("p", &Guest::Batch.defined(json!({}))).unwrap();
    store.add_all((0..50_000).map(|index| row(index % 1000, json!({}))));
    let commands: [&[&str]; 4] =
        [&["get", "p", "7"], &["rebuild", "p"], &["get", "p", "8"], &["query", "p"]];
    let children =
        commands.map(|it| store.command(it).stdout(std::process::Stdio::null()).spawn().unwrap());
    assert!(children.into_iter().all(|mut child| child.wait().unwrap().success()));
    assert_eq!(store.stored_count("p"), 50_000);
}

#[test]
fn a_fold_sees_every_field_of_its_event() {
    let store = Fixture::new();
    store.add("s-é", json!({}));
    let data = json!({"do": "echo", "keys": ["k"]});
    store.add_all([json!({
        "stream": "s-é", "type": "T", "data": data, "id": "i-1", "metadata": {"by": "x"},
        "time": "1969-12-31T23:59:59.999999Z",
    })]);
    for (name, guest) in [("batch", Guest::Batch), ("raw", Guest::Raw)] {
        store.deploy(name, &guest.defined(json!({"key": "computed"}))).unwrap();
        assert_eq!(
            store.states(name)["k"]["note"],
            r#"k s-é 1 -1 Some("i-1") Some("{\"by\":\"x\"}") false"#
        );
    }
}

#[test]
fn readers_and_writers_at_once_each_see_their_own_append() {
    let store = Fixture::new();
    store.deploy("p", &Guest::Batch.defined(json!({}))).unwrap();
    std::thread::scope(|scope| {
        for stream in ["a", "b", "c", "d"] {
            let store = &store;
            scope.spawn(move || {
                for count in 1..=25 {
                    store.add(stream, json!({}));
                    assert_eq!(store.states("p")[stream]["count"], count);
                }
            });
        }
        (0..10).for_each(|_| _ = store.rebuild("p").unwrap());
    });
}

/// Blocks that are gone cannot be read, so a fold that needed them would fail.
#[test]
fn a_restart_folds_only_new_events() {
    let mut store = Fixture::new();
    store.add_all((0..5000).map(|_| row("s", json!({}))));
    store.deploy("p", &Guest::Batch.defined(json!({}))).unwrap();
    store.restart(2);
    assert!(
        store.sqlite("events.db").execute("DELETE FROM blocks WHERE first < 4500", []).unwrap() > 0
    );
    store.add("s", json!({}));
    assert_eq!(store.states("p")["s"]["trail"], trail(1..=5001));
    assert!(store.rebuild("p").is_err());
}

#[test]
fn a_few_matching_events_are_folded_without_reading_the_rest() {
    let store = Fixture::new();
    store.add_all((1..=50_000).map(|position| match position % 10_000 {
        0 => json!({"stream": "rare-1", "type": "Rare", "data": {}}),
        _ => row(format!("common-{}", position % 7), json!({})),
    }));
    let far_from_any = "DELETE FROM blocks WHERE first % 10000 BETWEEN 200 AND 9000";
    assert!(store.sqlite("events.db").execute(far_from_any, []).unwrap() > 100);
    for (name, value) in [("categories", "rare"), ("streams", "rare-1"), ("types", "Rare")] {
        store.deploy(name, &Guest::Raw.defined(json!({"from": {name: [value]}}))).unwrap();
        assert_eq!(store.states(name)["rare-1"]["trail"], trail((1..=5).map(|nth| nth * 10_000)));
    }
}

//! Each limit admits what is at it, refuses what is past it, and says how to raise it.

use foldhost::{Expect, Json, Limit, NewEvent, Phase};
use serde_json::json;

use crate::support::{Fixture, Guest, assert_says, row, trail};

#[test]
fn events_past_the_default_limits_are_refused() {
    let store = Fixture::new();
    let text = |bytes: usize| NewEvent::new("T", json!("x".repeat(bytes - 2)));
    let nested = |depth| {
        NewEvent::new("T", ("[".repeat(depth) + &"]".repeat(depth)).parse::<Json>().unwrap())
    };
    let attempts = |past: usize| {
        [
            ("event_bytes", "s".into(), vec![text((1 << 20) + past)]),
            ("event_depth", "s".into(), vec![nested(100 + past)]),
            ("append_bytes", "s".into(), vec![text((1 << 20) - 2); 16 + past]),
            ("name_bytes", "s".repeat(4096 + past), vec![text(2)]),
        ]
    };
    for (limit, stream, events) in attempts(1) {
        let error = store.append(&stream, Expect::Any, &events).unwrap_err();
        assert_says(error, &["over the limit", &format!("foldhost tenant limits {limit}=")]);
    }
    assert!(store.events().is_empty());
    for (_, stream, events) in attempts(0) {
        store.append(&stream, Expect::Any, &events).unwrap();
    }
    assert_eq!(store.events().len(), 19);
}

#[test]
fn modules_and_projections_are_limited() {
    let store = Fixture::new();
    assert_says(store.deploy("p", &vec![0; (64 << 20) + 1]).unwrap_err(), &["module_bytes"]);
    store.set_limits(&[(Limit::Projections, 1)]).unwrap();
    let wasm = Guest::Raw.defined(json!({}));
    store.deploy("p", &wasm).unwrap();
    assert_says(store.deploy("q", &wasm).unwrap_err(), &["limits projections="]);
    assert!(store.set_limits(&[(Limit::Projections, 5), (Limit::CpuMillis, 0)]).is_err());
    assert_eq!(store.limits().unwrap()[Limit::Projections], 1);
}

#[test]
fn too_many_or_too_long_keys_fault_until_the_limit_is_raised() {
    let store = Fixture::new();
    store.deploy("p", &Guest::Batch.defined(json!({"key": "computed"}))).unwrap();
    store.add("s", json!({"keys": vec!["again"; 30_000]}));
    store.add("s", json!({"keys": (0..10_001).map(|key| key.to_string()).collect::<Vec<_>>()}));
    store.add("s", json!({"keys": ["k".repeat(4097)]}));
    assert_says(store.fault("p"), &["position 2", "keys_per_event"]);
    store.set_limits(&[(Limit::KeysPerEvent, 10_001)]).unwrap();
    assert_says(store.fault("p"), &["position 3", "name_bytes"]);
    assert_eq!(store.stored_count("p"), 10_002);
}

#[test]
fn more_states_than_fit_in_memory_are_written_out_and_loaded_again() {
    for guest in [Guest::Batch, Guest::Raw] {
        let mut store = Fixture::new();
        // Enough for three instances, and for a quarter of the states.
        store.restart(3);
        store.set_limits(&[(Limit::MemoryBytes, 32 << 20)]).unwrap();
        store.add_all(
            (1..=40_000).map(|position| row(position % 20_000, json!({"do": "grow", "n": 3000}))),
        );
        assert_eq!(store.deploy("p", &guest.defined(json!({}))).unwrap().changed, 20_000);
        let states = store.states("p");
        assert!(
            (1..20_000).all(|key| states[&key.to_string()]["trail"] == trail([key, key + 20_000]))
        );
    }
}

#[test]
fn the_keys_of_one_event_need_not_fit_in_memory_together() {
    let store = Fixture::new();
    store.set_limits(&[(Limit::MemoryBytes, 3 << 20)]).unwrap();
    store.add("s", json!({"do": "many-keys", "n": 2500}));
    store.add("s", json!({"do": "many-keys", "n": 2500}));
    store.deploy("p", &Guest::Batch.defined(json!({"key": "computed"}))).unwrap();
    assert_eq!((store.status("p").unwrap().phase, store.stored_count("p")), (Phase::Running, 5000));
}

#[test]
fn a_state_near_the_default_limit_is_kept() {
    let store = Fixture::new();
    store.deploy("p", &Guest::Batch.defined(json!({}))).unwrap();
    store.add("s", json!({"do": "grow", "n": (16 << 20) - 200}));
    assert_eq!(store.states("p")["s"]["count"], 1);
    store.add("s", json!({}));
    store.add("s", json!({"do": "grow", "n": 16 << 20}));
    assert_says(store.fault("p"), &["position 3", "state_bytes"]);
    assert_eq!(store.stored_count("p"), 2);
}

//! A projection over results is the fold of the present ones, whatever has become of them.

use foldhost::{Error, ErrorKind, Freshness, Position, Revision};
use serde_json::{Value, json};

use crate::support::{Fixture, Guest, assert_says, parsed, row};

fn over(results: &[&str], key: &str) -> Vec<u8> {
    Guest::Batch.listing(json!({"from": {"results": results}, "key": key}))
}

/// `source` has a result for each stream, which is whatever was last set.
fn with_source() -> Fixture {
    let store = Fixture::new();
    store.deploy("source", &Guest::Raw.defined(json!({"from": {"types": ["T"]}}))).unwrap();
    store
}

fn set(store: &Fixture, key: &str, state: Value) {
    store.add(key, json!({"do": "set", "state": state}));
}

#[test]
fn results_that_move_or_vanish_leave_their_groups_right() {
    let store = with_source();
    store.deploy("groups", &over(&["source"], "computed")).unwrap();
    store.deploy("top", &over(&["groups"], "single")).unwrap();
    for (key, state, expected) in [
        ("b", json!({"keys": ["x", "y"]}), json!({"x": ["0@b"], "y": ["0@b"]})),
        ("a", json!({"keys": ["x"]}), json!({"x": ["0@a", "0@b"], "y": ["0@b"]})),
        ("b", json!({"keys": ["z"]}), json!({"x": ["0@a"], "z": ["0@b"]})),
        ("a", json!(null), json!({"z": ["0@b"]})),
    ] {
        set(&store, key, state);
        let groups: Vec<_> =
            expected.as_object().unwrap().keys().map(|key| format!("0@{key}")).collect();
        assert_eq!(store.seen("top"), json!({"all": groups}));
        assert_eq!(store.seen("groups"), expected);
    }
    let then =
        parsed(store.texts("top", Freshness::At(Position(2), Freshness::USUAL_WAIT)).unwrap());
    assert_eq!(then["all"]["seen"], json!(["0@x", "0@y"]));
    store.delete("a", Some(Revision(1))).unwrap();
    assert!(store.get("top", "all", Freshness::Stale).unwrap().as_of.stale);
    assert_eq!(store.seen("top"), json!({"all": ["0@x", "0@z"]}));
}

#[test]
fn inputs_come_in_the_order_of_the_list_and_then_by_key() {
    let store = Fixture::new();
    for name in ["a", "b"] {
        store.deploy(name, &Guest::Raw.defined(json!({"from": {"categories": [name]}}))).unwrap();
    }
    store.add_all(["a-é", "b-2", "a-z", "b-10"].map(|stream| row(stream, json!({}))));
    store.deploy("p", &over(&["b", "a"], "single")).unwrap();
    let all = &store.states("p")["all"];
    assert_eq!(all["seen"], json!(["0@b-10", "0@b-2", "0@a-z", "0@a-é"]));
    assert_eq!((&all["types"], &all["trail"]), (&json!({"a": 2, "b": 2}), &json!(0)));
}

#[test]
fn only_the_groups_that_a_change_touches_are_folded_again() {
    let store = with_source();
    store.deploy("p", &over(&["source"], "computed")).unwrap();
    for key in ["x", "y"] {
        set(&store, key, json!({"keys": [key], "do": "say"}));
        store.states("p");
    }
    assert_eq!(store.logs("p").unwrap(), "x\ny\n");
}

#[test]
fn a_new_version_of_the_source_reaches_its_readers() {
    let store = Fixture::new();
    store.add_all([row("a", json!({})), row("b", json!({}))]);
    let source = |stream| Guest::Raw.defined(json!({"from": {"streams": [stream]}}));
    store.deploy("source", &source("a")).unwrap();
    store.deploy("p", &over(&["source"], "single")).unwrap();
    store.deploy("source", &source("b")).unwrap();
    assert_eq!(store.seen("p"), json!({"all": ["0@b"]}));

    store.remove("source").unwrap();
    for freshness in [Freshness::default(), Freshness::At(Position(1), Freshness::USUAL_WAIT)] {
        assert!(matches!(store.texts("p", freshness), Err(Error::Orphaned { .. })));
    }
    assert!(matches!(store.verify("p"), Err(Error::Orphaned { .. })));
    store.deploy("source", &source("a")).unwrap();
    assert_eq!(store.seen("p"), json!({"all": ["0@a"]}));
}

#[test]
fn a_result_that_cannot_be_folded_is_a_fault_until_it_changes() {
    for (action, key) in [("error", Some("k")), ("fail-keys", None)] {
        let store = with_source();
        store.deploy("p", &over(&["source"], "computed")).unwrap();
        store.add_all((0..50).map(|nth| row(nth, json!({"do": "set", "state": {"keys": ["k"]}}))));
        store.states("p");
        set(&store, "7", json!({"keys": ["k"], "do": action}));
        let fault = store.fault("p");
        assert_eq!(
            (fault.position, fault.stream.as_str(), fault.key.as_deref()),
            (Position(0), "7", key)
        );
        assert_eq!(store.stored_count("p"), 50);
        assert_says(store.skip("p").unwrap_err(), &["no position to skip"]);
        set(&store, "7", json!({"keys": []}));
        assert_eq!(store.states("p")["k"]["count"], 49);
    }
}

#[test]
fn a_fault_of_the_source_fails_a_waited_read_and_names_the_source() {
    let store = with_source();
    store.deploy("p", &over(&["source"], "stream")).unwrap();
    store.add_all([row("a", json!({})), row("b", json!({"do": "error"}))]);
    assert_says(
        store.texts("p", Freshness::default()).unwrap_err(),
        &["projection source faulted"],
    );
    assert_eq!(store.stored_count("p"), 1);
}

#[test]
fn a_cycle_or_a_mix_of_results_and_events_is_refused() {
    let store = with_source();
    store.deploy("a", &over(&["source"], "stream")).unwrap();
    store.deploy("b", &over(&["a"], "stream")).unwrap();
    let mixed = Guest::Raw.defined(json!({"from": {"results": ["a"], "streams": ["s"]}}));
    for (name, wasm, words) in [
        ("source", over(&["b"], "stream"), "source -> a -> b -> source"),
        ("me", over(&["me"], "stream"), "me -> me"),
        ("mixed", mixed, "both results and events"),
    ] {
        let error = store.deploy(name, &wasm).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
        assert_says(error, &[words]);
    }
    assert_eq!(store.projections().unwrap(), ["a", "b", "source"]);
}

#[test]
fn readers_of_a_chain_see_their_own_appends_while_its_source_is_rebuilt() {
    let store = with_source();
    store
        .deploy(
            "p",
            &Guest::Batch.defined(json!({"from": {"results": ["source"]}, "key": "computed"})),
        )
        .unwrap();
    std::thread::scope(|scope| {
        for group in ["a", "b", "c"] {
            let store = &store;
            scope.spawn(move || {
                for count in 1..=25 {
                    set(store, &format!("{group}{count}"), json!({"keys": [group]}));
                    assert_eq!(store.states("p")[group]["count"], count);
                }
            });
        }
        for name in ["source", "p"].repeat(4) {
            store.rebuild(name).unwrap();
            assert_eq!(store.verify("p").unwrap().different, 0);
        }
    });
}

//! A stored link reads as its target, whenever that is written and however it is spelled.

use foldhost::{ErrorKind, Expect, Limit, NewEvent, Position, Read, Revision};
use serde_json::json;

use crate::support::{Fixture, Guest, assert_says, of_stream, row};

#[test]
fn a_link_reads_as_its_target_with_its_own_place_added() {
    let store = Fixture::new();
    store.add("me@home", json!({"n": 1}));
    store.link("links", "0@me@home");
    let long = NewEvent::new("$link", json!({"stream": "links", "sequence": 0}));
    store.append("links", Expect::Revision(Revision(0)), &[long]).unwrap();

    let read: Vec<_> =
        store.read(&of_stream("links")).unwrap().map(|it| json!(it.unwrap())).collect();
    let through = |revision| {
        let mut target = json!(store.events()[0]);
        target["link"] = json!({"stream": "links", "revision": revision});
        target
    };
    assert_eq!(read, [through(0), through(1)]);
    let raw = store.read(&Read { raw: true, ..of_stream("links") }).unwrap().map(Result::unwrap);
    assert_eq!(
        json!(raw.map(|it| (it.kind, it.data, it.link)).collect::<Vec<_>>()),
        json!([["$>", "0@me@home", null], ["$link", {"stream": "links", "sequence": 0}, null]])
    );
}

#[test]
fn an_early_link_is_left_out_until_its_target_comes_and_a_cycle_for_ever() {
    let store = Fixture::new();
    store.deploy("p", &Guest::Batch.listing(json!({"from": {"streams": ["l"]}}))).unwrap();
    for target in ["1@s", "2@l", "1@l", "3@l", "0@s"] {
        store.link("l", target);
    }
    assert_eq!((store.stream("l"), store.seen("p")), (vec![], json!({})));
    store.add("s", json!({}));
    store.add("s", json!({}));
    assert_eq!(store.stream("l"), ["1@s via 0@l", "0@s via 4@l"]);
    assert_eq!(store.seen("p"), json!({"l": ["0@s via 4@l", "1@s via 0@l"]}));
}

#[test]
fn a_projection_that_names_no_source_gets_each_event_once() {
    let store = Fixture::new();
    store.add("s", json!({}));
    store.link("l", "0@s");
    store.deploy("p", &Guest::Raw.listing(json!({"key": "single"}))).unwrap();
    assert_eq!(store.seen("p"), json!({"all": ["0@s"]}));
}

#[test]
fn a_malformed_link_is_refused() {
    let store = Fixture::new();
    for (kind, data) in [
        ("$>", json!("foo")),
        ("$>", json!("-1@foo")),
        ("$>", json!("+1@foo")),
        ("$>", json!("1@")),
        ("$>", json!("1@$all")),
        ("$>", json!("9007199254740992@foo")),
        ("$>", json!({"stream": "foo", "sequence": 1})),
        ("$link", json!("1@foo")),
        ("$link", json!(["foo", 1])),
        ("$link", json!({"stream": "foo", "sequence": 1.5})),
        ("$link", json!({"stream": "foo", "revision": 1})),
    ] {
        let error = store.append("l", Expect::Any, &[NewEvent::new(kind, data)]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input, "{error}");
    }
    assert_eq!(store.info().unwrap().position, Position(0));
}

#[test]
fn a_long_chain_of_early_links_resolves_and_dies_without_recursion() {
    let store = Fixture::new();
    let link = |to: u64| json!({"stream": "l", "type": "$>", "data": format!("{to}@l")});
    store.add_all((1..=50_000).map(link));
    store.add("l", json!({}));
    assert_eq!(store.stream("l").len(), 50_001);
    store.delete("l", Some(Revision(50_000))).unwrap();
    assert_eq!(store.stream("l").len(), 0);
}

#[test]
fn a_fault_through_a_link_is_at_the_links_arrival_and_is_skipped_there() {
    let store = Fixture::new();
    store.add_all([row("s", json!({"do": "error"})), row("s", json!({}))]);
    store.link("l", "0@s");
    store.link("l", "1@s");
    let wasm = Guest::Batch.listing(json!({"from": {"streams": ["l"]}}));
    assert_says(
        store.deploy("p", &wasm).unwrap_err(),
        &["position 3", "stream \"l\"", "cannot fold 1"],
    );
    store.skip("p").unwrap();
    assert_eq!(store.seen("p"), json!({"l": ["1@s via 1@l"]}));
}

#[test]
fn many_links_to_one_large_event_need_not_fit_in_memory_together() {
    let store = Fixture::new();
    store.set_limits(&[(Limit::MemoryBytes, 16 << 20)]).unwrap();
    store.add_all((0..100).map(|_| json!({"stream": "l", "type": "$>", "data": "0@s"})));
    store.add("s", json!({"padding": "x".repeat(900_000)}));
    store.deploy("p", &Guest::Batch.defined(json!({"from": {"streams": ["l"]}}))).unwrap();
    assert_eq!(store.stored_count("p"), 100);
}

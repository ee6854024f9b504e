//! In time order, a late event gives what it would have given on time, faults included.

use std::time::Duration;

use foldhost::{Freshness, Limit, Phase};
use serde_json::json;

use crate::support::{Fixture, Guest, timed, trail};

fn deployed() -> Fixture {
    let store = Fixture::new();
    store.deploy("p", &Guest::Batch.defined(json!({"order": "time"}))).unwrap();
    store
}

#[test]
fn a_newest_first_file_is_folded_oldest_first_even_in_little_memory() {
    let store = deployed();
    store.set_limits(&[(Limit::MemoryBytes, 4 << 20)]).unwrap();
    store.add_all(
        (1..=60_000).map(|position| timed(position % 20_000, 100_000 - position, json!({}))),
    );
    let states = store.states("p");
    assert_eq!(states.len(), 20_000);
    assert!(
        (1..20_000).all(
            |key| states[&key.to_string()]["trail"] == trail([key + 40_000, key + 20_000, key])
        )
    );
}

#[test]
fn an_event_that_fails_only_before_a_late_one_arrives_is_no_fault() {
    let store = deployed();
    let data = |position| if position > 2900 { json!({}) } else { json!({"do": "not-first"}) };
    store
        .add_all((1..=3000).map(|position| timed(position % 100, 5000 - position, data(position))));
    assert_eq!(store.states("p")["0"]["trail"], trail((1..=30).rev().map(|nth| nth * 100)));
}

#[test]
fn a_fault_is_tried_again_when_its_key_gets_an_input() {
    let store = deployed();
    store.add_all([timed("a", 10, json!({})), timed("b", 20, json!({"do": "not-first"}))]);
    assert_eq!((store.fault("p").position.0, store.stored_count("p")), (2, 1));
    store.add_all([timed("a", 5, json!({}))]);
    assert_eq!((store.fault("p").position.0, store.stored_count("p")), (2, 1));

    store.add_all([timed("b", 15, json!({}))]);
    let states = store.states("p");
    assert_eq!([&states["a"]["trail"], &states["b"]["trail"]], [trail([3, 1]), trail([4, 2])]);
    assert_eq!(store.status("p").unwrap().phase, Phase::Running);
}

#[test]
fn a_late_event_can_make_an_old_one_fail_and_that_one_can_be_skipped() {
    let store = deployed();
    store.add_all([timed("a", 10, json!({"do": "only-first"})), timed("a", 20, json!({}))]);
    let before = store.texts("p", Freshness::default()).unwrap();
    store.add_all([timed("a", 5, json!({}))]);
    assert_eq!(store.fault("p").position.0, 1);
    assert_eq!(store.texts("p", Freshness::Stale).unwrap(), before);

    std::thread::scope(|scope| {
        let skip = scope.spawn(|| store.skip("p").unwrap());
        while !skip.is_finished() {
            assert!(!store.texts("p", Freshness::Stale).unwrap().is_empty());
        }
    });
    assert_eq!(store.states("p")["a"]["trail"], trail([3, 2]));
}

#[test]
fn all_before_the_earliest_bad_event_is_committed_among_late_ones() {
    let store = deployed();
    let data = |position| {
        if [301, 702, 903].contains(&position) { json!({"do": "error"}) } else { json!({}) }
    };
    store.add_all((1..=1000).map(|position| timed(position % 10, 5000 - position, data(position))));
    for (skipped, bad) in (0..).zip([301, 702, 903]) {
        assert_eq!(store.fault("p").position.0, bad);
        assert_eq!(
            (store.status("p").unwrap().position.0, store.stored_count("p")),
            (bad - 1, bad - 1 - skipped)
        );
        store.skip("p").unwrap();
    }
    assert_eq!(store.stored_count("p"), 997);
}

#[test]
fn a_failure_that_was_cured_does_not_hold_back_the_checkpoint_of_a_real_one() {
    let store = deployed();
    store.add_all([timed("a", 10, json!({"do": "not-first"})), timed("a", 5, json!({}))]);
    store.add_all((3..1000).map(|key| timed(key, 20, json!({}))).chain([timed(
        "z",
        20,
        json!({"do": "error"}),
    )]));
    assert_eq!((store.fault("p").position.0, store.stored_count("p")), (1000, 999));
}

#[test]
fn reads_that_run_out_of_time_add_up_and_keep_a_fault_until_it_is_passed() {
    let store = deployed();
    let hurried = || store.get("p", "a", Freshness::Wait(Duration::ZERO));
    store.add_all([timed("a", 10, json!({})), timed("a", 5, json!({}))]);
    store.add_all((0..1000).map(|index| timed("b", 20 + index, json!({}))));
    assert!(hurried().is_err() && (0..1000).any(|_| hurried().is_ok()));

    store.add_all([timed("c", 10, json!({"do": "error"}))]);
    let fault = store.fault("p");
    store.add_all((0..1000).map(|index| timed("b", 2000 + index, json!({}))));
    assert!(hurried().is_err());
    assert_eq!(store.status("p").unwrap().fault, Some(fault));
}

//! Whatever goes wrong in a guest is a fault at its own event, with all before it committed.

use std::time::Duration;

use foldhost::{Error, Freshness, Limit, Phase, Position};
use serde_json::{Value, json};

use crate::support::{Fixture, Guest, assert_says, row, trail};

/// Puts each bad event in the middle of good ones, checks its fault, and skips it.
fn check_faults(guest: Guest, cases: &[(Value, &str)]) {
    let mut store = Fixture::new();
    store.set_limits(&[(Limit::CpuMillis, 200), (Limit::StateBytes, 1 << 20)]).unwrap();
    store.deploy("p", &guest.defined(json!({}))).unwrap();
    let good = |count: u64| (0..count).map(|index| row(format!("s-{}", index % 50), json!({})));
    let mut skipped = Vec::new();
    for (index, (data, words)) in (0..).zip(cases) {
        // The first comes at the very start, and each is met by a host that loads the module from its cache.
        store.restart(2);
        let before = 1000 * index.min(1) + index;
        let position = Position(store.info().unwrap().position.0 + before + 1);
        store.add_all(good(before).chain([row("bad", data.clone())]).chain(good(500)));

        let fault = store.fault("p");
        assert_says(&fault.message, &[words]);
        assert!(!fault.message.contains("unreachable"), "{fault}");
        assert_eq!(
            (fault.position, fault.stream.as_str(), fault.key.as_deref()),
            (position, "bad", Some("bad"))
        );
        let status = store.status("p").unwrap();
        assert_eq!(
            (status.phase, status.position.0, status.lag),
            (Phase::Faulted, position.0 - 1, 501)
        );
        assert_eq!(status.fault, Some(fault));
        assert_eq!(store.stored_count("p"), position.0 - 1 - index, "{data}");

        skipped.push(position);
        let status = store.skip("p").unwrap();
        assert_eq!((status.phase, status.lag, &status.skipped), (Phase::Running, 0, &skipped));
    }
    let live = store.states("p");
    store.rebuild("p").unwrap();
    assert!(!live.contains_key("bad") && store.states("p") == live);
}

fn common_cases() -> Vec<(Value, &'static str)> {
    vec![
        (json!({"do": "loop"}), "the CPU time is over the limit of 200 ms; raise it with"),
        (json!({"do": "loop"}), "cpu_ms"),
        (json!({"do": "sleep"}), "cannot sleep"),
        (json!({"do": "recurse"}), "stack overflow"),
        (json!({"do": "hog"}), "memory_bytes"),
        (json!({"do": "panic"}), "gave up at"),
        (json!({"do": "error"}), "cannot fold"),
        (json!({"do": "exit"}), "exit status"),
        (json!({"do": "grow", "n": 1 << 20}), "state_bytes"),
        (json!({"n": "seven"}), r#"invalid type: string "seven", expected u64"#),
    ]
}

#[test]
fn through_the_plain_interface() {
    let own = [
        (json!({"do": "not-json"}), "the state is not JSON"),
        (json!({"do": "emit-no-json"}), "cannot emit: the data is not JSON"),
    ];
    check_faults(Guest::Raw, &[common_cases(), own.into()].concat());
}

#[test]
fn through_the_batch_interface() {
    check_faults(
        Guest::Batch,
        &[common_cases(), vec![(json!({"do": "nan"}), "JSON has no number NaN")]].concat(),
    );
}

#[test]
fn the_earliest_of_many_faults_is_told_on_any_number_of_threads() {
    let mut store = Fixture::new();
    let data = |position| {
        if position >= 2500 && position % 7 == 0 { json!({"do": "panic"}) } else { json!({}) }
    };
    store.add_all((1..=5000).map(|position| row(format!("s-{}", position % 101), data(position))));
    assert!(store.deploy("p", &Guest::Batch.defined(json!({}))).is_err());
    for threads in 1..=6 {
        store.restart(threads);
        assert!(
            matches!(store.rebuild("p"), Err(Error::Faulted { fault, .. }) if fault.position.0 == 2506)
        );
        assert_eq!(store.stored_count("p"), 2505);
    }
}

#[test]
fn an_event_with_several_keys_counts_in_all_or_none() {
    for guest in [Guest::Batch, Guest::Raw] {
        let store = Fixture::new();
        store.deploy("p", &guest.defined(json!({"key": "computed"}))).unwrap();
        store.add("s", json!({"keys": ["a", "b", "a", "c"]}));
        store.add("s", json!({"keys": ["a", "b", "c"], "do": "error", "only": "c"}));
        store.add("s", json!({"do": "fail-keys"}));
        store.add("s", json!({"keys": ["a"]}));
        assert_eq!((store.fault("p").key.as_deref(), store.stored_count("p")), (Some("c"), 3));

        let fault = store.skip("p").unwrap().fault.unwrap();
        assert_eq!(
            (fault.position.0, fault.key, fault.message.as_str()),
            (3, None, "no keys for you")
        );
        store.skip("p").unwrap();
        assert_eq!(store.states("p")["a"]["trail"], trail([1, 4]));
    }
}

#[test]
fn events_that_are_only_slow_together_do_not_fault() {
    let store = Fixture::new();
    store.set_limits(&[(Limit::CpuMillis, 100)]).unwrap();
    // Cheap events come first, so that the slow ones land in a large batch.
    let data = |index| json!({"do": "work", "n": if index < 20_000 { 0 } else { 2_000_000 }});
    store.add_all((0..20_400).map(|index| row("s", data(index))));
    store.deploy("p", &Guest::Batch.defined(json!({}))).unwrap();
    assert_eq!(store.states("p")["s"]["trail"], trail(1..=20_400));
}

#[test]
fn a_read_that_runs_out_of_time_says_so_and_keeps_its_progress() {
    let store = Fixture::new();
    store.deploy("p", &Guest::Batch.defined(json!({}))).unwrap();
    store.add_all((0..2000).map(|_| row("s", json!({}))));
    let stale = store.get("p", "s", Freshness::Stale).unwrap();
    assert_eq!((stale.state, stale.as_of.position.0, stale.as_of.stale), (None, 0, true));

    let error = store.get("p", "s", Freshness::Wait(Duration::ZERO)).unwrap_err();
    let Error::Behind { position, target: Position(2000), .. } = error else { panic!("{error}") };
    assert!(position.0 > 0 && store.stored_count("p") == position.0);
    assert_eq!(store.states("p")["s"]["count"], 2000);
    assert!(!store.get("p", "s", Freshness::Stale).unwrap().as_of.stale);
}

#[test]
fn a_guest_sees_nothing_of_the_world() {
    let store = Fixture::new();
    store.add("s", json!({"do": "probe"}));
    store.deploy("p", &Guest::Raw.defined(json!({}))).unwrap();
    let seen = store.states("p");
    assert_says(
        &seen["s"]["note"],
        &["files false, network false, variables 0, now Some(0ns), elapsed 0ns;"],
    );
    // The note ends with a random number.
    store.rebuild("p").unwrap();
    assert_eq!(store.states("p"), seen);
}

#[test]
fn what_a_guest_prints_is_kept_once_and_bounded() {
    let store = Fixture::new();
    store.deploy("p", &Guest::Batch.defined(json!({}))).unwrap();
    store.add("s", json!({"do": "print", "n": 2}));
    store.add("s", json!({"do": "panic"}));
    store.fault("p");
    let logs = store.logs("p").unwrap();
    assert!(logs.starts_with("line 0 of 1\nline 1 of 1\n"), "{logs}");
    assert_eq!((logs.matches("line 0").count(), logs.matches("gave up at 2").count()), (1, 1));

    store.add_all((0..30).map(|_| row("s", json!({"do": "print", "n": 1000}))));
    store.skip("p").unwrap();
    let logs = store.logs("p").unwrap();
    assert!(logs.len() == 256 << 10 && logs.ends_with("line 999 of 32\n"));
}

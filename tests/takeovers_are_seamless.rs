//! A version takes over in one step, or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhost::{Deploy, Error, Freshness, Phase, Position};
use serde_json::{Value, json};

use crate::served::{Served, eventually};
use crate::support::{Fixture, Guest, assert_says, ndjson, row, timed};

const KEYS: usize = 20;

fn emitter(bonus: u64) -> Vec<u8> {
    let define = json!({"from": {"categories": ["in"]}, "outputs": true});
    Guest::Batch.with(json!({"define": define, "bonus": bonus, "always": {"emit": ["out"]}}))
}

/// What each event has added to the count, which tells the version.
fn weight(state: &Value) -> u64 {
    let (count, events) = (state["count"].as_u64().unwrap(), state["types"]["T"].as_u64().unwrap());
    assert_eq!(count % events, 0, "{state}");
    count / events
}

#[test]
fn fifty_takeovers_under_appends_with_a_reader_and_a_follower() {
    let (server, is_over) = (Served::new(), AtomicBool::new(false));
    server.ok("POST import", ndjson((0..KEYS).map(|key| row(format!("in-{key}"), json!({})))));
    let modules = [0, 1].map(emitter);
    server.ok("PUT projections/p", &modules[0]);
    let (results, emitted) =
        (server.follow("projections/p/results", None), server.follow("streams/out", None));
    let causes = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut causes: Vec<_> = (1..=KEYS as u64).collect();
            while !is_over.load(Relaxed) {
                let key = format!("in-{}", causes.len() % KEYS);
                let receipt = server.add(&key, json!({}));
                causes.push(receipt["position"].as_u64().unwrap());
                let events = server.get(&format!("projections/p/results/{key}"))["state"]["types"]
                    ["T"]
                    .as_u64();
                assert_eq!(events, receipt["revision"].as_u64().map(|revision| revision + 1));
            }
            causes
        });
        for freshness in ["", "?stale=true"] {
            let (server, is_over) = (&server, &is_over);
            scope.spawn(move || {
                while !is_over.load(Relaxed) {
                    let page = server.get(&format!("projections/p/results{freshness}"));
                    let weights: Vec<_> = page["results"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .map(|it| weight(&it["state"]))
                        .collect();
                    assert_eq!(weights, [weights[0]; KEYS]);
                }
            });
        }
        let follower = scope.spawn(|| {
            let (mut view, mut resets) = (BTreeMap::<String, Value>::new(), 0);
            for change in results.take_while(|change| change["key"] != "in-end") {
                let Some(key) = change["key"].as_str() else {
                    assert_eq!(change, json!({"reset": true}));
                    (view, resets) = (BTreeMap::new(), resets + 1);
                    continue;
                };
                let before = view.insert(key.into(), change["state"].clone());
                assert!(before.is_none_or(
                    |before| before["count"].as_u64() < change["state"]["count"].as_u64()
                ));
                assert_eq!(view.values().map(weight).collect::<BTreeSet<_>>().len(), 1);
            }
            (view, resets)
        });
        let swapping = scope.spawn(|| {
            for nth in 1..=50 {
                let deployed = match nth % 5 {
                    0 => server.ok("POST projections/p/rollback", ""),
                    _ => server.ok("PUT projections/p", &modules[nth % 2]),
                };
                assert_eq!(deployed["changed"], KEYS);
            }
        });
        let swapped = swapping.join();
        is_over.store(true, Relaxed);
        let causes = writer.join();
        let last = server.get("projections/p/results");
        server.add("in-end", json!({}));
        let ((view, resets), ()) = (follower.join().unwrap(), swapped.unwrap());
        let expected = last["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| (it["key"].as_str().unwrap().into(), it["state"].clone()));
        assert!(view == expected.collect() && resets > 0);
        causes.unwrap()
    });
    let emitted = emitted.take_while(|event| event["data"]["key"] != "in-end");
    assert_eq!(
        emitted.map(|event| event["data"]["cause"].as_u64().unwrap()).collect::<Vec<_>>(),
        causes
    );
}

fn counter(bonus: u64) -> Vec<u8> {
    Guest::Raw.with(json!({"define": {}, "bonus": bonus}))
}

#[test]
fn a_rollback_goes_back_with_its_skips_and_a_second_one_undoes_it() {
    let store = Fixture::new();
    store.add_all([row("s", json!({})), row("s", json!({"do": "error"}))]);
    store.deploy("p", &counter(0)).unwrap_err();
    store.skip("p").unwrap();
    store.deploy("p", &Guest::Raw.with(json!({"define": {}, "fixed": true}))).unwrap();
    for (version, count) in [(1, 1), (2, 2), (1, 1)] {
        assert_eq!(
            (store.rollback("p").unwrap().version, store.stored_count("p")),
            (version, count)
        );
    }
    assert_eq!(
        store
            .deploy("p", &Guest::Raw.with(json!({"define": {}, "fixed": true, "bonus": 1})))
            .unwrap()
            .version,
        3
    );

    store.add("s", json!({"do": "error"}));
    assert!(matches!(store.rollback("p"), Err(Error::NotTakenOver { live: 3, .. })));
    assert_eq!(store.states("p")["s"]["count"], 6);
}

#[test]
fn a_paused_projection_folds_and_emits_nothing_but_is_repaired() {
    let mut store = Fixture::new();
    store.add_all([row("in-1", json!({})), row("in-2", json!({}))]);
    store.deploy("p", &emitter(0)).unwrap();
    assert_eq!(store.pause("p").unwrap().phase, Phase::Paused);
    assert_eq!(store.states("p").len(), 2);
    store.add("in-3", json!({}));
    store.delete("in-1", None).unwrap();
    store.restart(1);
    assert!(matches!(store.texts("p", Freshness::default()), Err(Error::Paused(_))));
    assert_eq!((store.stored_count("p"), store.events().len()), (1, 4));
    assert_eq!(store.resume("p").unwrap().phase, Phase::Running);
    assert_eq!((store.states("p").len(), store.stream("out").len()), (2, 3));
}

#[test]
fn on_error_skip_lists_what_it_passes_over_and_a_rebuild_agrees() {
    for order in ["arrival", "time"] {
        let store = Fixture::new();
        let bad = || json!({"do": "error"});
        store.add_all([
            timed("s", 5, json!({"do": "only-first"})),
            timed("s", 6, bad()),
            timed("s", 7, json!({})),
        ]);
        let wasm = Guest::Batch.defined(json!({"order": order}));
        store.deploy("p", &wasm).unwrap_err();
        store.deploy_with("p", &wasm, &Deploy { skip_faults: true, ..Deploy::default() }).unwrap();
        store.add_all([timed("s", 8, bad()), timed("s", 1, json!({}))]);
        let live = store.states("p");
        let skipped: &[u64] = if order == "time" { &[1, 2, 4] } else { &[2, 4] };
        assert_eq!(json!(store.rebuild("p").unwrap().skipped), json!(skipped));
        assert!(store.states("p") == live && live["s"]["count"] == 5 - skipped.len());
    }
}

#[test]
fn a_dry_run_shows_the_changes_and_makes_none() {
    let store = Fixture::new();
    let set = |key, state: u64| row(key, json!({"do": "set", "state": state}));
    store.add_all([set("gone", 1), set("same", 2), set("new", 3), row("out", json!({}))]);
    let dry_run = Deploy { dry_run: true, ..Deploy::default() };
    let of = |streams: Value| {
        Guest::Raw.with(
            json!({"define": {"from": {"streams": streams}}, "always": {"emit": ["emitted"]}}),
        )
    };
    assert_eq!(store.deploy_with("p", &of(json!(["gone", "out"])), &dry_run).unwrap().changed, 2);
    assert!(store.projections().unwrap().is_empty());

    store.deploy("p", &of(json!(["gone", "same"]))).unwrap();
    let changes = json!([{"key": "gone", "before": 1, "after": null}, {"key": "new", "before": null, "after": 3}]);
    assert_eq!(
        json!(store.deploy_with("p", &of(json!(["same", "new"])), &dry_run).unwrap()),
        json!({"name": "p", "version": 2, "changed": 2, "changes": changes})
    );
    store.add("new", json!({"do": "error"}));
    assert_says(
        store.deploy_with("p", &of(json!(["new"])), &dry_run).unwrap_err(),
        &["position 5"],
    );
    assert_eq!(
        (store.status("p").unwrap().version, store.info().unwrap().position),
        (1, Position(5))
    );
}

#[test]
fn a_deploy_that_nobody_waits_for_takes_over_or_says_why_not_even_after_a_restart() {
    let mut server = Served::new();
    server.add("s", json!({"do": "error"}));
    let fixed = |bonus| Guest::Raw.with(json!({"define": {}, "fixed": true, "bonus": bonus}));
    let has = |server: &Served, version, count| {
        let status = server.get("projections/p");
        let state = || server.get("projections/p/results/s?stale=true")["state"]["count"] == count;
        status["version"] == version
            && status["status"] == "running"
            && status["keys"] == 1
            && state()
    };
    for version in 1..=2 {
        assert_eq!(
            server.as_holder(&server.admin, "PUT projections/p?no_wait=true", fixed(version - 1)).0,
            202
        );
        eventually(|| has(&server, version, version));
    }
    server.ok("PUT projections/p?no_wait=true", counter(0));
    eventually(|| {
        server.get("projections/p")["failed_deploy"]
            .as_str()
            .is_some_and(|it| it.contains("cannot fold 1"))
    });
    server.refuses("PUT projections/p", counter(0), 422, "Version 2 is still live");

    server.stop();
    server.files.restart(1);
    server
        .files
        .deploy_with("p", &fixed(6), &Deploy { no_wait: true, ..Deploy::default() })
        .unwrap();
    assert_eq!(server.files.status("p").unwrap().phase, Phase::Building);
    server.start_again();
    eventually(|| has(&server, 3, 7));
}

//! A deploy, rebuild or removal never leaves wrong or leftover results.

use foldhost::{Error, ErrorKind, Freshness, Phase};
use serde_json::json;

use crate::support::{Fixture, Guest, assert_says, renamed};

#[test]
fn a_bad_module_is_refused_and_changes_nothing() {
    let store = Fixture::new();
    store.add("s", json!({}));
    let good = Guest::Raw.defined(json!({}));
    store.deploy("live", &good).unwrap();
    let bad = [
        (b"hello".to_vec(), "not a Wasm component"),
        (b"\0asm\x01\0\0\0".to_vec(), "core Wasm module"),
        (good[..good.len() / 2].to_vec(), "not a valid Wasm component"),
        (b"\0asm\x0d\0\x01\0".to_vec(), "does not export the world of projection.wit"),
        (
            renamed(good.clone(), "wasi:cli/", "wasi:gpu/"),
            "imports what the sandbox does not offer",
        ),
        (Guest::Raw.defined(json!({"form": {}})), "unknown field `form`"),
        (Guest::Raw.defined(json!({"from": {"category": ["a"]}})), "unknown field `category`"),
        (
            Guest::Raw.defined(json!({"from": {"categories": ["a-"]}})),
            "no stream can be in category",
        ),
        (Guest::Raw.defined(json!({"from": {"results": ["absent"]}})), "no such projection"),
        (Guest::Raw.defined(json!({"key": "each"})), "unknown variant `each`"),
        (Guest::Raw.defined(json!({"index": ["a..b"]})), "is no field"),
        (Guest::Raw.defined(json!({"index": ["a", "A"]})), "twice"),
        (Guest::Raw.defined(json!([])), "must be a JSON object"),
        (Guest::Raw.with(json!("no settings")), "failed to describe itself"),
    ];
    for (name, (wasm, words)) in ["new", "live"].into_iter().cycle().zip(bad) {
        let error = store.deploy(name, &wasm).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
        assert_says(error, &[words]);
    }
    assert_eq!(store.projections().unwrap(), ["live"]);
    assert_eq!((store.status("live").unwrap().version, store.stored_count("live")), (1, 1));
    assert_eq!(store.deploy("new", &good).unwrap().version, 1);
    for name in ["", "../up", "a b", "_x", "Events", "sqlite_x", "LIVE"] {
        assert_eq!(store.deploy(name, &good).unwrap_err().kind(), ErrorKind::Input, "{name}");
    }
}

#[test]
fn a_new_version_takes_over_and_counts_the_keys_that_it_changes() {
    let store = Fixture::new();
    let first = Guest::Raw.defined(json!({"from": {"streams": ["a", "b"]}}));
    let deploy = |wasm: &[u8]| store.deploy("p", wasm).map(|it| (it.version, it.changed)).unwrap();
    ["a", "b", "c"].iter().for_each(|stream| store.add(stream, json!({})));
    assert_eq!([deploy(&first), deploy(&first)], [(1, 2), (1, 0)]);

    // Not yet folded by the live version, and so no change of the new one's making.
    store.add("b", json!({}));
    assert_eq!(deploy(&Guest::Raw.defined(json!({"from": {"streams": ["b", "c"]}}))), (2, 2));
    assert_eq!(store.states("p").keys().collect::<Vec<_>>(), ["b", "c"]);
    assert_eq!(deploy(&Guest::Raw.with(json!({"define": {}, "bonus": 1}))), (3, 3));
    assert_eq!(store.stored_count("p"), 8);
}

#[test]
fn a_version_that_faults_never_replaces_a_live_one_and_a_fix_replaces_a_faulted_one() {
    let store = Fixture::new();
    let (broken, fixed) =
        (Guest::Raw.defined(json!({})), Guest::Raw.with(json!({"define": {}, "fixed": true})));
    store.add("s", json!({}));
    store.add("s", json!({"do": "error"}));
    assert!(matches!(store.deploy("p", &broken), Err(Error::Faulted { .. })));
    assert_eq!((store.status("p").unwrap().phase, store.stored_count("p")), (Phase::Faulted, 1));

    assert_eq!(store.deploy("p", &fixed).unwrap().version, 2);
    assert!(matches!(store.deploy("p", &broken), Err(Error::NotTakenOver { live: 2, .. })));
    store.add("s", json!({}));
    assert_eq!(store.states("p")["s"]["count"], 3);
    assert_eq!(store.skip("p").unwrap_err().kind(), ErrorKind::Input);
}

#[test]
fn a_removed_projection_leaves_nothing_to_its_successor() {
    let store = Fixture::new();
    store.add("old", json!({"do": "print", "n": 1}));
    store.add("new", json!({"do": "error"}));
    assert!(store.deploy("p", &Guest::Raw.defined(json!({}))).is_err());
    store.skip("p").unwrap();
    store.remove("p").unwrap();
    assert_eq!(store.get("p", "old", Freshness::Stale).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(store.remove("p").unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(store.file("compiled").read_dir().unwrap().count(), 0);

    let successor =
        Guest::Raw.with(json!({"define": {"from": {"streams": ["new"]}}, "fixed": true}));
    assert_eq!(store.deploy("p", &successor).unwrap().version, 1);
    assert_eq!(store.states("p").keys().collect::<Vec<_>>(), ["new"]);
    assert_eq!(
        (store.logs("p").unwrap(), store.status("p").unwrap().skipped),
        (String::new(), vec![])
    );
}

#[test]
fn an_empty_log_and_one_with_no_match_give_empty_results() {
    let store = Fixture::new();
    store.deploy("p", &Guest::Batch.defined(json!({"from": {"categories": ["absent"]}}))).unwrap();
    for position in 0..2 {
        let status = store.rebuild("p").unwrap();
        assert_eq!((status.position.0, status.keys, store.states("p").len()), (position, 0, 0));
        store.add("s", json!({}));
    }
}

#[test]
fn compiled_code_is_reused_unless_it_is_damaged() {
    let mut store = Fixture::new();
    store.add("s", json!({}));
    store.deploy("p", &Guest::Raw.defined(json!({}))).unwrap();
    let cached = store.file("compiled").read_dir().unwrap().next().unwrap().unwrap().path();
    let code = std::fs::read(&cached).unwrap();
    let mut damaged = code.clone();
    damaged[code.len() / 3] ^= 1;
    std::fs::write(&cached, damaged).unwrap();
    store.restart(1);
    assert_eq!(store.rebuild("p").unwrap().keys, 1);
    assert!(std::fs::read(&cached).unwrap() == code);

    // With nothing left to compile, only the cache can make this work.
    store.sqlite("events.db").execute("UPDATE modules SET wasm = x''", []).unwrap();
    store.restart(1);
    assert_eq!(store.rebuild("p").unwrap().keys, 1);
}

#[test]
fn a_dry_run_of_the_live_module_shows_its_fault_or_what_skipping_would_change() {
    let (store, wasm) = (Fixture::new(), Guest::Raw.defined(json!({})));
    store.add("a", json!({"do": "error"}));
    store.add("b", json!({}));
    store.deploy("p", &wasm).unwrap_err();
    let mut options = foldhost::Deploy { dry_run: true, ..Default::default() };
    assert_says(store.deploy_with("p", &wasm, &options).unwrap_err(), &["faulted at position 1"]);
    options.skip_faults = true;
    let tried = store.deploy_with("p", &wasm, &options).unwrap();
    assert_eq!((tried.version, tried.changed, store.fault("p").position.0), (1, 1, 1));
}

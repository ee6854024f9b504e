//! What is read, written and held grows with the work that was asked for, and not with the log.

#![cfg(target_os = "linux")]

use std::collections::BTreeSet;
use std::time::Duration;

use foldhost::{Freshness, Import};
use serde_json::{Value, json};

use crate::measured::{MIB, run_ok};
use crate::served::{Served, eventually};
use crate::support::{Fixture, Guest, ndjson, row, trail};

const NO_WAIT: Freshness = Freshness::Wait(Duration::ZERO);

fn size(store: &Fixture, file: &str) -> u64 {
    store.file(file).metadata().unwrap().len()
}

#[test]
fn a_new_event_is_folded_at_once_though_two_of_three_streams_are_idle() {
    let wasm = Guest::Raw.defined(json!({"from": {"streams": ["busy", "idle", "unborn"]}}));
    let (store, server) = (Fixture::new(), Served::new());
    store.add("idle", json!({}));
    store.deploy("p", &wasm).unwrap();
    server.add("idle", json!({}));
    server.ok("PUT projections/p", &wasm);
    for count in 1..=3 {
        store.add("busy", json!({}));
        assert_eq!(store.texts("p", NO_WAIT).unwrap().len(), 2);
        assert_eq!(store.stored_count("p"), 1 + count);

        // Status and stale reads fold nothing.
        server.add("busy", json!({}));
        eventually(|| server.get("projections/p")["lag"] == 0);
        assert_eq!(server.get("projections/p/results/busy?stale=true")["state"]["count"], count);
    }
}

#[test]
fn catching_up_on_ten_events_or_none_among_a_million_does_not_read_the_million() {
    let store = Fixture::new();
    let sources = [("categories", "rare"), ("streams", "rare-1"), ("types", "Rare")];
    for (name, value) in sources {
        store.deploy(name, &Guest::Batch.defined(json!({"from": {name: [value]}}))).unwrap();
    }
    store.deploy("none", &Guest::Batch.defined(json!({"from": {"types": ["Absent"]}}))).unwrap();
    store.deploy("every", &Guest::Batch.defined(json!({}))).unwrap();
    run_ok(&store, &["rebuild", "none"]);
    assert!(store.texts("none", NO_WAIT).unwrap().is_empty());
    // What a fold reads besides events, such as its compiled code.
    store.add("first", json!({}));
    let at_least = run_ok(&store, &["query", "every"]).read;

    let common = ndjson((0..9).map(|nth| row(format!("common-{nth}"), json!({})))).repeat(11_111);
    let rare = ndjson([json!({"stream": "rare-1", "type": "Rare", "data": {}})]);
    store.import_text((common + &rare).repeat(10), &Import::default()).unwrap();
    store.sqlite("events.db").execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();

    let read = |arguments: &[&str]| run_ok(&store, arguments).read.saturating_sub(at_least);
    let whole = read(&["query", "every"]);
    assert!(whole > size(&store, "events.db") / 2);
    for name in ["categories", "streams", "types", "none"] {
        for command in ["query", "rebuild"] {
            let read = read(&[command, name]);
            assert!(read < whole / 20, "{command} {name}: {read} of {whole}");
        }
    }
    for (name, _) in sources {
        assert_eq!(
            store.states(name)["rare-1"]["trail"],
            trail((1..=10).map(|nth| 1 + nth * 100_000))
        );
    }
    assert!(store.texts("none", NO_WAIT).unwrap().is_empty());
}

#[test]
fn each_page_through_a_million_dead_links_is_bounded_and_moves_on() {
    let server = Served::new();
    let link = |target| ndjson([json!({"stream": "l", "type": "$>", "data": target})]);
    let dead = (link("0@deleted") + &link("0@unborn")).repeat(250_000);
    let targets = ndjson([row("deleted", json!(0)), row("live", json!(1))]);
    server.ok("POST import", [targets, dead.clone(), link("0@live"), dead].concat());
    server.ok("DELETE streams/deleted", "");
    // The erasure reads the whole file.
    eventually(|| server.get("info")["erasure_pending"].is_null());

    let whole = size(&server.files, "events.db");
    for path in ["streams/l?", "streams/l?backwards=true&", "events?category=l&"] {
        let (mut found, mut cursors, mut cursor) = (Vec::new(), BTreeSet::new(), String::new());
        loop {
            let before = server.bytes_read();
            let page = server.get(&format!("{path}limit=10{cursor}"));
            let read = server.bytes_read() - before;
            assert!(read < whole / 5, "{path}: {read} of {whole}");
            found.extend(page["events"].as_array().unwrap().iter().map(|it| it["link"].clone()));
            let Some(next) = page["next"].as_str() else { break };
            cursor = format!("&cursor={next}");
            assert!(cursors.insert(cursor.clone()) && cursors.len() < 1000, "{path}: {next}");
        }
        assert_eq!(found, [json!({"stream": "l", "revision": 500_000})], "{path}");
        assert!(cursors.len() >= 5, "{path}");
    }
}

#[test]
fn memory_and_the_wals_level_off_under_millions_of_updates_to_fifty_keys() {
    const ROUNDS: u64 = 700;
    let server = Served::new();
    server.ok("PUT projections/p", Guest::Batch.defined(json!({})));
    // It takes nothing, and must hold no checkpoint back.
    let _follower = server.follow("projections/p/results", None);
    let events = vec![json!({"type": "T", "data": {}}); 20];
    let streams: Value =
        (0..50).map(|key| json!({"stream": key.to_string(), "events": events})).collect();
    let thousand = json!({"streams": streams}).to_string();
    let stretch = |nth: u64| {
        let mut most = [0; 3];
        for round in 1..=ROUNDS {
            server.ok("POST append", &thousand);
            let count = &server.get("projections/p/results/7")["state"]["count"];
            assert_eq!(*count, 20 * (ROUNDS * nth + round));
            let [events, results] =
                ["events.db-wal", "results.db-wal"].map(|it| size(&server.files, it));
            let now = [server.memory("VmRSS"), events, results];
            most = std::array::from_fn(|index| most[index].max(now[index]));
        }
        most
    };
    let [first, _, last] = [0, 1, 2].map(stretch);
    // Whatever grew in step with the updates would have trebled, or have taken 12 bytes for each.
    assert!(last[0] < first[0] + 16 * MIB, "memory: {first:?}, then {last:?}");
    assert!(last[1] < 2 * first[1] && last[2] < 2 * first[2], "WALs: {first:?}, then {last:?}");
}

#[test]
fn bytes_written_for_one_large_state_grow_with_commits_and_not_with_events() {
    const STATE: u64 = 100_000;
    for order in ["arrival", "time"] {
        let store = Fixture::new();
        store.deploy("p", &Guest::Batch.defined(json!({"order": order}))).unwrap();
        // Each commit gets a state of another length, so that none can leave its pages as they are.
        let written = |events: usize, more: u64| {
            let grow = ndjson([row("s", json!({"do": "grow", "n": STATE + more}))]);
            let text = grow + &ndjson([row("s", json!({}))]).repeat(events - 1);
            store.import_text(text, &Import::default()).unwrap();
            run_ok(&store, &["query", "p", "--prefix", "none"]).written
        };
        let ten_commits: u64 = (0..10).map(|nth| written(1, 10 * nth)).sum();
        let many_events = written(100_000, 200);
        assert!(ten_commits > 10 * STATE, "{order}: {ten_commits}");
        assert!((STATE..ten_commits).contains(&many_events), "{order}: {many_events}");
        assert_eq!(store.stored_count("p"), 100_010);
    }
}

//! A busy, locked, full or narrow machine gives clear errors at worst, and all is well once that is over.

#![cfg(target_os = "linux")]

use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};
use serde_json::{Value, json};

use crate::measured::{MIB, put, run_ok, run_under};
use crate::served::{Served, events, eventually};
use crate::support::{Fixture, Guest, assert_says, ndjson, row, trail};

/// A server with one event folded by `p`.
fn folding(server: Served) -> Served {
    server.add("s", json!({}));
    server.ok("PUT projections/p", Guest::Batch.defined(json!({})));
    server
}

/// Waits until `p` has caught up with nothing to prompt it, and checks that it has every position once.
#[track_caller]
fn catches_up_by_itself(server: &Served, position: u64) {
    eventually(|| server.get("projections/p")["lag"] == 0);
    let result = server.get("projections/p/results/s?stale=true");
    assert_eq!(result["state"]["trail"], trail(1..=position));
}

#[test]
fn a_starved_process_never_blames_a_cheap_fold() {
    let server = folding(Served::new());
    server.ok("PATCH limits", r#"{"cpu_ms":250}"#);
    // Each takes a fraction of the limit, and yet is too long to fit between two stops.
    let cheap = json!({"do": "work", "n": 30_000_000});
    server.ok("POST import", ndjson((0..10_000).map(|_| row("s", cheap.clone()))));
    let signal = |signal| kill_process(Pid::from_child(&server.child), signal).unwrap();
    for _ in 0..25 {
        let ticks = server.ticks();
        signal(Signal::CONT);
        eventually(|| server.ticks() > ticks);
        signal(Signal::STOP);
        std::thread::sleep(Duration::from_millis(300));
    }
    signal(Signal::CONT);
    let status = server.ok("POST projections/p/pause", "");
    assert_eq!(status["fault"], Value::Null);
    assert!(status["position"].as_u64() > Some(1) && status["lag"] != 0, "{status}");
}

/// As another program would hold it.
fn write_lock(store: &Fixture, file: &str) -> rusqlite::Connection {
    let connection = store.sqlite(file);
    connection.execute_batch("BEGIN IMMEDIATE").unwrap();
    connection
}

const LOCKED: &str = "another program is writing";

#[test]
fn a_write_lock_held_from_outside_gives_clear_errors_until_it_is_let_go() {
    let command = || {
        let store = Fixture::new();
        let lock = write_lock(&store, "events.db");
        let ran = run_under(&store, ":", &["append", "s", "T", "1"]);
        assert_eq!(ran.code, Some(1));
        assert_says(ran.errors, &[LOCKED]);
        std::thread::scope(|scope| {
            // A short hold is only waited for.
            scope.spawn(|| run_ok(&store, &["append", "s", "T", "2"]));
            std::thread::sleep(Duration::from_secs(1));
            drop(lock);
        });
        assert_eq!(store.events().iter().map(|it| it.data.as_str()).collect::<Vec<_>>(), ["2"]);
    };
    let log = || {
        let server = folding(Served::new());
        let lock = write_lock(&server.files, "events.db");
        std::thread::scope(|scope| {
            scope.spawn(|| server.refuses("POST streams/s", events(json!({})), 503, LOCKED));
            assert_eq!(server.get("projections/p/results/s")["state"]["count"], 1);
        });
        drop(lock);
        assert_eq!(server.add("s", json!({}))["position"], 2);
        catches_up_by_itself(&server, 2);
    };
    let results = || {
        let server = folding(Served::new());
        let lock = write_lock(&server.files, "results.db");
        server.add("s", json!({}));
        // For as long as a fold waits for it, so that the one in the background gives up too.
        let alone = Fixture::new();
        alone.deploy("p", &Guest::Raw.defined(json!({}))).unwrap();
        alone.add("s", json!({}));
        let own_lock = write_lock(&alone, "results.db");
        assert_says(
            run_under(&alone, ":", &["get", "p", "s", "--timeout", "100"]).errors,
            &[LOCKED],
        );
        drop(own_lock);
        assert_eq!(alone.states("p")["s"]["count"], 1);

        assert_eq!(server.get("projections/p/results/s?stale=true")["state"]["count"], 1);
        assert_eq!(server.get("projections/p")["fault"], Value::Null);
        drop(lock);
        catches_up_by_itself(&server, 2);
    };
    // Side by side, since each sleeps through the whole wait for a writer.
    std::thread::scope(|scope| {
        scope.spawn(command);
        scope.spawn(log);
        scope.spawn(results);
    });
}

#[test]
fn a_full_disk_gives_clear_errors_and_the_server_catches_up_once_there_is_room() {
    // A limit on the size of files fails writes as a full disk does, once its signal is ignored.
    let server = folding(Served::under("trap '' XFSZ"));
    let leave_room = |current| {
        let limit = Rlimit { current, ..getrlimit(Resource::Fsize) };
        prlimit(Some(Pid::from_child(&server.child)), Resource::Fsize, limit).unwrap();
    };
    let fails = |line: &str, body: &[u8], words: &str| server.refuses(line, body, 503, words);

    // Room for the event, but not for its state.
    leave_room(Some(4 * MIB));
    server.add("s", json!({"do": "grow", "n": 8 * MIB}));
    fails("GET projections/p/results/s", b"", "disk");

    leave_room(Some(0));
    let import = ndjson([row("s", json!({}))]);
    fails("POST streams/s", events(json!({})).as_bytes(), "disk");
    fails("DELETE streams/s", b"", "disk");
    fails("POST projections/p/rebuild", b"", "disk");
    fails("POST import", import.as_bytes(), "File too large");
    fails("PUT projections/q", &Guest::Raw.defined(json!({})), "File too large");
    assert_eq!(server.get("events?stale=true")["events"].as_array().unwrap().len(), 2);
    assert_eq!(server.get("projections/p/results/s?stale=true")["state"]["count"], 1);
    let status = server.get("projections/p");
    assert_eq!((&status["lag"], &status["fault"]), (&json!(1), &Value::Null));

    leave_room(getrlimit(Resource::Fsize).current);
    catches_up_by_itself(&server, 2);
    server.ok("POST import", import);
    assert_eq!(server.add("s", json!({}))["position"], 4);
    catches_up_by_itself(&server, 4);
    assert_eq!(server.ok("POST projections/p/verify", "")["different"], 0);
    assert_eq!(server.get("projections")["projections"].as_array().unwrap().len(), 1);
}

#[test]
fn a_server_works_with_1024_open_files_and_names_the_setting_with_too_few() {
    let server = folding(Served::under("ulimit -n 1024"));
    // Open all at once, these would take more files than there are.
    let tenants: Vec<_> = (0..150).map(|nth| server.tenant(&format!("t{nth}"))).collect();
    let mut followers: Vec<_> = (0..100).map(|_| server.follow("streams/s?from=1", None)).collect();
    std::thread::scope(|scope| {
        for some in tenants.chunks(10) {
            let server = &server;
            scope.spawn(move || {
                for tenant in some {
                    server.ok(&format!("POST {tenant}/streams/s"), events(json!({})));
                    assert_eq!(server.get(&format!("{tenant}/events"))["events"][0]["position"], 1);
                }
            });
        }
    });
    server.add("s", json!({}));
    assert!(followers.iter_mut().all(|it| it.next().unwrap()["position"] == 2));
    catches_up_by_itself(&server, 2);

    let ran = run_under(&Fixture::new(), "ulimit -n 100", &["serve", "--listen", "127.0.0.1:0"]);
    assert_eq!(ran.code, Some(1));
    assert_says(ran.errors, &["ulimit -n"]);
}

#[test]
fn with_little_address_space_events_work_and_folding_names_the_setting() {
    let store = Fixture::new();
    store.deploy("p", &Guest::Raw.defined(json!({}))).unwrap();
    let new = put(&store, "new.wasm", Guest::Batch.defined(json!({})));
    // Threads, the compiler and instances each run out at another size.
    let sizes = [4000, 1000, 400, 200, 100];
    for mebibytes in sizes {
        let setup = format!("ulimit -v {}", mebibytes << 10);
        let appended = run_under(&store, &setup, &["append", "s", "T", "{}"]);
        assert_eq!(appended.code, Some(0), "{setup}: {appended:?}");
        for arguments in [["get", "p", "s"], ["deploy", "q", &new]] {
            let ran = run_under(&store, &setup, &arguments);
            assert!(ran.code == Some(1) && ran.errors.contains("ulimit -v"), "{setup}: {ran:?}");
        }
    }
    assert_eq!(store.status("p").unwrap().fault, None);
    assert_eq!(store.states("p")["s"]["count"], sizes.len());
}

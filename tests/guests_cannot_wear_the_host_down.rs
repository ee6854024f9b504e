//! A guest that loops, allocates or stalls is stopped or shown up, and the host stays as it was.

#![cfg(target_os = "linux")]

use std::os::unix::fs::DirEntryExt;
use std::time::Duration;

use serde_json::{Value, json};

use crate::measured::{MIB, put, run_ok, run_under};
use crate::served::{Served, eventually};
use crate::support::{Fixture, Guest, assert_says, ndjson, renamed, row};

fn reading(guest: Guest, stream: &str) -> Vec<u8> {
    guest.defined(json!({"from": {"streams": [stream]}}))
}

/// Checks that `p` has stopped at the newest event, and passes over that.
#[track_caller]
fn skip_fault(server: &Served, words: &str) {
    server.refuses("GET projections/p/results/s", "", 503, words);
    assert_eq!(server.get("projections/p")["fault"]["position"], server.get("info")["position"]);
    assert_eq!(server.ok("POST projections/p/skip", "")["status"], "running");
}

/// Returns once the server is in a loop that outlasts the test.
fn start_looping(server: &Served) {
    server.ok("PATCH limits", r#"{"cpu_ms":3600000}"#);
    server.add("s", json!({"do": "loop"}));
    let ticks = server.ticks();
    eventually(|| server.ticks() > ticks + 20);
}

#[test]
fn a_loop_is_stopped_on_the_first_call_the_thousandth_and_after_idling_compiled_or_cached() {
    for guest in [Guest::Batch, Guest::Raw] {
        let mut server = Served::new();
        server.ok("PATCH limits", r#"{"cpu_ms":100}"#);
        server.ok("PUT projections/p", guest.defined(json!({})));
        // Compiling again would replace the file.
        let compiled = server.files.file("compiled");
        let cached = || compiled.read_dir().unwrap().next().unwrap().unwrap().ino();
        let first = cached();
        for is_cached in [false, true] {
            if is_cached {
                server.stop();
                server.start_again();
            }
            let endless = || json!({"do": "loop"});
            server.add("s", endless());
            skip_fault(&server, "cpu_ms");

            let cheap = (0..999).map(|_| row("s", json!({})));
            server.ok("POST import?again=true", ndjson(cheap.chain([row("s", endless())])));
            skip_fault(&server, "cpu_ms");

            // The instance waits for longer than the limit, which must count neither against it nor for it.
            for data in [json!({}), json!({}), endless()] {
                server.get("projections/p/results/s");
                std::thread::sleep(Duration::from_millis(300));
                server.add("s", data);
            }
            skip_fault(&server, "cpu_ms");
        }
        assert_eq!(server.get("projections/p/results/s")["state"]["count"], 2 * (999 + 2));
        assert_eq!(cached(), first);
    }
}

#[test]
fn pause_and_remove_answer_while_a_guest_loops() {
    let server = Served::new();
    // Either would take hours if it had to wait for all of these.
    server.ok("PUT projections/p?on_error=skip", Guest::Batch.defined(json!({})));
    server.ok("POST import", ndjson((0..10_000).map(|_| row("s", json!({"do": "loop"})))));
    let spin = || {
        let ticks = server.ticks();
        eventually(|| server.ticks() > ticks + 20);
    };
    spin();
    assert_eq!(server.ok("POST projections/p/pause", "")["status"], "paused");
    server.ok("POST projections/p/resume", "");
    spin();
    server.ok("DELETE projections/p", "");
    assert_eq!(server.get("projections"), json!({"projections": []}));
}

#[test]
fn a_guest_that_allocates_without_end_a_hundred_times_faults_alone_and_memory_stays_level() {
    let server = Served::new();
    server.ok("PATCH limits", json!({"memory_bytes": 16 * MIB}).to_string());
    server.ok("PUT projections/p", reading(Guest::Batch, "s"));
    server.ok("PUT projections/other", reading(Guest::Batch, "other"));
    let round = |nth: u64| {
        server.add("other", json!({}));
        server.add("s", json!({"do": "gorge"}));
        skip_fault(&server, "memory_bytes");
        assert_eq!(server.get("projections/other/results/other")["state"]["count"], nth);
        ["VmRSS", "VmSize"].map(|name| server.memory(name))
    };
    let (resident, reserved): (Vec<_>, Vec<_>) = (1..=100).map(round).map(Into::into).unzip();
    // The least of each stretch, since a fold in the background may hold an instance at any one moment.
    let growth = |sizes: &[u64]| {
        sizes[80..].iter().min().unwrap().saturating_sub(*sizes[10..30].iter().min().unwrap())
    };
    // One instance that stayed would hold 16 MiB, and 4 GiB of address space.
    assert!(growth(&resident) < 16 * MIB, "{resident:?}");
    assert!(growth(&reserved) < 4096 * MIB, "{reserved:?}");
}

#[test]
fn the_lag_of_a_stalled_projection_grows_and_status_says_why() {
    let server = Served::new();
    for name in ["faulted", "paused", "running"] {
        let stream = if name == "running" { "s" } else { name };
        server.ok(&format!("PUT projections/{name}"), reading(Guest::Raw, stream));
    }
    server.ok("POST projections/paused/pause", "");
    server.add("faulted", json!({"do": "error"}));
    server.refuses("GET projections/faulted/results/k", "", 503, "cannot fold 1");
    server.refuses("GET projections/running/results/k", "", 404, "no key");
    start_looping(&server);
    for more in 1..=3 {
        server.add("s", json!({}));
        let listed = run_ok(&server.files, &["status", "--json"]).output;
        let statuses = listed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        assert_eq!(
            statuses.map(|it| json!([it["status"], it["lag"]])).collect::<Value>(),
            json!([["faulted", 2 + more], ["paused", 2 + more], ["running", 1 + more]])
        );
    }
}

#[test]
fn a_failed_deploy_leaves_the_name_free_and_the_live_version_folding() {
    let store = Fixture::new();
    let good = Guest::Raw.defined(json!({}));
    let bad = [
        (b"hello".to_vec(), "not a Wasm component"),
        (renamed(good.clone(), "foldhost:projection/", "foldhost:calculator/"), "projection.wit"),
        (Guest::Raw.defined(json!({"form": {}})), "unknown field `form`"),
    ];
    let good = put(&store, "good.wasm", good);
    run_ok(&store, &["deploy", "live", &good]);
    for (count, (module, words)) in (1..).zip(bad) {
        let (module, new) = (put(&store, "bad.wasm", module), format!("new{count}"));
        for name in [&new, "live"] {
            let ran = run_under(&store, ":", &["deploy", name, &module]);
            assert_eq!(ran.code, Some(1));
            assert_says(ran.errors, &["bad.wasm", words]);
        }
        store.add("s", json!({}));
        assert_says(run_ok(&store, &["deploy", &new, &good]).output, &["Version 1 "]);
        for name in [&new, "live"] {
            assert_eq!(store.states(name)["s"]["count"], count);
        }
    }
    assert_eq!(store.status("live").unwrap().version, 1);
}

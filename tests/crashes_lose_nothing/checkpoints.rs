//! A killed process leaves whole imports, and states that match their checkpoint.

use std::process::Stdio;
use std::time::Instant;

use foldhost::Limit;
use serde_json::json;

use crate::support::{Fixture, Guest, ndjson, row};

#[test]
fn killing_imports_folds_rebuilds_and_deploys_at_random_moments() {
    const EVENTS: u64 = 30_000;
    let mut store = Fixture::new();
    // Little memory means many commits to be killed between.
    store.set_limits(&[(Limit::MemoryBytes, 5 << 20)]).unwrap();
    let path = |name: &str| store.folder.path().join(name).display().to_string();
    let (file, modules) = (path("events.ndjson"), [path("0.wasm"), path("1.wasm")]);
    std::fs::write(&file, ndjson((0..EVENTS).map(|index| row(index % 15_000, json!({}))))).unwrap();
    for (module, guest) in modules.iter().zip([Guest::Batch, Guest::Raw]) {
        std::fs::write(module, guest.defined(json!({}))).unwrap();
    }
    store.deploy_path("p", &modules[0]).unwrap();

    let mut random = fastrand::Rng::with_seed(3);
    let mut usual_times = [None; 4];
    for _ in 0..4 {
        let commands: [&[&str]; 4] = [
            &["import", &file, "--again"],
            &["get", "p", "7"],
            &["rebuild", "p"],
            &["deploy", "p", &modules[store.status("p").unwrap().version as usize % 2]],
        ];
        for (arguments, usual_time) in commands.into_iter().zip(&mut usual_times) {
            store.close();
            let started = Instant::now();
            let mut child = store.command(arguments).stdout(Stdio::null()).spawn().unwrap();
            if let Some(time) = *usual_time {
                std::thread::sleep(std::time::Duration::mul_f64(time, random.f64() * 1.5));
                child.kill().unwrap();
            }
            assert!(child.wait().unwrap().code().is_none_or(|code| code == 0));
            usual_time.get_or_insert(started.elapsed());

            store.restart(2);
            assert_eq!(store.info().unwrap().position.0 % EVENTS, 0);
            assert_eq!(store.stored_count("p"), store.status("p").unwrap().position.0);
        }
    }
    let survived = store.states("p");
    store.rebuild("p").unwrap();
    assert!(store.states("p") == survived);
    assert_eq!(store.stored_count("p"), store.events().len() as u64);
}

/// The gap between the two files is too short to hit by chance, so a trigger fails the second write.
#[test]
fn a_takeover_that_reached_only_the_log_is_finished_by_the_next_read() {
    let mut store = Fixture::new();
    store.add("s", json!({}));
    store.deploy("p", &Guest::Raw.defined(json!({}))).unwrap();
    let fail = "CREATE TRIGGER crash BEFORE UPDATE OF serving ON _builds BEGIN SELECT raise(ABORT, 'crash'); END";
    store.sqlite("results.db").execute_batch(fail).unwrap();
    assert!(store.deploy("p", &Guest::Raw.with(json!({"define": {}, "bonus": 1}))).is_err());
    store.sqlite("results.db").execute_batch("DROP TRIGGER crash").unwrap();

    store.restart(1);
    assert_eq!((store.status("p").unwrap().version, store.stored_count("p")), (2, 1));
    assert_eq!(store.states("p")["s"]["count"], 2);
}

//! Damaged results are made anew. A damaged log is reported, and never written to.

use std::fs;
use std::path::Path;

use foldhost::{Expect, NewEvent, Store};
use serde_json::json;

use crate::served::{Served, events, eventually};
use crate::support::{Fixture, Guest, assert_says, row, seed};

const PAGE: usize = 8192;

fn emitter() -> Vec<u8> {
    let definition =
        json!({"from": {"categories": ["in"]}, "index": ["count"], "search": ["note"]});
    Guest::Raw.with(json!({"define": definition, "always": {"emit": ["out"], "link": ["all"]}}))
}

fn furnished() -> Fixture {
    let mut store = Fixture::new();
    store.add_all((0..1500).map(|nth| row(format!("in-{}", nth % 400), json!({"n": nth}))));
    store.deploy("p", &emitter()).unwrap();
    store.close();
    store
}

/// Changes the file, and leaves its size and time as a failing disk would.
fn rot(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let (mut bytes, time) = (fs::read(file).unwrap(), file.metadata().unwrap().modified().unwrap());
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
    fs::File::options().write(true).open(file).unwrap().set_modified(time).unwrap();
}

fn change_an_event(bytes: &mut [u8]) {
    let place = memchr::memmem::find(bytes, br#"{"n":1234}"#).unwrap();
    bytes[place + 5] = b'9';
}

#[test]
fn damaged_results_are_rebuilt_by_whatever_meets_them_and_nothing_is_emitted_again() {
    let store = furnished();
    let lines =
        ["query p", "get p in-7", "read all", "verify p", "rebuild p", "query p --where count>3"];
    let (answers, exported) = (lines.map(|line| store.json(line)), store.prints("export"));
    let (file, mut random) = (store.file("results.db"), fastrand::Rng::with_seed(seed()));
    let sound = fs::read(&file).unwrap();
    for round in 0..24 {
        fs::write(&file, &sound).unwrap();
        store.prints("info");
        match round % 4 {
            0 => rot(&file, |bytes| {
                let page = random.usize(..bytes.len() / PAGE);
                random.fill(&mut bytes[page * PAGE..][..PAGE]);
            }),
            1 => rot(&file, |bytes| bytes[PAGE..].fill(0)),
            2 => fs::write(&file, &sound[..random.usize(..sound.len())]).unwrap(),
            _ => {
                fs::write(&file, "not a database, though long enough to be taken for one").unwrap()
            }
        }
        for nth in [round / 4, 0] {
            // A read that has begun to give rows cannot start over.
            let first = store.run(lines[nth]);
            if !first.status.success() {
                assert_says(String::from_utf8_lossy(&first.stderr), &["being rebuilt; try again"]);
                assert!(round % 4 == 0 && !first.stdout.is_empty(), "round {round}");
            }
            assert_eq!(store.json(lines[nth]), answers[nth], "round {round}");
        }
    }
    assert_eq!(store.prints("export"), exported);
}

#[test]
fn a_server_rebuilds_results_that_are_removed_or_damaged_under_it() {
    let server = Served::new();
    server.ok("PUT projections/p", emitter());
    let spoilers: [fn(&Path); 2] = [
        |file| fs::remove_file(file).unwrap(),
        |file| {
            let sql = "SELECT name FROM sqlite_schema WHERE name GLOB '_states_[0-9]*' AND type = 'table'";
            let database = rusqlite::Connection::open(file).unwrap();
            let table: String = database.query_row(sql, [], |row| row.get(0)).unwrap();
            database.execute_batch(&format!("DROP TABLE {table}")).unwrap();
        },
    ];
    for (spoil, count) in spoilers.into_iter().zip([1, 2]) {
        server.add("in-1", json!({}));
        assert_eq!(server.get("projections/p/results/in-1")["state"]["count"], count);
        spoil(&server.files.file("results.db"));
        eventually(|| {
            let (_, status) = server.as_holder(&server.admin, "GET projections/p", "");
            server.files.file("results.db").exists() && status["keys"] == 1
        });
        assert_eq!(server.get("streams/out")["events"].as_array().unwrap().len(), count);
    }
}

#[test]
fn a_changed_event_is_never_read_and_its_log_is_not_written_to_until_it_is_sound() {
    let store = furnished();
    let (file, sound) = (store.file("events.db"), fs::read(store.file("events.db")).unwrap());
    rot(&file, |bytes| change_an_event(bytes));
    let damaged = fs::read(&file).unwrap();
    let export = store.run("export");
    assert_says(String::from_utf8_lossy(&export.stderr), &["events.db is damaged", "restore"]);
    let given = String::from_utf8(export.stdout).unwrap();
    let lost = String::from_utf8_lossy(&export.stderr);
    let lost = lost
        .trim()
        .rsplit_once("lacks: ")
        .unwrap()
        .1
        .split(" to ")
        .map(|it| it.parse::<u64>().unwrap());
    let (first, last) = itertools::Itertools::collect_tuple(lost).unwrap();
    assert!((first..=last).contains(&1235) && last - first < 300 && !export.status.success());
    let positions =
        given.lines().map(|line| serde_json::from_str::<foldhost::Event>(line).unwrap().position.0);
    assert!(positions.eq((1..first).chain(last + 1..=3000)));

    for line in
        ["append s T 1", "delete in-1", "pause p", "remove p", "tenant limits cpu_ms=5", "check"]
    {
        store.fails(line, 1, "nothing is written to it");
    }
    assert_eq!(store.json("read in-1").as_array().unwrap().len(), 4);
    assert!(fs::read(&file).unwrap() == damaged);
    assert_eq!(store.file("events.db-wal").metadata().map_or(0, |wal| wal.len()), 0);

    rot(&file, |bytes| *bytes = sound);
    assert_eq!(store.json("check"), json!([{"position": 3000, "results_dropped": false}]));
    store.prints("append s T 1");
}

#[test]
fn a_log_that_something_else_has_written_to_is_checked_before_any_write() {
    let store = furnished();
    let (file, mut random) = (store.file("events.db"), fastrand::Rng::with_seed(seed()));
    let sound = fs::read(&file).unwrap();
    for round in 0..12 {
        let mut bytes = sound.clone();
        match round % 3 {
            0 => {
                random.fill(&mut bytes[random.clone().usize(..sound.len() / PAGE) * PAGE..][..PAGE])
            }
            1 => bytes.truncate(random.usize(PAGE..sound.len() - PAGE)),
            _ => change_an_event(&mut bytes),
        }
        _ = fs::remove_file(store.file("events.damaged"));
        fs::write(&file, &bytes).unwrap();
        // As `sqlite3 -readonly` leaves it.
        fs::write(store.file("events.db-wal"), "").unwrap();
        store.fails("append s T 1", 1, "events.db is damaged");
        assert!(fs::read(&file).unwrap() == bytes, "round {round}");
    }
}

#[test]
fn check_finds_indexes_and_modules_that_do_not_match() {
    for change in [
        "DELETE FROM stream_index WHERE stream = 'in-7'",
        "UPDATE tag_index SET buckets = 1",
        "DELETE FROM blocks WHERE first = 1",
        "UPDATE modules SET wasm = substr(wasm, 2)",
    ] {
        let mut store = furnished();
        store.restart(1);
        store.check().unwrap();
        store.sqlite("events.db").execute_batch(change).unwrap();
        assert_says(store.check().unwrap_err(), &["events.db is damaged"]);
        assert!(store.append("s", Expect::Any, &[NewEvent::new("T", json!(1))]).is_err());
    }
}

#[test]
fn a_lost_log_is_not_silently_started_anew() {
    let store = furnished();
    fs::write(store.file("events.db"), "").unwrap();
    store.fails("append s T 1", 1, "missing or empty");
    fs::remove_file(store.file("events.db")).unwrap();
    assert_says(Store::open(store.folder.path()).err().unwrap(), &["missing or empty"]);
    assert!(!store.file("events.db").exists());

    // Nor is an append acknowledged that would go into a file without a name.
    let server = Served::new();
    server.add("s", json!(1));
    fs::remove_file(server.files.file("events.db")).unwrap();
    server.refuses("POST streams/s", events(json!(2)), 503, "tenants/default/events.db");
}

#[test]
fn a_damaged_file_of_tokens_can_be_removed() {
    let store = furnished();
    store.prints("token create --scope read");
    let file = store.folder.path().join("tenants/all.db");
    fs::write(&file, [7; 20_000]).unwrap();
    store.fails("token list", 1, "Remove it");
    fs::remove_file(file).unwrap();
    store.prints("token create --scope read");
}

#[test]
fn a_copy_that_sqlite_has_made_takes_the_logs_place() {
    let mut store = furnished();
    let (states, copy) = (store.json("query p"), store.file("copy.db"));
    store.sqlite("events.db").execute("VACUUM INTO ?", [copy.to_str()]).unwrap();
    fs::rename(copy, store.file("events.db")).unwrap();
    assert_eq!(store.json("query p"), states);
    store.restart(1);
    store.add("s", json!(1));
    assert!(store.file("events.db-wal").metadata().unwrap().len() > 0);
}

#[test]
fn a_follower_starts_again_after_a_crash_and_carries_on_after_a_stop() {
    let mut server = Served::new();
    server.ok("PUT projections/p", Guest::Raw.defined(json!({})));
    server.add("a", json!({}));
    let mut following = server.follow("projections/p/results", None);
    assert_eq!(following.next().unwrap()["key"], "a");
    server.stop();
    server.start_again();
    server.add("b", json!({}));
    let mut following = server.follow("projections/p/results", Some(&following.id));
    assert_eq!(following.next().unwrap()["key"], "b");

    // A power cut may have taken changes whose places are then given to others.
    server.child.kill().and_then(|()| server.child.wait()).unwrap();
    server.start_again();
    let mut following = server.follow("projections/p/results", Some(&following.id));
    assert_eq!(following.next().unwrap(), json!({"reset": true}));
}

//! A deleted event leaves every read path, every result and every file.

use fastrand::Rng;
use foldhost::{Error, ErrorKind, Expect, Freshness, Import, NewEvent, Position, Revision};
use serde_json::{Value, json};

use crate::support::{Fixture, Guest, assert_says, of_stream, row, seed};

fn append(store: &Fixture, expect: Expect) -> foldhost::Result<(u64, u64)> {
    let receipt = store.append("s", expect, &[NewEvent::new("T", json!({}))])?;
    Ok((receipt.position.0, receipt.revision.0))
}

#[test]
fn numbering_carries_on_after_a_delete() {
    let mut store = Fixture::new();
    store.add_all((0..300).map(|_| row("s", json!({}))));
    for revision in [299, 298, 0, 127, 128] {
        assert_eq!(store.delete("s", Some(Revision(revision))).unwrap().events, 1);
        assert_eq!(
            store.delete("s", Some(Revision(revision))).unwrap_err().kind(),
            ErrorKind::NotFound
        );
    }
    store.restart(1);
    assert_eq!(
        json!(store.streams("").next().unwrap().unwrap()),
        json!({"stream": "s", "events": 295, "revision": 299})
    );
    assert_eq!(store.stream("s").len(), 295);
    for expect in [Expect::None, Expect::Revision(Revision(298))] {
        assert_eq!(append(&store, expect).unwrap_err().kind(), ErrorKind::Conflict);
    }
    assert_eq!(append(&store, Expect::Revision(Revision(297))).unwrap(), (301, 300));

    assert_eq!(store.delete("s", None).unwrap().events, 296);
    assert!(store.events().is_empty() && store.streams("").count() == 0);
    assert!(matches!(store.read(&of_stream("s")), Err(Error::NotFound(_))));
    assert_says(append(&store, Expect::Exists).unwrap_err(), &["it has no events"]);
    assert_eq!(append(&store, Expect::None).unwrap(), (302, 301));
    let in_view = store.sqlite("events.db").query_row(
        "SELECT group_concat(position) FROM events",
        [],
        |row| row.get(0),
    );
    assert_eq!(in_view, Ok(String::from("302")));
}

#[test]
fn a_repeated_id_does_not_bring_a_deleted_event_back() {
    let store = Fixture::new();
    let mut event = NewEvent::new("T", json!(1));
    event.id = Some("once".into());
    let first = store.append("s", Expect::None, std::slice::from_ref(&event)).unwrap();
    store.delete("s", None).unwrap();
    assert_eq!(store.append("s", Expect::None, &[event]).unwrap(), first);
    assert!(store.events().is_empty());
}

#[test]
fn an_export_keeps_links_and_gaps_so_that_a_dead_link_stays_dead() {
    let (store, copy) = (Fixture::new(), Fixture::new());
    store.add_all(["s", "s", "s", "s", "linked", "forgotten"].map(|stream| row(stream, json!({}))));
    for target in ["2@s", "3@s", "0@linked", "4@s"] {
        store.link("l", target);
    }
    for (stream, revision) in
        [("s", Some(1)), ("s", Some(3)), ("linked", None), ("forgotten", None)]
    {
        store.delete(stream, revision.map(Revision)).unwrap();
    }
    let file: String = store.export().unwrap().map(|line| line.unwrap() + "\n").collect();
    assert!(!file.contains("forgotten"));
    assert_eq!(copy.import_text(file, &Import::default()).unwrap().events, 6);
    copy.add_all([json!({"stream": "alone", "revision": 5, "deleted": true})]);
    copy.add("alone", json!({}));
    assert_eq!(copy.stream("alone"), ["6@alone"]);
    copy.add_all(["s", "linked"].map(|stream| row(stream, json!({}))));
    assert_eq!(copy.stream("s"), ["0@s", "2@s", "4@s"]);
    assert_eq!(copy.stream("l"), ["2@s via 0@l", "4@s via 3@l"]);
}

#[test]
fn only_the_streams_that_lost_events_are_refolded_and_each_once() {
    for order in ["arrival", "time"] {
        let store = Fixture::new();
        store.add_all((0..40).map(|nth| row(format!("s-{}", nth % 4), json!({"do": "impure"}))));
        store.link("s-links", "0@s-1");
        store
            .deploy(
                "p",
                &Guest::Batch.defined(json!({"from": {"categories": ["s"]}, "order": order})),
            )
            .unwrap();
        let before = store.states("p");
        for revision in 0..7 {
            store.delete("s-1", Some(Revision(revision))).unwrap();
        }
        assert!(store.get("p", "s-1", Freshness::Stale).unwrap().as_of.stale);
        // An impure fold adds up the calls to its instance, so any other refold would show.
        let mut after = store.states("p");
        assert_eq!(after.remove("s-1").unwrap()["count"], 1 + 2 + 3);
        assert!(after.len() == 3 && after.iter().all(|(key, state)| before[key] == *state));
    }
}

#[test]
fn a_delete_can_cure_a_fault_and_can_cause_one() {
    for key in ["stream", "single"] {
        let store = Fixture::new();
        store.add_all(
            [json!({}), json!({"do": "not-first"}), json!({"do": "error"})]
                .map(|data| row("s", data)),
        );
        store.deploy("p", &Guest::Batch.defined(json!({"key": key}))).unwrap_err();
        store.delete("s", Some(Revision(2))).unwrap();
        assert_eq!((store.states("p").len(), store.stored_count("p")), (1, 2));
        store.delete("s", Some(Revision(0))).unwrap();
        assert_eq!((store.fault("p").position, store.stored_count("p")), (Position(2), 0));
    }
}

/// The secret goes into keys, states, indexes, the search table, links, a chain, logs and faults.
fn check_erasure(store: &Fixture) {
    let mut random = Rng::with_seed(seed());
    let fields = |mut definition: Value| {
        (definition["index"], definition["search"]) = (json!(["keys"]), json!(["keys"]));
        Guest::Raw.defined(definition)
    };
    let from = |category| json!({"categories": [category]});
    for (name, wasm) in [
        ("by-stream", fields(json!({"from": from("s")}))),
        ("by-time", fields(json!({"from": from("s"), "order": "time"}))),
        ("removed", fields(json!({"from": from("s")}))),
        ("chained", Guest::Batch.defined(json!({"from": {"results": ["by-stream"]}, "key": "computed"}))),
        ("linker", Guest::Raw.with(json!({"define": {"from": from("said"), "key": "computed"}, "always": {"link": ["index"]}}))),
        ("linked", Guest::Raw.defined(json!({"from": from("index")}))),
        ("faulted", Guest::Raw.defined(json!({"from": from("bad")}))),
        ("unrelated", Guest::Raw.defined(json!({"from": from("none")}))),
    ] {
        store.deploy(name, &wasm).unwrap();
    }
    // Rows of many sizes, changed in no order, have SQLite move them between pages.
    for _ in 0..12 {
        store.add_all((0..400).map(|_| {
            let stream = random.u16(..600);
            let word = format!(
                "{}{}",
                if stream.is_multiple_of(3) { "zsecret" } else { "plain" },
                random.u32(..)
            );
            let padding =
                "x".repeat(if random.u8(..50) == 0 { 20_000 } else { random.usize(..300) });
            row(
                format!("s-{stream}"),
                json!({"do": "set", "state": {"keys": [word], "padding": padding}}),
            )
        }));
        for name in ["chained", "by-time", "removed"] {
            store.states(name);
        }
    }
    store.add("said", json!({"do": "say", "keys": ["zsecret"]}));
    store.add("bad", json!({"do": "quote", "keys": ["zsecret"]}));
    store.states("linked");
    assert_says(
        store.logs("linked").unwrap() + &store.fault("faulted").message,
        &["zsecret\nzsecret"],
    );
    store.remove("removed").unwrap();
    assert!(store.files_with("zsecret").len() >= 2);

    let streams: Vec<_> =
        store.streams("").map(|it| it.unwrap().name).filter(|it| it != "index").collect();
    for stream in streams
        .iter()
        .filter(|it| it.strip_prefix("s-").is_none_or(|it| it.parse::<u16>().unwrap() % 3 == 0))
    {
        store.delete(stream, None).unwrap();
    }
    store.states("unrelated");
    assert_eq!(store.files_with("zsecret"), Vec::<std::path::PathBuf>::new());
    assert!(
        store.states("chained").len() > 300 && store.status("faulted").unwrap().fault.is_none()
    );
}

#[test]
fn after_one_waited_read_no_file_holds_the_content() {
    check_erasure(&Fixture::new());
}

/// Only the first writes the results file anew.
#[test]
fn a_later_erasure_is_as_thorough_as_the_first() {
    let store = Fixture::new();
    store.add("first", json!({}));
    store.delete("first", None).unwrap();
    assert!(store.events().is_empty());
    check_erasure(&store);
}

#[test]
fn a_reader_in_the_way_only_puts_the_erasure_off() {
    let store = Fixture::new();
    store.add("s", json!({"do": "set", "state": "zsecret"}));
    store.deploy("p", &Guest::Raw.defined(json!({}))).unwrap();
    let reader = store.sqlite("results.db");
    reader.execute_batch("BEGIN; SELECT count(*) FROM p").unwrap();
    store.delete("s", None).unwrap();
    assert!(store.states("p").is_empty() && !store.files_with("zsecret").is_empty());
    assert!(store.info().unwrap().erasure_pending);
    reader.execute_batch("COMMIT").unwrap();
    assert!(store.states("p").is_empty() && store.files_with("zsecret").is_empty());
}

#[test]
fn a_read_that_meets_a_fault_erases_all_the_same() {
    let store = Fixture::new();
    store.add_all([row("s", json!({"keys": ["zsecret"]})), row("bad", json!({"do": "fail-keys"}))]);
    store.deploy("p", &Guest::Raw.defined(json!({"key": "computed"}))).unwrap_err();
    store.delete("s", None).unwrap();
    store.fault("p");
    assert!(store.files_with("zsecret").is_empty() && !store.info().unwrap().erasure_pending);
}

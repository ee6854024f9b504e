//! A stream has one writer, outputs never come back to their maker, and reads wait for them.

use foldhost::{Error, ErrorKind, Expect, Freshness, Import, Limit, NewEvent, Read, Revision};
use serde_json::{Value, json};

use crate::support::{Fixture, Guest, assert_says, ndjson, of_stream, row, timed};

fn writer(from: &str, always: Value) -> Vec<u8> {
    Guest::Raw
        .with(json!({"define": {"from": {"categories": [from]}}, "list": true, "always": always}))
}

#[test]
fn other_writers_are_refused_and_the_projection_carries_on() {
    let store = Fixture::new();
    store.add("in", json!({}));
    store.deploy("p", &writer("in", json!({"link": ["index"], "emit": ["out"]}))).unwrap();
    for stream in ["index", "out"] {
        let appended =
            store.append(stream, Expect::Any, &[NewEvent::new("T", json!({}))]).unwrap_err();
        let imported =
            store.import_text(ndjson([row(stream, json!({}))]), &Import::default()).unwrap_err();
        for error in [appended, imported] {
            assert_eq!(error.kind(), ErrorKind::Conflict);
            assert_says(error, &[stream, "belongs to projection p"]);
        }
    }
    assert_eq!(store.delete("index", None).unwrap_err().kind(), ErrorKind::Conflict);
    let link = store.append("l", Expect::Any, &[NewEvent::link("index", Revision(0))]);
    assert_says(link.unwrap_err(), &["no link may point into it"]);

    store.add("in", json!({}));
    assert_eq!(store.stream("index"), ["0@in via 0@index", "1@in via 1@index"]);
    let listed: Vec<_> = store.streams("").map(|it| json!(it.unwrap())).collect();
    assert_eq!(
        listed,
        ["in", "index", "out"].map(|name| json!({"stream": name, "events": 2, "revision": 1}))
    );
    let raw = store
        .read(&Read { raw: true, from: Some(1), ..of_stream("index") })
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    assert_eq!(
        json!([raw.stream, raw.revision, raw.kind, raw.data]),
        json!(["index", 1, "$>", "1@in"])
    );

    store.remove("p").unwrap();
    for (stream, events) in [("index", 1), ("out", 3)] {
        store.add(stream, json!({}));
        assert_eq!(store.stream(stream).len(), events);
    }
}

#[test]
fn an_output_to_anothers_stream_faults_at_its_event_until_the_stream_is_free() {
    for output in ["link", "emit"] {
        let store = Fixture::new();
        store.add("mine", json!({}));
        store.add("other", json!({}));
        store.deploy("other", &writer("other", json!({"link": ["theirs"]}))).unwrap();
        store.deploy("p", &writer("in", json!({}))).unwrap();
        let to = |streams: &[&str]| row("in", json!({"out": {output: streams}}));
        store.add_all([to(&["free"]), to(&["free", "mine"]), to(&["theirs"])]);
        assert_says(store.fault("p"), &["position 4", "key \"in\"", "\"mine\" has another writer"]);
        assert_eq!(
            store.listed(&Read { freshness: Freshness::Stale, ..of_stream("free") }).len(),
            1
        );

        store.delete("mine", None).unwrap();
        assert_says(store.fault("p"), &["position 5", "belongs to projection other"]);
        store.remove("other").unwrap();
        assert_eq!(["free", "mine", "theirs"].map(|name| store.stream(name).len()), [2, 1, 1]);
    }
}

#[test]
fn a_new_versions_links_replace_the_old_and_a_failed_one_claims_nothing() {
    let store = Fixture::new();
    store.add_all([row("in", json!({})), row("in", json!({}))]);
    store.deploy("p", &writer("in", json!({"link": ["old"]}))).unwrap();
    store.deploy("p", &writer("in", json!({"link": ["new"]}))).unwrap();
    assert_eq!((store.stream("old").len(), store.stream("new").len()), (0, 2));
    store.add("old", json!({}));

    store.add("in", json!({"do": "error"}));
    store.deploy("p", &writer("in", json!({"link": ["failed"]}))).unwrap_err();
    store.add("failed", json!({}));
}

#[test]
fn only_an_arrival_ordered_fold_over_events_has_outputs() {
    let store = Fixture::new();
    store.add("s", json!({}));
    store.deploy("source", &Guest::Raw.defined(json!({}))).unwrap();
    for (nth, (guest, define, words)) in [
        (Guest::Raw, json!({"order": "time"}), "in time order cannot emit"),
        (Guest::Raw, json!({"order": "time", "outputs": true}), "declares outputs, but"),
        (Guest::Raw, json!({"from": {"results": ["source"]}}), "over results cannot emit"),
        (Guest::Batch, json!({}), "with_outputs"),
    ]
    .into_iter()
    .enumerate()
    {
        let wasm = guest.with(json!({"define": define, "always": {"emit": ["out"]}}));
        assert_says(store.deploy(&format!("p{nth}"), &wasm).unwrap_err(), &[words]);
    }
    assert_eq!(store.events().len(), 1);
}

#[test]
fn bad_outputs_and_too_many_are_faults() {
    let store = Fixture::new();
    store.set_limits(&[(Limit::OutputsPerEvent, 3)]).unwrap();
    store.deploy("p", &Guest::Batch.defined(json!({"key": "computed", "outputs": true}))).unwrap();
    for (out, words) in [
        (json!({"link": ["$all"]}), "reserved"),
        (json!({"emit": [""]}), "is empty"),
        (json!({"link": ["both"], "emit": ["both"]}), "not both"),
        (json!({"link": ["a"], "emit": ["b"]}), "outputs_per_event"),
    ] {
        let keys = if words == "outputs_per_event" { json!(["x", "y"]) } else { json!(["x"]) };
        store.add("s", json!({"keys": keys, "out": out}));
        assert_says(store.fault("p"), &[words]);
        store.skip("p").unwrap();
    }
    assert_eq!(store.streams("").count(), 1);
}

#[test]
fn a_projection_never_reads_its_own_outputs() {
    let store = Fixture::new();
    store.link("s-links", "0@s-out");
    store.add("s", json!({}));
    store.deploy("p", &writer("s", json!({"link": ["s-index"], "emit": ["s-out"]}))).unwrap();
    store.link("s-links", "0@s-out");
    store.rebuild("p").unwrap();
    assert_eq!((store.seen("p"), store.stream("s-links").len()), (json!({"s": ["0@s"]}), 2));
}

#[test]
fn an_output_that_would_close_a_cycle_is_a_fault_that_names_it() {
    for output in ["link", "emit"] {
        let store = Fixture::new();
        for (name, to) in [("a", "b-in"), ("b", "c-in"), ("c", "a-in")] {
            store.deploy(name, &writer(name, json!({output: [to]}))).unwrap();
        }
        store.add("a-1", json!({}));
        assert_says(store.fault("c"), &["c -> a -> b -> c"]);
        store.deploy("c", &writer("c", json!({output: ["end"]}))).unwrap();
        assert_eq!(store.stream("end").len(), 1);
    }
}

#[test]
fn a_read_waits_for_outputs_that_have_never_been_made_before() {
    for [first, second] in [["link", "link"], ["link", "emit"], ["emit", "link"], ["emit", "emit"]]
    {
        let store = Fixture::new();
        store.deploy("a-last", &writer("two", json!({}))).unwrap();
        store.deploy("b-middle", &writer("one", json!({second: ["two"]}))).unwrap();
        store.deploy("c-first", &writer("in", json!({first: ["one"]}))).unwrap();
        for count in 1..=3 {
            store.add("in", json!({}));
            assert!(store.get("a-last", "two", Freshness::Stale).unwrap().as_of.stale);
            assert_eq!(store.states("a-last")["two"]["count"], count);
        }
    }
}

#[test]
fn a_faulted_writer_fails_only_the_reads_that_name_its_streams() {
    let store = Fixture::new();
    store.add("in", json!({}));
    store.deploy("p", &writer("in", json!({"link": ["index"], "emit": ["out"]}))).unwrap();
    for name in ["index", "out", "other"] {
        store.deploy(name, &writer(name, json!({}))).unwrap();
    }
    store.add("in", json!({"do": "error"}));
    for stream in ["index", "out"] {
        assert_says(
            store.texts(stream, Freshness::default()).unwrap_err(),
            &["projection p faulted"],
        );
        assert!(matches!(store.read(&of_stream(stream)), Err(Error::Faulted { .. })));
    }
    assert_eq!((store.states("other").len(), store.events().len()), (0, 3));
}

#[test]
fn a_slow_projection_that_has_never_had_outputs_fails_no_other_read() {
    let store = Fixture::new();
    for name in ["slow", "quick"] {
        store.deploy(name, &writer(name, json!({}))).unwrap();
    }
    store.add_all((0..20_000).map(|_| row("slow", json!({"do": "work", "n": 20_000_000}))));
    store.add("quick", json!({}));
    assert_eq!(store.states("quick").len(), 1);
    assert!(store.status("slow").unwrap().lag > 0);
}

#[test]
fn a_read_waits_for_what_a_stored_link_to_an_emitted_event_causes() {
    let store = Fixture::new();
    for revision in 0..3 {
        store.link("favourites", &format!("{revision}@one"));
    }
    store.deploy("a", &writer("favourites", json!({"emit": ["two"]}))).unwrap();
    store.deploy("z", &writer("in", json!({"emit": ["one"]}))).unwrap();
    for (count, stream) in [(1, "two"), (2, "two"), (3, "favourites")] {
        store.add("in", json!({}));
        assert_eq!(store.stream(stream).len(), count);
    }
}

#[test]
fn a_takeover_cannot_mix_links_with_what_the_old_version_has_yet_to_emit() {
    let store = Fixture::new();
    store.deploy("p", &writer("in", json!({"emit": ["out"]}))).unwrap();
    store.add("in", json!({}));
    store.deploy("p", &writer("in", json!({"link": ["out"]}))).unwrap();
    assert_eq!((store.stream("out"), store.events().len()), (vec!["0@in via 0@out".into()], 1));
}

#[test]
fn a_new_projections_links_can_cure_a_fault() {
    let store = Fixture::new();
    store.add_all([timed("late", 2, json!({"do": "not-first"})), timed("in", 1, json!({}))]);
    let define = json!({"from": {"streams": ["late", "index"]}, "key": "single", "order": "time"});
    store.deploy("p", &Guest::Batch.listing(define)).unwrap_err();
    store.deploy("linker", &writer("in", json!({"link": ["index"]}))).unwrap();
    assert_eq!(store.seen("p"), json!({"all": ["0@in via 0@index", "0@late"]}));
}

//! Nothing makes a projection emit twice for one input, or not at all for a new one.

use foldhost::{Deploy, Freshness, Revision};
use serde_json::{Value, json};

use crate::support::{Fixture, Guest, of_stream, row};

fn emitter(guest: Guest, bonus: u64) -> Vec<u8> {
    let define = json!({"from": {"categories": ["in"]}, "outputs": true});
    guest.with(json!({"define": define, "bonus": bonus, "always": {"emit": ["out"]}}))
}

/// The position of each emitted event's input.
fn causes(store: &Fixture) -> Vec<u64> {
    let data = |event: foldhost::Event| event.data.deserialize::<Value>().unwrap();
    store
        .read(&of_stream("out"))
        .unwrap()
        .map(|it| data(it.unwrap())["cause"].as_u64().unwrap())
        .collect()
}

fn lose_results(store: &mut Fixture) {
    store.close();
    std::fs::remove_file(store.file("results.db")).unwrap();
    store.restart(2);
}

#[test]
fn nothing_that_refolds_emits_again_or_loses_an_emit() {
    let refolds: [fn(&mut Fixture); 9] = [
        |store| store.restart(1),
        |store| _ = store.rebuild("p").unwrap(),
        |store| assert_eq!(store.verify("p").unwrap().different, 0),
        |store| {
            _ = store
                .texts("p", Freshness::At(store.info().unwrap().position, Freshness::USUAL_WAIT))
                .unwrap()
        },
        |store| _ = store.deploy("p", &emitter(Guest::Raw, 1)).unwrap(),
        |store| _ = store.delete("in-1", Some(Revision(0))).unwrap(),
        lose_results,
        |store| {
            store.remove("p").unwrap();
            store.deploy("p", &emitter(Guest::Plain, 2)).unwrap();
        },
        |store| _ = store.deploy("p", &emitter(Guest::Batch, 3)).unwrap(),
    ];
    let mut store = Fixture::new();
    store.add_all((0..300).map(|nth| row(format!("in-{}", nth % 7), json!({}))));
    store.deploy("p", &emitter(Guest::Batch, 0)).unwrap();
    assert_eq!(store.status("p").unwrap().lag, 0);
    let mut expected: Vec<_> = (1..=300).collect();
    for refold in refolds {
        store.add("in-1", json!({}));
        expected.push(store.info().unwrap().position.0);
        refold(&mut store);
        assert_eq!(causes(&store), expected);
    }
}

#[test]
fn an_emitted_event_has_its_inputs_time_and_compact_data() {
    let store = Fixture::new();
    store.add_all([
        json!({"stream": "in", "type": "T", "data": {}, "time": "2013-04-03T10:05:00Z"}),
    ]);
    store.deploy("p", &emitter(Guest::Raw, 0)).unwrap();
    assert_eq!(
        serde_json::to_string(&store.events()[1]).unwrap(),
        r#"{"position":2,"stream":"out","revision":0,"type":"Emitted","time":"2013-04-03T10:05:00Z","data":{"cause":1,"count":1,"key":"in"}}"#
    );
}

#[test]
fn input_that_emitted_nothing_has_been_handled_too() {
    let quiet = Guest::Batch.defined(json!({"from": {"categories": ["in"]}}));
    for is_removed in [false, true] {
        let store = Fixture::new();
        store.add("in", json!({}));
        store.deploy("p", &quiet).unwrap();
        if is_removed {
            store.remove("p").unwrap();
        }
        store.deploy("p", &emitter(Guest::Batch, 0)).unwrap();
        store.add("in", json!({}));
        assert_eq!(causes(&store), [2]);
    }
}

#[test]
fn emit_from_now_passes_over_the_history_for_good() {
    let mut store = Fixture::new();
    store.add("in", json!({}));
    store
        .deploy_with(
            "p",
            &emitter(Guest::Batch, 0),
            &Deploy { emit_from_now: true, ..Deploy::default() },
        )
        .unwrap();
    lose_results(&mut store);
    store.add("in", json!({}));
    assert_eq!((causes(&store), store.stored_count("p")), (vec![2], 2));
}

#[test]
fn a_fix_emits_from_the_fault_on_and_a_failed_version_emits_nothing() {
    let store = Fixture::new();
    store.add_all([json!({}), json!({"do": "error"}), json!({})].map(|data| row("in", data)));
    store.deploy("p", &emitter(Guest::Batch, 0)).unwrap_err();
    store
        .deploy_with(
            "p",
            &emitter(Guest::Batch, 1),
            &Deploy { emit_from_now: true, ..Deploy::default() },
        )
        .unwrap_err();
    assert_eq!(store.events().len(), 4);
    let define = json!({"from": {"categories": ["in"]}});
    store
        .deploy(
            "p",
            &Guest::Raw.with(json!({"define": define, "fixed": true, "always": {"emit": ["out"]}})),
        )
        .unwrap();
    assert_eq!(causes(&store), [1, 2, 3]);
}

#[test]
fn a_delete_that_changes_what_old_input_would_emit_emits_nothing() {
    let mut store = Fixture::new();
    let transaction =
        |kind, cents| json!({"stream": "account-1", "type": kind, "data": {"amount_cents": cents}});
    store.add_all([transaction("Credit", 100), transaction("Debit", 50)]);
    store.deploy("bank", &crate::support::built("examples/bank")).unwrap();
    store.delete("account-1", Some(Revision(0))).unwrap();
    lose_results(&mut store);
    assert_eq!(store.states("bank")["account-1"]["balance_cents"], -50);
    assert_eq!(store.stream("alerts").len(), 0);
}

#[test]
fn links_that_appear_behind_their_reader_are_new_input() {
    let store = Fixture::new();
    store.add("s", json!({}));
    store.add("in", json!({}));
    store.deploy("p", &emitter(Guest::Batch, 0)).unwrap();
    let linker = |bonus| {
        Guest::Raw.with(json!({"define": {"from": {"streams": ["s"]}}, "bonus": bonus, "always": {"link": ["in-linked"]}}))
    };
    for bonus in 0..2 {
        store.deploy("linker", &linker(bonus)).unwrap();
        assert_eq!(causes(&store), [2, 1]);
    }
}

#[test]
fn old_links_are_history_to_a_version_that_starts_to_read_them() {
    for is_removed in [false, true] {
        let store = Fixture::new();
        store.add("in", json!({}));
        let define = |stream| json!({"from": {"streams": [stream]}});
        store
            .deploy(
                "linker",
                &Guest::Raw.with(json!({"define": define("in"), "always": {"link": ["index"]}})),
            )
            .unwrap();
        store.deploy("p", &emitter(Guest::Batch, 0)).unwrap();
        if is_removed {
            store.remove("p").unwrap();
        }
        store
            .deploy(
                "p",
                &Guest::Raw.with(json!({"define": define("index"), "always": {"emit": ["out"]}})),
            )
            .unwrap();
        store.add("in", json!({}));
        assert_eq!(causes(&store), [1, 3]);
    }
}

#[test]
fn events_that_were_committed_and_not_yet_written_are_written_once() {
    let mut store = Fixture::new();
    store.deploy("p", &emitter(Guest::Batch, 0)).unwrap();
    // Each trigger stands for a crash: before the log has the events, and before they are forgotten.
    for (file, change) in [("events.db", "INSERT ON emitted"), ("results.db", "DELETE ON _emits")] {
        store.add("in", json!({}));
        let crash =
            format!("CREATE TRIGGER crash BEFORE {change} BEGIN SELECT raise(ABORT, 'crash'); END");
        store.sqlite(file).execute_batch(&crash).unwrap();
        store.texts("p", Freshness::default()).unwrap_err();
        store.sqlite(file).execute_batch("DROP TRIGGER crash").unwrap();
        store.restart(1);
        causes(&store);
    }
    assert_eq!(causes(&store), [1, 3]);
}

#[test]
fn writers_readers_and_takeovers_at_once_emit_once_for_each_event() {
    let store = Fixture::new();
    store.deploy("p", &emitter(Guest::Batch, 0)).unwrap();
    store.deploy("reader", &Guest::Batch.defined(json!({"from": {"streams": ["out"]}}))).unwrap();
    std::thread::scope(|scope| {
        for stream in ["in-1", "in-2", "in-3"] {
            let store = &store;
            scope.spawn(move || {
                for count in 1..=30 {
                    store.add(stream, json!({}));
                    assert!(store.states("reader")["out"]["count"].as_u64() >= Some(count));
                }
            });
        }
        for bonus in 1..4 {
            store.deploy("p", &emitter(Guest::Raw, bonus)).unwrap();
            store.rebuild("p").unwrap();
        }
    });
    let inputs = store.events().into_iter().filter(|event| event.stream != "out");
    assert_eq!(causes(&store), inputs.map(|event| event.position.0).collect::<Vec<_>>());
}

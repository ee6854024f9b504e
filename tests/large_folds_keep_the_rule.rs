//! The ways that only large folds take give what the plain way gives: sorting a round by key, copying all
//! stored states at once, and making indexes anew.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use fastrand::Rng;
use foldhost::{Freshness, Limit, Query};
use serde_json::{Value, json};

use crate::support::{Fixture, Guest, parsed, row, seed, timed, trail};

fn trails(states: BTreeMap<String, Value>) -> BTreeMap<String, u64> {
    states.into_iter().map(|(key, state)| (key, state["trail"].as_u64().unwrap())).collect()
}

#[test]
fn a_fold_over_large_states_keeps_each_order_and_stops_at_its_fault() {
    const FAULT: u64 = 30_000;
    let (store, mut random) = (Fixture::new(), Rng::with_seed(seed()));
    let (mut inputs, mut linked) = (BTreeMap::<String, Vec<u64>>::new(), Vec::new());
    store.add_all((1..=FAULT + 5000).map(|position| {
        let keys = [random.u16(..500), 500 + random.u16(..10)].map(|key| key.to_string());
        let keys = &keys[..1 + usize::from(position % 5 == 0)];
        let mut data = json!({"keys": keys, "do": "grow", "n": 20_000});
        if position == FAULT {
            data["do"] = json!("error");
        } else if position > 2000 {
            data["do"] = json!("");
        }
        if position % 100 == 0 && position != FAULT {
            data["out"] = json!({"link": ["picked"]});
            linked.extend(keys.iter().map(|_| position));
        }
        for key in keys.iter().filter(|_| position != FAULT) {
            inputs.entry(key.clone()).or_default().push(position);
        }
        row("s", data)
    }));
    let up_to = |last: u64| -> BTreeMap<_, _> {
        let trail = |all: &Vec<u64>| trail(all.iter().copied().filter(|&at| at <= last));
        inputs.iter().map(|(key, all)| (key.clone(), trail(all))).collect()
    };

    let definition = json!({"key": "computed", "outputs": true, "from": {"streams": ["s"]}});
    store.deploy("p", &Guest::Batch.defined(definition)).unwrap_err();
    assert_eq!(store.fault("p").position.0, FAULT);
    let stored = parsed(store.texts("p", Freshness::Stale).unwrap());
    assert_eq!(trails(stored), up_to(FAULT));

    store.skip("p").unwrap();
    store.rebuild("p").unwrap();
    assert_eq!(trails(store.states("p")), up_to(u64::MAX));
    let links = (0..).zip(linked).map(|(nth, at)| format!("{}@s via {nth}@picked", at - 1));
    assert_eq!(store.stream("picked"), links.collect::<Vec<_>>());
}

#[test]
fn a_backlog_on_many_stored_keys_folds_as_a_rebuild_does() {
    // The stored states fit in half of the usual memory, and not in half of the other.
    for (order, memory) in [("arrival", None), ("time", None), ("arrival", Some(8 << 20))] {
        let (store, mut random) = (Fixture::new(), Rng::with_seed(seed()));
        store.deploy("p", &Guest::Batch.defined(json!({"order": order}))).unwrap();
        store.set_limits(&Vec::from_iter(memory.map(|it| (Limit::MemoryBytes, it)))).unwrap();
        for (keys, seconds) in [(12_000, 100..200), (15_000, 190..300)] {
            store.add_all((0..30_000).map(|_| {
                let action = if random.u8(..10) == 0 { "remove" } else { "grow" };
                timed(
                    random.u32(..keys),
                    random.u64(seconds.clone()),
                    json!({"do": action, "n": 400}),
                )
            }));
            assert!(store.states("p").len() > 9000);
        }
        let followed = store.texts("p", Freshness::default()).unwrap();
        store.rebuild("p").unwrap();
        assert!(followed == store.texts("p", Freshness::default()).unwrap(), "{order}");
    }
}

#[test]
fn indexes_and_search_keep_up_with_commits_of_any_size() {
    let store = Fixture::new();
    store.deploy("p", &Guest::Raw.defined(json!({"index": ["n"], "search": ["word"]}))).unwrap();
    let mut expected = BTreeMap::new();
    for (keys, word) in [(0..22_000, "first"), (1000..23_000, "second"), (990..1010, "third")] {
        store.add_all(keys.map(|key| {
            expected.insert(format!("{key:05}"), word);
            row(format!("{key:05}"), json!({"do": "set", "state": {"word": word, "n": word.len()}}))
        }));
        let keys = |query: Query| {
            let mut keys = Vec::new();
            let each = |entry: foldhost::Entry| {
                keys.push(entry.key);
                ControlFlow::Continue(())
            };
            store.query("p", &query, Freshness::default(), each).unwrap();
            keys
        };
        let having = |is_it: &dyn Fn(&str) -> bool| -> Vec<_> {
            expected.iter().filter(|(_, word)| is_it(word)).map(|(key, _)| key.clone()).collect()
        };
        for word in ["first", "second", "third"] {
            let found = keys(Query { search: Some(word.into()), ..Query::default() });
            assert!(found == having(&|own| own == word), "{word}");
        }
        let found = keys(Query { filters: vec!["n=5".parse().unwrap()], ..Query::default() });
        assert!(found == having(&|word| word.len() == 5));
    }
    let indexes = "SELECT count(*) FROM sqlite_schema WHERE name = '_states_1_by_0'";
    assert_eq!(store.sqlite("results.db").query_row(indexes, [], |row| row.get(0)), Ok(1));
}

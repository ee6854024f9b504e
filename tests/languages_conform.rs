//! Every SDK gives the same results and faults, through both interfaces.
//!
//! Each guest under `guests/conformance` takes its keys from the event, acts on its `do`, and then counts it,
//! adds its `big`, keeps its `text` and adds to a double. The Rust one is the shortest account of that.

use std::ops::ControlFlow;

use foldhost::{Entry, Freshness, Limit, Query};
use serde_json::{Value, json};

use crate::support::{Fixture, assert_says, built_if_possible, of_stream, renamed};

const AWKWARD: &str = "é ß 日本語 🙂 \"quoted\" back\\slash <&> \u{0}\u{1}\t\n\u{2028}";

struct Subject {
    wasm: Vec<u8>,
    is_batched: bool,
    /// Holds the compiled module, which takes Python seconds to make.
    first: Fixture,
}

fn event(data: Value) -> Value {
    json!({"stream": "c-1", "type": "Do", "data": data})
}

fn on_k(action: &str, mut more: Value) -> Value {
    (more["keys"], more["do"]) = (json!(["k"]), json!(action));
    event(more)
}

impl Subject {
    fn new(wasm: Vec<u8>, is_batched: bool) -> Self {
        let first = Fixture::new();
        first.deploy("p", &wasm).unwrap();
        Self { wasm, is_batched, first }
    }

    fn store(&self) -> Fixture {
        let store = Fixture::new();
        std::fs::create_dir(store.file("compiled")).unwrap();
        for file in std::fs::read_dir(self.first.file("compiled")).unwrap().flatten() {
            std::fs::hard_link(file.path(), store.file("compiled").join(file.file_name())).unwrap();
        }
        store
    }

    fn deployed(&self) -> Fixture {
        let store = self.store();
        store.deploy("p", &self.wasm).unwrap();
        store
    }

    fn keys_and_removal(&self) {
        let store = self.deployed();
        let mut others = [(); 3].map(|()| event(json!({"keys": ["a"]})));
        others[0]["stream"] = json!("solo");
        others[1]["stream"] = json!("unread");
        others[2]["type"] = json!("Unread");
        store.add_all(others);
        store.add_all(
            [
                json!({"keys": ["a", "b", "a", "c"], "text": "needle", "unknown": [{"x": null}]}),
                json!({}),
                json!({"keys": ["b", "c", "never"], "do": "remove"}),
                json!({"keys": ["c"]}),
            ]
            .map(event),
        );
        let state = |count, text, ratio| json!({"count": count, "sum": 0, "text": text, "ratio": ratio, "last": ""});
        let expected = json!({"a": state(2, "needle", 0.1 + 0.1 / 2.0), "c": state(1, "", 0.1)});
        assert_eq!(json!(store.states("p")), expected);

        let mut found = Vec::new();
        let query = Query { search: Some("needle".into()), ..Query::default() };
        let each = |entry: Entry| {
            found.push(entry.key);
            ControlFlow::Continue(())
        };
        store.query("p", &query, Freshness::default(), each).unwrap();
        assert_eq!(found, ["a"]);
        let sql = "SELECT count FROM p WHERE key = 'a'";
        assert_eq!(store.sqlite("results.db").query_row(sql, [], |row| row.get(0)), Ok(2));
    }

    /// Each read saves the state, and the next one loads it.
    fn values_survive_being_saved(&self) {
        let store = self.deployed();
        let (mut sum, mut ratio) = (0, 0.0);
        for (count, big) in
            (1..).zip([(1 << 53) + 1, i64::MAX - (1 << 53) - 1, i64::MIN, 3, -i64::MAX])
        {
            let text = if count == 1 { AWKWARD } else { "" };
            store.add_all([event(json!({"keys": [AWKWARD], "big": big, "text": text}))]);
            (sum, ratio) = (sum + big, ratio + 0.1 / f64::from(count));
            let state =
                json!({"count": count, "sum": sum, "text": AWKWARD, "ratio": ratio, "last": ""});
            assert_eq!(json!(store.states("p")), json!({AWKWARD: state}));
        }
        let escaped = r#"{"stream":"c-1","type":"Do","data":{"k\u0065ys":["\u00e9"],"text":"\ud83d\ude42\/"}}"#;
        store.import_text(escaped, &Default::default()).unwrap();
        assert_eq!(store.states("p")["é"]["text"], "🙂/");
        assert_eq!(store.verify("p").unwrap().different, 0);
    }

    fn events_arrive_whole(&self) {
        let store = self.deployed();
        let data = json!({"keys": ["k"], "do": "describe"});
        let whole = json!({"stream": "é", "type": "Other", "time": "1969-12-31T23:59:59.999123Z",
                           "id": "id-é", "metadata": {"who": "ß", "more": [1]}, "data": data});
        store.add_all([event(json!({})), whole]);
        store.add_all([event(json!({}))]);
        store.link("c-1", "0@é");
        assert_eq!(store.states("p")["k"]["last"], "2|é|0|Other|-877|id-é|ß|c-1|2");
        store
            .add_all([json!({"stream": "solo", "type": "Do", "time": "2024-01-01", "data": data})]);
        assert_eq!(store.states("p")["k"]["last"], "5|solo|0|Do|1704067200000000||||");
    }

    fn outputs_come_in_order(&self) {
        let store = self.deployed();
        let order =
            json!({"keys": ["b", "a"], "do": "outputs", "text": AWKWARD, "big": i64::MIN, "n": 7});
        store.add_all([event(json!({"keys": ["a"]})), event(order)]);
        store.add_all([
            on_k("many-links", json!({"n": 1})),
            on_k("print", json!({"text": "said é"})),
        ]);
        let emitted: Vec<_> = (store.read(&of_stream("out")).unwrap().map(Result::unwrap))
            .map(|event| json!([event.kind, event.data, event.metadata]))
            .collect();
        let expected = ["a", "b"].map(|key| {
            let said = json!({"key": key, "text": AWKWARD, "big": i64::MIN});
            [json!(["Said", said, {"n": 7}]), json!(["Bare", {"key": key}, null])]
        });
        assert_eq!(emitted, expected.as_flattened());
        let links = ["1@c-1 via 0@seen", "1@c-1 via 1@seen", "2@c-1 via 2@seen"];
        assert_eq!(store.listed(&of_stream("seen")), links);
        assert_eq!(store.logs("p").unwrap(), "said é\n");
    }

    fn faults_say_why(&self) {
        let store = self.deployed();
        let limits =
            [(Limit::StateBytes, 10_000), (Limit::KeysPerEvent, 50), (Limit::OutputsPerEvent, 50)];
        store.set_limits(&limits).unwrap();
        let faults = [
            ("error", json!({"text": "é 🙂"}), "cannot fold: é 🙂", true),
            ("fail-keys", json!({"text": "é"}), "no keys: é", false),
            ("crash", json!({}), "crashed", true),
            ("nan", json!({}), "NaN", true),
            ("loop", json!({}), "cpu_ms", true),
            ("hog", json!({}), "memory_bytes", true),
            ("recurse", json!({}), "", true),
            ("grow", json!({"n": 10_000}), "state_bytes", true),
            ("many-keys", json!({"n": 51}), "keys_per_event", false),
            ("many-links", json!({"n": 51}), "outputs_per_event", true),
        ];
        for (done, (action, more, words, has_key)) in (1..).zip(faults) {
            store.add_all([on_k("", json!({})), on_k(action, more)]);
            let fault = store.fault("p");
            assert_eq!((fault.position.0, fault.key.is_some()), (2 * done, has_key), "{action}");
            assert_eq!(store.stored_count("p"), done, "{action}");
            let message = fault.message.to_lowercase();
            assert_says(&message, &[&words.to_lowercase()]);
            if action == "recurse" {
                assert!(message.contains("stack") || message.contains("recursion"), "{message}");
            }
            store.skip("p").unwrap();
        }
        store.add_all([on_k("many-keys", json!({"n": 50})), on_k("many-links", json!({"n": 50}))]);
        assert_eq!((store.states("p").len(), store.stream("seen").len()), (51, 50));
    }

    fn a_field_of_the_wrong_type_is_told(&self, words: &str) {
        let store = self.deployed();
        store.add_all([on_k("", json!({})), on_k("", json!({"big": "seven"}))]);
        let fault = store.fault("p");
        assert_eq!((fault.position.0, store.stored_count("p")), (2, 1));
        assert!(fault.message.contains(words) && !fault.message.contains("unreachable"), "{fault}");
    }

    /// The host replaces an instance that has taken half of the limit, which would restart its count.
    fn one_instance_lasts(&self, mebibytes: u64) {
        // The plain interface takes two calls for an event.
        let events = if self.is_batched { 1_000_000 } else { 500_000 };
        let mut store = self.store();
        store.set_limits(&[(Limit::MemoryBytes, mebibytes << 20)]).unwrap();
        let line = |key| {
            format!(
                "{}\n",
                event(json!({"keys": [format!("é{key}")], "text": "some text", "big": 1}))
            )
        };
        let lines: String = (0..50).map(line).collect();
        store.import_text(lines.repeat(events / 50), &Default::default()).unwrap();
        store.add_all([on_k("calls", json!({}))]);
        store.restart(1);
        store.deploy("p", &self.wasm).unwrap();
        let states = store.states("p");
        assert_eq!(states["k"]["last"], (events + 1).to_string());
        assert_eq!(states["é7"]["sum"], events / 50);
    }
}

/// `mebibytes` is a little over twice what an instance needs. `wrong_type` is what it says of text for a number.
fn conforms(language: &str, mebibytes: u64, wrong_type: &str) {
    let Some(wasm) = built_if_possible(&format!("tests/guests/conformance/{language}")) else {
        return;
    };
    let plain = renamed(wasm.clone(), "foldhost:batch/", "foldhost:other/");
    for (wasm, is_batched) in [(wasm, true), (plain, false)] {
        println!("batched: {is_batched}");
        let subject = Subject::new(wasm, is_batched);
        subject.keys_and_removal();
        subject.values_survive_being_saved();
        subject.events_arrive_whole();
        subject.outputs_come_in_order();
        subject.faults_say_why();
        subject.a_field_of_the_wrong_type_is_told(wrong_type);
        subject.one_instance_lasts(mebibytes);
    }
}

#[test]
fn rust() {
    conforms("rust", 8, r#""big": invalid type: string "seven""#);
}

#[test]
fn typescript() {
    conforms("ts", 8, "invalid BigInt literal");
}

#[test]
fn python() {
    conforms("python", 64, "`big` should be a whole number");
}

#[test]
fn go() {
    conforms("go", 48, "`big`: expected a whole number");
}

#[test]
fn c() {
    conforms("c", 8, "`big` must be a whole number");
}

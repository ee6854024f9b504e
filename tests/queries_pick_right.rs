//! Filters, sorting, search and SQL give what a plain look at every result would.

use std::cmp::Ordering;
use std::ops::ControlFlow;

use fastrand::Rng;
use foldhost::{ErrorKind, Freshness, Position, Query, Result};
use serde_json::{Value, json};

use crate::support::{Fixture, Guest, assert_says, row, timed};

impl Fixture {
    fn set(&self, key: &str, state: Value) {
        self.add(key, json!({"do": "set", "state": state}));
    }

    fn keys(&self, name: &str, query: &Query) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        self.query(name, query, Freshness::default(), |entry| {
            keys.push(entry.key);
            ControlFlow::Continue(())
        })?;
        Ok(keys)
    }

    fn found(&self, text: &str) -> Vec<String> {
        self.keys("p", &Query { search: Some(text.into()), ..Query::default() }).unwrap()
    }

    fn rows(&self, sql: &str, freshness: Freshness) -> Result<Value> {
        let mut rows = Vec::new();
        self.sql(sql, freshness, |row| {
            rows.push(json!(row));
            ControlFlow::Continue(())
        })?;
        Ok(rows.into())
    }
}

fn filtered(filter: &str) -> Query {
    Query { filters: vec![filter.parse().unwrap()], ..Query::default() }
}

fn passes(value: &Value, sign: &str, operand: &str) -> bool {
    let spelled: Option<Value> = serde_json::from_str(operand).ok();
    let text = spelled.as_ref().and_then(Value::as_str).unwrap_or(operand);
    let order = match (value, &spelled) {
        (Value::String(own), _) => Some(own.as_str().cmp(text)),
        (Value::Number(own), Some(Value::Number(other))) => {
            own.as_f64().partial_cmp(&other.as_f64())
        }
        (Value::Null | Value::Bool(_), Some(other))
            if sign.ends_with('=') && !sign.contains(['<', '>']) =>
        {
            (value == other).then_some(Ordering::Equal)
        }
        _ => None,
    };
    match sign {
        "!=" => order != Some(Ordering::Equal),
        _ => order.is_some_and(|order| sign.contains(["<", "=", ">"][(order as i8 + 1) as usize])),
    }
}

#[test]
fn a_filter_gives_the_same_with_an_index_without_one_and_in_the_model() {
    let (store, mut random) = (Fixture::new(), Rng::with_seed(5));
    let mixed = json!([0, 1, -3, 2.5, 10, "1", "10", "", "abc", "true", "null", true, false, null, [1], {"a": 1}]);
    store.add_all((0..400).map(|key| {
        let state = match mixed.get(random.usize(..17)) {
            Some(value) => json!({"in": {"mixed": value}, "number": random.i8(-5..15)}),
            None => json!("no object"),
        };
        row(key % 150, json!({"do": "set", "state": state}))
    }));
    store.deploy("indexed", &Guest::Raw.defined(json!({"index": ["in.mixed", "number"]}))).unwrap();
    store.deploy("scanned", &Guest::Raw.defined(json!({}))).unwrap();
    let states = store.states("scanned");
    let operands = [
        "0", "1", "2.5", "1e1", "-3", "\"1\"", "\"\"", "abc", "true", "false", "null", "\"null\"",
        "[1]",
    ];
    for (field, pointer) in [("in.mixed", "/in/mixed"), ("number", "/number")] {
        for (sign, operand) in ["=", "!=", "<", "<=", ">", ">="]
            .into_iter()
            .flat_map(|sign| operands.map(|it| (sign, it)))
        {
            let filter = format!("{field} {sign} {operand}");
            let value = |key: &str| states[key].pointer(pointer).unwrap_or(&Value::Null);
            let expected: Vec<_> =
                states.keys().filter(|key| passes(value(key), sign, operand)).cloned().collect();
            for name in ["indexed", "scanned"] {
                assert_eq!(
                    store.keys(name, &filtered(&filter)).unwrap(),
                    expected,
                    "{name}: {filter}"
                );
            }
        }
    }
}

#[test]
fn filters_prefix_order_and_limit_combine() {
    let store = Fixture::new();
    store.deploy("p", &Guest::Raw.defined(json!({"index": ["n"]}))).unwrap();
    for (key, n) in [
        ("a/1", 9),
        ("a/2", 100),
        ("a/3", 9),
        ("a/\u{10ffff}", 20),
        ("a/5", 1),
        ("a0", 50),
        ("b/1", 30),
    ] {
        store.set(key, json!({"n": n, "large": 9_007_199_254_740_992_u64 + n}));
    }
    let mut query =
        Query { prefix: "a/".into(), order_by: Some("n".parse().unwrap()), ..filtered("n>1") };
    assert_eq!(store.keys("p", &query).unwrap(), ["a/1", "a/3", "a/\u{10ffff}", "a/2"]);
    query.filters.push("n<100".parse().unwrap());
    (query.descending, query.limit) = (true, Some(2));
    assert_eq!(store.keys("p", &query).unwrap(), ["a/\u{10ffff}", "a/3"]);
    assert_eq!(store.keys("p", &filtered("large=9007199254740993")).unwrap(), ["a/5"]);
    for bad in ["n", "=1", "n=>1", "n<>1", "a..b=1", "n=\"open"] {
        assert!(bad.parse::<foldhost::Filter>().is_err(), "{bad}");
    }
}

#[test]
fn field_names_values_and_search_words_stay_text() {
    let store = Fixture::new();
    let fields = ["it's \"x\"", "a[0]", "\\", "'); DROP TABLE _builds; --", "key", "é*$"];
    store.deploy("p", &Guest::Raw.defined(json!({"index": fields, "search": fields}))).unwrap();
    for field in fields {
        store.set(field, json!({field: "' OR 1 --", "a": ["' OR 1 --"]}));
    }
    for field in fields {
        assert_eq!(store.keys("p", &filtered(&format!("{field}=' OR 1 --"))).unwrap(), [field]);
    }
    assert_eq!(store.found("OR").len(), fields.len());
    for operators in
        ["1 OR absent", "NOT absent", "o*", "text:1", "NEAR(1 or)", "\"", "-", "\" OR \"1 absent"]
    {
        assert_eq!(store.found(operators), [""; 0], "{operators}");
    }
    let sql = r#"SELECT key FROM p WHERE "state.key" NOTNULL OR "it's ""x""" NOTNULL ORDER BY 1"#;
    assert_eq!(
        store.rows(sql, Freshness::default()).unwrap(),
        json!([{"key": "it's \"x\""}, {"key": "key"}])
    );
}

#[test]
fn search_follows_changes_removals_late_events_and_rebuilds() {
    let store = Fixture::new();
    let definition = json!({"order": "time", "search": ["name", "more"]});
    store.deploy("p", &Guest::Raw.defined(definition)).unwrap();
    let set = |key, second, state| {
        store.add_all([timed(key, second, json!({"do": "set", "state": state}))])
    };
    set(
        "a",
        10,
        json!({"name": "Café Zürich", "more": {"tags": ["line\nbreak", 42]}, "other": "hidden"}),
    );
    set("b", 10, json!({"name": "Cafe Oslo"}));
    assert_eq!(
        [store.found("CAFE"), store.found("zurich café 42 break")],
        [vec!["a", "b"], vec!["a"]]
    );
    assert!(["hidden", "tags", "caf"].iter().all(|word| store.found(word).is_empty()));

    set("b", 20, json!({"name": "Bar Oslo"}));
    set("b", 5, json!({"name": "Late"}));
    set("a", 20, json!(null));
    set("c", 20, json!({"name": "Bar"}));
    for _ in 0..2 {
        assert_eq!([store.found("bar"), store.found("oslo")], [vec!["b", "c"], vec!["b"]]);
        assert!(["cafe", "late", "42"].iter().all(|word| store.found(word).is_empty()));
        store.rebuild("p").unwrap();
    }
    store.deploy("p", &Guest::Raw.defined(json!({}))).unwrap();
    let search = Query { search: Some("bar".into()), ..Query::default() };
    assert_says(store.keys("p", &search).unwrap_err(), &["no fields to search"]);
}

#[test]
fn words_end_at_signs_and_punctuation_and_keep_their_vowel_marks() {
    let store = Fixture::new();
    store.deploy("p", &Guest::Raw.defined(json!({"search": ["text"]}))).unwrap();
    store.set("a", json!({"text": "thanks🥰 100₽ ❤️John Smith कीमा cafe\u{301}"}));
    for words in ["thanks", "100", "Smith,John", "कीमा", "café"] {
        assert_eq!(store.found(words), ["a"], "{words}");
    }
    assert!(store.found("काम").is_empty());
}

#[test]
fn a_state_too_deep_for_sqlite_is_a_fault_at_its_event() {
    let store = Fixture::new();
    store.deploy("p", &Guest::Raw.defined(json!({"index": ["n"], "search": ["n"]}))).unwrap();
    for depth in [900, 901] {
        store.add("s", json!({"do": "verbatim", "state": "[".repeat(depth) + &"]".repeat(depth)}));
    }
    assert_says(store.fault("p"), &["position 2", "900 levels"]);
}

#[test]
fn sql_joins_events_and_projections_and_waits_only_for_those_that_it_reads() {
    let mut store = Fixture::new();
    store
        .deploy(
            "counts",
            &Guest::Raw.defined(json!({"index": ["count"], "from": {"streams": ["a", "b"]}})),
        )
        .unwrap();
    store.deploy("Broken", &Guest::Raw.defined(json!({}))).unwrap();
    store.add_all([
        row("a", json!({"n": 1})),
        row("a", json!({"n": 2})),
        row("b", json!({"n": 5})),
    ]);
    store.add("c", json!({"do": "error"}));
    let count = "SELECT count(*) AS n FROM COUNTS";
    assert_eq!(store.rows(count, Freshness::Stale).unwrap(), json!([{"n": 0}]));
    assert_eq!(store.rows(count, Freshness::default()).unwrap(), json!([{"n": 2}]));
    assert_eq!(
        store.rows("SELECT 1 FROM broken", Freshness::default()).unwrap_err().kind(),
        ErrorKind::Projection
    );

    store.close();
    std::fs::remove_file(store.file("results.db")).unwrap();
    store.restart(1);
    let join = "SELECT key, count, sum(data ->> 'n') AS n, key, x'00ff' AS blob
                FROM counts JOIN events ON stream = key GROUP BY key";
    assert_eq!(
        store.rows(join, Freshness::default()).unwrap(),
        json!([
            {"key": "a", "count": 2, "n": 3, "key:1": "a", "blob": "00ff"},
            {"key": "b", "count": 1, "n": 5, "key:1": "b", "blob": "00ff"},
        ])
    );
}

#[test]
fn sql_finds_the_events_that_the_view_in_the_file_has() {
    let (store, mut random) = (Fixture::new(), Rng::with_seed(4));
    store.add_all((0..600).map(|nth| {
        let stream = *random.choice(&["a", "A", "b-1", "5"]).unwrap();
        let mut row = timed(stream, random.u64(..100), json!({"n": nth, "é": "\t"}));
        row["type"] = json!(random.choice(["T", "t", "U"]));
        if nth % 7 == 0 {
            (row["id"], row["metadata"]) = (json!(format!("id {nth}")), json!([nth]));
        }
        row
    }));
    store.link("b-1", "3@a");
    store.delete("a", Some(foldhost::Revision(2))).unwrap();
    let conditions = [
        "TRUE",
        "position = 77",
        "position = '77'",
        "position > 76.5 AND position <= 300",
        "position BETWEEN -5 AND 9",
        "position < 0 OR position >= 601",
        "position IN (500, 3, 9999) AND stream > ''",
        "stream = 'a'",
        "stream = 'a' COLLATE NOCASE",
        "stream = 'a' AND stream = 'A'",
        "stream IN ('b-1', 'absent', '5') AND position > 100 AND position < 400",
        "stream IN (SELECT position FROM events)",
        "stream IN (SELECT 'A' COLLATE NOCASE)",
        "stream = 5 OR stream = NULL",
        "stream = (SELECT stream FROM events WHERE position = 9) AND position = 9",
        "stream = 'b-1' AND type = '$>'",
        "type = 't' AND position >= 64",
        "type IN ('U', 'T') AND revision = '4'",
        "position IN (SELECT one.position FROM events AS one JOIN events AS other USING (stream)
                      WHERE other.position = one.position + 1)",
    ];
    let (view, mut found) = (store.sqlite("events.db"), 0);
    for condition in conditions {
        for end in ["position", "position DESC", "position DESC LIMIT 3 OFFSET 1", "type, position"]
        {
            let sql = format!(
                "SELECT json_group_array(json_array(position, stream, revision, type, time, data || '', id, metadata || '')) AS rows
                 FROM (SELECT * FROM events WHERE {condition} ORDER BY {end})"
            );
            let expected: String = view.query_row(&sql, [], |row| row.get(0)).unwrap();
            found += usize::from(expected != "[]");
            assert_eq!(
                store.rows(&sql, Freshness::default()).unwrap()[0]["rows"],
                expected,
                "{sql}"
            );
        }
    }
    assert!(found > 3 * conditions.len(), "{found}");
}

#[test]
fn sql_sees_one_moment_of_the_log_once_emitters_have_caught_up() {
    let store = Fixture::new();
    let emitter = json!({"define": {"from": {"streams": ["s"]}}, "always": {"emit": ["out"]}});
    store.deploy("p", &Guest::Raw.with(emitter)).unwrap();
    store.add_all((0..500).map(|_| row("s", json!({"pad": "x".repeat(100)}))));
    let joined = "SELECT count(*) AS n FROM events JOIN (SELECT 'out' AS stream) USING (stream)";
    assert_eq!(store.rows(joined, Freshness::default()).unwrap(), json!([{"n": 500}]));

    let mut rows = 0;
    let twice = "SELECT 1 FROM events WHERE stream = 's' UNION ALL SELECT 1 FROM events WHERE position <= 500";
    let delete_meanwhile = |_: foldhost::SqlRow<'_>| {
        if rows == 0 {
            store.delete("s", None).unwrap();
        }
        rows += 1;
        ControlFlow::Continue(())
    };
    store.sql(twice, Freshness::Stale, delete_meanwhile).unwrap();
    assert_eq!(rows, 1000);
}

#[test]
fn one_result_at_a_position_lacks_what_another_keys_fault_skips() {
    let store = Fixture::new();
    let module = Guest::Batch.defined(json!({"from": {"streams": ["a", "b"]}}));
    store
        .deploy_with("p", &module, &foldhost::Deploy { skip_faults: true, ..Default::default() })
        .unwrap();
    store.add("b", json!({}));
    store.link("b", "0@a");
    store.add("a", json!({"do": "error", "only": "a"}));
    let then = store.get("p", "b", Freshness::At(Position(3), Freshness::USUAL_WAIT)).unwrap();
    assert_eq!(then.state, store.get("p", "b", Freshness::default()).unwrap().state);
}

#[test]
fn sql_can_only_read() {
    let store = Fixture::new();
    store.add("s", json!({}));
    let copy = store.file("copy.db").display().to_string();
    let refused = [
        "DELETE FROM _builds",
        "DELETE FROM events",
        "SELECT * FROM modules",
        "DROP VIEW events",
        "PRAGMA user_version = 9",
        "CREATE TEMP TABLE t (x)",
        "BEGIN",
        "SELECT 1; DELETE FROM _builds",
        "SELECT load_extension('absent')",
        "SELEC 1",
        r#"SELECT "mistyped" FROM events"#,
        "SELECT * FROM absent",
        "",
        "SELECT ?",
        &format!("ATTACH '{copy}' AS copy"),
        &format!("VACUUM INTO '{copy}'"),
    ];
    for sql in refused {
        assert_eq!(
            store.rows(sql, Freshness::default()).unwrap_err().kind(),
            ErrorKind::Input,
            "{sql}"
        );
    }
    assert!(store.events().len() == 1 && !store.file("copy.db").exists());
}

#[test]
fn results_at_a_position_are_those_that_were_stored_then() {
    let (store, mut random) = (Fixture::new(), Rng::with_seed(9));
    store.deploy("p", &Guest::Batch.defined(json!({"order": "time"}))).unwrap();
    let at = |position| store.texts("p", Freshness::At(position, Freshness::USUAL_WAIT));
    let mut history = Vec::new();
    for _ in 0..6 {
        history.push((
            store.info().unwrap().position,
            store.texts("p", Freshness::default()).unwrap(),
        ));
        store.add_all(
            (0..random.usize(1..300)).map(|_| timed(random.u8(..20), random.u64(..100), json!({}))),
        );
    }
    store.add("bad", json!({"do": "error"}));
    let (stored, head) = (store.status("p").unwrap(), store.info().unwrap().position);
    for (position, states) in history {
        for key in ["3", "19", "absent"] {
            let alone =
                store.get("p", key, Freshness::At(position, Freshness::USUAL_WAIT)).unwrap();
            assert_eq!(alone.state.map(String::from).as_ref(), states.get(key));
        }
        assert_eq!(at(position).unwrap(), states);
    }
    assert_eq!(at(head).unwrap_err().kind(), ErrorKind::Projection);
    assert_says(at(Position(head.0 + 1)).unwrap_err(), &["only as far as"]);
    assert_eq!(store.status("p").unwrap(), stored);
}

#[test]
fn verify_finds_damaged_results_and_an_impure_fold() {
    let mut store = Fixture::new();
    store.deploy("p", &Guest::Batch.defined(json!({}))).unwrap();
    store.add_all((0..50).map(|key| row(key, json!({}))));
    let verified = store.verify("p").unwrap();
    assert_eq!((verified.position.0, verified.keys, verified.different), (50, 50, 0));

    let damage = "UPDATE _states_1 SET state = '0' WHERE key = '1'; UPDATE _states_1 SET key = 'moved' WHERE key = '2'";
    store.sqlite("results.db").execute_batch(damage).unwrap();
    let found = store.verify("p").unwrap().differences;
    let found: Vec<_> = found
        .iter()
        .map(|it| (it.key.as_str(), it.stored.is_some(), it.refolded.is_some()))
        .collect();
    assert_eq!(found, [("1", true, true), ("moved", true, false), ("2", false, true)]);

    store.rebuild("p").unwrap();
    for _ in 0..2 {
        store.add("7", json!({"do": "impure"}));
        store.states("p");
        store.restart(2);
    }
    assert_eq!(store.verify("p").unwrap().different, 1);
    assert_eq!(store.command(&["verify", "p"]).output().unwrap().status.code(), Some(1));
}

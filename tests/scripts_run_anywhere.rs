//! JavaScript and TypeScript need no toolchain, keep the one rule, and say where they went wrong.

use std::collections::BTreeMap;
use std::process::Command;

use foldhost::{Deploy, Deployed, ErrorKind, Freshness, Import, Result};
use serde_json::{Value, json};

use crate::served::Served;
use crate::support::{Fixture, assert_says, in_repository, leave_out, row, timed};

impl Fixture {
    fn script(&self, file_name: &str, text: impl AsRef<[u8]>) -> Result<Deployed> {
        self.deploy_file("p", file_name, text.as_ref(), &Deploy::default())
    }

    /// Swaps the projection for another, without compiling the engine again.
    fn only(&self, fields: &str) -> Result<BTreeMap<String, String>> {
        _ = self.remove("p");
        self.script(
            "p.js",
            format!("const shared = {{ list: [] }};\nexport default {{ {fields} }}"),
        )?;
        self.texts("p", Freshness::default())
    }

    fn state_of(&self, fields: &str) -> String {
        self.only(fields).unwrap_or_else(|error| panic!("{fields}: {error}"))["a"].clone()
    }
}

#[test]
fn a_state_is_the_same_however_often_it_is_saved() {
    let folds = [
        // Two fields that hold one object.
        ("s.list ??= [s.first = { n: 0 }]; s.first.n++", r#"{"first":{"n":3},"list":[{"n":1}]}"#),
        (
            "s.a ??= { in: { n: 0 } }; s.b ??= [[s.a.in]]; s.b[0][0].n++",
            r#"{"a":{"in":{"n":1}},"b":[[{"n":3}]]}"#,
        ),
        // An object that other keys get too.
        (
            "if (s.own) s.own.list.push(e.revision); else s.own = shared",
            r#"{"own":{"list":[1,2]}}"#,
        ),
        ("s.x = e.revision ? 1 : undefined; s.y = 2", r#"{"y":2,"x":1}"#),
        (
            "(s.list ??= []).push({ gone: undefined, had: s.list.some((it) => 'gone' in it) })",
            r#"{"list":[{"had":false},{"had":false},{"had":false}]}"#,
        ),
        ("s.was = typeof s.n; s.n = 5n", r#"{"was":"number","n":5}"#),
        ("s.was = typeof s.n; s.n = 2n ** 40n", r#"{"was":"number","n":1099511627776}"#),
        ("s.was = typeof s.n; s.n = 2n ** 64n", r#"{"was":"bigint","n":18446744073709551616}"#),
        ("s.was = typeof s.n; s.n = 2 ** 60", r#"{"was":"number","n":1.152921504606847e+18}"#),
        ("s.was = 1 / s.n < 0; s.n = -0", r#"{"was":true,"n":-0.0}"#),
        ("s.in ??= Object.freeze({ n: 0 }); if (e.revision) s.in.n++", r#"{"in":{"n":2}}"#),
        (
            "s.in ??= { get n() { return e.revision + Math.min(Date.now(), 0) } }",
            r#"{"in":{"n":0}}"#,
        ),
        (
            "s.had = 'index' in (s.match ?? {}); s.match = /b/.exec('ab')",
            r#"{"had":false,"match":["b"]}"#,
        ),
        ("s[3 - e.revision] = 1; s.z = 1; delete s[3]", r#"{"1":1,"2":1,"z":1}"#),
        ("s.half = (s.half ?? '') + '\\ud83d'", r#"{"half":"\ud83d\ud83d\ud83d"}"#),
        ("s.n = s[Symbol.for('c')] = (s[Symbol.for('c')] ?? 0) + 1", r#"{"n":1}"#),
        ("return (typeof s === 'number' ? s : 0) + 1", "3"),
    ];
    let (at_once, singly) = (Fixture::new(), Fixture::new());
    at_once.add_all(["b", "a", "b", "a", "a"].map(|stream| row(stream, json!({}))));
    let scripts = folds.map(|(body, _)| format!("fold(s, e) {{ {body} }}"));
    for (nth, script) in scripts.iter().enumerate() {
        let text = format!("const shared = {{ list: [] }}; export default {{ {script} }}");
        singly
            .deploy_file(&format!("p{nth}"), "p.js", text.as_bytes(), &Deploy::default())
            .unwrap();
    }
    for _ in 0..3 {
        singly.add("a", json!({}));
        (0..folds.len())
            .for_each(|nth| _ = singly.texts(&format!("p{nth}"), Freshness::default()).unwrap());
    }
    for (nth, (script, (_, expected))) in scripts.iter().zip(folds).enumerate() {
        assert_eq!(at_once.state_of(script), expected, "{script}");
        let saved = singly.texts(&format!("p{nth}"), Freshness::default()).unwrap();
        assert_eq!(saved["a"], expected, "{script}");
    }

    let constant = "init: () => shared, fold(s, e) { s.list.push(e.stream) }";
    assert_eq!(at_once.state_of(constant), r#"{"list":["a","a","a"]}"#);
    let big = "init: () => ({ in: { sum: 0n } }), fold(s) { s.in.sum += 2n ** 52n }";
    assert_eq!(at_once.state_of(big), r#"{"in":{"sum":13510798882111488}}"#);
    let by_key = "init: (key) => ({ sum: BigInt(key[0].length) }), fold(s) { s.sum += 1n }";
    assert_eq!(at_once.state_of(by_key), r#"{"sum":4}"#);
    let both = "key: () => ['a', 'b'], fold(s, e) { s.n = e.data.n = (e.data.n ?? 0) + 1 }";
    assert!(at_once.only(both).unwrap().values().all(|state| state == r#"{"n":1}"#));
}

#[test]
fn what_json_would_change_is_a_fault_that_names_the_field() {
    let store = Fixture::new();
    store.add_all([(); 3].map(|()| row("a", json!({}))));
    for (value, words) in [
        ("NaN", "state.items[0].bad is NaN"),
        ("-1 / 0", "bad is -Infinity"),
        ("new Map()", "bad is a Map"),
        ("new Set()", "bad is a Set"),
        ("new Date()", "bad is a Date"),
        ("new (class Money {})()", "bad is a Money"),
        ("Object.create(null)", "bad is an object without a prototype"),
        ("() => 1", "bad is a function"),
        ("{ 'a b': [1, undefined] }", r#"bad["a b"][1] is undefined"#),
        ("new Array(2)", "bad[0] is undefined"),
        ("s", "bad contains itself"),
        ("Array(2000).fill().reduce((inner) => [inner], [])", "nests more than 900 levels"),
    ] {
        // The third event would mend it.
        let fold =
            format!("fold(s, e) {{ s.items = [{{ bad: e.revision === 1 ? {value} : 0 }}] }}");
        assert_says(store.only(&fold).unwrap_err(), &["position 2", words]);
    }
    assert_says(store.only("async fold() {}").unwrap_err(), &["state is a Promise"]);
    let emit = "fold(s, e, out) { out.emit('o', 'T', { at: new Date() }) }";
    assert_says(store.only(emit).unwrap_err(), &["the emitted data.at is a Date", "p.js:2"]);
}

#[test]
fn events_arrive_parsed_and_time_is_the_events() {
    let store = Fixture::new();
    let data = r#"{"safe":9007199254740991,"big":-9007199254740992,"huge":123456789012345678901234567890,"float":1.5e300,"zero":-0.0,"__proto__":{"Ã©":[],"é":[{},[null,true]]},"twice":1,"twice":"\n","":false}"#;
    let line = format!(
        r#"{{"stream":"a","type":"T","time":"2024-02-03T04:05:06.789123Z","data":{data}}}"#
    );
    store.import_text(line, &Import::default()).unwrap();
    let kinds = "fold: (s, e) => Object.values(e.data).map((value) => typeof value).join()";
    assert_eq!(
        store.state_of(kinds),
        r#""number,bigint,bigint,number,number,object,string,boolean""#
    );
    let respelt = data.replace(r#""twice":1,"#, "").replace("e300", "e+300");
    assert_eq!(store.state_of("fold: (s, e) => e.data"), respelt);
    assert_eq!(
        store.state_of("fold: (s, e) => ({ ...e, data: [Date.now(), new Date().toISOString()] })"),
        r#"{"position":1,"stream":"a","revision":0,"type":"T","time":"2024-02-03T04:05:06.789123Z","data":[1706933106789,"2024-02-03T04:05:06.789Z"]}"#
    );
}

#[test]
fn objects_of_many_shapes_are_read_right() {
    let mut random = fastrand::Rng::with_seed(crate::support::seed());
    fn value(random: &mut fastrand::Rng, depth: u32) -> Value {
        let size = if random.u8(..) == 0 { 40 } else { random.usize(..5) };
        match random.u8(..if depth == 0 { 3 } else { 6 }) {
            0 => json!(random.i64(..) >> random.u8(..64)),
            1 => json!(random.char('\0'..'\u{300}').to_string()),
            2 => json!(random.f64() + 0.5),
            3 => (0..size).map(|_| value(random, depth - 1)).collect(),
            _ => (0..size)
                .map(|_| (format!("{:x}", random.u16(..600)), value(random, depth - 1)))
                .collect(),
        }
    }
    let store = Fixture::new();
    let all: BTreeMap<_, _> =
        (0..3000).map(|nth| (nth.to_string(), json!([value(&mut random, 3)]))).collect();
    store.add_all(all.iter().map(|(stream, data)| row(stream, data.clone())));
    store.only("fold: (s, e) => e.data").unwrap();
    assert_eq!(store.states("p"), all);
}

#[test]
fn random_numbers_depend_on_the_event_and_key_alone() {
    let store = Fixture::new();
    store
        .script(
            "p.js",
            "export default { init: () => [], fold: (s) => [...s, Math.random(), Math.random()] }",
        )
        .unwrap();
    for stream in ["a", "b", "a"] {
        store.add(stream, json!({}));
        store.states("p");
    }
    let mut drawn: Vec<f64> = store
        .states("p")
        .into_values()
        .flat_map(|it| serde_json::from_value::<Vec<f64>>(it).unwrap())
        .collect();
    drawn.sort_by(f64::total_cmp);
    drawn.dedup();
    assert!(drawn.len() == 6 && drawn[0] >= 0.0 && drawn[5] < 1.0, "{drawn:?}");
    assert_eq!(store.verify("p").unwrap().different, 0);
}

#[test]
fn errors_give_the_authors_file_and_line() {
    let store = Fixture::new();
    store.add("a", json!({}));
    let typed = "interface Unused {\n  a: 1;\n}\nenum Kind { One = 1 }\n\nfunction price(e: any): number {\n  return e.data.item.price * Kind.One;\n}\nexport default { fold: (s: {}, e: unknown) => ({ n: price(e) }) };\n";
    let message = store.script("cart.ts", typed).unwrap_err().to_string();
    assert_says(&message, &["TypeError", "'price'", "at price (cart.ts:7:", "at fold (cart.ts:9:"]);
    assert!(!message.contains("<foldhost>"), "{message}");

    for (file_name, text, words) in [
        ("a.js", "export default {\n  fold(s) { s.a = ; }\n}", &["SyntaxError", "a.js:2:"][..]),
        ("a.ts", "type A = 1;\r\n\r\nlet é: = 2", &["SyntaxError", "a.ts:3:8"]),
        ("a.js", "\nthrow new Error('early');\nexport default {}", &["Error: early", "a.js:2:"]),
        ("a.js", "import x from 'left-pad'; export default {}", &["left-pad", "esbuild"]),
        ("a.js", "module.exports = { fold() {} }", &["CommonJS"]),
        ("a.js", "export const fold = () => {}", &["export default"]),
        ("a.js", "", &["export default"]),
        ("a.js", "var x = 010;\nfromAll().when({ A() {} B() {} })", &["a.js:2:"]),
        ("a.js", "export default { form: {}, fold() {} }", &["no field `form`"]),
        (
            "a.js",
            "export default { from: { category: ['a'] }, fold() {} }",
            &["unknown field `category`"],
        ),
        ("a.js", "export default { key: 'computed', fold() {} }", &["`key` must be"]),
        ("a.js", "await new Promise(() => {}); export default {}", &["never comes"]),
        ("a.js", "for (;;); export default {}", &["cpu_ms"]),
        ("a.txt", "export default { fold() {} }", &[".js or .ts"]),
    ] {
        let error = store.script(file_name, text).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input, "{text}");
        assert_says(error, words);
    }
    for (fields, words) in [
        ("key: (e) => e.data.absent, fold() {}", "return null for no key"),
        ("key: () => [{}], fold() {}", "a key must be text"),
        ("fold(s) { Promise.resolve().then(() => s.n = 1) }", "cannot await"),
        ("fold(s, e) { [1].forEach(async () => e.absent.field) }", "'field'"),
        ("fold() { throw { code: 7 } }", r#"{"code":7}"#),
        ("fold(s, e) { arguments[2].link('l') }", "`outputs`"),
    ] {
        assert_says(store.only(fields).unwrap_err(), &["position 1", words]);
    }
}

#[test]
fn a_script_reads_the_same_however_it_was_saved() {
    let store = Fixture::new();
    store.add("a", json!({}));
    let text = "\u{feff}// é\r\nexport default {\r\n  fold: () => 'é',\r\n}";
    let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file_name in ["p.js", "P.TS"] {
        let versions =
            [text.as_bytes(), &wide].map(|it| store.script(file_name, it).unwrap().version);
        assert_eq!((versions[0], &store.states("p")["a"]), (versions[1], &json!("é")));
        for bytes in [&b"export default { fold: () => '\xe9' }"[..], &wide[2..]] {
            assert_says(store.script(file_name, bytes).unwrap_err(), &["not UTF-8"]);
        }
    }
}

#[test]
fn scripts_share_one_compiled_engine_and_outlast_a_restart() {
    let mut store = Fixture::new();
    for name in ["one", "two"] {
        let text = format!("export default {{ fold: () => '{name}' }}");
        store.deploy_file(name, "p.js", text.as_bytes(), &Deploy::default()).unwrap();
    }
    store.remove("one").unwrap();
    assert_eq!(std::fs::read_dir(store.file("compiled")).unwrap().count(), 1);
    store.restart(2);
    store.add("a", json!({}));
    assert_eq!(store.states("two")["a"], "two");
}

#[test]
fn readers_see_only_the_field_that_is_shown() {
    let mut store = Fixture::new();
    let script = "export default { order: 'time', shows: 'seen', search: ['word'], init: () => ({ words: [] }),
        fold(s, e) { s.words.push(e.data); s.seen = s.words.length % 2 ? { word: s.words[0] } : null } }";
    store.script("p.js", script).unwrap();
    let total = "export default { from: { results: ['p'] }, key: 'single', fold: (s, e) => ({ ...s, [e.stream]: e.data.word }) }";
    store.deploy_file("total", "t.js", total.as_bytes(), &Deploy::default()).unwrap();
    let mut after = |rows: Vec<Value>| {
        store.add_all(rows);
        store.restart(2);
        json!([store.states("p"), store.states("total")])
    };
    let shown = |word: &str| json!([{"a": {"word": word}}, {"all": {"a": word}}]);
    assert_eq!(after(vec![timed("a", 5, json!("middle"))]), shown("middle"));
    assert_eq!(after(vec![timed("a", 6, json!("erasable"))]), json!([{}, {}]));
    assert_eq!(
        after(vec![timed("a", 1, json!("late")), timed("b", 1, json!(1)), timed("b", 2, json!(2))]),
        shown("late")
    );
    assert_eq!(store.status("p").unwrap().keys, 1);
    store.delete("a", Some(foldhost::Revision(1))).unwrap();
    assert!(store.states("p").is_empty() && store.files_with("erasable").is_empty());
    store.delete("a", Some(foldhost::Revision(2))).unwrap();
    assert_eq!(json!([store.states("p"), store.states("total")]), shown("middle"));
    assert_eq!(store.verify("p").unwrap().different, 0);
}

#[test]
fn a_server_takes_scripts_and_survives_one_that_nests_without_end() {
    let server = Served::new();
    server.ok("POST streams/a", r#"{"events":[{"type":"T","data":2}]}"#);
    let bearer = format!("Bearer {}", server.admin);
    let put = |kind, text: &str| {
        let headers = [("authorization", bearer.as_str()), ("content-type", kind)];
        let response = server.send("PUT projections/p", &headers, text).unwrap();
        (response.status().as_u16(), response.into_body().read_to_string().unwrap())
    };
    for (kind, text, state) in [
        ("text/javascript; charset=utf-8", "export default { fold: (s, e) => e.data + 1 }", 3),
        ("text/typescript", "export default { fold: (s: {}, e: any): number => e.data * 2 }", 4),
    ] {
        assert_eq!(put(kind, text).0, 200);
        assert_eq!(server.get("projections/p/results/a")["state"], state);
        let (status, problem) = put(kind, &"[".repeat(3_000_000));
        assert_eq!(status, 400, "{problem}");
    }
    assert_says(put("text/typescript", "\nlet a: = 1").1, &["p.ts:2:"]);
    assert_says(put("text/plain", "export default {}").1, &["text/javascript"]);
    assert_eq!(server.get("projections/p/results/a")["state"], 4);
}

#[test]
fn a_projects_imports_are_bundled_by_its_esbuild() {
    let tools = in_repository(".ci/node_modules");
    if !Command::new(tools.join(".bin/esbuild"))
        .arg("--version")
        .output()
        .is_ok_and(|it| it.status.success())
    {
        return leave_out("bundling", "esbuild is not installed; `npm ci --prefix .ci`");
    }
    let (store, project) = (Fixture::new(), tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink(tools, project.path().join("node_modules")).unwrap();
    let sum = "import Big from 'big.js';\n\nexport function add(sum: string, more: string) {\n  return new Big(sum).plus(more).toString();\n}\n";
    let main = "import { add } from './sum';\nexport default { init: () => '0', fold: (sum: string, e: any) => add(sum, e.data) };";
    std::fs::write(project.path().join("sum.ts"), sum).unwrap();
    std::fs::write(project.path().join("projection.ts"), main).unwrap();
    store.add_all(["0.1", "0.2"].map(|amount| row("a", json!(amount))));
    store.deploy_path("p", project.path()).unwrap();
    assert_eq!(store.states("p")["a"], "0.3");
    store.add("a", json!("much"));
    assert_says(store.fault("p").message, &["Invalid number", "sum.ts:4:", "projection.ts:2:"]);
}

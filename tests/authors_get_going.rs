//! `new`, `build`, `test` and `deploy`, as an author runs them in an empty folder.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Fixture, assert_says, in_repository, leave_out};

struct Author {
    store: Fixture,
    folder: TempDir,
}

impl Author {
    fn new() -> Self {
        Self { store: Fixture::new(), folder: tempfile::tempdir().unwrap() }
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.store.command(&line.split(' ').collect::<Vec<_>>());
        // The dependencies are then built once, and not for each run of the tests.
        command.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("new"));
        command.current_dir(&self.folder);
        command
    }

    /// The exit code, and all that it printed.
    fn run(&self, line: &str) -> (i32, String) {
        let output = self.command(line).output().unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    }

    #[track_caller]
    fn says(&self, line: &str, code: i32, words: &[&str]) {
        let (exit, text) = self.run(line);
        assert_eq!(exit, code, "{line}: {text}");
        assert_says(text, words);
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        let output = self.command(&format!("{line} --json")).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.folder.path().join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap()
    }
}

fn goes_from_nothing_to_deployed(language: &str) {
    let author = Author::new();
    let source = author.json(&format!("new mine --lang {language}"))["source"].take();
    author.says("new mine --lang js", 1, &["not empty"]);
    let (code, text) = author.run("test mine");
    if code != 0 && text.contains("is not installed") {
        return leave_out(&format!("a new {language} project"), &text);
    }
    assert_says(text, &["5 events gave 2 results, as expected"]);
    author.json("import mine/events.ndjson");
    assert_eq!(author.json("deploy balances mine")["changed"], 2);
    assert_eq!(author.json("get balances account-1")["state"], json!({"balance_cents": 380}));

    let built = author.json("build mine")["component"].take();
    let again = author.json(&format!("deploy balances {}", built.as_str().unwrap()));
    assert_eq!(again["version"], 1, "the same sources give the same module");
    let source = source.as_str().unwrap();
    author.write(source, author.read(source).replace("\"account\"", "\"other\""));
    let changed = author.json("build mine")["component"].take();
    let module = std::fs::read(changed.as_str().unwrap()).unwrap();
    let digests = "SELECT count(*) FROM modules WHERE wasm = ?";
    assert_eq!(
        author.store.sqlite("events.db").query_row(digests, [module], |row| row.get(0)),
        Ok(0)
    );
}

#[test]
fn in_rust() {
    goes_from_nothing_to_deployed("rust");
}

#[test]
fn in_javascript() {
    goes_from_nothing_to_deployed("js");
}

#[test]
fn in_typescript() {
    goes_from_nothing_to_deployed("ts");
}

#[test]
fn in_python() {
    goes_from_nothing_to_deployed("python");
}

#[test]
fn in_go() {
    goes_from_nothing_to_deployed("go");
}

#[test]
fn in_c() {
    goes_from_nothing_to_deployed("c");
}

#[test]
fn a_missing_compiler_is_named_with_the_way_to_install_it() {
    let author = Author::new();
    for (language, install) in [
        ("rust", "rustup"),
        ("python", "pip install componentize-py"),
        ("go", "install go"),
        ("c", "apt install clang"),
        ("ts", ""),
    ] {
        author.json(&format!("new {language} --lang {language}"));
        let mut build = author.command(&format!("build {language}"));
        let output = build.env("PATH", "/nowhere").env_remove("WASI_SDK_PATH").output().unwrap();
        assert_eq!(output.status.success(), install.is_empty(), "{language}");
        assert_says(String::from_utf8(output.stderr).unwrap(), &[install]);
    }
}

#[test]
fn a_test_shows_each_field_that_differs() {
    let author = Author::new();
    author.write("events.ndjson", r#"{"stream":"a","type":"T","data":9007199254740993}"#);
    author.write(
        "p.js",
        "export default { fold(s, e, out) { out.link('l'); out.emit('o', 'T', 1); return { at: e.time, in: [1, 'é', e.data] } } }",
    );
    author.says("test p.js", 0, &["2000-01-01T00:00:00Z", "--update"]);
    author.says("test p.js --update", 0, &["1 event gave 1 result and 2 outputs"]);
    let saved = author.read("expected.ndjson");
    assert_eq!(
        saved.lines().collect::<Vec<_>>(),
        [
            r#"{"key":"a","state":{"at":"2000-01-01T00:00:00Z","in":[1,"é",9007199254740993]}}"#,
            r#"{"emit":"o","type":"T","data":1}"#,
            r#"{"link":"l","to":"0@a"}"#
        ]
    );
    let wrong =
        saved.replace("993", "992").replace("0@a", "1@a").replace(r#""data":1"#, r#""data":2"#);
    author.write("wrong", wrong + r#"{"key":"b","state":{}}"#);
    let fields = [
        "key \"a\", in[2]\n  expected  9007199254740992\n  got       9007199254740993\n",
        "key \"b\"\n  expected  {}\n  got       nothing\n",
        "emitted event 1, data\n",
        "links in \"l\", [0]\n",
    ];
    author.says("test p.js --expect wrong", 1, &fields);

    let by_hand = "\u{feff}{\r\n \"state\": {\"in\": [1.0, \"\\u00e9\", 9007199254740993],\r\n \"at\": \"2000-01-01T00:00:00Z\"}, \"key\": \"a\"\r\n}";
    author.write("by-hand", by_hand.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    author.says("test p.js --expect by-hand", 0, &["lists no outputs"]);
    author.write("bad", "\n{\"a\": {}}");
    author.says("test p.js --expect bad", 1, &["bad:", "line 2", "--update"]);
    for bad in [r#"{"key":"a","data":1}"#, r#"[{"key":"a","state":1}]"#] {
        author.write("bad", bad);
        author.says("test p.js --expect bad", 1, &["each value must be"]);
    }
    author.write("other.ndjson", r#"{"stream":"b","type":"T","data":1}"#);
    author.says("test p.js --events other.ndjson --update", 0, &["other.expected.ndjson"]);
    author.write("projection.js", "export default {\n fold( }");
    author.says("build", 1, &["SyntaxError", "projection.js:2:"]);
    author.says("test p.js --expect absent", 1, &["absent:"]);
    author.says("test p.js --events absent", 1, &["absent:", "--events"]);
    assert!(author.store.events().is_empty());
}

#[test]
fn a_test_catches_an_impure_fold_and_shows_a_fault() {
    let author = Author::new();
    author.write("events.ndjson", "{\"stream\":\"a\",\"type\":\"T\",\"data\":1}\n".repeat(3));
    for order in ["arrival", "time"] {
        author.write(
            "p.js",
            format!("let n = 0; export default {{ order: '{order}', fold: () => ({{ n: ++n }}) }}"),
        );
        author.says("test p.js --update", 1, &["not pure", "at once     3\n  one by one  1"]);
    }
    assert!(!author.folder.path().join("expected.ndjson").exists());
    author.write(
        "p.js",
        "export default { fold(s, e) {\n console.log('saw', e.data); if (e.revision) s.a.b } }",
    );
    author.says("test p.js", 5, &["saw 1", "position 2", "p.js:2:"]);
}

#[test]
fn a_fold_over_results_is_tested_on_events_that_stand_for_them() {
    let author = Author::new();
    let bill = |key, cents| json!({"stream": key, "type": "billing", "data": {"month": "2013-01", "total_cents": cents}});
    author.write("bills", crate::support::ndjson([bill("a", 5), bill("b", 7), bill("a", 1)]));
    let tested = author.json(&format!(
        "test {} --events bills",
        foldhost::build_project(&in_repository("examples/revenue")).unwrap().display()
    ));
    assert_eq!(
        tested["results"][0]["state"],
        json!({"customers": 2, "total_cents": 8, "max_cents": 7})
    );
}

#[test]
fn a_watched_test_runs_again_when_a_file_changes() {
    let author = Author::new();
    author.json("new . --lang js");
    let script = author.read("projection.js");
    let mut child = author
        .command("test --watch --json")
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let (stdout, (sender, lines)) = (child.stdout.take().unwrap(), std::sync::mpsc::channel());
    std::thread::spawn(move || BufReader::new(stdout).lines().try_for_each(|it| sender.send(it)));
    let passed = || {
        let line = lines.recv_timeout(std::time::Duration::from_secs(60)).ok()?.ok()?;
        serde_json::from_str::<Value>(&line).ok()?["passed"].as_bool()
    };
    let first = passed();
    author.write("projection.js", script.replace(": -1", ": -100"));
    let second = passed();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!([first, second], [Some(true), Some(false)]);
}

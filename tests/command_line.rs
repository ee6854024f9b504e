//! The commands print the JSON and give the exit codes that scripts rely on.

use std::io::{BufRead, BufReader, Write};
use std::process::{Output, Stdio};

use serde_json::{Value, json};

use crate::served::Served;
use crate::support::{Fixture, Guest, assert_says, row};

#[test]
fn events_are_appended_read_and_listed() {
    let store = Fixture::new();
    let append = r#"append a-1 T {"n":1} --expect none --id x --time 2020-01-01 --metadata [2]"#;
    assert_eq!(
        [store.json(append), store.json(append)],
        [(); 2].map(|()| json!([{"position": 1, "revision": 0}]))
    );
    assert_eq!(store.json("append b U -5"), json!([{"position": 2, "revision": 0}]));
    assert_eq!(
        store.json("read a-1"),
        json!([{"position": 1, "stream": "a-1", "revision": 0, "type": "T", "time": "2020-01-01T00:00:00Z",
                "data": {"n": 1}, "id": "x", "metadata": [2]}])
    );
    for options in ["--backwards --limit 1", "--from 2", "--category b", "--type U"] {
        assert_eq!(store.json(&format!("read {options}")), store.json("read b"));
    }
    assert_eq!(
        store.json("streams --prefix a"),
        json!([{"stream": "a-1", "events": 1, "revision": 0}])
    );
    assert_eq!(
        store.prints("streams"),
        "STREAM  EVENTS  REVISION\na-1     1       0\nb       1       0\n"
    );
    let files = ["events.db", "results.db"].map(|name| store.file(name));
    assert_eq!(
        store.json("info"),
        json!([{"events_db": files[0], "results_db": files[1], "position": 2}])
    );
    assert_eq!(store.json("info --tenant other")[0]["position"], 0);

    store.fails("append a-1 T {oops}", 1, "DATA is not JSON");
    store.fails("import absent.csv", 1, "absent.csv");
    store.fails("append a-1 T", 2, "DATA");
    store.fails("import x.csv --stream s", 2, "--type");
    store.fails("read absent", 3, "no stream");
    store.fails("append a-1 T 1 --expect 7", 4, "expected revision 7");
}

#[test]
fn a_projection_is_deployed_read_repaired_and_removed() {
    let store = Fixture::new();
    let module = store.folder.path().join("p.wasm");
    std::fs::write(&module, Guest::Batch.defined(json!({"key": "computed"}))).unwrap();
    store.add(
        "s",
        json!({"keys": ["a/1", "a/2", "b\u{1b}[2J"], "do": "print", "only": "a/1", "n": 1}),
    );
    let deployed = store.command(&["--json", "deploy", "p"]).arg(&module).output().unwrap();
    assert_eq!(deployed.stdout, b"{\"name\":\"p\",\"version\":1,\"changed\":3}\n");
    let state = json!({"count": 1, "trail": 1, "sum": 0.1, "types": {"T": 1}});
    assert_eq!(
        store.json("get p a/1"),
        json!([{"key": "a/1", "state": state, "position": 1, "stale": false}])
    );
    assert_eq!(
        store.json("query p --prefix a/"),
        json!([{"key": "a/1", "state": state}, {"key": "a/2", "state": state}])
    );
    assert_eq!(store.json("query p --limit 1"), json!([{"key": "a/1", "state": state}]));
    assert_says(store.prints("query p"), &["b\\u{1b}[2J"]);
    assert_eq!(store.prints("logs p"), "line 0 of 1\n");
    store.fails("get p absent", 3, "no key");
    store.fails("status absent", 3, "no projection");

    store.add("s", json!({"keys": ["a/1"], "do": "error"}));
    store.fails("get p a/1", 5, "cannot fold 2");
    store.fails("rebuild p", 5, "foldhost skip p");
    assert_eq!(
        store.json("get p a/1 --stale"),
        json!([{"key": "a/1", "state": state, "position": 1, "stale": true}])
    );
    assert_eq!(
        store.json("status"),
        json!([{"name": "p", "version": 1, "status": "faulted", "position": 1, "lag": 1, "keys": 3, "skipped": [],
                "fault": {"position": 2, "stream": "s", "key": "a/1", "message": "cannot fold 2"}}])
    );
    assert_eq!(store.json("skip p")[0]["skipped"], json!([2]));
    assert_eq!(store.json("rebuild p")[0]["status"], "running");
    assert_says(store.prints("tenant limits cpu_ms=4321"), &["4321"]);
    store.prints("remove p --yes");
    assert_eq!(store.json("status"), json!([]));
}

#[test]
fn results_are_filtered_and_printed_as_csv_in_which_text_stays_text() {
    let store = Fixture::new();
    store.deploy("p", &Guest::Raw.defined(json!({"index": ["n"], "search": ["who"]}))).unwrap();
    store.add("=1+1", json!({"do": "set", "state": {"n": -5, "who": {"name": "@Zoë, \"Z\""}}}));
    store.add("b", json!({"do": "set", "state": {"n": 7, "+tags": ["x"], "key": null}}));
    store.add("c", json!({"do": "set", "state": true}));
    assert_eq!(
        store.prints("query p --csv"),
        "key,n,who.name,'+tags,state.key,state\n'=1+1,-5,\"'@Zoë, \"\"Z\"\"\",,,\nb,7,,\"[\"\"x\"\"]\",,\nc,,,,,true\n"
    );
    let first_key = |options| store.json(&format!("query p {options}"))[0]["key"].clone();
    assert_eq!(
        [first_key("--where n>0"), first_key("--order-by n --desc"), first_key("--search zoe")],
        ["b", "b", "=1+1"]
    );
    assert_eq!(store.json("query p --at 1").as_array().unwrap().len(), 1);
    store.fails("get p b --at 1", 3, "as of position 1");
    store.fails("query p --where n", 2, "FIELD=VALUE");

    assert_eq!(store.prints("sql SELECT\tkey,n\tFROM\tp\tWHERE\tn<0 --csv"), "key,n\n'=1+1,-5\n");
    assert_eq!(store.prints("sql SELECT\tn\tFROM\tp\tWHERE\tn>9 --csv"), "n\n");
    assert_eq!(store.prints("sql SELECT\tn\tFROM\tp\tORDER\tBY\t1"), "N\n\n-5\n7\n");
    assert_eq!(store.json("sql SELECT\tmax(n)\tAS\tm\tFROM\tp"), json!([{"m": 7}]));
    assert_says(store.prints("verify p"), &["3 keys", "the same"]);

    store.add("odd", json!({"do": "verbatim", "state": r#"{"a":{"b":"x;=1"},"a.b":"\ud83d"}"#}));
    assert_eq!(
        store.prints("query p --prefix odd --csv"),
        "key,a.b,state.a.b\nodd,x;'=1,\"\"\"\\ud83d\"\"\"\n"
    );
}

#[test]
fn an_export_piped_into_import_gives_the_same_log() {
    let (store, copy) = (Fixture::new(), Fixture::new());
    store.add_all((0..300).map(|index| {
        json!({"stream": "s", "revision": 3 * index + 1, "type": "T", "data": [index], "id": index, "metadata": "m"})
    }));
    store.add("other", json!(null));
    let mut import = copy
        .command(&["import", "-", "--json"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    import.stdin.take().unwrap().write_all(store.prints("export").as_bytes()).unwrap();
    let summary: Value =
        serde_json::from_slice(&import.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(summary["events"], 301);
    assert_eq!(copy.events(), store.events());
}

#[test]
fn following_gives_each_event_once() {
    let store = Fixture::new();
    for what in [&["a-1"][..], &["--category", "b"]] {
        let stream = format!("{}-1", &what[what.len() - 1][..1]);
        let mut reader = store.command(&["read", "--follow", "--limit", "3", "--json"]);
        let mut reader = reader.args(what).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(reader.stdout.take().unwrap()).lines();
        for index in 0..3 {
            store.add_all([row("noise", json!(0)), row(&stream, json!(index))]);
            assert_eq!(
                serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap()["data"],
                index
            );
        }
        assert!(reader.wait().unwrap().success());
    }
}

#[test]
fn links_are_made_read_and_deleted() {
    let store = Fixture::new();
    store.add("s", json!(1));
    assert_eq!(store.json("link l 0@s --expect none"), json!([{"position": 2, "revision": 0}]));
    store.fails("link l s", 1, "19@foo");
    assert_eq!(store.json("read l")[0]["link"], json!({"stream": "l", "revision": 0}));
    assert_says(store.prints("read l"), &["s (via 0@l)"]);

    store.fails("delete s --revision 1", 3, "no revision 1");
    assert_eq!(store.json("delete s --revision 0"), json!([{"deleted": 1}]));
    store.fails("delete s", 3, "no stream");
    assert_eq!(
        (store.json("read l"), &store.json("read l --raw")[0]["data"]),
        (json!([]), &json!("0@s"))
    );
}

#[test]
fn outputs_are_waited_for_by_every_kind_of_read() {
    let store = Fixture::new();
    let path = store.folder.path().join("p.wasm");
    let always = json!({"link": ["index"], "emit": ["out"]});
    std::fs::write(&path, Guest::Raw.with(json!({"define": {}, "always": always}))).unwrap();
    store.add("s", json!({}));
    store.prints(&format!("deploy p {} --emit-from now", path.display()));
    store.fails("read out", 3, "no stream");
    store.add("s", json!({}));
    store.fails("read out --stale", 3, "no stream");
    assert_eq!(store.json("streams --prefix out")[0]["events"], 1);
    store.fails("append out T 1", 4, "belongs to projection p");
    store.add("s", json!({}));
    assert_eq!(store.json("sql SELECT\tcount(*)n\tFROM\tevents"), json!([{"n": 5}]));
    store.add("s", json!({}));
    assert_eq!(store.json("read index").as_array().unwrap().len(), 4);
}

#[test]
fn a_follower_gets_an_early_link_when_its_target_comes() {
    let store = Fixture::new();
    store.add("s", json!(0));
    store.link("l", "1@s");
    store.link("l", "0@s");
    let mut reader = store.command(&["read", "l", "--follow", "--limit", "2", "--json"]);
    let mut reader = reader.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(reader.stdout.take().unwrap()).lines();
    let mut next = || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap();
    assert_eq!(next()["link"]["revision"], 1);
    store.add("s", json!(1));
    assert_eq!(next()["link"]["revision"], 0);
    assert!(reader.wait().unwrap().success());
}

#[test]
fn every_command_answers_through_a_server_as_it_does_without() {
    let (alone, server, folder) = (Fixture::new(), Served::new(), tempfile::tempdir().unwrap());
    let file = |name: &str, content: Vec<u8>| {
        std::fs::write(folder.path().join(name), content).unwrap();
        folder.path().join(name).display().to_string()
    };
    let module = |bonus| {
        Guest::Raw.with(
            json!({"define": {"search": ["note"]}, "bonus": bonus, "always": {"link": ["index"]}}),
        )
    };
    let (one, two) = (file("1.wasm", module(0)), file("2.wasm", module(1)));
    let rows = file("rows.csv", "key;at;n\né/1;02.01.2024;1,5\n..;03.01.2024;007\n".into());
    let import = format!(
        "import {rows} --stream {{key}} --type T --time {{at}} --time-format %d.%m.%Y --text n"
    );
    let lines = format!(
        r#"append a?b T {{"do":"set","state":[1.50,12345678901234567890]}} --time 2024-01-01 --id x --metadata 1
           append a?b T 1 --expect none|{import} --dry-run|{import}|{import}|import {one}|link l 0@é/1 --expect 5
           deploy p {one} --dry-run|deploy p {one}|deploy p {rows}|deploy p {two} --dry-run|deploy p {two}|rollback p
           read|read index --backwards --limit 2|read index --raw|read absent|read --limit 0|read --follow --limit 2
           streams|streams --prefix é|export|get p a?b|get p é/1 --at 2|get p ..|get p absent|get q k|get p  --stale
           query p --where count>=1 --order-by trail --desc|query p --search x|query p --limit 1|query p --follow --limit 2
           sql SELECT[key],1,1/**/FROM[p]|sql SELECT[nothing]|pause p|append s T {{"do":"error"}} --time 2024-01-01
           get p s|resume p|get p s|status p|skip p|status|logs p|verify p|rebuild p|delete .. --revision 0|query p|export
           remove p|status|tenant limits cpu_ms=2000|tenant limits cpu_ms=1|tenant create b|tenant create b
           append s T 1 --tenant c|tenant list|tenant remove b|tenant remove b|tenant usage b|token revoke x"#
    );
    for line in lines.split(['|', '\n']).map(str::trim) {
        let changes_nothing = ["read", "streams", "get", "query", "sql", "status"]
            .iter()
            .any(|it| line.starts_with(it));
        for line in
            [format!("{line} --json"), line.into()].iter().take(1 + usize::from(changes_nothing))
        {
            let [local, served] = [&alone, &server.files].map(|files| {
                let Output { status, stdout, stderr } = files.run(line);
                let stderr = String::from_utf8(stderr).unwrap();
                (
                    status.code(),
                    String::from_utf8(stdout).unwrap(),
                    stderr.split(" at 20").next().unwrap().to_owned(),
                )
            });
            assert_eq!(served, local, "{line}");
            assert_ne!(local.0, Some(2), "{line}");
        }
    }
    assert_says(server.get("/metrics"), &["/results/{key}", "/import", "/sql", "/rollback"]);

    let token = server.files.prints("token create --scope read");
    let remote =
        |line: &str| alone.run(&format!("{line} --url {} --token {}", server.url, token.trim()));
    assert!(remote("streams").status.success());
    assert_says(String::from_utf8(remote("append s T 1").stderr).unwrap(), &["scope `write`"]);
    server.files.prints(&format!("token revoke {}", token.trim()));
    assert_says(String::from_utf8(remote("streams").stderr).unwrap(), &["revoked"]);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let store = Fixture::new();
    store.add_all((0..20_000).map(|index| row("s", json!(index))));
    let mut export =
        store.command(&["export"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(export.stdout.take());
    let output = export.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
}

#[test]
fn the_demo_tells_its_story_and_leaves_the_data_folder_alone() {
    let store = Fixture::new();
    let told = store.prints("demo");
    assert_eq!(told.matches(r#""total_cents":1250}"#).count(), 2);
    assert_says(
        told,
        &[
            "20,000 keys changed",
            "customers/42/2013-04",
            "invalid type: string \"ten\"",
            "via 1@large",
            "Overdrawn",
            r#"{"customers":4999,"#,
        ],
    );
    assert_eq!((store.events().len(), store.projections().unwrap().len()), (0, 0));
}

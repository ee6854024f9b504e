//! The files can be read with SQL alone, and are never mistaken for others.

use std::fs;

use foldhost::{ErrorKind, Store};
use serde_json::json;

use crate::support::{Fixture, Guest, assert_says, row};

#[test]
fn the_events_view_gives_every_field_exactly() {
    let store = Fixture::new();
    let awkward = ["\\t", "\\\\n", "\t\n", "\",\"", "\\u005c", "é\u{1f600}\\", "\0"];
    let times = [
        "0001-01-01T00:00:00.000001Z",
        "1969-12-31T23:59:59.999999Z",
        "2013-04-03T10:05:00.000000Z",
    ];
    store.add_all((0..500).map(|index| {
        let text = awkward[index % awkward.len()];
        let mut row = json!({"stream": "s\\t\"\\", "type": "\\n", "time": times[index % 3], "data": {text: [text]}});
        if index % 2 == 0 {
            (row["id"], row["metadata"]) = (json!(format!("{index}\\")), json!(text));
        }
        row
    }));
    let connection = store.sqlite("events.db");
    let sql = "SELECT position, stream, revision, type, time, data, id, metadata FROM events";
    let mut statement = connection.prepare(sql).unwrap();
    let rows: Vec<_> =
        statement.query_map([], |row| row.try_into()).unwrap().collect::<Result<_, _>>().unwrap();
    let expected: Vec<_> = (store.events().into_iter().zip(times.iter().cycle()))
        .map(|(it, time)| {
            let (data, metadata) = (it.data.to_string(), it.metadata.map(|json| json.to_string()));
            (
                it.position.0,
                it.stream,
                it.revision.0,
                it.kind,
                time.to_string(),
                data,
                it.id,
                metadata,
            )
        })
        .collect();
    assert_eq!(expected.len(), 500);
    assert_eq!(
        expected,
        rows as Vec<(u64, String, u64, String, String, String, Option<String>, Option<String>)>
    );
}

#[test]
fn each_projection_has_a_view_that_follows_its_live_version() {
    let store = Fixture::new();
    store.add("s", json!({}));
    let sql = r#"SELECT key, state ->> 'count', position FROM "my-counts", _checkpoints WHERE projection = 'my-counts'"#;
    let select =
        || store.sqlite("results.db").query_row(sql, [], |row| <(String, u64, u64)>::try_from(row));
    for bonus in 0..2 {
        store.deploy("my-counts", &Guest::Raw.with(json!({"define": {}, "bonus": bonus}))).unwrap();
        assert_eq!(select().unwrap(), ("s".into(), 1 + bonus, 1));
    }
    store.remove("my-counts").unwrap();
    assert_says(select().unwrap_err(), &["no such table: my-counts"]);
}

#[test]
fn a_newer_or_foreign_file_is_refused_untouched() {
    let changes = [
        ("PRAGMA user_version = 99", "format version 99 is newer"),
        ("PRAGMA application_id = 5", "not the file"),
    ];
    for name in ["events.db", "results.db"] {
        for (change, words) in changes {
            let mut store = Fixture::new();
            store.add("s", json!({}));
            store.close();
            store.sqlite(name).execute_batch(change).unwrap();
            let before = fs::read(store.file(name)).unwrap();
            assert_says(Store::open(store.folder.path()).err().unwrap(), &[name, words]);
            assert!(fs::read(store.file(name)).unwrap() == before);
        }
    }
}

#[test]
fn results_that_are_lost_foreign_or_ahead_of_the_log_are_rebuilt() {
    let wasm = Guest::Raw.defined(json!({}));
    let [mut store, mut other] = ["mine", "theirs"].map(|stream| {
        let mut store = Fixture::new();
        store.add(stream, json!({}));
        store.deploy("p", &wasm).unwrap();
        store.close();
        store
    });
    let keys_after_restart = |store: &mut Fixture, stream| {
        store.restart(1);
        store.add_all([row(stream, json!({}))]);
        let keys: Vec<_> = store.states("p").into_keys().collect();
        store.close();
        keys
    };
    fs::copy(store.file("results.db"), other.file("results.db")).unwrap();
    assert_eq!(keys_after_restart(&mut other, "theirs"), ["theirs"]);

    let older_log = fs::read(store.file("events.db")).unwrap();
    fs::remove_file(store.file("results.db")).unwrap();
    assert_eq!(keys_after_restart(&mut store, "undone"), ["mine", "undone"]);
    fs::write(store.file("events.db"), older_log).unwrap();
    assert_eq!(keys_after_restart(&mut store, "redone"), ["mine", "redone"]);
}

#[test]
fn tenants_keep_to_their_own_private_folders() {
    let store = Fixture::new();
    store.add("s", json!({}));
    assert_eq!(
        Store::open_tenant(store.folder.path(), "other").unwrap().info().unwrap().position.0,
        0
    );
    for name in ["", "..", "../x", "a/b", "/tmp", "Default", "."] {
        assert_eq!(
            Store::open_tenant(store.folder.path(), name).err().unwrap().kind(),
            ErrorKind::Input
        );
    }
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&store.file("").metadata().unwrap()) & 0o777,
        0o700
    );
}

#[test]
fn a_projection_may_share_its_name_with_one_of_sqlites_functions() {
    let mut store = Fixture::new();
    store.add("s", json!({}));
    store.deploy("pragma_user_version", &Guest::Raw.defined(json!({}))).unwrap();
    store.restart(1);
    assert_eq!(store.stored_count("pragma_user_version"), 1);
}

//! A data folder that a released format wrote opens whole, modules included.
//!
//! `formats/make` makes the fixtures from 2 on, and says what is in them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use foldhost::{Expect, Freshness, NewEvent, Position, Revision};
use itertools::Itertools;
use serde_json::json;
use serde_json::value::RawValue;

use crate::served::Served;
use crate::support::{Fixture, assert_says, in_repository};

const DATABASES: [&str; 3] =
    ["tenants/default/events.db", "tenants/default/results.db", "tenants/all.db"];

fn fixture(number: u32) -> PathBuf {
    in_repository(&format!("tests/formats/{number}"))
}

fn made_fixtures() -> Vec<PathBuf> {
    let folders: Vec<_> = (2..).map(fixture).take_while(|folder| folder.is_dir()).collect();
    assert!(!folders.is_empty());
    folders
}

/// Relative to `folder`.
fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(move |file| file.path().strip_prefix(folder).unwrap().into())
}

fn gunzipped(file: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    GzDecoder::new(File::open(file).unwrap()).read_to_end(&mut bytes).unwrap();
    bytes
}

/// Puts the fixture's tenants in place of the store's, and leaves it closed.
fn unpack(fixture: &Path, store: &mut Fixture) {
    store.close();
    let (from, to) = (fixture.join("tenants"), store.folder.path().join("tenants"));
    fs::remove_dir_all(&to).unwrap();
    for packed in files_in(&from) {
        let file = to.join(&packed).with_extension("");
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, gunzipped(&from.join(packed))).unwrap();
    }
}

fn unpacked(fixture: &Path) -> Fixture {
    let mut store = Fixture::new();
    unpack(fixture, &mut store);
    store
}

/// It has five events, `cart` with a fault at the last, and `statements`, which skips the third.
#[test]
fn format_1() {
    let mut store = unpacked(&fixture(1));
    store.restart(2);
    assert_eq!(store.texts("statements", Freshness::Stale).unwrap().len(), 2);
    assert_eq!(store.status("statements").unwrap().skipped, [Position(3)]);
    assert_eq!((store.events().len(), store.fault("cart").position), (5, Position(5)));
    let mut repeat = NewEvent::new("Add", store.events()[0].data.clone());
    repeat.id = Some("add-1".into());
    assert_eq!(store.append("cart-1", Expect::None, &[repeat]).unwrap().position, Position(1));

    store.append("cart-1", Expect::Any, &[NewEvent::link("cart-1", Revision(0))]).unwrap();
    store.delete("cart-2", None).unwrap();
    assert!(!store.files_with("Erasable").is_empty());
    store.delete("sms-7", None).unwrap();
    assert_eq!(store.states("cart")["cart-1"]["total_cents"], 700);
    let bill = json!({"name": "Customer 8", "month": "2013-01", "sms": 1, "mms": 0, "call_seconds": 0, "total_cents": 20});
    assert_eq!(json!(store.states("statements")), json!({"customers/8/2013-01": bill}));
    assert!(store.files_with("rasable").is_empty());
}

/// A line may gain fields. Those that it had must be the same to the byte.
fn assert_same_fields(now: &str, then: &str, place: &str) {
    let fields = |line| serde_json::from_str::<BTreeMap<&str, &RawValue>>(line).unwrap();
    let now = fields(now);
    // An upgrade may change the files' size.
    for (name, value) in fields(then).into_iter().filter(|(name, _)| *name != "storage_bytes") {
        assert_eq!(
            now.get(name).map(|it| it.get()),
            Some(value.get()),
            "{place}: {name} of {then}"
        );
    }
}

/// Runs the commands that the fixture's release answered.
fn assert_same_answers(fixture: &Path, store: &Fixture) {
    let answers = String::from_utf8(gunzipped(&fixture.join("answers.txt.gz"))).unwrap();
    for (index, answer) in answers.split("$\t").enumerate().skip(1) {
        let lines = answer.lines().collect_vec();
        let [command, then @ .., exit] = &lines[..] else { panic!("{answer}") };
        let place = format!("{}, command {index}, {command:.200}", fixture.display());
        let mut run = store.command(&["--json", "--yes"]);
        let output = run.args(command.split('\t')).current_dir(fixture).output().unwrap();
        let (now, errors) = (output.stdout.as_slice(), String::from_utf8_lossy(&output.stderr));
        let now = str::from_utf8(now).unwrap().lines().collect_vec();
        assert_eq!(format!("? {}", output.status.code().unwrap()), *exit, "{place}: {errors}");
        assert_eq!(now.len(), then.len(), "{place}");
        now.iter().zip(then).for_each(|(now, then)| assert_same_fields(now, then, &place));
    }
}

#[test]
fn a_released_folder_reads_as_it_did_and_its_modules_run() {
    for fixture in made_fixtures() {
        let mut store = unpacked(&fixture);
        assert_same_answers(&fixture, &store);

        // Worked out by hand, in case the release was wrong too.
        store.restart(2);
        let emitted = store.events().into_iter().filter(|event| event.stream == "alerts");
        let overdrawn = [2, 4, 1].map(|number| format!(r#"{{"account":"account-{number}"}}"#));
        assert_eq!(emitted.map(|event| event.data.to_string()).collect_vec(), overdrawn);
        assert_eq!(store.stream("echoes").len(), 2);
        assert_eq!(store.states("bank")["account-1"], json!({"cents": 1500 + 40 - 9000}));
        assert_eq!(store.states("resting")["account-1"]["note"], "house salary refund ");
        assert_eq!(store.states("diary")["account-1"]["note"], "salary refund house ");
        assert_eq!(
            store.states("signs")["debt"],
            json!({"accounts": 3, "cents": -7460 - 20 - 5000})
        );
        assert_eq!(
            store.seen("plain")["large"],
            json!(["0@account-1 via 0@large", "0@account-5 via 1@large"])
        );
    }
}

#[test]
fn a_released_token_opens_its_own_tenant_and_no_more() {
    for fixture in made_fixtures() {
        let mut server = Served::new();
        server.stop();
        unpack(&fixture, &mut server.files);
        server.start_again();
        let token = fs::read_to_string(fixture.join("acme.token")).unwrap();
        let send = |line, body| server.as_holder(token.trim(), line, body);
        let (status, page) = send("GET /v1/tenants/acme/events", String::new());
        assert_eq!((status, &page["events"][0]["data"]), (200, &json!({"items": 2})));
        assert_eq!(send("GET events", String::new()).0, 403);
        let append = crate::served::events(json!(1));
        assert_eq!(send("POST /v1/tenants/acme/streams/order-1", append).0, 403);
    }
}

#[test]
fn a_released_backup_restores_with_its_tokens() {
    let fixtures = made_fixtures();
    assert!(fixtures.len() > 1);
    for fixture in &fixtures[1..] {
        let store = Fixture::new();
        store.prints(&format!("restore {}", fixture.join("acme.backup").display()));
        let (server, token) =
            (Served::on(store, &[]), fs::read_to_string(fixture.join("acme.token")));
        let (status, page) =
            server.as_holder(token.unwrap().trim(), "GET /v1/tenants/acme/events", "");
        assert_eq!((status, &page["events"][0]["data"]), (200, &json!({"items": 2})));
    }
}

#[test]
fn each_file_has_a_fixture_in_its_present_format() {
    let mut store = Fixture::new();
    store.close();
    assert!(store.command(&["token", "list"]).output().unwrap().status.success());
    let versions = |store: &Fixture| {
        DATABASES.map(|file| {
            let database = rusqlite::Connection::open(store.folder.path().join(file)).unwrap();
            database.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).unwrap()
        })
    };
    let fixtures = made_fixtures();
    assert_eq!(
        versions(&store),
        versions(&unpacked(fixtures.last().unwrap())),
        "for {DATABASES:?}; run `tests/formats/make BINARY tests/formats/{}`",
        fixtures.len() + 2
    );
}

/// Of a format's or an interface's text, without its comments and layout.
fn digest(file: &Path) -> Option<String> {
    let comment = match file.file_name()?.to_str()? {
        name if name.ends_with(".wit") => "//",
        name if name.starts_with("format-") && name.ends_with(".sql") => "--",
        _ => return None,
    };
    let text = fs::read_to_string(file).unwrap();
    let code = text.lines().filter_map(|line| line.split(comment).next());
    Some(
        blake3::hash(code.flat_map(str::split_whitespace).join(" ").as_bytes())
            .to_hex()
            .to_string(),
    )
}

#[test]
fn no_released_format_or_interface_has_changed() {
    let mut found = BTreeMap::new();
    for folder in ["wit", "host/src"] {
        let root = in_repository(folder);
        for file in files_in(&root) {
            let name = format!("{folder}/{}", file.display());
            found.extend(digest(&root.join(file)).map(|digest| (name, digest)));
        }
    }
    let released = fs::read_to_string(in_repository("tests/formats/released.txt")).unwrap();
    for (digest, file) in released.lines().map(|line| line.split_once(' ').unwrap()) {
        let advice = "is released, so it must stay as it is; make the change in a new file";
        assert_eq!(found.remove(file).as_deref(), Some(digest), "{file} {advice}");
    }
    let new = found.iter().map(|(file, digest)| format!("{digest} {file}")).join("\n");
    assert!(new.is_empty(), "add to tests/formats/released.txt:\n{new}");
}

#[test]
fn an_upgrade_that_fails_half_way_leaves_the_file_as_it_was() {
    // Format 2 makes each of these after it has made others.
    for (file, table) in [("events.db", "paused"), ("results.db", "_emits")] {
        let mut store = unpacked(&fixture(1));
        store.sqlite(file).execute_batch(&format!("CREATE TABLE {table} (x)")).unwrap();
        let before = fs::read(store.file(file)).unwrap();
        let output = store.command(&["query", "statements"]).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_says(String::from_utf8(output.stderr).unwrap(), &[file, table, "already exists"]);
        // Whatever was committed to the WAL reaches the file by this.
        store.sqlite(file).execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
        assert!(fs::read(store.file(file)).unwrap() == before, "{file} has changed");

        store.sqlite(file).execute_batch(&format!("DROP TABLE {table}")).unwrap();
        store.restart(2);
        assert_eq!(store.texts("statements", Freshness::Stale).unwrap().len(), 2);
        assert_eq!(store.events().len(), 5);
    }
}

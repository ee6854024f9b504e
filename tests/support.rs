//! Real stores in temporary folders, and guests built from source.

use std::collections::BTreeMap;
use std::io::Write;
use std::num::NonZeroUsize;
use std::ops::{ControlFlow, Deref};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use foldhost::{
    Error, Event, Expect, Fault, Freshness, Import, Imported, Mapping, NewEvent, Query, Read,
    Result, Store,
};
use serde_json::{Value, json};
use tempfile::TempDir;

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub fn built(folder: &str) -> Vec<u8> {
    std::fs::read(foldhost::build_project(&in_repository(folder)).unwrap()).unwrap()
}

/// None if the language's compiler is missing.
pub fn built_if_possible(folder: &str) -> Option<Vec<u8>> {
    match foldhost::build_project(&in_repository(folder)) {
        Err(error) if error.to_string().contains("is not installed") => {
            leave_out(folder, &error.to_string());
            None
        }
        built => Some(std::fs::read(built.unwrap()).unwrap()),
    }
}

/// Says so past the capture of tests' output. With `FOLDHOST_TEST_ALL`, nothing may be left out.
pub fn leave_out(what: &str, why: &str) {
    assert!(std::env::var_os("FOLDHOST_TEST_ALL").is_none(), "{what}: {why}");
    std::io::stderr().write_all(format!("LEFT OUT: {what}: {}\n", why.trim()).as_bytes()).unwrap();
}

fn overwrite(wasm: &mut [u8], old: &[u8], new: &[u8]) {
    let places: Vec<_> = memchr::memmem::find_iter(wasm, old).collect();
    assert!(!places.is_empty());
    for place in places {
        wasm[place..place + old.len()].copy_from_slice(new);
    }
}

pub fn renamed(mut wasm: Vec<u8>, old: &str, new: &str) -> Vec<u8> {
    overwrite(&mut wasm, old.as_bytes(), new.as_bytes());
    wasm
}

/// The test guests all fold as `guests/script.rs` says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Guest {
    /// No SDK.
    Raw,
    /// The SDK, through the batch interface.
    Batch,
    /// The SDK, with the batch interface hidden.
    Plain,
}

impl Guest {
    pub fn defined(self, definition: Value) -> Vec<u8> {
        self.with(json!({"define": definition}))
    }

    /// It lists its inputs in its states.
    pub fn listing(self, definition: Value) -> Vec<u8> {
        self.with(json!({"define": definition, "list": true}))
    }

    pub fn with(self, settings: Value) -> Vec<u8> {
        static RAW: LazyLock<Vec<u8>> = LazyLock::new(|| built("tests/guests/raw"));
        static TYPED: LazyLock<Vec<u8>> = LazyLock::new(|| built("tests/guests/typed"));
        let mut wasm = match self {
            Self::Raw => RAW.clone(),
            Self::Batch => TYPED.clone(),
            Self::Plain => renamed(TYPED.clone(), "foldhost:batch/", "foldhost:other/"),
        };
        let mut set = settings.to_string().into_bytes();
        assert!(set.len() <= 512);
        set.resize(512, b' ');
        overwrite(&mut wasm, format!("{:~<512}", "@").as_bytes(), &set);
        wasm
    }
}

pub struct Fixture {
    store: Option<Store>,
    pub folder: TempDir,
}

impl Deref for Fixture {
    type Target = Store;

    fn deref(&self) -> &Store {
        self.store.as_ref().unwrap()
    }
}

impl Fixture {
    pub fn new() -> Self {
        let mut fixture = Self { store: None, folder: tempfile::tempdir().unwrap() };
        fixture.restart(2);
        fixture
    }

    pub fn close(&mut self) {
        self.store = None;
    }

    pub fn restart(&mut self, threads: usize) {
        self.close();
        let store = Store::open(self.folder.path()).unwrap();
        self.store = Some(store.with_threads(NonZeroUsize::new(threads).unwrap()));
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join("tenants/default").join(name)
    }

    pub fn sqlite(&self, name: &str) -> rusqlite::Connection {
        rusqlite::Connection::open(self.file(name)).unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_foldhost"));
        command
            .env("FOLDHOST_DATA", self.folder.path())
            .env_remove("FOLDHOST_TENANT")
            .env_remove("FOLDHOST_URL")
            .env_remove("FOLDHOST_TOKEN")
            .env_remove("FOLDHOST_NATS")
            .env_remove("FOLDHOST_TENANTS")
            .args(arguments);
        command
    }

    pub fn add(&self, stream: &str, data: Value) {
        self.append(stream, Expect::Any, &[NewEvent::new("T", data)]).unwrap();
    }

    pub fn add_all(&self, rows: impl IntoIterator<Item = Value>) {
        self.import_text(ndjson(rows), &Import { again: true, ..Import::default() }).unwrap();
    }

    pub fn import_text(&self, text: impl AsRef<[u8]>, options: &Import) -> Result<Imported> {
        self.import_from("file", text.as_ref(), options)
    }

    pub fn events(&self) -> Vec<Event> {
        self.read(&Read::default()).unwrap().map(Result::unwrap).collect()
    }

    pub fn link(&self, stream: &str, target: &str) {
        self.append(stream, Expect::Any, &[NewEvent::new("$>", json!(target))]).unwrap();
    }

    /// Each event as the test guests list it: `1@a`, or `1@a via 0@b`.
    pub fn listed(&self, read: &Read) -> Vec<String> {
        self.read(read).unwrap().map(|event| place(&event.unwrap())).collect()
    }

    /// As [`Self::listed`], and nothing for a stream that does not exist.
    pub fn stream(&self, name: &str) -> Vec<String> {
        match self.read(&of_stream(name)) {
            Err(Error::NotFound(_)) => Vec::new(),
            events => events.unwrap().map(|event| place(&event.unwrap())).collect(),
        }
    }

    /// What each key has listed.
    pub fn seen(&self, name: &str) -> Value {
        let states = self.states(name).into_iter();
        states.map(|(key, mut state)| (key, state["seen"].take())).collect()
    }

    /// The files of the data folder that hold the text.
    pub fn files_with(&self, text: &str) -> Vec<PathBuf> {
        // Closing a database's file in this process would drop SQLite's locks on it.
        let grep =
            Command::new("grep").args(["-rlaF", text]).arg(self.folder.path()).output().unwrap();
        assert!(grep.stderr.is_empty());
        String::from_utf8(grep.stdout).unwrap().lines().map(Into::into).collect()
    }

    /// Each state as its exact text.
    pub fn texts(&self, name: &str, freshness: Freshness) -> Result<BTreeMap<String, String>> {
        let mut states = BTreeMap::new();
        self.query(name, &Query::default(), freshness, |entry| {
            states.insert(entry.key, entry.state.to_string());
            ControlFlow::Continue(())
        })?;
        Ok(states)
    }

    pub fn states(&self, name: &str) -> BTreeMap<String, Value> {
        parsed(self.texts(name, Freshness::default()).unwrap())
    }

    /// How many events are in the stored states, without folding any more.
    pub fn stored_count(&self, name: &str) -> u64 {
        let states = parsed(self.texts(name, Freshness::Stale).unwrap());
        states.values().map(|state| state["count"].as_u64().unwrap()).sum()
    }

    #[track_caller]
    pub fn fault(&self, name: &str) -> Fault {
        match self.get(name, "", Freshness::default()) {
            Err(Error::Faulted { fault, .. }) => *fault,
            other => panic!("expected a fault, got {other:?}"),
        }
    }
}

pub fn of_stream(name: &str) -> Read {
    Read { stream: Some(name.into()), ..Read::default() }
}

fn place(event: &Event) -> String {
    let via = event.link.as_ref().map(|link| format!(" via {}@{}", link.revision, link.stream));
    format!("{}@{}{}", event.revision, event.stream, via.unwrap_or_default())
}

/// `FOLDHOST_TEST_SEED` tries other histories.
pub fn seed() -> u64 {
    std::env::var("FOLDHOST_TEST_SEED").map_or(1, |seed| seed.parse().unwrap())
}

pub fn parsed(texts: BTreeMap<String, String>) -> BTreeMap<String, Value> {
    texts.into_iter().map(|(key, text)| (key, serde_json::from_str(&text).unwrap())).collect()
}

pub fn ndjson(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

pub fn row(stream: impl ToString, data: Value) -> Value {
    json!({"stream": stream.to_string(), "type": "T", "data": data})
}

pub fn timed(stream: impl ToString, second: u64, data: Value) -> Value {
    let mut row = row(stream, data);
    row["time"] = json!(1_700_000_000 + second);
    row
}

pub fn mapped(stream: &str, kind: &str, time: Option<&str>) -> Import {
    let mapping =
        Mapping { stream: stream.into(), kind: kind.into(), time: time.map(Into::into), id: None };
    Import { mapping: Some(mapping), again: true, ..Import::default() }
}

/// The test guests' `trail` after the events at these positions.
pub fn trail(positions: impl IntoIterator<Item = u64>) -> u64 {
    positions
        .into_iter()
        .fold(0, |trail, position| trail.wrapping_mul(1_000_003).wrapping_add(position))
}

#[track_caller]
pub fn assert_says(message: impl ToString, words: &[&str]) {
    let message = message.to_string();
    for word in words {
        assert!(message.contains(word), "{word:?} is not in: {message}");
    }
}

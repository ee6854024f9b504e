//! The projections that are crashed, and a model of their results.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use foldhost::{Event, Store};
use serde_json::{Value, json};

use crate::support::{Guest, trail};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Module {
    /// Emits to `out` and links into `index-a`, for each input.
    EmitterA,
    /// Emits the same, links into `index-b`, and has larger states.
    EmitterB,
    /// Reads the emitter's links and events.
    Reader,
    /// Keeps the `state` of each stream's last event.
    Latest,
    /// Groups the results of `latest` by their `keys`.
    Groups,
    /// Folds in time order.
    Timeline,
}

use Module::{EmitterA, EmitterB, Groups, Latest, Reader, Timeline};

/// Each projection with the modules that it may have. Sources come before their readers.
pub const PROJECTIONS: [(&str, &[Module]); 5] = [
    ("emitter", &[EmitterA, EmitterB]),
    ("latest", &[Latest]),
    ("timeline", &[Timeline, Latest]),
    ("groups", &[Groups]),
    ("reader", &[Reader]),
];

/// The modules and their compiled code. It outlasts a run, so that each is compiled once.
static SHELF: LazyLock<PathBuf> = LazyLock::new(|| {
    let shelf = Path::new(env!("CARGO_TARGET_TMPDIR")).join("crashes");
    let (folder, compiled) = (tempfile::tempdir().unwrap(), "tenants/default/compiled");
    fs::create_dir_all(shelf.join(compiled)).unwrap();
    let store = Store::open(folder.path()).unwrap();
    let mut kept = Vec::new();
    for module in [Latest, EmitterA, EmitterB, Reader, Groups, Timeline] {
        let wasm = module.wasm();
        copy_missing(&shelf.join(compiled), &folder.path().join(compiled));
        store.deploy(&format!("{module:?}").to_lowercase(), &wasm).unwrap();
        kept.push((module, wasm));
    }
    fs::remove_dir_all(shelf.join(compiled)).unwrap();
    copy_missing(&folder.path().join(compiled), &shelf.join(compiled));
    for (module, wasm) in kept {
        fs::write(shelf.join(format!("{module:?}.wasm")), wasm).unwrap();
    }
    shelf
});

fn copy_missing(from: &Path, to: &Path) {
    _ = fs::create_dir(to);
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let copy = to.join(file.file_name());
        if !copy.exists() && fs::hard_link(file.path(), &copy).is_err() {
            fs::copy(file.path(), copy).unwrap();
        }
    }
}

/// Gives a data folder the code of every module, unless it has no tenant yet. Any deploy clears the unused.
pub fn supply_code(data: &Path) {
    if data.join("tenants/default").exists() {
        let compiled = "tenants/default/compiled";
        copy_missing(&SHELF.join(compiled), &data.join(compiled));
    }
}

impl Module {
    fn wasm(self) -> Vec<u8> {
        let inputs = json!({"categories": ["in"]});
        let emitter = |index: &str, list: bool| {
            let always = json!({"emit": ["out"], "link": [index]});
            json!({"define": {"from": inputs, "outputs": true}, "list": list, "always": always})
        };
        match self {
            EmitterA => Guest::Batch.with(emitter("index-a", false)),
            EmitterB => Guest::Plain.with(emitter("index-b", true)),
            Reader => Guest::Batch.defined(json!({"from": {"categories": ["index", "out"]}})),
            Latest => Guest::Raw.defined(json!({"from": inputs, "outputs": false})),
            Groups => {
                Guest::Batch.listing(json!({"from": {"results": ["latest"]}, "key": "computed"}))
            }
            Timeline => Guest::Batch.defined(json!({"from": inputs, "order": "time"})),
        }
    }

    pub fn file(self) -> PathBuf {
        SHELF.join(format!("{self:?}.wasm"))
    }

    /// The stream that it links its inputs into.
    pub fn index(self) -> Option<&'static str> {
        match self {
            EmitterA => Some("index-a"),
            EmitterB => Some("index-b"),
            _ => None,
        }
    }

    /// Its results for a log, less their `sum` and `types`. `index` is that of the live emitter.
    pub fn results(self, log: &[Event], index: Option<&str>) -> BTreeMap<String, Value> {
        let mut keys = BTreeMap::<&str, Vec<&Event>>::new();
        for event in log {
            let key = match (self, event.stream == "out") {
                (Reader, false) => index,
                (Reader, true) | (_, false) => Some(&*event.stream),
                (_, true) => None,
            };
            key.into_iter().for_each(|key| keys.entry(key).or_default().push(event));
        }
        let state = |mut events: Vec<&Event>| {
            if let Latest | Groups = self {
                return events.pop().unwrap().data.deserialize::<Value>().unwrap()["state"].take();
            }
            if self == Timeline {
                events.sort_by_key(|event| event.time);
            }
            let trail = trail(events.iter().map(|event| event.position.0));
            let mut state = json!({"count": events.len(), "trail": trail});
            if self == EmitterB {
                let place = |event: &&Event| format!("{}@{}", event.revision, event.stream);
                state["seen"] = events.iter().map(place).collect();
            }
            state
        };
        let states = keys.into_iter().map(|(key, events)| (key.into(), state(events))).collect();
        if self == Groups { grouped(&states) } else { states }
    }
}

fn grouped(latest: &BTreeMap<String, Value>) -> BTreeMap<String, Value> {
    let mut groups = BTreeMap::<&str, Vec<String>>::new();
    for (key, state) in latest {
        groups.entry(state["keys"][0].as_str().unwrap()).or_default().push(format!("0@{key}"));
    }
    let state = |seen: Vec<String>| json!({"count": seen.len(), "trail": 0, "seen": seen});
    groups.into_iter().map(|(group, seen)| (group.into(), state(seen))).collect()
}

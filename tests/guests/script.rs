//! The fold of both test guests. Each event's data says what it should do.

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

/// Tests overwrite this in the built module, so that one build gives any number of projections.
static SETTINGS: [u8; 512] = {
    let mut bytes = [b'~'; 512];
    bytes[0] = b'@';
    bytes
};

#[derive(Deserialize)]
pub struct Settings {
    pub define: Box<serde_json::value::RawValue>,
    /// Added to the count by each event.
    #[serde(default)]
    pub bonus: u64,
    /// Ignore what events say to do.
    #[serde(default)]
    pub fixed: bool,
    /// List every input in the state.
    #[serde(default)]
    pub list: bool,
    /// Outputs for every event, beside those that it asks for.
    #[serde(default)]
    pub always: Outputs,
}

#[derive(Default, Deserialize)]
pub struct Outputs {
    #[serde(default)]
    pub link: Vec<String>,
    #[serde(default)]
    pub emit: Vec<String>,
}

static CALLS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    pub static SET: Settings = serde_json::from_slice(black_box(&SETTINGS)).expect("settings");
}

#[derive(Deserialize)]
pub struct Order {
    #[serde(default)]
    pub keys: Vec<String>,
    #[serde(default, rename = "do")]
    pub action: String,
    #[serde(default)]
    pub n: u64,
    /// Act for this key only.
    only: Option<String>,
    /// The outputs to make, if it has not come through a link.
    out: Option<Outputs>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    count: u64,
    /// Differs for any other order of the same events.
    trail: u64,
    sum: f64,
    pub types: HashMap<String, u64>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    seen: Vec<String>,
}

impl Order {
    pub fn keys(&self, via: Option<&str>) -> Result<Vec<String>, String> {
        match self.action.as_str() {
            "key-by-link" => Ok(vec![via.unwrap_or("direct").into()]),
            "fail-keys" => Err("no keys for you".into()),
            "many-keys" => Ok((0..self.n).map(|key| key.to_string()).collect()),
            "long-keys" => Ok((0..self.n).map(|key| format!("{key:k<4000}")).collect()),
            _ => Ok(self.keys.clone()),
        }
    }

    /// The streams to link into, and those to emit into.
    pub fn outputs(&self, is_linked: bool) -> [Vec<String>; 2] {
        SET.with(|set| {
            let asked = self.out.iter().filter(|_| !is_linked && !set.fixed);
            let all: Vec<_> = asked.chain([&set.always]).collect();
            let [mut links, emits] =
                [|it: &Outputs| it.link.clone(), |it: &Outputs| it.emit.clone()]
                    .map(|streams| all.iter().flat_map(|it| streams(it)).collect::<Vec<_>>());
            if self.action == "many-links" {
                links.extend((0..self.n).map(|stream| format!("l{stream}")));
            }
            [links, emits]
        })
    }

    pub fn action_for(&self, key: &str) -> &str {
        let acts =
            self.only.as_deref().is_none_or(|only| only == key) && !SET.with(|set| set.fixed);
        if acts { &self.action } else { "" }
    }
}

impl State {
    pub fn see(&mut self, stream: &str, revision: u64, via: Option<(&str, u64)>) {
        if SET.with(|set| set.list) {
            let via = via.map(|(stream, revision)| format!(" via {revision}@{stream}"));
            self.seen.push(format!("{revision}@{stream}{}", via.unwrap_or_default()));
        }
    }

    /// The data of an emitted event.
    pub fn emitted(&self, key: &str, position: u64) -> serde_json::Value {
        serde_json::json!({"key": key, "cause": position, "count": self.count})
    }

    pub fn fold(
        &mut self,
        key: &str,
        position: u64,
        kind: &str,
        order: &Order,
    ) -> Result<(), String> {
        match order.action_for(key) {
            "error" => return Err(format!("cannot fold {position}")),
            "not-first" if self.count == 0 => return Err("this cannot come first".into()),
            "only-first" if self.count > 0 => return Err("this must come first".into()),
            "panic" => panic!("gave up at {position}"),
            "exit" => std::process::exit(3),
            "loop" => loop {
                black_box(());
            },
            "work" => (0..order.n).for_each(|step| _ = black_box(step)),
            "sleep" => std::thread::sleep(Duration::from_secs(3600)),
            "recurse" => _ = recurse(0),
            "hog" => loop {
                std::mem::forget(black_box(Vec::<u8>::with_capacity(1 << 20)));
            },
            // Unlike a hog's, this memory becomes resident.
            "gorge" => loop {
                std::mem::forget(black_box(vec![1_u8; 1 << 20]));
            },
            "nan" => self.sum = f64::NAN,
            "grow" | "many-keys" => self.note = "x".repeat(order.n as usize),
            "print" => (0..order.n).for_each(|line| println!("line {line} of {position}")),
            "say" => println!("{}", order.keys.concat()),
            "quote" => return Err(order.keys.concat()),
            "impure" => self.count += CALLS.fetch_add(1, Ordering::Relaxed),
            "probe" => self.note = probe(),
            _ => {}
        }
        self.count += 1 + SET.with(|set| set.bonus);
        self.trail = self.trail.wrapping_mul(1_000_003).wrapping_add(position);
        self.sum += 0.1 / position.max(1) as f64;
        *self.types.entry(kind.into()).or_default() += 1;
        Ok(())
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) + 1 }
}

/// What can be seen of the world outside.
fn probe() -> String {
    use std::hash::BuildHasher;
    let started = Instant::now();
    let files = std::fs::read_dir("/").is_ok() || std::fs::read_dir(".").is_ok();
    let network = std::net::TcpListener::bind("127.0.0.1:0").is_ok();
    let (variables, now) = (std::env::vars().count(), SystemTime::UNIX_EPOCH.elapsed().ok());
    let random = std::hash::RandomState::new().hash_one(0);
    let elapsed = started.elapsed();
    format!(
        "files {files}, network {network}, variables {variables}, now {now:?}, elapsed {elapsed:?}; {random}"
    )
}

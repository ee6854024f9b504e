//! The conformance guest; `tests/languages_conform.rs` says what it must do.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhost_sdk::{Context, Definition, Event, Projection, Result, Value, json};
use serde::{Deserialize, Serialize};

static CALLS: AtomicU64 = AtomicU64::new(0);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Order {
    keys: Vec<String>,
    r#do: String,
    text: String,
    big: i64,
    n: usize,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    count: u32,
    sum: i64,
    text: String,
    ratio: f64,
    last: String,
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) + 1 }
}

fn described(event: &Event<Order>) -> Result<String> {
    let Event { position, stream, revision, kind, time, id, via, .. } = event;
    let metadata = event.metadata::<Value>()?.unwrap_or_default();
    let (time, id) = (time.as_microsecond(), id.unwrap_or_default());
    let who = metadata["who"].as_str().unwrap_or_default();
    let via = via.map_or("|".into(), |via| format!("{}|{}", via.stream, via.revision));
    Ok(format!("{position}|{stream}|{revision}|{kind}|{time}|{id}|{who}|{via}"))
}

impl Projection for State {
    type Data = Order;

    fn define() -> Definition<Order> {
        let from = Definition::<Order>::new().streams(["solo"]).categories(["c"]);
        from.types(["Do", "Other"]).with_outputs().index(["count"]).search(["text"]).key_by(
            |Event { data: order, .. }, keys| {
                match order.r#do.as_str() {
                    "fail-keys" => return Err(format!("no keys: {}", order.text).into()),
                    "many-keys" => (0..order.n).for_each(|key| keys.add(key)),
                    _ => order.keys.iter().for_each(|key| keys.add(key)),
                }
                Ok(())
            },
        )
    }

    fn fold(&mut self, event: &Event<Order>, context: &mut Context) -> Result {
        let (Order { text, big, n, .. }, key) = (&event.data, context.key());
        let calls = CALLS.fetch_add(1, Relaxed) + 1;
        match event.data.r#do.as_str() {
            "remove" => context.remove(),
            "error" => return Err(format!("cannot fold: {text}").into()),
            "crash" => panic!("crashed"),
            "loop" => loop {
                black_box(());
            },
            "hog" => loop {
                std::mem::forget(black_box(Vec::<u8>::with_capacity(1 << 20)));
            },
            "recurse" => _ = recurse(0),
            "nan" => self.ratio = f64::NAN,
            "print" => println!("{text}"),
            "calls" => self.last = calls.to_string(),
            "describe" => self.last = described(event)?,
            "outputs" => {
                let said = json!({"key": key, "text": text, "big": big});
                context.emit_with_metadata("out", "Said", said, json!({"n": n}))?;
                context.link("seen");
                context.emit("out", "Bare", json!({"key": key}))?;
            }
            "many-links" => (0..*n).for_each(|_| context.link("seen")),
            _ => {}
        }
        self.count += 1;
        self.sum += big;
        if event.data.r#do == "grow" {
            self.text = "x".repeat(*n);
        } else if !text.is_empty() {
            self.text.clone_from(text);
        }
        self.ratio += 0.1 / f64::from(self.count);
        Ok(())
    }
}

foldhost_sdk::export!(State);

//! A projection that counts events, and garbles its replies when one tells it to.
//!
//! An event's data may hold an order such as `!save broken 7!`: a function, whether its reply is to be `broken`
//! for certain or only `odd`, and a seed. Computed keys are the stream's last letter, and `all`.

#![cfg(target_family = "wasm")]

mod garble;

use std::cell::RefCell;
use std::hint::black_box;

use exports::foldhost::batch::folder;
use exports::foldhost::projection::projector::{self, Event, Output, Step};
use garble::{Order, Packed};

wit_bindgen::generate!({
    path: ["../../../wit/projection.wit", "../../../wit/batch"],
    world: "foldhost:batch/batched",
    generate_all,
});

/// What `describe` returns. Tests overwrite it in the built module.
static DEFINITION: [u8; 512] = {
    let mut bytes = [b'~'; 512];
    bytes[0] = b'@';
    bytes
};

#[derive(Default)]
struct State {
    count: u64,
    /// The last order, for `load` and `save` to obey.
    order: String,
}

thread_local! {
    static SLOTS: RefCell<Vec<State>> = const { RefCell::new(Vec::new()) };
}

impl State {
    /// A garbled state reads as a new one.
    fn read(json: &str) -> Self {
        let count = json.strip_prefix(r#"{"count":"#).and_then(|rest| rest.split_once(','));
        let count = count.and_then(|(count, _)| count.parse().ok()).unwrap_or(0);
        Self { count, order: Order::text_in(json).unwrap_or_default().into() }
    }

    fn fold(&mut self, data: &str) {
        self.count += 1;
        if let Some(order) = Order::text_in(data) {
            self.order = order.into();
        }
    }

    fn json(&self) -> String {
        format!(r#"{{"count":{},"order":"!{}!"}}"#, self.count, self.order)
    }
}

fn keys_of(stream: &str) -> Vec<String> {
    vec![stream.chars().last().into_iter().collect(), "all".into()]
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn length(&mut self) -> Option<usize> {
        Some(usize::from_le_bytes(self.take(4)?.try_into().ok()?))
    }

    fn text(&mut self) -> Option<&'a str> {
        let length = self.length()?;
        str::from_utf8(self.take(length)?).ok()
    }

    /// The next event's stream and data.
    fn event(&mut self) -> Option<(&'a str, &'a str)> {
        self.take(32)?;
        let lengths: Vec<_> = (0..7).map_while(|_| self.length()).collect();
        let parts: Vec<_> = lengths.into_iter().map_while(|length| self.take(length)).collect();
        str::from_utf8(parts[0]).ok().zip(str::from_utf8(parts[5]).ok())
    }
}

/// Fails if there is an order for `plain`, so that the host goes on to call that.
fn unpacked<'a>(events: &'a [u8], plain: &str) -> Result<Vec<(&'a str, &'a str)>, String> {
    let mut reader = Reader(events);
    let events: Vec<_> = std::iter::from_fn(|| reader.event()).collect();
    match events.iter().any(|(_, data)| Order::given(plain, data).is_some()) {
        true => Err(format!("ask `{plain}`")),
        false => Ok(events),
    }
}

struct Garbled;

export!(Garbled);

impl projector::Guest for Garbled {
    fn describe() -> String {
        garble::unchecked(black_box(&DEFINITION).trim_ascii_end().into())
    }

    fn keys(event: Event) -> Result<Vec<String>, String> {
        let keys = keys_of(&event.stream);
        match Order::given("keys", &event.data) {
            Some(mut order) => order.or_fail().map(|order| order.keys(keys)),
            None => Ok(keys),
        }
    }

    fn fold(_: String, state: Option<String>, event: Event) -> Result<Step, String> {
        let mut state = State::read(&state.unwrap_or_default());
        state.fold(&event.data);
        match Order::given("fold", &event.data) {
            Some(mut order) => order.or_fail().map(|order| order.step(state.json())),
            None => Ok(Step { state: Some(state.json()), outputs: Vec::new() }),
        }
    }
}

impl folder::Guest for Garbled {
    fn route(events: Vec<u8>) -> Result<Vec<u8>, String> {
        let (mut reply, mut later) = (Packed::default(), None);
        for (stream, data) in unpacked(&events, "keys")? {
            let (mut parsed, mut keys) = (Vec::new(), keys_of(stream));
            if let Some(mut order) = Order::given("route", data) {
                match order.or_fail()?.below(2) {
                    0 => (parsed, keys) = (order.noise(), order.keys(keys)),
                    _ => later = Some(order),
                }
            }
            reply.field(&parsed);
            reply.number(keys.len());
            keys.iter().for_each(|key| reply.field(key.as_bytes()));
        }
        Ok(reply.garbled(later))
    }

    fn load(slots: Vec<u8>) -> Result<(), String> {
        let mut slots = Reader(&slots);
        while let (Some(_), Some(json)) = (slots.text(), slots.text()) {
            // Slots that are left out or doubled give their keys the states of others.
            let copies = match Order::given("load", json) {
                Some(mut order) if order.is_broken => return Err(order.failure()),
                Some(mut order) => order.below(3),
                None => 1,
            };
            SLOTS.with_borrow_mut(|all| all.extend((0..copies).map(|_| State::read(json))));
        }
        Ok(())
    }

    fn apply(events: Vec<u8>, work: Vec<u32>) -> Result<Vec<(u32, Output)>, String> {
        let (events, mut outputs) = (unpacked(&events, "fold")?, Vec::new());
        let work = work.as_chunks().0;
        for &[event, slot] in work {
            let (_, data) = events[event as usize];
            SLOTS.with_borrow_mut(|all| all[slot as usize].fold(data));
            if let Some(mut order) = Order::given("apply", data) {
                outputs.extend(order.or_fail()?.indexed_outputs(work.len()));
            }
        }
        Ok(outputs)
    }

    fn save(slots: Vec<u32>) -> Result<Vec<u8>, String> {
        let (mut reply, mut later) = (Packed::default(), None);
        for slot in slots {
            let mut json = SLOTS.with_borrow(|all| all[slot as usize].json());
            if let Some(mut order) = Order::given("save", &json) {
                match order.or_fail()?.below(2) {
                    0 => json = order.state(json),
                    _ => later = Some(order),
                }
            }
            reply.field(json.as_bytes());
        }
        Ok(reply.garbled(later))
    }
}

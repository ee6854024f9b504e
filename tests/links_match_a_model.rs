//! Reads, followers and folds of every kind get stored links and projections' links as a model says.

use std::collections::BTreeMap;

use fastrand::Rng;
use foldhost::{Position, Read, Timestamp};
use serde_json::{Value, json};

use crate::model::{Delivery, Log};
use crate::support::{Fixture, Guest, of_stream, seed};

fn stream(random: &mut Rng) -> String {
    format!("{}-{}", ["a", "b", "c"][random.usize(..3)], random.u8(..3))
}

fn note_random(log: &mut Log, random: &mut Rng) {
    if random.u8(..3) == 0 {
        return log.note_link(&stream(random), &stream(random), random);
    }
    let own = stream(random);
    let count = if own.starts_with('a') { random.u8(..3) } else { 0 };
    let links: Vec<_> = (0..count).map(|_| format!("d-{}", random.u8(..2))).collect();
    let data = json!({"do": "key-by-link", "out": {"link": links}});
    let time = Timestamp::from_second(1_700_000_000 + log.head as i64 - random.i64(0..20)).unwrap();
    log.note(&own, ["T", "T", "U"][random.usize(..3)], time, data);
}

/// What the linker makes of category `a`, in the order in which its readers get it.
fn derived<'a>(log: &'a Log, always: &[&str]) -> Vec<Delivery<'a>> {
    let (mut all, mut lengths, mut links) =
        (log.arrivals(), BTreeMap::<String, u64>::new(), Vec::new());
    all.sort_by_key(|it| (it.arrival, it.stream().to_owned()));
    for input in all.into_iter().filter(|it| it.category() == "a") {
        let asked = input.event.data["out"]["link"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|_| input.via.is_none());
        for stream in asked.map(|it| it.as_str().unwrap()).chain(always.iter().copied()) {
            let length = lengths.entry(stream.into()).or_default();
            links.push(Delivery { via: Some((stream.into(), *length)), ..input.clone() });
            *length += 1;
        }
    }
    links.sort_by_key(|it| (it.arrival, it.via.clone()));
    links
}

fn model(definition: &Value, log: &Log, always: &[&str]) -> Value {
    let mut all = [log.arrivals(), derived(log, always)].concat();
    all.sort_by_key(|it| it.arrival);
    all.retain(|it| {
        (["b", "d"].contains(&it.category()) || it.stream() == "c-1") && it.event.kind == "T"
    });
    if definition["order"] == "time" {
        all.sort_by_key(|it| it.event.time);
    }
    let mut seen = BTreeMap::<&str, Vec<_>>::new();
    for input in &all {
        let key = match definition["key"].as_str().unwrap() {
            "single" => "all",
            "computed" if input.via.is_none() => "direct",
            _ => input.stream(),
        };
        seen.entry(key).or_default().push(input.place());
    }
    json!(seen)
}

fn places<'a>(deliveries: impl IntoIterator<Item = Delivery<'a>>) -> Vec<String> {
    deliveries.into_iter().map(|it| it.place()).collect()
}

fn check_reads(store: &Fixture, log: &Log, always: &[&str]) {
    let category = |name: &str| Read { category: Some(name.into()), ..Read::default() };
    let resolved = || log.resolved().into_iter();
    for (read, mut expected) in [
        (Read::default(), places(resolved())),
        (category("b"), places(resolved().filter(|it| it.category() == "b"))),
        (
            Read { kind: Some("U".into()), ..Read::default() },
            places(resolved().filter(|it| it.event.kind == "U")),
        ),
        (category("d"), places(derived(log, always))),
    ] {
        assert_eq!(store.listed(&read), expected, "{read:?}");
        expected.reverse();
        assert_eq!(store.listed(&Read { backwards: true, ..read }), expected);
    }
    for name in ["b-1", "d-0"] {
        let mut expected =
            places(resolved().chain(derived(log, always)).filter(|it| it.stream() == name));
        assert_eq!(store.stream(name), expected);
        if !expected.is_empty() {
            expected.reverse();
            assert_eq!(store.listed(&Read { backwards: true, ..of_stream(name) }), expected);
        }
    }
}

#[test]
fn after_each_step_every_reader_of_links_equals_the_model() {
    let (mut random, mut store, mut log) = (Rng::with_seed(seed()), Fixture::new(), Log::default());
    let from = json!({"categories": ["b", "d"], "streams": ["c-1"], "types": ["T"]});
    let mut readers = Vec::new();
    for key in ["stream", "single", "computed"] {
        for order in ["arrival", "time"] {
            let (name, definition) =
                (format!("{key}-{order}"), json!({"from": from, "key": key, "order": order}));
            let guest = [Guest::Batch, Guest::Raw][random.usize(..2)];
            store.deploy(&name, &guest.listing(definition.clone())).unwrap();
            readers.push((name, definition));
        }
    }
    let linker = |guest: Guest, always: &[&str]| {
        guest.with(json!({"define": {"from": {"categories": ["a"]}, "outputs": true}, "always": {"link": always}}))
    };
    let mut always: &[&str] = &[];
    store.deploy("linker", &linker(Guest::Batch, always)).unwrap();
    for step in 0..40 {
        let before = log.head;
        for _ in 0..[1, 2, 30][random.usize(..3)] {
            note_random(&mut log, &mut random);
        }
        // So that the history crosses the indexes' segments.
        for _ in 0..if step % 10 == 5 { 3000 } else { 0 } {
            log.note("filler", "F", Timestamp::UNIX_EPOCH, json!({}));
        }
        log.write(&store, before, step % 10 == 5 || random.bool());
        if step % 10 == 5 {
            log.entries.retain(|_, entry| entry.stream != "filler");
            store.delete("filler", None).unwrap();
        }
        let arrived =
            log.arrivals().into_iter().filter(|it| it.arrival > before && it.stream() == "b-1");
        assert_eq!(
            store.listed(&Read { after: Some(Position(before)), ..of_stream("b-1") }),
            places(arrived)
        );

        for _ in 0..[0, 0, 1, 3][random.usize(..4)] {
            log.delete_some(&store, &mut random);
        }
        match random.u8(..10) {
            0 | 1 => store.restart(random.usize(1..=3)),
            2 => {
                always = [&[][..], &["d-0"], &["d-2", "d-0", "d-2"]][random.usize(..3)];
                let guest = [Guest::Batch, Guest::Raw][random.usize(..2)];
                store.deploy("linker", &linker(guest, always)).unwrap();
            }
            _ => {}
        }
        for (name, definition) in readers.iter().filter(|_| random.u8(..3) > 0) {
            assert_eq!(
                store.seen(name),
                model(definition, &log, always),
                "{name}, step {step}, seed {}",
                seed()
            );
        }
        if random.bool() {
            check_reads(&store, &log, always);
        }
    }
    for name in store.projections().unwrap() {
        let verified = store.verify(&name).unwrap();
        assert!(
            verified.keys > 0 && verified.different == 0 && verified.different_links.is_empty()
        );
    }
}

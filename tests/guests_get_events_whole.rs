//! Awkward events cross the batch interface unchanged, and fold as they do through the plain one.

use std::collections::HashMap;

use foldhost::{Append, Deploy, Expect, Json, NewEvent, Revision, Timestamp};
use serde_json::json;

use crate::noise::{Noise, scaled};
use crate::support::{Fixture, Guest, built_if_possible};

/// A JSON object of these members and some unknown ones, in any order and with any escapes.
fn object(noise: &mut Noise, mut members: Vec<(&str, String)>) -> String {
    for name in ["", "key", "keys "] {
        match noise.u8(..40) {
            // The SDK's tape points into the first 64 KiB of the data, and copies what lies beyond.
            0 => members.push((name, format!("\"{}\"", "x".repeat(noise.usize(65_400..65_600))))),
            1..20 => members.push((name, noise.json())),
            _ => {}
        }
    }
    noise.shuffle(&mut members);
    let member = |(name, value): &(&str, String)| format!("{}:{value}", noise.quoted(name));
    format!("{{{}}}", members.iter().map(member).collect::<Vec<_>>().join(","))
}

fn list(noise: &mut Noise, texts: &[String]) -> String {
    format!("[{}]", texts.iter().map(|text| noise.quoted(text)).collect::<Vec<_>>().join(","))
}

/// Keys that only the event with this number has.
fn own_keys(noise: &mut Noise, number: usize) -> Vec<String> {
    (0..noise.u8(..4)).map(|_| format!("{number}|{}", noise.text())).collect()
}

#[test]
fn an_sdk_sees_each_part_of_an_event_as_it_was_appended() {
    for language in ["rust", "ts", "c"] {
        let Some(wasm) = built_if_possible(&format!("tests/guests/conformance/{language}")) else {
            continue;
        };
        let (store, mut noise) = (Fixture::new(), Noise::new());
        let (mut appends, mut expected) = (Vec::new(), serde_json::Map::new());
        let mut revisions = HashMap::<String, u64>::new();
        for number in 0..scaled(500) {
            let (keys, text, who) = (own_keys(&mut noise, number), noise.text(), noise.text());
            let (big, stream) = (noise.i64(..) >> noise.u8(..64), format!("s{}", noise.name()));
            let members = vec![
                ("keys", list(&mut noise, &keys)),
                ("do", noise.quoted("describe")),
                ("text", noise.quoted(&text)),
                ("big", big.to_string()),
            ];
            let data: Json = object(&mut noise, members).parse().unwrap();
            let mut event = NewEvent::new(noise.pick(&["Do", "Other"]), data);
            let time = noise.i64(-62_167_219_200_000_000..253_402_000_000_000_000);
            event.time = Timestamp::from_microsecond(time).ok();
            event.id = noise.bool().then(|| format!("{number}{}", noise.name()));
            event.metadata = noise.bool().then(|| json!({"who": who}).into());

            // It comes through a link, or from a stream that the guest names.
            let link = noise.bool().then(|| format!("c-{number}{}", noise.name()));
            let stream = if link.is_some() { stream } else { format!("c-{stream}") };
            let next = revisions.entry(stream.clone()).or_default();
            let revision = std::mem::replace(next, *next + 1);
            let last = format!(
                "{}|{stream}|{revision}|{}|{time}|{}|{}|{}",
                appends.len() + 1,
                event.kind,
                event.id.as_deref().unwrap_or_default(),
                if event.metadata.is_some() { &who } else { "" },
                link.as_ref().map_or("|".into(), |link| format!("{link}|0")),
            );
            let state = json!({"count": 1, "sum": big, "text": text, "ratio": 0.1, "last": last});
            expected.extend(keys.into_iter().map(|key| (key, state.clone())));
            let link = link.map(|link| (link, NewEvent::link(&stream, Revision(revision))));
            for (stream, event) in [(stream, event)].into_iter().chain(link) {
                appends.push(Append { stream, expect: Expect::Any, events: vec![event] });
            }
        }
        appends.chunks(100).for_each(|some| _ = store.append_all(some).unwrap());
        store.deploy("p", &wasm).unwrap();
        let states = store.states("p");
        assert_eq!(states.len(), expected.len());
        for (key, state) in states {
            assert_eq!(state, expected[&key], "{language}");
        }
    }
}

/// Data for the test guests, of which some does not fit their type.
fn order(noise: &mut Noise, number: usize) -> String {
    let keys = [own_keys(noise, number % 50), vec!["all".into()]].concat();
    let links = vec![format!("out{}", noise.name())];
    let out = vec![("link", list(noise, &links))];
    let only = noise.pick(&keys);
    let mut members = vec![
        ("keys", list(noise, &keys)),
        ("do", noise.pick(&[r#""echo""#, r#""\u0065cho""#, r#""grow""#, r#""remove""#]).into()),
        ("n", noise.u8(..).to_string()),
        ("only", if noise.one_in(3) { "null".into() } else { noise.quoted(&only) }),
        ("out", if noise.bool() { "null".into() } else { object(noise, out) }),
    ];
    members.retain(|_| !noise.one_in(8));
    if noise.one_in(20) {
        members.push((noise.pick(&["keys", "do", "only", "out"]), noise.json()));
    }
    let data = object(noise, members);
    let damaged = noise.mutated(&data, &["\\ud800", "\\", "0", "-", ".0", "[]", "null"]);
    if noise.one_in(8) && damaged.parse::<Json>().is_ok() { damaged } else { data }
}

#[test]
fn computed_keys_fold_from_the_tape_as_they_do_from_the_json() {
    let mut noise = Noise::new();
    let row = |number| {
        let (stream, data) = (format!("s{}", noise.name()), order(&mut noise, number));
        let metadata = noise.pick(&["null", "[1]", r#"{"é":"\n"}"#]);
        let (stream, id) = (noise.quoted(&stream), noise.quoted(&number.to_string()));
        format!(
            r#"{{"stream":{stream},"type":"T","time":0,"id":{id},"metadata":{metadata},"data":{data}}}"#
        )
    };
    let file: String = (0..scaled(1500)).map(row).collect();
    let folded = |guest: Guest| {
        let store = Fixture::new();
        store.import_text(&file, &Default::default()).unwrap();
        let wasm = guest.listing(json!({"key": "computed", "outputs": true}));
        store.deploy_with("p", &wasm, &Deploy { skip_faults: true, ..Deploy::default() }).unwrap();
        let streams = store.streams("out").map(|stream| stream.unwrap().name);
        let links: Vec<_> = streams.map(|name| (store.stream(&name), name)).collect();
        (store.states("p"), links)
    };
    // The raw guest reads the data with serde_json.
    let expected = folded(Guest::Raw);
    assert!(expected.0.len() > 500 && expected.1.len() > 100);
    for guest in [Guest::Plain, Guest::Batch] {
        let (states, links) = folded(guest);
        assert_eq!(states.len(), expected.0.len(), "{guest:?}");
        states.iter().zip(&expected.0).for_each(|(a, b)| assert_eq!(a, b, "{guest:?}"));
        assert_eq!(links, expected.1, "{guest:?}");
    }
}

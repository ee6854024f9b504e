//! A damaged cursor or event id is refused, or gives a part of what the read would have given anyway.

use std::io::{BufRead, BufReader};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::noise::{NUMBERS, Noise, Tally, scaled};
use crate::served::Served;
use crate::support::{Guest, ndjson, row};

/// With stored links, a projection's links, a gap, and results of several kinds to sort by.
fn furnished() -> Served {
    let server = Served::new();
    let rows = (0..30).map(|nth| match nth % 5 {
        4 => json!({"stream": "a-0", "type": "$>", "data": format!("{}@a-1", nth / 5)}),
        _ => row(format!("a-{}", nth % 4), json!({})),
    });
    let values =
        [json!(1), json!(1.5), json!("é"), json!(null), json!([]), json!("x".repeat(3000))];
    let set = |(nth, value)| row(format!("v-{nth}"), json!({"do": "set", "state": {"v": value}}));
    server
        .ok("POST import", ndjson(rows.chain(values.iter().cycle().take(12).enumerate().map(set))));
    server.ok("DELETE streams/a-1?revision=2", "");
    let settings = json!({"define": {"index": ["v"]}, "always": {"link": ["linked"]}});
    server.ok("PUT projections/p", Guest::Raw.with(settings));
    server
}

fn forged(noise: &mut Noise, given: &[String]) -> String {
    let cursor = noise.pick(given);
    let decoded = BASE64.decode(&cursor).ok();
    match (decoded.and_then(|json| serde_json::from_slice::<Value>(&json).ok()), noise.u8(..4)) {
        (_, 0) => noise.mutated(&cursor, &[".", "0", "9", "-", "+", "=", "A"]),
        (Some(fields), 1) => BASE64.encode(noise.mutated(&fields.to_string(), &["\"", "null"])),
        (Some(Value::Object(mut fields)), _) => {
            let name = noise.pick(&["value", "value", "key", "digest", "version"]);
            fields.remove(name);
            let deep = "[".repeat(1010) + &"]".repeat(1010);
            let value = if noise.one_in(20) { deep } else { noise.json() };
            BASE64.encode(format!(r#"{{"{name}":{value},{}"#, &json!(fields).to_string()[1..]))
        }
        _ => {
            let mut parts: Vec<_> = cursor.split('.').map(String::from).collect();
            let (at, small) = (noise.usize(..parts.len()), noise.u8(..50).to_string());
            parts[at] = if noise.bool() { small } else { noise.pick(&NUMBERS).into() };
            parts.truncate(noise.pick(&[2, 3, 3]));
            parts.join(".")
        }
    }
}

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// Of all that has been given, a forged cursor can ask only for some, each once.
#[track_caller]
fn assert_among(mut given: Vec<Value>, all: &[Value], case: &str) {
    for item in all {
        if let Some(at) = given.iter().position(|it| it == item) {
            given.swap_remove(at);
        }
    }
    assert!(given.is_empty(), "{case}: {given:?}");
}

#[test]
fn in_pages() {
    let (server, mut noise, mut tally) = (furnished(), Noise::new(), Tally::default());
    let reads = [
        ("events?raw=true", "events"),
        ("events?backwards=true", "events"),
        ("events?category=a", "events"),
        ("streams/a-0?raw=false", "events"),
        ("streams/a-1?backwards=true", "events"),
        ("streams/linked?raw=false", "events"),
        ("streams/linked?backwards=true", "events"),
        ("streams?prefix=a", "streams"),
        ("projections/p/results?prefix=v", "results"),
        ("projections/p/results?order_by=v", "results"),
        ("projections/p/results?order_by=v&desc=true", "results"),
    ];
    let cursors = |(path, _): (&str, &str)| -> Vec<String> {
        let next =
            |limit| server.get(&format!("{path}&limit={limit}"))["next"].as_str().map(Into::into);
        (1..40).map_while(next).collect()
    };
    let (given, wholes) =
        (reads.map(cursors), reads.map(|(path, list)| server.get(path)[list].take()));
    for _ in 0..scaled(1000) {
        let (nth, other) = (noise.usize(..reads.len()), noise.usize(..reads.len()));
        let source = &given[noise.pick(&[nth, nth, nth, other])];
        let ((path, list), mut items) = (reads[nth], Vec::new());
        let case = format!("GET {path}&limit=20&cursor={}", encoded(&forged(&mut noise, source)));
        let (status, mut page) = server.as_holder(&server.admin, &case, "");
        assert!(matches!(status, 200 | 400 | 409), "{page} from {case}");
        tally.count(status == 200);
        for pages in (0..).take_while(|_| status == 200) {
            items.extend(page[list].as_array().unwrap().iter().cloned());
            let Some(next) = page["next"].as_str() else { break };
            assert!(pages < 10, "{case} has no end");
            page = server.get(&format!("{path}&limit=20&cursor={}", encoded(next)));
        }
        assert_among(items, wholes[nth].as_array().unwrap(), &case);
    }
    tally.assert_mixed();
}

/// The ids and data of a stream's first page, or None if it is refused.
fn first_page(server: &Served, path: &str, id: Option<&str>) -> Option<(Vec<String>, Vec<Value>)> {
    let bearer = format!("Bearer {}", server.admin);
    let mut headers = vec![("authorization", bearer.as_str()), ("accept", "text/event-stream")];
    headers.extend(id.map(|id| ("last-event-id", id)));
    let response = server.send(&format!("GET {path}"), &headers, "").unwrap();
    if response.status() == 400 {
        return None;
    }
    assert_eq!(response.status(), 200, "{path} from {id:?}");
    let lines = BufReader::new(response.into_body().into_reader()).lines().map(Result::unwrap);
    let lines: Vec<_> = lines.take_while(|line| line != ": following").collect();
    let values = |name| lines.iter().filter_map(move |line| line.strip_prefix(name));
    let data = values("data: ").map(|json| serde_json::from_str(json).unwrap());
    Some((values("id: ").map(Into::into).collect(), data.collect()))
}

#[test]
fn in_streams() {
    let (server, mut noise, mut tally) = (furnished(), Noise::new(), Tally::default());
    let paths = ["events", "streams/a-0", "streams/linked", "projections/p/results"];
    let wholes = paths.map(|path| first_page(&server, path, None).unwrap());
    for _ in 0..scaled(200) {
        let (nth, other) = (noise.usize(..paths.len()), noise.usize(..paths.len()));
        let (ids, _) = &wholes[noise.pick(&[nth, nth, nth, other])];
        let id = forged(&mut noise, ids).replace(|it: char| !it.is_ascii_graphic(), "");
        let page = first_page(&server, paths[nth], Some(&id));
        tally.count(page.is_some());
        let (_, mut data) = page.unwrap_or_default();
        if data.first() == Some(&json!({"reset": true})) {
            assert_eq!(data.split_off(1), wholes[nth].1, "{id:?}");
        } else {
            assert_among(data.clone(), &wholes[nth].1, &format!("{} from {id:?}", paths[nth]));
        }
        // Starting again unannounced would repeat all that the follower has.
        let is_numbers = id.split('.').all(|part| part.parse::<u64>().is_ok());
        assert!(is_numbers || data.is_empty(), "{} from {id:?}", paths[nth]);
    }
    tally.assert_mixed();
}

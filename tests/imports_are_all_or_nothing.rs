//! A file is imported whole, or the error names its line and cause and nothing is written.

use std::io::Write;

use foldhost::{ErrorKind, Import};
use serde_json::json;

use crate::support::{Fixture, assert_says, mapped, ndjson, row};

const FIRST: &str = r#"{"stream":"a-1","type":"T","time":"2020-01-01T00:00:00Z","data":{"z":1.10,"é":[9007199254740993]}}"#;
const SECOND: &str =
    r#"{"stream":"b","type":"U","time":"2020-01-02T00:00:00Z","data":null,"id":"x","metadata":{}}"#;

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_way_of_saving_json_gives_the_same_events() {
    let events_of = |bytes: &[u8], options: &Import| {
        let store = Fixture::new();
        store.import_text(bytes, options).unwrap();
        store.events()
    };
    let clean = format!("{FIRST}\n{SECOND}\n");
    let expected = events_of(clean.as_bytes(), &Import::default());
    assert_eq!(expected[0].data.as_str(), r#"{"z":1.10,"é":[9007199254740993]}"#);
    let array = format!("[{FIRST},{SECOND}]");
    let variants = [
        clean.trim_end().into(),
        format!("\u{feff}{FIRST}\r\n\r\n{SECOND}\r\n").into_bytes(),
        clean.replace(",\"", ",\n\t\"").into_bytes(),
        array.replace('{', "{\r\n  ").into_bytes(),
        gzip(&array),
        [gzip(FIRST), gzip(SECOND)].concat(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for (index, bytes) in variants.iter().enumerate() {
        assert_eq!(events_of(bytes, &Import::default()), expected, "variant {index}");
    }
    let large = format!("[{}]", vec![r#"{"n":-12.5e3,"s":"é]"}"#; 300_000].join(","));
    let document = format!(r#"{{"before":{large},"a":{{"b.c":[0,{array}]}},"after":1}}"#);
    let rooted = Import { root: Some("a.b.c.1".into()), ..Import::default() };
    assert_eq!(events_of(document.as_bytes(), &rooted), expected);
}

#[test]
fn a_bad_row_is_told_by_file_line_and_cause() {
    let store = Fixture::new();
    // More than one window and one batch come before it.
    let good = ndjson((0..9999).map(|index| row(format!("é-{index}"), json!(index))));
    let huge = |bytes| format!(r#"{{"stream":"s","type":"T","data":"{}"}}"#, "x".repeat(bytes));
    let cases: [(&[u8], &str); _] = [
        (br#"{"stream":"s","type":"T","data":{"a":}}"#, "bad JSON: expected value"),
        (br#"{"stream":"s","type":"T","data":{"a":1"#, "bad JSON"),
        (br#"{"stream":"s","data":1}"#, r#"needs "type""#),
        (br#"{"stream":"s","type":"T"}"#, r#"needs "data""#),
        (br#"{"stream":["s"],"type":"T","data":1}"#, "object or array"),
        (br#"{"stream":"$s","type":"T","data":1}"#, "reserved"),
        (br#"{"stream":"s","type":"T","data":1,"colour":2}"#, r#""colour" would be lost"#),
        (br#"{"stream":"s","type":"T","data":1,"data":2}"#, r#""data" would be lost"#),
        (br#"{"stream":"s","type":"T","data":1,"time":"03/04/2013"}"#, "--time-format"),
        (br#"{"stream":"s","type":"T","data":1,"revision":-1}"#, "not a whole number"),
        (r#"{"stream":"é-5","type":"T","data":1,"revision":0}"#.as_bytes(), "last revision is 0"),
        (b"{\"stream\":\"caf\xe9\",\"type\":\"T\",\"data\":1}", "--encoding"),
        (b"17", "must be a JSON object"),
        (huge(1 << 20).leak().as_bytes(), "event_bytes"),
        (huge(20 << 20).leak().as_bytes(), "event_bytes"),
    ];
    for (bad, words) in cases {
        let file = [good.as_bytes(), bad, b"\n", FIRST.as_bytes()].concat();
        assert_says(
            store.import_text(file, &Import::default()).unwrap_err(),
            &["file, line 10000: ", words],
        );
    }
    let cut_array = format!("[\n{FIRST},\n{SECOND}");
    assert_says(
        store.import_text(cut_array, &Import::default()).unwrap_err(),
        &["line 3", "the file ends"],
    );
    assert_says(
        store.import_text(format!("[\n{FIRST},\n]"), &Import::default()).unwrap_err(),
        &["line 3", "trailing comma"],
    );
    let zipped = gzip(&good);
    assert_eq!(
        store.import_text(&zipped[..zipped.len() - 4], &Import::default()).unwrap_err().kind(),
        ErrorKind::Input
    );
    assert_eq!((store.events().len(), store.streams("").count()), (0, 0));
}

#[test]
fn templates_map_any_rows_and_keep_each_whole() {
    let store = Fixture::new();
    let whole = r#"{"a.b":12345678901234567890,"p":{"kind":"caf\u00e9","at":[1517966773840]}}"#;
    store.import_text(whole, &mapped("{{x}}-{a.b}", "{ p.kind }", Some("{p.at.0}"))).unwrap();
    let event = &store.events()[0];
    assert_eq!((event.stream.as_str(), event.kind.as_str()), ("{x}-12345678901234567890", "café"));
    assert_eq!(
        (event.time.to_string().as_str(), event.data.as_str()),
        ("2018-02-07T01:26:13.84Z", whole)
    );

    let refusal = |text, stream| store.import_text(text, &mapped(stream, "T", None)).unwrap_err();
    assert_says(refusal("{\"id\":1}\n{\"id\":null}", "s-{id}"), &["line 2", "empty or null"]);
    assert_says(
        refusal(r#"{"rows":[{"id":1}]}"#, "s-{id}"),
        &[r#"if "rows" holds the rows"#, "--root"],
    );
    assert_says(refusal("{}", "s-{id"), &["never closed"]);
    let rooted = Import { root: Some("items".into()), ..Import::default() };
    assert_says(
        store.import_text(r#"{"rows":[]}"#, &rooted).unwrap_err(),
        &[r#"no "items", only "rows""#],
    );
}

#[test]
fn the_same_file_needs_again_and_a_dry_run_does_not_count() {
    let store = Fixture::new();
    let file = format!("{FIRST}\n{SECOND}\n{SECOND}\n");
    let import =
        |dry_run, again| store.import_text(&file, &Import { dry_run, again, ..Import::default() });
    let rehearsed = import(true, false).unwrap();
    assert_eq!((rehearsed.events, rehearsed.repeated, store.events().len()), (2, 1, 0));
    assert_eq!(import(false, false).unwrap(), rehearsed);
    assert_eq!(rehearsed.sample, store.events());
    assert_eq!(import(false, false).unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!((import(false, true).unwrap().events, store.events().len()), (1, 3));
    // It would also conflict with itself.
    let numbered = r#"{"stream":"n","type":"T","data":1,"revision":0}"#;
    store.import_text(numbered, &Import::default()).unwrap();
    assert_says(store.import_text(numbered, &Import::default()).unwrap_err(), &["--again"]);
    for empty in ["", "\n", "[]"] {
        assert_eq!(store.import_text(empty, &Import::default()).unwrap().events, 0);
    }
}

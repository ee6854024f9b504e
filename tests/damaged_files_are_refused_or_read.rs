//! A damaged file or time gives sound events or an error that blames the input, and never half of either.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhost::{Csv, DecimalMark, ErrorKind, Import, Json, Read, Timestamp, parse_time};

use crate::noise::{Noise, Tally, scaled};
use crate::support::{Fixture, mapped};

const TIME_PIECES: [&str; 16] = [
    "0",
    "9",
    "-",
    "+",
    ":",
    ".",
    ",",
    "/",
    "T",
    "Z",
    " ",
    "60",
    "PM",
    " UTC",
    "[Asia/Tokyo]",
    "-00",
];

/// A time, and one of its spellings that `import` reads as they are.
fn spelled_time(noise: &mut Noise) -> (Timestamp, String) {
    // Before 1976, milliseconds can also spell a date and a minute.
    let second = Timestamp::from_second(noise.i64(211_000_000..4_000_000_000)).unwrap();
    let fine =
        Timestamp::from_microsecond(second.as_microsecond() + noise.i64(0..1_000_000)).unwrap();
    let minutes = noise.i64(-48..56) * 15;
    let local = |time: Timestamp, pattern, colon| {
        let clock = Timestamp::from_microsecond(time.as_microsecond() + minutes * 60_000_000);
        let (sign, hours) = (if minutes < 0 { '-' } else { '+' }, minutes.abs() / 60);
        let offset = format!("{sign}{hours:02}{colon}{:02}", minutes.abs() % 60);
        (time, format!("{}{offset}", clock.unwrap().strftime(pattern)))
    };
    let utc = |time: Timestamp, pattern| (time, time.strftime(pattern).to_string());
    match noise.u8(..8) {
        0 => local(fine, "%Y-%m-%dT%H:%M:%S%.f", ":"),
        1 => local(second, "%Y.%m.%d %H:%M:%S ", ""),
        2 => utc(second, "%Y/%-m/%-d %-I:%M:%S %p"),
        3 => utc(second, "%Y%m%d%H%M%S"),
        4 => utc(fine, "%Y-%m-%d %H:%M:%S%.f UTC"),
        5 => utc(fine, "%s%.f"),
        6 => (second, second.as_millisecond().to_string()),
        _ => (fine, fine.as_microsecond().to_string()),
    }
}

#[test]
fn a_time_reads_as_it_was_spelled_and_a_damaged_one_as_rfc_3339_has_it() {
    let (mut noise, mut tally) = (Noise::new(), Tally::default());
    let pattern = r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$";
    let rfc_3339 = regex_lite::Regex::new(pattern).unwrap();
    for _ in 0..scaled(20_000) {
        let (time, text) = spelled_time(&mut noise);
        assert_eq!(parse_time(&text).ok(), Some(time), "{text}");
        let text = noise.mutated(&text, &TIME_PIECES);
        let read = tally.of(parse_time(&text), &text);
        if rfc_3339.is_match(&text) {
            assert_eq!(read, text.parse().ok(), "{text}");
        }
    }
    tally.assert_mixed();
}

/// A sound file, the options that it needs, and how many events it has.
fn sound_file(noise: &mut Noise) -> (String, Import, u64) {
    let (format, count) = (noise.u8(..6), noise.u64(1..5));
    let delimiter = noise.pick(&[",", ";", "\t", "|"]);
    let cells = |cells: [&str; 4]| {
        cells.map(|it| format!("\"{}\"", it.replace('"', "\"\""))).join(delimiter)
    };
    let row = |nth| {
        let (time, data, name) =
            (spelled_time(noise).1, noise.json(), format!("s{}", noise.name()));
        let stream = noise.quoted(&name);
        match (format, noise.u8(..5)) {
            (0, 0) => format!(r#"{{"stream":{stream},"type":"$>","data":"0@sa"}}"#),
            (0, 1) => format!(
                r#"{{"stream":{stream},"type":"T","data":1,"id":"{nth}","metadata":{data}}}"#
            ),
            (0, 2) => format!(r#"{{"stream":{stream},"type":"T","data":1,"revision":1{nth}0}}"#),
            (0..4, _) => {
                format!(r#"{{"stream":{stream},"type":"T","time":"{time}","data":{data}}}"#)
            }
            (4, _) => cells([&name, "T", &time, &data]),
            _ => [
                format!("s{nth}").as_str(),
                "T",
                &time,
                noise.pick(&["7", "-1e3", "", "TRUE", "007"]),
            ]
            .join(delimiter),
        }
    };
    let rows: Vec<_> = (0..count).map(row).collect();
    let (ready, by_templates) = (Import::default(), mapped("{stream}", "{type}", Some("{time}")));
    let (header, line_end) =
        (["stream", "type", "time", "data"].join(delimiter), noise.pick(&["\n", "\r\n"]));
    let (text, options) = match format {
        0 => (rows.join(line_end), ready),
        1 => (format!("[{}]", rows.join(",\n")), ready),
        2 => (rows.join(" "), by_templates),
        3 => {
            let text = format!(r#"{{"x":{},"a":[0,{{"b":[{}]}}]}}"#, noise.json(), rows.join(","));
            (text, Import { root: Some("a.1.b".into()), ..by_templates })
        }
        4 => (format!("{header}{line_end}{}", rows.join(line_end)), ready),
        _ => (format!("Title\n\n{header}{line_end}{}\n", rows.join(line_end)), by_templates),
    };
    (text, Import { again: true, ..options }, count)
}

fn encoded(noise: &mut Noise, text: &[u8]) -> Vec<u8> {
    let units =
        || format!("\u{feff}{}", String::from_utf8_lossy(text)).encode_utf16().collect::<Vec<_>>();
    match noise.u8(..10) {
        0 => units().into_iter().flat_map(u16::to_le_bytes).collect(),
        1 => units().into_iter().flat_map(u16::to_be_bytes).collect(),
        2 => {
            let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
            packed.write_all(text).unwrap();
            packed.finish().unwrap()
        }
        _ => text.into(),
    }
}

fn meddle(noise: &mut Noise, options: &mut Import) {
    let mut one_of = |texts: &[&str], pieces: &[&str]| {
        let text = noise.pick(texts);
        Some(if noise.bool() { text.into() } else { noise.mutated(text, pieces) })
    };
    let directives = ["%", "%s", "%Q", "%Z", "%z", "%f", "%j", "%G%V%u", "%C", "%99", "%y"];
    let other = Import {
        root: one_of(&["a.1", "x", "0", "a.1.b"], &["."]),
        timezone: one_of(&["Europe/Amsterdam", "-25:59"], &TIME_PIECES),
        time_format: one_of(&["seconds", "microseconds", "%Y%m%d%H%M%S", "%s%.f"], &directives),
        encoding: one_of(&["utf-16", "windows-1252", "shift_jis", "iso-2022-kr"], &["-"]),
        csv: Csv {
            delimiter: noise.text().chars().next().filter(|_| noise.one_in(3)),
            header_line: noise.pick(&[None, None, Some(0), Some(1), Some(3), Some(u64::MAX)]),
            literal_quotes: noise.bool(),
            decimal_mark: noise.pick(&[None, Some(DecimalMark::Point), Some(DecimalMark::Comma)]),
            text_columns: noise.pick(&[vec![], vec!["data".into()], vec![String::new()]]),
        },
        ..Import::default()
    };
    match noise.u8(..6) {
        0 => options.root = other.root,
        1 => options.timezone = other.timezone,
        2 => options.time_format = other.time_format,
        3 => options.encoding = other.encoding,
        _ => options.csv = other.csv,
    }
}

#[test]
fn a_damaged_file_is_refused_whole_or_gives_events_that_export_and_import_again() {
    let marks =
        ["\"", "\"\"", "\\", ",", ";", "\t", "\n", "\r", "{", "}", "[", "]", "\\ud800", "1,5"];
    let (empty, mut noise, mut tally) = (Fixture::new(), Noise::new(), Tally::default());
    for _ in 0..scaled(10) {
        let (store, mut written) = (Fixture::new(), 0);
        for _ in 0..300 {
            let (text, mut options, count) = sound_file(&mut noise);
            let mut file = encoded(&mut noise, text.as_bytes());
            match noise.u8(..10) {
                0 => {
                    let imported = empty.import_text(file, &Import { dry_run: true, ..options });
                    let events = imported.map(|it| it.events).map_err(|error| error.to_string());
                    assert_eq!(events, Ok(count), "{text}");
                    continue;
                }
                1 | 2 => meddle(&mut noise, &mut options),
                3 | 4 => file = noise.damaged(&file, &marks),
                _ => {
                    let damaged = noise.damaged(text.as_bytes(), &marks);
                    file = encoded(&mut noise, &damaged);
                }
            }
            let input = (file.escape_ascii().to_string(), &options);
            written += match store.import_text(&file, &options) {
                Err(error) if error.kind() == ErrorKind::Conflict => 0,
                outcome => tally.of(outcome, &input).map_or(0, |imported| imported.events),
            };
            assert_eq!(store.info().unwrap().position.0, written, "{input:?}");
        }
        let events = store.read(&Read { raw: true, ..Read::default() }).unwrap();
        let events: Vec<_> = events.map(Result::unwrap).collect();
        assert_eq!(events.len() as u64, written);
        for json in events.iter().flat_map(|event| event.metadata.iter().chain([&event.data])) {
            assert_eq!(json.as_str().parse::<Json>().ok().as_ref(), Some(json));
        }
        let export =
            |store: &Fixture| store.export().unwrap().map(Result::unwrap).collect::<Vec<_>>();
        let (lines, copy) = (export(&store), Fixture::new());
        copy.import_text(lines.join("\n"), &Import::default()).unwrap();
        assert_eq!(export(&copy), lines);
    }
    tally.assert_mixed();
}

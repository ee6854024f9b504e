//! Links, templates, filters and JSON are read as small models of their grammars read them.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use foldhost::{
    Comparison, Expect, Field, Filter, Freshness, Import, Json, NewEvent, Operand, Query, Result,
};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::noise::{NUMBERS, Noise, Tally, scaled};
use crate::support::{Fixture, Guest, mapped, of_stream, row};

fn is_stream(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('$') && !name.contains(char::is_control)
}

fn model_link(kind: &str, data: &str) -> Option<(u64, String)> {
    let (digits, stream) = if kind == "$>" {
        let text: String = serde_json::from_str(data).ok()?;
        let at = text.find('@')?;
        (text[..at].to_owned(), text[at + 1..].to_owned())
    } else {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(data).ok()?;
        let stream = serde_json::from_str(members.get("stream")?.get()).ok()?;
        (members.get("sequence")?.get().to_owned(), stream)
    };
    let revision = digits.chars().try_fold(0, |sum: u64, digit| {
        Some(sum * 10 + u64::from(digit.to_digit(10)?)).filter(|&sum| sum < 1 << 53)
    })?;
    (!digits.is_empty() && is_stream(&stream)).then_some((revision, stream))
}

fn link_data(noise: &mut Noise, kind: &str) -> String {
    let (revision, stream) = (noise.pick(&[&NUMBERS[..], &["19"; 30]].concat()), noise.text());
    if noise.one_in(20) {
        return noise.json();
    }
    if (kind == "$>") != noise.one_in(20) {
        let mut text = format!("{revision}@{stream}");
        if noise.bool() {
            text = noise.mutated(&text, &["@", "0", "+", "-", " ", "$", "٣"]);
        }
        return noise.quoted(&text);
    }
    let mut members = [
        format!("{}:{}", noise.quoted("stream"), noise.quoted(&stream)),
        format!("{} : {revision}", noise.quoted("sequence")),
        format!(r#""other":{}"#, noise.json()),
    ];
    noise.shuffle(&mut members);
    let data = format!(" {{{}}}", members.join(","));
    if noise.bool() { data } else { noise.mutated(&data, &["\"", "[", "]", "0", ".0", "-", " "]) }
}

#[test]
fn a_link_is_accepted_when_the_model_accepts_it_and_leads_where_it_says() {
    let (store, mut noise, mut tally) = (Fixture::new(), Noise::new(), Tally::default());
    let mut aims = Vec::new();
    for _ in 0..scaled(3000) {
        let kind = noise.pick(&["$>", "$link"]);
        let data = link_data(&mut noise, kind);
        let Ok(json) = data.parse::<Json>() else { continue };
        let appended = store.append("the links", Expect::Any, &[NewEvent::new(kind, json)]);
        let aim = model_link(kind, &data);
        assert_eq!(tally.of(appended, &data).is_some(), aim.is_some(), "{kind} {data}");
        aims.extend(aim);
    }
    tally.assert_mixed();

    let mut targets = aims.clone();
    targets.sort();
    targets.dedup();
    store.add_all(targets.iter().map(
        |(revision, stream)| json!({"stream": stream, "revision": revision, "type": "T", "data": 0}),
    ));
    let read = store.read(&of_stream("the links")).unwrap().map(Result::unwrap);
    assert_eq!(read.map(|event| (event.revision.0, event.stream)).collect::<Vec<_>>(), aims);
}

fn model_fill(template: &str, value_of: impl Fn(&str) -> Option<String>) -> Option<String> {
    let (mut letters, mut filled) = (template.chars().peekable(), String::new());
    while let Some(letter) = letters.next() {
        match letter {
            '{' | '}' if letters.next_if_eq(&letter).is_some() => filled.push(letter),
            '}' => return None,
            '{' => {
                let name: String =
                    std::iter::from_fn(|| letters.next_if(|&it| it != '}')).collect();
                letters.next()?;
                filled += &value_of(name.trim())?;
            }
            _ => filled.push(letter),
        }
    }
    Some(filled).filter(|stream| is_stream(stream))
}

#[test]
fn a_template_is_filled_as_the_model_fills_it() {
    const JSON: &str = r#"{"a":"x{a}","é b":1.50,"n":null,"e":"","d.o":true,
                           "d":{"o":"hidden","l":[{"k":"\u00e9"},7]},"{":"$"}"#;
    const CSV: &str = "a,é b,n,e,d.o,d.l.0.k,d.l.1,{\nx{a},1.50,,,true,é,7,$\n";
    let values = BTreeMap::from([
        ("a", "x{a}"),
        ("é b", "1.50"),
        ("d.o", "true"),
        ("d.l.0.k", "é"),
        ("d.l.1", "7"),
        ("{", "$"),
    ]);
    let good =
        ["{a}", "{ a\t}", "{é b}", "{d.o}", "{d.l.0.k}", "{d.l.1}", "{ {}", "{{", "}}", "é-"];
    let bad = ["{", "}", "{}", "{n}", "{e}", "{d}", "{d.l}", "{d.l.2}", "{a.}", "."];
    let (store, mut noise, mut tally) = (Fixture::new(), Noise::new(), Tally::default());
    for _ in 0..scaled(1500) {
        let mut template = noise.joined(&good, 4);
        if noise.bool() {
            template = noise.mutated(&template, &bad);
        }
        let file = noise.pick(&[JSON, CSV]);
        let value_of = |name: &str| {
            let name = if file == CSV { name.to_lowercase() } else { name.into() };
            values.get(name.as_str()).map(|value| value.to_string())
        };
        // The type names a column, so that the header is found whatever the stream names.
        let options = Import { dry_run: true, ..mapped(&template, "{a}", None) };
        let imported = tally.of(store.import_text(file, &options), &template);
        let stream = imported.map(|imported| imported.sample[0].stream.clone());
        assert_eq!(stream, model_fill(&template, value_of), "{template:?} on {file}");
    }
    tally.assert_mixed();
}

const SIGNS: [(&str, Comparison); 7] = [
    ("=", Comparison::Equal),
    ("==", Comparison::Equal),
    ("!=", Comparison::NotEqual),
    ("<", Comparison::Less),
    ("<=", Comparison::AtMost),
    (">", Comparison::Greater),
    (">=", Comparison::AtLeast),
];

fn is_field(path: &str) -> bool {
    !format!(".{path}.").contains("..") && !path.contains(char::is_control)
}

fn model_filter(text: &str) -> Option<(String, Comparison, Operand)> {
    let pattern = regex_lite::Regex::new("(?s)^(.*?)(!=|[<>=]=?)(.*)$").unwrap();
    let (_, [field, sign, value]) = pattern.captures(text)?.extract();
    let operand = match value.trim().chars().next() {
        Some('"') => Operand::Text(serde_json::from_str(value.trim()).ok()?),
        Some('=' | '<' | '>') => return None,
        _ => Operand::Word(value.trim().into()),
    };
    let (_, comparison) = SIGNS.into_iter().find(|it| it.0 == sign)?;
    is_field(field.trim()).then(|| (field.trim().into(), comparison, operand))
}

fn filter_text(noise: &mut Noise) -> String {
    let (text, sign) = (noise.text(), noise.pick(&SIGNS).0);
    let value = match noise.u8(..3) {
        0 => noise.quoted(&text),
        1 => noise.json(),
        _ => text,
    };
    let filter = format!("{}{sign}{value}", noise.name());
    let pieces = ["=", "!", "<", ">", ".", "\"", " ", "\\"];
    if noise.bool() { filter } else { noise.mutated(&filter, &pieces) }
}

#[test]
fn a_filter_or_field_is_read_as_the_model_reads_it_and_prints_as_itself() {
    let (mut noise, mut filters, mut fields) = (Noise::new(), Tally::default(), Tally::default());
    for _ in 0..scaled(20_000) {
        let text = filter_text(&mut noise);
        let filter: Option<Filter> = filters.of(text.parse(), &text);
        let parts = filter.clone().map(|it| (it.field.to_string(), it.comparison, it.operand));
        assert_eq!(parts, model_filter(&text), "{text:?}");
        if let Some(filter) = filter {
            assert_eq!(filter.to_string().parse().ok(), Some(filter), "{text:?}");
        }
        let field: Option<Field> = fields.of(text.parse(), &text);
        assert_eq!(field.map(|field| field.to_string()), is_field(&text).then_some(text));
    }
    filters.assert_mixed();
    fields.assert_mixed();
}

#[test]
fn a_filter_on_any_field_finds_the_state_that_has_its_value_there() {
    let (store, mut noise) = (Fixture::new(), Noise::new());
    store.deploy("p", &Guest::Raw.defined(json!({"search": ["text"]}))).unwrap();
    let keys = |query: &Query| {
        let mut keys = Vec::new();
        let each = |entry: foldhost::Entry| {
            keys.push(entry.key);
            ControlFlow::Continue(())
        };
        store.query("p", query, Freshness::default(), each).map(|_| keys)
    };
    for _ in 0..scaled(10) {
        let mut cases = Vec::new();
        for _ in 0..40 {
            let path: Vec<_> =
                (0..noise.u8(1..3)).map(|_| noise.name().replace('.', "_")).collect();
            cases.push((path, noise.text()));
        }
        store.add_all(cases.iter().enumerate().map(|(key, (path, value))| {
            let mut state = noise.quoted(value);
            for name in path.iter().rev() {
                state = format!("{{{}:{state}}}", noise.quoted(name));
            }
            row(key, json!({"do": "verbatim", "state": state}))
        }));
        for (path, value) in &cases {
            let (field, operand) = (path.join(".").parse().unwrap(), Operand::Text(value.clone()));
            let filter = Filter { field, comparison: Comparison::Equal, operand };
            let has_it = |key: &usize| (&cases[*key].0, &cases[*key].1) == (path, value);
            let mut expected: Vec<_> = (0..40).filter(has_it).map(|key| key.to_string()).collect();
            expected.sort();
            let found = keys(&Query { filters: vec![filter.clone()], ..Query::default() });
            assert_eq!(found.unwrap(), expected, "{filter}");

            // Whatever else is asked, `=` and `!=` share the results out between them.
            let mut query = Query {
                prefix: noise.pick(&["", "", "1", "%", "\0"]).into(),
                filters: filter_text(&mut noise).parse().into_iter().collect(),
                search: noise.one_in(5).then(|| noise.text() + "a"),
                order_by: noise.name().parse().ok(),
                descending: noise.bool(),
                limit: None,
            };
            let all = keys(&query).unwrap_or_else(|error| panic!("{query:?}: {error}"));
            let operand = Operand::Word(noise.pick(&[value.as_str(), "null", "0", "1e999"]).into());
            let mut shares = 0;
            for comparison in [Comparison::Equal, Comparison::NotEqual] {
                query.filters.push(Filter {
                    comparison,
                    operand: operand.clone(),
                    ..filter.clone()
                });
                shares += keys(&query).unwrap().len();
                query.filters.pop();
            }
            assert_eq!(shares, all.len(), "{query:?}, {filter}");
        }
    }
}

fn model_compact(json: &str) -> String {
    let (mut is_inside, mut is_escaped) = (false, false);
    let stays = |letter: &char| {
        is_inside ^= *letter == '"' && !is_escaped;
        is_escaped = *letter == '\\' && !is_escaped;
        is_inside || !letter.is_whitespace()
    };
    json.chars().filter(stays).collect()
}

#[test]
fn json_loses_the_white_space_between_its_tokens_and_nothing_else() {
    let (mut noise, mut mutants) = (Noise::new(), Tally::default());
    for _ in 0..scaled(20_000) {
        let (tokens, odds) = (noise.tokens(4), noise.pick(&[2, 8, 30]));
        let mut space = || match noise.one_in(odds) {
            true => noise.joined(&[" ", "\t", "\n", "\r"], 2),
            false => String::new(),
        };
        let spaced: String = tokens.iter().map(|token| space() + token + &space()).collect();
        assert_eq!(spaced.parse::<Json>().unwrap().as_str(), tokens.concat());

        let text =
            noise.mutated(&spaced, &["\"", "\\", "\\\"", " ", " ,", "] ", "\u{c}", "\\ud800"]);
        let json = text.parse::<Json>().map_err(|error| foldhost::Error::Input(error.to_string()));
        let json = mutants.of(json, &text).map(String::from);
        let is_json = serde_json::from_str::<&RawValue>(&text).is_ok();
        assert_eq!(json, is_json.then(|| model_compact(&text)), "{text:?}");
        assert_eq!(serde_json::from_str::<Json>(&text).ok().map(String::from), json, "{text:?}");
        let value = |text: &str| serde_json::from_str::<Value>(text).ok();
        assert_eq!(json.as_deref().and_then(value), value(&text), "{text:?}");
    }
    mutants.assert_mixed();
}

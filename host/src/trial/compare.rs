//! Finds the fields in which two outcomes differ.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::outcome::Outcome;
use crate::model::Json;

/// One value that differs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Mismatch {
    /// The key, emitted event or link stream, in words.
    pub item: String,
    /// Where in it, such as `items[2].quantity`. Empty for the whole.
    pub field: String,
    /// What each side has there, if anything.
    pub values: [Option<Json>; 2],
}

type Pair<'a> = [Option<&'a Json>; 2];

/// The order of an object's members and the spelling of its values do not count.
pub(super) fn with_expected(expected: &Outcome, outcome: &Outcome) -> Vec<Mismatch> {
    let mut found = Vec::new();
    each_item([expected, outcome], expected.outputs() > 0, |item, pair| {
        fields(item, String::new(), pair, &mut found);
    });
    found
}

/// They do count, as they would for `verify`.
pub(super) fn exactly(one: &Outcome, other: &Outcome) -> Vec<Mismatch> {
    let mut found = Vec::new();
    each_item([one, other], true, |item, pair| {
        let before = found.len();
        fields(item, String::new(), pair, &mut found);
        if found.len() == before && pair[0] != pair[1] {
            found.push(mismatch(item, String::new(), pair));
        }
    });
    found
}

fn each_item(sides: [&Outcome; 2], with_outputs: bool, mut each: impl FnMut(&str, Pair<'_>)) {
    for key in names(sides.map(|side| &side.results)) {
        each(&format!("key {key:?}"), sides.map(|side| side.results.get(key)));
    }
    if !with_outputs {
        return;
    }
    for index in 0..sides[0].emits.len().max(sides[1].emits.len()) {
        each(&format!("emitted event {}", index + 1), sides.map(|side| side.emits.get(index)));
    }
    for stream in names(sides.map(|side| &side.links)) {
        let links = sides.map(|side| side.links.get(stream).map(|it| serde_json::json!(it).into()));
        each(&format!("links in {stream:?}"), links.each_ref().map(Option::as_ref));
    }
}

fn names<T>(maps: [&BTreeMap<String, T>; 2]) -> BTreeSet<&String> {
    maps.into_iter().flat_map(BTreeMap::keys).collect()
}

fn mismatch(item: &str, field: String, pair: Pair<'_>) -> Mismatch {
    Mismatch { item: item.into(), field, values: pair.map(Option::<&Json>::cloned) }
}

fn both<T: serde::de::DeserializeOwned>(pair: Pair<'_>) -> Option<[T; 2]> {
    Some([pair[0]?.deserialize().ok()?, pair[1]?.deserialize().ok()?])
}

fn fields(item: &str, field: String, pair: Pair<'_>, found: &mut Vec<Mismatch>) {
    if pair[0] == pair[1] {
        return;
    }
    if let Some(objects) = both::<BTreeMap<String, Json>>(pair) {
        let dot = if field.is_empty() { "" } else { "." };
        for name in names(objects.each_ref()) {
            let members = objects.each_ref().map(|object| object.get(name));
            fields(item, format!("{field}{dot}{name}"), members, found);
        }
    } else if let Some(arrays) = both::<Vec<Json>>(pair) {
        for index in 0..arrays[0].len().max(arrays[1].len()) {
            let items = arrays.each_ref().map(|array| array.get(index));
            fields(item, format!("{field}[{index}]"), items, found);
        }
    } else if !is_respelt(pair) {
        found.push(mismatch(item, field, pair));
    }
}

/// As `"é"` and `"\u00e9"` are, or `1` and `1.0`. Two integers must agree in every digit.
fn is_respelt(pair: Pair<'_>) -> bool {
    let has_fraction = pair.iter().flatten().any(|json| json.as_str().contains(['.', 'e', 'E']));
    both::<String>(pair).is_some_and(|[one, other]| one == other)
        || (has_fraction && both::<f64>(pair).is_some_and(|[one, other]| one == other))
}

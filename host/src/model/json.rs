//! JSON kept as text, so that key order and numbers stay as they were written.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::str::FromStr;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

/// One JSON value as it was written, less the white space between tokens.
#[derive(Clone, Debug, PartialEq, Eq, utoipa::ToSchema)]
#[schema(value_type = Value)]
pub struct Json(String);

impl Json {
    /// Takes text that was checked when it was stored.
    pub(crate) fn stored(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Reads the value as a `T`.
    pub fn deserialize<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(&self.0)
    }
}

impl FromStr for Json {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> serde_json::Result<Self> {
        Ok(Self(checked(text)?.into_owned()))
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        Self(value.to_string())
    }
}

impl From<Json> for String {
    fn from(json: Json) -> Self {
        json.0
    }
}

impl Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.deserialize::<&RawValue>().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(compact(<Box<RawValue>>::deserialize(deserializer)?.get()).into_owned()))
    }
}

/// Checks that `text` is one JSON value, and compacts it.
pub(crate) fn checked(text: &str) -> serde_json::Result<Cow<'_, str>> {
    serde_json::from_str::<IgnoredAny>(text)?;
    Ok(compact(text))
}

/// The bytes of valid JSON that are outside its strings, with their offsets.
fn outside_strings(json: &str) -> impl Iterator<Item = (usize, u8)> {
    let mut bytes = json.bytes().enumerate();
    std::iter::from_fn(move || {
        let next = bytes.next()?;
        if next.1 == b'"' {
            while let Some((_, b'\\')) = bytes.find(|(_, byte)| matches!(byte, b'"' | b'\\')) {
                bytes.next();
            }
        }
        Some(next)
    })
}

/// Removes the white space between the tokens of valid JSON, and so every raw tab and line break.
///
/// It reads no values, since that would round numbers.
pub(crate) fn compact(json: &str) -> Cow<'_, str> {
    let json = json.trim_ascii();
    // White space between tokens always touches punctuation. This test has no branches, so it vectorises.
    let is_mark =
        |byte: u8| (byte == b',') | (byte == b':') | (byte | 0x20 == b'{') | (byte | 0x20 == b'}');
    let pairs = json.bytes().zip(json.as_bytes().get(1..).unwrap_or_default());
    if !pairs.fold(false, |found, (a, &b)| {
        found | ((a <= b' ') & is_mark(b)) | (is_mark(a) & (b <= b' '))
    }) {
        return json.into();
    }
    let (mut shortened, mut copied) = (String::with_capacity(json.len()), 0);
    for (at, _) in outside_strings(json).filter(|(_, byte)| byte.is_ascii_whitespace()) {
        shortened.push_str(&json[copied..at]);
        copied = at + 1;
    }
    (shortened + &json[copied..]).into()
}

/// Whether valid JSON nests arrays and objects more than `levels` deep.
pub(crate) fn is_deeper(json: &str, levels: u64) -> bool {
    let mut depth = 0;
    json.len() as u64 > 2 * levels
        && memchr::memchr2_iter(b'[', b'{', json.as_bytes()).nth(levels as usize).is_some()
        && outside_strings(json).any(|(_, byte)| {
            depth += u64::from(matches!(byte, b'[' | b'{'));
            depth -= u64::from(matches!(byte, b']' | b'}'));
            depth > levels
        })
}

/// A parser's message without its place, for callers that know the place better.
pub(crate) fn cause(error: &serde_json::Error) -> String {
    let place = format!(" at line {} column {}", error.line(), error.column());
    error.to_string().trim_end_matches(&place).into()
}

#[cfg(test)]
mod tests {
    use super::{compact, is_deeper};

    #[test]
    fn only_white_space_between_tokens_goes() {
        let compacted = compact(" {\"b \\\" [\": [ 1.10 ,\r\n\t{\"a\\\\\" : \" é \"} ] } ");
        assert_eq!(compacted, r#"{"b \" [":[1.10,{"a\\":" é "}]}"#);
        assert!(is_deeper(&compacted, 2) && !is_deeper(&compacted, 3));
    }

    #[test]
    fn white_space_goes_from_between_any_two_tokens() {
        let tokens = ["{", r#""a b""#, ":", "[", "1", ",", "[", "]", ",", "null", "]", "}"];
        for gap in 0..=tokens.len() {
            for space in [" ", "\t", "\r\n"] {
                let spaced = format!("{}{space}{}", tokens[..gap].concat(), tokens[gap..].concat());
                assert_eq!(compact(&spaced), tokens.concat());
            }
        }
    }
}

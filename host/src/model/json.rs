//! JSON kept as text, so that key order and numbers stay as they were written.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::str::FromStr;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

/// One JSON value as it was written, less the white space between tokens.
#[derive(Clone, Debug, PartialEq, Eq)]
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

/// Checks that `text` is one JSON value, and compacts it.
pub(crate) fn checked(text: &str) -> serde_json::Result<Cow<'_, str>> {
    serde_json::from_str::<IgnoredAny>(text)?;
    Ok(compact(text).text)
}

/// Valid JSON with no white space between tokens, and so with no raw tab or line break.
pub(crate) struct Compact<'a> {
    pub text: Cow<'a, str>,
    /// How deeply arrays and objects nest.
    pub depth: u64,
}

/// Compacts valid JSON without reading its values, which would round numbers.
pub(crate) fn compact(json: &str) -> Compact<'_> {
    let mut shortened = String::new();
    let (mut copied, mut depth, mut deepest) = (0, 0_u64, 0);
    let mut bytes = json.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' => {
                while let Some((_, b'\\')) = bytes.find(|(_, byte)| matches!(byte, b'"' | b'\\')) {
                    bytes.next();
                }
            }
            b'[' | b'{' => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b']' | b'}' => depth -= 1,
            b' ' | b'\t' | b'\n' | b'\r' => {
                shortened.reserve(json.len() - copied);
                shortened.push_str(&json[copied..at]);
                copied = at + 1;
            }
            _ => {}
        }
    }
    let text = if copied == 0 { json.into() } else { (shortened + &json[copied..]).into() };
    Compact { text, depth: deepest }
}

/// A parser's message without its place, for callers that know the place better.
pub(crate) fn cause(error: &serde_json::Error) -> String {
    let place = format!(" at line {} column {}", error.line(), error.column());
    error.to_string().trim_end_matches(&place).into()
}

#[cfg(test)]
mod tests {
    use super::compact;

    #[test]
    fn only_white_space_between_tokens_goes() {
        let compacted = compact(" {\"b \\\" [\": [ 1.10 ,\r\n\t{\"a\\\\\" : \" é \"} ] } ");
        assert_eq!(compacted.text, r#"{"b \" [":[1.10,{"a\\":" é "}]}"#);
        assert_eq!(compacted.depth, 3);
    }
}

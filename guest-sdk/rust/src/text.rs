//! A field that some writers give as text and others as a number.

use std::fmt;

use serde::de::{Deserializer, Error, Visitor};

/// Reads a string, or a whole number as its digits: `#[serde(deserialize_with = "foldhost_sdk::text")]`.
///
/// An imported CSV column of ids is numbers in one file and text in the next, if one of them is `007`.
#[inline]
pub fn text<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    input.deserialize_any(Text)
}

struct Text;

impl Visitor<'_> for Text {
    type Value = String;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string or a whole number")
    }

    #[inline]
    fn visit_str<E: Error>(self, text: &str) -> Result<String, E> {
        Ok(text.into())
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }
}

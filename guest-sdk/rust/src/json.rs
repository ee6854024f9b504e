//! Reads JSON that the host has checked and compacted, in half the time of a parser that has to do both.
//!
//! It reads structs, sequences, small integers and text without escapes by itself. For anything else it finds
//! the value's end and asks serde_json, so every type comes out as it would from there.

use std::marker::PhantomData;

use foldhost_wire::quote_or_escape;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::de::StrRead;

/// Any integer with this many digits fits an `i64`.
const SAFE_DIGITS: usize = 18;

pub(crate) struct Reader<'de, E = serde_json::Error> {
    /// It is only ever cut next to an ASCII character, and so stays UTF-8.
    rest: &'de [u8],
    /// How long the whole is.
    bytes: usize,
    error: PhantomData<E>,
}

/// How long the first value is.
fn length(json: &[u8]) -> usize {
    let (mut at, mut depth) = (0, 0_usize);
    while let Some(&byte) = json.get(at) {
        match byte {
            b',' | b':' | b']' | b'}' if depth == 0 => break,
            b']' | b'}' => depth -= 1,
            b'[' | b'{' => depth += 1,
            b'"' => loop {
                at += 1;
                at += quote_or_escape(json.get(at..).unwrap_or_default());
                match json.get(at) {
                    Some(b'\\') => at += 1,
                    _ => break,
                }
            },
            _ => {}
        }
        at += 1;
    }
    at.min(json.len())
}

#[inline]
fn in_field<E: Error>(json: &[u8], error: &E) -> E {
    let name = || String::from_utf8_lossy(&json[..length(json)]);
    E::custom(std::fmt::from_fn(|formatter| write!(formatter, "{}: {error}", name())))
}

/// The place would be counted from the value's start.
#[cold]
fn without_place<E: Error>(error: serde_json::Error) -> E {
    let place = format!(" at line {} column {}", error.line(), error.column());
    E::custom(error.to_string().trim_end_matches(&place))
}

impl<'de, E: Error> Reader<'de, E> {
    #[inline]
    pub fn new(json: &'de str) -> Self {
        Self { rest: json.as_bytes(), bytes: json.len(), error: PhantomData }
    }

    #[inline(always)]
    fn take(&mut self, word: &[u8]) -> bool {
        self.rest.strip_prefix(word).map(|rest| self.rest = rest).is_some()
    }

    #[inline(always)]
    fn plain_text(&mut self) -> Option<&'de str> {
        let inside = self.rest.strip_prefix(b"\"")?;
        let (text, after) = inside.split_at_checked(quote_or_escape(inside))?;
        self.rest = after.strip_prefix(b"\"")?;
        // SAFETY: it lies between two quotes in UTF-8.
        Some(unsafe { str::from_utf8_unchecked(text) })
    }

    #[inline(always)]
    fn small_integer(&mut self) -> Option<i64> {
        let (is_negative, mut rest) = match self.rest {
            // serde_json reads -0 as a float.
            [b'-', rest @ ..] if !rest.starts_with(b"0") => (true, rest),
            rest => (false, rest),
        };
        let (mut number, mut digits) = (0_i64, 0_usize);
        while let [digit @ b'0'..=b'9', after @ ..] = rest {
            number = number.wrapping_mul(10).wrapping_add(i64::from(digit & 15));
            (rest, digits) = (after, digits.wrapping_add(1));
        }
        if !(1..=SAFE_DIGITS).contains(&digits) || matches!(rest, [b'.' | b'e' | b'E', ..]) {
            return None;
        }
        self.rest = rest;
        Some(if is_negative { number.wrapping_neg() } else { number })
    }

    fn skip(&mut self) -> &'de str {
        let is_whole = self.rest.len() == self.bytes;
        let value;
        (value, self.rest) =
            self.rest.split_at(if is_whole { self.bytes } else { length(self.rest) });
        // SAFETY: a value ends before an ASCII character, or at the end.
        unsafe { str::from_utf8_unchecked(value) }
    }

    #[inline(never)]
    fn delegate<T>(
        &mut self,
        read: impl FnOnce(&mut serde_json::Deserializer<StrRead<'de>>) -> serde_json::Result<T>,
    ) -> Result<T, E> {
        let mut parser = serde_json::Deserializer::from_str(self.skip());
        // Whatever was saved must load, or results would depend on when the host commits.
        parser.disable_recursion_limit();
        read(&mut parser).and_then(|value| parser.end().map(|()| value)).map_err(without_place)
    }

    /// Has `visit` read the container whose opening bracket is next.
    #[inline(always)]
    fn container<T>(
        &mut self,
        visit: impl FnOnce(&mut Contents<'de, E>) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut contents = Contents { inside: Self { rest: &self.rest[1..], ..*self }, key: &[] };
        match (visit(&mut contents), contents.inside.rest) {
            (Ok(value), [b']' | b'}', after @ ..]) => {
                self.rest = after;
                Ok(value)
            }
            (outcome, _) => {
                // A type may swallow the error, and read on.
                self.skip();
                outcome.and_then(|_| Err(E::custom("it has more items than expected")))
            }
        }
    }
}

macro_rules! delegated {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, E> {
            self.delegate(|parser| parser.$method($($argument,)* visitor))
        }
    )*};
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, E> {
            match self.small_integer() {
                Some(number @ 0..) => visitor.visit_u64(number.cast_unsigned()),
                Some(number) => visitor.visit_i64(number),
                None => self.delegate(|parser| parser.$method(visitor)),
            }
        }
    )*};
}

macro_rules! texts {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, E> {
            match self.plain_text() {
                Some(text) => visitor.visit_borrowed_str(text),
                None => self.delegate(|parser| parser.$method(visitor)),
            }
        }
    )*};
}

impl<'de, E: Error> Deserializer<'de> for &mut Reader<'de, E> {
    type Error = E;

    integers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_f64
    }

    texts! { deserialize_str deserialize_string deserialize_identifier }

    delegated! {
        deserialize_i128() deserialize_u128() deserialize_f32() deserialize_char()
        deserialize_bytes() deserialize_byte_buf() deserialize_map() deserialize_unit()
        deserialize_unit_struct(name: &'static str)
        deserialize_tuple(length: usize)
        deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, E> {
        if let Some(text) = self.plain_text() {
            return visitor.visit_borrowed_str(text);
        }
        match self.small_integer() {
            Some(number @ 0..) => visitor.visit_u64(number.cast_unsigned()),
            Some(number) => visitor.visit_i64(number),
            None => self.delegate(|parser| parser.deserialize_any(visitor)),
        }
    }

    #[inline]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, E> {
        match self.rest.first() {
            Some(&first @ (b't' | b'f')) if self.take(b"true") || self.take(b"false") => {
                visitor.visit_bool(first == b't')
            }
            _ => self.delegate(|parser| parser.deserialize_bool(visitor)),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, E> {
        if self.take(b"null") { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, E> {
        // As `RawValue` names itself.
        match name.starts_with('$') {
            true => self.delegate(|parser| parser.deserialize_newtype_struct(name, visitor)),
            false => visitor.visit_newtype_struct(self),
        }
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, E> {
        match self.rest {
            [b'[', ..] => self.container(|items| visitor.visit_seq(items)),
            _ => self.delegate(|parser| parser.deserialize_seq(visitor)),
        }
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, E> {
        match self.rest {
            [b'{', ..] => self.container(|members| visitor.visit_map(members)),
            _ => self.delegate(|parser| parser.deserialize_struct(name, fields, visitor)),
        }
    }

    #[inline]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, E> {
        if self.plain_text().is_none() {
            self.skip();
        }
        visitor.visit_unit()
    }
}

struct Contents<'de, E> {
    inside: Reader<'de, E>,
    /// From the last key on.
    key: &'de [u8],
}

impl<E: Error> Contents<'_, E> {
    #[inline(always)]
    fn has_next(&mut self) -> bool {
        self.inside.take(b",") || !matches!(self.inside.rest, [] | [b']' | b'}', ..])
    }
}

impl<'de, E: Error> SeqAccess<'de> for Contents<'de, E> {
    type Error = E;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, E> {
        self.has_next().then(|| seed.deserialize(&mut self.inside)).transpose()
    }
}

impl<'de, E: Error> MapAccess<'de> for Contents<'de, E> {
    type Error = E;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, E> {
        if !self.has_next() {
            return Ok(None);
        }
        self.key = self.inside.rest;
        seed.deserialize(&mut self.inside).map(Some)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, E> {
        self.inside.take(b":");
        seed.deserialize(&mut self.inside).map_err(|error| in_field(self.key, &error))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::fmt::Debug;

    use serde::Deserialize;
    use serde::de::DeserializeOwned;
    use serde_json::Value;
    use serde_json::value::RawValue;

    use super::Reader;

    const VALUES: [&str; 30] = [
        "0",
        "-0",
        "7",
        "-7",
        "255",
        "256",
        "999999999999999999",
        "9223372036854775807",
        "-9223372036854775808",
        "18446744073709551615",
        "18446744073709551616",
        "0.1",
        "-0.5",
        "1e3",
        "1E-2",
        "true",
        "false",
        "null",
        r#""""#,
        r#""é""#,
        r#""A""#,
        r#""a \"b\" ,:]} \\""#,
        r#""\u00e9\ud83d\ude42 and more than eight""#,
        "[]",
        "[1,2]",
        r#"[[],["]"],null]"#,
        "{}",
        r#"{"1":2}"#,
        r#"{"B":3}"#,
        r#"{"\u0061":1,"skipped":{"a":["}"]}}"#,
    ];

    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "compared through Debug")]
    struct Around<T> {
        a: T,
        after: Vec<T>,
    }

    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "compared through Debug")]
    struct Inner {
        a: Option<u8>,
    }

    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "compared through Debug")]
    struct Wrapped(i64);

    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "compared through Debug")]
    enum Choice {
        A,
        B(u8),
    }

    fn agree<T: DeserializeOwned + Debug>(json: &str) -> bool {
        let [ours, theirs] =
            [T::deserialize(&mut <Reader<'_>>::new(json)), serde_json::from_str(json)];
        assert_eq!(format!("{:?}", ours.as_ref().ok()), format!("{:?}", theirs.ok()), "{json}");
        ours.is_ok()
    }

    fn reads_as_serde_json_does<T: DeserializeOwned + Debug>() {
        let read = VALUES.iter().filter(|value| {
            agree::<Around<T>>(&format!(
                r#"{{"x":{value},"a":{value},"after":[{value},{value}]}}"#
            ));
            agree::<T>(value)
        });
        assert!(read.count() > 0, "{}", std::any::type_name::<T>());
    }

    #[test]
    fn every_type_reads_every_value_as_serde_json_does() {
        macro_rules! each {
            ($($type:ty),*) => { $(reads_as_serde_json_does::<$type>();)* };
        }
        each!(u8, i8, i32, u64, i64, i128, f32, f64, bool, char, String, (), Option<String>, Value);
        each!(Vec<u8>, (u8, u8), BTreeMap<u8, u8>, Box<RawValue>, Inner, Wrapped, Choice);
    }

    #[test]
    fn an_error_names_the_field() {
        let json = r#"{"a":{"a":"12"},"after":[]}"#;
        let error = Around::<Inner>::deserialize(&mut <Reader<'_>>::new(json)).unwrap_err();
        assert_eq!(error.to_string(), r#""a": "a": invalid type: string "12", expected u8"#);
    }
}

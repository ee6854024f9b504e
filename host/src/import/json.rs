//! Cuts JSON into rows: one value after another, the elements of an array, or of an array in a document.
//!
//! serde_json reads every value. This only steps over the brackets and commas around the rows, so that
//! a file never has to fit in memory and each row's line is known.

use std::borrow::Cow;
use std::fmt;
use std::io::Read;

use serde::Deserialize;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use super::row::{EachRow, Row, RowLimit, listed};
use super::source::{BAD_ENCODING, Text, count_lines};
use crate::model::{Error, Result, clipped, json};

const WINDOW_BYTES: usize = 256 << 10;

pub(super) fn rows(
    text: &Text<'_>,
    root: Option<&str>,
    limit: &RowLimit<'_>,
    each: &mut EachRow<'_>,
) -> Result<()> {
    let mut input = Input {
        reader: text.open()?,
        text,
        limit,
        window: String::new(),
        undecoded: Vec::new(),
        at: 0,
        line: 1,
        ended: false,
    };
    while let Some(first) = input.peek()? {
        match (root, first) {
            (Some(root), _) => input.find_root(root, root, each)?,
            (None, b'[') => input.items(b'[', b']', |input| input.row(each))?,
            (None, _) => input.row(each)?,
        }
    }
    Ok(())
}

struct Input<'a, R> {
    reader: R,
    text: &'a Text<'a>,
    limit: &'a RowLimit<'a>,
    window: String,
    /// What follows the window: the start of a character, or bytes that are not UTF-8.
    undecoded: Vec<u8>,
    /// How much of the window has been read.
    at: usize,
    /// The line that has been reached.
    line: u64,
    ended: bool,
}

impl<R: Read> Input<'_, R> {
    fn advance(&mut self, bytes: usize) {
        self.line += count_lines(&self.window.as_bytes()[self.at..self.at + bytes]);
        self.at += bytes;
    }

    fn refusal(&self, cause: impl fmt::Display) -> Error {
        self.text.at(self.line, Error::input(cause))
    }

    /// Drops what has been read and at least doubles the rest. False at the end of the file.
    fn refill(&mut self) -> Result<bool> {
        if self.ended {
            return Ok(false);
        }
        self.window.drain(..std::mem::take(&mut self.at));
        let wanted = self.window.len().max(WINDOW_BYTES);
        let read = (&mut self.reader).take(wanted as u64).read_to_end(&mut self.undecoded);
        self.ended = read.map_err(|error| self.text.source.refusal(error))? < wanted;
        let valid = match simdutf8::compat::from_utf8(&self.undecoded) {
            Ok(valid) => valid,
            Err(error) => {
                let valid = &self.undecoded[..error.valid_up_to()];
                if self.ended || error.error_len().is_some() {
                    let line = self.line + count_lines(self.window.as_bytes()) + count_lines(valid);
                    return Err(self.text.at(line, Error::input(BAD_ENCODING)));
                }
                str::from_utf8(valid).expect("valid up to here")
            }
        };
        self.window.push_str(valid);
        self.undecoded.drain(..valid.len());
        Ok(true)
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            // Files that were joined end to end keep their byte-order marks.
            let rest = self.window[self.at..].trim_start_matches([' ', '\t', '\n', '\u{feff}']);
            let next = rest.bytes().next();
            self.advance(self.window.len() - rest.len() - self.at);
            if next.is_some() || !self.refill()? {
                return Ok(next);
            }
        }
    }

    fn take(&mut self, mark: u8) -> Result<bool> {
        let is_next = self.peek()? == Some(mark);
        self.at += usize::from(is_next);
        Ok(is_next)
    }

    fn expect(&mut self, mark: u8, expected: &str) -> Result<()> {
        match self.take(mark)? {
            true => Ok(()),
            false if self.peek()?.is_none() => {
                Err(self.refusal(format_args!("the file ends where {expected} should be")))
            }
            false => Err(self.refusal(format_args!("bad JSON: expected {expected}"))),
        }
    }

    /// Calls `item` at each member of an array or object.
    fn items(
        &mut self,
        open: u8,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.expect(open, &format!("`{}`", open as char))?;
        if self.take(close)? {
            return Ok(());
        }
        item(self)?;
        while self.take(b',')? {
            if self.peek()? == Some(close) {
                return Err(self
                    .refusal(format_args!("bad JSON: trailing comma before `{}`", close as char)));
            }
            item(self)?;
        }
        self.expect(close, &format!("`,` or `{}`", close as char))
    }

    /// Gives `parse` the text from the next value on, until there is enough of it. `parse` returns what
    /// it made of the value, and the value's length.
    fn value<T>(
        &mut self,
        mut parse: impl FnMut(&str, bool) -> serde_json::Result<Option<(T, usize)>>,
    ) -> Result<T> {
        if self.peek()?.is_none() {
            return Err(self.refusal("the file ends where a value should be"));
        }
        loop {
            let rest = &self.window[self.at..];
            let is_full = rest.len() > self.limit.bytes;
            match parse(rest, self.ended) {
                Ok(Some((value, length))) => {
                    self.advance(length);
                    return Ok(value);
                }
                // Any error may come of a value that the window cuts short.
                Err(error) if self.ended || (is_full && !error.is_eof()) => {
                    return Err(self.syntax_error(&error));
                }
                _ if is_full => {
                    let cause =
                        self.limit.exceeded("or name the array that holds the rows with --root");
                    return Err(self.refusal(cause));
                }
                _ => _ = self.refill()?,
            }
        }
    }

    fn syntax_error(&self, error: &serde_json::Error) -> Error {
        if error.is_eof() {
            return self.refusal("bad JSON: the file ends inside this value");
        }
        let lines_on = error.line().saturating_sub(1);
        let line = self.window[self.at..].split('\n').nth(lines_on).unwrap_or_default();
        let near = excerpt(&line[line.floor_char_boundary(error.column().saturating_sub(15))..]);
        let place = if lines_on == 0 {
            String::new()
        } else {
            format!(" on line {}", self.line + lines_on as u64)
        };
        self.refusal(format_args!("bad JSON: {}{place}, near `{near}`", json::cause(error)))
    }

    fn row(&mut self, each: &mut EachRow<'_>) -> Result<()> {
        if self.peek()?.is_some_and(|first| first != b'{') {
            let found = excerpt(&self.window[self.at..]);
            return Err(
                self.refusal(format_args!("a row must be a JSON object, and here is `{found}`"))
            );
        }
        let line = self.line;
        let taken = self.value(|rest, _| {
            let (fields, length) = first_value(rest)?;
            Ok(Some((each(&Object { whole: &rest[..length], fields }, line), length)))
        })?;
        taken.map_err(|cause| self.text.at(line, cause))
    }

    fn key(&mut self) -> Result<String> {
        let key = self.value(|rest, _| first_value(rest).map(Some))?;
        self.expect(b':', "`:`")?;
        Ok(key)
    }

    /// Passes over a value. A large one is taken apart, down to `depth` levels.
    fn skip(&mut self, depth: usize) -> Result<()> {
        match (self.peek()?, depth.checked_sub(1)) {
            (Some(b'['), Some(depth)) => self.items(b'[', b']', |input| input.skip(depth)),
            (Some(b'{'), Some(depth)) => {
                self.items(b'{', b'}', |input| input.key().and_then(|_| input.skip(depth)))
            }
            _ => self.value(|rest, ended| {
                let (_, length) = first_value::<&RawValue>(rest)?;
                // A number that touches the window's end may go on.
                Ok((length < rest.len() || ended).then_some(((), length)))
            }),
        }
    }

    /// Reads the rows of the array at `path` in the next value.
    fn find_root(&mut self, root: &str, path: &str, each: &mut EachRow<'_>) -> Result<()> {
        let (mut keys, mut is_found) = (Vec::new(), false);
        let mut member = |input: &mut Self, key: String| {
            let below = path.strip_prefix(&key).and_then(|rest| rest.strip_prefix('.'));
            let (is_root, is_array) = (key == path, input.peek()? == Some(b'['));
            is_found |= is_root || below.is_some();
            if keys.len() < 100 {
                keys.push(key);
            }
            match below {
                _ if is_root && is_array => input.items(b'[', b']', |input| input.row(each)),
                _ if is_root => Err(input.refusal(format_args!("--root {root} is not an array"))),
                Some(below) => input.find_root(root, below, each),
                None => input.skip(8),
            }
        };
        match self.peek()? {
            Some(b'{') => {
                self.items(b'{', b'}', |input| input.key().and_then(|key| member(input, key)))?
            }
            Some(b'[') => {
                let mut indexes = 0_u64..;
                self.items(b'[', b']', |input| {
                    member(input, indexes.next().unwrap_or_default().to_string())
                })?;
            }
            _ => {}
        }
        if is_found {
            return Ok(());
        }
        let keys = listed(keys.iter().map(String::as_str));
        Err(self.refusal(format_args!(
            "--root {root}: the value that ends here has no {path:?}, only {keys}"
        )))
    }
}

/// Names of one length mostly end differently, which spares a call to compare them.
#[inline]
fn is_same(one: &str, other: &str) -> bool {
    one.bytes().next_back() == other.bytes().next_back() && one == other
}

fn excerpt(text: &str) -> &str {
    clipped(text, 30).split('\n').next().unwrap_or_default()
}

fn first_value<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<(T, usize)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let value = values.next().expect("the text starts with a value")?;
    Ok((value, values.byte_offset()))
}

/// A string that is copied only if it has escapes.
#[derive(Deserialize)]
struct Str<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's members, with their values left as written.
struct Fields<'a>(Vec<(Cow<'a, str>, &'a str)>);

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Fields(Vec::with_capacity(8)))
    }
}

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((Str(key), value)) = members.next_entry::<_, &RawValue>()? {
            self.0.push((key, value.get()));
        }
        Ok(self)
    }
}

impl<'a> Fields<'a> {
    /// An array's members are named by their indexes.
    fn of(json: &'a str) -> Option<Self> {
        if json.starts_with('[') {
            let elements: Vec<&RawValue> = serde_json::from_str(json).ok()?;
            let named = elements
                .iter()
                .enumerate()
                .map(|(index, value)| (index.to_string().into(), value.get()));
            return Some(Self(named.collect()));
        }
        serde_json::from_str(json).ok()
    }

    /// A key that has dots of its own wins over a path. Of two equal keys the last counts, as in JavaScript.
    fn find(&self, path: &str) -> Option<&'a str> {
        let members = || self.0.iter().rev();
        members().find(|(key, _)| is_same(key, path)).map(|(_, value)| *value).or_else(|| {
            path.bytes().find(|&byte| byte == b'.')?;
            members().find_map(|(key, value)| {
                let below = path.strip_prefix(key.as_ref())?.strip_prefix('.')?;
                Self::of(value)?.find(below)
            })
        })
    }
}

struct Object<'a> {
    whole: &'a str,
    fields: Fields<'a>,
}

impl Row for Object<'_> {
    fn whole(&self) -> &str {
        self.whole
    }

    fn lack(&self, name: &str) -> String {
        if self.fields.find(name).is_some() {
            return "is empty or null in this row".into();
        }
        let members = || self.fields.0.iter();
        let has = listed(members().map(|(key, _)| key.as_ref()));
        let holds_rows =
            |json: &str| json.strip_prefix('[').is_some_and(|it| it.trim_start().starts_with('{'));
        match members().find(|(_, value)| holds_rows(value)) {
            Some((array, _)) => format!(
                "this row lacks: it has {has} (if {array:?} holds the rows, pass it as --root)"
            ),
            None => format!("this row lacks: it has {has}"),
        }
    }

    fn stray_field(&self, known: &[&str]) -> Option<&str> {
        let mut seen = 0_u64;
        self.fields.0.iter().map(|(key, _)| key.as_ref()).find(|key| {
            let before = seen;
            seen |= known.iter().position(|name| is_same(name, key)).map_or(0, |index| 1 << index);
            seen == before
        })
    }

    fn text(&self, name: &str) -> Result<Option<Cow<'_, str>>> {
        match self.fields.find(name) {
            None | Some("null" | "\"\"") => Ok(None),
            Some(json) if json.starts_with(['{', '[']) => Err(Error::Input(format!(
                "{name:?} is an object or array, where text or a number should be"
            ))),
            Some(json) if json.starts_with('"') && !json.bytes().any(|byte| byte == b'\\') => {
                Ok(Some(json[1..json.len() - 1].into()))
            }
            Some(json) if json.starts_with('"') => match serde_json::from_str(json) {
                Ok(Str(text)) => Ok(Some(text)),
                Err(error) => {
                    Err(Error::Input(format!("{name:?} is bad text: {}", json::cause(&error))))
                }
            },
            Some(json) => Ok(Some(json.into())),
        }
    }

    fn json(&self, name: &str) -> Result<Option<&str>> {
        Ok(self.fields.find(name))
    }
}

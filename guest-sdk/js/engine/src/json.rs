//! Makes JavaScript values of events and states.
//!
//! `JSON.parse` would round large integers, and takes longer than most folds. The host has checked the JSON
//! and taken out its white space, so this reader does neither.

use std::ffi::c_char;

use foldhost_wire::{Event, present, quote_or_escape};
use jiff::Timestamp;
use jiff::fmt::temporal::DateTimePrinter;
use rquickjs::object::Property;
use rquickjs::{Ctx, Error, Function, IntoJs, Null, Object, Result, Value, qjs};

use crate::layout::{Mould, checked, given, owned};

/// How many lists of names are remembered. Each has one place, found by its hash.
const PLACES: usize = 256;
/// An object with more members is probably a map, whose names will not come again.
const LARGEST_MOULD: usize = 32;
pub const MOST_SAFE_INTEGER: u64 = (1 << 53) - 1;
const EVENT_FIELDS: [&str; 6] = ["position", "stream", "revision", "type", "time", "data"];

pub struct Reader {
    ctx: Ctx<'static>,
    /// `BigInt`, unless all numbers are doubles.
    bigint: Option<Function<'static>>,
    event: Mould,
    /// Each with its names, as they are in JSON.
    moulds: Vec<Option<(Vec<u8>, Mould)>>,
    /// Keeps the shape of `{}` alive for [`Mould::fill`].
    _empty: Object<'static>,
    /// Of the containers that are open: the members' names with their quotes, and the values, all owned.
    names: Vec<u8>,
    values: Vec<qjs::JSValue>,
    time: String,
}

fn place(names: &[u8]) -> usize {
    let (words, rest) = names.as_chunks();
    let words = words.iter().chain(names.last_chunk()).map(|word| u64::from_le_bytes(*word));
    let first = rest.get(1).map_or(0, |&byte| u64::from(byte));
    let hash = words.fold(first, |hash, word| (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    (hash ^ hash >> 56) as usize % PLACES
}

impl Reader {
    pub fn new(ctx: &Ctx<'static>, has_bigints: bool) -> Result<Self> {
        let event = Object::new(ctx.clone())?;
        EVENT_FIELDS.iter().try_for_each(|&name| event.set(name, Null))?;
        Ok(Self {
            ctx: ctx.clone(),
            bigint: has_bigints.then(|| ctx.globals().get("BigInt")).transpose()?,
            event: Mould::new(event, EVENT_FIELDS.len()).expect("its shape can be shared"),
            moulds: (0..PLACES).map(|_| None).collect(),
            _empty: Object::new(ctx.clone())?,
            names: Vec::new(),
            values: Vec::new(),
            time: String::new(),
        })
    }

    fn raw(&self) -> *mut qjs::JSContext {
        self.ctx.as_raw().as_ptr()
    }

    pub fn read(&mut self, mut json: &str) -> Result<Value<'static>> {
        let value = self.value(&mut json)?;
        // SAFETY: it is new.
        unsafe { owned(&self.ctx, value) }
    }

    /// With `is_raw`, its data and metadata stay text.
    pub fn event(&mut self, event: &Event<'_>, is_raw: bool) -> Result<Value<'static>> {
        let json = |this: &mut Self, mut text: &str| match is_raw {
            true => this.string(text),
            false => this.value(&mut text),
        };
        let number = |number: u64| qjs::JS_NewFloat64(number as f64);
        self.time.clear();
        let moment = Timestamp::from_microsecond(event.time).map_err(|_| Error::Unknown)?;
        _ = DateTimePrinter::new().print_timestamp(&moment, &mut self.time);
        let values: [_; EVENT_FIELDS.len()] = [
            number(event.position),
            self.string(event.stream)?,
            number(event.revision),
            self.string(event.kind)?,
            self.string(&self.time)?,
            json(self, event.data)?,
        ];
        // SAFETY: the values are new, and so is the object.
        let made = unsafe { owned(&self.ctx, self.event.fill(&values)?)? };
        let fields = made.as_object().ok_or(Error::Unknown)?;
        if let Some(id) = present(event.id) {
            fields.set("id", id)?;
        }
        if let Some(text) = present(event.metadata) {
            let metadata = json(self, text)?;
            // SAFETY: it is new.
            fields.set("metadata", unsafe { owned(&self.ctx, metadata)? })?;
        }
        if let Some(stream) = present(event.via_stream) {
            let link = Object::new(self.ctx.clone())?;
            link.set("stream", stream)?;
            link.set("revision", event.via_revision as f64)?;
            fields.set("link", link)?;
        }
        Ok(made)
    }

    /// Makes an object of the names and values from these on, and takes those values over.
    fn object(&mut self, first_name: usize, first_value: usize) -> Result<qjs::JSValue> {
        let (names, values) = (&self.names[first_name..], &self.values[first_value..]);
        if (1..=LARGEST_MOULD).contains(&values.len()) {
            let known = &mut self.moulds[place(names)];
            if known.as_ref().is_none_or(|(known, _)| known != names) {
                let model = defined(&self.ctx, names, &vec![qjs::JS_NULL; values.len()])?;
                *known = Mould::new(model, values.len()).map(|mould| (names.into(), mould));
            }
            if let Some((_, mould)) = known {
                // SAFETY: it has these very names.
                return unsafe { mould.fill(values) };
            }
        }
        defined(&self.ctx, names, values).map(|object| given(object.into_value()))
    }

    #[inline]
    fn string(&self, text: &str) -> Result<qjs::JSValue> {
        let start = text.as_ptr().cast::<c_char>();
        // SAFETY: it reads just these bytes.
        checked(unsafe { qjs::JS_NewStringLen(self.raw(), start, text.len() as _) })
    }

    /// Reads one value off the front of `json`. The caller owns it.
    fn value(&mut self, json: &mut &str) -> Result<qjs::JSValue> {
        let (length, value) = match json.as_bytes()[0] {
            b'"' => {
                return match quoted(json) {
                    Ok(text) => self.string(text),
                    Err(literal) => self.ctx.json_parse(literal).map(given),
                };
            }
            b'{' => return self.members(json),
            b'[' => return self.items(json),
            b't' => (4, qjs::JS_TRUE),
            b'f' => (5, qjs::JS_FALSE),
            b'n' => (4, qjs::JS_NULL),
            _ => self.number(json)?,
        };
        *json = &json[length..];
        Ok(value)
    }

    fn members(&mut self, json: &mut &str) -> Result<qjs::JSValue> {
        let (first_name, first_value) = (self.names.len(), self.values.len());
        while has_next(json) {
            let before = *json;
            _ = quoted(json);
            let name = &before.as_bytes()[..before.len() - json.len()];
            // A copy of a fixed size needs no call out of the sandbox.
            match before.as_bytes().first_chunk::<16>().filter(|_| name.len() <= 16) {
                Some(more) => {
                    self.names.extend_from_slice(more);
                    self.names.truncate(self.names.len() - more.len() + name.len());
                }
                None => self.names.extend_from_slice(name),
            }
            *json = &json[1..];
            let value = self.value(json)?;
            self.values.push(value);
        }
        let object = self.object(first_name, first_value);
        self.names.truncate(first_name);
        self.values.truncate(first_value);
        object
    }

    fn items(&mut self, json: &mut &str) -> Result<qjs::JSValue> {
        let first = self.values.len();
        while has_next(json) {
            let value = self.value(json)?;
            self.values.push(value);
        }
        let items = &self.values[first..];
        // SAFETY: it takes the values over, and they are forgotten here.
        let array = unsafe { qjs::JS_NewArrayFrom(self.raw(), items.len() as _, items.as_ptr()) };
        self.values.truncate(first);
        checked(array)
    }

    /// With its length.
    fn number(&self, json: &str) -> Result<(usize, qjs::JSValue)> {
        let length = json.bytes().position(|byte| matches!(byte, b',' | b']' | b'}'));
        let text = &json[..length.unwrap_or(json.len())];
        let digits = text.strip_prefix('-').unwrap_or(text);
        let double = match (digits.parse::<u64>(), &self.bigint) {
            (Ok(small @ ..=MOST_SAFE_INTEGER), _) if digits.len() == text.len() => small as f64,
            (Ok(small @ ..=MOST_SAFE_INTEGER), _) => -(small as f64),
            (_, Some(bigint)) if digits.bytes().all(|byte| byte.is_ascii_digit()) => {
                return Ok((text.len(), given(bigint.call((text,))?)));
            }
            _ => text.parse().map_err(|_| Error::Unknown)?,
        };
        Ok((text.len(), qjs::JS_NewFloat64(double)))
    }
}

/// Takes the values over. Unlike assignments, this takes `__proto__` for a name like any other.
fn defined(ctx: &Ctx<'static>, names: &[u8], values: &[qjs::JSValue]) -> Result<Object<'static>> {
    let (object, mut names) = (Object::new(ctx.clone())?, str::from_utf8(names)?);
    for &value in values {
        // By way of a string, since an atom made of bytes is looked up as if they were Latin-1.
        let name = match quoted(&mut names) {
            Ok(text) => text.into_js(ctx)?,
            Err(literal) => ctx.json_parse(literal)?,
        };
        // SAFETY: the caller has given it away.
        let value = unsafe { owned(ctx, value)? };
        object.prop(name, Property::from(value).writable().enumerable().configurable())?;
    }
    Ok(object)
}

/// Steps over the bracket or comma at the front, and over the closing bracket of an empty container.
#[inline]
fn has_next(json: &mut &str) -> bool {
    let (length, has_next) = match json.as_bytes() {
        [b']' | b'}', ..] => (1, false),
        [_, b']' | b'}', ..] => (2, false),
        _ => (1, true),
    };
    *json = &json[length..];
    has_next
}

/// Takes the string at the front: its text, or the whole literal if it has escapes.
#[inline]
fn quoted<'a>(json: &mut &'a str) -> std::result::Result<&'a str, &'a str> {
    let (bytes, mut has_escapes) = (json.as_bytes(), false);
    let mut end = 1 + quote_or_escape(&bytes[1..]);
    while bytes[end] != b'"' {
        has_escapes = true;
        end += 2 + quote_or_escape(&bytes[end + 2..]);
    }
    let literal;
    (literal, *json) = json.split_at(end + 1);
    if has_escapes { Err(literal) } else { Ok(&literal[1..end]) }
}

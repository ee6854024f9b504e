//! Makes JavaScript values of events and states.
//!
//! `JSON.parse` would round large integers, and takes longer than most folds. The host has checked the JSON
//! and taken out its white space, so this reader does neither.

use std::ffi::c_char;
use std::mem::take;

use foldhost_wire::{Event, present};
use jiff::Timestamp;
use jiff::fmt::temporal::DateTimePrinter;
use rquickjs::{Ctx, Error, Function, Object, Result, Value, qjs};

use crate::layout::{self, Mould, checked, given, owned};

/// How many names, and how many lists of names, are remembered. Each has one place, found by its hash.
const PLACES: usize = 256;
/// An object with more members is probably a map, whose names will not come again.
const LARGEST_MOULD: usize = 32;
pub const MOST_SAFE_INTEGER: u64 = (1 << 53) - 1;
const EVENT_FIELDS: [&str; 9] =
    ["position", "stream", "revision", "type", "time", "data", "id", "metadata", "link"];

pub struct Reader {
    ctx: Ctx<'static>,
    /// `BigInt`, unless all numbers are doubles.
    bigint: Option<Function<'static>>,
    event_fields: [qjs::JSAtom; 9],
    known_names: Vec<(Box<str>, qjs::JSAtom)>,
    moulds: Vec<(Vec<qjs::JSAtom>, Option<Mould>)>,
    /// Keeps the shape of `{}` alive for [`Mould::fill`].
    _empty: Object<'static>,
    /// The members and items of the containers that are open, all owned.
    names: Vec<qjs::JSAtom>,
    values: Vec<qjs::JSValue>,
    time: String,
}

fn place(numbers: impl Iterator<Item = u32>) -> usize {
    let hash = numbers.fold(0_u32, |hash, it| (hash ^ it).wrapping_mul(0x9e37_79b1));
    (hash >> 24) as usize % PLACES
}

impl Reader {
    pub fn new(ctx: &Ctx<'static>, has_bigints: bool) -> Result<Self> {
        let mut reader = Self {
            ctx: ctx.clone(),
            bigint: has_bigints.then(|| ctx.globals().get("BigInt")).transpose()?,
            event_fields: [0; 9],
            known_names: (0..PLACES).map(|_| Default::default()).collect(),
            moulds: (0..PLACES).map(|_| Default::default()).collect(),
            _empty: Object::new(ctx.clone())?,
            names: Vec::new(),
            values: Vec::new(),
            time: String::new(),
        };
        reader.event_fields = EVENT_FIELDS.map(|name| reader.name(name));
        Ok(reader)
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
        let [position, stream, revision, kind, time, data, id, metadata, link] = self.event_fields;
        self.time.clear();
        let moment = Timestamp::from_microsecond(event.time).map_err(|_| Error::Unknown)?;
        _ = DateTimePrinter::new().print_timestamp(&moment, &mut self.time);

        let always = [
            number(event.position),
            self.string(event.stream)?,
            number(event.revision),
            self.string(event.kind)?,
            self.string(&self.time)?,
            json(self, event.data)?,
        ];
        let (mut names, mut values) =
            ([position, stream, revision, kind, time, data, 0, 0, 0], [0; 9]);
        values[..6].copy_from_slice(&always);
        let via = |this: &mut Self, name| {
            let values = [this.string(name)?, number(event.via_revision)];
            this.object(&[stream, revision], &values)
        };
        let sometimes = [
            (id, present(event.id).map(|id| self.string(id))),
            (metadata, present(event.metadata).map(|text| json(self, text))),
            (link, present(event.via_stream).map(|name| via(self, name))),
        ];
        let mut count = always.len();
        for (name, value) in sometimes {
            if let Some(value) = value {
                (names[count], values[count]) = (name, value?);
                count += 1;
            }
        }
        let event = self.object(&names[..count], &values[..count])?;
        // SAFETY: it is new.
        unsafe { owned(&self.ctx, event) }
    }

    /// Takes the values over.
    fn object(&mut self, names: &[qjs::JSAtom], values: &[qjs::JSValue]) -> Result<qjs::JSValue> {
        if (1..=LARGEST_MOULD).contains(&names.len()) {
            // A mould holds its atoms, so their numbers cannot come to mean other names.
            let (known, mould) = &mut self.moulds[place(names.iter().copied())];
            if mould.is_none() || !known.iter().eq(names) {
                *mould = Mould::new(&self.ctx, names)?;
                names.clone_into(known);
            }
            if let Some(mould) = mould {
                // SAFETY: it has these very names.
                return unsafe { mould.fill(values) };
            }
        }
        // SAFETY: as this function's comment says.
        unsafe { layout::define(&self.ctx, names, values) }
    }

    #[inline]
    fn string(&self, text: &str) -> Result<qjs::JSValue> {
        let start = text.as_ptr().cast::<c_char>();
        // SAFETY: it reads just these bytes.
        checked(unsafe { qjs::JS_NewStringLen(self.raw(), start, text.len() as _) })
    }

    /// An owned atom.
    fn name(&mut self, text: &str) -> qjs::JSAtom {
        let ctx = self.raw();
        let (known, atom) = &mut self.known_names[place(text.bytes().map(u32::from))];
        // SAFETY: each place owns its atom, or has the null one.
        unsafe {
            if *atom == 0 || !known.bytes().eq(text.bytes()) {
                qjs::JS_FreeAtom(ctx, *atom);
                // From a string, since `JS_NewAtomLen` looks bytes up as if they were Latin-1.
                let string = qjs::JS_NewStringLen(ctx, text.as_ptr().cast(), text.len() as _);
                (*known, *atom) = (text.into(), qjs::JS_ValueToAtom(ctx, string));
                qjs::JS_FreeValue(ctx, string);
            }
            qjs::JS_DupAtom(ctx, *atom)
        }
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
            let name = match quoted(json) {
                Ok(text) => self.name(text),
                Err(literal) => {
                    let string = self.ctx.json_parse(literal)?;
                    // SAFETY: the string is live.
                    unsafe { qjs::JS_ValueToAtom(self.raw(), string.as_raw()) }
                }
            };
            *json = &json[1..];
            let value = self.value(json)?;
            self.names.push(name);
            self.values.push(value);
        }
        let (mut names, mut values) = (take(&mut self.names), take(&mut self.values));
        let object = self.object(&names[first_name..], &values[first_value..]);
        // SAFETY: the list owned them.
        names.drain(first_name..).for_each(|name| unsafe { qjs::JS_FreeAtom(self.raw(), name) });
        values.truncate(first_value);
        (self.names, self.values) = (names, values);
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
    let (bytes, mut end, mut has_escapes) = (json.as_bytes(), 1, false);
    while bytes[end] != b'"' {
        has_escapes |= bytes[end] == b'\\';
        end += 1 + usize::from(bytes[end] == b'\\');
    }
    let literal;
    (literal, *json) = json.split_at(end + 1);
    if has_escapes { Err(literal) } else { Ok(&literal[1..end]) }
}

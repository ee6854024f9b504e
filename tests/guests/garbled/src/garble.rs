//! The ways to garble a reply. No host may accept a broken one; an odd one may or may not be well formed.

use crate::exports::foldhost::projection::projector::{NewEvent, Output, Step};

const NOT_UTF8: [&[u8]; 4] = [b"\"\xff\"", b"\"\xc3\"", b"\"\xed\xa0\x80\"", b"\"\xc0\x80\""];
const NOT_JSON: [&str; 10] =
    [" ", "{", "{}{}", "[1,]", "NaN", "01", "'a'", "\"a\nb\"", "{\"a\":1}\0", "\u{feff}{}"];
const ODD_JSON: [&str; 12] = [
    "null",
    "-0",
    "\"\"",
    " [ 1 ,\n\t2 ] ",
    r#""\ud800""#,
    r#"{"count":1e999,"order":-1e-999}"#,
    r#"{"count":1,"count":"2","order":{"order":[[]]}}"#,
    r#"{"count":123456789012345678901234567890,"order":true}"#,
    r#"{"count":"\u0000","order":"a\u0000b \udc00"}"#,
    r#"{"\u0063ount":[{}],"order":"\" OR * NEAR("}"#,
    r#"{"count":"\udfff","\ud800":0}"#,
    "{\"order\":\"\u{7f}\u{85}\u{2028}\u{10ffff}\"}",
];
const ODD_KEYS: [&str; 8] = ["", "\0", "a\0b", "\t\n", "$all", "'", "0", "\u{10ffff}"];
const BAD_STREAMS: [&str; 5] = ["", "$all", "a\tb", "a\n", "\0"];
/// The last is a stream that the test writes.
const ODD_STREAMS: [&str; 6] = ["out", "out", "links", "1@out", " é ", "in-0"];

/// Bindings hand a string's bytes over as they are.
pub fn unchecked(bytes: Vec<u8>) -> String {
    // SAFETY: this guest never reads the result as characters.
    unsafe { String::from_utf8_unchecked(bytes) }
}

pub struct Order {
    pub is_broken: bool,
    seed: u64,
}

impl Order {
    pub fn text_in(json: &str) -> Option<&str> {
        json.split('!').nth(1)
    }

    pub fn given(function: &str, json: &str) -> Option<Self> {
        let rest = Self::text_in(json)?.strip_prefix(function)?.strip_prefix(' ')?;
        let (how, seed) = rest.split_once(' ')?;
        Some(Self { is_broken: how == "broken", seed: seed.parse().ok()? })
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.seed = self.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.seed >> 33) as usize % end
    }

    fn pick<T: Copy>(&mut self, from: &[T]) -> T {
        from[self.below(from.len())]
    }

    pub fn noise(&mut self) -> Vec<u8> {
        (0..=self.below(40)).map(|_| self.below(256) as u8).collect()
    }

    fn not_utf8(&mut self) -> String {
        unchecked(self.pick(&NOT_UTF8).into())
    }

    pub fn failure(&mut self) -> String {
        match self.below(5) {
            0 => String::new(),
            1 => "\0\n\u{1b}[0m".into(),
            2 => "é🙂".repeat(200_000),
            3 => self.not_utf8(),
            _ => std::arch::wasm32::unreachable(),
        }
    }

    /// Now and then, a broken reply is an error or a trap.
    pub fn or_fail(&mut self) -> Result<&mut Self, String> {
        if self.is_broken && self.below(8) == 0 { Err(self.failure()) } else { Ok(self) }
    }

    pub fn keys(&mut self, mut keys: Vec<String>) -> Vec<String> {
        match (self.is_broken, self.below(3)) {
            (true, 0) => keys.push(self.not_utf8()),
            (true, 1) => keys.insert(0, "k".repeat(4097)),
            (true, _) => keys.extend((0..10_001).map(|key| format!("k{key}"))),
            (false, 0) => {
                keys = keys.iter().rev().cycle().take(self.below(25_000)).cloned().collect()
            }
            (false, _) => keys = (0..self.below(4)).map(|_| self.pick(&ODD_KEYS).into()).collect(),
        }
        keys
    }

    pub fn state(&mut self, json: String) -> String {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        match (self.is_broken, self.below(6)) {
            (true, 0) => self.not_utf8(),
            (true, 1) => nested(self.pick(&[901, 1001, 100_000])),
            (true, 2) => json[..=self.below(json.len() - 1)].into(),
            (true, _) => self.pick(&NOT_JSON).into(),
            (false, 0) => format!(r#"{{"order":{}}}"#, nested(self.pick(&[128, 899]))),
            (false, 1) => unchecked(self.flipped(json.into())),
            (false, _) => self.pick(&ODD_JSON).into(),
        }
    }

    fn output(&mut self) -> Output {
        let mut new = NewEvent {
            stream: self.pick(&ODD_STREAMS).into(),
            type_: "T".into(),
            data: self.pick(&ODD_JSON).into(),
            metadata: (self.below(2) == 0).then(|| self.pick(&ODD_JSON).into()),
        };
        match (self.is_broken, self.below(8)) {
            (true, 0) => return Output::LinkTo(self.pick(&BAD_STREAMS).into()),
            (true, 1) => return Output::LinkTo(self.not_utf8()),
            (true, 2) => new.stream = self.pick(&BAD_STREAMS).into(),
            (true, 3) => new.stream = "s".repeat(4097),
            (true, 4) => new.type_ = self.pick(&["", "$>", "$link", "a\tb"]).into(),
            (true, 5) => new.data = self.state("[1]".into()),
            (true, 6) => new.metadata = Some(self.state("[1]".into())),
            (true, _) => new.data.clear(),
            (false, 0..3) => return Output::LinkTo(new.stream),
            (false, _) => {}
        }
        Output::Emit(new)
    }

    pub fn step(&mut self, json: String) -> Step {
        match self.below(8) {
            0 => Step { state: self.is_broken.then(String::new), outputs: Vec::new() },
            1..4 => Step { state: Some(json), outputs: vec![self.output(), self.output()] },
            _ => Step { state: Some(self.state(json)), outputs: Vec::new() },
        }
    }

    /// In no order of their indexes.
    pub fn indexed_outputs(&mut self, pairs: usize) -> Vec<(u32, Output)> {
        if self.is_broken && self.below(2) == 0 {
            let index = self.pick(&[pairs as u32, 2 * pairs as u32, 1 << 31, u32::MAX]);
            return vec![(index, Output::LinkTo("links".into()))];
        }
        (0..=self.below(4)).map(|_| (self.below(pairs) as u32, self.output())).collect()
    }

    fn flipped(&mut self, mut bytes: Vec<u8>) -> Vec<u8> {
        let at = self.below(bytes.len());
        bytes[at] ^= 1 << self.below(8);
        bytes
    }
}

/// A packed reply, and where its lengths and counts are.
#[derive(Default)]
pub struct Packed {
    bytes: Vec<u8>,
    numbers: Vec<usize>,
}

impl Packed {
    pub fn number(&mut self, number: usize) {
        self.numbers.push(self.bytes.len());
        self.bytes.extend(number.to_le_bytes());
    }

    pub fn field(&mut self, bytes: &[u8]) {
        self.number(bytes.len());
        self.bytes.extend(bytes);
    }

    pub fn garbled(self, order: Option<Order>) -> Vec<u8> {
        let Self { mut bytes, numbers } = self;
        let Some(mut order) = order else { return bytes };
        let at = order.pick(&numbers);
        match (order.is_broken, order.below(5)) {
            (true, 0) => bytes.truncate(order.below(bytes.len())),
            (true, 1) => bytes.truncate(at),
            (true, 2) => bytes.extend(order.noise()),
            (true, 3) => bytes.extend_from_within(..),
            (true, _) => {
                let huge = order.pick(&[bytes.len(), 1 << 31, usize::MAX - 3, usize::MAX]);
                bytes[at..at + 4].copy_from_slice(&huge.to_le_bytes());
            }
            (false, 0) => bytes[at] = bytes[at].wrapping_add(order.pick(&[1, 4, 255])),
            (false, 1) => bytes.rotate_left(at),
            (false, 2) => bytes = vec![0; 4 * order.below(numbers.len() + 1)],
            (false, _) => bytes = order.flipped(bytes),
        }
        bytes
    }
}

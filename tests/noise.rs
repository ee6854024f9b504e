//! Awkward text, JSON and damage for the fuzz tests.

use std::fmt::Debug;
use std::ops::{Deref, DerefMut};

use fastrand::Rng;
use foldhost::{ErrorKind, Result};

use crate::support::seed;

const LETTERS: [&str; 44] = [
    "a",
    "b",
    "Z",
    "0",
    "7",
    "e",
    " ",
    "  ",
    "-",
    "+",
    ".",
    ",",
    ":",
    ";",
    "@",
    "$",
    "%",
    "*",
    "?",
    "=",
    "<",
    "!",
    "/",
    "\\",
    "\"",
    "'",
    "`",
    "{",
    "}",
    "[",
    "]",
    "é",
    "İ",
    "中",
    "🙂",
    "\u{301}",
    "\u{a0}",
    "\u{2028}",
    "\u{feff}",
    "\u{10ffff}",
    "\\u0041",
    "null",
    "--",
    "$[0]",
];
const CONTROLS: [&str; 7] = ["\0", "\t", "\n", "\r", "\u{c}", "\u{7f}", "\u{85}"];
pub const NUMBERS: [&str; 18] = [
    "0",
    "-0",
    "1",
    "-7",
    "1.10",
    "1e3",
    "2.5E-3",
    "1e+308",
    "1e999",
    "4294967296",
    "9007199254740991",
    "9007199254740992",
    "4611686018427387903",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "18446744073709551616",
    "0.1234567890123456789012345678901234567890",
];

/// `FOLDHOST_TEST_ROUNDS` multiplies the cases of every fuzz test.
pub fn scaled(cases: usize) -> usize {
    cases * std::env::var("FOLDHOST_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap())
}

/// Shows that a fuzz test has met both answers.
#[derive(Default)]
pub struct Tally {
    accepted: usize,
    refused: usize,
}

impl Tally {
    /// What is not accepted must be refused as bad input.
    #[track_caller]
    pub fn of<T>(&mut self, outcome: Result<T>, input: &dyn Debug) -> Option<T> {
        if let Err(error) = &outcome {
            assert_eq!(error.kind(), ErrorKind::Input, "{input:?}: {error}");
        }
        self.count(outcome.is_ok());
        outcome.ok()
    }

    pub fn count(&mut self, is_accepted: bool) {
        *if is_accepted { &mut self.accepted } else { &mut self.refused } += 1;
    }

    #[track_caller]
    pub fn assert_mixed(&self) {
        let Self { accepted, refused } = *self;
        println!("{accepted} accepted, {refused} refused");
        assert!(accepted * 10 > refused && refused * 10 > accepted);
    }
}

pub struct Noise(Rng);

impl Deref for Noise {
    type Target = Rng;

    fn deref(&self) -> &Rng {
        &self.0
    }
}

impl DerefMut for Noise {
    fn deref_mut(&mut self) -> &mut Rng {
        &mut self.0
    }
}

impl Noise {
    pub fn new() -> Self {
        Self(Rng::with_seed(seed()))
    }

    pub fn one_in(&mut self, cases: usize) -> bool {
        self.usize(..cases) == 0
    }

    pub fn pick<T: Clone>(&mut self, from: &[T]) -> T {
        from[self.usize(..from.len())].clone()
    }

    /// From one to `most` of the pieces, joined.
    pub fn joined(&mut self, pieces: &[&str], most: usize) -> String {
        (0..self.usize(1..=most)).map(|_| self.pick(pieces)).collect()
    }

    /// Not empty, and free of control characters.
    pub fn name(&mut self) -> String {
        let most = self.pick(&[1, 3, 3, 20]);
        self.joined(&LETTERS, most)
    }

    pub fn text(&mut self) -> String {
        match self.u8(..8) {
            0 => String::new(),
            1 => self.name() + self.pick(&CONTROLS) + &self.name(),
            _ => self.name(),
        }
    }

    /// A JSON string, with some needless escapes.
    pub fn quoted(&mut self, text: &str) -> String {
        let is_plain = self.bool();
        let mut spelled = |letter: char| match letter {
            _ if !is_plain && self.one_in(4) => {
                letter.encode_utf16(&mut [0; 2]).iter().map(|it| format!("\\u{it:04x}")).collect()
            }
            '/' if !is_plain => "\\/".into(),
            _ => {
                let json = serde_json::json!(letter).to_string();
                json[1..json.len() - 1].to_owned()
            }
        };
        format!("\"{}\"", text.chars().map(&mut spelled).collect::<String>())
    }

    /// The tokens of a JSON value.
    pub fn tokens(&mut self, depth: u32) -> Vec<String> {
        let string = |noise: &mut Self| {
            let text = noise.text();
            noise.quoted(&text)
        };
        let (open, close) = match self.u8(..if depth == 0 { 5 } else { 10 }) {
            0 => return vec![self.pick(&["null", "true", "false"]).into()],
            1 | 2 => return vec![self.pick(&NUMBERS).into()],
            3 | 4 => return vec![string(self)],
            5 | 6 => ("[", "]"),
            _ => ("{", "}"),
        };
        let mut tokens = vec![open.to_owned()];
        for member in 0..self.u8(..4) {
            tokens.extend((member > 0).then(|| ",".into()));
            if open == "{" {
                tokens.extend([string(self), ":".into()]);
            }
            tokens.extend(self.tokens(depth - 1));
        }
        tokens.push(close.into());
        tokens
    }

    /// Compact JSON text.
    pub fn json(&mut self) -> String {
        self.tokens(3).concat()
    }

    /// The bytes after a few cuts, repeats, flips and insertions, some of them from `pieces`.
    pub fn damaged(&mut self, bytes: &[u8], pieces: &[&str]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        for _ in 0..self.pick(&[1, 1, 1, 2, 4]) {
            let start = self.usize(..=bytes.len());
            let end = bytes.len().min(start + self.pick(&[0, 0, 1, 1, 2, 8]));
            let new = match self.u8(..10) {
                0 => {
                    bytes.truncate(start);
                    continue;
                }
                1 | 2 => Vec::new(),
                3 => bytes[start..end].repeat(self.usize(2..5)),
                4 => bytes[start..end].iter().map(|byte| byte ^ (1 << self.u8(..8))).collect(),
                5 => self.pick(&[&LETTERS[..], &CONTROLS, &NUMBERS].concat()).into(),
                _ => self.pick(pieces).into(),
            };
            bytes.splice(start..end, new);
        }
        bytes
    }

    pub fn mutated(&mut self, text: &str, pieces: &[&str]) -> String {
        String::from_utf8_lossy(&self.damaged(text.as_bytes(), pieces)).into()
    }
}

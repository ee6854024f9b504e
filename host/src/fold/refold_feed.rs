//! All the inputs of some keys, in time order. The marks count them from 1.

use std::ops::{Range, RangeInclusive};

use parking_lot::Mutex;

use super::feed::{Feed, Input, PARCEL_BYTES, Parcel};
use crate::log::{Cursor, Log, parse_line};
use crate::model::Result;
use crate::results::Stamp;

const WINDOW_BYTES: usize = 32 << 20;
const FIRST_WINDOW: usize = 1024;

pub(super) struct RefoldFeed<'a> {
    keys: Vec<String>,
    /// Each input, with the index of its key.
    inputs: Vec<(Stamp, u32)>,
    window: Mutex<Window<'a>>,
}

/// The lines of many consecutive marks. They are read in log order, so that a block is read once for
/// the window however scattered their times are.
struct Window<'a> {
    log: &'a Log,
    /// The index of its first input.
    first: usize,
    lines: Vec<Range<usize>>,
    text: String,
}

impl Window<'_> {
    fn line(&mut self, inputs: &[(Stamp, u32)], index: usize) -> Result<&str> {
        if !(self.first..self.first + self.lines.len()).contains(&index) {
            let fitting = self.lines.len() * (WINDOW_BYTES / 2) / self.text.len().max(1);
            let mut count = if self.lines.is_empty() { FIRST_WINDOW } else { fitting.max(1) };
            self.first = index;
            while !self.fill(&inputs[index..inputs.len().min(index + count)])? {
                count = count.div_ceil(4);
            }
        }
        Ok(&self.text[self.lines[index - self.first].clone()])
    }

    /// False if the lines take too much room.
    fn fill(&mut self, inputs: &[(Stamp, u32)]) -> Result<bool> {
        let mut by_position: Vec<_> =
            inputs.iter().map(|((_, position), _)| *position).zip(0..).collect();
        by_position.sort_unstable();
        self.lines = vec![0..0; inputs.len()];
        self.text.clear();
        let mut cursor = Cursor::default();
        self.log.snapshot(|connection| {
            for (position, index) in by_position {
                let start = self.text.len();
                if start > WINDOW_BYTES {
                    return Ok(false);
                }
                self.text.push_str(cursor.line(connection, position)?);
                self.lines[index] = start..self.text.len();
            }
            Ok(true)
        })
    }
}

impl<'a> RefoldFeed<'a> {
    pub fn new(log: &'a Log, keys: Vec<String>, mut inputs: Vec<(Stamp, u32)>) -> Self {
        inputs.sort_unstable();
        inputs.dedup();
        let window = Window { log, first: 0, lines: Vec::new(), text: String::new() };
        Self { keys, inputs, window: Mutex::new(window) }
    }

    pub fn last_mark(&self) -> u64 {
        self.inputs.len() as u64
    }
}

impl Feed for RefoldFeed<'_> {
    /// A line for each mark.
    type Content = String;

    fn fetch(&self, marks: RangeInclusive<u64>, count: u64) -> Result<Parcel<String>> {
        let (first, last) = marks.into_inner();
        let mut window = self.window.lock();
        let (mut next, mut lines) = (first, String::new());
        while next <= last && next - first < count && lines.len() < PARCEL_BYTES {
            lines.push_str(window.line(&self.inputs, next as usize - 1)?);
            lines.push('\n');
            next += 1;
        }
        Ok(Parcel { marks: first..=next - 1, bytes: lines.len(), content: lines })
    }

    fn open<'a>(&'a self, parcel: &'a Parcel<String>) -> Result<Vec<Input<'a>>> {
        let input = |(mark, line)| {
            let ((_, position), key) = self.inputs[mark as usize - 1];
            Ok(Input {
                mark,
                event: parse_line(position, line)?,
                key: Some(&self.keys[key as usize]),
            })
        };
        parcel.marks.clone().zip(parcel.content.split('\n')).map(input).collect()
    }
}

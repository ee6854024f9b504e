//! Events from all over the log, each with the links that it arrives through.

use std::ops::Range;

use rusqlite::Connection;

use crate::log::{Cursor, parse_line};
use crate::model::{Result, Via};
use crate::wire;

/// The most that is loaded at once, unless it is one event.
const MOST_BYTES: usize = 32 << 20;
const FIRST_COUNT: usize = 256;

#[derive(Default)]
pub(crate) struct Picks {
    picks: Vec<Pick>,
    lines: String,
    vias: Vec<Via>,
    bytes: usize,
}

struct Pick {
    mark: u64,
    line: Range<usize>,
    vias: Range<usize>,
}

impl Picks {
    pub fn len(&self) -> usize {
        self.picks.len()
    }

    /// How much it delivers, with an event counted once for each link.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Empties it, and returns how many picks to try next: more, as far as their size allows.
    pub fn start_over(&mut self) -> usize {
        let bytes = self.lines.len() + size_of_val(&*self.picks) + size_of_val(&*self.vias);
        let fitting = self.len() * (MOST_BYTES / 2) / bytes.max(1);
        let count = if bytes == 0 { FIRST_COUNT } else { fitting.clamp(1, 16 * self.len()) };
        self.picks.clear();
        self.lines.clear();
        self.vias.clear();
        self.bytes = 0;
        count
    }

    /// Adds a pick whose event is yet to be loaded.
    pub(super) fn add(&mut self, mark: u64, vias: &[Via]) {
        self.push(mark, "", vias);
    }

    /// Reads the events in log order, so that a block is read once however they are scattered.
    ///
    /// If they take too much room, it keeps fewer picks, from the first on.
    pub(super) fn load(&mut self, connection: &Connection) -> Result<()> {
        let mut cursor = Cursor::default();
        'fewer: loop {
            let mut order: Vec<_> =
                self.picks.iter().map(|pick| self.position(pick)).zip(0..).collect();
            order.sort_unstable();
            for (position, index) in order {
                if self.lines.len() > MOST_BYTES {
                    self.picks.truncate(self.len().div_ceil(4));
                    self.lines.clear();
                    continue 'fewer;
                }
                let start = self.lines.len();
                self.lines.push_str(cursor.line(connection, position)?);
                self.picks[index].line = start..self.lines.len();
            }
            return Ok(());
        }
    }

    /// Every link that arrives at one position leads to the same event.
    fn position(&self, pick: &Pick) -> u64 {
        self.vias[pick.vias.clone()].first().map_or(pick.mark, |via| via.target)
    }

    pub(super) fn mark(&self, index: usize) -> Option<u64> {
        self.picks.get(index).map(|pick| pick.mark)
    }

    /// The index of the first pick from `mark` on, if their marks ascend.
    pub(super) fn find(&self, mark: u64) -> usize {
        self.picks.partition_point(|pick| pick.mark < mark)
    }

    pub fn copy(&mut self, other: &Self, index: usize) {
        let Pick { mark, line, vias } = &other.picks[index];
        self.push(*mark, &other.lines[line.clone()], &other.vias[vias.clone()]);
    }

    fn push(&mut self, mark: u64, line: &str, vias: &[Via]) {
        let starts = (self.lines.len(), self.vias.len());
        self.lines.push_str(line);
        self.vias.extend_from_slice(vias);
        self.bytes += line.len() * vias.len().max(1);
        self.picks.push(Pick {
            mark,
            line: starts.0..self.lines.len(),
            vias: starts.1..self.vias.len(),
        });
    }

    /// The mark, the event unless it has been deleted, and the links.
    pub(super) fn get(&self, index: usize) -> Result<(u64, Option<wire::Event<'_>>, &[Via])> {
        let pick = &self.picks[index];
        let event = parse_line(self.position(pick), &self.lines[pick.line.clone()])?;
        Ok((pick.mark, event, &self.vias[pick.vias.clone()]))
    }
}

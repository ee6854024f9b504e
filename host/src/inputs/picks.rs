//! Events fetched one by one, each with the links that it arrives through.

use std::ops::Range;

use foldhost_wire as wire;
use rusqlite::Connection;

use crate::log::{Cursor, parse_line};
use crate::model::{Result, Via};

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

/// Every link that arrives at one position leads to the same event.
fn position(mark: u64, vias: &[Via]) -> u64 {
    vias.first().map_or(mark, |via| via.target)
}

impl Picks {
    pub fn len(&self) -> usize {
        self.picks.len()
    }

    /// How much it delivers, with an event counted once for each link.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn pick(
        &mut self,
        connection: &Connection,
        cursor: &mut Cursor,
        mark: u64,
        vias: &[Via],
    ) -> Result<()> {
        self.push(mark, cursor.line(connection, position(mark, vias))?, vias);
        Ok(())
    }

    pub fn clear(&mut self) {
        self.picks.clear();
        self.lines.clear();
        self.vias.clear();
        self.bytes = 0;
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
        let Pick { mark, line, vias } = &self.picks[index];
        let vias = &self.vias[vias.clone()];
        Ok((*mark, parse_line(position(*mark, vias), &self.lines[line.clone()])?, vias))
    }
}

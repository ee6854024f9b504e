//! Events stored as lines of text, about a page of them to a row.
//!
//! A row for each event costs SQLite more than the fold that reads it. Text, unlike a compressed or
//! binary block, can still be opened by the `events` view in plain SQL.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension};
use wide::u8x16;

use crate::database::PAGE_BYTES;
use crate::model::{Error, Event, Json, Position, Result, Revision};
use crate::wire::{self, present};

/// The most text that SQLite keeps in one page, beside its own headers.
const BLOCK_BYTES: usize = PAGE_BYTES - 64;

#[derive(Debug, Default)]
pub(crate) struct Block {
    first: u64,
    count: u64,
    lines: String,
}

/// The log's last position, as an SQL expression.
pub(super) const HEAD: &str =
    "coalesce((SELECT first + count - 1 FROM blocks ORDER BY first DESC LIMIT 1), 0)";

pub(super) fn head(connection: &Connection) -> Result<Position> {
    let mut statement = connection.prepare_cached(&format!("SELECT {HEAD}"))?;
    Ok(Position(statement.query_row([], |row| row.get(0))?))
}

/// Whether `later` has the events of the last block of `earlier`, but for those that it has deleted.
pub(super) fn leads_to(earlier: &Connection, later: &Connection) -> Result<bool> {
    let (last, mut before, mut after) = (head(earlier)?.0, Cursor::default(), Cursor::default());
    if last == 0 || head(later)?.0 < last {
        return Ok(last == 0);
    }
    for position in Block::holding(earlier, last)?.first..=last {
        let line = after.line(later, position)?;
        if !line.is_empty() && line != before.line(earlier, position)? {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Block {
    pub fn holding(connection: &Connection, position: u64) -> Result<Self> {
        connection
            .prepare_cached(
                "SELECT first, count, lines, sum FROM blocks WHERE first <= ? ORDER BY first DESC LIMIT 1",
            )?
            .query_row([position], |row| {
                let (first, count) = (row.get(0)?, row.get(1)?);
                let lines = simdutf8::basic::from_utf8(row.get_ref(2)?.as_bytes()?);
                let block = lines.ok().map(|lines| Self { first, count, lines: lines.into() });
                let sum: Option<u32> = row.get(3)?;
                Ok(block.filter(|block| sum.is_none_or(|sum| sum == block.sum())))
            })
            .optional()?
            .flatten()
            .filter(|block| block.holds(position))
            .ok_or_else(|| damaged_at(position))
    }

    fn sum(&self) -> u32 {
        let mut crc = crc32fast::Hasher::new();
        crc.update([self.first, self.count].map(u64::to_le_bytes).as_flattened());
        crc.update(self.lines.as_bytes());
        crc.finalize()
    }

    pub(super) fn holds(&self, position: u64) -> bool {
        (self.first..self.first + self.count).contains(&position)
    }

    pub fn last(&self) -> u64 {
        self.first + self.count - 1
    }

    pub fn bytes(&self) -> usize {
        self.lines.len()
    }

    fn lines(&self) -> impl Iterator<Item = &str> {
        let mut start = 0;
        memchr::memchr_iter(b'\n', self.lines.as_bytes())
            .map(move |end| &self.lines[std::mem::replace(&mut start, end + 1)..end])
    }

    /// Calls `each` for the block's events among `positions`.
    #[inline]
    pub fn events<'a>(
        &'a self,
        positions: &RangeInclusive<u64>,
        mut each: impl FnMut(wire::Event<'a>),
    ) -> Result<()> {
        let first = self.first.max(*positions.start());
        let mut lines = self.lines().skip((first - self.first) as usize);
        for position in first..=self.last().min(*positions.end()) {
            if let Some(event) =
                parse_line(position, lines.next().ok_or_else(|| damaged_at(position))?)?
            {
                each(event);
            }
        }
        Ok(())
    }

    /// Shows `last_look` the event at `position`, and empties its line.
    pub(super) fn blank(
        &mut self,
        position: u64,
        last_look: impl FnOnce(&wire::Event<'_>) -> Result<()>,
    ) -> Result<()> {
        let nth = (position - self.first) as usize;
        let start: usize = self.lines().take(nth).map(|line| line.len() + 1).sum();
        let line = self.lines().nth(nth).unwrap_or_default();
        last_look(&parse_line(position, line)?.ok_or_else(|| damaged_at(position))?)?;
        self.lines.drain(start..start + line.len());
        Ok(())
    }

    pub(super) fn overwrite(&self, connection: &Connection) -> Result<()> {
        connection
            .prepare_cached("UPDATE blocks SET lines = ?, sum = ? WHERE first = ?")?
            .execute((&self.lines, self.sum(), self.first))?;
        Ok(())
    }
}

/// The block that takes new events.
pub(super) struct Tail {
    block: Block,
    unsaved: bool,
}

impl Tail {
    pub fn load(connection: &Connection) -> Result<Self> {
        let block = match head(connection)? {
            Position(0) => Block { first: 1, ..Block::default() },
            Position(last) => Block::holding(connection, last)?,
        };
        Ok(Self { block, unsaved: false })
    }

    pub fn next_position(&self) -> u64 {
        self.block.first + self.block.count
    }

    /// Adds an event, none of whose text may hold a tab or a line break.
    pub fn push(&mut self, connection: &Connection, event: &wire::Event<'_>) -> Result<()> {
        let (mut revision, mut time) = (itoa::Buffer::new(), itoa::Buffer::new());
        let (revision, time) = (revision.format(event.revision), time.format(event.time));
        let fields =
            [event.stream, revision, event.kind, time, event.id, event.metadata, event.data];
        let bytes: usize = fields.iter().map(|field| field.len() + 1).sum();
        if self.block.count > 0 && self.block.bytes() + bytes > BLOCK_BYTES {
            self.save(connection)?;
            self.block.first += std::mem::take(&mut self.block.count);
            self.block.lines.clear();
        }
        for field in fields {
            if !field.is_empty() {
                self.block.lines.push_str(field);
            }
            self.block.lines.push('\t');
        }
        self.block.lines.pop();
        self.block.lines.push('\n');
        self.block.count += 1;
        self.unsaved = true;
        Ok(())
    }

    pub fn save(&mut self, connection: &Connection) -> Result<()> {
        if std::mem::take(&mut self.unsaved) {
            let Block { first, count, lines } = &self.block;
            connection.prepare_cached("REPLACE INTO blocks VALUES (?, ?, ?, ?)")?.execute((
                first,
                count,
                lines,
                self.block.sum(),
            ))?;
        }
        Ok(())
    }
}

/// Most lines have all their tabs in the first 64 bytes. One look at those beats a search for each.
#[inline(always)]
fn tabs(line: &[u8]) -> impl Iterator<Item = usize> {
    let look = |bytes: &[u8; 64]| {
        let masks = bytes
            .as_chunks()
            .0
            .iter()
            .map(|&it| u8x16::from_array(it).simd_eq(u8x16::splat(b'\t')));
        masks.rev().fold(0, |all, mask| all << 16 | u64::from(mask.to_bitmask()))
    };
    let (mut looked, mut found) = (0, 0_u64);
    std::iter::from_fn(move || {
        while found == 0 {
            let rest = line.get(looked..)?;
            found = rest.first_chunk().map(look).unwrap_or_else(|| {
                let mut padded = [0; 64];
                padded[..rest.len()].copy_from_slice(rest);
                look(&padded)
            });
            looked += 64;
        }
        let tab = looked - 64 + found.trailing_zeros() as usize;
        found &= found - 1;
        Some(tab)
    })
}

/// None if the event has been deleted.
#[inline]
pub(crate) fn parse_line(position: u64, line: &str) -> Result<Option<wire::Event<'_>>> {
    let (mut tabs, mut start) = (tabs(line.as_bytes()), 0);
    let mut field = || {
        let tab = tabs.next()?;
        line.get(std::mem::replace(&mut start, tab + 1)..tab)
    };
    let mut head = || {
        Some(wire::Event {
            position,
            stream: field()?,
            revision: atoi_simd::parse::<_, false, false>(field()?.as_bytes()).ok()?,
            kind: field()?,
            time: atoi_simd::parse::<_, false, false>(field()?.as_bytes()).ok()?,
            id: field()?,
            metadata: field()?,
            ..wire::Event::default()
        })
    };
    match head() {
        Some(head) => Ok(Some(wire::Event { data: &line[start..], ..head })),
        None if line.is_empty() => Ok(None),
        None => Err(damaged_at(position)),
    }
}

#[cold]
pub(super) fn damaged_at(position: u64) -> Error {
    Error::Damaged(format!("the event at position {position} cannot be read"))
}

pub(super) fn timestamp(microseconds: i64) -> Result<Timestamp> {
    Timestamp::from_microsecond(microseconds).map_err(Error::damaged)
}

pub(crate) fn owned(event: &wire::Event<'_>) -> Result<Event> {
    Ok(Event {
        position: Position(event.position),
        stream: event.stream.into(),
        revision: Revision(event.revision),
        kind: event.kind.into(),
        time: timestamp(event.time)?,
        data: Json::stored(event.data),
        id: present(event.id).map(String::from),
        metadata: present(event.metadata).map(Json::stored),
        link: None,
    })
}

/// Reads events by position, and keeps the last block for its neighbours.
#[derive(Default)]
pub(crate) struct Cursor {
    block: Block,
    /// Where each of the block's lines starts, and where the next would.
    starts: Vec<usize>,
}

impl Cursor {
    pub fn line(&mut self, connection: &Connection, position: u64) -> Result<&str> {
        if !self.block.holds(position) {
            self.block = Block::holding(connection, position)?;
            let ends = memchr::memchr_iter(b'\n', self.block.lines.as_bytes());
            self.starts.clear();
            self.starts.extend(std::iter::once(0).chain(ends.map(|end| end + 1)));
        }
        match self.starts.get((position - self.block.first) as usize..) {
            Some(&[start, next, ..]) => Ok(&self.block.lines[start..next - 1]),
            _ => Err(damaged_at(position)),
        }
    }
}

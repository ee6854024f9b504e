//! Reads events for people and programs, holding no transaction between two of them.

use super::Log;
use super::block::{self, Cursor, parse_line};
use super::scan::Candidates;
use super::stream_index::Chunk;
use crate::database::Lease;
use crate::model::{Error, Event, Position, Result, Selection};

/// Which events to read. The default is the whole log, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Read {
    /// Only this stream.
    pub stream: Option<String>,
    /// Only streams of this category.
    pub category: Option<String>,
    /// Only events of this type.
    pub kind: Option<String>,
    /// Where to start, inclusive: a revision if a stream is named, otherwise a position.
    pub from: Option<u64>,
    /// Newest first.
    pub backwards: bool,
}

/// The events of a [`Read`], as far as the log went when it began.
pub struct Events<'a> {
    connection: Lease<'a>,
    cursor: Cursor,
    selection: Selection,
    walk: Walk,
    /// The next revision or position to look at.
    next: Option<u64>,
    resume_from: u64,
    backwards: bool,
    head: Position,
}

enum Walk {
    Stream { name: String, chunk: Chunk },
    Log(Candidates),
}

impl Log {
    pub fn read(&self, read: &Read) -> Result<Events<'_>> {
        let selection = Selection {
            categories: read.category.iter().cloned().collect(),
            types: read.kind.iter().cloned().collect(),
            ..Selection::default()
        };
        selection.check()?;
        let from = read.from.unwrap_or(if read.backwards { u64::MAX } else { 0 });
        let connection = self.database.connection()?;
        if let Some(name) = &read.stream
            && Chunk::up_to(&connection, name, u64::MAX)?.is_none()
        {
            return Err(Error::NotFound(format!("there is no stream {name:?}")));
        }
        let head = block::head(&connection)?;
        let walk = match &read.stream {
            Some(name) => Walk::Stream { name: name.clone(), chunk: Chunk::default() },
            None if read.backwards => Walk::Log(self.candidates(&selection, 1..=from.min(head.0))?),
            None => Walk::Log(self.candidates(&selection, from.max(1)..=head.0)?),
        };
        Ok(Events {
            connection,
            cursor: Cursor::default(),
            selection,
            walk,
            next: Some(from),
            resume_from: from,
            backwards: read.backwards,
            head,
        })
    }
}

impl Events<'_> {
    /// The [`Read::from`] with which a later forward read carries on, with no gap or repeat.
    pub fn resume_from(&self) -> u64 {
        match (&self.walk, self.next) {
            (Walk::Log(_), None) => self.resume_from.max(self.head.0 + 1),
            _ => self.resume_from,
        }
    }

    /// The nearest revision or position from `next` on that may match, with its position.
    fn seek(&mut self, next: u64) -> Result<Option<(u64, u64)>> {
        match &mut self.walk {
            Walk::Log(candidates) => {
                let found = match self.backwards {
                    true => candidates.up_to(next),
                    false => candidates.onward(next).map(|stretch| *stretch.start()),
                };
                Ok(found.map(|position| (position, position)))
            }
            Walk::Stream { name, chunk } => {
                if !(chunk.first_revision..chunk.next_revision()).contains(&next) {
                    let find = if self.backwards { Chunk::up_to } else { Chunk::onward };
                    *chunk = find(&self.connection, name, next)?.unwrap_or_default();
                }
                let Some(last) = chunk.positions.len().checked_sub(1) else { return Ok(None) };
                let index = next.saturating_sub(chunk.first_revision).min(last as u64);
                Ok(Some((chunk.first_revision + index, chunk.positions[index as usize])))
            }
        }
    }

    fn advance(&mut self) -> Result<Option<Event>> {
        while let Some(next) = self.next.take()
            && let Some((place, position)) = self.seek(next)?
        {
            let is_newer = position > self.head.0;
            if is_newer && !self.backwards {
                break;
            }
            let event = parse_line(position, self.cursor.line(&self.connection, position)?)?;
            self.next = if self.backwards { place.checked_sub(1) } else { place.checked_add(1) };
            self.resume_from = place + 1;
            if !is_newer && self.selection.matches(event.stream, event.kind) {
                return block::owned(&event).map(Some);
            }
        }
        Ok(None)
    }
}

impl Iterator for Events<'_> {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}

//! Adds events inside one transaction. Appends and imports both come through here.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension};

use super::block::{self, Cursor, Tail, parse_line};
use super::check::{Checked, Incoming, check_revision};
use super::stream_ends::Ends;
use super::tag_index::Tag;
use super::{ids, links, owners, tag_index};
use crate::database::{self, PageCache};
use crate::model::{
    Conflict, Error, Event, Expect, Limit, Limits, NewEvent, Position, Receipt, Result, Revision,
    names,
};
use crate::wire;

/// Ids, and what links point to, are the indexes that are written in no order.
const SCATTERED_IN_USUAL_CACHE: u64 = 10_000;

/// One stream's part of an append.
pub(crate) type Part<'a> = (&'a str, Expect, &'a [NewEvent]);

pub(crate) struct Writer<'a> {
    connection: &'a Connection,
    limits: &'a Limits,
    now: Timestamp,
    first_position: u64,
    tail: Tail,
    streams: Ends,
    tags: tag_index::Pending,
    has_owners: bool,
    has_waiting_links: bool,
    scattered: u64,
    abandoned: bool,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        connection: &'a Connection,
        limits: &'a Limits,
        now: Timestamp,
    ) -> Result<Self> {
        let tail = Tail::load(connection)?;
        Ok(Self {
            connection,
            limits,
            now,
            first_position: tail.next_position(),
            tail,
            streams: Ends::default(),
            tags: tag_index::Pending::default(),
            has_owners: owners::exist(connection)?,
            has_waiting_links: links::are_waiting(connection)?,
            scattered: 0,
            abandoned: false,
        })
    }

    pub(super) fn connection(&self) -> &'a Connection {
        self.connection
    }

    /// Refuses what has been added, if the file then has more than `room` bytes in use.
    pub fn check_room(&self, room: Option<u64>) -> Result<()> {
        match room {
            Some(room) if database::bytes(self.connection, "main")? > room => {
                Err(self.limits.full())
            }
            _ => Ok(()),
        }
    }

    /// Has the transaction end without writing anything.
    pub fn abandon(&mut self) {
        self.abandoned = true;
    }

    pub(super) fn finish(mut self) -> Result<()> {
        if self.abandoned {
            // The caller commits, so it is left an empty transaction.
            return Ok(self.connection.execute_batch("ROLLBACK; BEGIN")?);
        }
        self.tail.save(self.connection)?;
        self.streams.save(self.connection)?;
        self.tags.save(self.connection)?;
        if self.has_waiting_links {
            let is_large = self.added() >= SCATTERED_IN_USUAL_CACHE;
            if is_large {
                PageCache::Wide.give_to(self.connection)?;
            }
            links::resolve(self.connection, self.added_positions())?;
            if is_large {
                PageCache::Usual.give_to(self.connection)?;
            }
        }
        Ok(())
    }

    /// Makes the parts of one append. If it fails after [`Self::added`] has grown, the transaction must not commit.
    pub fn append(&mut self, parts: &[Part<'_>]) -> Result<Vec<Receipt>> {
        if parts.is_empty() {
            return Err(Error::input("an append needs at least one stream"));
        }
        let mut bytes = 0;
        parts.iter().map(|&part| self.append_part(part, &mut bytes)).collect()
    }

    fn append_part(
        &mut self,
        (stream, expect, events): Part<'_>,
        bytes: &mut usize,
    ) -> Result<Receipt> {
        let mut checked = Vec::with_capacity(events.len());
        for event in events {
            let event = Incoming {
                stream,
                kind: &event.kind,
                data: event.data.as_str(),
                time: event.time,
                id: event.id.as_deref(),
                metadata: event.metadata.as_ref().map(|metadata| metadata.as_str()),
                ..Incoming::default()
            };
            let event = event.check(self.limits, self.now)?;
            let wire::Event { stream, kind, id, data, metadata, .. } = event.unplaced();
            *bytes += stream.len() + kind.len() + id.len() + data.len() + metadata.len();
            self.limits.check(Limit::AppendBytes, *bytes, "the append")?;
            checked.push(event);
        }
        // A retry answers as the first append did, though that one has moved the stream on.
        let mut answer = None;
        for event in &checked {
            answer = self.earlier(event)?;
            if answer.is_none() {
                break;
            }
        }
        if let Some(receipt) = answer {
            return Ok(receipt);
        }
        let Some((last, before)) = checked.split_last() else {
            return Err(Error::input("an append needs at least one event"));
        };
        let slot = self.streams.open(self.connection, std::iter::once(stream))?[0];
        let (actual, left) =
            (self.streams.last_revision(slot), self.streams.last_left(self.connection, slot)?);
        if self.has_owners {
            owners::admit(self.connection, stream)?;
        }
        if !expect.allows(actual, left) {
            let actual = actual.filter(|_| expect != Expect::Exists);
            return Err(
                Conflict::Revision { stream: stream.into(), expected: expect, actual }.into()
            );
        }
        for event in before {
            self.place_once(event, slot)?;
        }
        self.place_once(last, slot)
    }

    /// Adds a batch of an import, but for events whose ids show that they are there already.
    ///
    /// An error comes with the index of the event that caused it.
    pub fn import(&mut self, events: &[Incoming<'_>]) -> Result<(), (usize, Error)> {
        let streams = events.iter().map(|event| event.stream);
        let slots = self.streams.open(self.connection, streams).map_err(|error| (0, error))?;
        for (index, (&event, slot)) in events.iter().zip(slots).enumerate() {
            self.import_one(event, slot).map_err(|error| (index, error))?;
        }
        Ok(())
    }

    fn import_one(&mut self, event: Incoming<'_>, slot: u32) -> Result<()> {
        if event.is_gap {
            names::check_stream("the stream name", event.stream, self.limits)?;
            // A stream that has got that far already has lost nothing.
            if event.revision.map(Revision) <= self.streams.last_revision(slot) {
                return Ok(());
            }
            let revision = self.admit(&event, slot)?;
            self.streams.pass_over(slot, revision);
            return Ok(());
        }
        let event = event.check(self.limits, self.now)?;
        if event.given.id.is_some() || event.aim.is_some() {
            self.scattered += 1;
            if self.scattered == SCATTERED_IN_USUAL_CACHE {
                PageCache::Wide.give_to(self.connection)?;
            }
        }
        self.place_once(&event, slot).map(drop)
    }

    /// How many events this transaction has added.
    pub fn added(&self) -> u64 {
        self.tail.next_position() - self.first_position
    }

    pub(super) fn added_positions(&self) -> RangeInclusive<u64> {
        self.first_position..=self.tail.next_position() - 1
    }

    /// The first `count` of them.
    pub fn first_added(&mut self, count: usize) -> Result<Vec<Event>> {
        self.tail.save(self.connection)?;
        let mut cursor = Cursor::default();
        let mut events = Vec::new();
        for position in self.added_positions().take(count) {
            let event = parse_line(position, cursor.line(self.connection, position)?)?;
            events.extend(event.as_ref().map(block::owned).transpose()?);
        }
        Ok(events)
    }

    /// Unless it may come `again`, refuses a file whose digest has been imported before.
    pub fn refuse_repeat(&self, file: &str, digest: &str, again: bool) -> Result<()> {
        let mut statement =
            self.connection.prepare_cached("SELECT time FROM imports WHERE digest = ?")?;
        match statement.query_row([digest], |row| row.get(0)).optional()?.filter(|_| !again) {
            Some(time) => {
                Err(Conflict::Imported { file: file.into(), time: block::timestamp(time)? }.into())
            }
            None => Ok(()),
        }
    }

    pub fn note_import(&mut self, digest: &str) -> Result<()> {
        self.connection
            .execute("REPLACE INTO imports VALUES (?, ?)", (digest, self.now.as_microsecond()))?;
        Ok(())
    }

    fn earlier(&self, event: &Checked<'_>) -> Result<Option<Receipt>> {
        ids::find(self.connection, &event.unplaced(), event.given.time.is_some())
    }

    /// Writes the event, unless its id shows that it is there already.
    fn place_once(&mut self, checked: &Checked<'_>, slot: u32) -> Result<Receipt> {
        if let Some(receipt) = self.earlier(checked)? {
            return Ok(receipt);
        }
        let revision = self.admit(&checked.given, slot)?;
        let event = self.place(checked.unplaced(), slot, revision)?;
        ids::remember(self.connection, &event)?;
        if let Some(aim) = &checked.aim {
            if self.has_owners
                && let Some(projection) = owners::linker(self.connection, &aim.stream)?
            {
                return Err(Error::Input(format!(
                    "stream {:?} holds the links of projection {projection}, which can change, so no link \
                     may point into it; link to the event itself",
                    aim.stream
                )));
            }
            self.has_waiting_links |= links::add(self.connection, &event, aim)?;
        }
        Ok(Receipt { position: Position(event.position), revision: Revision(revision) })
    }

    /// Checks that the event may go into its stream, and returns its revision.
    fn admit(&mut self, given: &Incoming<'_>, slot: u32) -> Result<u64> {
        // An append has been admitted already, and an import ends at its first refusal.
        if self.has_owners && self.streams.touch(slot) {
            owners::admit(self.connection, given.stream)?;
            owners::release(self.connection, given.stream)?;
        }
        let revision = match (given.revision.map(Revision), self.streams.last_revision(slot)) {
            (Some(revision), Some(actual)) if revision <= actual => {
                let stream = given.stream.into();
                return Err(Conflict::RevisionPassed { stream, revision, actual }.into());
            }
            (Some(given), _) => given.0,
            (None, last) => last.map_or(0, |last| last.0 + 1),
        };
        check_revision(revision).map(|()| revision)
    }

    /// Writes an event for the stream's owner. True if it is the stream's first in this transaction.
    pub(super) fn place_emitted(&mut self, event: wire::Event<'_>) -> Result<bool> {
        let slot = self.streams.open(self.connection, std::iter::once(event.stream))?[0];
        self.place(event, slot, self.streams.last_revision(slot).map_or(0, |last| last.0 + 1))?;
        Ok(self.streams.touch(slot))
    }

    #[inline]
    fn place<'e>(
        &mut self,
        event: wire::Event<'e>,
        slot: u32,
        revision: u64,
    ) -> Result<wire::Event<'e>> {
        let (connection, position) = (self.connection, self.tail.next_position());
        self.streams.push(slot, revision, position);
        let event = wire::Event { position, revision, ..event };
        self.tail.push(connection, &event)?;
        self.tags.push(connection, position, Tag::Category, names::category(event.stream))?;
        self.tags.push(connection, position, Tag::Type, event.kind)?;
        Ok(event)
    }
}

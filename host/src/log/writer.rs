//! Adds events inside one transaction. Appends and imports both come through here.

use std::borrow::Cow;

use foldhost_wire as wire;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension};

use super::block::{self, Cursor, Tail, parse_line};
use super::tag_index::Tag;
use super::{ids, stream_index, tag_index};
use crate::database::PageCache;
use crate::model::{
    Conflict, Error, Event, Expect, Limit, Limits, NewEvent, Position, Receipt, Result, Revision,
    json, names,
};

/// The largest whole number that every JSON reader holds exactly.
const HIGHEST_REVISION: u64 = (1 << 53) - 1;
/// 0000-01-01T00:00:00Z: RFC 3339 cannot spell an earlier time.
const EARLIEST_TIME: Timestamp = Timestamp::constant(-62_167_219_200, 0);
/// Ids are the one index that is written in no order.
const IDS_IN_USUAL_CACHE: u64 = 10_000;

/// An event as a writer gave it. `data` and `metadata` are valid JSON.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Incoming<'a> {
    pub stream: &'a str,
    pub kind: &'a str,
    pub data: &'a str,
    pub time: Option<Timestamp>,
    pub id: Option<&'a str>,
    pub metadata: Option<&'a str>,
    pub revision: Option<u64>,
}

/// An event that has passed every check that needs no look at the log.
struct Checked<'a> {
    given: Incoming<'a>,
    time: i64,
    data: Cow<'a, str>,
    metadata: Cow<'a, str>,
}

impl Checked<'_> {
    fn unplaced(&self) -> wire::Event<'_> {
        wire::Event {
            stream: self.given.stream,
            kind: self.given.kind,
            time: self.time,
            id: self.given.id.unwrap_or_default(),
            data: &self.data,
            metadata: &self.metadata,
            ..wire::Event::default()
        }
    }
}

pub(crate) struct Writer<'a> {
    connection: &'a Connection,
    limits: &'a Limits,
    now: Timestamp,
    first_position: u64,
    tail: Tail,
    streams: stream_index::Pending,
    tags: tag_index::Pending,
    imported_ids: u64,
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
            streams: stream_index::Pending::default(),
            tags: tag_index::Pending::default(),
            imported_ids: 0,
            abandoned: false,
        })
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
        self.tags.save(self.connection)
    }

    pub fn append(&mut self, stream: &str, expect: Expect, events: &[NewEvent]) -> Result<Receipt> {
        let mut checked = Vec::with_capacity(events.len());
        let mut bytes = 0;
        for event in events {
            let event = self.check(Incoming {
                stream,
                kind: &event.kind,
                data: event.data.as_str(),
                time: event.time,
                id: event.id.as_deref(),
                metadata: event.metadata.as_ref().map(|metadata| metadata.as_str()),
                revision: None,
            })?;
            let wire::Event { stream, kind, id, data, metadata, .. } = event.unplaced();
            bytes += stream.len() + kind.len() + id.len() + data.len() + metadata.len();
            self.limits.check(Limit::AppendBytes, bytes, "the append")?;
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
        let actual = self.streams.last_revision(slot);
        if !expect.allows(actual) {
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
        let event = self.check(event)?;
        if event.given.id.is_some() {
            self.imported_ids += 1;
            if self.imported_ids == IDS_IN_USUAL_CACHE {
                PageCache::Wide.give_to(self.connection)?;
            }
        }
        self.place_once(&event, slot).map(drop)
    }

    /// How many events this transaction has added.
    pub fn added(&self) -> u64 {
        self.tail.next_position() - self.first_position
    }

    /// The first `count` of them.
    pub fn first_added(&mut self, count: u64) -> Result<Vec<Event>> {
        self.tail.save(self.connection)?;
        let mut cursor = Cursor::default();
        let read = |position| {
            block::owned(&parse_line(position, cursor.line(self.connection, position)?)?)
        };
        (self.first_position..self.first_position + count.min(self.added())).map(read).collect()
    }

    /// Notes that the file with this digest is being imported, and returns when it last was.
    pub fn note_import(&mut self, digest: &str) -> Result<Option<Timestamp>> {
        let before = self
            .connection
            .query_row("SELECT time FROM imports WHERE digest = ?", [digest], |row| row.get(0))
            .optional()?;
        self.connection
            .execute("REPLACE INTO imports VALUES (?, ?)", (digest, self.now.as_microsecond()))?;
        before.map(block::timestamp).transpose()
    }

    fn check<'e>(&self, given: Incoming<'e>) -> Result<Checked<'e>> {
        let limits = self.limits;
        names::check_text("the stream name", given.stream, limits)?;
        names::check_text("the type", given.kind, limits)?;
        given.id.map_or(Ok(()), |id| names::check_text("the id", id, limits))?;
        if given.stream.starts_with('$') {
            let stream = given.stream;
            return Err(Error::Input(format!("stream {stream:?}: a leading `$` is reserved")));
        }
        if matches!(given.kind, "$>" | "$link") {
            let kind = given.kind;
            return Err(Error::Input(format!(
                "type {kind} is a link, which this release does not support"
            )));
        }
        let time = given.time.unwrap_or(self.now);
        if time < EARLIEST_TIME {
            return Err(Error::Input(format!("the time {time} is before the year 0")));
        }
        let data = json::compact(given.data);
        let metadata =
            json::compact(given.metadata.filter(|&json| json != "null").unwrap_or_default());
        limits.check(Limit::EventBytes, data.len() + metadata.len(), "the event")?;
        if [&data, &metadata].iter().any(|json| json::is_deeper(json, limits[Limit::EventDepth])) {
            return Err(limits.exceeded(Limit::EventDepth, "the event's nesting"));
        }
        Ok(Checked { given, time: time.as_microsecond(), data, metadata })
    }

    fn earlier(&self, event: &Checked<'_>) -> Result<Option<Receipt>> {
        ids::find(self.connection, &event.unplaced(), event.given.time.is_some())
    }

    /// Writes the event, unless its id shows that it is there already.
    fn place_once(&mut self, checked: &Checked<'_>, slot: u32) -> Result<Receipt> {
        if let Some(receipt) = self.earlier(checked)? {
            return Ok(receipt);
        }
        let (connection, stream) = (self.connection, checked.given.stream);
        let position = self.tail.next_position();
        let revision =
            match (checked.given.revision.map(Revision), self.streams.last_revision(slot)) {
                (Some(revision), Some(actual)) if revision <= actual => {
                    return Err(Conflict::RevisionPassed {
                        stream: stream.into(),
                        revision,
                        actual,
                    }
                    .into());
                }
                (Some(given), _) => given.0,
                (None, last) => last.map_or(0, |last| last.0 + 1),
            };
        if revision > HIGHEST_REVISION {
            return Err(Error::Input(format!("a revision can be at most {HIGHEST_REVISION}")));
        }
        self.streams.push(connection, slot, revision, position)?;
        let event = wire::Event { position, revision, ..checked.unplaced() };
        self.tail.push(connection, &event)?;
        self.tags.push(connection, position, Tag::Category, names::category(stream))?;
        self.tags.push(connection, position, Tag::Type, event.kind)?;
        ids::remember(connection, &event)?;
        Ok(Receipt { position: Position(position), revision: Revision(revision) })
    }
}

//! The checks on an event that need no look at the log.

use std::borrow::Cow;

use jiff::Timestamp;

use crate::model::link::{Aim, is_link};
use crate::model::{Error, Limit, Limits, Result, json, names};
use crate::wire;

/// The largest whole number that every JSON reader holds exactly.
const HIGHEST_REVISION: u64 = (1 << 53) - 1;
/// 0000-01-01T00:00:00Z: RFC 3339 cannot spell an earlier time.
const EARLIEST_TIME: Timestamp = Timestamp::constant(-62_167_219_200, 0);

/// An event as a writer gave it. `data` and `metadata` are valid JSON.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Incoming<'a> {
    pub stream: &'a str,
    pub kind: &'a str,
    pub data: &'a str,
    pub time: Option<Timestamp>,
    pub id: Option<&'a str>,
    pub metadata: Option<&'a str>,
    pub revision: Option<u64>,
    /// It only uses up its revision, as a deleted event has.
    pub is_gap: bool,
}

pub(crate) struct Checked<'a> {
    pub(super) given: Incoming<'a>,
    time: i64,
    pub data: Cow<'a, str>,
    pub metadata: Cow<'a, str>,
    /// Set for a link.
    pub(super) aim: Option<Aim>,
}

impl Checked<'_> {
    pub(super) fn unplaced(&self) -> wire::Event<'_> {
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

#[inline]
pub(super) fn check_revision(revision: u64) -> Result<()> {
    if revision > HIGHEST_REVISION {
        return Err(Error::Input(format!("a revision can be at most {HIGHEST_REVISION}")));
    }
    Ok(())
}

impl<'a> Incoming<'a> {
    /// An event without a time takes `now`.
    pub fn check(self, limits: &Limits, now: Timestamp) -> Result<Checked<'a>> {
        names::check_stream("the stream name", self.stream, limits)?;
        names::check_text("the type", self.kind, limits)?;
        self.id.map_or(Ok(()), |id| names::check_text("the id", id, limits))?;
        let time = self.time.unwrap_or(now);
        if time < EARLIEST_TIME {
            return Err(Error::Input(format!("the time {time} is before the year 0")));
        }
        let data = json::compact(self.data);
        let metadata = json::compact(self.metadata.unwrap_or_default());
        let metadata = if metadata == "null" { Cow::default() } else { metadata };
        limits.check(Limit::EventBytes, data.len() + metadata.len(), "the event")?;
        if [&data, &metadata].iter().any(|json| json::is_deeper(json, limits[Limit::EventDepth])) {
            return Err(limits.exceeded(Limit::EventDepth, "the event's nesting"));
        }
        let aim = is_link(self.kind).then(|| Aim::parse(self.kind, &data)).transpose()?;
        if let Some(aim) = &aim {
            names::check_stream("the link's stream", &aim.stream, limits)?;
            check_revision(aim.revision)?;
        }
        Ok(Checked { given: self, time: time.as_microsecond(), data, metadata, aim })
    }
}

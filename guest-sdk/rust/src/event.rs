//! An event as a fold sees it.

use foldhost_wire::{self as wire, present};
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use crate::Result;

/// One input, with its data read as `D`.
#[derive(Debug)]
pub struct Event<'a, D> {
    /// Place in the log, from 1.
    pub position: u64,
    /// The stream's name.
    pub stream: &'a str,
    /// Place in the stream, from 0.
    pub revision: u64,
    /// The event's type.
    pub kind: &'a str,
    /// When it happened.
    pub time: Timestamp,
    /// The id that the writer gave.
    pub id: Option<&'a str>,
    /// The link that the event arrived through.
    pub via: Option<Link<'a>>,
    /// The event's data.
    pub data: D,
    metadata: &'a str,
}

/// A link's own place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link<'a> {
    /// The stream that holds the link.
    pub stream: &'a str,
    /// The link's place in that stream.
    pub revision: u64,
}

impl<'a, D> Event<'a, D> {
    #[inline]
    pub(crate) fn new(event: &wire::Event<'a>, data: D) -> Result<Self> {
        Ok(Self {
            position: event.position,
            stream: event.stream,
            revision: event.revision,
            kind: event.kind,
            time: Timestamp::from_microsecond(event.time)?,
            id: present(event.id),
            via: present(event.via_stream)
                .map(|stream| Link { stream, revision: event.via_revision }),
            data,
            metadata: event.metadata,
        })
    }

    /// Reads the event's metadata, if it has any, as `M`.
    pub fn metadata<M: DeserializeOwned>(&self) -> Result<Option<M>> {
        let parsed = present(self.metadata).map(serde_json::from_str).transpose();
        parsed.map_err(|error| format!("cannot read the event's metadata: {error}").into())
    }
}

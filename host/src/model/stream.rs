//! Streams, whether they are in the log or are a projection's links.

use compact_str::CompactString;
use serde::Serialize;

use super::event::Revision;

/// A stream, as listed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, serde::Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Stream {
    /// Its name.
    #[serde(rename = "stream")]
    pub name: String,
    /// How many events it has, links included.
    pub events: u64,
    /// Its last revision, which may have been deleted.
    pub revision: Revision,
}

/// The positions of consecutive revisions.
#[derive(Debug, Default)]
pub(crate) struct Chunk {
    pub first_revision: u64,
    pub positions: Vec<u64>,
}

impl Chunk {
    pub fn next_revision(&self) -> u64 {
        self.first_revision + self.positions.len() as u64
    }
}

/// A link that leads to an event.
#[derive(Clone, Debug)]
pub(crate) struct Via {
    /// The position at which it is delivered.
    pub mark: u64,
    /// The event's position.
    pub target: u64,
    pub stream: CompactString,
    pub revision: u64,
}

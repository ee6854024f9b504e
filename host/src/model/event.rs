//! Events, and their places in the log.

use std::fmt::{self, Display};
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::json::Json;
use super::link;

/// An event's place in the log, from 1. Position 0 is before the first event.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
pub struct Position(pub u64);

/// An event's place in its stream, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Revision(pub u64);

impl Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A stored event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Event {
    /// Place in the log.
    pub position: Position,
    /// The stream's name.
    pub stream: String,
    /// Place in the stream.
    pub revision: Revision,
    /// The event's type.
    #[serde(rename = "type")]
    pub kind: String,
    /// When it happened, to the microsecond.
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    /// The data, as written.
    pub data: Json,
    /// The id that the writer gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The metadata that the writer gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Json>,
    /// The link through which it was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<Link>,
}

/// A link's own place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Link {
    /// The stream that holds the link.
    pub stream: String,
    /// The link's place in that stream.
    pub revision: Revision,
}

/// An event to append.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
#[serde(deny_unknown_fields)]
pub struct NewEvent {
    /// The event's type.
    #[serde(rename = "type")]
    #[schema(min_length = 1)]
    pub kind: String,
    /// Any JSON value.
    pub data: Json,
    /// When it happened; by default, the time of the append.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub time: Option<Timestamp>,
    /// Makes the append safe to repeat: the same id in the same stream is written once.
    #[schema(min_length = 1)]
    pub id: Option<String>,
    /// Any JSON value.
    pub metadata: Option<Json>,
}

impl NewEvent {
    /// An event with no time, id or metadata of its own.
    pub fn new(kind: impl Into<String>, data: impl Into<Json>) -> Self {
        Self { kind: kind.into(), data: data.into(), time: None, id: None, metadata: None }
    }

    /// A link to a revision of a stream, which need not have been written yet.
    pub fn link(stream: &str, revision: Revision) -> Self {
        Self::new(link::SHORT_LINK, link::short_data(stream, revision))
    }
}

/// Events for one stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Append {
    /// The stream's name.
    #[schema(min_length = 1)]
    pub stream: String,
    /// `any`, `none`, `exists`, or the stream's last revision.
    #[serde(default)]
    pub expect: Expect,
    /// At least one.
    #[schema(min_items = 1)]
    pub events: Vec<NewEvent>,
}

/// Where an append's last event is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    /// Its place in the log.
    pub position: Position,
    /// Its place in the stream.
    pub revision: Revision,
}

/// What must be true of a stream for an append to go ahead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Spelled", into = "Spelled")]
pub enum Expect {
    /// Nothing.
    #[default]
    Any,
    /// It has no events.
    None,
    /// It has events.
    Exists,
    /// This is its last revision. If its last events were deleted, the last one left will do too.
    Revision(Revision),
}

impl Expect {
    /// `last` counts deleted events, and `last_left` does not.
    pub(crate) fn allows(self, last: Option<Revision>, last_left: Option<Revision>) -> bool {
        match self {
            Self::Any => true,
            Self::None => last_left.is_none(),
            Self::Exists => last_left.is_some(),
            Self::Revision(expected) => [last, last_left].contains(&Some(expected)),
        }
    }
}

impl Display for Expect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("anything"),
            Self::None => f.write_str("no events"),
            Self::Exists => f.write_str("some events"),
            Self::Revision(revision) => write!(f, "revision {revision}"),
        }
    }
}

/// How JSON spells an [`Expect`].
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "`expect` must be any, none, exists or the stream's last revision")]
enum Spelled {
    Revision(u64),
    Word(#[schema(inline)] Word),
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Word {
    Any,
    None,
    Exists,
}

impl From<Spelled> for Expect {
    fn from(spelled: Spelled) -> Self {
        match spelled {
            Spelled::Revision(revision) => Self::Revision(Revision(revision)),
            Spelled::Word(Word::Any) => Self::Any,
            Spelled::Word(Word::None) => Self::None,
            Spelled::Word(Word::Exists) => Self::Exists,
        }
    }
}

impl From<Expect> for Spelled {
    fn from(expect: Expect) -> Self {
        match expect {
            Expect::Revision(revision) => Self::Revision(revision.0),
            Expect::Any => Self::Word(Word::Any),
            Expect::None => Self::Word(Word::None),
            Expect::Exists => Self::Word(Word::Exists),
        }
    }
}

impl utoipa::PartialSchema for Expect {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        Spelled::schema()
    }
}

impl ToSchema for Expect {}

impl FromStr for Expect {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text {
            "any" => Self::Any,
            "none" => Self::None,
            "exists" => Self::Exists,
            _ => Self::Revision(Revision(
                text.parse().map_err(|_| "give any, none, exists or the stream's last revision")?,
            )),
        })
    }
}

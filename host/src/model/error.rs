//! Errors, sorted by who has to act.

use std::fmt::{self, Display};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::event::{Expect, Position, Revision};

/// The start of a text that may be too long for a message.
pub(crate) fn clipped(text: &str, most_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(most_bytes)]
}

/// The result of a foldhost operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. [`Error::kind`] tells who has to act.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request is malformed or past a limit. Nothing was written.
    #[error("{0}")]
    Input(String),
    /// What the request names does not exist.
    #[error("{0}")]
    NotFound(String),
    /// The request contradicts what is stored. Nothing was written.
    #[error(transparent)]
    Conflict(#[from] Conflict),
    /// A row of an imported file was refused. Nothing was written.
    #[error("{file}, line {line}: {cause}")]
    InFile {
        /// The file's name.
        file: String,
        /// The line, from 1.
        line: u64,
        /// What is wrong there.
        cause: Box<Error>,
    },
    /// A projection has stopped at an event.
    #[error(
        "projection {name} faulted {fault}\nDeploy a fixed version, or {}.",
        other_remedy(name, fault)
    )]
    Faulted {
        /// The projection.
        name: String,
        /// Where and why.
        fault: Box<Fault>,
    },
    /// A new version faulted while it was built, so the live one stays.
    #[error(
        "the version of {name} that was to take over faulted {fault}\nVersion {live} is still live."
    )]
    NotTakenOver {
        /// The projection.
        name: String,
        /// The version that is still live.
        live: u32,
        /// Where and why.
        fault: Box<Fault>,
    },
    /// A fold on the side, for an earlier position or to verify, faulted. The projection itself goes on.
    #[error("folding {name} again up to position {target} faulted {fault}")]
    RefoldFaulted {
        /// The projection.
        name: String,
        /// How far the fold had to get.
        target: Position,
        /// Where and why.
        fault: Box<Fault>,
    },
    /// A projection faulted on the events of its test.
    #[error("the projection faulted {0}")]
    TestFaulted(Box<Fault>),
    /// A fold on the side, for an earlier position, did not finish in the time allowed. None of it is kept.
    #[error(
        "folding {name} again reached position {position} of {target} and time is up; wait longer with --timeout"
    )]
    RefoldBehind {
        /// The projection.
        name: String,
        /// How far the fold got.
        position: Position,
        /// How far it had to get.
        target: Position,
    },
    /// A projection did not catch up in the time allowed.
    #[error(
        "projection {name} {} and time is up; wait longer with --timeout, or take what there is with --stale",
        progress(*position, *target)
    )]
    Behind {
        /// The projection.
        name: String,
        /// How far it has got.
        position: Position,
        /// How far it had to get.
        target: Position,
    },
    /// Projections feed each other in a circle, so none of them can catch up.
    #[error("projections have closed {0}; deploy a version that breaks it, or remove one of them")]
    Cycle(String),
    /// A projection reads the results of one that has been removed.
    #[error(
        "projection {name} reads the results of {removed}, which has been removed; deploy that again"
    )]
    Orphaned {
        /// The projection.
        name: String,
        /// The one that it reads.
        removed: String,
    },
    /// A projection is paused, and the read would have had to wait for it.
    #[error("projection {0} is paused; `foldhost resume {0}`, or take what there is with --stale")]
    Paused(String),
    /// A read's time ran out while a server had it wait behind others.
    #[error(
        "other reads that wait for the same fold were ahead, and time is up; wait longer with --timeout, or take what there is with --stale"
    )]
    Queued,
    /// A fold has given way to a pause, a takeover or a removal.
    #[error("folding {0} was stopped, since it is being changed or removed")]
    Interrupted(String),
    /// The tenant's storage is at its quota. Nothing was written.
    #[error("{0}")]
    Full(String),
    /// There have been too many requests. Nothing was done, and a later try may succeed.
    #[error("{0}")]
    Busy(String),
    /// What a server has answered.
    #[error("{message}")]
    Remote {
        /// Who has to act.
        kind: ErrorKind,
        /// The server's words.
        message: String,
    },
    /// Something stored cannot be read. A [`Store`](crate::Store) that meets this checks its files.
    #[error("{0}")]
    Damaged(String),
    /// A file or the machine failed.
    #[error("{0}")]
    Storage(String),
}

fn other_remedy(name: &str, fault: &Fault) -> String {
    match fault.position {
        Position(0) => "change that result".into(),
        _ => format!("pass over the event with `foldhost skip {name}`"),
    }
}

fn progress(position: Position, target: Position) -> String {
    match position < target {
        true => format!("has reached position {position} of {target}"),
        false => "is being repaired after a delete or a change to its sources,".into(),
    }
}

/// Who has to act on an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    /// The caller, by fixing the request.
    Input,
    /// The caller, by naming something that exists.
    NotFound,
    /// The caller, by looking at what is stored.
    Conflict,
    /// The projection's author.
    Projection,
    /// The operator.
    Storage,
}

impl Error {
    /// Who has to act.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Input(_) | Self::Full(_) | Self::Busy(_) => ErrorKind::Input,
            Self::Remote { kind, .. } => *kind,
            Self::NotFound(_) => ErrorKind::NotFound,
            Self::Conflict(_) => ErrorKind::Conflict,
            Self::InFile { cause, .. } => cause.kind(),
            Self::Faulted { .. }
            | Self::NotTakenOver { .. }
            | Self::RefoldFaulted { .. }
            | Self::TestFaulted(_)
            | Self::RefoldBehind { .. }
            | Self::Cycle(_)
            | Self::Paused(_)
            | Self::Queued
            | Self::Interrupted(_)
            | Self::Orphaned { .. }
            | Self::Behind { .. } => ErrorKind::Projection,
            Self::Damaged(_) | Self::Storage(_) => ErrorKind::Storage,
        }
    }

    /// Whether a projection has stopped, so that no wait would help.
    pub(crate) fn is_halt(&self) -> bool {
        matches!(self, Self::Faulted { .. } | Self::Paused(_))
    }

    pub(crate) fn input(message: impl Display) -> Self {
        Self::Input(message.to_string())
    }

    /// Puts the name of the user's file before an error that it has caused.
    pub(crate) fn about(self, path: &Path) -> Self {
        match self.kind() {
            ErrorKind::Input => Self::Input(format!("{}: {self}", path.display())),
            _ => self,
        }
    }

    /// Puts a refusal at its line. A failure of the store is not the file's doing, and stays as it is.
    pub(crate) fn in_file(file: &str, line: u64, cause: Self) -> Self {
        match cause {
            Self::Damaged(_) | Self::Storage(_) => cause,
            _ => Self::InFile { file: file.into(), line, cause: cause.into() },
        }
    }

    pub(crate) fn file(path: &Path, cause: impl Display) -> Self {
        Self::Storage(format!("{}: {cause}", path.display()))
    }

    pub(crate) fn damaged(what: impl Display) -> Self {
        Self::Damaged(format!("stored data cannot be read: {what}"))
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{
            CannotOpen, DatabaseBusy, DatabaseCorrupt, NotADatabase, Unknown,
        };
        let advice = match error.sqlite_error_code() {
            Some(DatabaseBusy) => "; another program is writing, try again",
            Some(CannotOpen) => "; see the folder's permissions, and `ulimit -n`",
            // In a sound file no table is missing, and no value is of the wrong kind.
            None | Some(DatabaseCorrupt | NotADatabase | Unknown) => {
                return Self::Damaged(format!("SQLite: {error}"));
            }
            _ => "",
        };
        let code = error.sqlite_error().map_or(0, |it| it.extended_code.get());
        Self::Storage(format!("SQLite: {error} (code {code}){advice}"))
    }
}

/// How a write contradicts what is stored.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Conflict {
    /// The stream is not where the writer expected.
    #[error("expected {expected} for stream {stream:?}, but {}", last_revision(*.actual))]
    Revision {
        /// The stream.
        stream: String,
        /// What the writer expected.
        expected: Expect,
        /// The stream's last revision, if it has events.
        actual: Option<Revision>,
    },
    /// An imported event has a revision that its stream has passed.
    #[error("stream {stream:?} cannot take revision {revision}: {}", last_revision(Some(*.actual)))]
    RevisionPassed {
        /// The stream.
        stream: String,
        /// The event's revision.
        revision: Revision,
        /// The stream's last revision.
        actual: Revision,
    },
    /// The id belongs to an event with other content.
    #[error(
        "id {id:?} belongs to revision {revision} of stream {stream:?}, which has other content"
    )]
    Id {
        /// The stream.
        stream: String,
        /// The repeated id.
        id: String,
        /// The event that has it.
        revision: Revision,
    },
    /// A projection writes the stream.
    #[error("stream {stream:?} belongs to projection {projection}, which alone may write it")]
    Owned {
        /// The stream.
        stream: String,
        /// Its owner.
        projection: String,
    },
    /// Another version has taken over since the page before, or its last result has changed too much to be found.
    #[error(
        "since this cursor was given, another version of {name} has taken over or its result has changed; start again without it"
    )]
    Cursor {
        /// The projection.
        name: String,
    },
    /// A tenant of that name exists.
    #[error("there is a tenant {0:?} already")]
    Tenant(String),
    /// While a version was being built, another node of the cluster has changed the projection.
    #[error("{0} has been deployed, rolled back or removed through another node meanwhile")]
    Overtaken(String),
    /// A restore would replace a tenant's data.
    #[error(
        "the tenant {0:?} has data here already; restore into another folder with --data, or pass --force to replace it"
    )]
    Occupied(String),
    /// The same file has been imported before.
    #[error("{file} was already imported at {time}; pass --again to import it once more")]
    Imported {
        /// The file's name.
        file: String,
        /// When it was last imported.
        time: jiff::Timestamp,
    },
}

fn last_revision(revision: Option<Revision>) -> String {
    revision.map_or("it has no events".into(), |last| format!("its last revision is {last}"))
}

/// The event at which a projection stopped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Fault {
    /// The position at which the event arrived. It is 0 if the input was another projection's result.
    pub position: Position,
    /// The event's stream, the stream of the link that it came through, or the result's key.
    pub stream: String,
    /// The key being folded, or none if the event's keys could not be computed.
    pub key: Option<String>,
    /// The guest's own message, or the limit that it passed.
    pub message: String,
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Position(0) => write!(f, "at a result (its key {:?}", self.stream)?,
            position => write!(f, "at position {position} (stream {:?}", self.stream)?,
        }
        if let Some(key) = &self.key {
            write!(f, ", key {key:?}")?;
        }
        write!(f, "): {}", self.message)
    }
}

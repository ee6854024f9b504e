//! How projections are doing.

use std::fmt::{self, Display};

use serde::{Serialize, Serializer};

use super::Store;
use crate::files::Lock;
use crate::model::{Fault, Position, Result};

/// What a projection is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// It folds new events when they are needed.
    Running,
    /// It is being deployed or rebuilt.
    Building,
    /// It has stopped at an event.
    Faulted,
}

impl Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Running => "running",
            Self::Building => "building",
            Self::Faulted => "faulted",
        })
    }
}

impl Serialize for Phase {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A projection's live version, and how far it has got.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The projection.
    pub name: String,
    /// The live version, counting from 1.
    pub version: u32,
    /// What it is doing.
    #[serde(rename = "status")]
    pub phase: Phase,
    /// Its results are the fold of the log up to here.
    pub position: Position,
    /// How many positions the log goes further.
    pub lag: u64,
    /// How many keys have a state.
    pub keys: u64,
    /// The event at which it has stopped.
    pub fault: Option<Fault>,
    /// The events that this version passes over.
    pub skipped: Vec<Position>,
}

impl Store {
    /// The names of the tenant's projections, in order.
    pub fn projections(&self) -> Result<Vec<String>> {
        self.log.projection_names()
    }

    /// A projection's status. This folds nothing.
    pub fn status(&self, name: &str) -> Result<Status> {
        let version = self.log.live_version(name)?;
        let (position, keys, fault) = self.results.snapshot(name, |snapshot| match snapshot {
            Some(snapshot) => {
                Ok((snapshot.build.position, snapshot.keys()?, snapshot.build.fault().cloned()))
            }
            None => Ok(Default::default()),
        })?;
        let phase = match fault {
            Some(_) => Phase::Faulted,
            None if Lock::is_held(&self.build_lock(name))? => Phase::Building,
            None => Phase::Running,
        };
        Ok(Status {
            name: version.name,
            version: version.number,
            phase,
            position,
            lag: self.log.head()?.0.saturating_sub(position.0),
            keys,
            fault,
            skipped: version.skips.into_iter().map(Position).collect(),
        })
    }
}

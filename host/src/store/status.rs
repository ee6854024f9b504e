//! How projections are doing.

use std::fmt::{self, Display};

use serde::Serialize;

use super::Store;
use super::locks::Latch;
use crate::model::{Error, Fault, Position, Result};

/// What a projection is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Phase {
    /// It folds new events when they are needed.
    Running,
    /// It is being deployed or rebuilt.
    Building,
    /// It folds nothing until it is resumed.
    Paused,
    /// It has stopped at an event.
    Faulted,
}

impl Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Running => "running",
            Self::Building => "building",
            Self::Paused => "paused",
            Self::Faulted => "faulted",
        })
    }
}

/// A projection's live version, and how far it has got.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, serde::Deserialize, utoipa::ToSchema)]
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
    /// Why the last deploy that a server finished in the background did not take over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_deploy: Option<String>,
}

impl Store {
    /// The names of the tenant's projections, in order.
    pub fn projections(&self) -> Result<Vec<String>> {
        self.retrying(|| self.log.projection_names())
    }

    /// How many positions the log goes further than the projection, and whether that has faulted.
    pub(crate) fn lag(&self, name: &str) -> Result<(u64, bool)> {
        let build = self.results.serving(name)?;
        let (position, has_faulted) =
            build.map_or((0, false), |it| (it.position.0, it.halt.is_some()));
        Ok((self.log.head()?.0.saturating_sub(position), has_faulted))
    }

    /// Whether a fold of the projection can change what a read of events gives.
    pub(crate) fn may_write(&self, name: &str) -> Result<bool> {
        Ok(self.log.wiring()?.node(name)?.definition.may_write())
    }

    /// Every projection's status, in name order.
    pub fn statuses(&self) -> Result<Vec<Status>> {
        let statuses = self.projections()?.into_iter().map(|name| self.status(&name));
        statuses.filter(|status| !matches!(status, Err(Error::NotFound(_)))).collect()
    }

    /// A projection's status. This folds nothing.
    pub fn status(&self, name: &str) -> Result<Status> {
        self.retrying(|| self.stored_status(name))
    }

    fn stored_status(&self, name: &str) -> Result<Status> {
        self.log.live_version(name)?;
        // Asked first, so that the end of a build is never seen with the version from before it.
        let is_building = self.detached(name)?.is_some() || self.is_held(name, Latch::Build)?;
        let version = self.log.live_version(name)?;
        let (position, keys, fault) = self.results.snapshot(name, |snapshot| match snapshot {
            Some(snapshot) => {
                Ok((snapshot.build.position, snapshot.keys()?, snapshot.build.fault().cloned()))
            }
            None => Ok(Default::default()),
        })?;
        let phase = match fault {
            _ if self.log.is_paused(name)? => Phase::Paused,
            Some(_) => Phase::Faulted,
            None if is_building => Phase::Building,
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
            failed_deploy: None,
        })
    }
}

//! Reading results.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::Store;
use super::catch_up::is_build_of;
use super::refold::Refold;
use crate::files::Lock;
use crate::fold::End;
use crate::log::Target;
use crate::model::{Error, Json, Position, Query, Result};
use crate::results::{Build, Entry, Snapshot};
use crate::sql::{self, SqlRow};

/// How often a reader looks whether another's fold has got far enough.
const POLL: Duration = Duration::from_millis(2);

/// How up to date a read of results must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// Include everything appended before the read began, or fail after this long.
    Wait(Duration),
    /// Answer at once with whatever has been folded.
    Stale,
    /// As of this position: fold the log up to it again, with the live version, or fail after this long.
    At(Position, Duration),
}

impl Freshness {
    /// How long a read waits by default.
    pub const USUAL_WAIT: Duration = Duration::from_secs(30);

    fn deadline(self) -> Option<Instant> {
        match self {
            Self::Wait(time) | Self::At(_, time) => Instant::now().checked_add(time),
            Self::Stale => None,
        }
    }
}

impl Default for Freshness {
    fn default() -> Self {
        Self::Wait(Self::USUAL_WAIT)
    }
}

/// The moment that results are from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct AsOf {
    /// They are the fold of the log up to here.
    pub position: Position,
    /// The log went further when the read began.
    pub stale: bool,
}

/// One key's result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Answer {
    /// The key.
    pub key: String,
    /// Its state, if it has one.
    pub state: Option<Json>,
    /// The moment that it is from.
    #[serde(flatten)]
    pub as_of: AsOf,
}

/// What an SQL query gives beside its rows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SqlAnswer {
    /// The columns' names.
    pub columns: Vec<String>,
    /// Every view that it read went at least this far.
    pub as_of: AsOf,
}

impl Store {
    /// Reads one key's state.
    pub fn get(&self, name: &str, key: &str, freshness: Freshness) -> Result<Answer> {
        let (state, as_of) = self.read_results(name, freshness, |snapshot| snapshot.state(key))?;
        Ok(Answer { key: key.into(), state, as_of })
    }

    /// Calls `each` for the results that the query picks, all from one moment.
    ///
    /// The results file's WAL cannot shrink until this returns, so `each` should not dawdle.
    pub fn query(
        &self,
        name: &str,
        query: &Query,
        freshness: Freshness,
        mut each: impl FnMut(Entry) -> ControlFlow<()>,
    ) -> Result<AsOf> {
        Ok(self.read_results(name, freshness, |snapshot| snapshot.entries(query, &mut each))?.1)
    }

    /// Runs one `SELECT` over the view `events` and a view for each projection, and calls `each` for its rows.
    ///
    /// It waits for the projections that it reads. It has no limit on time or memory.
    pub fn sql(
        &self,
        sql: &str,
        freshness: Freshness,
        each: impl FnMut(SqlRow<'_>) -> ControlFlow<()>,
    ) -> Result<SqlAnswer> {
        if let Freshness::At(..) = freshness {
            return Err(Error::input("SQL cannot be run as of an earlier position"));
        }
        let (target, deadline) = (self.log.head()?, freshness.deadline());
        let names = self.projections()?;
        for name in &names {
            // A view is missing once its results are lost, and out of date after a crash in a takeover.
            let version = self.log.live_version(name)?;
            if !self
                .results
                .builds(name)?
                .iter()
                .any(|build| build.serving && is_build_of(build, &version))
            {
                let _folding = Lock::wait(&self.fold_lock(name))?;
                self.serving_build(name)?;
            }
        }
        let reader = sql::Reader::open(self.results.path(), self.log.path())?;
        let mut as_of = AsOf { position: target, stale: false };
        let views = reader.views(sql)?;
        for name in names.iter().filter(|name| views.contains(&name.to_ascii_lowercase())) {
            let reached =
                self.read_stored(name, freshness == Freshness::Stale, deadline, |_| Ok(()))?.1;
            if reached.position < as_of.position {
                as_of = reached;
            }
        }
        Ok(SqlAnswer { columns: reader.run(sql, each)?, as_of })
    }

    /// The end of what the projection has printed to standard output and error.
    pub fn logs(&self, name: &str) -> Result<String> {
        Ok(self.read_results(name, Freshness::Stale, |snapshot| snapshot.output())?.0)
    }

    fn read_results<T: Default>(
        &self,
        name: &str,
        freshness: Freshness,
        read: impl FnMut(&Snapshot<'_>) -> Result<T>,
    ) -> Result<(T, AsOf)> {
        let deadline = freshness.deadline();
        let Freshness::At(position, _) = freshness else {
            return self.read_stored(name, freshness == Freshness::Stale, deadline, read);
        };
        let (version, head) = (self.log.live_version(name)?, self.log.head()?);
        if position > head {
            return Err(Error::Input(format!("the log goes only as far as position {head}")));
        }
        let mut refold = Refold::start(self, &version)?;
        refold.advance(position, deadline)?;
        Ok((refold.read(read)?, AsOf { position, stale: false }))
    }

    /// Reads the serving build, once it has reached the log's present end unless it may be stale.
    fn read_stored<T: Default>(
        &self,
        name: &str,
        may_be_stale: bool,
        deadline: Option<Instant>,
        mut read: impl FnMut(&Snapshot<'_>) -> Result<T>,
    ) -> Result<(T, AsOf)> {
        let first_seen = self.log.target(name)?;
        let target = first_seen.head;
        let is_current = |build: &Build| -> Result<bool> {
            let Target { version, module, skipped, .. } = &first_seen;
            let is_unchanged =
                (version.0, module, *skipped) == (build.version, &build.module, build.skipped);
            Ok(build.position >= target
                && (is_unchanged || is_build_of(build, &self.log.live_version(name)?)))
        };
        let mut has_tried = false;
        loop {
            let mut position = Position(0);
            let found = self.results.snapshot(name, |snapshot| {
                let Some(snapshot) = snapshot else { return Ok(None) };
                position = snapshot.build.position;
                (may_be_stale || is_current(&snapshot.build)?).then(|| read(&snapshot)).transpose()
            })?;
            if found.is_some() || may_be_stale {
                return Ok((
                    found.unwrap_or_default(),
                    AsOf { position, stale: position < target },
                ));
            }
            if has_tried && deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(Error::Behind { name: name.into(), position, target });
            }
            has_tried = true;
            if !self.help_catch_up(name, target, deadline)? {
                std::thread::sleep(POLL);
            }
        }
    }

    /// Folds the serving build, or returns false if somebody else is at it.
    fn help_catch_up(
        &self,
        name: &str,
        target: Position,
        deadline: Option<Instant>,
    ) -> Result<bool> {
        let Some(_folding) = Lock::if_free(&self.fold_lock(name))? else { return Ok(false) };
        let (version, mut build) = self.serving_build(name)?;
        match self.fold(&self.results, &version, &mut build, self.log.head()?, deadline)? {
            End::Fault(fault) if build.position < target => {
                Err(Error::Faulted { name: name.into(), fault: fault.into() })
            }
            _ => Ok(true),
        }
    }
}

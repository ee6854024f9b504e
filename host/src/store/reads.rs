//! Reading results.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::Store;
use super::catch_up::is_build_of;
use crate::files::Lock;
use crate::fold::End;
use crate::model::{Error, Json, Position, Result};
use crate::results::{Entry, Snapshot};

/// How often a reader looks whether another's fold has got far enough.
const POLL: Duration = Duration::from_millis(2);

/// How up to date a read of results must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// Include everything appended before the read began, or fail after this long.
    Wait(Duration),
    /// Answer at once with whatever has been folded.
    Stale,
}

impl Default for Freshness {
    fn default() -> Self {
        Self::Wait(Duration::from_secs(30))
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

impl Store {
    /// Reads one key's state.
    pub fn get(&self, name: &str, key: &str, freshness: Freshness) -> Result<Answer> {
        let (state, as_of) = self.read_results(name, freshness, |snapshot| snapshot.state(key))?;
        Ok(Answer { key: key.into(), state, as_of })
    }

    /// Calls `each` for the results whose keys start with `prefix`, in key order, all from one moment.
    ///
    /// The results file's WAL cannot shrink until this returns, so `each` should not dawdle.
    pub fn query(
        &self,
        name: &str,
        prefix: &str,
        freshness: Freshness,
        mut each: impl FnMut(Entry) -> ControlFlow<()>,
    ) -> Result<AsOf> {
        Ok(self.read_results(name, freshness, |snapshot| snapshot.entries(prefix, &mut each))?.1)
    }

    /// The end of what the projection has printed to standard output and error.
    pub fn logs(&self, name: &str) -> Result<String> {
        Ok(self.read_results(name, Freshness::Stale, |snapshot| snapshot.output())?.0)
    }

    fn read_results<T: Default>(
        &self,
        name: &str,
        freshness: Freshness,
        mut read: impl FnMut(&Snapshot<'_>) -> Result<T>,
    ) -> Result<(T, AsOf)> {
        let target = self.log.head()?;
        let as_of = |position| AsOf { position, stale: position < target };
        let deadline = match freshness {
            Freshness::Wait(time) => Instant::now().checked_add(time),
            Freshness::Stale => None,
        };
        let mut has_tried = false;
        loop {
            let version = self.log.live_version(name)?;
            let mut reached = Position(0);
            let found = self.results.snapshot(name, |snapshot| {
                let Some(snapshot) = snapshot else { return Ok(None) };
                reached = snapshot.build.position;
                let will_do = freshness == Freshness::Stale
                    || (reached >= target && is_build_of(&snapshot.build, &version));
                will_do.then(|| read(&snapshot)).transpose()
            })?;
            if found.is_some() || freshness == Freshness::Stale {
                return Ok((found.unwrap_or_default(), as_of(reached)));
            }
            if has_tried && deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(Error::Behind { name: name.into(), position: reached, target });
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
        match self.catch_up_to(&version, &mut build, self.log.head()?, deadline)? {
            End::Fault(fault) if build.position < target => {
                Err(Error::Faulted { name: name.into(), fault: fault.into() })
            }
            _ => Ok(true),
        }
    }
}

//! A store whose log other machines keep too. Its results are its own, and follow what those do to projections.

use std::io::{BufRead, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Store;
use super::locks::Latch;
use super::serving::is_build_of;
use super::waits::Wait;
use crate::database::{Database, Orderer, Outcome, Place};
use crate::files::Lock;
use crate::fold::End;
use crate::log::{Role, Version};
use crate::model::{Definition, Error, ErrorKind, Position, Result};
use crate::results::Build;

/// How often a reader looks whether a version has been prepared.
const POLL: Duration = Duration::from_millis(10);

impl Store {
    #[must_use]
    pub(crate) fn ordered_by(mut self, orderer: Option<Arc<dyn Orderer>>) -> Self {
        self.log.orderer = orderer;
        self
    }

    pub(crate) fn log_file(&self) -> &Database {
        self.log.database()
    }

    pub(crate) fn identity(&self) -> Result<String> {
        self.log.identity()
    }

    /// Whether it has never had an event, and has no projection.
    pub(crate) fn is_empty(&self) -> Result<bool> {
        self.refuse_if_damaged()?;
        Ok(self.log.head()? == Position(0) && self.projections()?.is_empty())
    }

    pub(crate) fn apply(&self, place: &Place, proposal: &mut dyn BufRead) -> Result<Outcome> {
        self.log.apply(place, proposal).map_err(|error| self.explained(error))
    }

    /// Takes another machine's copy for its log. Nothing shows that its results came of the same events.
    pub(crate) fn install(&self, copy: &mut dyn Read) -> Result<()> {
        self.log.install(copy)?;
        self.erased.store(0, Relaxed);
        self.retrying(|| self.match_results())
    }

    /// Drops the results of projections that have been removed through another machine.
    pub(crate) fn drop_removed(&self) -> Result<()> {
        for name in if self.log.is_shared() { self.results.names()? } else { Vec::new() } {
            let is_removed = || self.log.version(&name, Role::Live).map(|live| live.is_none());
            if is_removed()? {
                let _stopping = Lock::wait(&self.latch(&name, Latch::Stop))?;
                let _locks = (self.seize(&name)?, Lock::wait(&self.latch(&name, Latch::Prepare))?);
                if is_removed()? {
                    self.results.drop_all(&name)?;
                    self.cache.retain(&self.log.module_digests()?);
                }
            }
        }
        Ok(())
    }

    /// Builds the version that another machine is deploying, so that it is ready here too when it takes over.
    pub(crate) fn prepare(&self, name: &str) -> Result<()> {
        // In this order, every build that is listed has its version listed too, or its maker holds the lock.
        let builds = self.results.builds(name)?;
        let (candidate, live) =
            (self.log.version(name, Role::Candidate)?, self.log.live_version(name)?);
        let is_wanted =
            |it: &Build| candidate.iter().chain([&live]).any(|version| version.id.0 == it.version);
        let unwanted: Vec<_> = builds.iter().filter(|it| !it.serving && !is_wanted(it)).collect();
        let candidate = candidate.as_ref().filter(|it| !it.terms.is_detached);
        if (candidate.is_none() && unwanted.is_empty()) || self.is_held(name, Latch::Build)? {
            return Ok(());
        }
        let preparing = Lock::wait(&self.latch(name, Latch::Prepare))?;
        let present = self.results.builds(name)?;
        for build in
            present.iter().filter(|it| !it.serving && unwanted.iter().any(|old| old.id == it.id))
        {
            self.results.drop_build(build)?;
        }
        drop(preparing);
        candidate.map_or(Ok(()), |version| self.build_ahead(version).map(drop))
    }

    /// Returns how its build has ended, unless that is served already.
    fn build_ahead(&self, version: &Version) -> Result<Option<End>> {
        let (name, from) = (&version.name, Definition::parse(&version.definition)?.from);
        self.wait_for_feeders(name, &from, Wait::endless())?;
        let _preparing = Lock::wait(&self.latch(name, Latch::Prepare))?;
        match self.results.serving(name)? {
            Some(serving) if serving.version == version.id.0 => Ok(None),
            _ => Ok(Some(self.build_unserved(version, None)?.0)),
        }
    }

    /// Every machine builds a version that nobody waits for, and the first that is done has it take over.
    pub(super) fn race_to_take_over(&self, version: &Version) -> Result<()> {
        let name = &version.name;
        let built = self.build_ahead(version).and_then(|end| match end {
            Some(End::Fault(fault)) => {
                let live = self.log.live_version(name)?.number;
                Err(Error::NotTakenOver { name: name.clone(), live, fault: fault.into() })
            }
            _ => Ok(()),
        });
        if built.as_ref().is_err_and(|error| error.kind() != ErrorKind::Storage) {
            self.log.give_up(version)?;
        }
        built?;
        let (_folding, live) = (self.seize(name)?, self.log.live_version(name)?);
        self.retire(name).and_then(|_| self.log.take_over(&live, version))
    }

    /// The caller holds the lock for preparing.
    fn build_unserved(&self, version: &Version, deadline: Option<Instant>) -> Result<(End, Build)> {
        let (folder, builds) =
            (self.follower(version, deadline)?, self.results.builds(&version.name)?);
        let begun = builds.into_iter().find(|it| !it.serving && is_build_of(it, version));
        let mut build = begun.map_or_else(|| folder.start(), Ok)?;
        Ok((folder.advance_or_restart(&mut build, || folder.stored_sources(), None)?.end, build))
    }

    /// If `live` has taken over through another machine, builds it while the old results are still served.
    ///
    /// Returns the old build for as long as that has to stay. The caller holds the fold lock.
    pub(super) fn build_after_takeover(
        &self,
        live: &Version,
        deadline: Option<Instant>,
    ) -> Result<Option<Build>> {
        let serving = self.log.is_shared().then(|| self.results.serving(&live.name)).transpose()?;
        let Some(old) = serving.flatten().filter(|it| !is_build_of(it, live)) else {
            return Ok(None);
        };
        let Some(_preparing) = Lock::if_free(&self.latch(&live.name, Latch::Prepare))? else {
            std::thread::sleep(POLL);
            return Ok(Some(old));
        };
        match self.build_unserved(live, deadline)? {
            (End::OutOfTime, _) => Ok(Some(old)),
            (_, mut new) => {
                self.send_emits(&old)?;
                self.results.serve(&mut new).map(|()| None)
            }
        }
    }
}

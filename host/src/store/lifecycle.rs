//! Rebuilding, skipping, pausing and removing.

use super::locks::Latch;
use super::waits::Wait;
use super::{Status, Store};
use crate::files::Lock;
use crate::log::Version;
use crate::model::{Error, ErrorKind, Fault, Position, Result};
use crate::results::Build;

impl Store {
    /// Folds a new build while the serving one goes on serving. Returns the fold lock and the new build,
    /// which has caught up unless it has faulted.
    pub(super) fn build_beside(&self, version: &Version) -> Result<(Lock, Build)> {
        let (name, folder) = (&version.name, self.follower(version, None)?);
        let from = &folder.definition.from;
        self.wait_for_feeders(name, from, Wait::endless())?;
        {
            let _folding = self.seize(name)?;
            // A build that a crash left behind may be the one that should serve. If not, it goes.
            self.send_emits(&self.serving_build(name)?.1)?;
            self.results.drop_unserved(name)?;
        }
        let mut new = folder.start()?;
        let mut advance = || folder.advance_or_restart(&mut new, || folder.stored_sources(), None);
        let folding = advance().and_then(|_| self.seize(name)).and_then(|it| advance().map(|_| it));
        // Half a build would count against the tenant's storage.
        let folding = folding.inspect_err(|_| _ = self.results.drop_build(&new))?;
        Ok((folding, new))
    }

    /// Has a build of the live version take the serving one's place. The caller holds the fold lock.
    fn replace_serving(&self, new: &mut Build) -> Result<()> {
        self.results.serving(&new.name)?.map(|old| self.send_emits(&old)).transpose()?;
        self.results.serve(new)?;
        self.send_emits(new)?;
        self.log.start_epoch()
    }

    /// Waits as a read does, for as long as it takes, unless the projection is paused.
    pub(crate) fn settle(&self, name: &str) -> Result<()> {
        match self.retrying(|| self.wait_for_results(name, self.log.moment()?, Wait::endless())) {
            Err(Error::Paused(paused)) if paused == name => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// As [`Self::settle`], for a caller that has no use for the error of a projection.
    pub(super) fn settle_if_possible(&self, name: &str) -> Result<()> {
        match self.settle(name) {
            Err(error) if error.kind() == ErrorKind::Projection => Ok(()),
            outcome => outcome,
        }
    }

    /// Folds the whole log again. The old results are served until the new ones are complete.
    pub fn rebuild(&self, name: &str) -> Result<Status> {
        self.retrying(|| {
            let (_building, version) = self.lock_existing(name)?;
            let (folding, mut new) = self.build_beside(&version)?;
            self.replace_serving(&mut new)?;
            drop(folding);
            self.settle(name)
        })?;
        self.status(name)
    }

    /// Passes over the event at which the projection has faulted, for good, and carries on.
    ///
    /// The status shows whether it has met another fault.
    pub fn skip(&self, name: &str) -> Result<Status> {
        self.skip_fault(name).map_err(|error| self.explained(error))?;
        self.status(name)
    }

    fn skip_fault(&self, name: &str) -> Result<()> {
        let (_building, mut version) = self.lock_existing(name)?;
        let Some(Fault { position, .. }) = self.status(name)?.fault else {
            return Err(Error::Input(format!(
                "{name} has not faulted, so there is nothing to skip"
            )));
        };
        if position == Position(0) {
            return Err(Error::Input(format!(
                "{name} has faulted at a result, which has no position to skip; \
                     deploy a fixed version, or change that result"
            )));
        }
        // New events may have cured the fault since it was seen.
        self.settle_if_possible(name)?;
        let status = self.status(name)?;
        let still_fails = status.fault.is_some_and(|fault| fault.position == position);
        if still_fails && position <= status.position {
            // A late event made an old one fail. That one is in the states, so they must be made anew.
            version.skips.insert(position.0);
            let (_folding, mut new) = self.build_beside(&version)?;
            self.log.add_skip(version.id, position)?;
            self.replace_serving(&mut new)?;
        } else if still_fails {
            self.log.add_skip(version.id, position)?;
            self.settle_if_possible(name)?;
        }
        Ok(())
    }

    /// Stops folding a projection, but for repairs after deletes. Reads that would have to wait for it fail.
    pub fn pause(&self, name: &str) -> Result<Status> {
        self.retrying(|| self.log.set_paused(name, true))?;
        self.seize(name)?;
        self.status(name)
    }

    /// Lets a paused projection be folded again. This does not wait for it to catch up.
    pub fn resume(&self, name: &str) -> Result<Status> {
        self.retrying(|| self.log.set_paused(name, false))?;
        self.status(name)
    }

    /// Removes a projection with its modules, results and links. The events stay, and so do those that it emitted.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.retrying(|| self.try_remove(name))
    }

    fn try_remove(&self, name: &str) -> Result<()> {
        self.log.live_version(name)?;
        let _stopping = Lock::wait(&self.latch(name, Latch::Stop))?;
        let _building = self.lock_existing(name)?;
        let _folding = self.seize(name)?;
        self.retire(name)?;
        // In this order a crash leaves a projection that rebuilds itself, and never ownerless results.
        self.results.drop_all(name)?;
        self.results.database().sync_wal()?;
        self.log.remove_projection(name)?;
        self.cache.retain(&self.log.module_digests()?);
        Ok(())
    }
}

//! The lock files of a projection. They keep threads and processes apart alike.

use std::path::PathBuf;
use std::time::Duration;

use super::Store;
use crate::files::Lock;
use crate::log::Version;
use crate::model::Result;

/// How often a reader looks whether another process's fold has got far enough.
const POLL: Duration = Duration::from_millis(2);

#[derive(Clone, Copy)]
pub(super) enum Latch {
    /// Held, and taken first, while it is deployed, rebuilt, verified, removed or told to skip.
    Build,
    /// Held while its serving build is folded or replaced.
    Fold,
    /// Held while somebody waits for `Fold`. Whoever folds for a read gives way at the next commit.
    Yield,
    /// Held while it is being removed. Every fold of it stops at the next commit.
    Stop,
    /// Held while a version that another machine deploys is built.
    Prepare,
}

impl Store {
    pub(super) fn latch(&self, name: &str, latch: Latch) -> PathBuf {
        let extension = ["build", "fold", "yield", "stop", "prepare"][latch as usize];
        self.folder.join(format!("locks/{}.{extension}", name.to_ascii_lowercase()))
    }

    pub(super) fn is_held(&self, name: &str, latch: Latch) -> Result<bool> {
        Lock::is_held(&self.latch(name, latch))
    }

    /// Takes the fold lock, ahead of all reads.
    pub(super) fn seize(&self, name: &str) -> Result<Lock> {
        let _waiting = Lock::wait(&self.latch(name, Latch::Yield))?;
        Lock::wait(&self.latch(name, Latch::Fold))
    }

    /// Does `work` under the fold lock. If that is not to be had, it waits a moment and returns None.
    pub(super) fn if_free_to_fold<T>(
        &self,
        name: &str,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<Option<T>> {
        let folds = *self.folds.lock();
        if !self.is_held(name, Latch::Yield)?
            && let Some(folding) = Lock::if_free(&self.latch(name, Latch::Fold))?
        {
            let outcome = work();
            drop(folding);
            *self.folds.lock() += 1;
            self.folded.notify_all();
            return outcome.map(Some);
        }
        self.folded.wait_while_for(&mut self.folds.lock(), |now| *now == folds, POLL);
        Ok(None)
    }

    /// Takes the build lock of a projection that exists.
    pub(super) fn lock_existing(&self, name: &str) -> Result<(Lock, Version)> {
        self.log.live_version(name)?;
        Ok((Lock::wait(&self.latch(name, Latch::Build))?, self.log.live_version(name)?))
    }
}

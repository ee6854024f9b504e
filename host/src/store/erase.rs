//! Finishes deletes: repairs every projection, and then clears the files of what is left over.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::Instant;

use super::Store;
use super::locks::Latch;
use crate::files::Lock;
use crate::log::{Moment, Node, Tie};
use crate::model::{ErrorKind, Position, Result};

/// Where a restore unpacks logs, beside the tenants' folders, and the lock that it holds meanwhile.
pub(crate) fn stage(tenants: &Path) -> (PathBuf, PathBuf) {
    (tenants.join(".restoring"), tenants.join(".restoring.lock"))
}

/// Removes what a restore that was killed has unpacked.
pub(crate) fn clear_stage(tenants: &Path) {
    let (stage, lock) = stage(tenants);
    if stage.exists()
        && let Ok(Some(_idle)) = Lock::if_free(&lock)
    {
        _ = std::fs::remove_dir_all(stage);
    }
}

impl Store {
    /// True once nothing that was deleted by `began` is in any file.
    ///
    /// Every waited read does this for the whole tenant, or a projection that nobody reads would keep
    /// deleted content for ever. What is in its way fails no read: `info` tells, and the next one tries again.
    pub(super) fn finish_deletes(&self, began: Moment, deadline: Option<Instant>) -> bool {
        let is_done = self.erased.load(Ordering::Relaxed) >= began.deletions
            || self.retrying(|| self.erase(began, deadline)).unwrap_or(false);
        if is_done && began.deletions > 0 {
            self.erased.fetch_max(began.deletions, Ordering::Relaxed);
        }
        is_done
    }

    fn erase(&self, began: Moment, deadline: Option<Instant>) -> Result<bool> {
        if self.results.erased()? >= began.deletions {
            return Ok(true);
        }
        self.drop_removed()?;
        if !self.repair_all(Moment { head: Position(0), ..began }, deadline)? {
            return Ok(false);
        }
        let _erasing = Lock::wait(&self.folder.join("locks/erase"))?;
        self.folder.parent().into_iter().for_each(clear_stage);
        self.results.clear_leftovers()?;
        Ok(self.log.empty_wal()? && self.results.finish_erasure(began.deletions)?)
    }

    /// True if no build is left that has deleted events in it.
    fn repair_all(&self, goal: Moment, deadline: Option<Instant>) -> Result<bool> {
        let (wiring, mut is_done) = (self.log.wiring()?, true);
        for node in wiring.nodes() {
            for node in wiring.in_order([&node.version.name], Tie::Links).unwrap_or(vec![node]) {
                is_done &= self.repair(node, goal, deadline)?;
            }
        }
        Ok(is_done)
    }

    fn repair(&self, node: &Node, goal: Moment, deadline: Option<Instant>) -> Result<bool> {
        let name = &node.version.name;
        // What is new is left for those who want it. A fault is met again, so that its status stays.
        let serving = self.results.serving(name)?;
        let upto = serving.map(|build| build.halt.map_or(build.position, |halt| halt.head));
        match self.catch_up(node, goal, Some(upto.unwrap_or_default()), deadline) {
            Err(error) if error.kind() == ErrorKind::Storage => return Err(error),
            _ => {}
        }
        if self.results.builds(name)?.iter().any(|build| !build.serving) {
            // If nobody is at work on it, a crash has left it behind.
            let locks = (
                Lock::if_free(&self.latch(name, Latch::Build))?,
                Lock::if_free(&self.latch(name, Latch::Fold))?,
                Lock::if_free(&self.latch(name, Latch::Prepare))?,
            );
            let (Some(_building), Some(_folding), Some(_preparing)) = locks else {
                return Ok(false);
            };
            self.results.drop_unserved(name)?;
        }
        Ok(self.current_build(node, goal)?.is_ok())
    }
}

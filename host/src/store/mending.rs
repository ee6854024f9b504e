//! What a store does on meeting damage: it checks both files, fences off a damaged log, and starts damaged
//! results anew.

use std::fs::File;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::Store;
use crate::model::{Error, ErrorKind, Position, Result};

/// What a check of a tenant's files found. Damage to the log is an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Checked {
    /// The log is sound at least as far as this.
    pub position: Position,
    /// The results were damaged. They have been dropped, and are folded again as they are needed.
    pub results_dropped: bool,
}

impl Store {
    /// Reads both files whole. A damaged log is not written to again until it passes this.
    pub fn check(&self) -> Result<Checked> {
        let _alone = self.mending.lock();
        let position = self.log.head().unwrap_or_default();
        Ok(Checked { position, results_dropped: self.mend()? })
    }

    fn mend(&self) -> Result<bool> {
        self.log.database().mend()?;
        let is_reset = self.results.database().mend()?;
        if is_reset {
            self.match_results()?;
            self.log.start_epoch()?;
            self.resets.fetch_add(1, Relaxed);
        }
        Ok(is_reset)
    }

    pub(super) fn match_results(&self) -> Result<()> {
        let extent = || self.log.moment().map(|now| (now.head, now.deletions));
        self.results.match_log(&self.log.identity()?, extent)
    }

    /// How often this store has dropped damaged results.
    fn resets(&self) -> u64 {
        self.resets.load(Relaxed)
    }

    /// Whether it has dropped damaged results since this was last asked.
    pub(crate) fn take_news_of_reset(&self) -> bool {
        let resets = self.resets();
        self.resets_told.swap(resets, Relaxed) < resets
    }

    /// Whether one of its files has been removed or replaced, so that it has to be opened again.
    pub(crate) fn has_lost_a_file(&self) -> bool {
        self.log.database().is_lost() || self.results.database().is_lost()
    }

    /// Gives the error back, unless it came of results that have been dropped since there had been `resets`.
    fn look_into(&self, error: Error, resets: u64) -> Result<()> {
        if !matches!(error, Error::Damaged(_) | Error::Storage(_)) {
            return Err(error);
        }
        let _alone = self.mending.lock();
        match error {
            _ if self.resets() > resets => Ok(()),
            Error::Damaged(cause) => {
                self.refuse_if_damaged()?;
                self.mend()?.then_some(()).ok_or(Error::Storage(cause))
            }
            error => Err(error),
        }
    }

    /// Does `work`, and once more if damaged results were in its way.
    pub(super) fn retrying<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        self.retrying_unless_given(|_| work())
    }

    /// As [`Self::retrying`], for work that says when it has given its caller something, and cannot start over.
    pub(super) fn retrying_unless_given<T>(
        &self,
        mut work: impl FnMut(&mut bool) -> Result<T>,
    ) -> Result<T> {
        let (resets, mut has_given) = (self.resets(), false);
        work(&mut has_given).or_else(|error| {
            self.look_into(error, resets)?;
            match has_given {
                true => Err(try_again()),
                false => work(&mut has_given).map_err(|error| self.explained(error)),
            }
        })
    }

    /// Deals with the damage behind an error, for work that cannot be done twice.
    pub(crate) fn explained(&self, error: Error) -> Error {
        let Error::Damaged(_) = error else { return error };
        self.look_into(error, self.resets()).err().unwrap_or_else(try_again)
    }

    pub(crate) fn refuse_if_damaged(&self) -> Result<()> {
        self.log.database().refuse_if_fenced()
    }

    /// One moment of the log, checked, in a file without a name.
    pub(crate) fn copy_log(&self) -> Result<File> {
        self.note_how_far_folded()?;
        self.retrying(|| self.log.database().copy())
    }

    /// A copy of the log has no results to tell how far projections without outputs have got.
    pub(crate) fn note_how_far_folded(&self) -> Result<()> {
        self.retrying(|| {
            for name in self.projections()? {
                let _folding = self.seize(&name)?;
                match self.results.serving(&name)?.map(|build| self.send_emits(&build)) {
                    Some(Err(error)) if error.kind() == ErrorKind::Storage => return Err(error),
                    _ => {}
                }
            }
            Ok(())
        })
    }
}

fn try_again() -> Error {
    Error::Storage("the results file was damaged, and is being rebuilt; try again".into())
}

//! Folds on the side, into results that are thrown away: for the past, and to check the present.

use std::ops::ControlFlow;
use std::time::Instant;

use serde::Serialize;

use super::Store;
use crate::files::Lock;
use crate::fold::End;
use crate::log::Version;
use crate::model::{Error, Json, Position, Query, Result};
use crate::results::{Build, Results, Snapshot};

const DIFFERENCES_SHOWN: usize = 10;

/// What a refold found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verified {
    /// The projection.
    pub name: String,
    /// How far both folds went.
    pub position: Position,
    /// How many keys are stored.
    pub keys: u64,
    /// How many keys came out otherwise. Any at all means an impure fold or a damaged file.
    pub different: u64,
    /// The first few of them.
    pub differences: Vec<Difference>,
}

/// A key that a refold gave another state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The key.
    pub key: String,
    /// Its stored state, if it has one.
    pub stored: Option<Json>,
    /// Its state after the refold, if it has one.
    pub refolded: Option<Json>,
}

/// A build in a temporary database of its own.
pub(super) struct Refold<'a> {
    store: &'a Store,
    version: &'a Version,
    results: Results,
    build: Build,
}

impl<'a> Refold<'a> {
    pub fn start(store: &'a Store, version: &'a Version) -> Result<Self> {
        let results = Results::temporary()?;
        let mut build = super::catch_up::start_build(&results, version)?;
        results.serve(&mut build)?;
        Ok(Self { store, version, results, build })
    }

    pub fn advance(&mut self, target: Position, deadline: Option<Instant>) -> Result<()> {
        let name = self.version.name.clone();
        match self.store.fold(&self.results, self.version, &mut self.build, target, deadline)? {
            End::Done => Ok(()),
            End::OutOfTime => {
                Err(Error::RefoldBehind { name, position: self.build.position, target })
            }
            End::Fault(fault) => Err(Error::RefoldFaulted { name, target, fault: fault.into() }),
        }
    }

    pub fn read<T>(&self, read: impl FnOnce(&Snapshot<'_>) -> Result<T>) -> Result<T> {
        served(&self.results, &self.version.name, read)
    }
}

fn served<T>(
    results: &Results,
    name: &str,
    read: impl FnOnce(&Snapshot<'_>) -> Result<T>,
) -> Result<T> {
    results.snapshot(name, |snapshot| {
        read(&snapshot.ok_or_else(|| Error::damaged("a build has vanished"))?)
    })
}

impl Store {
    /// Folds the whole log again, on the side, and compares the outcome with the stored results.
    ///
    /// A faulted projection is compared as far as it has got.
    pub fn verify(&self, name: &str) -> Result<Verified> {
        let (_building, version) = self.lock_existing(name)?;
        let mut refold = Refold::start(self, &version)?;
        refold.advance(self.catch_up_serving(name)?.position, None)?;
        // Readers may have moved the stored results on meanwhile.
        let _folding = Lock::wait(&self.fold_lock(name))?;
        let position = self.serving_build(name)?.1.position;
        refold.advance(position, None)?;
        served(&self.results, name, |stored| refold.read(|refolded| compare(stored, refolded)))
    }
}

fn compare(stored: &Snapshot<'_>, refolded: &Snapshot<'_>) -> Result<Verified> {
    let Build { name, position, .. } = stored.build.clone();
    let mut verified =
        Verified { name, position, keys: stored.keys()?, different: 0, differences: Vec::new() };
    let mut note = |key, stored, refolded| {
        verified.different += 1;
        if verified.differences.len() < DIFFERENCES_SHOWN {
            verified.differences.push(Difference { key, stored, refolded });
        }
    };
    each_beside(stored, refolded, |key, state, other| {
        if other.as_ref() != Some(&state) {
            note(key, Some(state), other);
        }
    })?;
    each_beside(refolded, stored, |key, state, other| {
        if other.is_none() {
            note(key, None, Some(state));
        }
    })?;
    Ok(verified)
}

/// Calls `each` with every key and state of `one`, and the key's state in `other`.
fn each_beside(
    one: &Snapshot<'_>,
    other: &Snapshot<'_>,
    mut each: impl FnMut(String, Json, Option<Json>),
) -> Result<()> {
    let mut outcome = Ok(());
    one.entries(&Query::default(), |entry| {
        outcome = other.state(&entry.key).map(|other| each(entry.key, entry.state, other));
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    outcome
}

//! Folds on the side, into results that are thrown away: for the past, and to check the present.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;

use super::advance::{Folder, Purpose, Sources};
use super::waits::Wait;
use super::{PAGE_BYTES, Store};
use crate::fold::End;
use crate::guest::Program;
use crate::log::{Role, Version};
use crate::model::{Error, Json, Position, Query, Result};
use crate::results::{Build, Results, Snapshot, Source};

const DIFFERENCES_SHOWN: usize = 10;

/// What a refold found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, serde::Deserialize, utoipa::ToSchema)]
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
    /// The first few of its link streams that came out otherwise.
    pub different_links: Vec<String>,
}

/// A key that a refold gave another state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, serde::Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Difference {
    /// The key.
    pub key: String,
    /// Its stored state, if it has one.
    pub stored: Option<Json>,
    /// Its state after the refold, if it has one.
    pub refolded: Option<Json>,
}

/// What is going to be read of results.
#[derive(Clone, Copy)]
pub(super) enum Wanted<'a> {
    Key(&'a str),
    Everything,
    /// It may need the indexes.
    Query,
}

/// A build in a temporary database of its own.
struct Refold<'a> {
    folder: Folder<'a>,
    results: &'a Results,
    build: Build,
}

impl<'a> Refold<'a> {
    fn start(
        store: &'a Store,
        results: &'a Results,
        version: &'a Version,
        wanted: Wanted<'a>,
        deadline: Option<Instant>,
    ) -> Result<Self> {
        let mut folder = Folder::new(store, results, version, Purpose::Look, deadline)?;
        if let Wanted::Key(key) = wanted {
            folder.only_key = Some(key);
        }
        if !matches!(wanted, Wanted::Query) {
            folder.definition.drop_indexes();
        }
        Ok(Self { build: folder.start()?, folder, results })
    }

    fn advance(&mut self, sources: Sources, target: Position) -> Result<()> {
        let advanced = self.folder.advance_or_restart(
            &mut self.build,
            || Ok(sources.clone()),
            Some(target),
        )?;
        let (name, position) = (self.build.name.clone(), self.build.position);
        match advanced.end {
            End::Fault(fault) => Err(Error::RefoldFaulted { name, target, fault: fault.into() }),
            _ if position < target => Err(Error::RefoldBehind { name, position, target }),
            _ if self.build.serving => Ok(()),
            _ => self.results.serve(&mut self.build),
        }
    }
}

/// Reads the results as of an earlier position.
pub(super) fn read_at<T>(
    store: &Store,
    name: &str,
    (position, wanted): (Position, Wanted<'_>),
    wait: Wait,
    read: impl FnOnce(&Snapshot<'_>) -> Result<T>,
) -> Result<T> {
    let head = store.log.head()?;
    store.log.live_version(name)?;
    if position > head {
        return Err(Error::Input(format!("the log goes only as far as position {head}")));
    }
    served(&fold_at(store, name, (position, wanted), wait)?, name, read)
}

/// Links up to a position never change by themselves, so the stored ones do. Results are folded again.
fn fold_at(
    store: &Store,
    name: &str,
    (position, wanted): (Position, Wanted<'_>),
    wait: Wait,
) -> Result<Results> {
    let (version, results) = (store.log.live_version(name)?, Results::temporary()?);
    let mut asides = Vec::new();
    let mut refold = Refold::start(store, &results, &version, wanted, wait.deadline)?;
    let from = refold.folder.definition.from.clone();
    if refold.folder.reads_results() {
        for source in &from.results {
            asides.push(fold_at(store, source, (position, Wanted::Everything), wait).map_err(
                |error| match error {
                    Error::NotFound(_) => {
                        Error::Orphaned { name: name.into(), removed: source.clone() }
                    }
                    error => error,
                },
            )?);
        }
        let sources = asides.iter().zip(&from.results);
        let sources = sources.filter_map(|(aside, name)| aside.source(name).transpose());
        refold.advance(sources.collect::<Result<_>>()?, position)?;
    } else {
        // A feeder may have stopped only after that position.
        let waited = match from.names_sources() {
            true => store.wait_for_feeders(name, &from, wait),
            false => Ok(()),
        };
        let sources = refold.folder.stored_sources()?;
        if sources.iter().any(|source| source.build.position < position) {
            waited?;
        }
        refold.advance(sources, position)?;
    }
    drop(refold);
    Ok(results)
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
        self.retrying(|| self.refold_and_compare(name))
    }

    fn refold_and_compare(&self, name: &str) -> Result<Verified> {
        let (_building, version) = self.lock_existing(name)?;
        self.settle(name).or_else(|error| if error.is_halt() { Ok(()) } else { Err(error) })?;
        let aside = Results::temporary()?;
        let mut refold = Refold::start(self, &aside, &version, Wanted::Everything, None)?;
        if !refold.folder.reads_results() {
            // The long part needs no lock.
            refold.advance(refold.folder.stored_sources()?, self.reached(name)?)?;
        }
        let _folding = self.seize(name)?;
        let follower = self.follower(&version, None)?;
        // Both folds must see their sources at the same moment.
        let (sources, stored) = loop {
            let mut stored = self.advance_serving(name, Some(self.reached(name)?), None, false)?.1;
            let (sources, upto) = (follower.stored_sources()?, Some(stored.position));
            if stored.origins()? == follower.origins(&sources)
                && follower.advance(&mut stored, || Ok(sources.clone()), upto)?.is_some()
            {
                break (sources, stored);
            }
        };
        if let Some(fault) = stored.fault().filter(|_| follower.reads_results()) {
            // The results that its states were folded from are gone.
            return Err(Error::Faulted { name: name.into(), fault: fault.clone().into() });
        }
        refold.advance(sources, stored.position)?;
        served(&self.results, name, |stored| {
            served(&aside, name, |refolded| compare(Some(stored), refolded, DIFFERENCES_SHOWN))
        })
    }

    fn reached(&self, name: &str) -> Result<Position> {
        Ok(self.results.serving(name)?.map(|build| build.position).unwrap_or_default())
    }

    /// Folds a version that is not in the log, and compares that with the live one's results, if there are any.
    pub(super) fn try_out(
        &self,
        version: &Version,
        program: Arc<Program>,
        shown: usize,
    ) -> Result<Verified> {
        let (name, aside) = (&version.name, Results::temporary()?);
        let mut refold = Refold::start(self, &aside, version, Wanted::Everything, None)?;
        refold.folder.program = Some(program);
        // The second round is short, and so leaves little time for new events to set the two apart.
        for _ in 0..2 {
            self.wait_for_feeders(name, &refold.folder.definition.from, Wait::endless())?;
            if self.log.version(name, Role::Live)?.is_some() {
                self.settle_if_possible(name)?;
            }
            let sources = refold.folder.stored_sources()?;
            let head = Source::reach(&sources, self.log.head()?);
            refold.advance(sources, head)?;
            if refold.folder.reads_results() {
                break;
            }
        }
        self.results.snapshot(name, |stored| {
            served(&aside, name, |refolded| compare(stored.as_ref(), refolded, shown))
        })
    }
}

fn compare(
    stored: Option<&Snapshot<'_>>,
    refolded: &Snapshot<'_>,
    shown: usize,
) -> Result<Verified> {
    let (Build { name, position, .. }, mut streams) = (refolded.build.clone(), BTreeSet::new());
    if let Some(stored) = stored {
        stored.links().unlike(refolded.links(), &mut streams)?;
        refolded.links().unlike(stored.links(), &mut streams)?;
    }
    let mut verified = Verified {
        name,
        position,
        keys: stored.map_or(Ok(0), Snapshot::keys)?,
        different: 0,
        differences: Vec::new(),
        different_links: streams.into_iter().take(DIFFERENCES_SHOWN).collect(),
    };
    let mut bytes = 0;
    let mut note = |key, stored: Option<Json>, refolded: Option<Json>| {
        verified.different += 1;
        if verified.differences.len() < shown && bytes < 16 * PAGE_BYTES {
            bytes +=
                stored.iter().chain(&refolded).map(|state| state.as_str().len()).sum::<usize>();
            verified.differences.push(Difference { key, stored, refolded });
        }
    };
    let mut in_both = 0;
    each_beside(stored, Some(refolded), |key, state, other| {
        in_both += u64::from(other.is_some());
        if other.as_ref() != Some(&state) {
            note(key, Some(state), other);
        }
    })?;
    let has_new_keys = in_both < refolded.keys()?;
    each_beside(has_new_keys.then_some(refolded), stored, |key, state, other| {
        if other.is_none() {
            note(key, None, Some(state));
        }
    })?;
    Ok(verified)
}

/// Calls `each` with every key and state of `one`, and the key's state in `other`.
fn each_beside(
    one: Option<&Snapshot<'_>>,
    other: Option<&Snapshot<'_>>,
    mut each: impl FnMut(String, Json, Option<Json>),
) -> Result<()> {
    let (Some(one), mut outcome) = (one, Ok(())) else { return Ok(()) };
    one.entries(&Query::default(), None, |entry| {
        outcome = other
            .map_or(Ok(None), |other| other.state(&entry.key))
            .map(|other| each(entry.key, entry.state, other));
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    outcome
}

//! Tests a projection on a file of events, in temporary stores.

mod compare;
mod outcome;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

pub use self::compare::Mismatch;
use self::outcome::Outcome;
use crate::guest::Programs;
use crate::import::Import;
use crate::model::{Error, Fault, Limits, Result};
use crate::project;
use crate::results::Entry;
use crate::store::{Deploy, Store};

/// The projection's name. Its sources, if it reads results, have others.
const NAME: &str = "foldhost-test";
/// The time of events that have none, so that every run gives the same: the start of 2000.
const NOW: Timestamp = Timestamp::constant(946_684_800, 0);
const WATCH_EVERY: Duration = Duration::from_millis(100);

/// A projection with its fixtures. It keeps compiled code from one run to the next.
pub struct Test {
    source: PathBuf,
    events: PathBuf,
    expected: PathBuf,
    needs_expected: bool,
    programs: Arc<Programs>,
}

/// How a test went.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Tested {
    /// It did not fault, nothing was unexpected, and the fold is pure.
    pub passed: bool,
    /// How many events the file has.
    pub events: u64,
    /// The results, in key order.
    pub results: Vec<Entry>,
    /// How many events it emitted, and links it made.
    pub outputs: u64,
    /// What was expected, beside what came out. None if there was nothing to compare with.
    pub unexpected: Option<Vec<Mismatch>>,
    /// Outputs are compared only with a file that lists some.
    pub compared_outputs: bool,
    /// What came out, beside what does with a fresh instance and a reloaded state for each event.
    pub impure: Vec<Mismatch>,
    /// Where it stopped, if it did.
    pub fault: Option<Fault>,
    /// The end of what it printed.
    pub printed: String,
}

impl Test {
    /// `source` is as for [`Store::deploy_path`]. By default, the events are in `events.ndjson`, in or beside
    /// it, and the expected results beside them: in `expected.ndjson`, or for other events in `NAME.expected.ndjson`.
    pub fn new(source: PathBuf, events: Option<PathBuf>, expected: Option<PathBuf>) -> Self {
        let events = events.unwrap_or_else(|| match source.is_dir() {
            true => source.join(project::EVENTS),
            false => source.with_file_name(project::EVENTS),
        });
        let needs_expected = expected.is_some();
        let expected = expected.unwrap_or_else(|| match events.ends_with(project::EVENTS) {
            true => events.with_file_name(project::EXPECTED),
            false => events.with_extension(project::EXPECTED),
        });
        Self { source, events, expected, needs_expected, programs: Programs::new(4) }
    }

    /// Where the expected results are, or will be written.
    pub fn expected_file(&self) -> &Path {
        &self.expected
    }

    /// With `update`, what comes out of a pure fold is written as what is expected.
    pub fn run(&self, update: bool) -> Result<Tested> {
        if !self.events.exists() && self.source.exists() {
            let advice = "there is no such file; write events there, or name a file with --events";
            return Err(Error::input(advice).about(&self.events));
        }
        let has_expected = !update && (self.needs_expected || self.expected.exists());
        let expected = has_expected.then(|| Outcome::read(&self.expected)).transpose()?;
        let module = project::component(&self.source, &Limits::default())?;
        let (tested, outcome) = self.fold(&module, false)?;
        if tested.fault.is_some() {
            return Ok(tested);
        }
        let (again, alone) = self.fold(&module, true)?;
        if let Some(mut fault) = again.fault {
            fault.message +=
                "\nThat happens only with a fresh instance and a reloaded state for each event.";
            return Ok(Tested { fault: Some(fault), ..again });
        }
        let impure = compare::exactly(&outcome, &alone);
        let unexpected =
            expected.as_ref().map(|expected| compare::with_expected(expected, &outcome));
        let passed = impure.is_empty() && unexpected.as_ref().is_none_or(Vec::is_empty);
        if update && passed {
            outcome.write(&self.expected)?;
        }
        Ok(Tested {
            passed,
            outputs: outcome.outputs(),
            compared_outputs: expected.is_some_and(|expected| expected.outputs() > 0),
            results: outcome.results.into_iter().map(|(key, state)| Entry { key, state }).collect(),
            unexpected,
            impure,
            ..tested
        })
    }

    fn fold(&self, module: &[u8], is_one_by_one: bool) -> Result<(Tested, Outcome)> {
        let folder =
            tempfile::tempdir().map_err(|error| Error::file(&std::env::temp_dir(), error))?;
        let store = Store::open(&folder)?.on_trial(self.programs.clone(), || NOW, is_one_by_one);
        let events = store.import(&self.events, &Import::default())?.events;
        let (head, about) = (store.info()?.position, |error: Error| error.about(&self.source));
        for source in store.definition_of(module).map_err(about)?.from.results {
            let script = format!(
                "export default {{ from: {{ types: [{}] }}, fold: (_, event) => event.data }}",
                serde_json::json!(source)
            );
            store.deploy_file(&source, "results.js", script.as_bytes(), &Deploy::default())?;
        }
        let (outcome, fault) = match store.deploy(NAME, module) {
            Ok(_) => (Outcome::of(&store, NAME, head)?, None),
            Err(Error::Faulted { fault, .. }) => (Outcome::default(), Some(*fault)),
            Err(error) => return Err(about(error)),
        };
        Ok((Tested { events, fault, printed: store.logs(NAME)?, ..Tested::default() }, outcome))
    }

    /// Returns a function that returns once the source or a fixture is no longer as it is now.
    pub fn watch(&self) -> impl FnOnce() + '_ {
        let stamps = || {
            let files =
                project::files(&self.source).chain([&self.events, &self.expected].map(Into::into));
            let stamp = |file: &Path| file.metadata().and_then(|it| Ok((it.modified()?, it.len())));
            files.map(|file| (stamp(&file).ok(), file)).collect::<Vec<_>>()
        };
        let before = stamps();
        move || {
            while stamps() == before {
                std::thread::sleep(WATCH_EVERY);
            }
            // An editor may be half-way through saving.
            std::thread::sleep(WATCH_EVERY);
        }
    }
}

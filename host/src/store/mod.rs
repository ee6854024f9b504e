//! The library's front door: one tenant's events and projections.

mod advance;
mod deploy;
mod erase;
mod events;
mod reads;
mod refold;
mod serving;
mod status;
mod waits;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::Serialize;

pub use self::deploy::{Deploy, Deployed};
pub use self::reads::{Answer, AsOf, SqlAnswer};
pub use self::refold::{Difference, Verified};
pub use self::status::{Phase, Status};
use crate::files;
use crate::guest::Cache;
use crate::log::{Log, Moment};
use crate::model::{Error, Limit, Limits, Position, Progress, Result, names};
use crate::results::Results;

/// One tenant's log and projections.
///
/// Any number of threads and processes may use the same data folder at once. Projections are folded by
/// whoever needs them: a read that waits, a deploy or a rebuild.
pub struct Store {
    folder: PathBuf,
    log: Log,
    results: Results,
    cache: Cache,
    threads: Option<NonZeroUsize>,
    progress: Box<Progress>,
    /// For each projection, the last moment that a read has waited for, and the build that it got.
    settled: Mutex<HashMap<String, (Moment, u64)>>,
    /// How many deletions are known to have left every file.
    erased: AtomicU64,
}

/// Where a tenant's files are, and how much they hold.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// The SQLite file with the `events` view.
    pub events_db: PathBuf,
    /// The SQLite file with a view for each projection.
    pub results_db: PathBuf,
    /// The log's last position.
    pub position: Position,
    /// Deleted content may still be in the files. The next read that waits tries to clear it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub erasure_pending: bool,
}

impl Store {
    /// Opens the tenant `default` in a data folder, and creates what is missing.
    pub fn open(data: impl AsRef<Path>) -> Result<Self> {
        Self::open_tenant(data, "default")
    }

    /// Opens a tenant in a data folder, and creates what is missing.
    pub fn open_tenant(data: impl AsRef<Path>, tenant: &str) -> Result<Self> {
        names::check_tenant(tenant)?;
        let data = data.as_ref();
        let folder = std::path::absolute(data).map_err(|error| Error::file(data, error))?;
        let folder = folder.join("tenants").join(tenant);
        files::create_folder(&folder.join("locks"))?;
        let creation_lock = folder.join("locks/create");
        let log = Log::open(folder.join("events.db"), &creation_lock)?;
        let results = Results::open(folder.join("results.db"), &creation_lock)?;
        results
            .match_log(&log.identity()?, || log.moment().map(|now| (now.head, now.deletions)))?;
        let cache = Cache::new(folder.join("compiled"));
        Ok(Self {
            folder,
            log,
            results,
            cache,
            threads: None,
            progress: Box::new(|_, _| {}),
            settled: Mutex::default(),
            erased: AtomicU64::default(),
        })
    }

    /// Sets how many instances of a projection fold side by side. The default is one for each core.
    #[must_use]
    pub fn with_threads(mut self, threads: NonZeroUsize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Has imports and folds report how much they have done, and of how much, in bytes or positions.
    #[must_use]
    pub fn with_progress(mut self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        self.progress = Box::new(progress);
        self
    }

    /// Where the files are, and the log's last position.
    pub fn info(&self) -> Result<Info> {
        let (events_db, results_db) = (self.log.path().into(), self.results.path().into());
        let now = self.log.moment()?;
        let erasure_pending = self.results.erased()? < now.deletions;
        Ok(Info { events_db, results_db, position: now.head, erasure_pending })
    }

    /// The tenant's limits.
    pub fn limits(&self) -> Result<Limits> {
        self.log.limits()
    }

    /// Changes some of the tenant's limits. Faulted projections try again under the new ones.
    pub fn set_limits(&self, changes: &[(Limit, u64)]) -> Result<()> {
        self.log.set_limits(changes)
    }

    /// Held while a projection's serving build is folded or replaced.
    fn fold_lock(&self, name: &str) -> PathBuf {
        self.folder.join(format!("locks/{}.fold", name.to_ascii_lowercase()))
    }

    /// Held, and taken first, while a projection is deployed, rebuilt, verified, removed or told to skip.
    fn build_lock(&self, name: &str) -> PathBuf {
        self.fold_lock(name).with_extension("build")
    }
}

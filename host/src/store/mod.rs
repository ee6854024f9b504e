//! The library's front door: one tenant's events and projections.

mod advance;
mod deploy;
mod erase;
mod events;
mod export;
mod flow;
mod follow;
mod history;
mod lifecycle;
mod locks;
mod mending;
mod pages;
mod quotas;
mod reads;
mod refold;
mod serving;
mod shared;
mod status;
mod waits;

use std::fmt;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use foldhash::HashMap;
use jiff::Timestamp;
use parking_lot::{Condvar, Mutex, RwLock};
use serde::Serialize;

pub(crate) use self::deploy::from_path;
pub use self::deploy::{Change, Deploy, Deployed};
pub(crate) use self::erase::{clear_stage, stage};
pub(crate) use self::export::Export;
pub(crate) use self::flow::{Flow, ScriptText};
pub(crate) use self::follow::Follower;
pub use self::follow::{KeyState, Update};
pub(crate) use self::history::InputPage;
pub use self::mending::Checked;
pub(crate) use self::pages::{Bookmark, EventFollower};
use self::quotas::Allowance;
pub use self::reads::{Answer, AsOf, SqlAnswer};
pub use self::refold::{Difference, Verified};
pub use self::status::{Phase, Status};
use crate::child::Helper;
use crate::files;
use crate::guest::{Cache, Meter, Programs, StoreId, Workers};
use crate::log::{Log, Moment};
use crate::model::{Error, Limit, Limits, Position, Progress, Result, names};
use crate::results::Results;

pub(crate) const EVENTS_FILE: &str = "events.db";
/// A page ends once it holds this much.
const PAGE_BYTES: usize = 1 << 20;

/// One tenant's log and projections.
///
/// Any number of threads and processes may use the same data folder at once. Projections are folded by
/// whoever needs them: a read that waits, a deploy or a rebuild.
pub struct Store {
    id: StoreId,
    folder: PathBuf,
    log: Log,
    results: Results,
    cache: Cache,
    workers: Workers,
    helper: Option<PathBuf>,
    threads: Option<NonZeroUsize>,
    is_one_by_one: bool,
    /// Gives the time of imported events that have none.
    clock: fn() -> Timestamp,
    progress: Box<Progress>,
    /// For each projection, the last moment that a read has waited for, and the build that it got.
    settled: Mutex<HashMap<String, (Moment, u64)>>,
    /// How many deletions are known to have left every file.
    erased: AtomicU64,
    /// Counts the folds for reads that have ended in this process.
    folds: Mutex<u64>,
    folded: Condvar,
    allowance: Mutex<Allowance>,
    /// Held while the files are checked.
    mending: Mutex<()>,
    resets: AtomicU64,
    resets_told: AtomicU64,
    /// Shared by strangers' SQL queries.
    queries: RwLock<()>,
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("folder", &self.folder).finish_non_exhaustive()
    }
}

/// Where a tenant's files are, and how much they hold.
#[derive(Clone, Debug, Serialize, serde::Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Info {
    /// The SQLite file with the `events` view.
    #[schema(value_type = String)]
    pub events_db: PathBuf,
    /// The SQLite file with a view for each projection.
    #[schema(value_type = String)]
    pub results_db: PathBuf,
    /// The log's last position.
    pub position: Position,
    /// Deleted content may still be in the files. The next read that waits tries to clear it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub erasure_pending: bool,
}

impl Store {
    /// Opens the tenant `default` in a data folder, and creates what is missing.
    pub fn open(data: impl AsRef<Path>) -> Result<Self> {
        Self::open_tenant(data, "default")
    }

    /// Opens a tenant in a data folder, and creates what is missing.
    pub fn open_tenant(data: impl AsRef<Path>, tenant: &str) -> Result<Self> {
        let folder = tenant_folder(data.as_ref(), tenant)?;
        files::create_folder(&folder.join("locks"))?;
        let creation_lock = folder.join("locks/create");
        let (events, results) = (folder.join(EVENTS_FILE), folder.join("results.db"));
        let has_content = |path: &Path| path.metadata().is_ok_and(|file| file.len() > 0);
        // The log is made first, and an empty one in its place would hide the loss.
        let has_had_log = has_content(&results) || has_content(&events.with_extension("db-wal"));
        if has_had_log && !has_content(&events) {
            return Err(Error::file(
                &events,
                format_args!(
                    "it is missing or empty; put it back, `foldhost restore` a backup, or start anew with \
                     `foldhost tenant remove {tenant}`"
                ),
            ));
        }
        let log = Log::open(events, &creation_lock)?;
        let results = Results::open(results, &creation_lock)?;
        let cache = Cache::new(&folder);
        let store = Self {
            id: StoreId::new(),
            folder,
            log,
            results,
            cache,
            threads: None,
            is_one_by_one: false,
            clock: Timestamp::now,
            progress: Box::new(|_, _| {}),
            settled: Mutex::default(),
            erased: AtomicU64::default(),
            workers: Workers::default(),
            helper: None,
            folds: Mutex::default(),
            folded: Condvar::new(),
            allowance: Mutex::default(),
            mending: Mutex::default(),
            resets: AtomicU64::default(),
            resets_told: AtomicU64::default(),
            queries: RwLock::default(),
        };
        store.retrying(|| store.match_results())?;
        if store.results.database().may_have_gone_back() {
            store.retrying(|| store.results.reset_followers())?;
        }
        Ok(store)
    }

    /// Sets how many instances of a projection fold side by side. The default is one for each core.
    #[must_use]
    pub fn with_threads(mut self, threads: NonZeroUsize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Has modules compiled in a child process, within the tenant's limits on time and memory. `program` is
    /// the `foldhost` binary of the same release. Otherwise they are compiled in this process, with no limits.
    #[must_use]
    pub fn with_helper(mut self, program: impl Into<PathBuf>) -> Self {
        self.helper = Some(program.into());
        self
    }

    /// For one tenant of a server.
    pub(crate) fn among_others(mut self, programs: Arc<Programs>, meter: Arc<Meter>) -> Self {
        (self.cache.programs, self.workers) = (programs, Workers::fair(meter));
        self
    }

    /// For a test: it has one instance fold everything, or a fresh one each input.
    pub(crate) fn on_trial(
        mut self,
        programs: Arc<Programs>,
        clock: fn() -> Timestamp,
        is_one_by_one: bool,
    ) -> Self {
        (self.cache.programs, self.clock, self.is_one_by_one) = (programs, clock, is_one_by_one);
        self.with_threads(NonZeroUsize::MIN)
    }

    fn helper<'a>(&'a self, limits: &'a Limits) -> Option<Helper<'a>> {
        let (scratch, cpu_micros) = (&self.folder, &self.workers.meter.cpu_micros);
        self.helper.as_deref().map(|program| Helper { program, scratch, limits, cpu_micros })
    }

    pub(crate) fn moment(&self) -> Result<Moment> {
        self.log.moment()
    }

    /// Where files without names can wait.
    pub(crate) fn scratch(&self) -> &Path {
        &self.folder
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
        let (now, erased) = self.retrying(|| Ok((self.log.moment()?, self.results.erased()?)))?;
        let erasure_pending = erased < now.deletions;
        Ok(Info { events_db, results_db, position: now.head, erasure_pending })
    }

    /// The tenant's limits.
    pub fn limits(&self) -> Result<Limits> {
        self.retrying(|| self.log.limits())
    }

    /// Changes some of the tenant's limits. Faulted projections try again under the new ones.
    pub fn set_limits(&self, changes: &[(Limit, u64)]) -> Result<()> {
        self.retrying(|| self.log.set_limits(changes))
    }
}

/// No name that this takes can lead out of the data folder.
pub(crate) fn tenant_folder(data: &Path, tenant: &str) -> Result<PathBuf> {
    names::check_tenant(tenant)?;
    let data = std::path::absolute(data).map_err(|error| Error::file(data, error))?;
    Ok(data.join("tenants").join(tenant))
}

fn bad_cursor() -> Error {
    Error::input("that is no cursor or event id that this kind of read has given")
}

/// The numbers of a cursor.
fn numbers(text: &str) -> Result<Vec<u64>> {
    let number = |part: &str| part.parse().ok().filter(|&number| number < 1 << 62);
    text.split('.').map(number).collect::<Option<_>>().ok_or_else(bad_cursor)
}

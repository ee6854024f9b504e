//! One tenant's share of the server. Its work queues here, where waiting holds no thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};

use super::node::BRIEFLY;
use super::open::OpenStores;
use super::shared::{blocking, blocking_here};
use crate::cluster::Replica;
use crate::guest::Meter;
use crate::model::{Append, Error, Freshness, Limits, Receipt, Result};
use crate::store::Store;

/// The most threads that all of a tenant's waited reads hold.
const WAITING_THREADS: usize = 16;
/// The most of a tenant's request bodies in memory, in KiB.
pub(super) const BODY_KIB: u32 = 128 << 10;

/// Work of one kind queues only behind its like, so a stalled projection holds up nothing else.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Lane {
    /// What never waits for a fold.
    Quick,
    Appends,
    /// Waited reads of one projection, or with no name of events.
    Waits(String),
    /// Deploys, imports and the like.
    Long,
    Sql,
    /// Pausing, removing and deleting, which must get through when all else is stuck.
    Control,
    Background,
    Follows,
    /// Files from their first byte until they have been dealt with.
    Uploads,
    /// Answers that wait in a file for their client.
    Spools,
    SqlAnswers,
    Backups,
    /// Versions that other nodes deploy.
    Prepares,
}

impl Lane {
    fn width(&self) -> usize {
        match self {
            Self::Appends | Self::Backups => 1,
            Self::Sql => 2,
            Self::Waits(_)
            | Self::Long
            | Self::Control
            | Self::Spools
            | Self::SqlAnswers
            | Self::Prepares
            | Self::Uploads => 4,
            Self::Quick | Self::Background | Self::Follows => 8,
        }
    }
}

/// A body's share of its tenant's memory, to be held for as long as what was made of the body.
pub(super) type Held = Option<OwnedSemaphorePermit>;
pub(super) type Queued = (Vec<Append>, Held, oneshot::Sender<Result<Vec<Receipt>>>);

pub(super) struct Tenant {
    pub name: String,
    pub meter: Arc<Meter>,
    /// None on one machine.
    pub replica: Option<Arc<Replica>>,
    /// One for each request that is being served.
    pub requests: Arc<Semaphore>,
    pub body_kib: Arc<Semaphore>,
    /// Told when the log has changed; and when a fold with outputs has ended, or a projection has gone.
    pub written: watch::Sender<()>,
    pub folded: watch::Sender<()>,
    /// By projection, for the followers of its results.
    folds: Mutex<HashMap<String, watch::Sender<()>>>,
    pub appends: Mutex<Vec<Queued>>,
    pub appended: AtomicU64,
    /// The jobs that are running, and whether each has been asked for again since it began.
    pub jobs: Mutex<HashMap<String, bool>>,
    /// By projection: why its last deploy in the background failed.
    pub failed_deploys: Mutex<HashMap<String, String>>,
    /// By projection: its lag when last seen, and whether it had faulted.
    pub lags: Mutex<HashMap<String, (u64, bool)>>,
    pub limits: Mutex<Option<Limits>>,
    lanes: Mutex<HashMap<Lane, Arc<Semaphore>>>,
    waiting_threads: Arc<Semaphore>,
    /// The data folder, as messages spell it.
    data: String,
    is_closed: AtomicBool,
    /// None once the tenant has been removed. It is held while the store is opened.
    open: Mutex<Option<Arc<OpenStores>>>,
}

async fn acquire(semaphore: Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore.acquire_owned().await.expect("never closed")
}

impl Tenant {
    pub fn new(
        name: &str,
        open: Arc<OpenStores>,
        requests: usize,
        replica: Option<Arc<Replica>>,
    ) -> Self {
        Self {
            name: name.into(),
            meter: Arc::default(),
            replica,
            requests: Semaphore::new(requests).into(),
            body_kib: Semaphore::new(BODY_KIB as usize).into(),
            written: watch::Sender::default(),
            folded: watch::Sender::default(),
            folds: Mutex::default(),
            appends: Mutex::default(),
            appended: AtomicU64::default(),
            jobs: Mutex::default(),
            failed_deploys: Mutex::default(),
            lags: Mutex::default(),
            limits: Mutex::default(),
            lanes: Mutex::default(),
            waiting_threads: Semaphore::new(WAITING_THREADS).into(),
            data: open.data.join("").display().to_string(),
            is_closed: AtomicBool::default(),
            open: Some(open).into(),
        }
    }

    pub async fn enter(&self, lane: Lane) -> OwnedSemaphorePermit {
        let semaphore = {
            let mut lanes = self.lanes.lock();
            // Anybody can name a projection that does not exist.
            lanes.retain(|lane, it| !matches!(lane, Lane::Waits(_)) || Arc::strong_count(it) > 1);
            lanes.entry(lane).or_insert_with_key(|lane| Semaphore::new(lane.width()).into()).clone()
        };
        acquire(semaphore).await
    }

    /// Does `work` on the store when its turn comes. Once begun, it is finished even if its caller has gone.
    pub async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        lane: Lane,
        work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.enter(lane).await;
        blocking(self.holding(turn, work)).await
    }

    /// As [`Self::run`], for a read of a projection or, with no name, of events. Queueing counts as waiting.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        name: &str,
        freshness: Freshness,
        work: impl FnOnce(&Store, Freshness) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (lane, time) = match freshness {
            Freshness::Stale => {
                let turn = self.enter(Lane::Quick).await;
                return blocking_here(self.holding(turn, move |store| work(store, freshness)))
                    .await;
            }
            Freshness::Wait(time) => (Lane::Waits(name.into()), time),
            Freshness::At(_, time) => (Lane::Long, time),
        };
        let started = Instant::now();
        self.catch_up(freshness).await?;
        let queued =
            async { (self.enter(lane).await, acquire(self.waiting_threads.clone()).await) };
        let turn = tokio::time::timeout(time, queued).await.map_err(|_| Error::Queued)?;
        let left = time.saturating_sub(started.elapsed());
        let freshness = match freshness {
            Freshness::At(position, _) => Freshness::At(position, left),
            _ => Freshness::Wait(left),
        };
        blocking_here(self.holding(turn, move |store| work(store, freshness))).await
    }

    /// In a cluster, waits until this node has all that any has acknowledged, unless stale will do.
    pub async fn catch_up(&self, freshness: Freshness) -> Result<()> {
        let (Some(replica), Freshness::Wait(time) | Freshness::At(_, time)) =
            (&self.replica, freshness)
        else {
            return Ok(());
        };
        let late =
            |_| Error::Storage("this node has not caught up with the cluster in time".into());
        tokio::time::timeout(time.max(BRIEFLY), replica.barrier()).await.map_err(late)?
    }

    fn holding<T, H: Send, W: FnOnce(&Store) -> Result<T> + Send>(
        self: &Arc<Self>,
        turn: H,
        work: W,
    ) -> impl FnOnce() -> Result<T> + Send + use<T, H, W> {
        let tenant = self.clone();
        move || {
            let _turn = turn;
            let work = || {
                let store = tenant.store()?;
                work(&store).map_err(|error| store.explained(error))
            };
            tenant.meter.timing(work).map_err(|error| match error {
                // Where the server keeps its files is no business of a tenant's.
                Error::Storage(message) => Error::Storage(message.replace(&tenant.data, "")),
                error => error,
            })
        }
    }

    pub fn store(&self) -> Result<Arc<Store>> {
        match &*self.open.lock() {
            Some(open) => open.get_or_open(&self.name, &self.meter, self.replica.as_ref()),
            None => Err(Error::NotFound(format!("tenant {:?} has been removed", self.name))),
        }
    }

    /// Is told whenever a fold of the projection has ended.
    pub fn watch_folds(&self, name: &str) -> watch::Receiver<()> {
        let mut folds = self.folds.lock();
        folds.retain(|_, sender| !sender.is_closed());
        folds.entry(name.into()).or_default().subscribe()
    }

    pub fn tell_of_fold(&self, name: &str) {
        if let Some(sender) = self.folds.lock().get(name) {
            sender.send_replace(());
        }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    /// Refuses all further work, and returns the store if it is open.
    pub fn close(&self) -> Option<Arc<Store>> {
        self.is_closed.store(true, Relaxed);
        self.replica.iter().for_each(|replica| replica.close());
        let store = self.open.lock().take()?.take(&self.name);
        self.written.send_replace(());
        self.folded.send_replace(());
        store
    }

    /// The limits as the server last read or set them.
    pub async fn limits(self: &Arc<Self>) -> Result<Limits> {
        if let Some(limits) = self.limits.lock().clone() {
            return Ok(limits);
        }
        let limits = self.run(Lane::Quick, Store::limits).await?;
        Ok(self.limits.lock().get_or_insert(limits).clone())
    }

    /// Runs a job soon. Asked for while it runs, it runs once more afterwards.
    pub fn keep_doing<F: Future<Output = ()> + Send>(
        self: &Arc<Self>,
        key: &str,
        job: impl Fn(Arc<Self>) -> F + Send + 'static,
    ) {
        let mut jobs = self.jobs.lock();
        if let Some(again) = jobs.get_mut(key) {
            *again = true;
            return;
        }
        jobs.insert(key.into(), false);
        let (tenant, key) = (self.clone(), key.to_owned());
        tokio::spawn(async move {
            loop {
                job(tenant.clone()).await;
                let mut jobs = tenant.jobs.lock();
                if !jobs.get_mut(&key).is_some_and(std::mem::take) {
                    jobs.remove(&key);
                    return;
                }
            }
        });
    }
}

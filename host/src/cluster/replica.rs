//! This node's part in one order: it proposes entries, and waits until it has applied them.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::blobs::{Blob, Failure};
use super::entry::{Head, INLINE_BYTES, Step};
use super::link::Miss;
use super::streams::{Kind, Order, PATIENCE, PAUSE};
use super::{Machine, chores, following};
use crate::database::{Orderer, Outcome, Place, Proposal};
use crate::model::{Error, Result};

/// What has become of a proposed entry.
pub(super) enum Fate {
    Applied(Result<Outcome>),
    /// Its generation was sealed first, so it has to be proposed again.
    Void,
}

pub(crate) struct Replica {
    pub order: Order,
    /// It can be ahead of the file's, by entries that changed nothing.
    pub(super) place: watch::Sender<Place>,
    /// The furthest generation and sequence that are known to exist.
    pub(super) known: Mutex<(u64, u64)>,
    pub(super) wake: Notify,
    /// By nonce, with the generation that they were proposed in.
    pub(super) waiting: Mutex<HashMap<u64, (u64, oneshot::Sender<Fate>)>>,
    /// Since when entries cannot be applied, and why.
    pub(super) trouble: Mutex<Option<(Instant, String)>>,
    /// This node has caused the next chore, and so is the first to see to it.
    pub(super) owes_chore: AtomicBool,
    /// What has been applied has yet to be synced, and to take effect.
    pub(super) owes_finish: AtomicBool,
    /// Its file is new, and has not yet been up to date.
    pub(super) is_new: AtomicBool,
    pub(super) closed: CancellationToken,
    barriers_begun: AtomicU64,
    /// The number of the last one that has ended, and whether it was applied.
    last_barrier: tokio::sync::Mutex<(u64, bool)>,
}

/// Takes a proposal off the list, however its wait ends.
struct Waiter<'a>(&'a Replica, u64);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.waiting.lock().remove(&self.1);
    }
}

pub(super) fn closed() -> Error {
    Error::Storage(
        "this node is stopping, or no longer serves the tenant; a write may yet be made".into(),
    )
}

impl Replica {
    pub fn new(order: Order) -> Arc<Self> {
        Arc::new(Self {
            closed: order.link.halted.child_token(),
            order,
            place: watch::Sender::default(),
            known: Mutex::default(),
            wake: Notify::new(),
            waiting: Mutex::default(),
            trouble: Mutex::default(),
            owes_chore: AtomicBool::new(false),
            owes_finish: AtomicBool::new(false),
            is_new: AtomicBool::new(true),
            barriers_begun: AtomicU64::new(0),
            last_barrier: Default::default(),
        })
    }

    /// Keeps `machine` up to date, until this is closed.
    pub fn start(self: &Arc<Self>, machine: Arc<dyn Machine>) {
        let replica = self.clone();
        self.order.link.runtime.spawn(async move {
            let work = async {
                tokio::join!(following::run(&replica, &machine), chores::run(&replica, &machine))
            };
            replica.closed.run_until_cancelled(work).await;
        });
    }

    pub fn close(&self) {
        self.closed.cancel();
    }

    pub fn is_new(&self) -> bool {
        self.is_new.load(SeqCst)
    }

    /// Returns once what the file had at the start may be served: at once, unless it is new.
    pub async fn be_ready(&self) -> Result<()> {
        if self.is_new() {
            self.generation().await?;
        }
        if self.is_new() { self.barrier().await } else { Ok(()) }
    }

    /// Returns once this node has all that any node had acknowledged when it was called. Callers share entries.
    pub async fn barrier(&self) -> Result<()> {
        let wanted = self.barriers_begun.load(SeqCst) + 1;
        let mut last = self.last_barrier.lock().await;
        if last.0 < wanted {
            let number = self.barriers_begun.fetch_add(1, SeqCst) + 1;
            *last = (number, self.pass_barrier().await.is_ok());
        }
        if last.1 {
            return Ok(());
        }
        let why = self.trouble.lock().as_ref().map(|(_, why)| why.clone());
        let why = why.unwrap_or("JetStream cannot be reached or has no quorum".into());
        Err(Error::Storage(format!(
            "this node cannot catch up, and answers only stale reads: {why}"
        )))
    }

    /// As [`Self::barrier`], for a caller that would rather go on than wait.
    pub async fn try_barrier(&self, time: Duration) {
        if self.order.link.is_connected() && self.trouble.lock().is_none() {
            _ = timeout(time, self.barrier()).await;
        }
    }

    pub(super) fn hear(&self, generation: u64, sequence: u64) {
        let mut known = self.known.lock();
        *known = (generation, sequence).max(*known);
        self.wake.notify_one();
    }

    /// Waits for `work` for as long as entries are being applied, however long those take.
    async fn unless_stuck<T>(&self, work: impl Future<Output = T>, miss: Miss) -> Result<T> {
        let stuck = async {
            while self.trouble.lock().as_ref().is_none_or(|(since, _)| since.elapsed() < PATIENCE) {
                tokio::time::sleep(PAUSE).await;
            }
        };
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = stuck => Err(miss.into()),
            () = self.closed.cancelled() => Err(closed()),
        }
    }

    async fn generation(&self) -> Result<u64> {
        let mut place = self.place.subscribe();
        let begun =
            async { place.wait_for(|it| it.generation > 0).await.map_or(0, |it| it.generation) };
        self.unless_stuck(begun, Miss::Unheard).await
    }

    /// None if it is void. Any but a command is sent again when it is not answered.
    pub(super) async fn propose(
        &self,
        generation: u64,
        step: Step,
        command: &[u8],
    ) -> Result<Option<Result<Outcome>>> {
        let can_repeat = !matches!(step, Step::Command { .. });
        let nonce = getrandom::u64()
            .map_err(|error| Error::Storage(format!("no random numbers: {error}")))?;
        let (head, (sender, mut fate)) = (Head { nonce, step }, oneshot::channel());
        self.waiting.lock().insert(nonce, (generation, sender));
        let (_waiter, started) = (Waiter(self, nonce), Instant::now());
        if self.place.borrow().generation != generation {
            return Ok(None);
        }
        let (link, entry) = (&self.order.link, head.with(command));
        let subject = self.order.stream(generation, Kind::Entries).subject(head.word());
        let publish = async {
            loop {
                match link.publish(subject.clone(), entry.clone()).await {
                    Err(miss @ Miss::Unanswered) if !can_repeat => return Err(miss),
                    Err(miss) if miss.is_passing() && started.elapsed() < PATIENCE => {
                        // Its generation may be gone.
                        self.wake.notify_one();
                        tokio::time::sleep(PAUSE).await;
                    }
                    published => return published,
                }
            }
        };
        let fate = tokio::select! {
            fate = &mut fate => fate,
            () = self.closed.cancelled() => return Err(closed()),
            sequence = publish => {
                let sequence = sequence.inspect_err(|_| self.wake.notify_one())?;
                self.hear(generation, sequence);
                _ = link.client.publish(self.order.news(), format!("{generation} {sequence}").into()).await;
                self.unless_stuck(fate, Miss::Unanswered).await?
            }
        };
        match fate {
            Ok(Fate::Applied(outcome)) => Ok(Some(outcome)),
            // A snapshot has taken the node past it, or past where it would have been.
            Err(_) if !can_repeat => Err(Miss::Unanswered.into()),
            Ok(Fate::Void) | Err(_) => Ok(None),
        }
    }

    async fn pass_barrier(&self) -> Result<()> {
        while self.propose(self.generation().await?, Step::Barrier, &[]).await?.is_none() {}
        self.is_new.store(false, SeqCst);
        Ok(())
    }
}

impl Orderer for Replica {
    fn submit(&self, mut proposal: Proposal, may_delete: bool) -> Result<Outcome> {
        let runtime = &self.order.link.runtime;
        let mut command = Vec::new();
        proposal
            .reader()?
            .take(INLINE_BYTES + 1)
            .read_to_end(&mut command)
            .map_err(Failure::from)?;
        let is_large = command.len() as u64 > INLINE_BYTES;
        self.owes_chore.fetch_or(may_delete, SeqCst);
        loop {
            if self.closed.is_cancelled() {
                return Err(closed());
            }
            let generation = runtime.block_on(self.generation())?;
            let blobs = self.order.stream(generation, Kind::Blobs);
            let blob = match is_large
                .then(|| Ok::<_, Error>(Blob::upload(&blobs, proposal.reader()?)?))
                .transpose()
            {
                Err(_) if self.place.borrow().generation != generation => continue,
                blob => blob?,
            };
            let (step, inline) =
                (Step::Command { may_delete, blob }, if is_large { &[][..] } else { &command });
            if let Some(outcome) = runtime.block_on(self.propose(generation, step, inline))? {
                return outcome;
            }
        }
    }
}

//! Applies an order's entries, and finds out whether JetStream still has the history that they follow.
//!
//! Entries are fetched by their sequence, with no consumer, so JetStream keeps nothing about a node. Each fetch
//! starts with the entry that was applied last, which must be as it was.

use std::io::BufReader;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::join_all;

use super::blobs::{Blob, Failure};
use super::entry::{Head, SNAPSHOT, Step, digest};
use super::link::Miss;
use super::replica::{Fate, Replica};
use super::streams::{Kind, PAUSE};
use super::{Machine, blocking};
use crate::database::{Place, boxed};
use crate::model::{Error, ErrorKind};

/// News can be lost, and a proposer can die before it has sent any.
const LOOK_EVERY: Duration = Duration::from_secs(5);
/// A new leader, or one that is cut off, can lack entries for a while.
const LOST_AFTER: Duration = Duration::from_secs(15);
const MOST_AT_ONCE: u64 = 64;

enum Trouble {
    Passing(String),
    /// JetStream has said that it lacks this.
    Lacks(String),
    Fatal(String),
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Passing(error.to_string())
    }
}

fn missed(miss: Miss, what: impl std::fmt::Display) -> Trouble {
    match miss {
        Miss::NoStream | Miss::NoMessage => Trouble::Lacks(what.to_string()),
        miss if miss.is_passing() => {
            Trouble::Passing("JetStream cannot be reached or has no quorum".into())
        }
        miss => Error::from(miss).into(),
    }
}

fn changed(what: impl std::fmt::Display) -> Trouble {
    Trouble::Fatal(format!("JetStream's history has changed: {what} is not as it was"))
}

impl From<Failure> for Trouble {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Missed(miss) => missed(miss, "a blob"),
            Failure::Changed => changed("a blob"),
            Failure::Own(error) => error.into(),
        }
    }
}

pub(super) async fn run(replica: &Arc<Replica>, machine: &Arc<dyn Machine>) {
    let (order, mut lacking_since, mut has_place) = (&replica.order, None, false);
    let listen = async {
        let Ok(mut news) = order.link.client.subscribe(order.news()).await else { return };
        while let Some(message) = news.next().await {
            let numbers = str::from_utf8(&message.payload).unwrap_or_default().split_once(' ');
            if let Some((Ok(generation), Ok(sequence))) =
                numbers.map(|(a, b)| (a.parse(), b.parse()))
            {
                replica.hear(generation, sequence);
                let is_behind = (1..generation).contains(&replica.place.borrow().generation);
                if let Some(asker) = message.reply.filter(|_| is_behind) {
                    _ = order.link.client.publish(asker, Default::default()).await;
                }
            }
        }
    };
    let follow = async {
        loop {
            let why = match catch_up(replica, machine, &mut has_place).await {
                Ok(()) => {
                    if replica.trouble.lock().take().is_some() {
                        tracing::info!(order = order.id, "caught up again");
                    }
                    lacking_since = None;
                    _ = tokio::time::timeout(LOOK_EVERY, replica.wake.notified()).await;
                    continue;
                }
                Err(Trouble::Passing(why)) => {
                    lacking_since = None;
                    why
                }
                Err(Trouble::Lacks(what))
                    if lacking_since.get_or_insert_with(Instant::now).elapsed() < LOST_AFTER =>
                {
                    format!("JetStream lacks {what}")
                }
                Err(Trouble::Lacks(what)) => {
                    break format!("JetStream has lost history: it lacks {what}");
                }
                Err(Trouble::Fatal(why)) => break why,
            };
            {
                let mut trouble = replica.trouble.lock();
                if trouble.as_ref().is_none_or(|(_, before)| *before != why) {
                    tracing::warn!(order = order.id, "cannot catch up: {why}");
                }
                *trouble =
                    Some((trouble.take().map_or_else(Instant::now, |(since, _)| since), why));
            }
            tokio::time::sleep(2 * PAUSE).await;
        }
    };
    tokio::select! {
        () = listen => {}
        why = follow => order.link.halt(format!(
            "{why}, in the streams of {}. This node has stopped, with its files as they were; \
             `foldhost leave` makes them one machine's",
            order.id
        )),
    }
}

async fn load_place(replica: &Replica, machine: &Arc<dyn Machine>) -> Result<(), Trouble> {
    let machine = machine.clone();
    let place = blocking(move || machine.place()).await?;
    replica.is_new.fetch_and(place.generation == 0, SeqCst);
    replica.place.send_replace(place);
    Ok(())
}

async fn catch_up(
    replica: &Arc<Replica>,
    machine: &Arc<dyn Machine>,
    has_place: &mut bool,
) -> Result<(), Trouble> {
    if !*has_place {
        load_place(replica, machine).await?;
        *has_place = true;
    }
    if replica.owes_finish.load(SeqCst) {
        let (replica, machine) = (replica.clone(), machine.clone());
        blocking(move || finish(&replica, &*machine)).await?;
    }
    let mut guess = 1;
    loop {
        let (place, known) = (replica.place.borrow().clone(), *replica.known.lock());
        let Place { generation, sequence, .. } = place;
        let is_told = known.0 == generation && known.1 > sequence;
        let count = MOST_AT_ONCE.min(if is_told { known.1 - sequence } else { guess });
        let stream = replica.order.stream(generation, Kind::Entries);
        let fetched = match generation {
            0 => vec![Err(Miss::NoStream)],
            _ => join_all((sequence.max(1)..=sequence + count).map(|it| stream.at(it))).await,
        };
        if matches!(fetched[0], Err(Miss::NoStream)) {
            start_anew(replica, machine, place).await?;
            continue;
        }
        let (mut fetched, at) =
            (fetched.into_iter(), |it| format!("entry {it} of generation {generation}"));
        if sequence > 0
            && let Some(last) = fetched.next()
            && digest(&last.map_err(|miss| missed(miss, at(sequence)))?) != place.digest
        {
            return Err(changed(at(sequence)));
        }
        let mut entries = Vec::new();
        for entry in fetched {
            match entry {
                Ok(entry) => entries.push(entry),
                Err(_) if !entries.is_empty() => break,
                Err(Miss::NoMessage) if known <= (generation, sequence) => return Ok(()),
                Err(miss) => return Err(missed(miss, at(sequence + 1))),
            }
        }
        let (applier, machine, is_all) =
            (replica.clone(), machine.clone(), entries.len() as u64 == count);
        blocking(move || Ok(apply_all(&applier, &*machine, &entries))).await??;
        replica.trouble.lock().take();
        let now = replica.place.borrow().clone();
        if is_told && is_all && (now.generation, now.sequence) == *replica.known.lock() {
            return Ok(());
        }
        guess = MOST_AT_ONCE.min(2 * guess);
    }
}

/// For a file that is new, or whose generation has been deleted.
async fn start_anew(
    replica: &Arc<Replica>,
    machine: &Arc<dyn Machine>,
    place: Place,
) -> Result<(), Trouble> {
    let order = &replica.order;
    let generations = order.generations().await.map_err(|miss| missed(miss, "its streams"))?;
    for &generation in generations.iter().filter(|&&it| it > place.generation.max(1)) {
        let entry = match order.stream(generation, Kind::Entries).last_of(SNAPSHOT).await {
            Err(Miss::NoMessage | Miss::NoStream) => continue,
            entry => entry.map_err(|miss| missed(miss, "a snapshot"))?,
        };
        let Some((Head { step: Step::Snapshot(blob), .. }, _)) = Head::of(&entry) else {
            return Err(unknown());
        };
        let (installer, machine) = (replica.clone(), machine.clone());
        let install = move || {
            install(&installer, &*machine, generation, &blob)?;
            Ok::<_, Trouble>(machine.finish().and_then(|()| machine.place())?)
        };
        let installed = blocking(move || Ok(install())).await??;
        replica.place.send_replace(installed);
        replica.waiting.lock().clear();
        return Ok(());
    }
    if place.generation > 0 || !generations.contains(&1) {
        return Err(Trouble::Lacks(format!(
            "the stream of generation {}",
            place.generation.max(1)
        )));
    }
    let (first, machine) = (Place { generation: 1, ..place }, machine.clone());
    let first = blocking(move || machine.set_place(&first).map(|()| first)).await?;
    replica.place.send_replace(first);
    Ok(())
}

fn install(
    replica: &Replica,
    machine: &dyn Machine,
    generation: u64,
    blob: &Blob,
) -> Result<(), Trouble> {
    let mut copy = blob.download(&replica.order.stream(generation, Kind::Blobs))?;
    machine.install(&mut copy).map_err(|error| match error {
        Error::Input(_) => changed("what its snapshot holds"),
        error => error.into(),
    })
}

fn unknown() -> Trouble {
    Trouble::Fatal(
        "an entry is damaged, or a newer foldhost has made it; if so, upgrade this node".into(),
    )
}

/// Nobody hears of an outcome until all of them are on disk.
fn apply_all(replica: &Replica, machine: &dyn Machine, entries: &[Vec<u8>]) -> Result<(), Trouble> {
    let (mut place, mut fates) = (replica.place.borrow().clone(), Vec::new());
    let generation = place.generation;
    let applied = entries.iter().try_for_each(|entry| {
        if place.generation == generation {
            let (Head { nonce, step }, command) = Head::of(entry).ok_or_else(unknown)?;
            replica.owes_finish.fetch_or(!matches!(step, Step::Barrier), SeqCst);
            let bytes = place.bytes + entry.len() as u64;
            let next = Place {
                sequence: place.sequence + 1,
                digest: digest(entry),
                bytes,
                ..place.clone()
            };
            let (next, fate) = apply(replica, machine, next, step, command)?;
            place = next;
            fates.push((nonce, fate));
        }
        Ok(())
    });
    replica.place.send_replace(place.clone());
    let finished = finish(replica, machine);
    let mut waiting = replica.waiting.lock();
    for (nonce, fate) in fates {
        waiting.remove(&nonce).filter(|_| finished.is_ok()).map(|(_, sender)| sender.send(fate));
    }
    if place.generation > generation {
        for (_, (_, sender)) in waiting.extract_if(|_, (proposed_in, _)| *proposed_in == generation)
        {
            _ = sender.send(Fate::Void);
        }
    }
    applied.and(finished.map_err(Trouble::from))
}

fn finish(replica: &Replica, machine: &dyn Machine) -> Result<(), Error> {
    if replica.owes_finish.load(SeqCst) {
        machine.finish()?;
        replica.owes_finish.store(false, SeqCst);
    }
    Ok(())
}

/// Returns the place after the step, which is `next` with what the step adds to it.
fn apply(
    replica: &Replica,
    machine: &dyn Machine,
    mut next: Place,
    step: Step,
    mut command: &[u8],
) -> Result<(Place, Fate), Trouble> {
    match step {
        Step::Barrier => {}
        Step::Seal => {
            let Place { id, generation, .. } = next;
            next =
                Place { id, generation: generation + 1, lacks_snapshot: true, ..Place::default() };
            machine.set_place(&next)?;
        }
        Step::Snapshot(blob) => {
            // In the first generation, it is the log that a tenant was moved in with.
            if next.generation == 1 && next.snapshot_bytes == 0 {
                install(replica, machine, 1, &blob)?;
            }
            (next.lacks_snapshot, next.snapshot_bytes) = (false, blob.bytes);
            machine.set_place(&next)?;
        }
        Step::Command { may_delete, blob } => {
            next.bytes += blob.as_ref().map_or(0, |blob| blob.bytes);
            let done = Place { has_deleted: next.has_deleted || may_delete, ..next.clone() };
            let outcome = match blob {
                None => machine.apply(&done, &mut command),
                Some(blob) => {
                    let content =
                        blob.download(&replica.order.stream(next.generation, Kind::Blobs))?;
                    machine.apply(&done, &mut BufReader::with_capacity(1 << 20, content))
                }
            };
            return match outcome {
                Err(error) if error.kind() == ErrorKind::Storage => Err(error.into()),
                outcome => Ok((if outcome.is_ok() { done } else { next }, Fate::Applied(outcome))),
            };
        }
    }
    Ok((next, Fate::Applied(boxed(Ok(())))))
}

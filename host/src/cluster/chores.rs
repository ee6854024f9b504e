//! Moves an order on to a new generation, after a delete or once it has grown.
//!
//! The old one is sealed, the new one gets a snapshot, and then the old one is deleted. Any node can take any of
//! these steps, and twice does no harm. The node that has caused them goes first, and the others wait to see.

use std::fs::File;
use std::io::Seek;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use async_nats::Request;

use super::blobs::{Blob, Failure};
use super::entry::{Head, Step};
use super::replica::{Replica, closed};
use super::streams::{Kind, Order, insisting};
use super::{Machine, blocking};
use crate::database::Place;
use crate::model::Result;

/// A generation is sealed once it holds this much, and more than its snapshot.
const FULL_BYTES: u64 = 64 << 20;
/// Deletes that come together share a snapshot.
const GATHER: Duration = Duration::from_secs(1);
/// The others wait for up to twice this.
const OTHERS_WAIT: Duration = Duration::from_secs(20);
const STRAGGLERS_GET: Duration = Duration::from_secs(60);
/// Snapshots take no more than about one part in this many of the time.
const REST: u32 = 10;

fn is_due(place: &Place) -> bool {
    place.lacks_snapshot || place.has_deleted || place.bytes > FULL_BYTES.max(place.snapshot_bytes)
}

pub(super) async fn run(replica: &Arc<Replica>, machine: &Arc<dyn Machine>) {
    // Generations before this one are known to be gone.
    let (mut places, mut swept) = (replica.place.subscribe(), 1);
    while places.wait_for(|it| is_due(it) || it.generation > swept).await.is_ok() {
        let (generation, waited) = (places.borrow().generation, Instant::now());
        let (turn, mut is_own) = (OTHERS_WAIT.mul_f64(1.0 + fastrand::f64()), false);
        while !is_own && waited.elapsed() < turn {
            tokio::time::sleep(GATHER).await;
            is_own = replica.owes_chore.swap(false, SeqCst);
        }
        // Another node is at it, and gets time for its next step.
        if !is_own && places.borrow().generation > generation {
            continue;
        }
        match see_to(replica, machine, &mut swept).await {
            Ok(worked) => tokio::time::sleep(worked * REST).await,
            Err(error) => {
                tracing::warn!(order = replica.order.id, %error, "cannot yet delete an old generation");
                replica.owes_chore.store(true, SeqCst);
            }
        }
    }
}

/// Returns how long the snapshot has taken.
async fn see_to(
    replica: &Arc<Replica>,
    machine: &Arc<dyn Machine>,
    swept: &mut u64,
) -> Result<Duration> {
    let (order, place) = (&replica.order, || replica.place.borrow().clone());
    replica.barrier().await?;
    let before = place();
    if is_due(&before) && !before.lacks_snapshot {
        order.stream(before.generation + 1, Kind::Entries).create().await?;
        replica.propose(before.generation, Step::Seal, &[]).await?;
    }
    let started = Instant::now();
    if let Place { generation, lacks_snapshot: true, .. } = place() {
        let (machine, copier) = (machine.clone(), replica.clone());
        let upload = move || match (machine.copy()?, copier.closed.is_cancelled()) {
            // The tenant may have been removed, and its streams must not come back.
            (_, true) => Err(closed()),
            (copy, false) => copier.order.upload(generation, copy),
        };
        let blob = blocking(upload).await?;
        replica.propose(generation, Step::Snapshot(blob), &[]).await?;
    }
    let worked = started.elapsed();
    if let Place { generation, lacks_snapshot: false, .. } = place() {
        order.wait_for_stragglers(generation).await;
        order.delete_before(generation).await?;
        *swept = generation;
    }
    Ok(worked)
}

impl Order {
    /// A node that is still in an earlier generation answers. Without it, it would have to fold everything again.
    async fn wait_for_stragglers(&self, generation: u64) {
        let started = Instant::now();
        let question =
            || Request::new().payload(format!("{generation} 0").into()).timeout(Some(GATHER));
        while started.elapsed() < STRAGGLERS_GET
            && self.link.client.send_request(self.news(), question()).await.is_ok()
        {
            tokio::time::sleep(GATHER).await;
        }
    }

    fn upload(&self, generation: u64, mut copy: File) -> Result<Blob> {
        copy.rewind().map_err(Failure::from)?;
        Ok(Blob::upload(&self.stream(generation, Kind::Blobs), copy)?)
    }

    /// Has an order that nobody follows yet start from a copy of a file. This blocks.
    pub fn begin_with(&self, copy: File) -> Result<()> {
        self.link.runtime.block_on(self.begin())?;
        let head = Head { nonce: 0, step: Step::Snapshot(self.upload(1, copy)?) };
        let subject = self.stream(1, Kind::Entries).subject(head.word());
        let published = insisting(|| self.link.publish(subject.clone(), head.with(&[])));
        Ok(self.link.runtime.block_on(published).map(drop)?)
    }
}

//! Finds the inputs of one key, going back through the log. Nothing is folded.

use super::feed::{Feed, LogFeed};
use super::job::Job;
use super::route::route;
use crate::guest::{Failure, Interface, Memory};
use crate::log::Candidates;
use crate::model::{Error, Result};

/// How many positions are looked through at once.
const WINDOW: u64 = 16_384;
const INPUTS_PER_CALL: usize = 1024;

/// Where a key's inputs have arrived.
pub(crate) struct Arrivals {
    /// Newest first, each with which of the inputs of that position is the key's first.
    pub found: Vec<(u64, usize)>,
    /// Nothing before this position has been looked at.
    pub reached: u64,
}

/// Looks back from `before` until it has found `wanted` arrivals or more, or time is up.
pub(crate) fn arrivals(
    job: &Job<'_>,
    candidates: &Candidates,
    key: &str,
    before: u64,
    wanted: usize,
) -> Result<Arrivals> {
    let (feed, mut arrivals) =
        (LogFeed { job, candidates }, Arrivals { found: Vec::new(), reached: before });
    while let Some(last) = candidates.up_to(arrivals.reached.saturating_sub(1)) {
        let first = last.saturating_sub(WINDOW - 1).max(1);
        let found = job.workers.run(|| within(&feed, key, first, last))?;
        arrivals.found.extend(found.map_err(refusal)?.into_iter().rev());
        arrivals.reached = first;
        if arrivals.found.len() >= wanted || job.is_out_of_time() {
            break;
        }
    }
    Ok(arrivals)
}

fn refusal(failure: Failure) -> Error {
    match failure {
        Failure::Guest(message) => Error::Input(format!("the keys cannot be found: {message}")),
        Failure::Host(error) => error,
    }
}

fn within(
    feed: &LogFeed<'_>,
    key: &str,
    first: u64,
    last: u64,
) -> Result<Vec<(u64, usize)>, Failure> {
    let (job, mut found, mut next) = (feed.job, Vec::new(), first);
    let start = || job.program.start(Interface::Fastest, &Memory::new(job.limits));
    let (mut guest, mut count) = (start()?, INPUTS_PER_CALL);
    while next <= last {
        let parcel = feed.fetch(next..=last, INPUTS_PER_CALL as u64)?;
        let (mut inputs, mut done) = (feed.open(&parcel)?, 0);
        // Inputs that arrive together share a mark, and have to be told apart.
        inputs.iter_mut().zip(0..).for_each(|(input, nth)| input.mark = nth);
        while let Some(some) = inputs[done..].chunks(count).next() {
            let piece = match route(job, guest.as_mut(), some, 0, 1) {
                // Together they may be too slow or too large.
                Err(Failure::Guest(_)) if some.len() > 1 => {
                    (guest, count) = (start()?, some.len() / 2);
                    continue;
                }
                pieces => pieces?.remove(0),
            };
            for (_, step) in piece.steps().filter(|(other, _)| *other == key) {
                let (nth, arrival) = (step.mark as usize, inputs[step.mark as usize].arrival);
                found.push((arrival, nth - inputs.partition_point(|it| it.arrival < arrival)));
            }
            done += some.len();
            if job.is_out_of_time() && count < INPUTS_PER_CALL {
                return Err(Failure::guest("that takes too long"));
            }
        }
        next = parcel.marks.end() + 1;
    }
    found.dedup_by_key(|(arrival, _)| *arrival);
    Ok(found)
}

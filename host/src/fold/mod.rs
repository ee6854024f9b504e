//! Folds a build up to a position. Following, catching up and rebuilding are all this one job.
//!
//! From the bottom up: a `feed` gives inputs, `route` sorts them into `lane`s by key, a `pass` runs the
//! lanes in parallel, the `kernel` traces a failed pass to its event, and `time_order` refolds late keys.

mod feed;
mod job;
mod kernel;
mod lane;
mod pace;
mod pass;
mod refold_feed;
mod route;
mod time_order;

use self::feed::LogFeed;
use self::job::Timing;
pub(crate) use self::job::{End, Job, Run};
use crate::log::Candidates;
use crate::model::{Order, Result};
use crate::results::{Build, Results};

/// Folds the `candidates` between the build's checkpoint and `target`.
pub(crate) fn catch_up(
    job: &Job<'_>,
    results: &Results,
    build: &mut Build,
    candidates: &Candidates,
    target: u64,
) -> Result<Run> {
    let feed = LogFeed { job, candidates };
    let mut draft = results.draft(build, job.skips)?;
    let run = match job.definition.order {
        Order::Arrival => {
            let checkpoint = draft.checkpoint();
            kernel::run(job, &feed, Timing::AsFed, &mut draft, checkpoint, target)?
        }
        Order::Time => {
            let end = time_order::run(job, &feed, &mut draft, target)?;
            Run { reached: draft.checkpoint(), end, is_curable: true }
        }
    };
    if matches!(run.end, End::Fault(_)) {
        draft.publish_output()?;
    }
    Ok(run)
}

//! Folds a build up to a position. Following, catching up and rebuilding are all this one job.
//!
//! From the bottom up: a `feed` gives inputs, `route` deals them to `lane`s by key, a lane does its
//! `share` of a round as `tasks`, a `pass` runs the lanes in parallel, the `kernel` traces a failed pass to
//! its event, and `time_order` refolds late keys.
//! `groups` does the like for results as input, and the `outlet` stands between outputs and the log.

mod feed;
mod groups;
mod history;
mod job;
mod kernel;
mod lane;
mod outlet;
mod pace;
mod pass;
mod refold_feed;
mod route;
mod share;
mod tasks;
mod time_order;

use self::feed::LogFeed;
pub(crate) use self::history::arrivals;
use self::job::Timing;
pub(crate) use self::job::{Cure, End, Job, Run, has_passed};
pub(crate) use self::outlet::Outlet;
use crate::log::Candidates;
use crate::model::{Order, Result};
use crate::results::{Build, Results};

/// The usual page cache does for these, and changing it costs as much as folding one.
const FEW_POSITIONS: u64 = 100;

/// Folds the `candidates` between the build's checkpoint and `target`. A fold over results has none.
pub(crate) fn catch_up(
    job: &Job<'_>,
    results: &Results,
    build: &mut Build,
    candidates: Option<&Candidates>,
    target: u64,
) -> Result<Run> {
    let mut draft = results.draft(build, job.skips)?;
    if candidates.is_none() || target - draft.checkpoint() > FEW_POSITIONS {
        draft.expect_many_keys()?;
    }
    let run = match (candidates.map(|candidates| LogFeed { job, candidates }), job.definition.order)
    {
        (Some(feed), Order::Arrival) => {
            let checkpoint = draft.checkpoint();
            kernel::run(job, &feed, Timing::AsFed, &mut draft, checkpoint, target)?
        }
        (Some(feed), Order::Time) => {
            let end = time_order::run(job, &feed, &mut draft, target)?;
            Run {
                reached: draft.checkpoint(),
                end,
                cure: Cure { by_input: true, by_change: false },
            }
        }
        (None, _) => {
            let end = groups::run(job, &mut draft, target)?;
            Run { reached: draft.checkpoint(), end, cure: Cure { by_input: true, by_change: true } }
        }
    };
    if matches!(run.end, End::Fault(_)) {
        draft.publish_printed()?;
    }
    Ok(run)
}

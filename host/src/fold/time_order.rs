//! Folds by event time.
//!
//! Most events come in order, so they are folded as they come, and each key's inputs are noted. A key
//! that gets a late one is set aside and folded from its start, once, when the target is reached.
//!
//! A failure on the way is not yet a fault, since an event further on may belong before the one that
//! failed. Only a refold, which sees all of a key's inputs in order, can fault.

use std::time::{Duration, Instant};

use super::feed::LogFeed;
use super::job::{End, Job, Run, Timing};
use super::kernel;
use super::refold_feed::RefoldFeed;
use crate::model::{Fault, Result};
use crate::results::Draft;

/// Bound the memory of a refold, except that one key's inputs are always taken together.
const REFOLD_INPUTS: usize = 2 << 20;
const REFOLD_KEYS: usize = 100_000;
/// How often to look for an earlier position at which every key folds.
const RETREATS: usize = 16;
const LEAST_GRACE: Duration = Duration::from_secs(1);

pub(super) fn run(
    job: &Job<'_>,
    feed: &LogFeed<'_>,
    draft: &mut Draft<'_>,
    target: u64,
) -> Result<End> {
    // Inputs that were gathered until the deadline are of no use unless their late keys are refolded too.
    let grace = |deadline: Instant| {
        deadline.checked_add(deadline.saturating_duration_since(Instant::now()).max(LEAST_GRACE))
    };
    let refold_job = Job { deadline: job.deadline.and_then(grace), ..*job };
    let mut attempt = Attempt { job, refold_job, feed, draft, sound_up_to: target };
    let mut fault = match attempt.fold(target)? {
        End::Fault(fault) => fault,
        end => return Ok(end),
    };
    // Commit what comes before the fault. That shorter log can fail too: at an earlier fault, or only for
    // want of a late event, in which case it is cut back to where nothing has failed at all.
    let mut upto = fault.position.0 - 1;
    for _ in 0..RETREATS {
        if upto <= attempt.draft.checkpoint() {
            break;
        }
        let End::Fault(Fault { key, .. }) = attempt.fold(upto)? else { break };
        match key.map(|key| attempt.try_key(key, target)).transpose()? {
            Some(End::Fault(earlier)) if earlier.position < fault.position => {
                upto = upto.min(earlier.position.0 - 1);
                fault = earlier;
            }
            _ => upto = attempt.sound_up_to,
        }
    }
    Ok(End::Fault(fault))
}

struct Attempt<'a, 'd> {
    job: &'a Job<'a>,
    refold_job: Job<'a>,
    feed: &'a LogFeed<'a>,
    draft: &'a mut Draft<'d>,
    /// No event up to here has been seen to fail.
    sound_up_to: u64,
}

impl Attempt<'_, '_> {
    /// Publishes the fold up to `target`, or as much of it as was in order.
    fn fold(&mut self, target: u64) -> Result<End> {
        let mut run = self.scan(Timing::WhileInOrder, self.draft.checkpoint(), target)?;
        let mut suspect = None;
        if let End::Fault(Fault { key: Some(key), .. }) = run.end {
            let before = run.reached;
            suspect = Some(key);
            run = self.scan(Timing::AllLate, before, target)?;
            if run.reached == before {
                // The failed event is staged for some of its keys only.
                self.draft.discard();
            }
        }
        let mut end = run.end;
        if self.draft.has_late_keys() {
            match self.refold_late_keys(suspect)? {
                End::Done => self.draft.publish(&[], run.reached)?,
                // Short of the target, a key may lack the very event that it needs.
                failure if run.reached == target => end = failure,
                _ => {}
            }
        }
        self.draft.discard();
        Ok(end)
    }

    /// Folds one key over the log up to `target`, if all its inputs can be found, and publishes nothing.
    fn try_key(&mut self, key: String, target: u64) -> Result<End> {
        let end = match self.scan(Timing::AllLate, self.draft.checkpoint(), target)?.end {
            End::Done => self.refold(&mut [key].into_iter())?,
            _ => End::Done,
        };
        self.draft.discard();
        Ok(end)
    }

    fn scan(&mut self, timing: Timing, done: u64, target: u64) -> Result<Run> {
        let run = kernel::run(self.job, self.feed, timing, self.draft, done, target)?;
        self.notice(&run.end);
        Ok(run)
    }

    fn notice(&mut self, end: &End) {
        if let End::Fault(fault) = end {
            self.sound_up_to = self.sound_up_to.min(fault.position.0 - 1);
        }
    }

    /// `suspect` goes first: if it still fails, that is likely to be the earliest fault.
    fn refold_late_keys(&mut self, suspect: Option<String>) -> Result<End> {
        let mut keys = Vec::from_iter(suspect.clone()).into_iter();
        let mut from = String::new();
        loop {
            while keys.len() > 0 {
                match self.refold(&mut keys)? {
                    End::Done => {}
                    end => return Ok(end),
                }
            }
            let mut more = self.draft.late_keys(&from, REFOLD_KEYS)?;
            let Some(last) = more.last() else { return Ok(End::Done) };
            from = format!("{last}\0");
            more.retain(|key| Some(key) != suspect.as_ref());
            keys = more.into_iter();
        }
    }

    /// Refolds as many of `keys` as fit in memory. They are staged as late, and so with no state.
    fn refold(&mut self, keys: &mut impl Iterator<Item = String>) -> Result<End> {
        let (mut taken, mut inputs) = (Vec::new(), Vec::new());
        while inputs.len() < REFOLD_INPUTS
            && let Some(key) = keys.next()
        {
            self.draft.inputs(&key, |stamp| inputs.push((stamp, taken.len() as u32)))?;
            taken.push(key);
        }
        let feed = RefoldFeed::new(self.job.inputs, taken, inputs);
        let run =
            kernel::run(&self.refold_job, &feed, Timing::AsFed, self.draft, 0, feed.last_mark())?;
        self.notice(&run.end);
        Ok(run.end)
    }
}

//! Folds a feed to its end or to its first fault.
//!
//! A failed pass proves little: a batch may run out of time or memory where each of its events would
//! not. So all before the failure is folded again and committed, the suspects are narrowed to one input,
//! and that one is folded alone, through the plain interface, on a fresh instance. Only that can fault.

use super::feed::{Feed, Input};
use super::job::{Calls, Cure, End, Job, Run, Stop, Stumble, Timing};
use super::lane::Lane;
use super::outlet;
use super::pass::Pass;
use super::route::{Piece, route};
use crate::guest::{Failure, Interface, Memory};
use crate::model::{Fault, Limit, Output, Position, Result};
use crate::results::Draft;
use crate::wire::present;

/// Folds the marks after `done`, up to `last`.
pub(super) fn run<F: Feed>(
    job: &Job<'_>,
    feed: &F,
    timing: Timing,
    draft: &mut Draft<'_>,
    mut done: u64,
    last: u64,
) -> Result<Run> {
    let mut pass = Pass::new(job, feed, timing);
    let mut suspects: Option<Stumble> = None;
    let start = done;
    let mut is_first = true;
    while done < last {
        if !std::mem::take(&mut is_first) {
            (job.go_on)(draft.temporary_bytes()?)?;
        }
        // The first step is always taken, so that even the shortest waits add up.
        if done > start && job.is_out_of_time() {
            return Ok(Run { reached: done, end: End::OutOfTime, cure: Cure::default() });
        }
        let next = done + 1;
        suspects.take_if(|suspects| *suspects.marks.end() < next);
        let only_suspect = suspects.as_ref().filter(|it| next == *it.marks.end());
        if only_suspect.is_some() || job.is_one_by_one {
            pass.reset();
            if let Some((fault, by_change)) = fold_alone(job, feed, timing, draft, next)? {
                // A batch checks only the state that it ends with. A rebuild would get past this one
                // if a later event mends it, so following has to as well.
                let cure = Cure { by_input: only_suspect.is_some_and(|it| it.on_save), by_change };
                return Ok(Run { reached: done, end: End::Fault(fault), cure });
            }
            // The batch was at fault. Fewer instances leave each more memory.
            pass.most_lanes = pass.most_lanes.div_ceil(2);
            done = next;
            continue;
        }
        let (upto, calls) = match &suspects {
            None => (last, Calls::ByKey),
            Some(Stumble { marks, .. }) if next < *marks.start() => {
                (marks.start() - 1, Calls::ByKey)
            }
            Some(Stumble { marks, on_save: true, .. }) => {
                (next.midpoint(*marks.end()), Calls::AsFed)
            }
            Some(Stumble { marks, next, .. }) => (*marks.end(), *next),
        };
        match pass.advance(draft, done, upto, calls) {
            Ok(reached) => done = reached,
            Err(Stop::Error(error)) => return Err(error),
            Err(Stop::Stumble(mut stumble)) => {
                // One call at a time has not narrowed it, so halve it.
                stumble.on_save |= calls == Calls::Singly && stumble.marks == (next..=upto);
                suspects = Some(stumble);
                pass.reset();
            }
        }
    }
    pass.finish();
    Ok(Run { reached: done, end: End::Done, cure: Cure::default() })
}

/// Commits the inputs at `mark`, or returns their fault and whether it is a refusal of their outputs.
fn fold_alone<F: Feed>(
    job: &Job<'_>,
    feed: &F,
    timing: Timing,
    draft: &mut Draft<'_>,
    mark: u64,
) -> Result<Option<(Fault, bool)>> {
    let parcel = feed.fetch(mark..=mark, 1)?;
    let inputs = feed.open(&parcel)?;
    let fault = |input: &Input<'_>, key, message| {
        let stream = present(input.event.via_stream).unwrap_or(input.event.stream).into();
        Fault { position: Position(input.arrival), stream, key, message }
    };
    let mut alone = Alone { job, timing, draft, key: None, outputs: Vec::new(), output_bytes: 0 };
    for input in &inputs {
        match job.workers.run(|| alone.fold(input))? {
            Ok(()) => {}
            Err(Failure::Host(error)) => return Err(error),
            Err(Failure::Guest(message)) => {
                return Ok(Some((fault(input, alone.key, message), false)));
            }
        }
    }
    let mut outputs = alone.outputs;
    if let Some(refused) = outlet::admit(job, draft, &mut outputs)? {
        return Ok(Some((fault(&inputs[0], Some(refused.key), refused.message), true)));
    }
    draft.set_outputs(outputs);
    draft.commit(&[], mark)?;
    Ok(None)
}

struct Alone<'a, 'd> {
    job: &'a Job<'a>,
    timing: Timing,
    draft: &'a mut Draft<'d>,
    /// The key being folded, once the event's keys are known.
    key: Option<String>,
    outputs: Vec<Output>,
    output_bytes: usize,
}

impl<'a> Alone<'a, '_> {
    /// Stages each key by itself, so that their states need not fit in memory together.
    fn fold(&mut self, input: &Input<'_>) -> Result<(), Failure> {
        let job = self.job;
        self.key = None;
        let routed = self.on_fresh_lane(|lane, _| {
            route(job, lane.guest.as_mut(), std::slice::from_ref(input), 0, 1)
        })?;
        for (key, _) in routed.iter().flat_map(Piece::steps) {
            if self.key.replace(key.into()).is_some() {
                (job.go_on)(self.draft.temporary_bytes()?)?;
            }
            let (changes, outputs) = self.on_fresh_lane(|lane, draft| {
                lane.apply(&Piece::single(input, key), draft)?;
                Ok((lane.save(2 * job.limits[Limit::MemoryBytes])?, lane.take_outputs()))
            })?;
            self.output_bytes += outputs.iter().map(Output::bytes).sum::<usize>();
            outlet::check_bytes(job, self.output_bytes).map_err(Failure::guest)?;
            self.outputs.extend(outputs);
            self.draft.stage(&[changes])?;
        }
        Ok(())
    }

    fn on_fresh_lane<T>(
        &mut self,
        work: impl FnOnce(&mut Lane<'a>, &Draft<'_>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let memory = Memory::new(self.job.limits);
        let mut lane = Lane::start(self.job, Interface::Plain, self.timing, &memory, self.draft)?;
        let outcome = work(&mut lane, self.draft);
        self.draft.add_printed(&lane.guest.take_printed());
        outcome
    }
}

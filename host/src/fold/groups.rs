//! Folds other projections' results.
//!
//! A changed result cannot be taken out of a state again, so each key that it has left or joined is folded
//! from its start, once, and all of them are published together.

use std::ops::RangeInclusive;

use compact_str::CompactString;
use foldhost_wire as wire;

use super::feed::{Feed, Input, Parcel};
use super::job::{End, Job, Timing};
use super::kernel;
use super::route::route;
use crate::guest::{Failure, Interface, Memory};
use crate::inputs::STRETCH_BYTES;
use crate::model::{Fault, Position, Result};
use crate::results::{Change, Draft, Member};

/// Bound the memory of one run of the kernel.
const KEYS_AT_ONCE: usize = 50_000;
const MEMBERS_AT_ONCE: usize = 500_000;
const MEMBERS_PER_CALL: usize = 512;

/// Publishes the fold of all that the job's sources hold, as of `position`, or nothing.
pub(super) fn run(job: &Job<'_>, draft: &mut Draft<'_>, position: u64) -> Result<End> {
    if let end @ (End::Fault(_) | End::OutOfTime) = regroup(job, draft)? {
        return Ok(end);
    }
    let mut from = String::new();
    loop {
        let keys = draft.dirty_keys(&from, KEYS_AT_ONCE)?;
        let Some(last) = keys.last() else { break };
        from = format!("{last}\0");
        if let end @ (End::Fault(_) | End::OutOfTime) = refold(job, draft, &keys)? {
            return Ok(end);
        }
    }
    draft.publish_groups(&job.inputs.sources, position)?;
    Ok(End::Done)
}

fn input<'a>(job: &'a Job<'_>, mark: u64, member: &'a Member, state: &'a str) -> Input<'a> {
    let kind = &job.inputs.sources[member.source].build.name;
    let event = wire::Event { stream: &member.name, kind, data: state, ..wire::Event::default() };
    Input { mark, arrival: 0, event, key: None }
}

/// Moves each changed result into the keys that it now has.
fn regroup(job: &Job<'_>, draft: &mut Draft<'_>) -> Result<End> {
    if draft.build().is_blank() {
        draft.forget_members()?;
    }
    let sources = job.inputs.sources.iter().enumerate();
    for (nth, source) in sources.filter(|(_, it)| job.definition.from.has_type(&it.build.name)) {
        let mut page = source.changes(draft.build(), nth, "")?;
        while let Some((last, _)) = page.last() {
            let present = (0..).zip(&page).filter_map(|(mark, (member, state))| {
                state.as_ref().map(|state| input(job, mark, member, state))
            });
            let inputs: Vec<_> = present.collect();
            let share = inputs.len().div_ceil(job.threads).max(MEMBERS_PER_CALL);
            let mut joined = Vec::new();
            for keys in
                job.workers.map(inputs.chunks(share).collect(), |share| keys_of(job, share))?
            {
                match keys? {
                    Ok(keys) => {
                        joined.extend(keys.into_iter().map(|(key, mark)| (key, &page[mark].0)))
                    }
                    Err(fault) => return Ok(End::Fault(fault)),
                }
            }
            draft.regroup(page.iter().map(|(member, _)| member), joined)?;
            page = source.changes(draft.build(), nth, &format!("{}\0", last.name))?;
            if !page.is_empty() && job.is_out_of_time() {
                return Ok(End::OutOfTime);
            }
        }
    }
    Ok(End::Done)
}

/// Each key of each input, with the input's mark. As in the kernel, only an input that fails alone faults.
fn keys_of(
    job: &Job<'_>,
    inputs: &[Input<'_>],
) -> Result<Result<Vec<(CompactString, usize)>, Fault>> {
    let find = |interface, inputs: &[Input<'_>]| {
        let (mut guest, mut keys) =
            (job.program.start(interface, &Memory::new(job.limits))?, Vec::new());
        for inputs in inputs.chunks(MEMBERS_PER_CALL) {
            let piece = route(job, guest.as_mut(), inputs, 0, 1)?.remove(0);
            keys.extend(piece.steps().map(|(key, it)| (key.into(), it.mark as usize)));
        }
        Ok(keys)
    };
    let interface = if inputs.len() == 1 { Interface::Plain } else { Interface::Fastest };
    match (find(interface, inputs), inputs) {
        (Ok(keys), _) => Ok(Ok(keys)),
        (Err(Failure::Host(error)), _) => Err(error),
        (Err(Failure::Guest(message)), [input]) => Ok(Err(Fault {
            position: Position(0),
            stream: input.event.stream.into(),
            key: None,
            message,
        })),
        (Err(Failure::Guest(_)), _) => {
            let (before, after) = inputs.split_at(inputs.len() / 2);
            match keys_of(job, before)? {
                Ok(before) => Ok(keys_of(job, after)?.map(|after| [before, after].concat())),
                fault => Ok(fault),
            }
        }
    }
}

/// Stages the keys' states, folded from nothing.
fn refold(job: &Job<'_>, draft: &mut Draft<'_>, keys: &[String]) -> Result<End> {
    let blanks = keys.iter().map(|key| Change { key, late: true, ..Change::default() });
    draft.stage(&[blanks.collect()])?;
    let (mut nth, mut after) = (0, None);
    while nth < keys.len() {
        let mut members = Vec::new();
        while nth < keys.len() && members.len() < MEMBERS_AT_ONCE {
            let mut more = draft.members(&keys[nth], after.take().as_ref(), MEMBERS_AT_ONCE)?;
            after = more.get(MEMBERS_AT_ONCE - 1).cloned();
            members.extend(more.drain(..).map(|member| (keys[nth].as_str(), member)));
            nth += usize::from(after.is_none());
        }
        let feed = MemberFeed { job, members };
        let run = kernel::run(job, &feed, Timing::AsFed, draft, 0, feed.members.len() as u64)?;
        if !matches!(run.end, End::Done) {
            return Ok(run.end);
        }
    }
    Ok(End::Done)
}

/// Members with their keys, each key's in order. The marks count them from 1.
struct MemberFeed<'a> {
    job: &'a Job<'a>,
    members: Vec<(&'a str, Member)>,
}

impl Feed for MemberFeed<'_> {
    /// A line for each mark, with its state.
    type Content = String;

    fn fetch(&self, marks: RangeInclusive<u64>, count: u64) -> Result<Parcel<String>> {
        let (first, last) = marks.into_inner();
        let members = &self.members[first as usize - 1..last.min(first + count - 1) as usize];
        let source = members[0].1.source;
        let rows = members.iter().take_while(|(_, it)| it.source == source).map(|(_, it)| it.row);
        let (mut states, mut next) = (String::new(), first);
        self.job.inputs.sources[source].states(rows, |state| {
            states.extend([state, "\n"]);
            next += 1;
            states.len() < STRETCH_BYTES
        })?;
        Ok(Parcel { marks: first..=next - 1, bytes: states.len(), content: states })
    }

    fn open<'a>(&'a self, parcel: &'a Parcel<String>) -> Result<Vec<Input<'a>>> {
        let inputs = parcel.marks.clone().zip(parcel.content.split('\n')).map(|(mark, state)| {
            let (key, member) = &self.members[mark as usize - 1];
            Input { key: Some(key), ..input(self.job, mark, member, state) }
        });
        Ok(inputs.collect())
    }
}

//! Folds other projections' results.
//!
//! A changed result cannot be taken out of a state again, so each key that it has left or joined is folded
//! from its start, once, and all of them are published together.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use compact_str::CompactString;

use super::feed::{Feed, Input, Parcel};
use super::job::{End, Job, Timing};
use super::kernel;
use super::route::route;
use crate::guest::{Failure, Interface, Memory};
use crate::inputs::STRETCH_BYTES;
use crate::model::{Fault, Position, Result};
use crate::results::{Change, Draft, Member};
use crate::wire;

/// Bound the memory of one run of the kernel.
const KEYS_AT_ONCE: usize = 50_000;
const MEMBER_BYTES_AT_ONCE: usize = 32 << 20;
const MEMBERS_PER_READ: usize = 4096;
const MEMBERS_PER_CALL: usize = 512;
/// A thread finds keys for about this long, or this many, before they are written and the fold can be stopped.
const STEP_TIME: Duration = Duration::from_secs(1);
const STEP_BYTES: usize = 8 << 20;
/// What a member takes beside its text.
const ROW_BYTES: usize = size_of::<(&str, Member)>();

/// Publishes the fold of all that the job's sources hold, as of `position`, or nothing.
pub(super) fn run(job: &Job<'_>, draft: &mut Draft<'_>, position: u64) -> Result<End> {
    if let end @ (End::Fault(_) | End::OutOfTime) = regroup(job, draft)? {
        return Ok(end);
    }
    let mut from = String::new();
    loop {
        let keys = draft.dirty_keys(&from, KEYS_AT_ONCE)?;
        let Some(last) = keys.last() else { break };
        if !from.is_empty() && !has_time(job, draft)? {
            return Ok(End::OutOfTime);
        }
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
            if let end @ (End::Fault(_) | End::OutOfTime) = regroup_page(job, draft, &page)? {
                return Ok(end);
            }
            page = source.changes(draft.build(), nth, &format!("{}\0", last.name))?;
            if !page.is_empty() && !has_time(job, draft)? {
                return Ok(End::OutOfTime);
            }
        }
    }
    Ok(End::Done)
}

/// Fails if the fold has to stop for another reason.
fn has_time(job: &Job<'_>, draft: &mut Draft<'_>) -> Result<bool> {
    (job.go_on)(draft.temporary_bytes()?)?;
    Ok(!job.is_out_of_time())
}

fn regroup_page(
    job: &Job<'_>,
    draft: &mut Draft<'_>,
    page: &[(Member, Option<String>)],
) -> Result<End> {
    let present = (0..).zip(page).filter_map(|(mark, (member, state))| {
        state.as_ref().map(|state| input(job, mark, member, state))
    });
    let inputs: Vec<_> = present.collect();
    let shares = inputs.chunks(inputs.len().div_ceil(job.threads).max(MEMBERS_PER_CALL));
    let mut shares: Vec<Vec<_>> =
        shares.map(|share| share.chunks(MEMBERS_PER_CALL).rev().collect()).collect();
    let (mut changed, mut end) = (page.iter().map(|(member, _)| member), End::Done);
    loop {
        let found = job.workers.map(shares.iter_mut().collect(), |calls| keys_of(job, calls))?;
        let mut joined = Vec::new();
        for (nth, keys) in found.into_iter().enumerate() {
            match keys? {
                Ok(keys) => joined.extend(keys.into_iter().map(|(key, mark)| (key, &page[mark].0))),
                Err(fault) => {
                    // The shares before it may yet have an earlier one.
                    end = End::Fault(fault);
                    shares.truncate(nth);
                    break;
                }
            }
        }
        if matches!(end, End::Done) {
            // The first step uses `changed` up, so all members leave their keys before any joins.
            draft.regroup(&mut changed, joined)?;
        }
        shares.retain(|calls| !calls.is_empty());
        if shares.is_empty() {
            return Ok(end);
        }
        if !has_time(job, draft)? {
            return Ok(End::OutOfTime);
        }
    }
}

/// Makes one step's worth of `calls`, from their end, and gives each key of each input with the input's mark.
/// As in the kernel, only an input that fails alone faults.
fn keys_of(
    job: &Job<'_>,
    calls: &mut Vec<&[Input<'_>]>,
) -> Result<Result<Vec<(CompactString, usize)>, Fault>> {
    let (started, mut keys, mut bytes, mut kept) = (Instant::now(), Vec::new(), 0, None);
    while bytes < STEP_BYTES
        && started.elapsed() < STEP_TIME
        && let Some(inputs) = calls.pop()
    {
        let mut find = || {
            let is_alone = inputs.len() == 1;
            let interface = if is_alone { Interface::Plain } else { Interface::Fastest };
            let start = || job.program.start(interface, &Memory::new(job.limits));
            let mut guest = kept.take().filter(|_| !is_alone).map_or_else(start, Ok)?;
            let piece = route(job, guest.as_mut(), inputs, 0, 1)?.remove(0);
            // A row of members holds a key and a result's name.
            let name = inputs.iter().map(|input| input.event.stream.len()).max().unwrap_or(0);
            let more: usize = piece.steps().map(|(key, _)| ROW_BYTES + key.len() + name).sum();
            if more > STEP_BYTES && !is_alone {
                return Err(Failure::guest("these results have too many keys to group together"));
            }
            bytes += more;
            keys.extend(piece.steps().map(|(key, it)| (key.into(), it.mark as usize)));
            kept = (!is_alone).then_some(guest);
            Ok(())
        };
        match (find(), inputs) {
            (Ok(()), _) => {}
            (Err(Failure::Host(error)), _) => return Err(error),
            (Err(Failure::Guest(message)), [input]) => {
                let stream = input.event.stream.into();
                return Ok(Err(Fault { position: Position(0), stream, key: None, message }));
            }
            (Err(Failure::Guest(_)), _) => {
                let (before, after) = inputs.split_at(inputs.len() / 2);
                calls.extend([after, before]);
            }
        }
    }
    Ok(Ok(keys))
}

/// Stages the keys' states, folded from nothing.
fn refold(job: &Job<'_>, draft: &mut Draft<'_>, keys: &[String]) -> Result<End> {
    let blanks = keys.iter().map(|key| Change { key, late: true, ..Change::default() });
    draft.stage(&[blanks.collect()])?;
    let (mut nth, mut after) = (0, None);
    while nth < keys.len() {
        let (mut members, mut bytes) = (Vec::new(), 0);
        while nth < keys.len() && bytes < MEMBER_BYTES_AT_ONCE {
            let mut more = draft.members(&keys[nth], after.take().as_ref(), MEMBERS_PER_READ)?;
            after = more.get(MEMBERS_PER_READ - 1).cloned();
            bytes += more.iter().map(|member| ROW_BYTES + member.name.len()).sum::<usize>();
            members.extend(more.drain(..).map(|member| (keys[nth].as_str(), member)));
            nth += usize::from(after.is_none());
        }
        let feed = MemberFeed { job, members };
        let run = kernel::run(job, &feed, Timing::AsFed, draft, 0, feed.members.len() as u64)?;
        if !matches!(run.end, End::Done) {
            return Ok(run.end);
        }
        if nth < keys.len() && !has_time(job, draft)? {
            return Ok(End::OutOfTime);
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

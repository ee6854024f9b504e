//! Decides which of a fold's outputs are written, and refuses those that cannot be.

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::job::Job;
use crate::guest::{Failure, Written};
use crate::log::{Claim, Handled, Incoming, Version};
use crate::model::link::{SHORT_LINK, is_link};
use crate::model::{Emit, Error, Limit, Output, Result, json, names};
use crate::results::Draft;
use crate::wire::{self, present};

/// What a fold may do to the log.
pub(crate) struct Outlet<'a> {
    /// The version that claims streams. None for a fold that is thrown away.
    pub version: Option<&'a Version>,
    /// The input that emits nothing. None if all of it has been handled.
    pub handled: Option<Handled>,
}

/// An input whose outputs cannot be written.
pub(super) struct Refused {
    pub arrival: u64,
    pub key: String,
    pub message: String,
}

impl Refused {
    fn new(output: &Output, message: String) -> Self {
        Self { arrival: output.arrival, key: output.key.to_string(), message }
    }
}

/// Checks what a guest has written for an event, as far as that needs no look at the log.
pub(super) fn checked(
    job: &Job<'_>,
    written: Written,
    (arrival, event): (u64, &wire::Event<'_>),
    key: &CompactString,
) -> Result<Output, Failure> {
    if let Some(reason) = job.definition.bar_to_outputs() {
        return Err(Failure::guest(reason));
    }
    let (stream, emit) = match written {
        Written::LinkTo(stream) => {
            names::check_stream("the stream name", &stream, job.limits)
                .map_err(|error| Failure::Guest(format!("cannot link: {error}")))?;
            (stream, None)
        }
        Written::Emit(new) => {
            let (stream, kind, data) = (new.stream.as_str(), new.type_.as_str(), new.data.as_str());
            let given = Incoming {
                stream,
                kind,
                data,
                metadata: new.metadata.as_deref(),
                ..Incoming::default()
            };
            let emit = emit(job, given, event.time)
                .map_err(|error| Failure::Guest(format!("cannot emit: {error}")))?;
            (new.stream, Some(emit.into()))
        }
    };
    let via = present(event.via_stream).map(|stream| (stream.into(), event.via_revision).into());
    Ok(Output {
        arrival,
        target: event.position,
        via,
        key: key.clone(),
        stream: stream.into(),
        emit,
    })
}

fn emit(job: &Job<'_>, given: Incoming<'_>, time: i64) -> Result<Emit> {
    if is_link(given.kind) {
        return Err(Error::Input(format!("type {} is a link's; make a link instead", given.kind)));
    }
    for (what, text) in [("data", Some(given.data)), ("metadata", given.metadata)] {
        if let Some(Err(error)) = text.map(json::checked) {
            return Err(Error::Input(format!("the {what} is not JSON: {error}")));
        }
    }
    let checked = given.check(job.limits, Timestamp::UNIX_EPOCH)?;
    let (data, metadata) = (checked.data.into_owned(), checked.metadata.into_owned());
    Ok(Emit { kind: given.kind.into(), time, data, metadata, source: String::new() })
}

pub(super) fn check_bytes(job: &Job<'_>, bytes: usize) -> Result<()> {
    job.limits.check(Limit::MemoryBytes, bytes, "the list of outputs")
}

/// Puts the outputs of whole inputs in order, claims their streams, and leaves those to be written.
pub(super) fn admit(
    job: &Job<'_>,
    draft: &Draft<'_>,
    outputs: &mut Vec<Output>,
) -> Result<Option<Refused>> {
    outputs.sort_by(|a, b| (a.arrival, &a.key).cmp(&(b.arrival, &b.key)));
    if let Some(output) = one_too_many(job, outputs) {
        let error = job.limits.exceeded(Limit::OutputsPerEvent, "the event's list of outputs");
        return Ok(Some(Refused::new(output, error.to_string())));
    }
    // Each lane has checked only its own part of an input's outputs.
    for outputs in outputs.chunk_by(|a, b| a.arrival == b.arrival) {
        if let Err(error) = check_bytes(job, outputs.iter().map(Output::bytes).sum()) {
            return Ok(Some(Refused::new(&outputs[0], error.to_string())));
        }
    }
    if let Some(link) = draft.overfilling(outputs, job.limits.link_row_bytes())? {
        let what = format!("the memory for the latest links into {:?}", link.stream);
        let error = job.limits.exceeded(Limit::MemoryBytes, &what);
        return Ok(Some(Refused::new(link, error.to_string())));
    }
    name_sources(job, outputs)?;
    let is_written = |output: &Output| match (&output.emit, &job.outlet.handled) {
        (None, _) => true,
        (Some(emit), Some(handled)) => !handled.covers(&emit.source, output.arrival),
        (Some(_), None) => false,
    };
    if let Some(version) = job.outlet.version.filter(|_| !outputs.is_empty()) {
        let (mut seen, mut claims, mut firsts) = (HashSet::default(), Vec::new(), Vec::new());
        for output in outputs.iter() {
            let kind = output.emit.as_ref().map_or(SHORT_LINK, |emit| &emit.kind);
            let claim = Claim { stream: &output.stream, kind, is_written: is_written(output) };
            if seen.insert(claim) {
                claims.push(claim);
                firsts.push(output);
            }
        }
        if let Some(refusal) = job.inputs.log().claim(version, &claims)? {
            return Ok(Some(Refused::new(firsts[refusal.index], refusal.reason)));
        }
    }
    outputs.retain(is_written);
    Ok(None)
}

fn one_too_many<'o>(job: &Job<'_>, outputs: &'o [Output]) -> Option<&'o Output> {
    let most = job.limits[Limit::OutputsPerEvent];
    let arrivals = outputs.chunk_by(|a, b| a.arrival == b.arrival);
    arrivals.filter(|outputs| outputs.len() as u64 > most).find_map(|outputs| {
        // An event counts anew for each link that it comes through.
        let mut counts = HashMap::<_, u64>::default();
        outputs.iter().find(|output| {
            let count = counts.entry(&output.via).or_default();
            *count += 1;
            *count > most
        })
    })
}

fn name_sources(job: &Job<'_>, outputs: &mut [Output]) -> Result<()> {
    for Output { via, emit, .. } in outputs {
        if let (Some(via), Some(emit)) = (via, emit)
            && let Some(source) = job.inputs.linker(&via.0)?
        {
            emit.source.clone_from(&source.build.name);
        }
    }
    Ok(())
}

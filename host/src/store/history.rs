//! The inputs that have made a key's state, a page at a time.

use std::time::{Duration, Instant};

use serde::Serialize;
use utoipa::ToSchema;

use super::advance::{Folder, Purpose};
use super::{PAGE_BYTES, Store};
use crate::fold;
use crate::log::owned;
use crate::model::{Event, Json, Link, Position, Result, Revision};
use crate::results::Source;

/// Computed keys are found by running the guest over the log, so a page ends after this long.
const SEARCH_TIME: Duration = Duration::from_secs(2);

#[derive(Serialize, ToSchema)]
pub(crate) struct Input {
    /// The position as of which it is in the state. It is 0 for another projection's result.
    arrival: Position,
    event: Event,
}

#[derive(Default, Serialize, ToSchema)]
pub(crate) struct InputPage {
    inputs: Vec<Input>,
    /// The `before` of the next page, or null at the end. A page can be empty though more follow.
    next: Option<u64>,
}

impl InputPage {
    fn is_full(&self, limit: usize) -> bool {
        let bytes = self.inputs.iter().map(|it| super::pages::size(&it.event));
        self.inputs.len() >= limit || bytes.sum::<usize>() > PAGE_BYTES
    }
}

impl Store {
    /// Up to `limit` inputs that have been folded into the key: events newest first, or results in order.
    pub(crate) fn inputs_of(
        &self,
        name: &str,
        key: &str,
        before: Option<u64>,
        limit: usize,
    ) -> Result<InputPage> {
        self.retrying(|| {
            let (version, deadline) = (self.log.live_version(name)?, Instant::now() + SEARCH_TIME);
            let mut folder =
                Folder::new(self, &self.results, &version, Purpose::Look, Some(deadline))?;
            folder.only_key = Some(key);
            match self.results.source(name)? {
                None => Ok(InputPage::default()),
                Some(own) if folder.reads_results() => members(&folder, &own, key, before, limit),
                Some(own) => events(&folder, own.build.position, key, before, limit),
            }
        })
    }
}

fn events(
    folder: &Folder<'_>,
    folded: Position,
    key: &str,
    before: Option<u64>,
    limit: usize,
) -> Result<InputPage> {
    let sources = folder.stored_sources()?;
    let head = Source::reach(&sources, folded);
    let inputs = folder.inputs(folder.selection(), sources, head)?;
    let (candidates, mut page) = (inputs.candidates(1)?, InputPage::default());
    let before = before.unwrap_or(u64::MAX).min(head.0 + 1);
    let arrivals = folder.with_job(&inputs, false, &|_| {}, |job| {
        fold::arrivals(job, &candidates, key, before, limit)
    })?;
    for (arrival, nth) in arrivals.found {
        if page.is_full(limit) {
            return Ok(InputPage { next: Some(arrival + 1), ..page });
        }
        let (stretch, mut all) = (inputs.fetch(&candidates, arrival..=arrival, 1)?, Vec::new());
        inputs.open(&stretch, |_, event| all.push(event))?;
        // It may have been deleted meanwhile.
        if let Some(event) = all.get(nth) {
            let link = (!event.via_stream.is_empty()).then(|| Link {
                stream: event.via_stream.into(),
                revision: Revision(event.via_revision),
            });
            let event = Event { link, ..owned(event)? };
            page.inputs.push(Input { arrival: Position(arrival), event });
        }
    }
    let has_more = candidates.up_to(arrivals.reached.saturating_sub(1)).is_some();
    Ok(InputPage { next: has_more.then_some(arrivals.reached), ..page })
}

/// Members have no positions, so the cursor counts those that have been given.
fn members(
    folder: &Folder<'_>,
    own: &Source,
    key: &str,
    given: Option<u64>,
    limit: usize,
) -> Result<InputPage> {
    let (mut page, given) = (InputPage::default(), given.unwrap_or(0));
    let members = own.members(key, given, limit + 1)?;
    for ((source, member), nth) in members.iter().zip(given..) {
        if page.is_full(limit) {
            return Ok(InputPage { next: Some(nth), ..page });
        }
        let Some(kind) = folder.definition.from.results.get(*source) else { continue };
        if let Some(data) = own.state_of(kind, member)? {
            page.inputs.push(Input { arrival: Position(0), event: as_event(kind, member, data)? });
        }
    }
    Ok(InputPage { next: (members.len() > limit).then_some(given + members.len() as u64), ..page })
}

fn as_event(kind: &str, stream: &str, data: Json) -> Result<Event> {
    owned(&crate::wire::Event { stream, kind, data: data.as_str(), ..Default::default() })
}

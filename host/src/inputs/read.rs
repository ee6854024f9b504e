//! Reads events for people and programs, holding no transaction on the log between two of them.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Inputs, Linking, segment_end};
use crate::log::{self, Candidates, Cursor, Early, Log, parse_line, stream_index};
use crate::model::link::{self, SHORT_LINK, is_link};
use crate::model::names::category;
use crate::model::segment::SEGMENT_POSITIONS;
use crate::model::{Chunk, Error, Event, Freshness, Link, Position, Result, Revision, Selection};
use crate::results::Source;
use crate::wire::{self, present};

/// How many positions a read of the log fetches at once.
const STEP: u64 = 128;

/// Which events to read. The default is the whole log, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Read {
    /// Only this stream.
    pub stream: Option<String>,
    /// Only streams of this category.
    pub category: Option<String>,
    /// Only events of this type.
    pub kind: Option<String>,
    /// Where to start, inclusive: a revision if a stream is named, otherwise a position.
    pub from: Option<u64>,
    /// Newest first.
    pub backwards: bool,
    /// Give links as they are, and not the events that they lead to.
    pub raw: bool,
    /// Only what has arrived since an earlier read's [`Events::head`], in order of arrival. That includes
    /// links that were waiting for their target then.
    pub after: Option<Position>,
    /// Whether to wait for the projections that may emit or link into what is read. As of an earlier
    /// position, the read ends there and waits for nothing.
    pub freshness: Freshness,
}

impl Read {
    pub(crate) fn selection(&self) -> Result<Selection> {
        let mut selection = Selection {
            categories: self.category.iter().cloned().collect(),
            types: self.kind.iter().cloned().collect(),
            ..Selection::default()
        };
        selection.check()?;
        if let Some(stream) = &self.stream {
            selection.categories.clear();
            selection.streams.insert(stream.clone());
        }
        Ok(selection)
    }
}

/// The events of a [`Read`], as far as the log went when it began.
pub struct Events<'a> {
    inputs: Inputs<'a>,
    walk: Walk,
    /// The next revision or position to fetch.
    next: Option<u64>,
    fetched: VecDeque<Fetched>,
    resume_from: u64,
    backwards: bool,
    explain: Box<dyn Fn(Error) -> Error + Send + Sync + 'a>,
}

/// The links to an event share it until it is given out, since there can be thousands.
struct Fetched {
    /// Its revision or position.
    place: u64,
    event: Arc<Event>,
    link: Option<Link>,
}

enum Walk {
    Stream(Box<StreamWalk>),
    Log { candidates: Candidates, first_revision: u64 },
}

struct StreamWalk {
    name: String,
    chunk: Chunk,
    /// The stream holds a projection's links, so the chunk holds their targets.
    is_derived: bool,
    cursors: [Cursor; 2],
}

impl<'a> Events<'a> {
    /// `sources` are the projections that link into the selection.
    pub(crate) fn new(log: &'a Log, read: &Read, sources: Arc<[Source]>) -> Result<Self> {
        let head = match read.freshness {
            Freshness::At(position, _) => position.min(log.head()?),
            _ => log.head()?,
        };
        let head = Source::reach(&sources, head).0;
        let linking = match read.after {
            _ if read.raw => Linking::Raw,
            Some(_) => Linking::Followed(Early::AtItsTarget),
            None => Linking::Followed(Early::InItsPlace),
        };
        let inputs = Inputs::new(log, None, read.selection()?, linking, sources, head)?;
        let mut from = read.from.unwrap_or(if read.backwards { u64::MAX } else { 0 });
        let walk = match (&read.stream, read.after) {
            (_, Some(_)) if read.backwards => {
                return Err(Error::input("a read cannot both follow and go backwards"));
            }
            (Some(name), None) => {
                let is_derived = inputs.linker(name)?.is_some();
                if !is_derived && !stream_index::has_events(&*log.connection()?, name)? {
                    return Err(Error::NotFound(format!("there is no stream {name:?}")));
                }
                let (name, chunk, cursors) = (name.clone(), Chunk::default(), Default::default());
                Walk::Stream(StreamWalk { name, chunk, is_derived, cursors }.into())
            }
            (stream, after) => {
                let revision = if stream.is_some() { std::mem::take(&mut from) } else { 0 };
                // A repair renumbers a projection's links, so a new one can have an old revision.
                let first_revision = if inputs.sources.is_empty() { revision } else { 0 };
                from = from.max(after.map_or(0, |after| after.0.saturating_add(1)));
                let candidates = inputs.candidates(if read.backwards { 1 } else { from.max(1) })?;
                Walk::Log { candidates, first_revision }
            }
        };
        let can_match = (read.stream.as_deref().zip(read.category.as_deref()))
            .is_none_or(|(stream, wanted)| category(stream) == wanted);
        Ok(Self {
            inputs,
            walk,
            next: can_match.then_some(from),
            fetched: VecDeque::new(),
            resume_from: from,
            backwards: read.backwards,
            explain: Box::new(|error| error),
        })
    }

    /// Has every error go through `explain`.
    #[must_use]
    pub(crate) fn explaining(self, explain: impl Fn(Error) -> Error + Send + Sync + 'a) -> Self {
        Self { explain: Box::new(explain), ..self }
    }

    /// How far the log went when the read began.
    pub fn head(&self) -> Position {
        Position(self.inputs.head)
    }

    /// The [`Read::from`] with which a later forward read carries on, with no gap or repeat.
    ///
    /// A link that is still waiting for its target is passed over; [`Read::after`] finds those. A
    /// projection's links share their input's position, so a read of their category that stops among
    /// those of one position gives all of them again.
    pub fn resume_from(&self) -> u64 {
        match (self.fetched.front(), &self.walk, self.next) {
            (Some(next), ..) => next.place,
            (None, Walk::Log { .. }, None) => self.resume_from.max(self.inputs.head + 1),
            _ => self.resume_from,
        }
    }

    /// Fetches from `next` on, and returns the last revision or position that it has looked at.
    fn fetch(&mut self, next: u64) -> Result<Option<u64>> {
        let (inputs, backwards) = (&self.inputs, self.backwards);
        let (candidates, first_revision) = match &mut self.walk {
            Walk::Log { candidates, first_revision } => (&*candidates, *first_revision),
            Walk::Stream(walk) => {
                let Some((revision, position)) = walk.seek(inputs, next, backwards)? else {
                    return Ok(None);
                };
                if position > inputs.head {
                    return Ok(backwards.then_some(revision));
                }
                if let Some(event) = walk.event(inputs, revision, position)? {
                    add(&mut self.fetched, inputs, revision, &event)?;
                }
                return Ok(Some(revision));
            }
        };
        let marks = match backwards {
            true => candidates.up_to(next).map(|last| last.saturating_sub(STEP - 1).max(1)..=last),
            false => candidates.onward(next).map(|stretch| *stretch.start()..=inputs.head),
        };
        let Some((first, last)) = marks.map(std::ops::RangeInclusive::into_inner) else {
            return Ok(None);
        };
        let mut reached = first - 1;
        while reached < first || (backwards && reached < last) {
            let (stretch, mut found) =
                (inputs.fetch(candidates, reached + 1..=last, STEP)?, Vec::new());
            inputs.open(&stretch, |mark, event| found.push((mark, event)))?;
            for (mark, event) in found {
                let revision =
                    if event.via_stream.is_empty() { event.revision } else { event.via_revision };
                if revision >= first_revision {
                    add(&mut self.fetched, inputs, mark, &event)?;
                }
            }
            reached = *stretch.marks.end();
        }
        if backwards {
            self.fetched.make_contiguous().reverse();
        }
        Ok(Some(if backwards { first } else { reached }))
    }

    /// Has a read of a projection's link stream go by arrival, since revisions there change. It starts at
    /// `position`, or a little way before its first revision. False for any other read.
    pub(crate) fn go_by_arrival(&mut self, position: Option<u64>) -> Result<bool> {
        let (Walk::Stream(walk), Some(revision)) = (&self.walk, self.next) else {
            return Ok(false);
        };
        let Some(source) = self.inputs.linker(&walk.name)? else { return Ok(false) };
        let first =
            source.links(|links| links.segment_of(&walk.name, revision))? * SEGMENT_POSITIONS;
        let start = position.unwrap_or(if self.backwards { segment_end(first) } else { first });
        let candidates = self.inputs.candidates(if self.backwards { 1 } else { start.max(1) })?;
        (self.walk, self.next) = (Walk::Log { candidates, first_revision: 0 }, Some(start));
        Ok(true)
    }

    /// The revision or position to look at next, unless the read is at its end.
    pub(crate) fn unread(&self) -> Option<u64> {
        self.next
    }

    /// The next event with its revision or position, if it is found within the `steps` that are left.
    pub(crate) fn next_within(&mut self, steps: &mut usize) -> Result<Option<(u64, Event)>> {
        while self.fetched.is_empty()
            && *steps > 0
            && let Some(next) = self.next.take()
            && let Some(place) = self.fetch(next).map_err(&self.explain)?
        {
            self.next = if self.backwards { place.checked_sub(1) } else { place.checked_add(1) };
            self.resume_from = place + 1;
            *steps = steps.saturating_sub(if let Walk::Log { .. } = self.walk {
                STEP as usize / 8
            } else {
                1
            });
        }
        let Some(Fetched { place, event, link }) = self.fetched.pop_front() else {
            return Ok(None);
        };
        let event = Arc::unwrap_or_clone(event);
        Ok(Some((
            place,
            match link {
                // A projection's link is stored as no event, so a raw one is made up.
                Some(Link { stream, revision }) if self.inputs.linking == Linking::Raw => {
                    let (kind, data) =
                        (SHORT_LINK.into(), link::short_data(&event.stream, event.revision).into());
                    Event { stream, revision, kind, data, id: None, metadata: None, ..event }
                }
                link => Event { link, ..event },
            },
        )))
    }
}

/// Adds the event, if it is of a type that is read.
fn add(
    fetched: &mut VecDeque<Fetched>,
    inputs: &Inputs<'_>,
    place: u64,
    event: &wire::Event<'_>,
) -> Result<()> {
    let link = present(event.via_stream)
        .map(|stream| Link { stream: stream.into(), revision: Revision(event.via_revision) });
    let is_raw_link = link.is_some() && inputs.linking == Linking::Raw;
    if inputs.selection.has_type(if is_raw_link { SHORT_LINK } else { event.kind }) {
        let event = match fetched.back().filter(|last| last.event.position.0 == event.position) {
            Some(last) => last.event.clone(),
            None => log::owned(event)?.into(),
        };
        fetched.push_back(Fetched { place, event, link });
    }
    Ok(())
}

impl StreamWalk {
    /// The nearest revision from `next` on, with its position.
    fn seek(
        &mut self,
        inputs: &Inputs<'_>,
        next: u64,
        backwards: bool,
    ) -> Result<Option<(u64, u64)>> {
        if !(self.chunk.first_revision..self.chunk.next_revision()).contains(&next) {
            let connection = inputs.log.connection()?;
            let found = match inputs.linker(&self.name)? {
                Some(source) => source.links(|links| links.up_to(&self.name, next))?,
                None if backwards => stream_index::up_to(&connection, &self.name, next)?,
                None => stream_index::onward(&connection, &self.name, next)?,
            };
            self.chunk =
                found.filter(|it| backwards || next < it.next_revision()).unwrap_or_default();
        }
        let Chunk { first_revision, positions } = &self.chunk;
        let Some(last) = positions.len().checked_sub(1) else { return Ok(None) };
        let index = next.saturating_sub(*first_revision).min(last as u64);
        Ok(Some((first_revision + index, positions[index as usize])))
    }

    fn event(
        &mut self,
        inputs: &Inputs<'_>,
        revision: u64,
        position: u64,
    ) -> Result<Option<wire::Event<'_>>> {
        let ([own, targets], connection) = (&mut self.cursors, inputs.log.connection()?);
        let through =
            |event| wire::Event { via_stream: &self.name, via_revision: revision, ..event };
        let event = match parse_line(position, own.line(&connection, position)?)? {
            Some(event) if self.is_derived => Some(through(event)),
            Some(event) if is_link(event.kind) && inputs.linking != Linking::Raw => {
                match log::target_of(&connection, position, inputs.head)? {
                    Some(target) => {
                        parse_line(target, targets.line(&connection, target)?)?.map(through)
                    }
                    None => None,
                }
            }
            event => event,
        };
        Ok(event)
    }
}

impl Iterator for Events<'_> {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_within(&mut { usize::MAX }).map(|next| next.map(|(_, event)| event)).transpose()
    }
}

//! What arrives at each position of the log, for folds and reads alike.
//!
//! A position brings one event, any number of times: as itself, then through stored links in log order,
//! then through projections' links by projection, stream and revision.

mod picks;
mod read;

use std::ops::RangeInclusive;
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;

pub(crate) use self::picks::Picks;
pub use self::read::{Events, Read};
use crate::log::{self, Block, Candidates, Early, Log};
use crate::model::link::is_link;
use crate::model::segment::{Buckets, SEGMENT_POSITIONS};
use crate::model::{Result, Selection, Via};
use crate::results::Source;
use crate::wire;

/// A stretch ends once it holds this much, so that large events make short batches.
pub(crate) const STRETCH_BYTES: usize = 256 << 10;
/// Bounds the search for linked events to load ahead.
const SEGMENTS_AHEAD: usize = 64;

/// What becomes of link events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Linking {
    Ignored,
    /// They are delivered as they are stored.
    Raw,
    Followed(Early),
}

/// One reader's view of the log as far as `head`.
pub(crate) struct Inputs<'a> {
    log: &'a Log,
    /// The projection whose emitted events are left out.
    reader: Option<&'a str>,
    selection: Selection,
    linking: Linking,
    has_links: bool,
    /// The projections whose links or results are read.
    pub sources: Arc<[Source]>,
    head: u64,
    ahead: Mutex<Ahead>,
}

/// The linked events that arrive at `marks`. They are loaded many at a time, ahead of the stretches.
#[derive(Default)]
struct Ahead {
    marks: Option<RangeInclusive<u64>>,
    picks: Picks,
}

/// All that arrives at consecutive positions.
pub(crate) struct Stretch {
    pub marks: RangeInclusive<u64>,
    pub bytes: usize,
    blocks: Vec<(Block, RangeInclusive<u64>)>,
    linked: Picks,
}

fn segment_end(position: u64) -> u64 {
    position - position % SEGMENT_POSITIONS + SEGMENT_POSITIONS - 1
}

impl Stretch {
    /// How many positions have been fetched.
    pub fn positions(&self) -> usize {
        self.blocks.iter().map(|(_, positions)| positions.size_hint().0).sum()
    }
}

impl<'a> Inputs<'a> {
    pub fn new(
        log: &'a Log,
        reader: Option<&'a str>,
        selection: Selection,
        linking: Linking,
        sources: Arc<[Source]>,
        head: u64,
    ) -> Result<Self> {
        let has_links = matches!(linking, Linking::Followed(_)) && log.has_links()?;
        Ok(Self {
            log,
            reader,
            selection,
            linking,
            has_links,
            sources,
            head,
            ahead: Mutex::default(),
        })
    }

    pub fn log(&self) -> &'a Log {
        self.log
    }

    /// Where, from `first` on, anything can arrive.
    pub fn candidates(&self, first: u64) -> Result<Candidates> {
        let (within, mut linked) = (first..=self.head, Buckets::default());
        if within.is_empty() {
            return Ok(Candidates::default());
        }
        for source in self.sources.iter() {
            source.links(|links| links.mark(&self.selection, &within, &mut linked))?;
        }
        let candidates =
            self.log.candidates(&self.selection, self.has_links, linked, within.clone())?;
        let Some(reader) = self.reader else { return Ok(candidates) };
        Ok(candidates.without(&log::emitted_by(&*self.log.connection()?, reader, &within)?))
    }

    /// Fetches from the start of `marks`: at most `count` candidates, and at least one position.
    pub fn fetch(
        &self,
        candidates: &Candidates,
        marks: RangeInclusive<u64>,
        mut count: u64,
    ) -> Result<Stretch> {
        let (first, mut last) = marks.into_inner();
        self.log.snapshot(|connection| {
            let mut ahead = self.ahead.lock();
            if self.has_vias() {
                last =
                    last.min(self.look_ahead(connection, &mut ahead, candidates, first..=last)?);
            }
            let (mut next, mut bytes, mut blocks, mut linked) =
                (first, 0, Vec::new(), Picks::default());
            while next <= last && count > 0 && bytes + linked.bytes() < STRETCH_BYTES {
                let Some(stretch) = candidates.onward(next).filter(|it| *it.start() <= last) else {
                    next = last + 1;
                    break;
                };
                let start = *stretch.start();
                let block = Block::holding(connection, start)?;
                let mut end = block.last().min(*stretch.end()).min(last).min(start + count - 1);
                let mut index = ahead.picks.find(start);
                while let Some(mark) = ahead.picks.mark(index).filter(|&mark| mark <= end) {
                    linked.copy(&ahead.picks, index);
                    end = if linked.bytes() < STRETCH_BYTES { end } else { mark };
                    index += 1;
                }
                (next, count, bytes) = (end + 1, count - (end + 1 - start), bytes + block.bytes());
                blocks.push((block, start..=end));
            }
            Ok(Stretch { marks: first..=next - 1, bytes: bytes + linked.bytes(), blocks, linked })
        })
    }

    /// Has `ahead` cover the start of `marks`, and returns the last mark that it covers.
    fn look_ahead(
        &self,
        connection: &Connection,
        ahead: &mut Ahead,
        candidates: &Candidates,
        marks: RangeInclusive<u64>,
    ) -> Result<u64> {
        let (first, last) = marks.into_inner();
        ahead.marks.take_if(|covered| !covered.contains(&first));
        if let Some(covered) = &ahead.marks {
            return Ok(*covered.end());
        }
        let (count, mut reached) = (ahead.picks.start_over(), first - 1);
        for _ in 0..SEGMENTS_AHEAD {
            let start = candidates.onward(reached + 1).map_or(u64::MAX, |it| *it.start());
            if start > last || ahead.picks.len() >= count {
                reached = last.min(start - 1);
                break;
            }
            reached = last.min(segment_end(start));
            for vias in self.vias(connection, &(start..=reached))?.chunk_by(|a, b| a.mark == b.mark)
            {
                ahead.picks.add(vias[0].mark, vias);
            }
        }
        let wanted = ahead.picks.len();
        ahead.picks.load(connection)?;
        if ahead.picks.len() < wanted {
            reached = ahead.picks.mark(ahead.picks.len() - 1).unwrap_or(reached);
        }
        ahead.marks = Some(first..=reached);
        Ok(reached)
    }

    /// Calls `each` for what a stretch delivers, in order, with the position at which it arrives.
    #[inline]
    pub fn open<'s>(
        &self,
        stretch: &'s Stretch,
        mut each: impl FnMut(u64, wire::Event<'s>),
    ) -> Result<()> {
        let mut linked = Vec::new();
        for index in 0..stretch.linked.len() {
            self.open_links(&stretch.linked, index, |mark, event| linked.push((mark, event)))?;
        }
        let mut linked = linked.into_iter().peekable();
        for (block, positions) in &stretch.blocks {
            block.events(positions, |event| {
                while let Some((mark, event)) = linked.next_if(|(mark, _)| *mark < event.position) {
                    each(mark, event);
                }
                if self.takes(&event) {
                    each(event.position, event);
                }
            })?;
        }
        linked.for_each(|(mark, event)| each(mark, event));
        Ok(())
    }

    /// Fills empty `picks` with what arrives at `marks`: the first of them, and as many more as fit.
    pub fn pick(&self, marks: &[u64], picks: &mut Picks) -> Result<()> {
        self.log.snapshot(|connection| {
            let mut sorted = if self.has_vias() { marks.to_vec() } else { Vec::new() };
            sorted.sort_unstable();
            let mut vias = Vec::new();
            for marks in sorted.chunk_by(|&a, &b| b <= segment_end(a)) {
                let found = self.vias(connection, &(marks[0]..=marks[marks.len() - 1]))?;
                vias.extend(found.into_iter().filter(|via| marks.binary_search(&via.mark).is_ok()));
            }
            for &mark in marks {
                let onward = &vias[vias.partition_point(|via| via.mark < mark)..];
                picks.add(mark, &onward[..onward.partition_point(|via| via.mark == mark)]);
            }
            picks.load(connection)
        })
    }

    /// As [`Self::open`], for one pick.
    pub fn open_pick<'p>(
        &self,
        picks: &'p Picks,
        index: usize,
        mut each: impl FnMut(u64, wire::Event<'p>),
    ) -> Result<()> {
        if let (mark, Some(event), vias) = picks.get(index)? {
            if event.position == mark && self.takes(&event) {
                each(mark, event);
            }
            self.through(event, vias, each);
        }
        Ok(())
    }

    fn open_links<'p>(
        &self,
        picks: &'p Picks,
        index: usize,
        each: impl FnMut(u64, wire::Event<'p>),
    ) -> Result<()> {
        if let (_, Some(event), vias) = picks.get(index)? {
            self.through(event, vias, each);
        }
        Ok(())
    }

    fn through<'e>(
        &self,
        event: wire::Event<'e>,
        vias: &'e [Via],
        mut each: impl FnMut(u64, wire::Event<'e>),
    ) {
        if self.linking == Linking::Raw || self.selection.has_type(event.kind) {
            for via in vias {
                each(
                    via.mark,
                    wire::Event { via_stream: &via.stream, via_revision: via.revision, ..event },
                );
            }
        }
    }

    /// Whether the event is delivered as itself.
    #[inline]
    fn takes(&self, event: &wire::Event<'_>) -> bool {
        self.selection.matches(event.stream, event.kind)
            && (self.linking == Linking::Raw || !is_link(event.kind))
    }

    /// Whether anything can arrive through a link.
    pub fn has_vias(&self) -> bool {
        self.has_links || (self.linking != Linking::Ignored && !self.sources.is_empty())
    }

    /// The links that arrive at `marks`, which lie in one segment, in order.
    fn vias(&self, connection: &Connection, marks: &RangeInclusive<u64>) -> Result<Vec<Via>> {
        let mut vias = Vec::new();
        if let (true, Linking::Followed(early)) = (self.has_links, self.linking) {
            log::stored_vias(connection, &self.selection, early, marks, self.head, &mut vias)?;
        }
        for source in self.sources.iter() {
            source.links(|links| links.vias(&self.selection, marks, &mut vias))?;
        }
        if let Some(reader) = self.reader
            && let Some(last) = vias.iter().map(|via| via.target).max()
            && let Some(first) = vias.iter().map(|via| via.target).min()
        {
            let own = log::emitted_by(connection, reader, &(first..=last))?;
            let next_own = |target| own.get(own.partition_point(|it| *it.end() < target));
            vias.retain(|via| !next_own(via.target).is_some_and(|own| own.contains(&via.target)));
        }
        vias.sort_by_key(|via| via.mark);
        Ok(vias)
    }

    /// The projection whose links the stream holds, if it is one of the sources.
    pub fn linker(&self, stream: &str) -> Result<Option<&Source>> {
        for source in self.sources.iter() {
            if source.links(|links| links.has_stream(stream))? {
                return Ok(Some(source));
            }
        }
        Ok(None)
    }
}

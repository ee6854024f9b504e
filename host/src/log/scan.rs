//! Narrows a selection to the stretches of the log that can hold its events.

use std::ops::RangeInclusive;

use rusqlite::Connection;

use super::tag_index::{self, Tag};
use super::{Log, links, stream_index};
use crate::model::link::{LONG_LINK, SHORT_LINK};
use crate::model::segment::{BUCKET_POSITIONS, Buckets, SEGMENT_POSITIONS, bucket};
use crate::model::{Result, Selection};

fn mark(buckets: &mut Buckets, position: u64) {
    *buckets.entry(position / SEGMENT_POSITIONS).or_default() |= bucket(position);
}

/// Ascending stretches of positions. Their events still have to be matched one by one.
#[derive(Debug, Default)]
pub(crate) struct Candidates(Vec<RangeInclusive<u64>>);

impl Candidates {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first stretch from `position` on.
    pub fn onward(&self, position: u64) -> Option<RangeInclusive<u64>> {
        let stretch = self.0.get(self.0.partition_point(|stretch| *stretch.end() < position))?;
        Some(position.max(*stretch.start())..=*stretch.end())
    }

    /// The last candidate at or before `position`.
    pub fn up_to(&self, position: u64) -> Option<u64> {
        let before = &self.0[..self.0.partition_point(|stretch| *stretch.start() <= position)];
        before.last().map(|stretch| position.min(*stretch.end()))
    }

    /// Leaves out ascending stretches.
    #[must_use]
    pub fn without(self, unwanted: &[RangeInclusive<u64>]) -> Self {
        let mut left = Self::default();
        for stretch in self.0 {
            let (mut first, last) = stretch.into_inner();
            let from = unwanted.partition_point(|gap| *gap.end() < first);
            for gap in unwanted[from..].iter().take_while(|gap| *gap.start() <= last) {
                left.add(first, gap.start() - 1);
                first = gap.end() + 1;
            }
            left.add(first, last);
        }
        left
    }

    fn add(&mut self, first: u64, last: u64) {
        match self.0.last_mut() {
            _ if first > last => {}
            Some(stretch) if stretch.end() + 1 == first => *stretch = *stretch.start()..=last,
            _ => self.0.push(first..=last),
        }
    }
}

impl Log {
    pub fn has_links(&self) -> Result<bool> {
        links::exist(&*self.database.connection()?)
    }

    /// Where the selected events and stored links can be, together with the buckets in `more`.
    pub fn candidates(
        &self,
        selection: &Selection,
        takes_links: bool,
        mut more: Buckets,
        within: RangeInclusive<u64>,
    ) -> Result<Candidates> {
        let (first, last) = within.clone().into_inner();
        let mut candidates = Candidates::default();
        if !selection.names_sources() && selection.types.is_empty() {
            candidates.add(first, last);
            return Ok(candidates);
        }
        self.database.read(|connection| {
            let of_streams = stream_buckets(connection, selection, first)?;
            let categories: Vec<_> = selection.categories.iter().map(String::as_str).collect();
            let mut types: Vec<_> = selection.types.iter().map(String::as_str).collect();
            if takes_links && links::exist(connection)? {
                types.extend([SHORT_LINK, LONG_LINK]);
                links::early_arrivals(connection, selection, &within, |at| mark(&mut more, at))?;
            }
            for segment in first / SEGMENT_POSITIONS..=last / SEGMENT_POSITIONS {
                let tagged = |tag, names: &[&str]| {
                    tag_index::buckets(connection, segment, tag, names.iter().copied())
                };
                let mut buckets = u64::MAX;
                if selection.names_sources() {
                    buckets = tagged(Tag::Category, &categories)?
                        | of_streams.get(&segment).unwrap_or(&0);
                }
                if buckets != 0 && !selection.types.is_empty() {
                    buckets &= tagged(Tag::Type, &types)?;
                }
                buckets |= more.get(&segment).unwrap_or(&0);
                while buckets != 0 {
                    let start = segment * SEGMENT_POSITIONS
                        + u64::from(buckets.trailing_zeros()) * BUCKET_POSITIONS;
                    candidates.add(first.max(start), last.min(start + BUCKET_POSITIONS - 1));
                    buckets &= buckets - 1;
                }
            }
            Ok(candidates)
        })
    }
}

/// By segment, the buckets from `first` on that hold the selection's streams.
fn stream_buckets(connection: &Connection, selection: &Selection, first: u64) -> Result<Buckets> {
    let mut buckets = Buckets::default();
    for stream in &selection.streams {
        // From the end, so that following a long stream reads only its new part.
        let mut revision = Some(u64::MAX);
        while let Some(last) = revision
            && let Some(chunk) = stream_index::up_to(connection, stream, last)?
        {
            for &position in chunk.positions.iter().filter(|&&position| position >= first) {
                mark(&mut buckets, position);
            }
            let more = chunk.positions.first().is_some_and(|&position| position > first);
            revision = chunk.first_revision.checked_sub(1).filter(|_| more);
        }
    }
    Ok(buckets)
}

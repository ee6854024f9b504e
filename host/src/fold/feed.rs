//! Where inputs come from. A feed numbers them with ascending marks, and may skip numbers.

use std::ops::RangeInclusive;

use foldhost_wire as wire;

use super::job::Job;
use crate::log::{Block, Candidates};
use crate::model::Result;

/// A parcel ends once it holds this much, so that large events make short batches.
pub(super) const PARCEL_BYTES: usize = 256 << 10;

pub(super) struct Input<'a> {
    pub mark: u64,
    pub event: wire::Event<'a>,
    /// The one key to fold it into, if the feed knows it.
    pub key: Option<&'a str>,
}

/// Inputs as they came from storage. They are fetched in turn, and opened in parallel.
pub(super) struct Parcel<T> {
    /// Every input with a mark in this range is here.
    pub marks: RangeInclusive<u64>,
    pub bytes: usize,
    pub content: T,
}

pub(super) trait Feed: Sync {
    type Content;

    /// Fetches from the start of `marks`: at most `count` inputs, and at least one mark.
    fn fetch(&self, marks: RangeInclusive<u64>, count: u64) -> Result<Parcel<Self::Content>>;

    fn open<'a>(&'a self, parcel: &'a Parcel<Self::Content>) -> Result<Vec<Input<'a>>>;

    /// Tells whoever watches that the fold has reached `mark`.
    fn report(&self, _mark: u64) {}
}

/// A projection's events in log order. The marks are positions.
pub(super) struct LogFeed<'a> {
    pub job: &'a Job<'a>,
    pub candidates: &'a Candidates,
}

impl Feed for LogFeed<'_> {
    type Content = Vec<(Block, RangeInclusive<u64>)>;

    fn fetch(&self, marks: RangeInclusive<u64>, mut count: u64) -> Result<Parcel<Self::Content>> {
        let (first, last) = marks.into_inner();
        self.job.log.snapshot(|connection| {
            let (mut next, mut bytes, mut content) = (first, 0, Vec::new());
            while next <= last && count > 0 && bytes < PARCEL_BYTES {
                let Some(stretch) = self.candidates.onward(next).filter(|it| *it.start() <= last)
                else {
                    next = last + 1;
                    break;
                };
                let start = *stretch.start();
                let block = Block::holding(connection, start)?;
                let end = block.last().min(*stretch.end()).min(last).min(start + count - 1);
                (next, count, bytes) = (end + 1, count - (end + 1 - start), bytes + block.bytes());
                content.push((block, start..=end));
            }
            Ok(Parcel { marks: first..=next - 1, bytes, content })
        })
    }

    fn open<'a>(&'a self, parcel: &'a Parcel<Self::Content>) -> Result<Vec<Input<'a>>> {
        let most = parcel.content.iter().map(|(_, positions)| positions.size_hint().0).sum();
        let mut inputs = Vec::with_capacity(most);
        for (block, positions) in &parcel.content {
            block.events(positions, |event| {
                if self.job.definition.from.matches(event.stream, event.kind)
                    && !self.job.skips.contains(&event.position)
                {
                    inputs.push(Input { mark: event.position, event, key: None });
                }
            })?;
        }
        Ok(inputs)
    }

    fn report(&self, mark: u64) {
        (self.job.progress)(mark);
    }
}

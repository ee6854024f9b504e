//! Where inputs come from. A feed numbers them with ascending marks, and may skip numbers.

use std::ops::RangeInclusive;

use super::job::Job;
use crate::inputs::Stretch;
use crate::log::Candidates;
use crate::model::Result;
use crate::wire;

/// The inputs of one mark are one event, which may come through several links.
pub(super) struct Input<'a> {
    pub mark: u64,
    /// The position at which it arrived.
    pub arrival: u64,
    pub event: wire::Event<'a>,
    /// The only key to fold it into. Some input of this mark is known to have that key.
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

    /// Fetches from the start of `marks`: the inputs of at most `count` marks, and at least one mark.
    fn fetch(&self, marks: RangeInclusive<u64>, count: u64) -> Result<Parcel<Self::Content>>;

    fn open<'a>(&'a self, parcel: &'a Parcel<Self::Content>) -> Result<Vec<Input<'a>>>;

    /// Tells whoever watches that the fold has reached `mark`.
    fn report(&self, _mark: u64) {}
}

/// A projection's events as they arrive. The marks are positions.
pub(super) struct LogFeed<'a> {
    pub job: &'a Job<'a>,
    pub candidates: &'a Candidates,
}

impl Feed for LogFeed<'_> {
    type Content = Stretch;

    fn fetch(&self, marks: RangeInclusive<u64>, count: u64) -> Result<Parcel<Stretch>> {
        let stretch = self.job.inputs.fetch(self.candidates, marks, count)?;
        Ok(Parcel { marks: stretch.marks.clone(), bytes: stretch.bytes, content: stretch })
    }

    fn open<'a>(&'a self, parcel: &'a Parcel<Stretch>) -> Result<Vec<Input<'a>>> {
        let mut inputs = Vec::with_capacity(parcel.content.positions());
        self.job.inputs.open(&parcel.content, |mark, event| {
            if !self.job.skips.contains(&mark) {
                inputs.push(Input { mark, arrival: mark, event, key: None });
            }
        })?;
        Ok(inputs)
    }

    fn report(&self, mark: u64) {
        (self.job.progress)(mark);
    }
}

//! All the inputs of some keys, in time order. The marks count them from 1.

use std::ops::RangeInclusive;

use parking_lot::Mutex;

use super::feed::{Feed, Input, Parcel};
use crate::inputs::{Inputs, Picks, STRETCH_BYTES};
use crate::model::Result;
use crate::results::Stamp;

pub(super) struct RefoldFeed<'a> {
    inputs: &'a Inputs<'a>,
    keys: Vec<String>,
    /// Each arrival, with the index of its key.
    stamps: Vec<(Stamp, u32)>,
    window: Mutex<Window>,
}

/// The events of many consecutive marks.
#[derive(Default)]
struct Window {
    /// The index of its first stamp.
    first: usize,
    picks: Picks,
}

impl<'a> RefoldFeed<'a> {
    pub fn new(inputs: &'a Inputs<'a>, keys: Vec<String>, mut stamps: Vec<(Stamp, u32)>) -> Self {
        stamps.sort_unstable();
        stamps.dedup();
        Self { inputs, keys, stamps, window: Mutex::default() }
    }

    pub fn last_mark(&self) -> u64 {
        self.stamps.len() as u64
    }

    /// Moves the window on if it lacks the stamp with this index, and returns that one's place.
    fn place(&self, window: &mut Window, index: usize) -> Result<usize> {
        if !(window.first..window.first + window.picks.len()).contains(&index) {
            let stamps = self.stamps[index..].iter().take(window.picks.start_over());
            let arrivals: Vec<_> = stamps.map(|((_, arrival), _)| *arrival).collect();
            self.inputs.pick(&arrivals, &mut window.picks)?;
            window.first = index;
        }
        Ok(index - window.first)
    }
}

impl Feed for RefoldFeed<'_> {
    /// A pick for each mark.
    type Content = Picks;

    fn fetch(&self, marks: RangeInclusive<u64>, count: u64) -> Result<Parcel<Picks>> {
        let (first, last) = marks.into_inner();
        let mut window = self.window.lock();
        let (mut next, mut picks) = (first, Picks::default());
        while next <= last && next - first < count && picks.bytes() < STRETCH_BYTES {
            let place = self.place(&mut window, next as usize - 1)?;
            picks.copy(&window.picks, place);
            next += 1;
        }
        Ok(Parcel { marks: first..=next - 1, bytes: picks.bytes(), content: picks })
    }

    fn open<'a>(&'a self, parcel: &'a Parcel<Picks>) -> Result<Vec<Input<'a>>> {
        let mut inputs = Vec::with_capacity(parcel.content.len());
        for (index, mark) in parcel.marks.clone().enumerate() {
            let key = Some(self.keys[self.stamps[mark as usize - 1].1 as usize].as_str());
            self.inputs.open_pick(&parcel.content, index, |arrival, event| {
                inputs.push(Input { mark, arrival, event, key });
            })?;
        }
        Ok(inputs)
    }
}

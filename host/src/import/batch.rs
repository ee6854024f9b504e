//! Events on their way from the thread that parses to the one that writes.

use std::ops::Range;

use jiff::Timestamp;

use crate::log::Incoming;

const FULL_BYTES: usize = 128 << 10;

#[derive(Default)]
pub(super) struct Batch {
    text: String,
    events: Vec<Held>,
}

struct Held {
    line: u64,
    stream: Range<usize>,
    kind: Range<usize>,
    data: Range<usize>,
    id: Option<Range<usize>>,
    metadata: Option<Range<usize>>,
    time: Option<Timestamp>,
    revision: Option<u64>,
    is_gap: bool,
}

impl Batch {
    pub fn is_full(&self) -> bool {
        self.text.len() >= FULL_BYTES
    }

    pub fn push(&mut self, line: u64, event: Incoming<'_>) {
        let mut hold = |text: &str| {
            self.text.push_str(text);
            self.text.len() - text.len()..self.text.len()
        };
        self.events.push(Held {
            line,
            stream: hold(event.stream),
            kind: hold(event.kind),
            data: hold(event.data),
            id: event.id.map(&mut hold),
            metadata: event.metadata.map(&mut hold),
            time: event.time,
            revision: event.revision,
            is_gap: event.is_gap,
        });
    }

    /// Each event with its line.
    pub fn events(&self) -> impl Iterator<Item = (u64, Incoming<'_>)> {
        let text = |range: &Range<usize>| &self.text[range.clone()];
        self.events.iter().map(move |held| {
            let event = Incoming {
                stream: text(&held.stream),
                kind: text(&held.kind),
                data: text(&held.data),
                id: held.id.as_ref().map(text),
                metadata: held.metadata.as_ref().map(text),
                time: held.time,
                revision: held.revision,
                is_gap: held.is_gap,
            };
            (held.line, event)
        })
    }
}

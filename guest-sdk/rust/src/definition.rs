//! What a projection reads, and how it keys and orders it.

use std::fmt::{self, Display, Write};

use foldhost_wire as wire;
use serde_json::json;

use crate::{Event, Result};

/// Names the keys of an event.
type KeyFn<D> = fn(&Event<'_, D>, &mut Keys<'_>) -> Result;

pub(crate) enum Keying<D> {
    Stream,
    Single,
    Computed(KeyFn<D>),
}

/// A projection's sources, keys and order. By default: every event, by stream, in arrival order.
#[must_use]
pub struct Definition<D> {
    pub(crate) streams: Vec<String>,
    pub(crate) categories: Vec<String>,
    pub(crate) types: Vec<String>,
    pub(crate) results: Vec<String>,
    pub(crate) keying: Keying<D>,
    pub(crate) by_time: bool,
    pub(crate) outputs: bool,
    index: Vec<String>,
    search: Vec<String>,
}

impl<D> Default for Definition<D> {
    fn default() -> Self {
        Self {
            streams: Vec::new(),
            categories: Vec::new(),
            types: Vec::new(),
            results: Vec::new(),
            keying: Keying::Stream,
            by_time: false,
            outputs: false,
            index: Vec::new(),
            search: Vec::new(),
        }
    }
}

impl<D> Definition<D> {
    /// Every event, keyed by its stream, in arrival order.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads these streams. Streams and categories add up.
    pub fn streams(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.streams.extend(names.into_iter().map(Into::into));
        self
    }

    /// Reads the streams of these categories. A category is a stream's name up to the first `-`.
    pub fn categories(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.categories.extend(names.into_iter().map(Into::into));
        self
    }

    /// Reads only events of these types.
    pub fn types(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.types.extend(names.into_iter().map(Into::into));
        self
    }

    /// Reads the current results of these projections instead of events, in this order and then by key.
    ///
    /// Each arrives with the projection's name as its type, its key as its stream and its state as its data.
    pub fn results(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.results.extend(names.into_iter().map(Into::into));
        self
    }

    /// Lets the fold emit and link. Reads of other projections then wait for this one, which may feed them.
    pub fn with_outputs(mut self) -> Self {
        self.outputs = true;
        self
    }

    /// Folds every event into the one key `all`.
    pub fn single_key(mut self) -> Self {
        self.keying = Keying::Single;
        self
    }

    /// Folds each event into the keys that `keys` adds for it: none, one or several.
    pub fn key_by(mut self, keys: fn(&Event<'_, D>, &mut Keys<'_>) -> Result) -> Self {
        self.keying = Keying::Computed(keys);
        self
    }

    /// Folds each key's events by their time, ties in log order, however late they arrive.
    pub fn in_time_order(mut self) -> Self {
        self.by_time = true;
        self
    }

    /// Indexes these fields of the state, given as dotted paths, for filtering and sorting.
    pub fn index(mut self, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        self.index.extend(fields.into_iter().map(Into::into));
        self
    }

    /// Lets the words in these fields of the state, given as dotted paths, be searched.
    pub fn search(mut self, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        self.search.extend(fields.into_iter().map(Into::into));
        self
    }

    pub(crate) fn to_json(&self) -> String {
        json!({
            "from": {"streams": self.streams, "categories": self.categories, "types": self.types, "results": self.results},
            "key": match self.keying {
                Keying::Stream => "stream",
                Keying::Single => "single",
                Keying::Computed(_) => "computed",
            },
            "order": if self.by_time { "time" } else { "arrival" },
            "outputs": self.outputs,
            "index": self.index,
            "search": self.search,
        })
        .to_string()
    }

    /// Appends the count of the event's computed keys, and a field for each.
    #[inline]
    pub(crate) fn put_keys(&self, event: &Event<'_, D>, out: &mut Vec<u8>) -> Result {
        let Keying::Computed(add_keys) = self.keying else {
            return Err("this projection does not compute its keys".into());
        };
        let count_at = wire::reserve_u32(out);
        let mut keys = Keys { out, count: 0 };
        add_keys(event, &mut keys)?;
        wire::set_u32(keys.out, count_at, keys.count);
        Ok(())
    }
}

/// The keys of one event.
#[derive(Debug)]
pub struct Keys<'a> {
    out: &'a mut Vec<u8>,
    count: usize,
}

impl Keys<'_> {
    /// Adds a key. A key that is added twice counts once.
    #[inline]
    pub fn add(&mut self, key: impl Display) {
        wire::fill_field(self.out, |out| write!(Text(out), "{key}"))
            .expect("a key's Display implementation returned an error");
        self.count += 1;
    }

    /// Adds the key made of `segments` with `/` between them, so that results can be listed by prefix.
    #[inline]
    pub fn add_path<const N: usize>(&mut self, segments: [&str; N]) {
        wire::fill_field(self.out, |out| {
            for (index, segment) in segments.into_iter().enumerate() {
                if index > 0 {
                    out.push(b'/');
                }
                out.extend_from_slice(segment.as_bytes());
            }
        });
        self.count += 1;
    }
}

struct Text<'a>(&'a mut Vec<u8>);

impl Write for Text<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

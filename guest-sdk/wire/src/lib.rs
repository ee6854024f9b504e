//! The packed encoding of `wit/batch/batch.wit`, which the host shares, and the exports of a guest that is
//! written in Rust: the SDK and the JavaScript engine.

#![warn(missing_docs)]

mod bytes;
#[cfg(target_family = "wasm")]
mod component;
mod exports;

pub use bytes::quote_or_escape;
pub use exports::{Exports, Output, Result};

const NUMBERS: usize = 4;
const LENGTHS: usize = 7;
const HEADER_BYTES: usize = NUMBERS * 8 + LENGTHS * 4;

/// One input of a fold. Empty text stands for an absent value.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Event<'a> {
    /// Place in the log.
    pub position: u64,
    /// Place in the stream.
    pub revision: u64,
    /// Microseconds since the Unix epoch.
    pub time: i64,
    /// The revision of the link that the event came through.
    pub via_revision: u64,
    /// The stream's name.
    pub stream: &'a str,
    /// The event's type.
    pub kind: &'a str,
    /// The id that the writer gave.
    pub id: &'a str,
    /// JSON text.
    pub metadata: &'a str,
    /// The stream of the link that the event came through.
    pub via_stream: &'a str,
    /// JSON text.
    pub data: &'a str,
    /// What the guest's `route` noted about the data.
    pub parsed: &'a [u8],
}

/// Reads empty text as an absent value.
#[inline]
pub fn present(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

/// Where an event lies among packed ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    start: u32,
    end: u32,
}

impl Place {
    /// How much room the event takes.
    #[inline]
    pub fn bytes(self) -> usize {
        (self.end - self.start) as usize
    }
}

/// Packed events, whose text is known to be UTF-8.
#[derive(Debug, Default)]
pub struct Events(Vec<u8>);

impl Events {
    /// An empty list with room for `bytes`.
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    /// Takes events that crossed into the guest.
    ///
    /// # Safety
    ///
    /// `bytes` must be what [`Events::as_bytes`] gave on the other side.
    pub unsafe fn from_host(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    /// The packed form.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The packed form of one event.
    #[inline]
    pub fn at(&self, place: Place) -> &[u8] {
        &self.0[place.start as usize..place.end as usize]
    }

    /// Adds an event at the end.
    #[inline]
    pub fn push(&mut self, event: &Event<'_>) -> Place {
        let start = offset(self.0.len());
        let numbers: [u64; NUMBERS] =
            [event.position, event.revision, event.time.cast_unsigned(), event.via_revision];
        let parts: [&[u8]; LENGTHS] = [
            event.stream.as_bytes(),
            event.kind.as_bytes(),
            event.id.as_bytes(),
            event.metadata.as_bytes(),
            event.via_stream.as_bytes(),
            event.data.as_bytes(),
            event.parsed,
        ];
        self.0.reserve(HEADER_BYTES + parts.iter().map(|part| part.len()).sum::<usize>());
        let mut header = [0; HEADER_BYTES];
        let (number_bytes, length_bytes) = header.split_at_mut(NUMBERS * 8);
        for (bytes, number) in number_bytes.as_chunks_mut().0.iter_mut().zip(numbers) {
            *bytes = number.to_le_bytes();
        }
        for (bytes, part) in length_bytes.as_chunks_mut().0.iter_mut().zip(&parts) {
            *bytes = length(part.len());
        }
        self.0.extend_from_slice(&header);
        for part in parts.iter().filter(|part| !part.is_empty()) {
            self.0.extend_from_slice(part);
        }
        Place { start, end: offset(self.0.len()) }
    }

    /// Adds an event of `other` at the end, and gives it `parsed` unless that is empty.
    ///
    /// # Safety
    ///
    /// `place` must be what `other` returned for an event, which must not get a second `parsed`.
    #[inline]
    pub unsafe fn copy(&mut self, other: &Self, place: Place, parsed: &[u8]) -> Place {
        let start = self.0.len();
        self.0.extend_from_slice(other.at(place));
        if !parsed.is_empty() {
            set_u32(&mut self.0, start + HEADER_BYTES - 4, parsed.len());
            self.0.extend_from_slice(parsed);
        }
        Place { start: offset(start), end: offset(self.0.len()) }
    }

    /// The events, in order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Event<'_>> {
        Iter(Reader::new(&self.0))
    }
}

struct Iter<'a>(Reader<'a>);

impl<'a> Iter<'a> {
    #[inline(always)]
    fn text(&mut self, length: u32) -> Option<&'a str> {
        // SAFETY: `push` wrote these very bytes from a `str`.
        Some(unsafe { str::from_utf8_unchecked(self.0.take(length as usize)?) })
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = Event<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Event<'a>> {
        let mut header = Reader::new(self.0.take(HEADER_BYTES)?);
        Some(Event {
            position: header.u64()?,
            revision: header.u64()?,
            time: header.u64()?.cast_signed(),
            via_revision: header.u64()?,
            stream: self.text(header.u32()?)?,
            kind: self.text(header.u32()?)?,
            id: self.text(header.u32()?)?,
            metadata: self.text(header.u32()?)?,
            via_stream: self.text(header.u32()?)?,
            data: self.text(header.u32()?)?,
            parsed: self.0.take(header.u32()? as usize)?,
        })
    }
}

#[inline]
fn offset(bytes: usize) -> u32 {
    u32::try_from(bytes).expect("limits keep a batch under 4 GiB")
}

#[inline]
fn length(bytes: usize) -> [u8; 4] {
    offset(bytes).to_le_bytes()
}

/// Appends a field.
#[inline]
pub fn put_field(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(&length(bytes.len()));
    out.extend_from_slice(bytes);
}

/// Appends a field whose bytes `fill` appends.
#[inline]
pub fn fill_field<T>(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let start = reserve_u32(out);
    let filled = fill(out);
    let bytes = out.len() - start - 4;
    set_u32(out, start, bytes);
    filled
}

/// Appends room for a number that [`set_u32`] gives later, and returns its offset.
#[inline]
pub fn reserve_u32(out: &mut Vec<u8>) -> usize {
    out.extend_from_slice(&[0; 4]);
    out.len() - 4
}

/// Writes the number that [`reserve_u32`] left room for.
#[inline]
pub fn set_u32(out: &mut [u8], offset: usize, value: usize) {
    out[offset..offset + 4].copy_from_slice(&length(value));
}

/// Reads packed values from bytes that may be malformed: each method gives `None` when they run out.
#[derive(Clone, Debug)]
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// Starts at the first byte.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// The bytes not yet read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    /// The next `count` bytes.
    #[inline]
    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    /// The next `N` bytes.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*bytes)
    }

    /// The next 32-bit number.
    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    /// The next 64-bit number.
    #[inline]
    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// The next field.
    #[inline]
    pub fn field(&mut self) -> Option<&'a [u8]> {
        let length = self.u32()?;
        self.take(length as usize)
    }

    /// The next field, if it is UTF-8.
    #[inline]
    pub fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.field()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_layout_is_the_one_that_deployed_modules_read() {
        let event = Event {
            position: 1,
            revision: 2,
            time: -1,
            stream: "s",
            kind: "T",
            data: "{}",
            ..Event::default()
        };
        let mut events = Events::default();
        let place = events.push(&event);
        let mut expected = Vec::<u8>::new();
        expected.extend([1, 2, u64::MAX, 0].map(u64::to_le_bytes).as_flattened());
        expected.extend([1, 1, 0, 0, 0, 2, 0].map(u32::to_le_bytes).as_flattened());
        expected.extend(b"sT{}");
        assert_eq!(events.as_bytes(), expected);
        assert_eq!(events.iter().collect::<Vec<_>>(), [event]);

        let mut copies = Events::default();
        for parsed in [&b"tape"[..], b""] {
            unsafe { copies.copy(&events, place, parsed) };
        }
        assert_eq!(copies.iter().collect::<Vec<_>>(), [Event { parsed: b"tape", ..event }, event]);
    }

    #[test]
    fn a_field_cut_short_is_not_read() {
        let mut bytes = Vec::new();
        put_field(&mut bytes, b"key");
        assert_eq!(Reader::new(&bytes).text(), Some("key"));
        for cut in 0..bytes.len() {
            assert_eq!(Reader::new(&bytes[..cut]).field(), None);
        }
    }
}

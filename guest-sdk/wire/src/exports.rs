//! What a guest does for the host, free of bindings.

use super::{Event, Events};

/// Why a guest could not do it, in words for the projection's author.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// An emitted event or a link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// An event to append.
    Emit {
        /// Its stream.
        stream: String,
        /// Its type.
        kind: String,
        /// JSON text.
        data: String,
        /// JSON text.
        metadata: Option<String>,
    },
    /// A link from this stream to the event being folded.
    Link(String),
}

/// The functions of `projection.wit` and `batch.wit`, which say what each does.
///
/// A component gives its own from an unmangled `fn foldhost_exported_projection() -> Box<dyn Exports>`.
#[allow(missing_docs)]
pub trait Exports {
    fn describe(&self) -> String;
    fn keys(&self, event: &Event<'_>) -> Result<Vec<String>>;
    fn fold(
        &self,
        key: &str,
        state: Option<&str>,
        event: &Event<'_>,
        outputs: &mut Vec<Output>,
    ) -> Result<Option<String>>;

    fn route(&self, events: &Events) -> Result<Vec<u8>>;
    fn load(&mut self, slots: &[u8]) -> Result;
    /// # Safety
    ///
    /// Each event's `parsed` must be empty, or what `route` gave for it.
    unsafe fn apply(&mut self, events: &Events, work: &[[u32; 2]]) -> Result<Vec<(u32, Output)>>;
    fn save(&self, slots: &[u32]) -> Result<Vec<u8>>;
}

//! What a fold writes beside its state.

use compact_str::CompactString;

/// An emitted event or a link, with the input that caused it.
#[derive(Debug)]
pub(crate) struct Output {
    /// The position at which the input arrived.
    pub arrival: u64,
    /// The input's own position.
    pub target: u64,
    /// The stream and revision of the link that the input came through.
    pub via: Option<Box<(CompactString, u64)>>,
    pub key: CompactString,
    /// Where it is written.
    pub stream: CompactString,
    /// None for a link.
    pub emit: Option<Box<Emit>>,
}

/// An emitted event that is known to be fit for the log.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Emit {
    pub kind: String,
    pub time: i64,
    pub data: String,
    /// Empty if there is none.
    pub metadata: String,
    /// The projection whose link brought the input. Empty if the log did.
    pub source: String,
}

impl Output {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let emit = self.emit.as_ref().map_or(0, |emit| {
            size_of::<Emit>() + emit.kind.len() + emit.data.len() + emit.metadata.len()
        });
        let via = self.via.as_ref().map_or(0, |via| size_of_val(&**via) + via.0.len());
        size_of::<Self>() + self.key.len() + self.stream.len() + emit + via
    }
}

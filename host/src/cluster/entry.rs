//! One message of an order: a line of JSON, and after it a command if that is small.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::blobs::Blob;

/// A larger command is a blob.
pub(super) const INLINE_BYTES: u64 = 256 << 10;
pub(super) const SNAPSHOT: &str = "snapshot";

/// These are stored in JetStream, so none may change its meaning.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Step {
    Command {
        may_delete: bool,
        blob: Option<Blob>,
    },
    /// It does nothing. Whoever has applied it has all that was acknowledged before it was proposed.
    Barrier,
    /// The order goes on in the next generation. What follows in this one is void.
    Seal,
    /// A copy of the file, from some place in this generation. The first generation starts from its own.
    Snapshot(Blob),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Head {
    /// Tells its proposer that this is the one, and makes every entry's digest its own.
    pub nonce: u64,
    pub step: Step,
}

impl Head {
    /// The last word of its subject.
    pub fn word(&self) -> &'static str {
        if matches!(self.step, Step::Snapshot(_)) { SNAPSHOT } else { "step" }
    }

    pub fn with(&self, command: &[u8]) -> Bytes {
        [serde_json::json!(self).to_string().as_bytes(), b"\n", command].concat().into()
    }

    /// The head and the command. None for what this release does not know.
    pub fn of(entry: &[u8]) -> Option<(Self, &[u8])> {
        let end = memchr::memchr(b'\n', entry)?;
        Some((serde_json::from_slice(&entry[..end]).ok()?, &entry[end + 1..]))
    }
}

pub(super) fn digest(entry: &[u8]) -> String {
    blake3::hash(entry).to_hex()[..32].into()
}

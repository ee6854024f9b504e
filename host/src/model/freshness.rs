//! How long a read waits for projections.

use std::time::Duration;

use super::event::Position;

/// How up to date a read must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// Include everything appended before the read began, or fail after this long.
    Wait(Duration),
    /// Answer at once with whatever has been folded.
    Stale,
    /// As of this position: fold the log up to it again, with the live version, or fail after this long.
    At(Position, Duration),
}

impl Freshness {
    /// How long a read waits by default.
    pub const USUAL_WAIT: Duration = Duration::from_secs(30);
}

impl Default for Freshness {
    fn default() -> Self {
        Self::Wait(Self::USUAL_WAIT)
    }
}

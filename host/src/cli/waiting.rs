//! The options of every read that waits for projections.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use foldhost::{Freshness, Position};

#[derive(Args)]
pub struct Waiting {
    /// Answer at once, without folding what has been appended since
    #[arg(long, conflicts_with = "timeout")]
    stale: bool,
    /// How many seconds to wait for the answer to be folded [default: 30]
    #[arg(long, value_name = "S", value_parser = seconds)]
    timeout: Option<Duration>,
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

impl Waiting {
    pub fn freshness(&self, at: Option<u64>) -> Freshness {
        let timeout = self.timeout.unwrap_or(Freshness::USUAL_WAIT);
        match at {
            Some(position) => Freshness::At(Position(position), timeout),
            None if self.stale => Freshness::Stale,
            None => Freshness::Wait(timeout),
        }
    }
}

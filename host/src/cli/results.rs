//! `get` and `query`.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use foldhost::{AsOf, Error, Freshness, Store};

use super::output::Output;

#[derive(Args)]
struct Waiting {
    /// Answer at once, without folding what has been appended since
    #[arg(long, conflicts_with = "timeout")]
    stale: bool,
    /// How many seconds to wait for the projection to catch up [default: 30]
    #[arg(long, value_name = "S", value_parser = seconds)]
    timeout: Option<Duration>,
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

impl Waiting {
    fn freshness(&self) -> Freshness {
        match self.stale {
            true => Freshness::Stale,
            false => self.timeout.map_or_else(Freshness::default, Freshness::Wait),
        }
    }
}

fn remark_if_stale(as_of: AsOf, out: &mut Output) -> Result<()> {
    if as_of.stale {
        out.remark(format_args!("Stale: this is as of position {}.", as_of.position))?;
    }
    Ok(())
}

/// Read one result, including everything appended so far
#[derive(Args)]
#[command(after_help = "Example: foldhost get cart cart-1")]
pub struct Get {
    /// The projection
    name: String,
    /// The result's key
    #[arg(allow_negative_numbers = true)]
    key: String,
    #[command(flatten)]
    waiting: Waiting,
}

impl Get {
    pub fn run(self, store: &Store, out: &mut Output) -> Result<()> {
        let Self { name, key, waiting } = self;
        let answer = store.get(&name, &key, waiting.freshness())?;
        let Some(state) = &answer.state else {
            let position = answer.as_of.position;
            return Err(Error::NotFound(format!(
                "{name} has no key {key:?} as of position {position}"
            ))
            .into());
        };
        out.report(&answer, state)?;
        if out.json { Ok(()) } else { remark_if_stale(answer.as_of, out) }
    }
}

/// Read results in key order, including everything appended so far
#[derive(Args)]
#[command(after_help = "Example: foldhost query billing --prefix customers/42/")]
pub struct Query {
    /// The projection
    name: String,
    /// Only keys that start with this
    #[arg(long, value_name = "P", default_value = "", hide_default_value = true)]
    prefix: String,
    /// Stop after this many results
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    waiting: Waiting,
}

impl Query {
    pub fn run(self, store: &Store, out: &mut Output) -> Result<()> {
        let (mut room, mut printed) = (0..self.limit.unwrap_or(usize::MAX), Ok(()));
        let as_of = store.query(&self.name, &self.prefix, self.waiting.freshness(), |entry| {
            if room.next().is_none() || printed.is_err() {
                return ControlFlow::Break(());
            }
            printed = out.row(&entry, ["key", "state"], [&entry.key, &entry.state]);
            ControlFlow::Continue(())
        })?;
        printed?;
        out.or_say("No results.")?;
        remark_if_stale(as_of, out)
    }
}

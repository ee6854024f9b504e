//! `tenant` and `info`.

use anyhow::{Context, Result};
use clap::Subcommand;
use foldhost::{Limit, Store};
use serde_json::json;

use super::output::Output;

#[derive(Subcommand)]
pub enum Command {
    /// Show the tenant's limits, after setting any that are given
    #[command(after_help = "Example: foldhost tenant limits cpu_ms=5000")]
    Limits {
        /// A limit to set
        #[arg(value_name = "LIMIT=N", value_parser = setting)]
        changes: Vec<(Limit, u64)>,
    },
}

fn setting(text: &str) -> Result<(Limit, u64)> {
    let (name, value) = text.split_once('=').context("write it as LIMIT=N")?;
    Ok((name.parse()?, value.parse().context("N must be a whole number")?))
}

impl Command {
    pub fn run(self, store: &Store, out: &mut Output) -> Result<()> {
        let Self::Limits { changes } = self;
        if !changes.is_empty() {
            store.set_limits(&changes)?;
        }
        store.limits()?.iter().try_for_each(|(limit, value)| {
            out.row(
                &json!({"limit": limit.to_string(), "value": value}),
                ["limit", "value"],
                [&limit, &value],
            )
        })
    }
}

pub fn info(store: &Store, out: &mut Output) -> Result<()> {
    let info = store.info()?;
    let (events, results, position) =
        (info.events_db.display(), info.results_db.display(), info.position);
    out.report(
        &info,
        format_args!("Events    {events}\nResults   {results}\nPosition  {position}"),
    )?;
    if info.erasure_pending {
        out.say(
            "\nDeleted content may still be in the files. The next read of results clears it.",
        )?;
    }
    Ok(())
}

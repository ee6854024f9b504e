//! `tenant` and `info`.

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use foldhost::{Api, Error, Limit};
use serde_json::json;

use super::output::Output;

#[derive(Subcommand)]
pub enum Command {
    /// Create a tenant
    #[command(after_help = "Example: foldhost tenant create acme")]
    Create {
        /// Up to 64 lower-case letters, digits, `-` and `_`
        name: String,
    },
    /// List the tenants
    #[command(after_help = "Example: foldhost tenant list")]
    List,
    /// Show the tenant's limits, after setting any that are given
    #[command(after_help = "Example: foldhost tenant limits cpu_ms=5000")]
    Limits {
        /// A limit to set
        #[arg(value_name = "LIMIT=N", value_parser = setting)]
        changes: Vec<(Limit, u64)>,
    },
    /// Show the CPU, memory, storage and events that a tenant has used
    #[command(after_help = "Example: foldhost tenant usage acme")]
    Usage {
        /// The tenant [default: that of --tenant]
        name: Option<String>,
    },
    /// Remove a tenant with all of its data and tokens
    #[command(after_help = "Example: foldhost tenant remove acme")]
    Remove {
        /// The tenant
        name: String,
    },
}

fn setting(text: &str) -> Result<(Limit, u64)> {
    let (name, value) = text.split_once('=').context("write it as LIMIT=N")?;
    Ok((name.parse()?, value.parse().context("N must be a whole number")?))
}

impl Command {
    /// The tenant that it is about, if it names one instead of `--tenant`.
    pub fn tenant(&self) -> Option<&str> {
        if let Self::Usage { name } = self { name.as_deref() } else { None }
    }

    pub fn run(self, api: &dyn Api, yes: bool, out: &mut Output) -> Result<()> {
        match self {
            Self::Create { name } => {
                api.create_tenant(&name)?;
                out.report(&json!({"name": name}), format_args!("Created {name}."))
            }
            Self::List => {
                api.tenants()?
                    .iter()
                    .try_for_each(|name| out.row(&json!({"name": name}), ["name"], [name]))?;
                out.or_say("No tenants.")
            }
            Self::Limits { changes } => {
                api.limits(&changes)?.iter().try_for_each(|(limit, value)| {
                    out.row(
                        &json!({"limit": limit.to_string(), "value": value}),
                        ["limit", "value"],
                        [&limit, &value],
                    )
                })
            }
            Self::Usage { name } => {
                if let Some(name) = name
                    && api.tenants().is_ok_and(|names| !names.contains(&name))
                {
                    return Err(Error::NotFound(format!("there is no tenant {name:?}")).into());
                }
                let it = api.usage()?;
                out.row(
                    &it,
                    [
                        "tenant",
                        "events",
                        "storage_bytes",
                        "cpu_ms",
                        "memory_byte_seconds",
                        "peak_memory_bytes",
                    ],
                    [
                        &it.tenant,
                        &it.events,
                        &it.storage_bytes,
                        &it.cpu_ms,
                        &it.memory_byte_seconds,
                        &it.peak_memory_bytes,
                    ],
                )
            }
            Self::Remove { name } => {
                let question = format!("Remove tenant {name}, with all of its events, for good?");
                ensure!(yes || out.confirm(question)?, "nothing was removed");
                api.remove_tenant(&name)?;
                out.report(&json!({"removed": name}), format_args!("Removed {name}."))
            }
        }
    }
}

pub fn info(api: &dyn Api, out: &mut Output) -> Result<()> {
    let info = api.info()?;
    let (events, results, position) =
        (info.events_db.display(), info.results_db.display(), info.position);
    out.report(
        &info,
        format_args!("Events    {events}\nResults   {results}\nPosition  {position}"),
    )?;
    if info.erasure_pending {
        out.say(
            "\nDeleted content may still be in the files. A server, or the next read of results, clears it.",
        )?;
    }
    Ok(())
}

//! `deploy`, `status`, `logs`, and the commands that control a projection.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use foldhost::{Action, Api, Change, Deployed, Difference, Json, Status};
use serde_json::json;

use super::output::{Output, counted};

/// Deploy a projection, and return once it is live and caught up
#[derive(Args)]
#[command(after_help = "Example: foldhost deploy cart examples/cart")]
pub struct Deploy {
    /// The projection's name
    name: String,
    /// A .wasm, .js or .ts file, or the folder of a project to build
    source: PathBuf,
    /// With `now`, emit nothing for the events that are in the log already
    #[arg(long, value_name = "WHEN", value_parser = ["now"])]
    emit_from: Option<String>,
    /// With `skip`, this version passes over every event that faults
    #[arg(long, value_name = "WHAT", value_parser = ["skip"])]
    on_error: Option<String>,
    /// Only show which keys would change, and how
    #[arg(long, conflicts_with = "no_wait")]
    dry_run: bool,
    /// Return once the module is stored, and leave the building to the server
    #[arg(long)]
    no_wait: bool,
}

impl Deploy {
    pub fn run(self, api: &dyn Api, out: &mut Output) -> Result<()> {
        let Self { name, source, emit_from, on_error, dry_run, no_wait } = self;
        let options = foldhost::Deploy {
            emit_from_now: emit_from.is_some(),
            skip_faults: on_error.is_some(),
            dry_run,
            no_wait,
        };
        let deployed = api.deploy_path(&name, &source, &options)?;
        let (version, keys) = (deployed.version, counted(deployed.changed, "key"));
        if no_wait {
            return out.report(&deployed, format_args!("Version {version} of {name} is stored; `foldhost status {name}` shows how it gets on."));
        } else if !dry_run {
            return print_live(&deployed, out);
        }
        for Change { key, before, after, .. } in &deployed.changes {
            out.say(format_args!(
                "{key}\n  before  {}\n  after   {}\n",
                shown(before),
                shown(after)
            ))?;
        }
        out.report(
            &deployed,
            format_args!("Version {version} of {name} would change {keys}. Nothing was deployed."),
        )
    }
}

fn shown(state: &Option<Json>) -> &str {
    state.as_ref().map_or("none", Json::as_str)
}

fn print_live(deployed: &Deployed, out: &mut Output) -> Result<()> {
    let (name, version, keys) =
        (&deployed.name, deployed.version, counted(deployed.changed, "key"));
    out.report(deployed, format_args!("Version {version} of {name} is live; {keys} changed."))
}

/// Show how far projections have got, and their faults
#[derive(Args)]
#[command(after_help = "Example: foldhost status cart")]
pub struct ShowStatus {
    /// The projection [default: all of them]
    name: Option<String>,
}

impl ShowStatus {
    pub fn run(self, api: &dyn Api, out: &mut Output) -> Result<()> {
        let one = |name: String| api.status(&name).map(|status| vec![status]);
        print_statuses(&self.name.map_or_else(|| api.statuses(), one)?, out)
    }
}

fn print_statuses(statuses: &[Status], out: &mut Output) -> Result<()> {
    for it in statuses {
        out.row(
            it,
            ["name", "version", "status", "position", "lag", "keys"],
            [&it.name, &it.version, &it.phase, &it.position, &it.lag, &it.keys],
        )?;
    }
    out.or_say("No projections. `foldhost deploy NAME SOURCE` adds one.")?;
    for Status { name, fault, skipped, failed_deploy, .. } in statuses {
        if !skipped.is_empty() {
            let positions: Vec<_> = skipped.iter().map(ToString::to_string).collect();
            out.say(format_args!(
                "\n{name} skips the events at these positions: {}",
                positions.join(", ")
            ))?;
        }
        if let Some(failure) = failed_deploy {
            out.say(format_args!("\nThe last deploy failed: {failure}"))?;
        }
        if let Some(fault) = fault {
            out.say(format_args!("\n{name} faulted {fault}"))?;
        }
    }
    Ok(())
}

#[derive(Args)]
pub struct Named {
    /// The projection
    name: String,
}

impl Named {
    pub fn logs(self, api: &dyn Api, out: &mut Output) -> Result<()> {
        api.logs(&self.name)?.lines().try_for_each(|line| out.report(&json!({"line": line}), line))
    }

    pub fn act(self, action: Action, api: &dyn Api, out: &mut Output) -> Result<()> {
        print_statuses(&[api.act(&self.name, action)?], out)
    }

    pub fn rollback(self, api: &dyn Api, out: &mut Output) -> Result<()> {
        print_live(&api.rollback(&self.name)?, out)
    }

    pub fn verify(self, api: &dyn Api, out: &mut Output) -> Result<()> {
        let verified = api.verify(&self.name)?;
        let (keys, position) = (counted(verified.keys, "key"), verified.position);
        out.report(
            &verified,
            format_args!("Compared {keys} with a refold up to position {position}."),
        )?;
        for Difference { key, stored, refolded, .. } in &verified.differences {
            let (stored, refolded) = (shown(stored), shown(refolded));
            out.say(format_args!("\n{key}\n  stored    {stored}\n  refolded  {refolded}"))?;
        }
        let advice = format!(
            "the fold is not pure, or the results were damaged (`foldhost rebuild {}`)",
            self.name
        );
        ensure!(
            verified.different == 0,
            "{} came out otherwise: {advice}",
            counted(verified.different, "key")
        );
        ensure!(
            verified.different_links.is_empty(),
            "the links in {} came out otherwise: {advice}",
            verified.different_links.join(", ")
        );
        out.say("All are the same.")?;
        // A token that may verify need not be one that may read.
        let fault = api.status(&self.name).ok().and_then(|status| status.fault);
        fault.map_or(Ok(()), |fault| {
            out.say(format_args!("It goes no further, since it faulted {fault}"))
        })
    }

    pub fn remove(self, api: &dyn Api, yes: bool, out: &mut Output) -> Result<()> {
        let name = self.name;
        let question = format!("Remove {name}, with its module and results?");
        ensure!(yes || out.confirm(question)?, "nothing was removed");
        api.remove(&name)?;
        out.report(&json!({"removed": name}), format_args!("Removed {name}."))
    }
}

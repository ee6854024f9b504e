//! `deploy`, `status`, `logs`, `rebuild`, `verify`, `skip` and `remove`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use foldhost::{Difference, Json, Status, Store};
use serde_json::json;

use super::output::{Output, counted};

/// Deploy a projection, and return once it is live and caught up
#[derive(Args)]
#[command(after_help = "Example: foldhost deploy cart examples/cart")]
pub struct Deploy {
    /// The projection's name
    name: String,
    /// A .wasm component, or the folder of a Rust project to build
    source: PathBuf,
    /// With `now`, emit nothing for the events that are in the log already
    #[arg(long, value_name = "WHEN", value_parser = ["now"])]
    emit_from: Option<String>,
}

impl Deploy {
    pub fn run(self, store: &Store, out: &mut Output) -> Result<()> {
        let options = foldhost::Deploy { emit_from_now: self.emit_from.is_some() };
        let deployed = store.deploy_path_with(&self.name, &self.source, &options)?;
        let (name, version, keys) =
            (&deployed.name, deployed.version, counted(deployed.changed, "key"));
        out.report(&deployed, format_args!("Version {version} of {name} is live; {keys} changed."))
    }
}

/// Show how far projections have got, and their faults
#[derive(Args)]
pub struct ShowStatus {
    /// The projection [default: all of them]
    name: Option<String>,
}

impl ShowStatus {
    pub fn run(self, store: &Store, out: &mut Output) -> Result<()> {
        let names = self.name.map_or_else(|| store.projections(), |name| Ok(vec![name]))?;
        let statuses: Vec<_> =
            names.iter().map(|name| store.status(name)).collect::<Result<_, _>>()?;
        print_statuses(&statuses, out)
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
    for Status { name, fault, skipped, .. } in statuses {
        if !skipped.is_empty() {
            let positions: Vec<_> = skipped.iter().map(ToString::to_string).collect();
            out.say(format_args!(
                "\n{name} skips the events at these positions: {}",
                positions.join(", ")
            ))?;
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
    pub fn logs(self, store: &Store, out: &mut Output) -> Result<()> {
        store
            .logs(&self.name)?
            .lines()
            .try_for_each(|line| out.report(&json!({"line": line}), line))
    }

    pub fn rebuild(self, store: &Store, out: &mut Output) -> Result<()> {
        print_statuses(&[store.rebuild(&self.name)?], out)
    }

    pub fn verify(self, store: &Store, out: &mut Output) -> Result<()> {
        let verified = store.verify(&self.name)?;
        let (keys, position) = (counted(verified.keys, "key"), verified.position);
        out.report(
            &verified,
            format_args!("Compared {keys} with a refold up to position {position}."),
        )?;
        for Difference { key, stored, refolded, .. } in &verified.differences {
            let [stored, refolded] =
                [stored, refolded].map(|state| state.as_ref().map_or("none", Json::as_str));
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
        let fault = store.status(&self.name)?.fault;
        fault.map_or(Ok(()), |fault| {
            out.say(format_args!("It goes no further, since it faulted {fault}"))
        })
    }

    pub fn skip(self, store: &Store, out: &mut Output) -> Result<()> {
        print_statuses(&[store.skip(&self.name)?], out)
    }

    pub fn remove(self, store: &Store, yes: bool, out: &mut Output) -> Result<()> {
        let Status { name, keys, .. } = store.status(&self.name)?;
        let question = format!("Remove {name}, its module and {}?", counted(keys, "result"));
        ensure!(yes || out.confirm(question)?, "nothing was removed");
        store.remove(&name)?;
        out.report(&json!({"removed": name}), format_args!("Removed {name}."))
    }
}

//! The billing fold in other systems, and in each language. `../peers/install` gets the systems.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use rusqlite::Connection;
use serde::Deserialize;

use crate::Options;
use crate::inputs::Work;
use crate::measure::{foldhost, in_repository, medians, printed, scratch, seconds, tenant_file};
use crate::table::{Table, Target};

/// The share of the usual events and keys that the slower peers get. They hold them all in memory.
const SHARE: f64 = 0.25;

/// A peer's program, if the peers are installed.
pub fn installed(program: &str, table: &mut Table) -> Option<PathBuf> {
    let path = in_repository("target/peers").join(program);
    if !path.exists() {
        table.note(format!("Left out: what needs {program}. `host/benches/all` installs it."));
    }
    path.exists().then_some(path)
}

/// What a peer's script prints.
#[derive(Deserialize)]
struct Folded {
    seconds: f64,
    keys: u64,
    total_cents: u64,
}

struct Bills {
    folder: tempfile::TempDir,
}

impl Bills {
    fn new(options: &Options, scale: f64) -> Result<Self> {
        let this = Self { folder: scratch()? };
        Work::Billing.write(options, scale, &this.ndjson())?;
        seconds(this.foldhost().arg("import").arg(this.ndjson()))?;
        Ok(this)
    }

    fn ndjson(&self) -> PathBuf {
        self.folder.path().join("usage.ndjson")
    }

    fn foldhost(&self) -> Command {
        foldhost(self.folder.path())
    }

    fn deploy(&self, name: &str) -> Result<()> {
        seconds(self.foldhost().args(["deploy", name]).arg(in_repository("examples").join(name)))
            .map(drop)
    }

    fn rebuild(&self, name: &str) -> Result<f64> {
        seconds(self.foldhost().args(["rebuild", name]))
    }

    fn totals(&self, name: &str) -> Result<(u64, u64)> {
        let sql = format!("SELECT count(*), sum(state ->> 'total_cents') FROM \"{name}\"");
        let results = Connection::open(tenant_file(self.folder.path(), "results.db"))?;
        Ok(results.query_row(&sql, [], |row| row.try_into())?)
    }

    fn beside(&self, name: &str, runner: &Path, script: &str, runs: u32) -> Result<[f64; 2]> {
        medians(runs, || {
            let (ours, mut peer) = (self.rebuild(name)?, Command::new(runner));
            peer.arg(in_repository("host/benches/peers").join(script)).arg(self.ndjson());
            let theirs: Folded = serde_json::from_str(&printed(&mut peer)?)?;
            ensure!(self.totals(name)? == (theirs.keys, theirs.total_cents), "{script} disagrees");
            Ok([ours, theirs.seconds])
        })
    }
}

pub fn duckdb(options: &Options, table: &mut Table) -> Result<()> {
    let Some(python) = installed("python/bin/python", table) else { return Ok(()) };
    let bills = Bills::new(options, 1.0)?;
    bills.deploy("billing")?;
    let times = bills.beside("billing", &python, "duckdb_bills.py", options.runs)?;
    table.row("`rebuild` of `billing`", "DuckDB's GROUP BY", times, "s", Target::None);
    Ok(())
}

pub fn languages(options: &Options, table: &mut Table) -> Result<()> {
    let (Some(node), Some(python)) =
        (installed("node", table), installed("python/bin/python", table))
    else {
        return Ok(());
    };
    let bills = Bills::new(options, SHARE)?;
    let work = |name| format!("`rebuild` of `{name}`, a quarter of the size");
    for (name, runner, script, peer, target) in [
        ("billing-js", &node, "kurrent_bills.mjs", "KurrentDB's engine", 10.0),
        ("billing-python", &python, "bytewax_bills.py", "Bytewax", 2.0),
    ] {
        bills.deploy(name)?;
        let times = bills.beside(name, runner, script, options.runs)?;
        table.row(&work(name), peer, times, "s", Target::Better(target));
    }
    bills.deploy("billing")?;
    for name in ["billing-c", "billing-go"] {
        bills.deploy(name)?;
        let times =
            medians(options.runs, || Ok([bills.rebuild(name)?, bills.rebuild("billing")?]))?;
        ensure!(bills.totals(name)? == bills.totals("billing")?, "{name} disagrees");
        table.row(&work(name), "`billing`, in Rust", times, "s", Target::None);
    }
    Ok(())
}

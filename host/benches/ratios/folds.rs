//! Imports and rebuilds as whole processes: beside native code, and at ten times the size.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rusqlite::Connection;

use crate::Options;
use crate::inputs::Work;
use crate::measure::{
    BILLING, foldhost, medians, peak_mebibytes, same_rows, scratch, seconds, tenant_file,
};
use crate::table::{Table, Target};

const NATIVE: &str = "its tuned native loop";
/// Each run at ten times the size takes a minute.
const LARGE_RUNS: u32 = 3;

fn emptied(folder: &Path) -> Result<&Path> {
    _ = fs::remove_dir_all(folder);
    fs::create_dir(folder)?;
    Ok(folder)
}

pub fn beside_native(work: Work, options: &Options, table: &mut Table) -> Result<()> {
    let (scratch, name, this_program) = (scratch()?, work.name(), std::env::current_exe()?);
    let [ndjson, ours, theirs] =
        ["events.ndjson", "foldhost", "native"].map(|name| scratch.path().join(name));
    let files = |name| [tenant_file(&ours, name), theirs.join(name)];
    work.write(options, 1.0, &ndjson)?;

    let import = medians(if work == Work::Billing { options.runs } else { 1 }, || {
        Ok([
            seconds(foldhost(emptied(&ours)?).arg("import").arg(&ndjson))?,
            seconds(
                Command::new(&this_program).arg("native-import").args([&ndjson, emptied(&theirs)?]),
            )?,
        ])
    })?;
    let disk =
        files("events.db").map(|file| file.metadata().map_or(0.0, |it| it.len() as f64 / 1e6));
    seconds(foldhost(&ours).args(["deploy", name]).arg(work.project()))?;
    // Otherwise the kernel would still be busy with what the imports wrote and removed.
    seconds(&mut Command::new("sync"))?;
    let rebuild = medians(options.runs, || {
        Ok([
            seconds(foldhost(&ours).args(["rebuild", name]))?,
            seconds(Command::new(&this_program).args(["native-rebuild", name]).arg(&theirs))?,
        ])
    })?;
    let keys = same_rows(
        files("results.db"),
        &format!("SELECT key || ' ' || state FROM {name} ORDER BY key"),
    )?;
    table.row(
        &format!("`rebuild` of `{name}`, {keys} keys"),
        NATIVE,
        rebuild,
        "s",
        Target::Better(2.0),
    );

    if work == Work::Billing {
        let sql =
            "SELECT printf('%d %s %d %s %s', position, stream, revision, type, data) FROM events";
        let events = same_rows(files("events.db"), sql)?;
        ensure!(events == options.events, "{events} events were stored, not {}", options.events);
        let rows = "native inserts, with the usual index";
        table.row("`import` of NDJSON", rows, import, "s", Target::Better(3.0));
        table.row("Those events on disk", rows, disk, "MB", Target::Better(1.0));
    }
    Ok(())
}

/// Returns the seconds, and raises `peak` to the most memory that it was seen to have.
fn watched(command: &mut Command, peak: &mut f64) -> Result<f64> {
    let (started, mut child) = (Instant::now(), command.stdout(Stdio::null()).spawn()?);
    while child.try_wait()?.is_none() {
        *peak = peak.max(peak_mebibytes(child.id()).unwrap_or_default());
        std::thread::sleep(Duration::from_millis(5));
    }
    ensure!(child.wait()?.success(), "{command:?} failed");
    Ok(started.elapsed().as_secs_f64())
}

pub fn scale(options: &Options, table: &mut Table) -> Result<()> {
    let (scratch, runs, mut peak) = (scratch()?, options.runs.min(LARGE_RUNS), 0.0);
    let [large, usual] = ["large", "usual"].map(|name| scratch.path().join(name));
    let ndjson = |data: &PathBuf| data.with_extension("ndjson");
    Work::Billing.write(options, 10.0, &ndjson(&large))?;
    Work::Billing.write(options, 1.0, &ndjson(&usual))?;
    let mut import = |data: &PathBuf| {
        watched(foldhost(emptied(data)?).arg("import").arg(ndjson(data)), &mut peak)
    };
    let imports = medians(runs, || Ok([import(&large)?, import(&usual)?]))?;
    for data in [&large, &usual] {
        seconds(foldhost(data).args(["deploy", "billing", BILLING]))?;
    }
    let mut rebuild = |data| watched(foldhost(data).args(["rebuild", "billing"]), &mut peak);
    let rebuilds = medians(runs, || Ok([rebuild(&large)?, rebuild(&usual)?]))?;

    // Each event's cents are in the last field of its line.
    let mut cents = 0;
    for line in BufReader::new(fs::File::open(ndjson(&large))?).lines() {
        cents +=
            line?.rsplit(':').next().unwrap_or_default().trim_end_matches('}').parse::<u64>()?;
    }
    let results = Connection::open(tenant_file(&large, "results.db"))?;
    let sql = "SELECT sum(state ->> 'total_cents') FROM billing";
    ensure!(
        results.query_row(sql, [], |row| row.get::<_, u64>(0))? == cents,
        "the bills do not add up"
    );

    let log = Connection::open(tenant_file(&large, "events.db"))?;
    let indexed: u64 =
        log.query_row("SELECT sum(count) FROM stream_index", [], |row| row.get(0))?;
    ensure!(indexed == 10 * options.events, "{indexed} events are in streams");

    let (ten_times, usual) = ("of ten times the events and keys", "the usual size");
    table.row(&format!("`rebuild` {ten_times}"), usual, rebuilds, "s", Target::Within(12.0));
    table.row(&format!("`import` {ten_times}"), usual, imports, "s", Target::Within(12.0));
    table.row("The most memory in either", "1 GiB", [peak, 1024.0], "MiB", Target::Within(1.0));
    Ok(())
}

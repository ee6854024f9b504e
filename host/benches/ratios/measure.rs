//! Timing whole processes, and checking that two sides agree.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;

pub const BILLING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/demo/billing.wasm");

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Not the system's temporary folder, which may be in memory, where fsync is free.
pub fn scratch() -> Result<tempfile::TempDir> {
    Ok(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?)
}

pub fn foldhost(data: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_foldhost"));
    command.arg("--tenant=default").arg("--data").arg(data).env_remove("FOLDHOST_URL");
    command
}

pub fn tenant_file(data: &Path, name: &str) -> PathBuf {
    data.join("tenants/default").join(name)
}

pub fn seconds(command: &mut Command) -> Result<f64> {
    let started = Instant::now();
    let status = command.stdout(Stdio::null()).status()?;
    ensure!(status.success(), "{command:?} failed");
    Ok(started.elapsed().as_secs_f64())
}

pub fn printed(command: &mut Command) -> Result<String> {
    let output =
        command.stderr(Stdio::inherit()).output().with_context(|| format!("{command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?)
}

/// The most that a running process has had resident, in MiB.
pub fn peak_mebibytes(process: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    Ok(peak.context("no peak")?.parse::<f64>()? / 1024.0)
}

pub fn medians<const N: usize>(
    runs: u32,
    mut run_each: impl FnMut() -> Result<[f64; N]>,
) -> Result<[f64; N]> {
    let mut times = (0..runs).map(|_| run_each()).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|side| {
        times.sort_by(|a, b| a[side].total_cmp(&b[side]));
        times[times.len() / 2][side]
    }))
}

pub fn median_millis(count: u32, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let [median] = medians(count, || {
        let started = Instant::now();
        work().map(|()| [started.elapsed().as_secs_f64() * 1e3])
    })?;
    Ok(median)
}

/// Checks that plain SQL gives the same rows in both files, and counts them.
pub fn same_rows([ours, theirs]: [PathBuf; 2], sql: &str) -> Result<u64> {
    let (ours, theirs) = (Connection::open(ours)?, Connection::open(theirs)?);
    let (mut ours, mut theirs) = (ours.prepare(sql)?, theirs.prepare(sql)?);
    let text = |row: &rusqlite::Row<'_>| row.get::<_, String>(0);
    let (mut ours, mut theirs) = (ours.query_map([], text)?, theirs.query_map([], text)?);
    let mut count = 0;
    loop {
        let (ours, theirs) = (ours.next().transpose()?, theirs.next().transpose()?);
        ensure!(ours == theirs, "the two sides differ:\nfoldhost: {ours:?}\nnative:   {theirs:?}");
        if ours.is_none() {
            return Ok(count);
        }
        count += 1;
    }
}

//! Times foldhost beside hand-written native Rust, checks that they agree, and prints the ratios.
//!
//! Both sides run as whole processes, in turn, so that the machine's moods fall on both alike.

mod native;
mod reads;
mod server;
#[path = "../../src/cli/usage.rs"]
mod usage;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};
use rusqlite::Connection;

/// The baselines get the allocator that foldhost has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Options {
    /// How many events to generate
    #[arg(long, default_value_t = 2_000_000)]
    events: u64,
    /// How many customers have them; each gets up to four keys
    #[arg(long, default_value_t = 50_000)]
    customers: u64,
    /// How many results the reads are made on
    #[arg(long, default_value_t = 1_000_000)]
    results: u64,
    /// How many tenants share a server
    #[arg(long, default_value_t = 1000)]
    tenants: usize,
    /// Run only this part
    #[arg(long, value_parser = ["native", "reads", "fairness", "tenants"])]
    only: Option<String>,
    /// How often each side runs
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Seeds the generator
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
    #[command(subcommand)]
    baseline: Option<Baseline>,
}

/// This program starts itself again to run a baseline.
#[derive(Subcommand)]
enum Baseline {
    #[command(hide = true)]
    NativeImport { ndjson: PathBuf, folder: PathBuf },
    #[command(hide = true)]
    NativeRebuild { folder: PathBuf },
}

fn main() -> Result<()> {
    let options = Options::parse();
    match options.baseline {
        Some(Baseline::NativeImport { ndjson, folder }) => native::import(&ndjson, &folder),
        Some(Baseline::NativeRebuild { folder }) => native::rebuild(&folder),
        None => {
            let parts = [
                ("native", beside_native as fn(&Options) -> _),
                ("reads", beside_sqlite),
                ("fairness", server::fairness),
                ("tenants", server::many_tenants),
            ];
            let mut parts = parts
                .iter()
                .filter(|(name, _)| options.only.as_deref().is_none_or(|only| only == *name));
            parts.try_for_each(|(_, run)| run(&options))
        }
    }
}

/// Not the system's temporary folder, which may be in memory, where fsync is free.
fn scratch() -> Result<tempfile::TempDir> {
    Ok(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?)
}

fn write_usage(options: &Options, path: &Path) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    usage::write(options.events, options.customers, options.seed, &mut file)?;
    file.flush()?;
    Ok(file.get_ref().sync_all()?)
}

fn beside_sqlite(options: &Options) -> Result<()> {
    let (scratch, results) = (scratch()?, options.results);
    let rows = reads::run(scratch.path(), results, options.runs)?;
    println!("\nReads of {results} results through the library, equal on both sides.\n");
    println!("{:<22}{:>10}{:>10}{:>20}", "", "foldhost", "SQLite", "foldhost / SQLite");
    for (work, [ours, theirs]) in rows {
        println!("{work:<22}{ours:>10.1}{theirs:>10.1}{:>20.2}", ours / theirs);
    }
    let time = |count| reads::newest_first(scratch.path(), count);
    let [large, small] = medians(options.runs, || Ok([time(results)?, time(results / 10)?]))?;
    println!(
        "\nNewest first into one time-ordered key: {results} events take {large:.3} s, {:.1} times what a tenth take.",
        large / small
    );
    Ok(())
}

fn beside_native(options: &Options) -> Result<()> {
    let scratch = scratch()?;
    let [ndjson, ours, theirs] =
        ["usage.ndjson", "foldhost", "native"].map(|name| scratch.path().join(name));
    write_usage(options, &ndjson)?;

    let foldhost = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_foldhost"));
        command.arg("--tenant=default").arg("--data").arg(&ours);
        command
    };
    let this_program = std::env::current_exe()?;
    let baseline = |name| {
        let mut command = Command::new(&this_program);
        command.arg(name);
        command
    };
    let import = medians(options.runs, || {
        for folder in [&ours, &theirs] {
            _ = fs::remove_dir_all(folder);
            fs::create_dir(folder)?;
        }
        Ok([
            seconds(foldhost().arg("import").arg(&ndjson))?,
            seconds(baseline("native-import").args([&ndjson, &theirs]))?,
        ])
    })?;
    seconds(foldhost().args(["deploy", "billing", concat!(env!("OUT_DIR"), "/billing.wasm")]))?;
    let rebuild = medians(options.runs, || {
        Ok([
            seconds(foldhost().args(["rebuild", "billing"]))?,
            seconds(baseline("native-rebuild").arg(&theirs))?,
        ])
    })?;

    let folders = [ours.join("tenants/default"), theirs.clone()];
    let events = same_rows(
        &folders,
        "events.db",
        "SELECT printf('%d %s %d %s %s', position, stream, revision, type, data) FROM events",
    )?;
    let keys =
        same_rows(&folders, "results.db", "SELECT key || ' ' || state FROM billing ORDER BY key")?;
    ensure!(events == options.events, "{events} events were stored, not {}", options.events);
    let megabytes = |folder: &PathBuf| {
        fs::metadata(folder.join("events.db")).map(|file| file.len() as f64 / 1e6)
    };
    let disk = [megabytes(&folders[0])?, megabytes(&folders[1])?];

    let cores = std::thread::available_parallelism()?;
    println!(
        "{events} events and {keys} keys, equal on both sides. Medians of {} runs on {cores} cores.\n",
        options.runs
    );
    println!("{:<22}{:>10}{:>10}{:>20}", "", "foldhost", "native", "native / foldhost");
    for (work, [ours, theirs]) in [
        ("rebuild billing (s)", rebuild),
        ("import NDJSON (s)", import),
        ("events on disk (MB)", disk),
    ] {
        println!("{work:<22}{ours:>10.3}{theirs:>10.3}{:>20.2}", theirs / ours);
    }
    Ok(())
}

fn seconds(command: &mut Command) -> Result<f64> {
    let started = Instant::now();
    let status = command.stdout(Stdio::null()).status()?;
    ensure!(status.success(), "{command:?} failed");
    Ok(started.elapsed().as_secs_f64())
}

fn medians(runs: u32, mut run_both: impl FnMut() -> Result<[f64; 2]>) -> Result<[f64; 2]> {
    let mut times = (0..runs).map(|_| run_both()).collect::<Result<Vec<_>>>()?;
    Ok([0, 1].map(|side| {
        times.sort_by(|a, b| a[side].total_cmp(&b[side]));
        times[times.len() / 2][side]
    }))
}

/// Checks that plain SQL gives the same rows on both sides, and counts them.
fn same_rows(folders: &[PathBuf; 2], file: impl AsRef<Path>, sql: &str) -> Result<u64> {
    let (ours, theirs) =
        (Connection::open(folders[0].join(&file))?, Connection::open(folders[1].join(&file))?);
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

//! The command line parses, calls the library and prints. It holds no rule of the product.

mod demo;
mod events;
mod import;
mod output;
mod projections;
mod results;
mod spreadsheet;
mod tenant;
mod usage;
mod waiting;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use foldhost::{ErrorKind, Store};

use self::output::{Output, printable};

/// Event streams in SQLite, folded by sandboxed Wasm projections.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit codes: 0 done, 1 failed, 2 usage, 3 not found, 4 conflict, \
                                 5 projection faulted or not caught up in time."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Global {
    /// The data folder
    #[arg(
        long,
        global = true,
        value_name = "DIR",
        env = "FOLDHOST_DATA",
        default_value = "./foldhost-data"
    )]
    data: PathBuf,
    /// The tenant, which has a log and projections of its own
    #[arg(
        long,
        global = true,
        value_name = "NAME",
        env = "FOLDHOST_TENANT",
        default_value = "default"
    )]
    tenant: String,
    /// How many instances of a projection fold side by side [default: one for each core]
    #[arg(long, global = true, value_name = "N", env = "FOLDHOST_THREADS")]
    threads: Option<NonZeroUsize>,
    /// Print one JSON value a line
    #[arg(long, global = true)]
    json: bool,
    /// Do not ask before destroying data
    #[arg(long, short, global = true)]
    yes: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Show the whole story on generated data, in a temporary folder
    Demo,
    Append(events::Append),
    Link(events::Link),
    Delete(events::Delete),
    Import(import::Import),
    /// Print the log as NDJSON that `import` reads back
    Export,
    Read(events::Read),
    Streams(events::Streams),
    Deploy(projections::Deploy),
    Status(projections::ShowStatus),
    /// Show the end of what a projection has printed
    Logs(projections::Named),
    Get(results::Get),
    Query(results::Query),
    Sql(results::Sql),
    /// Fold the whole log again, and return when done
    Rebuild(projections::Named),
    /// Fold the whole log again on the side, and compare with the stored results
    Verify(projections::Named),
    /// Pass over the event at which a projection has faulted
    Skip(projections::Named),
    /// Remove a projection with its results and links; the events stay
    Remove(projections::Named),
    /// Look at or change the tenant
    #[command(subcommand)]
    Tenant(tenant::Command),
    /// Show where the files are, and the log's last position
    Info,
}

pub fn main() -> ExitCode {
    let Cli { command, global } = Cli::parse();
    let mut out = Output::new(global.json);
    let outcome = run(command, &global, &mut out);
    let Err(error) = outcome.and(out.flush()) else { return ExitCode::SUCCESS };
    // Whoever closed the pipe has all that they wanted.
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    _ = writeln!(io::stderr(), "error: {}", printable(&format!("{error:#}"), true));
    ExitCode::from(match error.downcast_ref().map(foldhost::Error::kind) {
        Some(ErrorKind::NotFound) => 3,
        Some(ErrorKind::Conflict) => 4,
        Some(ErrorKind::Projection) => 5,
        Some(ErrorKind::Input | ErrorKind::Storage) | None => 1,
    })
}

fn run(command: Command, global: &Global, out: &mut Output) -> Result<()> {
    let progress = out.progress();
    let open = || {
        let store = Store::open_tenant(&global.data, &global.tenant)?.with_progress(progress);
        Ok::<_, foldhost::Error>(match global.threads {
            Some(threads) => store.with_threads(threads),
            None => store,
        })
    };
    match command {
        Command::Demo => demo::run(&run_in_demo, out),
        Command::Append(append) => append.run(&open()?, out),
        Command::Link(link) => link.run(&open()?, out),
        Command::Delete(delete) => delete.run(&open()?, global.yes, out),
        Command::Import(import) => import.run(&open()?, out),
        Command::Export => events::export(&open()?, out),
        Command::Read(read) => read.run(&open()?, out),
        Command::Streams(streams) => streams.run(&open()?, out),
        Command::Deploy(deploy) => deploy.run(&open()?, out),
        Command::Status(status) => status.run(&open()?, out),
        Command::Logs(named) => named.logs(&open()?, out),
        Command::Get(get) => get.run(&open()?, out),
        Command::Query(query) => query.run(&open()?, out),
        Command::Sql(sql) => sql.run(&open()?, out),
        Command::Verify(named) => named.verify(&open()?, out),
        Command::Rebuild(named) => named.rebuild(&open()?, out),
        Command::Skip(named) => named.skip(&open()?, out),
        Command::Remove(named) => named.remove(&open()?, global.yes, out),
        Command::Tenant(command) => command.run(&open()?, out),
        Command::Info => tenant::info(&open()?, out),
    }
}

/// Names its own folder and tenant, so that the environment cannot point the demo at real data.
fn run_in_demo(arguments: &[&str], out: &mut Output) -> Result<()> {
    let start = ["foldhost", "--data=data", "--tenant=default"];
    let Cli { command, global } = Cli::try_parse_from(start.iter().chain(arguments))?;
    run(command, &global, out)
}

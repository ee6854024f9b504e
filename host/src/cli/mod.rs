//! The command line parses, calls the library and prints. It holds no rule of the product.

mod author;
mod backup;
mod demo;
mod events;
mod import;
mod output;
mod projections;
mod results;
mod serve;
mod spreadsheet;
mod tenant;
mod token;
mod usage;
mod waiting;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use foldhost::{Action, Api, Client, ErrorKind, Local};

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
    /// The server to go through [default: the one that holds the data folder, if any]
    #[arg(long, global = true, env = "FOLDHOST_URL")]
    url: Option<String>,
    /// The token for that server
    #[arg(long, global = true, env = "FOLDHOST_TOKEN", hide_env_values = true)]
    token: Option<String>,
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
    #[command(after_help = "Example: foldhost demo")]
    Demo,
    New(author::New),
    Build(author::Build),
    Test(author::Test),
    Serve(Box<serve::Serve>),
    /// Print a link that signs a browser in to the running server's console
    #[command(after_help = "Example: foldhost console --tenant acme")]
    Console,
    /// Make a stopped node's data folder one machine's again
    #[command(after_help = "Example: foldhost leave --data /var/lib/foldhost")]
    Leave,
    Restore(backup::Restore),
    /// Print what lets a shell complete commands and options
    #[command(
        after_help = "Example: foldhost completions fish > ~/.config/fish/completions/foldhost.fish"
    )]
    Completions {
        /// The shell
        shell: Shell,
    },
    #[command(hide = true)]
    Helper {
        task: String,
        millis: u64,
        bytes: u64,
    },
    #[command(flatten)]
    OnTenant(OnTenant),
}

#[derive(Subcommand)]
enum OnTenant {
    Append(events::Append),
    Link(events::Link),
    Delete(events::Delete),
    Import(import::Import),
    /// Print the log as NDJSON that `import` reads back
    #[command(after_help = "Example: foldhost export > log.ndjson")]
    Export,
    Read(events::Read),
    Streams(events::Streams),
    Deploy(projections::Deploy),
    Status(projections::ShowStatus),
    /// Show the end of what a projection has printed
    #[command(after_help = "Example: foldhost logs cart")]
    Logs(projections::Named),
    Get(results::Get),
    Query(results::Query),
    Sql(results::Sql),
    /// Fold the whole log again, and return when done
    #[command(after_help = "Example: foldhost rebuild cart")]
    Rebuild(projections::Named),
    /// Fold the whole log again on the side, and compare with the stored results
    #[command(after_help = "Example: foldhost verify cart")]
    Verify(projections::Named),
    /// Have the version that was live before take over again
    #[command(after_help = "Example: foldhost rollback cart")]
    Rollback(projections::Named),
    /// Stop folding a projection
    #[command(after_help = "Example: foldhost pause cart")]
    Pause(projections::Named),
    /// Carry on after a pause
    #[command(after_help = "Example: foldhost resume cart")]
    Resume(projections::Named),
    /// Pass over the event at which a projection has faulted
    #[command(after_help = "Example: foldhost skip cart")]
    Skip(projections::Named),
    /// Remove a projection with its results and links; the events stay
    #[command(after_help = "Example: foldhost remove cart")]
    Remove(projections::Named),
    /// Manage tenants, their limits and usage
    #[command(subcommand, after_help = "Example: foldhost tenant create acme")]
    Tenant(tenant::Command),
    /// Manage the tokens that a server takes
    #[command(subcommand, after_help = "Example: foldhost token create --scope read")]
    Token(token::Command),
    /// Show where the files are, and the log's last position
    #[command(after_help = "Example: foldhost info --tenant acme")]
    Info,
    /// Read the tenant's files whole, for damage
    #[command(after_help = "Example: foldhost check --tenant acme")]
    Check,
    Backup(backup::Backup),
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

/// This very binary, even if an upgrade has replaced its file.
fn helper() -> Result<PathBuf> {
    let own = PathBuf::from("/proc/self/exe");
    Ok(if own.exists() { own } else { std::env::current_exe()? })
}

/// Of the server that is named, or that holds the data folder.
fn client(global: &Global, tenant: &str) -> Result<Option<Client>> {
    let token = global.token.as_deref();
    Ok(match &global.url {
        Some(url) => Some(Client::new(url, token, tenant)?),
        None => Client::of_folder(&global.data, token, tenant)?,
    })
}

/// A server if there is one, and otherwise the files themselves.
fn connect(global: &Global, tenant: &str, out: &Output) -> Result<Box<dyn Api>> {
    if let Some(client) = client(global, tenant)? {
        return Ok(Box::new(client));
    }
    let (progress, threads, helper) = (out.progress(), global.threads, helper()?);
    Ok(Box::new(Local::new(&global.data, tenant, move |store| {
        let store = store.with_progress(progress.clone()).with_helper(&helper);
        match threads {
            Some(threads) => store.with_threads(threads),
            None => store,
        }
    })))
}

fn run(command: Command, global: &Global, out: &mut Output) -> Result<()> {
    let command = match command {
        Command::Demo => return demo::run(&run_in_demo, out),
        Command::New(new) => return new.run(out),
        Command::Build(build) => return build.run(out),
        Command::Test(test) => return test.run(out),
        Command::Serve(serve) => return serve.run(&global.data, &global.tenant, helper()?, out),
        Command::Console => return serve::console(client(global, &global.tenant)?, out),
        Command::Restore(_) | Command::Leave if global.url.is_some() => {
            bail!("this works on a data folder and not through a server; leave out --url")
        }
        Command::Leave => return serve::leave(&global.data, global.yes, out),
        Command::Restore(restore) => return restore.run(&global.data, global.yes, out),
        Command::Completions { shell } => {
            // Straight to standard output, a closed pipe would make it panic.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "foldhost", &mut script);
            return out.line(String::from_utf8(script)?.trim_end());
        }
        Command::Helper { task, millis, bytes } => {
            std::process::exit(foldhost::run_helper(&task, millis, bytes).into())
        }
        Command::OnTenant(command) => command,
    };
    let named = if let OnTenant::Tenant(command) = &command { command.tenant() } else { None };
    let api = connect(global, named.unwrap_or(&global.tenant), out)?;
    let api = api.as_ref();
    match command {
        OnTenant::Append(append) => append.run(api, out),
        OnTenant::Link(link) => link.run(api, out),
        OnTenant::Delete(delete) => delete.run(api, global.yes, out),
        OnTenant::Import(import) => import.run(api, out),
        OnTenant::Export => events::export(api, out),
        OnTenant::Read(read) => read.run(api, out),
        OnTenant::Streams(streams) => streams.run(api, out),
        OnTenant::Deploy(deploy) => deploy.run(api, out),
        OnTenant::Status(status) => status.run(api, out),
        OnTenant::Logs(named) => named.logs(api, out),
        OnTenant::Get(get) => get.run(api, out),
        OnTenant::Query(query) => query.run(api, out),
        OnTenant::Sql(sql) => sql.run(api, out),
        OnTenant::Verify(named) => named.verify(api, out),
        OnTenant::Rebuild(named) => named.act(Action::Rebuild, api, out),
        OnTenant::Rollback(named) => named.rollback(api, out),
        OnTenant::Pause(named) => named.act(Action::Pause, api, out),
        OnTenant::Resume(named) => named.act(Action::Resume, api, out),
        OnTenant::Skip(named) => named.act(Action::Skip, api, out),
        OnTenant::Remove(named) => named.remove(api, global.yes, out),
        OnTenant::Tenant(command) => command.run(api, global.yes, out),
        OnTenant::Token(command) => command.run(api, out),
        OnTenant::Info => tenant::info(api, out),
        OnTenant::Check => backup::check(api, out),
        OnTenant::Backup(backup) => backup.run(api, out),
    }
}

/// Names its own folder and tenant, so that the environment cannot point the demo at real data.
fn run_in_demo(arguments: &[&str], out: &mut Output) -> Result<()> {
    let start = ["foldhost", "--data=data", "--tenant=default"];
    let Cli { command, global } = Cli::try_parse_from(start.iter().chain(arguments))?;
    run(command, &Global { url: None, ..global }, out)
}

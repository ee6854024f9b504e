//! `backup`, `restore` and `check`.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use foldhost::Api;

use super::output::{Output, counted};

/// Save every tenant's log, projections and tokens in one file, while writers go on
#[derive(Args)]
#[command(after_help = "Example: foldhost backup monday.tar.gz")]
pub struct Backup {
    /// The file, or - for standard output; only an earlier backup is replaced
    file: PathBuf,
    /// Only this tenant; may be repeated
    #[arg(long, value_name = "TENANT")]
    only: Vec<String>,
}

/// Put a backup's tenants into a data folder that no server holds
#[derive(Args)]
#[command(after_help = "Example: foldhost restore monday.tar.gz --data restored")]
pub struct Restore {
    /// The backup, or - for standard input
    file: PathBuf,
    /// Only this tenant; may be repeated
    #[arg(long, value_name = "TENANT")]
    only: Vec<String>,
    /// Replace tenants that have data, and lose what they have got since the backup
    #[arg(long)]
    force: bool,
}

fn tenants(backup: &foldhost::Backup) -> String {
    match &backup.tenants[..] {
        [name] => format!("the tenant {name}"),
        names => counted(names.len() as u64, "tenant"),
    }
}

impl Backup {
    pub fn run(self, api: &dyn Api, out: &mut Output) -> Result<()> {
        if self.file.as_os_str() == "-" {
            ensure!(!io::stdout().is_terminal(), "a backup is not for a terminal; name a file");
            return Ok(api.backup_to(&mut io::BufWriter::new(io::stdout()), &self.only)?);
        }
        let backup = api.backup(&self.file, &self.only)?;
        out.report(&backup, format_args!("Saved {} in {}.", tenants(&backup), self.file.display()))
    }
}

impl Restore {
    pub fn run(self, data: &Path, yes: bool, out: &mut Output) -> Result<()> {
        let Self { file, only, force } = self;
        let input: Box<dyn io::Read> = match file.as_os_str() == "-" {
            true => Box::new(io::stdin()),
            false => Box::new(File::open(&file).with_context(|| file.display().to_string())?),
        };
        let question =
            format_args!("Replace what {} has of these tenants, for good?", data.display());
        ensure!(!force || yes || out.confirm(question)?, "nothing was restored");
        let restored = foldhost::restore(data, input, &foldhost::Restore { only, force })?;
        let (tenants, data) = (tenants(&restored), data.display());
        out.report(
            &restored,
            format_args!(
                "Restored {tenants} into {data}. Results are folded again as they are needed."
            ),
        )
    }
}

pub fn check(api: &dyn Api, out: &mut Output) -> Result<()> {
    let checked = api.check()?;
    let results = match checked.results_dropped {
        true => "The results were damaged, and are folded again as they are needed",
        false => "So are the results",
    };
    out.report(
        &checked,
        format_args!("The log is sound, up to position {}. {results}.", checked.position),
    )
}

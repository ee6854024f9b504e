//! `new`, `build` and `test`. None of them needs a data folder.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use foldhost::{Error, Json, Language, Mismatch, Tested};
use serde_json::json;

use super::output::{Output, counted};

/// More than this would bury the first, which is usually the cause of the rest.
const MISMATCHES_SHOWN: usize = 30;
const VALUE_COLUMNS: usize = 200;

/// Start a project that builds and passes its test
#[derive(Args)]
#[command(after_help = "Example: foldhost new balances --lang ts")]
pub struct New {
    /// A folder that is empty or does not exist
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The language
    #[arg(long, value_parser = languages())]
    lang: Language,
}

fn languages() -> impl TypedValueParser<Value = Language> {
    PossibleValuesParser::new(Language::ALL.map(Language::name)).try_map(|name| name.parse())
}

impl New {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let source = foldhost::new_project(&self.folder, self.lang)?;
        let folder = self.folder.display();
        out.report(
            &json!({"project": self.folder, "source": source}),
            format_args!(
                "Wrote {}. Next:\n\n  foldhost test {folder}\n  foldhost deploy balances {folder}",
                source.display()
            ),
        )
    }
}

/// Build a project into a component
#[derive(Args)]
#[command(after_help = "Example: foldhost build balances")]
pub struct Build {
    /// The project's folder
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

impl Build {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let built = foldhost::build_project(&self.folder);
        let component = built.with_context(|| self.folder.display().to_string())?;
        out.report(&json!({"component": component}), component.display())
    }
}

/// Fold a file of events, compare with the expected results, and check that the fold is pure
#[derive(Args)]
#[command(after_help = "Example: foldhost test cart.ts --events events.ndjson --watch")]
pub struct Test {
    /// A .wasm, .js or .ts file, or the folder of a project to build
    #[arg(default_value = ".")]
    source: PathBuf,
    /// Events as `import` reads them [default: events.ndjson, in or beside SOURCE]
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
    /// Results as `query --json` prints them [default: expected.ndjson, or NAME.expected.ndjson for other events]
    #[arg(long, value_name = "FILE")]
    expect: Option<PathBuf>,
    /// Write what comes out to that file
    #[arg(long)]
    update: bool,
    /// Test again whenever a file changes, until interrupted
    #[arg(long)]
    watch: bool,
}

impl Test {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let test = foldhost::Test::new(self.source, self.events, self.expect);
        if !self.watch {
            return self::report(&test, self.update, out);
        }
        loop {
            let wait_for_change = test.watch();
            if let Err(error) = self::report(&test, self.update, out) {
                out.remark(format_args!("error: {error:#}"))?;
            }
            out.say("\nWatching for changes; Ctrl-C ends it.\n")?;
            out.flush()?;
            wait_for_change();
        }
    }
}

fn report(test: &foldhost::Test, update: bool, out: &mut Output) -> Result<()> {
    let tested = test.run(update)?;
    if out.json {
        out.json_line(&tested)?;
    }
    let Tested { events, results, outputs, unexpected, impure, printed, .. } = &tested;
    if !printed.is_empty() {
        out.say(format_args!("It printed:\n{printed}"))?;
    }
    if let Some(fault) = tested.fault {
        return Err(Error::TestFaulted(fault.into()).into());
    }
    let (file, keys) = (test.expected_file().display(), counted(results.len() as u64, "result"));
    match unexpected {
        None if update || out.json => {}
        None => {
            results.iter().try_for_each(|it| out.row(it, ["key", "state"], [&it.key, &it.state]))?
        }
        Some(mismatches) => show(mismatches, ["expected", "got"], out)?,
    }
    if !impure.is_empty() {
        out.say(
            "With a fresh instance and a reloaded state for each event, it comes out otherwise:\n",
        )?;
        show(impure, ["at once", "one by one"], out)?;
    }
    ensure!(
        impure.is_empty(),
        "the fold is not pure: it keeps something outside its state, or its state does not survive JSON"
    );
    ensure!(
        tested.passed,
        "what came out differs from {file}; if it is right, keep it with --update"
    );
    let outputs = Some(*outputs).filter(|&count| count > 0).map(|count| counted(count, "output"));
    let (events, and) = (counted(*events, "event"), outputs.map(|it| format!(" and {it}")));
    let gave = format!("{events} gave {keys}{}", and.as_deref().unwrap_or_default());
    out.say(match unexpected {
        None if update => format!("{gave}, which are now in {file}. The fold is pure."),
        None => format!("\n{gave}, and the fold is pure. To expect these from now on, use --update."),
        Some(_) if and.is_some() && !tested.compared_outputs => format!(
            "{gave}. The results are as expected, and the fold is pure. {file} lists no outputs; --update adds them."
        ),
        Some(_) => format!("{gave}, as expected. The fold is pure."),
    })
}

fn show(mismatches: &[Mismatch], labels: [&str; 2], out: &mut Output) -> Result<()> {
    let width = labels.map(str::len).into_iter().max().unwrap_or_default();
    for Mismatch { item, field, values, .. } in mismatches.iter().take(MISMATCHES_SHOWN) {
        out.say(if field.is_empty() { item.clone() } else { format!("{item}, {field}") })?;
        for (label, value) in labels.iter().zip(values) {
            let value = value.as_ref().map_or("nothing", Json::as_str);
            let value = console::truncate_str(value, VALUE_COLUMNS, "…");
            out.say(format_args!("  {label:width$}  {value}"))?;
        }
    }
    match mismatches.len().saturating_sub(MISMATCHES_SHOWN) {
        0 if mismatches.is_empty() => Ok(()),
        0 => out.say(""),
        more => out.say(format_args!("and {more} more; --json lists them all.\n")),
    }
}

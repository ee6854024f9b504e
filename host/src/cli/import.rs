//! `import`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use foldhost::{Api, Csv, DecimalMark, Mapping, Upload};

use super::events::print_event;
use super::output::{Output, counted};

/// Import NDJSON, a JSON array or CSV, gzipped or not; all of it or nothing
///
/// Rows are events already (stream, type, data), or --stream and --type make events of them, with each
/// whole row as the data. In a template, {…} is a column name or a dotted path.
#[derive(Args)]
#[command(
    after_help = "Example: foldhost import carts.csv --stream 'cart-{cart_id}' --type '{kind}' --time '{at}'"
)]
pub struct Import {
    /// The file, or - for standard input
    file: PathBuf,
    /// Template for each row's stream
    #[arg(long, value_name = "TEMPLATE", requires = "kind")]
    stream: Option<String>,
    /// Template for each row's type
    #[arg(long = "type", value_name = "TEMPLATE", requires = "stream")]
    kind: Option<String>,
    /// Template for each row's time [default: now]
    #[arg(long, value_name = "TEMPLATE", requires = "stream")]
    time: Option<String>,
    /// Template for each row's id, which keeps a row from being written twice
    #[arg(long, value_name = "TEMPLATE", requires = "stream")]
    id: Option<String>,
    /// The array that holds the rows, inside a JSON document
    #[arg(long, value_name = "PATH")]
    root: Option<String>,
    /// The zone of times that give no offset, such as Europe/Amsterdam [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
    /// How times are spelled: a pattern such as '%d/%m/%Y %H:%M', or seconds or milliseconds
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// The encoding, unless it is UTF-8 or UTF-16 with a byte-order mark
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Check the whole file and show its first events, but write nothing
    #[arg(long)]
    dry_run: bool,
    /// Import a file that has been imported before
    #[arg(long)]
    again: bool,
    /// What stands between cells: one character, or tab [default: found out]
    #[arg(long, value_name = "CHAR", value_parser = delimiter, help_heading = "CSV")]
    delimiter: Option<char>,
    /// The line of the header [default: the first that holds the templates' columns]
    #[arg(long, value_name = "N", help_heading = "CSV")]
    header_line: Option<u64>,
    /// Take quotes as characters like any other
    #[arg(long, help_heading = "CSV")]
    literal_quotes: bool,
    /// point or comma; the other then separates thousands [default: found out]
    #[arg(long, value_name = "MARK", help_heading = "CSV")]
    decimal_mark: Option<DecimalMark>,
    /// Keep this column as text, though it holds only numbers; may be repeated
    #[arg(long, value_name = "COLUMN", help_heading = "CSV")]
    text: Vec<String>,
}

impl Import {
    pub fn run(self, api: &dyn Api, out: &mut Output) -> Result<()> {
        let Self { file, stream, kind, time, id, .. } = self;
        let options = foldhost::Import {
            mapping: stream.zip(kind).map(|(stream, kind)| Mapping { stream, kind, time, id }),
            root: self.root,
            timezone: self.timezone,
            time_format: self.time_format,
            encoding: self.encoding,
            csv: Csv {
                delimiter: self.delimiter,
                header_line: self.header_line,
                literal_quotes: self.literal_quotes,
                decimal_mark: self.decimal_mark,
                text_columns: self.text,
            },
            dry_run: self.dry_run,
            again: self.again,
        };
        let imported = match file.to_str() {
            Some("-") => api
                .import(Upload::Reader("standard input", &mut std::io::stdin().lock()), &options)?,
            _ => api.import(Upload::Path(&file), &options)?,
        };
        if options.dry_run && !out.json {
            imported.sample.iter().try_for_each(|event| print_event(event, out))?;
        }
        let verb = if options.dry_run { "Would import" } else { "Imported" };
        out.report(&imported, format_args!("{verb} {}.", counted(imported.events, "event")))?;
        if imported.repeated > 0 {
            out.say(format_args!(
                "Passed over {} already there by id.",
                counted(imported.repeated, "row")
            ))?;
        }
        imported.notes.iter().try_for_each(|note| out.say(note))
    }
}

fn delimiter(text: &str) -> Result<char> {
    Ok(if matches!(text, "tab" | "\\t") { '\t' } else { text.parse()? })
}

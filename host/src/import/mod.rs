//! Turns files into events.
//!
//! `source` gives a file's text, `json` and `csv` cut it into `row`s, and `mapping` makes an event of each.
//! That runs on one thread, and hands `batch`es to another that writes them.

mod batch;
mod columns;
mod csv;
mod header;
mod json;
mod mapping;
mod records;
mod row;
mod source;
mod template;
mod time;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver};

use jiff::Timestamp;
use serde::Serialize;

use self::batch::Batch;
pub use self::columns::DecimalMark;
pub use self::csv::Csv;
use self::mapping::Mapper;
pub use self::mapping::Mapping;
use self::row::{Row, RowLimit};
pub(crate) use self::source::Source;
use self::source::{Format, Text};
use self::time::TimeReader;
pub use self::time::parse_time;
use crate::database::{Size, Turn};
use crate::log::{Log, Rows, Writer};
use crate::model::{Error, ErrorKind, Event, Progress, Result};

const SAMPLE_EVENTS: usize = 3;
const BATCHES_AHEAD: usize = 16;

/// How to read a file. By default its rows are events already.
#[derive(Clone, Debug, Default)]
pub struct Import {
    /// Makes an event of each row, with the whole row as its data.
    pub mapping: Option<Mapping>,
    /// The dotted path of the array that holds the rows, inside a JSON document.
    pub root: Option<String>,
    /// The IANA time zone, or offset, of times that give none. The default is UTC.
    pub timezone: Option<String>,
    /// How times are spelled: a `strptime` pattern, `seconds` or `milliseconds`.
    pub time_format: Option<String>,
    /// The encoding of a file that is neither UTF-8 nor UTF-16 with a byte-order mark.
    pub encoding: Option<String>,
    /// How to read CSV.
    pub csv: Csv,
    /// Check everything, and write nothing.
    pub dry_run: bool,
    /// Go ahead though the same file has been imported before.
    pub again: bool,
}

/// What an import did, or would do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, serde::Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Imported {
    /// How many events were written.
    pub events: u64,
    /// How many rows were not written, because their ids show that they are there already.
    pub repeated: u64,
    /// What was assumed about the file, in sentences for the user to check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The first few events.
    #[serde(skip)]
    pub sample: Vec<Event>,
}

pub(crate) fn run(
    log: &Log,
    source: Source,
    options: &Import,
    room: Option<u64>,
    clock: fn() -> Timestamp,
    progress: &Progress,
) -> Result<Imported> {
    let has_times = options.mapping.as_ref().is_none_or(|mapping| mapping.time.is_some());
    if !has_times && (options.timezone.is_some() || options.time_format.is_some()) {
        return Err(Error::input(
            "--timezone and --time-format need --time, to say where the times are",
        ));
    }
    let times = TimeReader::new(options.timezone.as_deref(), options.time_format.as_deref())?;
    let mut mapper = Mapper::new(options.mapping.as_ref(), times)?;
    let text = Text::new(&source, options.encoding.as_deref(), progress)?;
    let limits = log.limits()?;
    let row_limit = RowLimit::new(&limits);
    let table = match (text.format()?, &options.root) {
        (Format::Json, _) => None,
        (Format::Csv, None) => {
            Some(csv::Table::survey(&text, &mapper.needs(), &options.csv, &row_limit)?)
        }
        (Format::Csv, Some(_)) => {
            return Err(source.refusal("--root is for JSON, and this is not JSON"));
        }
    };

    let (sender, batches) = mpsc::sync_channel(BATCHES_AHEAD);
    let parse = || {
        let (sender, mut batch) = (sender, Batch::default());
        let mut each = |row: &dyn Row, line| {
            mapper.event(row, |event| batch.push(line, event))?;
            if batch.is_full() {
                // Nobody sees this error: the writer has stopped for one of its own.
                sender.send(Ok(std::mem::take(&mut batch))).map_err(Error::input)?;
            }
            Ok(())
        };
        let parsed = match &table {
            Some(table) => table.rows(&mut each),
            None => json::rows(&text, options.root.as_deref(), &row_limit, &mut each),
        };
        // The rows before a bad one go first, so that the first error in the file is the one told.
        _ = sender.send(Ok(batch));
        _ = parsed.map_err(|error| sender.send(Err(error)));
    };
    // The file is hashed while it is imported.
    let (digest, is_over) = (OnceLock::new(), AtomicBool::new(false));
    let hash =
        || source.digest(options.root.as_deref(), &is_over).map_err(|error| error.to_string());
    // On a log that is shared this is a rehearsal, and the rows are kept for all machines to write.
    let mut rows = (log.is_shared() && !options.dry_run).then(|| log.new_rows());
    let (now, is_rehearsal) = (clock(), log.is_shared() || options.dry_run);
    let turn = if is_rehearsal { Turn::Private } else { Turn::Alone };
    let (mut imported, digest) = std::thread::scope(|scope| {
        let parser = scope.spawn(parse);
        scope.spawn(|| digest.get_or_init(hash));
        let imported = log.write(turn, now, Size::Bulk, |writer| {
            let refuse_repeat = |writer: &Writer<'_>, digest: &Result<String, String>| {
                let digest = digest.as_ref().map_err(|error| source.refusal(error))?;
                writer.refuse_repeat(&source.name, digest, options.again).map(|()| digest.clone())
            };
            let go_on = |writer: &Writer<'_>| {
                digest.get().map(|it| refuse_repeat(writer, it)).transpose().map(drop)
            };
            let written = match write(writer, batches, &text, room, rows.as_mut(), go_on) {
                // A bad row is told at once, without hashing the rest.
                Err(error @ Error::InFile { .. }) if error.kind() == ErrorKind::Input => {
                    return Err(error);
                }
                written => written,
            };
            // This error comes first, since a file that comes again can conflict with itself.
            let digest = refuse_repeat(writer, digest.get_or_init(hash))?;
            let imported = written?;
            writer.note_import(&digest)?;
            // A panic closes the channel just as the end of the file does, and must not be committed.
            parser.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            if is_rehearsal {
                writer.abandon();
            }
            Ok((imported, digest))
        });
        is_over.store(true, Relaxed);
        imported
    })?;
    if let Some(rows) = rows.filter(|rows| !rows.is_empty()) {
        let given = imported.events + imported.repeated;
        imported.events = log.import(now, &source.name, digest, options.again, rows)?;
        imported.repeated = given - imported.events;
    }
    let mut notes = table.map(|table| table.notes).unwrap_or_default();
    notes.extend(mapper.times.notes());
    Ok(Imported { notes, ..imported })
}

fn write(
    writer: &mut Writer<'_>,
    batches: Receiver<Result<Batch>>,
    text: &Text<'_>,
    room: Option<u64>,
    mut kept: Option<&mut Rows>,
    go_on: impl Fn(&Writer<'_>) -> Result<()>,
) -> Result<Imported> {
    let (mut rows, mut gaps) = (0, 0);
    for batch in batches {
        go_on(writer)?;
        let batch = batch?;
        let (lines, events): (Vec<_>, Vec<_>) = batch.events().unzip();
        writer
            .import(&events)
            .map_err(|(index, cause)| text.at(lines.get(index).copied().unwrap_or(1), cause))?;
        writer.check_room(room)?;
        if let Some(kept) = &mut kept {
            lines.iter().zip(&events).try_for_each(|(&line, event)| kept.add(line, event))?;
        }
        rows += events.len() as u64;
        gaps += events.iter().filter(|event| event.is_gap).count() as u64;
    }
    let (events, sample) = (writer.added(), writer.first_added(SAMPLE_EVENTS)?);
    if rows == 0 {
        writer.abandon();
    }
    Ok(Imported { events, repeated: rows - gaps - events, sample, notes: Vec::new() })
}

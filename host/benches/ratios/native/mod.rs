//! The baselines: hand-written native Rust on the same SQLite, as fast as we can make it on one thread.

mod folds;

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::Result;
use compact_str::CompactString;
use foldhash::HashMap;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::inputs::Work;

type States<S> = HashMap<CompactString, S>;

const STATES_PER_STATEMENT: usize = 64;

fn open(path: &Path, pragmas: &str) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection
        .execute_batch(&format!("PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; {pragmas}"))?;
    Ok(connection)
}

#[derive(Deserialize)]
struct Row<'a> {
    #[serde(borrow)]
    stream: Cow<'a, str>,
    #[serde(borrow, rename = "type")]
    kind: Cow<'a, str>,
    data: &'a RawValue,
}

/// Inserts into the conventional schema: a row for each event, and a unique index on stream and revision.
///
/// Like foldhost it makes one durable transaction. Its cache holds the whole index.
pub fn import(ndjson: &Path, folder: &Path) -> Result<()> {
    let mut connection =
        open(&folder.join("events.db"), "PRAGMA synchronous = FULL; PRAGMA cache_size = -262144;")?;
    let transaction = connection.transaction()?;
    transaction.execute_batch(
        "CREATE TABLE events (
             position INTEGER PRIMARY KEY, stream TEXT NOT NULL, revision INTEGER NOT NULL,
             type TEXT NOT NULL, time INTEGER NOT NULL, data TEXT NOT NULL, UNIQUE (stream, revision)
         )",
    )?;
    let mut insert = transaction.prepare("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)")?;
    let mut revisions = HashMap::<CompactString, u64>::default();
    let now = jiff::Timestamp::now().as_microsecond();
    let (mut file, mut line) =
        (BufReader::with_capacity(64 << 10, File::open(ndjson)?), String::new());
    while file.read_line(&mut line)? > 0 {
        let row: Row<'_> = serde_json::from_str(&line)?;
        let revision = revisions.entry(row.stream.as_ref().into()).or_default();
        insert.execute((&row.stream, *revision, &row.kind, now, row.data.get()))?;
        *revision += 1;
        line.clear();
    }
    drop(insert);
    Ok(transaction.commit()?)
}

pub fn rebuild(work: Work, folder: &Path) -> Result<()> {
    match work {
        Work::Billing => fold_all(work, folder, folds::billing()),
        Work::Balances => fold_all(work, folder, folds::balances),
        Work::Cart => fold_all(work, folder, folds::cart),
    }
}

/// The tuned loop: one scan into a hash map with inline keys, borrowed parsing, and one sorted write.
fn fold_all<S: Serialize>(
    work: Work,
    folder: &Path,
    mut fold: impl FnMut(&mut States<S>, folds::Event<'_>) -> Result<()>,
) -> Result<()> {
    let events = open(&folder.join("events.db"), "PRAGMA mmap_size = 2147483648;")?;
    let mut scan = events.prepare("SELECT stream, type, data FROM events ORDER BY position")?;
    let (mut rows, mut states) = (scan.query([])?, States::default());
    while let Some(row) = rows.next()? {
        let (stream, kind) = (row.get_ref_unwrap(0).as_bytes()?, row.get_ref_unwrap(1).as_bytes()?);
        fold(&mut states, folds::Event { stream, kind, data: row.get_ref_unwrap(2).as_str()? })?;
    }
    write(work.name(), folder, &states)
}

fn write<S: Serialize>(name: &str, folder: &Path, states: &States<S>) -> Result<()> {
    let mut sorted: Vec<_> = states.iter().map(|(key, state)| (key.clone(), state)).collect();
    sorted.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let mut results = open(&folder.join("results.db"), "PRAGMA synchronous = NORMAL;")?;
    let transaction = results.transaction()?;
    transaction.execute_batch(&format!(
        "DROP TABLE IF EXISTS {name};
         CREATE TABLE {name} (key TEXT PRIMARY KEY, state TEXT NOT NULL) WITHOUT ROWID;"
    ))?;
    let sql =
        |rows| format!("INSERT OR FAIL INTO {name} VALUES {}", vec!["(?, ?)"; rows].join(","));
    let mut insert = transaction.prepare(&sql(STATES_PER_STATEMENT))?;
    for rows in sorted.chunks(STATES_PER_STATEMENT) {
        if rows.len() < STATES_PER_STATEMENT {
            insert = transaction.prepare(&sql(rows.len()))?;
        }
        for (index, (key, state)) in rows.iter().enumerate() {
            insert.raw_bind_parameter(2 * index + 1, key.as_str())?;
            insert.raw_bind_parameter(2 * index + 2, serde_json::to_string(state)?)?;
        }
        insert.raw_execute()?;
    }
    drop(insert);
    Ok(transaction.commit()?)
}

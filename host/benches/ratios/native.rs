//! The baselines: hand-written native Rust on the same SQLite, as fast as we can make it on one thread.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result};
use compact_str::CompactString;
use foldhash::HashMap;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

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

#[derive(Deserialize)]
struct Usage<'a> {
    #[serde(borrow)]
    from: Cow<'a, str>,
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    at: Cow<'a, str>,
    seconds: u64,
    cents: i64,
}

#[derive(Default, Serialize)]
struct Bill {
    #[serde(serialize_with = "text")]
    name: CompactString,
    #[serde(serialize_with = "text")]
    month: CompactString,
    sms: u64,
    mms: u64,
    call_seconds: u64,
    total_cents: i64,
}

fn text<S: serde::Serializer>(text: &CompactString, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(text)
}

/// The tuned loop: one scan into a hash map with inline keys, borrowed parsing, and one sorted write.
pub fn rebuild(folder: &Path) -> Result<()> {
    let events = open(&folder.join("events.db"), "PRAGMA mmap_size = 2147483648;")?;
    let mut scan = events.prepare("SELECT stream, type, data FROM events ORDER BY position")?;
    let mut rows = scan.query([])?;
    let (mut bills, mut key) = (HashMap::<CompactString, Bill>::default(), String::new());
    while let Some(row) = rows.next()? {
        let category = row.get_ref_unwrap(0).as_bytes()?.split(|&byte| byte == b'-').next();
        let kind = row.get_ref_unwrap(1).as_bytes()?;
        if !matches!(category, Some(b"sms" | b"mms" | b"call"))
            || !matches!(kind, b"Sms" | b"Mms" | b"Call")
        {
            continue;
        }
        let usage: Usage<'_> = serde_json::from_str(row.get_ref_unwrap(2).as_str()?)?;
        let month = usage.at.get(..7).context("`at` is too short")?;
        key.clear();
        key.extend(["customers/", &usage.from, "/", month]);
        let bill = match bills.get_mut(key.as_str()) {
            Some(bill) => bill,
            None => bills
                .entry(key.as_str().into())
                .or_insert(Bill { month: month.into(), ..Bill::default() }),
        };
        bill.name = usage.name.as_ref().into();
        match kind {
            b"Sms" => bill.sms += 1,
            b"Mms" => bill.mms += 1,
            _ => bill.call_seconds += usage.seconds,
        }
        bill.total_cents += usage.cents;
    }
    write_bills(folder, &bills)
}

fn write_bills(folder: &Path, bills: &HashMap<CompactString, Bill>) -> Result<()> {
    let mut sorted: Vec<_> = bills.iter().map(|(key, bill)| (key.clone(), bill)).collect();
    sorted.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let mut results = open(&folder.join("results.db"), "PRAGMA synchronous = NORMAL;")?;
    let transaction = results.transaction()?;
    transaction.execute_batch(
        "DROP TABLE IF EXISTS billing;
         CREATE TABLE billing (key TEXT PRIMARY KEY, state TEXT NOT NULL) WITHOUT ROWID;",
    )?;
    let sql =
        |rows| format!("INSERT OR FAIL INTO billing VALUES {}", vec!["(?, ?)"; rows].join(","));
    let mut insert = transaction.prepare(&sql(STATES_PER_STATEMENT))?;
    for rows in sorted.chunks(STATES_PER_STATEMENT) {
        if rows.len() < STATES_PER_STATEMENT {
            insert = transaction.prepare(&sql(rows.len()))?;
        }
        for (index, (key, bill)) in rows.iter().enumerate() {
            insert.raw_bind_parameter(2 * index + 1, key.as_str())?;
            insert.raw_bind_parameter(2 * index + 2, serde_json::to_string(bill)?)?;
        }
        insert.raw_execute()?;
    }
    drop(insert);
    Ok(transaction.commit()?)
}

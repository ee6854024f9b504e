//! A stranger's SQL, in a child process: one function call can take hours, and one row gigabytes.

use std::io::{BufRead, BufReader, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Reader, Runner, SqlRow};
use crate::child::Helper;
use crate::model::{Error, Limit, Limits, Result};

pub(crate) struct Limited<'a> {
    pub helper: Helper<'a>,
    pub results: &'a Path,
    pub events: &'a Path,
}

#[derive(Serialize, Deserialize)]
struct Request {
    results: PathBuf,
    events: PathBuf,
    sql: String,
    /// None asks only for the views that it reads.
    row_bytes: Option<u64>,
}

impl Limited<'_> {
    /// The lines of the child's answer.
    fn ask<T: DeserializeOwned>(
        &self,
        sql: &str,
        row_bytes: Option<u64>,
    ) -> Result<impl Iterator<Item = Result<T>>> {
        let request = Request {
            results: self.results.into(),
            events: self.events.into(),
            sql: sql.into(),
            row_bytes,
        };
        let (limits, request) =
            ([Limit::SqlMillis, Limit::SqlMemoryBytes], serde_json::to_vec(&request));
        let output = self.helper.run("sql", limits, &request.map_err(lost)?, "the query")?;
        Ok(BufReader::new(output)
            .lines()
            .map(|line| serde_json::from_str(&line.map_err(lost)?).map_err(lost)))
    }
}

fn lost(error: impl std::fmt::Display) -> Error {
    Error::Storage(format!("cannot pass a query between processes: {error}"))
}

impl Runner for Limited<'_> {
    fn views(&self, sql: &str) -> Result<HashSet<String>> {
        self.ask(sql, None)?.collect()
    }

    fn run(
        &self,
        sql: &str,
        each: &mut dyn FnMut(SqlRow<'_>) -> ControlFlow<()>,
    ) -> Result<Vec<String>> {
        let mut lines = self.ask::<Vec<Value>>(sql, Some(self.helper.limits[Limit::SqlBytes]))?;
        let names = lines.next().transpose()?.unwrap_or_default();
        let columns: Vec<_> = names.iter().filter_map(Value::as_str).map(String::from).collect();
        for values in lines {
            if each(SqlRow { columns: &columns, values: values? }).is_break() {
                break;
            }
        }
        Ok(columns)
    }
}

/// The child's side. It writes the views, or the columns and then each row, a line each.
pub(crate) fn run_for_parent(request: &[u8], output: &mut dyn Write) -> Result<()> {
    let Request { results, events, sql, row_bytes } =
        serde_json::from_slice(request).map_err(lost)?;
    let reader = Reader::open(&results, &events)?;
    let mut write = |value: Value| writeln!(output, "{value}").map_err(lost);
    let Some(most) = row_bytes else {
        return reader.views(&sql)?.into_iter().try_for_each(|view| write(view.into()));
    };
    let mut limits = Limits::default();
    limits.set(Limit::SqlBytes, most)?;
    let (mut bytes, mut outcome) = (0, Ok(()));
    let columns = reader.run(&sql, &mut |row| {
        let header = if bytes == 0 { write(row.columns.into()) } else { Ok(()) };
        bytes += serde_json::to_vec(&row).map_or(0, |json| json.len());
        outcome = header
            .and_then(|()| limits.check(Limit::SqlBytes, bytes, "the query's answer"))
            .and_then(|()| write(row.values.into()));
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    if bytes == 0 { write(columns.into()) } else { outcome }
}

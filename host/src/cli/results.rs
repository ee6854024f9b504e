//! `get`, `query` and `sql`.

use std::fmt::Display;

use anyhow::{Result, ensure};
use clap::Args;
use foldhost::{Api, AsOf, Entry, Field, Filter, Freshness, Json, KeyState, SqlRow, Update};
use serde_json::Value;

use super::output::{Output, following, printing, unless_failed};
use super::spreadsheet::{Sheet, json_cell, text_cell, write_row};
use super::waiting::Waiting;

#[derive(Args)]
struct Moment {
    #[command(flatten)]
    waiting: Waiting,
    /// Give the results as of an earlier position, by folding the log up to it again
    #[arg(long, value_name = "POSITION", conflicts_with = "stale")]
    at: Option<u64>,
}

impl Moment {
    fn freshness(&self) -> Freshness {
        self.waiting.freshness(self.at)
    }
}

fn remark_if_stale(as_of: AsOf, out: &mut Output) -> Result<()> {
    if as_of.stale {
        out.remark(format_args!("Stale: this is as of position {}.", as_of.position))?;
    }
    Ok(())
}

/// Read one result, including everything appended so far
#[derive(Args)]
#[command(after_help = "Example: foldhost get cart cart-1")]
pub struct Get {
    /// The projection
    name: String,
    /// The result's key
    #[arg(allow_negative_numbers = true)]
    key: String,
    #[command(flatten)]
    moment: Moment,
}

impl Get {
    pub fn run(self, api: &dyn Api, out: &mut Output) -> Result<()> {
        let Self { name, key, moment } = self;
        let answer = api.get(&name, &key, moment.freshness())?;
        out.report(&answer, answer.state.as_ref().map_or("", Json::as_str))?;
        if out.json { Ok(()) } else { remark_if_stale(answer.as_of, out) }
    }
}

/// Read results, including everything appended so far
#[derive(Args)]
#[command(
    after_help = "Example: foldhost query statements --where month=2013-01 --order-by total_cents --desc --limit 5"
)]
pub struct Query {
    /// The projection
    name: String,
    /// Only keys that start with this
    #[arg(long, value_name = "P", default_value = "", hide_default_value = true)]
    prefix: String,
    /// Only states whose field compares so, with = != < <= > or >=; may be repeated
    #[arg(long = "where", value_name = "FIELD>=VALUE")]
    filters: Vec<Filter>,
    /// Only states with all of these words in the fields that the projection searches
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    search: Option<String>,
    /// Sort by this field [default: by key]
    #[arg(long, value_name = "FIELD")]
    order_by: Option<Field>,
    /// Reverse the order
    #[arg(long)]
    desc: bool,
    /// Stop after this many results
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Print CSV, with a column for each field
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Keep printing the results that change
    #[arg(long, conflicts_with_all = ["csv", "at", "order_by", "desc"])]
    follow: bool,
    #[command(flatten)]
    moment: Moment,
}

impl Query {
    pub fn run(self, api: &dyn Api, out: &mut Output) -> Result<()> {
        let Self { name, prefix, filters, search, order_by, desc, limit, csv, follow, moment } =
            self;
        ensure!(!(csv && out.json), "--csv and --json cannot go together");
        let query = foldhost::Query { prefix, filters, search, order_by, descending: desc, limit };
        let freshness = moment.freshness();
        if follow {
            return following(limit.unwrap_or(u64::MAX), out, print_update, |each| {
                api.follow_results(&name, &query, freshness, each)
            });
        }
        let mut sheet = csv.then(Sheet::new).transpose()?;
        let print = |entry: Entry| match &mut sheet {
            Some(sheet) => sheet.add(&entry),
            None => out.row(&entry, ["key", "state"], [&entry.key, &entry.state]),
        };
        let as_of = printing(print, |each| api.query(&name, &query, freshness, each))?;
        match sheet {
            Some(sheet) => sheet.write(&mut out.csv())?,
            None => out.or_say("No results.")?,
        }
        remark_if_stale(as_of, out)
    }
}

fn print_update(update: &Update, out: &mut Output) -> Result<()> {
    let Update::Changed(KeyState { key, state }) = update else {
        return out.report(update, "(The results have been replaced. All of them follow.)");
    };
    out.row(update, ["key", "state"], [key, &state.as_ref().map_or("(gone)", Json::as_str)])
}

/// Run a read-only SQL query over `events` and a view for each projection
#[derive(Args)]
#[command(
    after_help = "Example: foldhost sql 'SELECT month, sum(total_cents) FROM statements GROUP BY month'"
)]
pub struct Sql {
    /// One SELECT statement
    #[arg(allow_hyphen_values = true)]
    query: String,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    waiting: Waiting,
}

impl Sql {
    pub fn run(self, api: &dyn Api, out: &mut Output) -> Result<()> {
        ensure!(!(self.csv && out.json), "--csv and --json cannot go together");
        let (freshness, mut printed) = (self.waiting.freshness(None), Ok(()));
        if !self.csv {
            let answer = api.sql(&self.query, freshness, &mut |row| {
                unless_failed(&mut printed, print_row(&row, out))
            })?;
            printed?;
            out.or_say("No rows.")?;
            return remark_if_stale(answer.as_of, out);
        }
        let (mut sheet, mut has_header) = (out.csv(), false);
        let header =
            |columns: &[String]| columns.iter().map(|name| text_cell(name)).collect::<Vec<_>>();
        let mut print = |row: SqlRow<'_>| {
            if !std::mem::replace(&mut has_header, true) {
                write_row(&mut sheet, header(row.columns))?;
            }
            write_row(&mut sheet, row.values.iter().map(|value| json_cell(&value.to_string())))
        };
        let answer =
            api.sql(&self.query, freshness, &mut |row| unless_failed(&mut printed, print(row)))?;
        printed?;
        if !has_header {
            write_row(&mut sheet, header(&answer.columns))?;
        }
        sheet.flush()?;
        drop(sheet);
        remark_if_stale(answer.as_of, out)
    }
}

fn print_row(row: &SqlRow<'_>, out: &mut Output) -> Result<()> {
    fn shown(value: &Value) -> &dyn Display {
        match value {
            Value::Null => &"",
            Value::String(text) => text,
            number => number,
        }
    }
    out.wide_row(row, row.columns, row.values.iter().map(shown))
}

//! Reads of results through the library, beside the same reads made directly on its SQLite file.

use std::fmt::Write;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use foldhost::{Freshness, Import, Query, Store};
use rusqlite::{Connection, Params};

use crate::Options;
use crate::measure::{medians, scratch};
use crate::table::{Table, Target};

const STATEMENTS: &[u8] = include_bytes!("../../demo/statements.wasm");
const CART: &[u8] = include_bytes!("../../demo/cart.wasm");
const ROWS: u64 = 20;
const READS_PER_RUN: u32 = 2000;

type Rows = Vec<(String, String)>;

fn key(customer: u64) -> String {
    format!("customers/{customer}/2013-01")
}

/// A bill for each of `count` customers. Every twenty share a word in their names.
fn statements(folder: &Path, count: u64) -> Result<Store> {
    let (mut text, mut random) = (String::new(), fastrand::Rng::with_seed(1));
    for from in 0..count {
        let (family, cents) = (from % (count / ROWS), random.u64(..count));
        write!(
            text,
            r#"{{"stream":"sms-1","type":"Sms","data":{{"from":"{from}","name":"Family f{family}","#
        )?;
        writeln!(text, r#""at":"2013-01-01T00:00:00Z","cents":{cents}}}}}"#)?;
    }
    let store = Store::open(folder)?;
    store.import_from("generated", text.as_bytes(), &Import::default())?;
    store.deploy("statements", STATEMENTS)?;
    Ok(store)
}

fn query(store: &Store, query: &Query) -> Result<Rows> {
    let mut rows = Vec::new();
    store.query("statements", query, Freshness::default(), |entry| {
        rows.push((entry.key, entry.state.into()));
        ControlFlow::Continue(())
    })?;
    Ok(rows)
}

fn select(connection: &Connection, sql: &str, params: impl Params) -> Result<Rows> {
    Ok(connection
        .prepare_cached(sql)?
        .query_map(params, |row| row.try_into())?
        .collect::<Result<_, _>>()?)
}

/// Microseconds for one read on each side, after checking that both give the same twenty rows.
fn compare(runs: u32, below: u64, sides: [&dyn Fn(u64) -> Result<Rows>; 2]) -> Result<[f64; 2]> {
    let mut seed = 0;
    medians(runs, || {
        seed += 1;
        let rows = sides[0](seed)?;
        ensure!(rows.len() as u64 == ROWS && rows == sides[1](seed)?, "the two sides differ");
        let time = |read: &dyn Fn(u64) -> Result<Rows>| {
            let (started, mut random) = (Instant::now(), fastrand::Rng::with_seed(seed));
            (0..READS_PER_RUN).try_for_each(|_| read(random.u64(..below)).map(drop))?;
            anyhow::Ok(started.elapsed().as_secs_f64() * 1e6 / f64::from(READS_PER_RUN))
        };
        Ok([time(sides[0])?, time(sides[1])?])
    })
}

pub fn beside_sqlite(options: &Options, table: &mut Table) -> Result<()> {
    let (scratch, results, runs) = (scratch()?, options.results, options.runs);
    let folder = scratch.path();
    ensure!(
        results >= 10_000 && results.is_multiple_of(ROWS),
        "--results must be a multiple of 20, from 10,000"
    );
    let store = statements(folder, results)?;
    let sqlite = Connection::open(store.info()?.results_db)?;
    let families = results / ROWS;
    let members = |family: u64| (0..ROWS).map(move |nth| key(family + nth * families));

    let get = |key: String| {
        let state =
            store.get("statements", &key, Freshness::default())?.state.context("no such key")?;
        Ok((key, state.into()))
    };
    let get_directly = |key| {
        Ok(select(&sqlite, "SELECT key, state FROM statements WHERE key = ?", [key])?.remove(0))
    };
    let gets = compare(
        runs,
        families,
        [&|it| members(it).map(get).collect(), &|it| members(it).map(get_directly).collect()],
    )?;

    let range = |least| {
        let (filters, order_by) =
            (vec![format!("total_cents>={least}").parse()?], Some("total_cents".parse()?));
        query(&store, &Query { filters, order_by, limit: Some(ROWS), ..Query::default() })
    };
    let sql = "SELECT key, state FROM statements WHERE total_cents >= ? ORDER BY total_cents, key LIMIT 20";
    let ranges = compare(runs, results / 2, [&range, &|least| select(&sqlite, sql, [least])])?;

    let search =
        |family| query(&store, &Query { search: Some(format!("f{family}")), ..Query::default() });
    let sql = "SELECT key, state FROM _states_1 WHERE id IN (SELECT rowid FROM _states_1_search(?)) ORDER BY key";
    let searches =
        compare(runs, families, [&search, &|family| select(&sqlite, sql, [format!("f{family}")])])?;
    for (work, times) in
        [("20 `get`s", gets), ("An indexed range of 20", ranges), ("A search for 20", searches)]
    {
        let work = format!("{work} among {results} results, through the library");
        table.row(&work, "the query on the file", times, "µs", Target::Within(2.0));
    }
    let times = medians(runs, || {
        Ok([newest_first(folder, results)?, newest_first(folder, results / 10)?])
    })?;
    let work = format!("{results} events, newest first, into one time-ordered key");
    table.row(&work, "a tenth of them", times, "s", Target::Within(12.0));
    Ok(())
}

/// Seconds to import `count` events newest first into one time-ordered key, and read it.
fn newest_first(folder: &Path, count: u64) -> Result<f64> {
    let mut text = String::new();
    for index in 0..count {
        write!(text, r#"{{"stream":"cart-1","type":"Add","time":{},"#, 1_700_000_000 - index)?;
        writeln!(text, r#""data":{{"product_id":1,"product_name":"Tea","price_cents":1}}}}"#)?;
    }
    let folder = tempfile::tempdir_in(folder)?;
    let store = Store::open(&folder)?;
    store.deploy("cart", CART)?;
    let started = Instant::now();
    store.import_from("generated", text.as_bytes(), &Import::default())?;
    let cart = store.get("cart", "cart-1", Freshness::default())?.state.context("no cart")?;
    let seconds = started.elapsed().as_secs_f64();
    ensure!(
        cart.deserialize::<serde_json::Value>()?["total_cents"] == count,
        "the cart's total is wrong"
    );
    Ok(seconds)
}

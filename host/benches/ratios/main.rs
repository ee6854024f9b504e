//! Times foldhost beside hand-written native Rust and beside its peers, checks that they agree, and prints
//! the ratios. The two sides of each take turns, so that the machine's moods fall on both alike.

mod cluster;
mod folds;
mod inputs;
#[expect(dead_code, reason = "only the tests make servers fail")]
#[path = "../../../tests/clusters_lose_nothing/jetstream.rs"]
mod jetstream;
mod measure;
mod native;
mod peers;
mod reads;
mod requests;
mod served;
mod server;
mod table;
#[path = "../../src/cli/usage.rs"]
mod usage;
mod wide;

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::{Parser, Subcommand};

use self::inputs::Work;
use self::table::Table;

/// The baselines get the allocator that foldhost has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Part = fn(&Options, &mut Table) -> Result<()>;

const PARTS: [(&str, Part); 16] = [
    ("billing", |options, table| folds::beside_native(Work::Billing, options, table)),
    ("balances", |options, table| folds::beside_native(Work::Balances, options, table)),
    ("cart", |options, table| folds::beside_native(Work::Cart, options, table)),
    ("duckdb", peers::duckdb),
    ("languages", peers::languages),
    ("appends", requests::appends),
    ("latency", requests::latency),
    ("get", requests::get),
    ("scale", folds::scale),
    ("reads", reads::beside_sqlite),
    ("commands", wide::commands),
    ("projections", wide::many_projections),
    ("fairness", server::fairness),
    ("tenants", server::many_tenants),
    ("cluster", cluster::beside_one_machine),
    ("shares", cluster::shares),
];

#[derive(Parser)]
struct Options {
    /// How many events to generate
    #[arg(long, default_value_t = 2_000_000)]
    events: u64,
    /// How many customers have them; each gets up to four keys
    #[arg(long, default_value_t = 50_000)]
    customers: u64,
    /// How many results the reads are made on
    #[arg(long, default_value_t = 1_000_000)]
    results: u64,
    /// How many tenants share a server
    #[arg(long, default_value_t = 1000)]
    tenants: usize,
    /// Run only these parts
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(PARTS.map(|it| it.0)))]
    only: Vec<String>,
    /// How often each side runs
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Seeds the generator
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
    #[command(subcommand)]
    baseline: Option<Baseline>,
}

/// This program starts itself again to run a baseline.
#[derive(Subcommand)]
enum Baseline {
    #[command(hide = true)]
    NativeImport { ndjson: PathBuf, folder: PathBuf },
    #[command(hide = true)]
    NativeRebuild { work: Work, folder: PathBuf },
}

fn main() -> Result<()> {
    let options = Options::parse();
    match &options.baseline {
        Some(Baseline::NativeImport { ndjson, folder }) => return native::import(ndjson, folder),
        Some(Baseline::NativeRebuild { work, folder }) => return native::rebuild(*work, folder),
        None => {}
    }
    let mut table = Table::start(options.runs)?;
    for (name, part) in PARTS {
        if options.only.is_empty() || options.only.iter().any(|only| only == name) {
            part(&options, &mut table)?;
        }
    }
    table.finish();
    Ok(())
}

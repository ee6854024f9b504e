//! The folds that are timed, and generated events for each.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::measure::in_repository;
use crate::{Options, usage};

const PRODUCTS: u32 = 230;
const EVENTS_PER_CART: u64 = 1000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Work {
    Billing,
    /// What `foldhost new` starts a Rust project with: small events, keyed by stream.
    Balances,
    /// Carts that grow to about 200 lines.
    Cart,
}

impl Work {
    pub fn name(self) -> &'static str {
        match self {
            Self::Billing => "billing",
            Self::Balances => "balances",
            Self::Cart => "cart",
        }
    }

    pub fn project(self) -> PathBuf {
        match self {
            Self::Balances => in_repository("tests/guests/template"),
            _ => in_repository("examples").join(self.name()),
        }
    }

    /// Writes NDJSON, with `scale` times the events and keys that the options ask for.
    pub fn write(self, options: &Options, scale: f64, path: &Path) -> Result<()> {
        let [events, customers] =
            [options.events, options.customers].map(|it| (it as f64 * scale) as u64);
        let (mut out, mut random) =
            (BufWriter::new(File::create(path)?), fastrand::Rng::with_seed(options.seed));
        match self {
            Self::Billing => usage::write(events, customers, options.seed, &mut out)?,
            Self::Balances => {
                (0..events).try_for_each(|_| transaction(4 * customers, &mut random, &mut out))?
            }
            Self::Cart => (0..events).try_for_each(|nth| {
                change(nth, events.div_ceil(EVENTS_PER_CART), &mut random, &mut out)
            })?,
        }
        out.flush()?;
        Ok(out.get_ref().sync_all()?)
    }
}

fn transaction(accounts: u64, random: &mut fastrand::Rng, out: &mut impl Write) -> Result<()> {
    let (account, cents) = (random.u64(..accounts), random.u32(..100_000));
    let kind = if random.bool() { "Credit" } else { "Debit" };
    write!(out, r#"{{"stream":"account-{account}","type":"{kind}","#)?;
    Ok(writeln!(out, r#""data":{{"amount_cents":{cents}}}}}"#)?)
}

fn change(nth: u64, carts: u64, random: &mut fastrand::Rng, out: &mut impl Write) -> Result<()> {
    let (cart, product) =
        (if nth < carts { nth } else { random.u64(..carts) }, random.u32(..PRODUCTS));
    write!(out, r#"{{"stream":"cart-{cart}","#)?;
    if nth < carts {
        write!(
            out,
            r#""type":"Create","data":{{"customer_id":{cart},"customer_name":"Customer {cart}""#
        )?;
    } else if random.u8(..5) == 0 {
        write!(out, r#""type":"Remove","data":{{"product_id":"sku-{product}""#)?;
    } else {
        write!(out, r#""type":"Add","data":{{"product_id":"sku-{product}","#)?;
        write!(out, r#""product_name":"Product {product}","price_cents":{}"#, 100 + product * 7)?;
    }
    Ok(writeln!(out, "}}}}")?)
}

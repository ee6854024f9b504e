//! The examples' folds, with borrowed events and inline strings.

use std::borrow::Cow;

use anyhow::{Context, Result};
use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::States;

pub struct Event<'a> {
    pub stream: &'a [u8],
    pub kind: &'a [u8],
    pub data: &'a str,
}

impl Event<'_> {
    fn category(&self) -> &[u8] {
        self.stream.split(|&byte| byte == b'-').next().unwrap_or_default()
    }
}

fn state_of<'a, S: Default>(states: &'a mut States<S>, key: &str) -> &'a mut S {
    states.entry(key.into()).or_default()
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
pub struct Bill {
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

pub fn billing() -> impl FnMut(&mut States<Bill>, Event<'_>) -> Result<()> {
    let mut key = String::new();
    move |bills, event| {
        if !matches!(
            (event.category(), event.kind),
            (b"sms" | b"mms" | b"call", b"Sms" | b"Mms" | b"Call")
        ) {
            return Ok(());
        }
        let usage: Usage<'_> = serde_json::from_str(event.data)?;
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
        match event.kind {
            b"Sms" => bill.sms += 1,
            b"Mms" => bill.mms += 1,
            _ => bill.call_seconds += usage.seconds,
        }
        bill.total_cents += usage.cents;
        Ok(())
    }
}

#[derive(Deserialize)]
struct Transaction {
    amount_cents: i64,
}

#[derive(Default, Serialize)]
pub struct Account {
    balance_cents: i64,
}

pub fn balances(accounts: &mut States<Account>, event: Event<'_>) -> Result<()> {
    let sign = match (event.category(), event.kind) {
        (b"account", b"Credit") => 1,
        (b"account", b"Debit") => -1,
        (b"account", b"Closed") => 0,
        _ => return Ok(()),
    };
    let key = str::from_utf8(event.stream)?;
    if sign == 0 {
        accounts.remove(key);
    } else {
        let Transaction { amount_cents } = serde_json::from_str(event.data)?;
        state_of(accounts, key).balance_cents += sign * amount_cents;
    }
    Ok(())
}

#[derive(Default, Serialize)]
pub struct Cart {
    customer: Option<Customer>,
    items: Vec<Item>,
    total_cents: i64,
}

#[derive(Serialize, Deserialize)]
struct Customer {
    #[serde(rename(deserialize = "customer_id"))]
    id: u64,
    #[serde(rename(deserialize = "customer_name"))]
    name: String,
}

#[derive(Serialize)]
struct Item {
    #[serde(serialize_with = "text")]
    product_id: CompactString,
    #[serde(serialize_with = "text")]
    product_name: CompactString,
    price_cents: i64,
    quantity: u32,
}

#[derive(Deserialize)]
struct Product<'a> {
    #[serde(borrow)]
    product_id: Cow<'a, str>,
    #[serde(borrow, default)]
    product_name: Cow<'a, str>,
    #[serde(default)]
    price_cents: i64,
}

/// Like the example it searches the lines in turn. Unlike it, it takes the log's order for that of time.
pub fn cart(carts: &mut States<Cart>, event: Event<'_>) -> Result<()> {
    if !matches!((event.category(), event.kind), (b"cart", b"Create" | b"Add" | b"Remove")) {
        return Ok(());
    }
    let cart = state_of(carts, str::from_utf8(event.stream)?);
    if event.kind == b"Create" {
        cart.customer = Some(serde_json::from_str(event.data)?);
        return Ok(());
    }
    let Product { product_id, product_name, price_cents } = serde_json::from_str(event.data)?;
    match (cart.items.iter().position(|item| item.product_id == *product_id), event.kind) {
        (Some(line), b"Add") => {
            cart.items[line].quantity += 1;
            cart.total_cents += cart.items[line].price_cents;
        }
        (None, b"Add") => {
            let (product_id, product_name) = (product_id.into(), product_name.into());
            cart.items.push(Item { product_id, product_name, price_cents, quantity: 1 });
            cart.total_cents += price_cents;
        }
        (Some(line), _) => {
            cart.items[line].quantity -= 1;
            cart.total_cents -= cart.items[line].price_cents;
            if cart.items[line].quantity == 0 {
                cart.items.remove(line);
            }
        }
        (None, _) => {}
    }
    Ok(())
}

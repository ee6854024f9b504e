//! Embeds foldhost: appends events, deploys a script, and reads and follows its results.

use std::error::Error;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use foldhost::{
    Api, Deploy, ErrorKind, Expect, Freshness, KeyState, Local, NewEvent, Query, Store, Update,
};
use serde::Deserialize;
use serde_json::json;

const SCRIPT: &str = r#"
export default {
  from: { categories: ["account"] },
  init: () => ({ balance_cents: 0 }),
  fold(account, { type, data }) {
    account.balance_cents += type === "Credit" ? data.amount_cents : -data.amount_cents;
  },
};
"#;

#[derive(Deserialize)]
struct Account {
    balance_cents: i64,
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let store = Store::open(folder.path())?;
    store.deploy_file("balances", "balances.js", SCRIPT.as_bytes(), &Deploy::default())?;

    let credit = [NewEvent::new("Credit", json!({"amount_cents": 500}))];
    let opened = store.append("account-1", Expect::None, &credit)?;
    match store.append("account-1", Expect::None, &credit) {
        Err(error) if error.kind() == ErrorKind::Conflict => println!("refused: {error}"),
        other => println!("written again, at revision {}", other?.revision),
    }

    // By default a read includes everything that was appended before it.
    let answer = store.get("balances", "account-1", Freshness::default())?;
    let account: Account = answer.state.ok_or("no such account")?.deserialize()?;
    println!("read: {} cents at position {}", account.balance_cents, answer.as_of.position);

    let mut updates = follow(folder.path(), "balances").into_iter().filter_map(Result::transpose);
    show(updates.next().ok_or("no snapshot")??);
    let debit = [NewEvent::new("Debit", json!({"amount_cents": 120}))];
    store.append("account-1", Expect::Revision(opened.revision), &debit)?;
    show(updates.next().ok_or("no change")??);
    Ok(())
}

/// Sends a snapshot and then changes, with None between them, until the receiver is dropped.
fn follow(data: &Path, name: &'static str) -> Receiver<foldhost::Result<Option<Update>>> {
    let (data, (sender, receiver)) = (data.to_owned(), mpsc::sync_channel(0));
    thread::spawn(move || {
        let local = Local::new(&data, "default", |store| store);
        let mut send = |update| match sender.send(Ok(update)) {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        };
        let ended = local.follow_results(name, &Query::default(), Freshness::default(), &mut send);
        ended.or_else(|error| sender.send(Err(error)))
    });
    receiver
}

fn show(update: Update) {
    match update {
        Update::Changed(KeyState { key, state: Some(state) }) => println!("{key} is {state}"),
        Update::Changed(KeyState { key, state: None }) => println!("{key} is gone"),
        Update::Reset => println!("a new snapshot follows"),
    }
}

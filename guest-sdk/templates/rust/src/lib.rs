use foldhost_sdk::{Context, Definition, Event, Projection, Result};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
enum Transaction {
    Credit { amount_cents: i64 },
    Debit { amount_cents: i64 },
    Closed,
}

#[derive(Default, Serialize, Deserialize)]
struct Account {
    balance_cents: i64,
}

impl Projection for Account {
    type Data = Transaction;

    fn define() -> Definition<Transaction> {
        Definition::new().categories(["account"]).types(["Credit", "Debit", "Closed"])
    }

    fn fold(&mut self, event: &Event<Transaction>, context: &mut Context) -> Result {
        match event.data {
            Transaction::Credit { amount_cents } => self.balance_cents += amount_cents,
            Transaction::Debit { amount_cents } => self.balance_cents -= amount_cents,
            Transaction::Closed => context.remove(),
        }
        Ok(())
    }
}

foldhost_sdk::export!(Account);

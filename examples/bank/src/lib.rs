//! A balance for each `account-…` stream, with links that index its transactions and an alert on overdraft.

use foldhost_sdk::jiff::tz::TimeZone;
use foldhost_sdk::{Context, Definition, Event, Projection, Result, json};
use serde::{Deserialize, Serialize};

const LARGE_CENTS: i64 = 1_000_000;

#[derive(Deserialize)]
enum Transaction {
    Credit { amount_cents: i64 },
    Debit { amount_cents: i64 },
}

#[derive(Default, Serialize, Deserialize)]
struct Account {
    balance_cents: i64,
}

impl Projection for Account {
    type Data = Transaction;

    fn define() -> Definition<Transaction> {
        Definition::new().categories(["account"]).types(["Credit", "Debit"]).with_outputs()
    }

    fn fold(&mut self, event: &Event<Transaction>, context: &mut Context) -> Result {
        let (amount_cents, change) = match event.data {
            Transaction::Credit { amount_cents } => (amount_cents, amount_cents),
            Transaction::Debit { amount_cents } => (amount_cents, -amount_cents),
        };
        if amount_cents > LARGE_CENTS {
            context.link("large");
        }
        context.link(format!("year-{:04}", TimeZone::UTC.to_datetime(event.time).year()));

        let was_in_credit = self.balance_cents >= 0;
        self.balance_cents += change;
        if was_in_credit && self.balance_cents < 0 {
            context.emit("alerts", "Overdrawn", json!({"account": context.key()}))?;
        }
        Ok(())
    }
}

foldhost_sdk::export!(Account);

#[cfg(test)]
mod tests {
    use foldhost_sdk::{Output, json, testing::Log};

    use super::Account;

    #[test]
    fn only_the_debit_that_goes_below_zero_raises_an_alert() {
        let log = Log::new()
            .append("account-1", "Credit", json!({"amount_cents": 1_000_000}))
            .at("2023-12-31T23:59:59Z")
            .append("account-1", "Debit", json!({"amount_cents": 1_000_001}))
            .at("2024-01-01T00:00:00Z")
            .append("account-1", "Debit", json!({"amount_cents": 5}));
        assert_eq!(log.fold::<Account>().unwrap()["account-1"].balance_cents, -6);

        let link = |stream: &str| Output::Link(stream.into());
        let alert = Output::Emit {
            stream: "alerts".into(),
            kind: "Overdrawn".into(),
            data: r#"{"account":"account-1"}"#.into(),
            metadata: None,
        };
        assert_eq!(
            log.outputs::<Account>().unwrap(),
            [link("year-2023"), link("large"), link("year-2024"), alert, link("year-2024")]
        );
    }
}

//! Each month's revenue, from the results of `examples/billing`, deployed as `billing`.

use foldhost_sdk::{Context, Definition, Event, Projection, Result};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
struct Bill {
    month: String,
    total_cents: i64,
}

#[derive(Default, Serialize, Deserialize)]
struct Revenue {
    customers: u64,
    total_cents: i64,
    max_cents: i64,
}

impl Projection for Revenue {
    type Data = Bill;

    fn define() -> Definition<Bill> {
        Definition::<Bill>::new().results(["billing"]).key_by(|bill, keys| {
            keys.add(&bill.data.month);
            Ok(())
        })
    }

    fn fold(&mut self, bill: &Event<Bill>, _: &mut Context) -> Result {
        let cents = bill.data.total_cents;
        self.max_cents = if self.customers == 0 { cents } else { self.max_cents.max(cents) };
        self.customers += 1;
        self.total_cents += cents;
        Ok(())
    }
}

foldhost_sdk::export!(Revenue);

#[cfg(test)]
mod tests {
    use foldhost_sdk::{json, testing::Log};

    use super::Revenue;

    #[test]
    fn the_largest_bill_of_a_month_may_be_a_refund() {
        let months = Log::new()
            .result(
                "billing",
                "customers/1/2013-01",
                json!({"month": "2013-01", "total_cents": -30}),
            )
            .result(
                "billing",
                "customers/2/2013-01",
                json!({"month": "2013-01", "total_cents": -5}),
            )
            .fold::<Revenue>()
            .unwrap();
        assert_eq!(
            json!(months),
            json!({"2013-01": {"customers": 2, "total_cents": -35, "max_cents": -5}})
        );
    }
}

//! A join: each customer's order totals with their name. Deploy `examples/customers` and
//! `examples/order-totals` first, under those names. Both key their results by the customer's stream.

use foldhost_sdk::{Context, Definition, Event, Projection, Result};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Side {
    OrderTotals { orders: u64, total_cents: i64 },
    Customers { name: String },
}

#[derive(Default, Serialize, Deserialize)]
struct Orders {
    name: Option<String>,
    orders: u64,
    total_cents: i64,
}

impl Projection for Orders {
    type Data = Side;

    fn define() -> Definition<Side> {
        Definition::new()
            .results(["order-totals", "customers"])
            .index(["total_cents"])
            .search(["name"])
    }

    fn fold(&mut self, result: &Event<Side>, context: &mut Context) -> Result {
        match &result.data {
            &Side::OrderTotals { orders, total_cents } => {
                (self.orders, self.total_cents) = (orders, total_cents);
            }
            // The totals come first, so this customer has ordered nothing.
            Side::Customers { .. } if self.orders == 0 => context.remove(),
            Side::Customers { name } => self.name = Some(name.clone()),
        }
        Ok(())
    }
}

foldhost_sdk::export!(Orders);

#[cfg(test)]
mod tests {
    use foldhost_sdk::{json, testing::Log};

    use super::Orders;

    #[test]
    fn every_customer_with_orders_is_there_with_or_without_a_name() {
        let orders = Log::new()
            .result("customers", "customer-1", json!({"name": "Customer 1"}))
            .result("customers", "customer-2", json!({"name": "Customer 2"}))
            .result("order-totals", "customer-1", json!({"orders": 2, "total_cents": 700}))
            .result("order-totals", "customer-3", json!({"orders": 1, "total_cents": 50}))
            .fold::<Orders>()
            .unwrap();
        assert_eq!(
            json!(orders),
            json!({
                "customer-1": {"name": "Customer 1", "orders": 2, "total_cents": 700},
                "customer-3": {"name": null, "orders": 1, "total_cents": 50},
            })
        );
    }
}

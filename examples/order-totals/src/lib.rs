//! What each customer has ordered, from the `order-…` streams. `examples/orders` reads it.

use foldhost_sdk::{Context, Definition, Event, Projection, Result};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
struct Placed {
    #[serde(deserialize_with = "foldhost_sdk::text")]
    customer_id: String,
    total_cents: i64,
}

#[derive(Default, Serialize, Deserialize)]
struct Totals {
    orders: u64,
    total_cents: i64,
}

impl Projection for Totals {
    type Data = Placed;

    fn define() -> Definition<Placed> {
        Definition::<Placed>::new().categories(["order"]).types(["Placed"]).key_by(|event, keys| {
            keys.add(format_args!("customer-{}", event.data.customer_id));
            Ok(())
        })
    }

    fn fold(&mut self, event: &Event<Placed>, _: &mut Context) -> Result {
        self.orders += 1;
        self.total_cents += event.data.total_cents;
        Ok(())
    }
}

foldhost_sdk::export!(Totals);

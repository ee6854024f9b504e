//! The present name in each `customer-…` stream. `examples/orders` reads it.

use foldhost_sdk::{Context, Definition, Event, Projection, Result};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
struct Customer {
    name: String,
}

impl Projection for Customer {
    type Data = Self;

    fn define() -> Definition<Self> {
        Definition::new().categories(["customer"]).types(["Registered", "Renamed"])
    }

    fn fold(&mut self, event: &Event<Self>, _: &mut Context) -> Result {
        self.name.clone_from(&event.data.name);
        Ok(())
    }
}

foldhost_sdk::export!(Customer);

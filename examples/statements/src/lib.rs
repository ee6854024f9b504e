//! The bills of `examples/billing`, as documents that can be filtered, sorted and searched.

#[path = "../../billing/src/bill.rs"]
mod bill;

use bill::{Bill, Usage};
use foldhost_sdk::{Context, Definition, Event, Projection, Result};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
struct Statement(Bill);

impl Projection for Statement {
    type Data = Usage;

    fn define() -> Definition<Usage> {
        Bill::define().index(["month", "total_cents"]).search(["name"])
    }

    fn fold(&mut self, event: &Event<Usage>, context: &mut Context) -> Result {
        self.0.fold(event, context)
    }
}

foldhost_sdk::export!(Statement);

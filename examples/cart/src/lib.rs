//! A shopping cart for each `cart-…` stream, folded in the order that things happened.

use foldhost_sdk::{Context, Definition, Event, Projection, Result};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
enum Change {
    Create { customer_id: Id, customer_name: String },
    Add { product_id: Id, product_name: String, price_cents: i64 },
    Remove { product_id: Id },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "an id must be a whole number or a string")]
enum Id {
    Number(u64),
    Text(String),
}

#[derive(Default, Serialize, Deserialize)]
struct Cart {
    customer: Option<Customer>,
    items: Vec<Item>,
    total_cents: i64,
}

#[derive(Serialize, Deserialize)]
struct Customer {
    id: Id,
    name: String,
}

/// A line keeps the name and price that the product had when it went into the cart.
#[derive(Serialize, Deserialize)]
struct Item {
    product_id: Id,
    product_name: String,
    price_cents: i64,
    quantity: u32,
}

impl Projection for Cart {
    type Data = Change;

    fn define() -> Definition<Change> {
        Definition::new().categories(["cart"]).types(["Create", "Add", "Remove"]).in_time_order()
    }

    fn fold(&mut self, event: &Event<Change>, _: &mut Context) -> Result {
        match &event.data {
            Change::Create { customer_id, customer_name } => {
                self.customer =
                    Some(Customer { id: customer_id.clone(), name: customer_name.clone() });
            }
            Change::Add { product_id, product_name, price_cents } => {
                let line = self.line_of(product_id).unwrap_or_else(|| {
                    self.items.push(Item {
                        product_id: product_id.clone(),
                        product_name: product_name.clone(),
                        price_cents: *price_cents,
                        quantity: 0,
                    });
                    self.items.len() - 1
                });
                self.items[line].quantity += 1;
                self.total_cents += self.items[line].price_cents;
            }
            Change::Remove { product_id } => {
                if let Some(line) = self.line_of(product_id) {
                    self.items[line].quantity -= 1;
                    self.total_cents -= self.items[line].price_cents;
                    if self.items[line].quantity == 0 {
                        self.items.remove(line);
                    }
                }
            }
        }
        Ok(())
    }
}

impl Cart {
    fn line_of(&self, product_id: &Id) -> Option<usize> {
        self.items.iter().position(|item| item.product_id == *product_id)
    }
}

foldhost_sdk::export!(Cart);

#[cfg(test)]
mod tests {
    use foldhost_sdk::{json, testing::Log};

    use super::Cart;

    #[test]
    fn a_removal_that_arrives_early_still_takes_one_away() {
        let tea = json!({"product_id": "tea", "product_name": "Tea", "price_cents": 350});
        let carts = Log::new()
            .append("cart-1", "Remove", json!({"product_id": "tea"}))
            .at("2024-05-01T10:05:00Z")
            .append("cart-1", "Add", tea.clone())
            .at("2024-05-01T10:00:00Z")
            .append("cart-1", "Add", tea)
            .append("cart-1", "Remove", json!({"product_id": "absent"}))
            .fold::<Cart>()
            .unwrap();
        assert_eq!(carts["cart-1"].items[0].quantity, 1);
        assert_eq!(carts["cart-1"].total_cents, 350);
    }
}

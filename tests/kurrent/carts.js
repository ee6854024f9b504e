// Null removes a cart, and its next event starts from $init.
fromCategory("cart")
  .foreachStream()
  .when({
    $init: () => ({ items: {} }),
    ItemAdded(cart, { body }) {
      cart.items[body.sku] = (cart.items[body.sku] || 0) + body.quantity;
    },
    ItemRemoved(cart, { body }) {
      delete cart.items[body.sku];
    },
    Emptied: () => null,
  });

// Later events must not change the constant through the state.
const EMPTY = { skus: [] };
fromCategory("cart")
  .foreachStream()
  .when({
    $init: () => ({ skus: [] }),
    ItemAdded(cart, e) {
      cart.skus.push(e.body.sku);
    },
    Emptied: () => EMPTY,
  });

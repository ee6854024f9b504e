fromStream("$et-OrderPlaced").when({
  $any(sold, e) {
    for (const { sku, quantity } of e.body.items) sold[sku] = (sold[sku] ?? 0) + quantity;
  },
});

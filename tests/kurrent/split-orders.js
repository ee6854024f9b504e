fromCategory("order").when({
  OrderPlaced: function (s, e) {
    e.body.items.forEach(function (item, line) {
      emit("stock-" + item.sku, "Reserved", { order: e.eventId, line, quantity: item.quantity });
    });
  },
});

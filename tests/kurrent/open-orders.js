fromCategory("order")
  .foreachStream()
  .when({
    OrderPlaced: (s, e) => ({ open: true, lines: e.body.items.length }),
    OrderShipped(s) {
      s.open = false;
    },
    OrderCancelled(s) {
      s.open = false;
    },
  })
  .filterBy((s) => s.open)
  .transformBy((s) => s.lines)
  .outputState();

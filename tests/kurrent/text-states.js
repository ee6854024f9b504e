// Text that is JSON is taken as JSON.
fromCategory("order")
  .foreachStream()
  .when({
    OrderPlaced: (s, e) => JSON.stringify({ lines: e.body.items.length }),
    OrderPaid(s) {
      s.paid = true;
    },
    OrderCancelled: (s, e) => "cancelled: " + e.body.reason,
  });

fromCategory("order")
  .foreachStream()
  .when({
    $init: () => ({ payments: 0 }),
    $created(s, e) {
      s.first = e.eventType;
      emit("billed", "Seen", { order: e.partition });
    },
    OrderPaid(s) {
      s.payments++;
    },
    OrderCancelled(s) {
      s.cancelled = true;
    },
  });

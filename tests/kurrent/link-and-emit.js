fromAll()
  .foreachStream()
  .when({
    $any(s, e) {
      if (e.metadata === null) return null;
      linkTo("by-" + e.metadata.user, e);
      if (e.eventType === "OrderCancelled") emit("refunds", "RefundDue", e.body);
      s.seen = e.sequenceNumber;
    },
  });

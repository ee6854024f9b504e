// Only `true` passes a filter.
fromCategory("account")
  .foreachStream()
  .when({
    Opened: (s, e) => e.body,
  })
  .filterBy((s) => (s.currency === "NOK" ? true : s.owner));

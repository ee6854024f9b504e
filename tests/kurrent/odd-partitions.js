// Only strings and numbers are keys.
fromStream("notes")
  .partitionBy((e) => e.body)
  .when({
    Noted: (s, e) => ({ revision: e.sequenceNumber }),
  });

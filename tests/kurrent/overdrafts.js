fromCategory("account")
  .foreachStream()
  .when({
    $init: () => ({ cents: 0 }),
    Deposited(s, e) {
      s.cents += e.body.cents;
    },
    Withdrawn(s, e) {
      const before = s.cents;
      s.cents -= e.body.cents;
      if (before >= 0 && s.cents < 0) {
        emit(
          "alerts",
          "Overdrawn",
          { account: e.streamId, cents: s.cents },
          { by: e.metadata.user },
        );
      }
    },
  });

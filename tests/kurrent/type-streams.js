// Only types that are both read and handled count.
fromStreams("$et-Deposited", "$et-Opened")
  .partitionBy((e) => e.streamId)
  .when({
    $init: () => ({ cents: 0 }),
    Deposited(s, e) {
      s.cents += e.body.cents;
    },
    Withdrawn(s, e) {
      s.cents -= e.body.cents;
    },
  });

fromCategory("sensor")
  .foreachStream()
  .when({
    $init: () => ({ sum: 0, count: 0 }),
    Measured(s, e) {
      s.sum += e.body.celsius;
      s.count++;
    },
  })
  .transformBy((s) => ({ mean: s.sum / s.count }))
  .outputState();

fromStreams("order-100", "sensor-hall-1", "account")
  .partitionBy((e) => e.streamId)
  .when({
    $any: (s, e) => ({ keys: Object.keys(e).join(), text: JSON.stringify(e), event: e }),
  });

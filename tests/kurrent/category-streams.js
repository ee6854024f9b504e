fromStreams("$ce-sensor", "account", "$ce-account")
  .partitionBy((e) => e.streamId)
  .when({
    $init: () => 0,
    $any: (count) => count + 1,
  });

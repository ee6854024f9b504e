fromAll()
  .partitionBy((e) => e.metadata && e.metadata.$correlationId)
  .when({
    $init: () => ({ steps: [] }),
    $any(s, e) {
      s.steps.push(`${e.eventType} by ${e.metadata.user}`);
    },
  });

options({ resultStreamName: "debt", $includeLinks: false, reorderEvents: false, processingLag: 0 });
fromStream("account-1")
  .when({
    $init: () => ({ cents: 0 }),
    Deposited(s, e) {
      s.cents += e.body.cents;
    },
    Withdrawn(s, e) {
      s.cents -= e.body.cents;
    },
  })
  .filterBy((s) => s.cents < 0)
  .outputState();

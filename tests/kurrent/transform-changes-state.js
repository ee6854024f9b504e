// What a transform does to the state is not kept.
fromCategory("account")
  .foreachStream()
  .when({
    $init: () => ({ cents: 0 }),
    Deposited(s, e) {
      s.cents += e.body.cents;
    },
  })
  .transformBy(function (s) {
    s.cents /= 100;
    return s;
  });

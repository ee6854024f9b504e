// The streams `account` and `accounting-2026` are not in this category.
fromCategory("account")
  .foreachStream()
  .when({
    $init: function () {
      return { cents: 0 };
    },
    Opened: function (s, e) {
      s.owner = e.body.owner;
      return s;
    },
    Deposited: function (s, e) {
      s.cents += e.body.cents;
      return s;
    },
    Withdrawn: function (s, e) {
      s.cents -= e.data.cents;
      return s;
    },
  })
  .outputState();

// The guest's order has a null customer, and so no partition.
fromCategory("order")
  .partitionBy(function (e) {
    return e.body.customer;
  })
  .when({
    $init: function () {
      return { orders: 0, paid: 0 };
    },
    OrderPlaced: function (s, e) {
      s.orders++;
      s.partition = e.partition;
    },
    OrderPaid: function (s, e) {
      s.paid += e.body.cents;
    },
  });

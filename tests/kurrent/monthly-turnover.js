function month(event) {
  return event.created.substring(0, 7);
}
function add(state, event) {
  state.cents += event.body.cents;
  state.until = event.created;
}
fromAll()
  .partitionBy(month)
  .when({
    $init: function () {
      return { cents: 0 };
    },
    Deposited: add,
    Withdrawn: add,
  });

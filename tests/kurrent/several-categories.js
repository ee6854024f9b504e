fromCategories("cart", "order")
  .partitionBy((e) => e.category)
  .when({
    $init: () => ({ events: 0 }),
    $any(s, e) {
      s.events++;
      s.last = e.streamId;
    },
  });

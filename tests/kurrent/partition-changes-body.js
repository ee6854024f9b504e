// The handler gets the body as it was written.
fromAll()
  .partitionBy((e) => e.body?.items?.pop().sku)
  .when({
    $init: () => ({ sizes: [] }),
    OrderPlaced(s, e) {
      s.sizes.push(e.body.items.length);
    },
  });

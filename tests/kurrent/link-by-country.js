fromAll().when({
  OrderPlaced: function (s, e) {
    linkTo("country-" + (e.body.country || "unknown"), e);
    if (e.body.items.some((item) => item.cents > 10000)) linkTo("large", e);
    return null;
  },
});

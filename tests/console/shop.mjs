// A made-up shop, for the screenshot.

export const PROJECTIONS = {
  orders: `export default {
  from: { categories: ["order"] },
  index: ["total_cents"],
  search: ["products"],
  init: () => ({ country: null, products: [], total_cents: 0 }),
  fold(order, { data }) {
    order.country ??= data.country;
    order.products.push(data.product);
    order.total_cents += data.price_cents;
  },
};`,
  revenue: `export default {
  from: { results: ["orders"] },
  key: ({ data }) => data.country,
  init: () => ({ orders: 0, total_cents: 0 }),
  fold(country, { data }) {
    country.orders += 1;
    country.total_cents += data.total_cents;
  },
};`,
  balances: `export default {
  from: { categories: ["account"] },
  init: () => ({ balance_cents: 0 }),
  fold(account, { type, stream, data }, out) {
    const before = account.balance_cents;
    account.balance_cents += type === "Credit" ? data.amount_cents : -data.amount_cents;
    if (data.amount_cents > 95_000) out.link("large");
    if (before >= 0 && account.balance_cents < 0) out.emit("alerts", "Overdrawn", { account: stream });
  },
};`,
  audit: `export default {
  from: { streams: ["large"] },
  key: (event) => event.stream,
  init: () => ({ transfers: 0 }),
  fold(account) {
    account.transfers += 1;
  },
};`,
};

let seed = 1;
const below = (bound) => (seed = (seed * 48271) % 2147483647) % bound;
const oneOf = (words) => words[below(words.length)];

function event() {
  if (below(4) > 0) {
    return [
      `account-${1 + below(2000)}`,
      oneOf(["Credit", "Credit", "Debit"]),
      { amount_cents: below(100_000) },
    ];
  }
  const product = oneOf(["Green tea", "Coffee", "Teapot", "Grinder", "Cup"]);
  const data = {
    country: oneOf(["DE", "FR", "JP", "US"]),
    product,
    price_cents: 50 * (5 + below(90)),
  };
  return [`order-${1 + below(5000)}`, "ItemAdded", data];
}

export const events = (length) => Array.from({ length }, event);

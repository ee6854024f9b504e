/** @type {import("./sdk/foldhost").Projection<{ balance_cents: number }>} */
export default {
  from: { categories: ["account"], types: ["Credit", "Debit", "Closed"] },
  key: "stream",
  init: () => ({ balance_cents: 0 }),
  fold(account, event) {
    if (event.type === "Closed") return null;
    account.balance_cents += (event.type === "Credit" ? 1 : -1) * event.data.amount_cents;
    return account;
  },
};

import type { Projection } from "./sdk/foldhost";

interface Account {
  balance_cents: number;
}

interface Events {
  Credit: { amount_cents: number };
  Debit: { amount_cents: number };
  Closed: unknown;
}

export default {
  from: { categories: ["account"], types: ["Credit", "Debit", "Closed"] },
  key: "stream",
  init: () => ({ balance_cents: 0 }),
  fold(account, event) {
    switch (event.type) {
      case "Credit":
        return { balance_cents: account.balance_cents + event.data.amount_cents };
      case "Debit":
        return { balance_cents: account.balance_cents - event.data.amount_cents };
      case "Closed":
        return null;
    }
  },
} satisfies Projection<Account, Events>;

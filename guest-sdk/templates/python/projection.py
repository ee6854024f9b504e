"""The balance of each account."""

from dataclasses import dataclass

from foldhost import Context, Event, projection


@dataclass
class Credit:
    amount_cents: int


@dataclass
class Debit:
    amount_cents: int


@dataclass
class Closed:
    pass


@dataclass
class Account:
    balance_cents: int = 0


@projection(categories=["account"], types=["Credit", "Debit", "Closed"])
def balances(account: Account, event: Event[Credit | Debit | Closed], context: Context) -> None:
    match event.data:
        case Credit(amount_cents):
            account.balance_cents += amount_cents
        case Debit(amount_cents):
            account.balance_cents -= amount_cents
        case Closed():
            context.remove()

"""A phone bill for each customer and month, from the `sms`, `mms` and `call` streams."""

from dataclasses import dataclass

from foldhost import Context, Event, projection


@dataclass(slots=True)
class Usage:
    from_: str | int
    name: str
    at: str
    seconds: int | None
    cents: int


@dataclass(slots=True)
class Bill:
    name: str = ""
    month: str = ""
    sms: int = 0
    mms: int = 0
    call_seconds: int = 0
    total_cents: int = 0


def customer_month(event: Event[Usage]) -> str:
    usage = event.data
    if len(usage.at) < 7:
        raise ValueError("`at` is not an RFC 3339 time")
    return f"customers/{usage.from_}/{usage.at[:7]}"


@projection(categories=["sms", "mms", "call"], types=["Sms", "Mms", "Call"], key=customer_month)
def billing(bill: Bill, event: Event[Usage], context: Context) -> None:
    usage = event.data
    bill.name = usage.name
    if not bill.month:
        bill.month = usage.at[:7]
    if event.type == "Sms":
        bill.sms += 1
    elif event.type == "Mms":
        bill.mms += 1
    elif usage.seconds is None or usage.seconds < 0:
        raise ValueError("a call needs `seconds`, of 0 or more")
    else:
        bill.call_seconds += usage.seconds
    bill.total_cents += usage.cents

"""The conformance guest: each event says what the fold should do."""

import math
from dataclasses import dataclass, field

from foldhost import Context, Event, projection

calls = 0


@dataclass
class Order:
    keys: list[str] = field(default_factory=list)
    do: str = ""
    text: str = ""
    big: int = 0
    n: int = 0


@dataclass
class State:
    count: int = 0
    sum: int = 0
    text: str = ""
    ratio: float = 0.0
    last: str = ""


def keys(event: Event[Order]) -> list[str]:
    order = event.data
    if order.do == "fail-keys":
        raise ValueError(f"no keys: {order.text}")
    if order.do == "many-keys":
        return [str(number) for number in range(order.n)]
    return order.keys


def description(event: Event[Order]) -> str:
    who = event.metadata.get("who") if isinstance(event.metadata, dict) else None
    parts = [event.position, event.stream, event.revision, event.type, event.microseconds]
    parts += [event.id or "", who if isinstance(who, str) else "", *(event.via or ("", ""))]
    return "|".join(map(str, parts))


def recurse(depth: int) -> int:
    return recurse(depth + 1) + 1


@projection(
    streams=["solo"],
    categories=["c"],
    types=["Do", "Other"],
    key=keys,
    outputs=True,
    index=["count"],
    search=["text"],
)
def conformance(state: State, event: Event[Order], context: Context) -> None:
    global calls
    calls += 1
    order = event.data
    match order.do:
        case "remove":
            context.remove()
            return
        case "error":
            raise ValueError(f"cannot fold: {order.text}")
        case "crash":
            raise AssertionError("crashed")
        case "loop":
            while True:
                pass
        case "hog":
            kept = []
            while True:
                kept.append(bytearray(1 << 20))
        case "recurse":
            recurse(0)
        case "nan":
            state.ratio = math.nan
        case "print":
            print(order.text)
        case "calls":
            state.last = str(calls)
        case "describe":
            state.last = description(event)
        case "outputs":
            said = {"key": context.key, "text": order.text, "big": order.big}
            context.emit("out", "Said", said, metadata={"n": order.n})
            context.link("seen")
            context.emit("out", "Bare", {"key": context.key})
        case "many-links":
            for _ in range(order.n):
                context.link("seen")
    state.count += 1
    state.sum += order.big
    state.text = order.text or state.text
    state.ratio += 0.1 / state.count
    if order.do == "grow":
        state.text = "x" * order.n

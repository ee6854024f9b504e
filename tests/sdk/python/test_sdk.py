"""The Python SDK under ordinary Python. The conformance guest covers it inside the sandbox."""

import json
import math
import random
import unittest
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Any, Literal, NotRequired, TypedDict
from uuid import UUID

from foldhost import Context, Emit, Event, LinkTo, projection
from foldhost._codec import FieldError
from foldhost._json import DataReader, States
from foldhost.testing import Log


class Colour(Enum):
    RED = "red"


class Point(TypedDict):
    x: int
    y: NotRequired[date]


@dataclass
class Tree:
    children: list["Tree"] = field(default_factory=list)


@dataclass
class Doubled:
    number: int

    def __post_init__(self):
        self.number *= 2


def holder(annotation):
    """The states of a class with one field, named `held`."""
    return States(make_dataclass("Holder", [("held", annotation | None, None)]))


def read(annotation, text):
    reader = DataReader(annotation)
    return reader.make(*reader.values(text))


class StateTests(unittest.TestCase):
    def test_values_come_back_exactly(self):
        for annotation, value in [
            (int, -(2**70)),
            (float, 0.1 + 0.2),
            (float, -0.0),
            (float, 1),
            (str, 'é😀"\\\0\n\\u0041'),
            (Decimal, Decimal("1.10")),
            (datetime, datetime(2013, 1, 5, 1, 2, 3, 4, UTC)),
            (UUID, UUID(int=7)),
            (tuple[int, str], (1, "a")),
            (tuple[Colour, ...], (Colour.RED,)),
            (frozenset[int], frozenset({1})),
            (dict[int, Literal["a", 1]], {9: "a", 1: 1}),
            (Counter[date], Counter([date(2013, 1, 5)])),
            (Point, {"y": date(2013, 1, 5), "x": 1, "more": [None]}),
            (Tree, Tree([Tree()])),
            (Doubled, Doubled(1)),
            (Any, {"b": [1.0, True], "a": None}),
        ]:
            with self.subTest(value):
                states = holder(annotation)
                state = states.initial(value)
                self.assertEqual(repr(states.load(states.save(state))), repr(state))

    def test_hash_order_does_not_show(self):
        states = holder(set[str])
        self.assertEqual(states.save(states.initial(set("cba"))), '{"held":["a","b","c"]}')

    def test_what_would_change_is_refused_by_name(self):
        shared, stray = [], Tree()
        stray.extra = 1
        for annotation, value, path in [
            (float, math.nan, "held"),
            (int, True, "held"),
            (str, "\ud800", "held"),
            (list[int], (1,), "held"),
            (list[float], [0.0, math.inf], "held[1]"),
            (dict[str, int], defaultdict(int), "held"),
            (Any, {"a": {1: 2}}, "held.a"),
            (Any, {"a": Decimal(1)}, "held.a"),
            (Any, [shared, shared], "held[1]"),
            (Tree, stray, "held.extra"),
            (datetime, datetime(2013, 1, 5, tzinfo=timezone(timedelta(hours=1), "CET")), "held"),
        ]:
            with self.subTest(value), self.assertRaises(ValueError) as raised:
                states = holder(annotation)
                states.save(states.initial(value))
            self.assertIn(f"`{path}`", str(raised.exception))

    def test_a_type_that_shows_it_is_refused_at_once(self):
        for annotation in [bytes, deque[int], dict[float, int], str | date, list[Tree | Doubled]]:
            with self.subTest(annotation), self.assertRaisesRegex(TypeError, "`held`"):
                holder(annotation)

    def test_keys_cannot_share_a_default(self):
        shared = []
        with self.assertRaisesRegex(TypeError, "`held`"):
            States(
                make_dataclass("Holder", [("held", list, field(default_factory=lambda: shared))])
            )


@dataclass
class Flat:
    from_: str | int
    ratio: float
    flag: bool = False
    note: str | None = None


class DataTests(unittest.TestCase):
    def test_a_wrong_field_is_named(self):
        for text, words in [
            ('{"from":1.5,"ratio":1}', "`from` should be a string or a whole number"),
            ('{"from":1}', "`ratio` is missing"),
            ("[]", "should be an object"),
        ]:
            with self.assertRaisesRegex(FieldError, words):
                read(Flat, text)

    def test_a_decimal_keeps_its_digits_and_leaves_floats_alone(self):
        data = read(tuple[Decimal, float, Any], "[0.12345678901234567890,0.1,[0.1]]")
        self.assertEqual(repr(data), "(Decimal('0.12345678901234567890'), 0.1, [0.1])")

    def test_shortcuts_read_what_the_parser_reads(self):
        def outcome(read_values, text):
            try:
                return repr(read_values(text))
            except FieldError as error:
                return str(error)

        rng = random.Random(1)
        odd = ["", "é,}", 'a"b', "\\", 0, -7, 10**30, 1.5, -1e-9, 1e22, True, None, [1], {"a": 1}]
        reader, plain = DataReader(Flat), DataReader(Flat)
        for _ in range(30_000):
            data = {"from": "7", "to": 8, "ratio": 0.5, "flag": True, "note": None}
            for key in rng.sample(sorted(data), rng.randrange(3)):
                data[key] = rng.choice(odd)
                if rng.random() < 0.2:
                    del data[key]
            text = json.dumps(data, separators=(",", ":"), ensure_ascii=False)
            expected = outcome(lambda text: plain.check(json.loads(text)), text)
            self.assertEqual(outcome(reader.values, text), expected)
        self.assertLess(reader.parses, 20_000)


@dataclass
class Placed:
    EVENT_TYPE = "order.placed"
    items: list[str]


@dataclass
class Cancelled:
    pass


@projection(categories=["order"], key=lambda _: ["a", "b"], order="time", outputs=True)
def orders(items: list[list[str]], event: Event[Placed | Cancelled], context: Context) -> None:
    if isinstance(event.data, Cancelled):
        context.remove()
        context.emit("alerts", "Gone", {"at": event.time, "n": (1,)}, metadata=event.metadata)
        context.link("gone")
    else:
        event.data.items.append(context.key)
        items.append(event.data.items)


class FoldTests(unittest.TestCase):
    def setUp(self):
        self.log = (
            Log()
            .append("order-1", "order.placed", {"items": ["x"]}, time="2013-01-02T00:00:00Z")
            .append("order-1", "Cancelled", None, time="2013-01-01T00:00:00Z", metadata=[1])
            .append("cart-1", "Unread", None)
        )

    def test_each_key_gets_its_own_data(self):
        self.assertEqual(self.log.fold(orders), {"a": [["x", "a"]], "b": [["x", "b"]]})

    def test_outputs_come_in_order(self):
        gone = Emit("alerts", "Gone", '{"at":"2013-01-01T00:00:00+00:00","n":[1]}', "[1]")
        self.assertEqual(self.log.outputs(orders), [gone, LinkTo("gone")] * 2)

    def test_a_type_with_no_class_is_an_error(self):
        with self.assertRaisesRegex(ValueError, "the Lost event: it is none of order.placed"):
            self.log.append("order-1", "Lost", {}).fold(orders)

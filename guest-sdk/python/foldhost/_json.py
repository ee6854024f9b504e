"""The three things that a projection keeps in JSON: event data, states and outputs."""

import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cache
from types import NoneType
from typing import Any, get_origin

from . import _record as records
from ._codec import ANY_JSON, ANY_SCALAR, Codec, FieldError, write_text
from ._layout import shortcut
from ._record import Values
from ._schema import Schema, alternatives, is_record, resolved

Scanner = Callable[[str, int], tuple[Any, int]]

# A shortcut takes milliseconds to make, and slows the events that miss it, so there are few.
PARSES_BEFORE_SHORTCUTS = frozenset({200, 1000, 5000})


def scanner(parse_float: Callable[[str], Any] = float) -> Scanner:
    """The parser inside `json.loads`. The host's JSON is valid and compact, so that is enough."""
    scan: Scanner = vars(json.JSONDecoder(parse_float=parse_float))["scan_once"]
    return scan


class DataReader:
    """Reads event data of one type, as `make(*values(text))`."""

    def __init__(self, annotation: Any) -> None:
        schema, annotation = Schema(is_state=False), resolved(annotation)
        codec = schema.codec(annotation)
        self.scan = scanner(Decimal if schema.has_decimals else float)
        self.make: Callable[..., Any] = lambda value: value
        self.values: Callable[[str], Values] = self.parse
        self.check: Callable[[Any], Values] = lambda parsed: (codec.read(parsed),)
        # Set if they are all scalars, which makes them quick to match and to hand on.
        self.flat_fields: list[records.Field] = []
        self.parses = 0
        if is_record(annotation):
            fields = schema.fields(annotation)
            self.make = records.constructor(annotation, fields)
            self.check = records.values_reader(fields)
            if not fields:
                self.values = lambda _: ()
            elif all(field.is_scalar() for field in fields):
                self.flat_fields = fields
        elif annotation is NoneType:
            self.values = lambda _: (None,)
        elif codec is ANY_JSON:
            self.check = lambda parsed: (parsed,)

    def parse(self, text: str) -> Values:
        parsed = self.scan(text, 0)[0]
        values = self.check(parsed)
        if self.flat_fields:
            self.parses += 1
            if self.parses in PARSES_BEFORE_SHORTCUTS:
                self.values = shortcut(parsed, self.flat_fields, self.values)
        return values


class ReadersByType(dict[str, DataReader]):
    def __missing__(self, kind: str) -> DataReader:
        raise FieldError(f"is none of {', '.join(self)}: add a class for it, or narrow `types`")


def data_readers(annotation: Any) -> tuple[DataReader | None, ReadersByType]:
    """One reader for all events, or for a union of dataclasses one for each event type."""
    members = alternatives(annotation)
    try:
        if len(members) == 1 or not all(map(is_record, members)):
            return DataReader(annotation), ReadersByType()
        return None, ReadersByType(
            (getattr(cls, "EVENT_TYPE", cls.__name__), DataReader(cls)) for cls in members
        )
    except FieldError as error:
        raise TypeError(f"cannot read the events' data: {error}") from None


class States:
    """Makes, saves and loads the states of one type."""

    def __init__(self, annotation: Any) -> None:
        annotation = resolved(annotation)
        self.initial: Callable[[], Any] = get_origin(annotation) or annotation
        self.scan = scanner()
        try:
            self.codec = Schema(is_state=True).codec(annotation)
            self.check_initial()
        except FieldError as error:
            raise TypeError(f"cannot keep the state as JSON: {error}") from None

    def check_initial(self) -> None:
        cls = self.initial
        is_collection = isinstance(cls, type) and issubclass(cls, dict | list | set)
        if not is_collection and (not is_record(cls) or records.is_frozen(cls)):
            raise FieldError("should be a dataclass that is not frozen, a dict, a list or a set")
        try:
            states = [cls(), cls()]
        except TypeError as error:
            raise FieldError(f"needs a default for each field: {error}") from None
        # Written together, they show a default that keys would share.
        seen: set[int] = set()
        for state in states:
            self.codec.write(state, seen)

    def save(self, state: object) -> str:
        try:
            return self.codec.write(state, set())
        except FieldError as error:
            raise ValueError(f"cannot save the state as JSON: {error}") from None

    def load(self, text: str) -> Any:
        return self.codec.read(self.scan(text, 0)[0])


@cache
def output_codec(cls: type) -> Codec:
    return ANY_SCALAR if cls in ANY_SCALAR.value_types else Schema(is_state=True).codec(cls)


def write_output(value: Any) -> str:
    """An output is not read back, so its values need no annotations."""
    if not isinstance(value, Mapping | list | tuple | set | frozenset):
        return output_codec(value.__class__).write(value, None)
    is_object = isinstance(value, Mapping)
    texts = []
    for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        try:
            text = write_output(item)
            if is_object and type(key) not in (str, int):
                raise FieldError("is a key that is not a string or a whole number")
            texts.append(f"{write_text(str(key))}:{text}" if is_object else text)
        except FieldError as error:
            raise error.inside(key) from None
    if isinstance(value, set | frozenset):
        texts.sort()
    return f"{{{','.join(texts)}}}" if is_object else f"[{','.join(texts)}]"

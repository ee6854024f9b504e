"""Values to and from JSON, for each kind of type. What would not come back as it was is refused."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import repeat
from json.encoder import encode_basestring
from math import isfinite
from types import NoneType
from typing import Any, Self

# The ids of the mutable objects written so far. None for an output, which is never read back.
Seen = set[int] | None

SCALAR_NAMES = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "a boolean",
    NoneType: "None",
}


class FieldError(Exception):
    """A value or an annotation that does not fit. It gathers its path on the way out."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path = ""

    def inside(self, step: object) -> Self:
        self.path = (f"[{step}]" if type(step) is int else f".{step}") + self.path
        return self

    def __str__(self) -> str:
        subject = f"`{self.path.removeprefix('.')}`" if self.path else "it"
        return f"{subject} {self.problem}"


@dataclass(slots=True)
class Codec:
    """`read` takes what the JSON parser gave, and `write` returns JSON text."""

    expected: str
    # What `read` and `write` take. A union picks its member by them.
    parsed_types: tuple[type, ...]
    value_types: tuple[type, ...]
    read: Callable[[Any], Any]
    write: Callable[[Any, Seen], str]
    # Its values are immutable, and are what the parser gives.
    is_scalar: bool = False


def mismatch(expected: str, value: object) -> FieldError:
    shown = f"the {type(value).__name__} {value!r:.60}" if value is not None else "None"
    return FieldError(f"should be {expected}, but is {shown}")


def claim(value: object, seen: Seen) -> None:
    if seen is not None:
        if id(value) in seen:
            raise FieldError("is an object that is also held elsewhere: store a copy")
        seen.add(id(value))


def write_text(text: str) -> str:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise FieldError("holds a lone surrogate, which UTF-8 cannot") from None
    return encode_basestring(text)


def scalar(*types: type) -> Codec:
    expected = " or ".join(SCALAR_NAMES[each] for each in types)
    # An int is a valid float. It stays an int, so that a reload does not change it.
    value_types = (*types, int) if float in types else types
    parsed_types = (*value_types, Decimal) if float in types else value_types

    def read(parsed: Any) -> Any:
        if type(parsed) not in parsed_types:
            raise mismatch(expected, parsed)
        return float(parsed) if type(parsed) is Decimal else parsed

    def write(value: Any, _: Seen) -> str:
        kind = type(value)
        if kind not in value_types:
            raise mismatch(expected, value)
        if kind is str:
            return write_text(value)
        if kind is bool:
            return "true" if value else "false"
        if kind is float and not isfinite(value):
            raise FieldError(f"is {value}, and JSON has no such number")
        return "null" if value is None else repr(value)

    return Codec(expected, parsed_types, value_types, read, write, is_scalar=True)


ANY_SCALAR = scalar(*SCALAR_NAMES)


def choice(values: Mapping[Any, Any]) -> Codec:
    """An enum or a `Literal`, from its values by their JSON forms."""
    expected = "one of " + ", ".join(map(repr, values))
    # With the type in the key, True is not 1.
    by_form = {(type(form), form): value for form, value in values.items()}
    texts = {(type(value), value): ANY_SCALAR.write(form, None) for form, value in values.items()}
    parsed_types = tuple({type(form) for form in values})
    value_types = tuple({type(value) for value in values.values()})

    def read(parsed: Any) -> Any:
        if type(parsed) not in parsed_types or (type(parsed), parsed) not in by_form:
            raise mismatch(expected, parsed)
        return by_form[type(parsed), parsed]

    def write(value: Any, _: Seen) -> str:
        if type(value) not in value_types or (type(value), value) not in texts:
            raise mismatch("one of " + ", ".join(map(repr, values.values())), value)
        return texts[type(value), value]

    return Codec(expected, parsed_types, value_types, read, write)


def textual(cls: type, parse: Callable[[Any], Any], show: Callable[[Any], str]) -> Codec:
    """A type that JSON holds as a string."""
    expected = f"a {cls.__name__}"
    parsed_types = (str, int, Decimal) if cls is Decimal else (str,)

    def read(parsed: Any) -> Any:
        if type(parsed) in parsed_types:
            try:
                return parse(parsed)
            except (ValueError, ArithmeticError):
                pass
        raise mismatch(expected, parsed)

    def write(value: Any, seen: Seen) -> str:
        if type(value) is not cls:
            raise mismatch(expected, value)
        text = show(value)
        if seen is not None and repr(parse(text)) != repr(value):
            raise FieldError(f"is {value!r}, which would come back as {parse(text)!r}")
        return write_text(text)

    return Codec(expected, parsed_types, (cls,), read, write)


def array(cls: type, items: Codec | list[Codec]) -> Codec:
    """A list, tuple or set. A list of codecs fixes its length."""
    length = len(items) if isinstance(items, list) else None
    codecs: Iterable[Codec] = items if isinstance(items, list) else repeat(items)
    suffix = "" if length is None else f" of {length}"

    def read(parsed: Any) -> Any:
        if type(parsed) is not list or length not in (None, len(parsed)):
            raise mismatch(f"a list{suffix}", parsed)
        values: list[Any] = []
        try:
            for codec, item in zip(codecs, parsed, strict=False):
                values.append(codec.read(item))
        except FieldError as error:
            raise error.inside(len(values)) from None
        return values if cls is list else cls(values)

    def write(value: Any, seen: Seen) -> str:
        values: Collection[Any] = value
        if type(value) is not cls or length not in (None, len(values)):
            raise mismatch(f"a {cls.__name__}{suffix}", value)
        if cls is list or cls is set:
            claim(value, seen)
        texts: list[str] = []
        try:
            for codec, item in zip(codecs, values, strict=False):
                texts.append(codec.write(item, seen))
        except FieldError as error:
            raise error.inside(len(texts)) from None
        if cls is set or cls is frozenset:
            texts.sort()
        return f"[{','.join(texts)}]"

    return Codec(f"a {cls.__name__}{suffix}", (list,), (cls,), read, write)


def mapping(
    cls: type,
    keys: Codec,
    values: Codec,
    named: Mapping[str, Codec] | None = None,
    required: Iterable[str] = (),
) -> Codec:
    """A dict, in its own order. A `TypedDict` has `named` and `required` entries."""
    expected = f"a {cls.__name__}"
    named = {} if named is None else named

    def check_required(entries: Mapping[str, Any]) -> None:
        for name in required:
            if name not in entries:
                raise FieldError("is missing").inside(name)

    def read(parsed: Any) -> Any:
        if type(parsed) is not dict:
            raise mismatch("an object", parsed)
        check_required(parsed)
        entries = cls()
        for key, item in parsed.items():
            try:
                entries[keys.read(key)] = named.get(key, values).read(item)
            except FieldError as error:
                raise error.inside(key) from None
        return entries

    def write(value: Any, seen: Seen) -> str:
        entries: Mapping[str, Any] = value
        if type(value) is not cls:
            raise mismatch(expected, value)
        claim(entries, seen)
        check_required(entries)
        texts = []
        for key, item in entries.items():
            try:
                name = keys.write(key, seen)
            except FieldError as error:
                raise FieldError(f"has a key that {error.problem}") from None
            try:
                texts.append(f"{name}:{named.get(key, values).write(item, seen)}")
            except FieldError as error:
                raise error.inside(key) from None
        return f"{{{','.join(texts)}}}"

    return Codec(expected, (dict,), (cls,), read, write)


def union(members: list[Codec], expected: str = "") -> Codec:
    expected = expected or " or ".join(member.expected for member in members)
    readers: dict[type, Codec] = {}
    for member in members:
        for parsed_type in member.parsed_types:
            if readers.setdefault(parsed_type, member) is not member:
                raise FieldError(f"is {expected}, which JSON cannot tell apart")
    writers = {each: member for member in members for each in member.value_types}

    def read(parsed: Any) -> Any:
        if type(parsed) not in readers:
            raise mismatch(expected, parsed)
        return readers[type(parsed)].read(parsed)

    def write(value: Any, seen: Seen) -> str:
        if type(value) not in writers:
            raise mismatch(expected, value)
        return writers[type(value)].write(value, seen)

    return Codec(expected, tuple(readers), tuple(writers), read, write)


def forward(expected: str, parsed_type: type, value_type: type) -> Codec:
    """Stands for a type that may hold itself, until `read` and `write` are filled in."""

    def unfinished(*_: object) -> Any:
        raise NotImplementedError

    return Codec(expected, (parsed_type,), (value_type,), unfinished, unfinished)


def any_json() -> Codec:
    anything = forward("", object, object)
    members = [ANY_SCALAR, array(list, anything), mapping(dict, scalar(str), anything)]
    whole = union(members, "plain JSON, or have its type in an annotation")
    anything.read, anything.write = whole.read, whole.write
    return whole


ANY_JSON = any_json()

"""Turns type annotations into codecs."""

import dataclasses
from collections import Counter
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)
from uuid import UUID

from . import _codec as codecs
from . import _record as records
from ._codec import ANY_JSON, SCALAR_NAMES, Codec, FieldError

TEXTUAL = {
    Decimal: codecs.textual(Decimal, Decimal, str),
    UUID: codecs.textual(UUID, UUID, str),
    date: codecs.textual(date, date.fromisoformat, date.isoformat),
    datetime: codecs.textual(datetime, datetime.fromisoformat, datetime.isoformat),
}


def resolved(annotation: Any) -> Any:
    """Looks through what only renames or marks a type."""
    if get_origin(annotation) in (Annotated, Required, NotRequired):
        return resolved(get_args(annotation)[0])
    for attribute in ("__supertype__", "__value__"):
        if hasattr(annotation, attribute):
            return resolved(getattr(annotation, attribute))
    return NoneType if annotation is None else annotation


def alternatives(annotation: Any) -> list[Any]:
    """The members of a union, or else the type alone."""
    annotation = resolved(annotation)
    if get_origin(annotation) not in (Union, UnionType):
        return [annotation]
    return [each for member in get_args(annotation) for each in alternatives(member)]


def is_record(annotation: Any) -> bool:
    return isinstance(annotation, type) and dataclasses.is_dataclass(annotation)


class Schema:
    """The codecs of one state, or of one event's data."""

    def __init__(self, *, is_state: bool) -> None:
        self.is_state = is_state
        self.has_decimals = False
        self.classes: dict[type, Codec] = {}

    def codec(self, annotation: Any) -> Codec:
        members = alternatives(annotation)
        if Any in members or object in members:
            return ANY_JSON
        scalars = [member for member in members if member in SCALAR_NAMES]
        parts = [self.compound(member) for member in members if member not in scalars]
        if scalars:
            parts.append(codecs.scalar(*scalars))
        return parts[0] if len(parts) == 1 else codecs.union(parts)

    def compound(self, annotation: Any) -> Codec:
        cls, arguments = get_origin(annotation) or annotation, get_args(annotation)
        if cls in self.classes:
            return self.classes[cls]
        if cls in TEXTUAL:
            self.has_decimals |= cls is Decimal
            return TEXTUAL[cls]
        if cls is tuple and arguments and arguments[-1] is not ...:
            return codecs.array(tuple, [self.codec(argument) for argument in arguments])
        if cls in (list, tuple, set, frozenset):
            return codecs.array(cls, self.codec(arguments[0] if arguments else Any))
        if cls in (dict, Counter):
            keys = self.key(arguments[0] if arguments else str)
            return codecs.mapping(cls, keys, self.codec(arguments[1] if arguments[1:] else Any))
        if cls is Literal:
            return codecs.choice({getattr(each, "value", each): each for each in arguments})
        if isinstance(cls, type) and issubclass(cls, Enum):
            return codecs.choice({member.value: member for member in cls})
        if is_typeddict(cls):
            return self.typed_dict(cls)
        if is_record(cls):
            return self.record(cls)
        name = getattr(cls, "__name__", cls)
        raise FieldError(f"has the type {name}, which does not come back from JSON")

    def key(self, annotation: Any) -> Codec:
        if resolved(annotation) is int:
            return codecs.textual(int, int, str)
        codec = self.codec(str if annotation is Any else annotation)
        if codec.parsed_types != (str,) and codec is not TEXTUAL[Decimal]:
            raise FieldError(f"has keys that are {codec.expected}, which JSON cannot hold")
        return codec

    def member(self, name: str, annotation: Any) -> Codec:
        try:
            return self.codec(annotation)
        except FieldError as error:
            raise error.inside(name) from None

    def typed_dict(self, cls: Any) -> Codec:
        hints = get_type_hints(cls, include_extras=True)
        # `__required_keys__` cannot see into annotations that are strings.
        required = [
            name
            for name, hint in hints.items()
            if get_origin(hint) is Required
            or (name in cls.__required_keys__ and get_origin(hint) is not NotRequired)
        ]
        named: dict[str, Codec] = {}
        self.classes[cls] = codecs.mapping(dict, self.key(str), ANY_JSON, named, required)
        named.update({name: self.member(name, hint) for name, hint in hints.items()})
        return self.classes[cls]

    def fields(self, cls: type) -> list[records.Field]:
        hints = get_type_hints(cls)
        return [
            records.Field(field, self.member(field.name, hints[field.name]))
            for field in dataclasses.fields(cls)
            if field.init or self.is_state
        ]

    def record(self, cls: type) -> Codec:
        codec = self.classes[cls] = codecs.forward(f"a {cls.__name__}", dict, cls)
        fields = self.fields(cls)
        read_values = records.values_reader(fields)
        make: Callable[..., Any] = (
            records.restorer(cls, fields) if self.is_state else records.constructor(cls, fields)
        )
        codec.read = lambda parsed: make(*read_values(parsed))
        codec.write = records.writer(cls, fields)
        return codec

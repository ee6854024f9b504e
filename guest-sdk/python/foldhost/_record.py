"""Dataclasses to and from JSON objects.

Nearly all of a fold's overhead is here, so each class gets functions of its own, compiled from
text, in which the check of a scalar field is not a call.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import MISSING
from json.encoder import encode_basestring
from keyword import iskeyword
from types import NoneType
from typing import Any

from ._codec import SCALAR_NAMES, Codec, FieldError, Seen, claim, mismatch, write_text

Values = tuple[Any, ...]


class Field:
    def __init__(self, declared: dataclasses.Field[Any], codec: Codec) -> None:
        self.declared = declared
        self.codec = codec
        self.attribute = declared.name
        bare = declared.name.removesuffix("_")
        self.name = bare if iskeyword(bare) else declared.name
        has_default = declared.default is not MISSING or declared.default_factory is not MISSING
        self.is_optional = has_default or NoneType in codec.value_types

    def is_scalar(self) -> bool:
        """Whether its default is a scalar too, which the annotation does not guarantee."""
        if not self.codec.is_scalar or self.declared.default_factory is not MISSING:
            return False
        return self.declared.default is MISSING or type(self.declared.default) in SCALAR_NAMES

    def absent(self) -> Any:
        if self.declared.default is not MISSING:
            return self.declared.default
        if self.declared.default_factory is not MISSING:
            return self.declared.default_factory()
        if self.is_optional:
            return None
        raise FieldError("is missing").inside(self.name)

    def write(self, value: Any, seen: Seen) -> str:
        try:
            return self.codec.write(value, seen)
        except FieldError as error:
            raise error.inside(self.name) from None

    def read(self, parsed: Any) -> Any:
        if parsed is MISSING:
            return self.absent()
        try:
            return self.codec.read(parsed)
        except FieldError as error:
            raise error.inside(self.name) from None


def compile_function(parameters: str, body: list[str], fields: list[Field], **names: Any) -> Any:
    names |= {f"field{index}": field for index, field in enumerate(fields)}
    names |= {"MISSING": MISSING, "mismatch": mismatch}
    source = "\n    ".join([f"def generated({parameters}):", *body])
    exec(compile(source, "<foldhost>", "exec"), names)
    return names["generated"]


def values_reader(fields: list[Field]) -> Callable[[Any], Values]:
    """Reads the fields' values from a parsed object, in order."""
    body = ["if type(parsed) is not dict: raise mismatch('an object', parsed)"]
    for index, field in enumerate(fields):
        if field.is_optional:
            body.append(f"value{index} = parsed.get({field.name!r}, MISSING)")
        else:
            body.append(f"try: value{index} = parsed[{field.name!r}]")
            body.append(f"except KeyError: value{index} = MISSING")
        read = f"value{index} = field{index}.read(value{index})"
        if field.codec.is_scalar:
            checks = (
                f"value{index} is not None"
                if each is NoneType
                else f"type(value{index}) is not {each.__name__}"
                for each in field.codec.value_types
            )
            read = f"if {' and '.join(checks)}: {read}"
        body.append(read)
    body.append(f"return ({''.join(f'value{index}, ' for index in range(len(fields)))})")
    reader: Callable[[Any], Values] = compile_function("parsed", body, fields)
    return reader


def constructor(cls: type, fields: list[Field]) -> Callable[..., Any]:
    """Makes event data from its values, through `__init__`."""
    if not any(field.declared.kw_only for field in fields):
        return cls
    names = [field.attribute for field in fields]
    return lambda *values: cls(**dict(zip(names, values, strict=True)))


def restorer(cls: type, fields: list[Field]) -> Callable[..., Any]:
    """Makes a state from its values, without `__init__`, which might change them again."""
    body = ["record = object.__new__(cls)"]
    is_guarded = any("__setattr__" in vars(base) for base in cls.__mro__[:-1])
    for index, field in enumerate(fields):
        body.append(
            f"object.__setattr__(record, {field.attribute!r}, value{index})"
            if is_guarded
            else f"record.{field.attribute} = value{index}"
        )
    parameters = ", ".join(f"value{index}" for index in range(len(fields)))
    restore: Callable[..., Any] = compile_function(
        parameters, [*body, "return record"], fields, cls=cls
    )
    return restore


def is_frozen(cls: Any) -> bool:
    return bool(cls.__dataclass_params__.frozen)


def writer(cls: type, fields: list[Field]) -> Callable[[Any, Seen], str]:
    attributes = {field.attribute for field in fields}

    def check_attributes(record: object) -> None:
        for name in vars(record):
            if name not in attributes:
                raise FieldError(f"is not a field of {cls.__name__}").inside(name)

    body = [f"if type(record) is not cls: raise mismatch({'a ' + cls.__name__!r}, record)"]
    if not is_frozen(cls):
        body.append("claim(record, seen)")
    if cls.__dictoffset__:
        body.append("if seen is not None and not attributes.issuperset(record.__dict__):")
        body.append("    check_attributes(record)")
    for index, field in enumerate(fields):
        text = f"field{index}.write(value, seen)"
        if field.codec.is_scalar and int in field.codec.value_types:
            text = f"value if type(value) is int else {text}"
        if field.codec.is_scalar and str in field.codec.value_types:
            text = f"quote(value) if type(value) is str and value.isascii() else {text}"
        body += [f"value = record.{field.attribute}", f"text{index} = {text}"]
    members = (f"{write_text(field.name)}:{{text{index}}}" for index, field in enumerate(fields))
    body.append("return f'{{" + ",".join(members) + "}}'")
    write: Callable[[Any, Seen], str] = compile_function(
        "record, seen",
        body,
        fields,
        cls=cls,
        claim=claim,
        attributes=attributes,
        check_attributes=check_attributes,
        quote=encode_basestring,
    )
    return write

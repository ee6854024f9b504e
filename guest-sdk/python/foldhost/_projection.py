"""What an author writes: a fold, and its definition."""

import inspect
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar, get_args, get_origin, get_type_hints

from ._codec import FieldError
from ._event import Event
from ._json import States, data_readers, write_output
from ._schema import resolved

State = TypeVar("State")
Data = TypeVar("Data")

# Gives an event one key, several or none.
KeyFunction = Callable[[Event[Any]], str | Iterable[str] | None]
Names = list[str] | tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Emit:
    """An event to append. `data` and `metadata` are JSON text."""

    stream: str
    type: str
    data: str
    metadata: str | None = None


@dataclass(frozen=True, slots=True)
class LinkTo:
    """A link from this stream to the event being folded."""

    stream: str


def checked_name(name: object, what: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"{what} should be a string, but is {name!r}")
    # Fails on a lone surrogate, which the bindings would trap on.
    return name.encode().decode()


def output_json(value: object, what: str) -> str:
    try:
        return write_output(value)
    except FieldError as error:
        raise ValueError(f"cannot write the emitted {what} as JSON: {error}") from None


class Context:
    """The key being folded, and the way to write beside its state."""

    __slots__ = ("_effects", "_has_outputs", "key")

    key: str

    def __init__(self, has_outputs: bool) -> None:
        self._has_outputs = has_outputs
        # None stands for a removal, so that the usual step has one thing to check.
        self._effects: list[Emit | LinkTo | None] = []

    def remove(self) -> None:
        """Removes the key from the results. A later event starts it again from the default."""
        self._effects.append(None)

    def link(self, stream: str) -> None:
        """Adds a link to the event being folded to `stream`. It needs `outputs=True`."""
        self._write(LinkTo(checked_name(stream, "a link's stream")))

    def emit(self, stream: str, type: str, data: object, metadata: object = None) -> None:
        """Appends an event, exactly once, with this event's time. It needs `outputs=True`."""
        self._write(
            Emit(
                checked_name(stream, "an emitted event's stream"),
                checked_name(type, "an emitted event's type"),
                output_json(data, "data"),
                None if metadata is None else output_json(metadata, "metadata"),
            )
        )

    def _write(self, output: Emit | LinkTo) -> None:
        if not self._has_outputs:
            raise TypeError("a fold that emits or links needs `outputs=True` in `@projection(…)`")
        self._effects.append(output)


class Projection(Generic[State, Data]):
    """A fold with its definition, as `@projection` makes it."""

    def __init__(
        self,
        fold: Callable[[State, Event[Data], Context], None],
        definition: dict[str, Any],
        keys: KeyFunction | None,
    ) -> None:
        hints = get_type_hints(fold)
        parameters = [resolved(hints.get(name, Any)) for name in inspect.signature(fold).parameters]
        if len(parameters) != 3 or parameters[0] is Any:
            raise TypeError("a fold takes (state: YourState, event: Event[YourData], context)")
        state, event, _ = parameters
        self.fold = fold
        self.keys = keys
        self.definition = definition
        self.states = States(state)
        self.reader, self.readers = data_readers(
            get_args(event)[0] if get_origin(event) is Event else Any
        )

    def describe(self) -> str:
        return json.dumps(self.definition)


def names(argument: str, values: Names) -> list[str]:
    if isinstance(values, str):
        raise TypeError(f"`{argument}` takes a list: write [{values!r}]")
    return list(values)


def projection(
    *,
    streams: Names = (),
    categories: Names = (),
    results: Names = (),
    types: Names = (),
    key: Literal["stream", "single"] | KeyFunction = "stream",
    order: Literal["arrival", "time"] = "arrival",
    outputs: bool = False,
    index: Names = (),
    search: Names = (),
) -> Callable[[Callable[[State, Event[Data], Context], None]], Projection[State, Data]]:
    """Makes a projection of a fold, whose annotations give the types of the state and the data.

    The fold changes the state in place. The outcome may depend on nothing but its arguments.
    """
    if not callable(key) and key not in ("stream", "single"):
        raise TypeError(f'`key` should be "stream", "single" or a function, but is {key!r}')
    definition = {
        "from": {
            "streams": names("streams", streams),
            "categories": names("categories", categories),
            "results": names("results", results),
            "types": names("types", types),
        },
        "key": "computed" if callable(key) else key,
        "order": order,
        "outputs": outputs,
        "index": names("index", index),
        "search": names("search", search),
    }
    return lambda fold: Projection(fold, definition, key if callable(key) else None)

"""The component's exports. Only componentize-py imports this, and it snapshots the result."""

import gc
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from componentize_py_types import Err
from wit_world.exports import projector

from ._event import pack
from ._project import explain, load_or_exit
from ._projection import Emit
from ._runtime import Output, Runtime

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

# A state may nest 900 deep, and each level takes a few calls to save or load.
RECURSION_LIMIT = 5000
# States live long and seldom have cycles, so frequent collections would find nothing.
ALLOCATIONS_PER_COLLECTION = 20_000
IMPORT_HINT = "; the sandbox has no files, so import it at the top of a module"

# The host drops an instance that has failed, so these do not pile up.
failures: list[BaseException] = []


def export(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    def guarded(*arguments: Arguments.args, **named: Arguments.kwargs) -> Returned:
        try:
            return function(*arguments, **named)
        except BaseException as error:
            # Freeing a long traceback would overflow the stack and lose the message.
            failures.append(error)
            raise Err(explain(error, IMPORT_HINT)) from None

    return guarded


def packed(event: Any) -> bytes:
    return pack(**vars(event))


def lowered(output: Output) -> Any:
    if isinstance(output, Emit):
        event = projector.NewEvent(output.stream, output.type, output.data, output.metadata)
        return projector.Output_Emit(event)
    return projector.Output_LinkTo(output.stream)


class Projector:
    def describe(self) -> str:
        return runtime.projection.describe()

    @export
    def keys(self, event: Any) -> list[str]:
        return runtime.keys(packed(event))

    @export
    def fold(self, key: str, state: str | None, event: Any) -> Any:
        state, outputs = runtime.fold(key, state, packed(event))
        return projector.Step(state, [lowered(output) for output in outputs])


class Folder:
    @export
    def route(self, events: bytes) -> bytes:
        return runtime.route(events)

    @export
    def load(self, slots: bytes) -> None:
        runtime.load(slots)

    @export
    def apply(self, events: bytes, work: list[int]) -> list[tuple[int, Any]]:
        return [(step, lowered(output)) for step, output in runtime.apply(events, work)]

    @export
    def save(self, slots: list[int]) -> bytes:
        return runtime.save(slots)


sys.setrecursionlimit(RECURSION_LIMIT)
runtime = Runtime(load_or_exit())
gc.collect()
gc.freeze()
gc.set_threshold(ALLOCATIONS_PER_COLLECTION)

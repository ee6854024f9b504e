"""Runs a projection under ordinary Python, for unit tests."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self, TypeVar

from ._event import EPOCH, pack
from ._projection import Emit, LinkTo, Projection, output_json
from ._runtime import Runtime

__all__ = ["Log"]

State = TypeVar("State")


@dataclass
class _Entry:
    stream: str
    type: str
    data: str
    position: int = 0
    revision: int = 0
    time: int = 0
    id: str | None = None
    metadata: str | None = None

    def is_read_from(self, sources: dict[str, list[str]]) -> bool:
        if sources["types"] and self.type not in sources["types"]:
            return False
        is_result = self.position == 0
        if is_result or sources["results"]:
            return is_result and self.type in sources["results"]
        return (
            not (sources["streams"] or sources["categories"])
            or self.stream in sources["streams"]
            or self.stream.partition("-")[0] in sources["categories"]
        )


class Log:
    """Events to fold in a test."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._lengths: Counter[str] = Counter()
        self._time = 0

    def append(
        self,
        stream: str,
        type: str,
        data: object,
        *,
        time: str | None = None,
        id: str | None = None,
        metadata: object = None,
    ) -> Self:
        """Appends an event. `time` is RFC 3339, and defaults to the last one given or the epoch."""
        if time is not None:
            self._time = (datetime.fromisoformat(time) - EPOCH) // timedelta(microseconds=1)
        self._entries.append(
            _Entry(
                stream,
                type,
                output_json(data, "data"),
                position=len(self._entries) + 1,
                revision=self._lengths[stream],
                time=self._time,
                id=id,
                metadata=None if metadata is None else output_json(metadata, "metadata"),
            )
        )
        self._lengths[stream] += 1
        return self

    def result(self, projection: str, key: str, state: object) -> Self:
        """Adds a result of another projection, for a projection that reads those."""
        self._entries.append(_Entry(key, projection, output_json(state, "data")))
        return self

    def fold(self, projection: Projection[State, Any]) -> dict[str, State]:
        """Folds the log as the host would, and returns each key's state.

        States go through JSON after every event, so one that cannot be saved fails its test.
        """
        states, _ = self._run(projection)
        return {key: projection.states.load(states[key]) for key in sorted(states)}

    def outputs(self, projection: Projection[Any, Any]) -> list[Emit | LinkTo]:
        """Folds the log, and returns all that the projection has emitted and linked, in order."""
        return self._run(projection)[1]

    def _run(self, projection: Projection[Any, Any]) -> tuple[dict[str, str], list[Emit | LinkTo]]:
        definition, runtime = projection.definition, Runtime(projection)
        sources = definition["from"]
        inputs = [entry for entry in self._entries if entry.is_read_from(sources)]
        if sources["results"]:
            inputs.sort(key=lambda entry: (sources["results"].index(entry.type), entry.stream))
        elif definition["order"] == "time":
            inputs.sort(key=lambda entry: entry.time)
        states: dict[str, str] = {}
        outputs: list[Emit | LinkTo] = []
        for entry in inputs:
            event = pack(**vars(entry), via=None)
            try:
                keys = [entry.stream if definition["key"] == "stream" else "all"]
                for key in sorted(set(runtime.keys(event))) if projection.keys else keys:
                    state, written = runtime.fold(key, states.pop(key, None), event)
                    outputs += written
                    if state is not None:
                        states[key] = state
            except Exception as error:
                error.add_note(f"at position {entry.position}, in {entry.stream}")
                raise
        return states, outputs

"""Runs a projection behind `batch.wit`. The plain interface is a batch of one.

The loops of `route` and `steps` are written out, since a call costs as much as a small fold.
"""

from collections.abc import Iterator
from itertools import count
from marshal import dumps, loads
from struct import Struct
from typing import Any

from ._codec import FieldError
from ._event import HEADER, LENGTHS, TYPE, Event, EventToRoute
from ._projection import Context, Emit, LinkTo, Projection, checked_name

U32 = Struct("<I")
TWO_U32 = Struct("<II")
# Looking a length up is quicker than packing it.
SHORT = 512
SHORT_LENGTHS = [U32.pack(length) for length in range(SHORT)]
ONE_SHORT_KEY = [TWO_U32.pack(1, length) for length in range(SHORT)]
# Later versions spend time looking for repeated objects.
MARSHAL_VERSION = 2

Output = Emit | LinkTo


def unreadable(event: Event[Any], error: FieldError) -> ValueError:
    return ValueError(f"cannot read the {event.type} event: {error}")


def fields(packed: bytes, start: int = 0) -> Iterator[str]:
    while start < len(packed):
        end = start + U32.size + U32.unpack_from(packed, start)[0]
        yield packed[start + U32.size : end].decode()
        start = end


def pack_keys(keys: Any) -> bytes:
    if keys is None or isinstance(keys, str):
        keys = [] if keys is None else [keys]
    if not hasattr(keys, "__iter__"):
        raise TypeError(f"a key should be a string, but is {keys!r}")
    encoded = [checked_name(key, "a key").encode() for key in keys]
    return U32.pack(len(encoded)) + b"".join([U32.pack(len(key)) + key for key in encoded])


class Runtime:
    def __init__(self, projection: Projection[Any, Any]) -> None:
        self.projection = projection
        # By slot. None is a key that has no state.
        self.slot_keys: list[str] = []
        self.slot_states: list[Any] = []

    def keys(self, event: bytes) -> list[str]:
        routes = self.route(event)
        return list(fields(routes, TWO_U32.size + U32.unpack_from(routes)[0]))

    def fold(self, key: str, saved: str | None, event: bytes) -> tuple[str | None, list[Output]]:
        states = self.projection.states
        slot = [states.load(saved) if saved else None]
        outputs = [output for _, output in self.steps(event, [0, 0], [key], slot)]
        return None if slot[0] is None else states.save(slot[0]), outputs

    def route(self, events: bytes) -> bytes:
        projection = self.projection
        keys_of, only_reader, readers = projection.keys, projection.reader, projection.readers
        if keys_of is None:
            raise TypeError("this projection does not compute its keys")
        lengths_at, header_size = LENGTHS.unpack_from, HEADER.size
        event: Event[Any] = EventToRoute() if only_reader else Event()
        event._packed = events
        routes: list[bytes] = []
        end, size = 0, len(events)
        while end < size:
            event._start = end
            stream, kind, event_id, metadata, via, data, old_parsed = lengths_at(events, end)
            start = end + (header_size + stream + kind + event_id + metadata + via)
            end = start + data
            try:
                reader = only_reader
                if reader is None:
                    event.type = event._text(TYPE)
                    reader = readers[event.type]
                values = reader.values(events[start:end].decode())
            except FieldError as error:
                raise unreadable(event, error) from None
            if old_parsed:
                end += old_parsed
            event.data = reader.make(*values)
            parsed = dumps(values, MARSHAL_VERSION) if reader.flat_fields else b""
            keys = keys_of(event)
            if type(keys) is str and len(key := keys.encode()) < SHORT and len(parsed) < SHORT:
                routes += (SHORT_LENGTHS[len(parsed)], parsed, ONE_SHORT_KEY[len(key)], key)
            else:
                routes += (U32.pack(len(parsed)), parsed, pack_keys(keys))
        return b"".join(routes)

    def load(self, slots: bytes) -> None:
        load, texts = self.projection.states.load, fields(slots)
        for key, saved in zip(texts, texts, strict=True):
            self.slot_keys.append(key)
            self.slot_states.append(load(saved) if saved else None)

    def apply(self, events: bytes, work: list[int]) -> list[tuple[int, Output]]:
        return self.steps(events, work, self.slot_keys, self.slot_states)

    def steps(
        self, events: bytes, work: list[int], keys: list[str], states: list[Any]
    ) -> list[tuple[int, Output]]:
        projection = self.projection
        only_reader, readers = projection.reader, projection.readers
        initial, fold = projection.states.initial, projection.fold
        lengths_at, header_size = LENGTHS.unpack_from, HEADER.size
        event: Event[Any] = Event()
        event._packed = events
        context = Context(projection.definition["outputs"])
        effects = context._effects
        outputs: list[tuple[int, Output]] = []
        end = 0
        reached = -1
        for step, index, slot in zip(count(), work[::2], work[1::2]):
            while reached < index:
                reached += 1
                event._start = end
                stream, kind, event_id, metadata, via, data, parsed = lengths_at(events, end)
                start = end + (header_size + stream)
                data_end = start + (kind + event_id + metadata + via + data)
                end = data_end + parsed
            # Each key gets data of its own, which its state may keep and change.
            event.type = events[start : start + kind].decode()
            try:
                reader = only_reader or readers[event.type]
                if parsed:
                    values = loads(events[data_end:end])
                else:
                    values = reader.values(events[data_end - data : data_end].decode())
            except FieldError as error:
                raise unreadable(event, error) from None
            event.data = reader.make(*values)
            state = states[slot]
            if state is None:
                state = states[slot] = initial()
            context.key = keys[slot]
            if fold(state, event, context) is not None:
                raise TypeError("a fold should change its state in place, and return nothing")
            if effects:
                for effect in effects:
                    if effect is None:
                        states[slot] = None
                    else:
                        outputs.append((step, effect))
                effects.clear()
        return outputs

    def save(self, slots: list[int]) -> bytes:
        save, states, one_u32 = self.projection.states.save, self.slot_states, U32.pack
        packed: list[bytes] = []
        for slot in slots:
            state = states[slot]
            saved = b"" if state is None else save(state).encode()
            packed += (one_u32(len(saved)), saved)
        return b"".join(packed)

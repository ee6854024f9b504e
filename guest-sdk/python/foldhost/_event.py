"""An event as a fold sees it, over the packed form of `batch.wit`."""

import json
from datetime import UTC, datetime, timedelta
from struct import Struct
from typing import Any, Generic, NamedTuple, TypeVar

Data = TypeVar("Data", covariant=True)

HEADER = Struct("<QQqQ7I")
LENGTHS = Struct("<32x7I")
POSITION, REVISION, TIME, VIA_REVISION = range(4)
STREAM, TYPE, ID, METADATA, VIA_STREAM = range(5)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Link(NamedTuple):
    """A link's own place."""

    stream: str
    revision: int


class Event(Generic[Data]):
    """One input, with its data read as `Data`. It is valid until the call that got it returns."""

    # One object serves a whole batch, and what few folds read is decoded only on demand.
    __slots__ = ("_packed", "_start", "data", "type")
    __hash__ = None  # type: ignore[assignment]

    type: str
    data: Data
    _packed: bytes
    _start: int

    @property
    def position(self) -> int:
        """Place in the log, from 1."""
        return self._number(POSITION)

    @property
    def stream(self) -> str:
        return self._text(STREAM)

    @property
    def revision(self) -> int:
        """Place in the stream, from 0."""
        return self._number(REVISION)

    @property
    def time(self) -> datetime:
        """When it happened, in UTC."""
        return EPOCH + timedelta(0, 0, self._number(TIME))

    @property
    def microseconds(self) -> int:
        """`time` as microseconds since the Unix epoch."""
        return self._number(TIME)

    @property
    def id(self) -> str | None:
        """The id that the writer gave."""
        return self._text(ID) or None

    @property
    def metadata(self) -> Any:
        """Parsed anew on each use. None if the event has none."""
        return json.loads(self._text(METADATA) or "null")

    @property
    def via(self) -> Link | None:
        """The link that the event arrived through."""
        stream = self._text(VIA_STREAM)
        return Link(stream, self._number(VIA_REVISION)) if stream else None

    def __repr__(self) -> str:
        return f"Event({self.revision}@{self.stream}, {self.type}, {self.data!r})"

    def _number(self, index: int) -> int:
        number: int = HEADER.unpack_from(self._packed, self._start)[index]
        return number

    def _text(self, index: int) -> str:
        lengths = LENGTHS.unpack_from(self._packed, self._start)
        start = self._start + HEADER.size + sum(lengths[:index])
        return self._packed[start : start + lengths[index]].decode()


class EventToRoute(Event[Data]):
    """Few key functions read the type, so here that too is decoded on demand."""

    __slots__ = ()

    @property
    def type(self) -> str:  # type: ignore[override]
        return self._text(TYPE)


def pack(
    *,
    position: int,
    stream: str,
    revision: int,
    type: str,
    time: int,
    id: str | None,
    data: str,
    metadata: str | None,
    via: Link | None,
) -> bytes:
    via_stream, via_revision = (via.stream, via.revision) if via else ("", 0)
    texts = [text.encode() for text in (stream, type, id or "", metadata or "", via_stream, data)]
    header = HEADER.pack(position, revision, time, via_revision, *map(len, texts), 0)
    return header + b"".join(texts)

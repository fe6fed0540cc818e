"""One running read in the engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ._batches import Reading, SegmentReader
from ._engine import Channel
from ._opened import Opened
from ._segments import LentSegments, Segments


@dataclass
class Delivery:
    """A batch, or with no rows the end of a pass, and the state after it."""

    batch: Any
    rows: int
    state: dict[str, Any]
    stats: dict[str, int]
    # With the last batch of a pass comes the start of the next.
    following: dict[str, Any] | None = None


class Stream(Protocol):
    def next(self) -> Delivery: ...

    def close(self) -> None: ...


@dataclass
class Amended:
    """Changes each of a stream's deliveries in place."""

    source: Stream
    amend: Callable[[Delivery], None]

    def next(self) -> Delivery:
        self.amend(delivery := self.source.next())
        return delivery

    def close(self) -> None:
        self.source.close()


class EngineStream:
    def __init__(
        self, request: Callable[..., Channel], output: Reading, allow_pickle: bool, sources: Sequence[Opened] = ()
    ) -> None:
        self._channel = channel = request(arrow=output in ("arrow", "lent"), lends=output == "lent")
        schemas = channel.receive()[0]
        self._segments: Segments | LentSegments
        if output == "lent":
            self._segments = LentSegments(channel, schemas)
        else:
            self._segments = Segments(channel, SegmentReader(schemas, output, allow_pickle, sources))
        # Once glibc has seen a block this large freed, it keeps a batch's pages for the next batch. Until then it
        # returns them to the kernel, and faulting them in again costs more than the copy.
        bytes(31 << 20)

    def next(self) -> Delivery:
        self._segments.give_back_unused()
        message, descriptor = self._channel.receive()
        batch = self._segments.take(message, descriptor) if "rows" in message else None
        return Delivery(batch, message.get("rows", 0), message["state"], message["stats"], message.get("following"))

    def close(self) -> None:
        self._channel.close()
        self._segments.close()

"""The shared memory of one stream's batches. internal/serve/bridge/handover.go is the other side."""

import mmap
import os
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._batches import SegmentReader
from ._engine import Channel, Error

_HELD_MARK = 0x80
MOST_LENT = 110
# A loop holds one batch while it asks for the next. Beyond that tensors are copied, so kept batches stall nothing.
_MOST_HELD = 2
# Each held segment keeps a descriptor open, also after its stream has ended.
_MOST_HELD_IN_ALL = 16
_all_held: "weakref.WeakValueDictionary[int, NDArray[np.uint8]]" = weakref.WeakValueDictionary()
_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


os.register_at_fork(before=_count_fork)


class Descriptor:
    """Is closed when nothing refers to it, so no thread can close it under another."""

    def __init__(self, number: int) -> None:
        self.number = number
        weakref.finalize(self, os.close, number).atexit = False


def map_file(descriptor: int) -> mmap.mmap:
    try:
        return mmap.mmap(descriptor, 0)
    except OSError as cause:
        raise Error(f"a batch's shared memory cannot be mapped ({cause}): see `ulimit -n` and `ulimit -v`") from cause


def map_segment(descriptor: int | None) -> mmap.mmap:
    assert descriptor is not None
    try:
        return map_file(descriptor)
    finally:
        os.close(descriptor)


class Loan:
    """Shared memory that a batch's arrays are views of."""

    def __init__(self, memory: NDArray[np.uint8]) -> None:
        _all_held[id(memory)] = memory
        self._memory, self._forks = weakref.ref(memory), _forks

    @staticmethod
    def is_possible() -> bool:
        return len(_all_held) < _MOST_HELD_IN_ALL

    @property
    def is_over(self) -> bool:
        return self._memory() is None

    @property
    def may_be_forked(self) -> bool:
        """A child that was forked since may still read the arrays."""
        return self._forks != _forks


@dataclass
class Lent:
    """A batch that stays in its segment until `is_read` is set."""

    file: Descriptor
    # With the schemas.
    placement: dict[str, Any]
    is_read: bool = False

    @property
    def size(self) -> int:
        return int(self.placement["decoded"] + self.placement["message"] + sum(self.placement["regions"]))


class LentSegments:
    def __init__(self, channel: Channel, schemas: dict[str, Any]) -> None:
        self._channel, self._schemas = channel, schemas
        self._files: dict[int, Descriptor] = {}
        self._lent: dict[int, Lent] = {}

    def take(self, message: dict[str, Any], descriptor: int | None) -> Lent:
        number = message["segment"]
        if descriptor is not None:
            self._files[number] = Descriptor(descriptor)
        placement = {name: message[name] for name in ("rows", "decoded", "message", "regions")}
        self._lent[number] = Lent(self._files[number], {**placement, "schemas": self._schemas})
        self._channel.acknowledge(number | _HELD_MARK, message["queue"] // 4)
        return self._lent[number]

    def give_back_unused(self) -> None:
        for number in [number for number, lent in self._lent.items() if lent.is_read]:
            del self._lent[number]
            self._channel.acknowledge(number, MOST_LENT)  # so it goes with the next receipt

    def close(self) -> None:
        self._files, self._lent = {}, {}


class Segments:
    def __init__(self, channel: Channel, reader: SegmentReader) -> None:
        self._channel, self._reader = channel, reader
        self._mapped: dict[int, mmap.mmap] = {}
        self._held: dict[int, Loan] = {}

    def take(self, placement: dict[str, Any], descriptor: int | None) -> Any:
        """Leaves the batch's tensors in place, if it may. The segment goes back once nothing refers to them."""
        for number in placement.get("dropped", ()):
            self._mapped.pop(number, None)
        number, tensors = placement["segment"], None
        if descriptor is not None:
            self._mapped[number] = map_segment(descriptor)
        if "holdable" in placement and len(self._held) < _MOST_HELD and Loan.is_possible():
            tensors = np.frombuffer(self._mapped[number], np.uint8, placement["decoded"])
            self._held[number] = Loan(tensors)
        batch = self._reader.read(self._mapped[number], placement, tensors)
        self._channel.acknowledge(number if tensors is None else number | _HELD_MARK, placement["queue"] // 4)
        return batch

    def give_back_unused(self) -> None:
        for number, loan in list(self._held.items()):
            if loan.is_over and not loan.may_be_forked:
                del self._held[number]
                self._channel.acknowledge(number)

    def close(self) -> None:
        self._mapped = {}

"""The shared memory of one stream's batches. internal/serve/bridge/handover.go is the other side."""

import mmap
import os
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._engine import Channel, Error

_HELD_MARK = 0x80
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


def map_segment(descriptor: int | None) -> mmap.mmap:
    assert descriptor is not None
    try:
        return mmap.mmap(descriptor, 0)
    except OSError as cause:
        raise Error(f"a batch's shared memory cannot be mapped ({cause}): see `ulimit -n` and `ulimit -v`") from cause
    finally:
        os.close(descriptor)


class Segments:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._mapped: dict[int, mmap.mmap] = {}
        self._held: dict[int, tuple[weakref.ref[NDArray[np.uint8]], int]] = {}

    def open(self, placement: dict[str, Any], descriptor: int | None) -> mmap.mmap:
        for number in placement.get("dropped", ()):
            self._mapped.pop(number, None)
        number = placement["segment"]
        if descriptor is not None:
            self._mapped[number] = map_segment(descriptor)
        return self._mapped[number]

    def hold(self, placement: dict[str, Any]) -> NDArray[np.uint8] | None:
        """Returns the batch's tensors in place, if it may. The segment goes back once nothing refers to them."""
        if "holdable" not in placement or len(self._held) >= _MOST_HELD or len(_all_held) >= _MOST_HELD_IN_ALL:
            return None
        tensors = np.frombuffer(self._mapped[placement["segment"]], np.uint8, placement["decoded"])
        _all_held[id(tensors)] = tensors
        self._held[placement["segment"]] = weakref.ref(tensors), _forks
        return tensors

    def done(self, placement: dict[str, Any]) -> None:
        number = placement["segment"]
        self._channel.acknowledge(number | _HELD_MARK if number in self._held else number, placement["queue"] // 4)

    def give_back_unused(self) -> None:
        for number, (tensors, forks) in list(self._held.items()):
            # A child that was forked since may still read them.
            if tensors() is None and forks == _forks:
                del self._held[number]
                self._channel.acknowledge(number)

    def close(self) -> None:
        self._mapped = {}

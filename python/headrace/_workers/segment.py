"""Anonymous shared memory, in which several processes leave values for each other."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import pickle
import struct
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._mapping.pickles import pickler_type
from .._segments import Descriptor, map_file

Memory = NDArray[np.uint8]
# Where the first value lies. Before it stand the ledger's start and end.
FIRST = _ALIGNMENT = 64
_SPAN = struct.Struct("<qq")
# A smaller array is copied, so that to keep the labels is not to keep the images.
_LARGE = 1 << 16
_MADV_POPULATE_WRITE = 23
_Pickler = pickler_type()


def new_file() -> int:
    if sys.platform == "linux":
        # os.memfd_create is missing from a Python that was built for an old C library.
        create = getattr(os, "memfd_create", None)
        descriptor = create("headrace-task") if create else ctypes.CDLL(None).memfd_create(b"headrace-task", 1)
        if descriptor >= 0:
            return int(descriptor)
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


@dataclass
class Ledger:
    """What those who share a segment agree on. It lies after all that they have reserved."""

    end: int = FIRST
    notes: dict[Any, Any] = field(default_factory=dict)

    def reserve(self, size: int) -> int:
        start, self.end = self.end, self.end + _aligned(size)
        return start


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


class Segment(Descriptor):
    """It stays mapped, as mapping a page costs several times the copy that fills it."""

    def __init__(self, descriptor: int | None = None) -> None:
        super().__init__(new_file() if descriptor is None else descriptor)
        # Each with its address, the longest last. Arrays may still lie in the earlier ones.
        self._maps: list[tuple[int, mmap.mmap]] = []

    def _mapped(self, end: int) -> mmap.mmap:
        if not self._maps or len(self._maps[-1][1]) < end:
            if os.fstat(self.number).st_size < end:  # only under the lock. Untouched pages cost nothing
                os.ftruncate(self.number, 2 * end + (1 << 20))
            mapped = map_file(self.number)
            self._maps.append((np.frombuffer(mapped, np.uint8).ctypes.data, mapped))
        return self._maps[-1][1]

    def clear(self) -> None:
        """Is for a segment that no other process is using."""
        self._store(Ledger())

    def _store(self, ledger: Ledger) -> None:
        pickled = pickle.dumps(ledger.notes)
        mapped = self._mapped(end := ledger.end + len(pickled))
        mapped[ledger.end : end] = pickled
        _SPAN.pack_into(mapped, 0, ledger.end, end)

    @contextlib.contextmanager
    def ledger(self) -> Iterator[Ledger]:
        """One process has it at a time. This kind of lock ends with its holder."""
        fcntl.lockf(self.number, fcntl.LOCK_EX)
        try:
            start, end = _SPAN.unpack_from(self._mapped(FIRST))
            yield (ledger := Ledger(start, pickle.loads(self._mapped(end)[start:end])))
            self._store(ledger)
        finally:
            fcntl.lockf(self.number, fcntl.LOCK_UN)

    def memory(self) -> Memory:
        """All of it, as an array that is no view of another."""
        return np.frombuffer(self._mapped(os.fstat(self.number).st_size), np.uint8)

    def used(self) -> int:
        """Is for a segment that no other process is using."""
        return int(_SPAN.unpack_from(self._mapped(FIRST))[0])

    def to_fill(self, start: int, size: int) -> Memory:
        mapped, before = self._mapped(start + size), start % mmap.PAGESIZE
        if size >= _LARGE and sys.platform == "linux":
            with contextlib.suppress(OSError):  # in half the time of a fault for each page, since Linux 5.14
                mapped.madvise(_MADV_POPULATE_WRITE, start - before, before + size)
        return np.frombuffer(mapped, np.uint8, size, start)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """An array that `put` need not copy."""
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if size < _LARGE or np.dtype(dtype).hasobject:
            return np.empty(shape, dtype)
        with self.ledger() as ledger:
            start = ledger.reserve(size)
        return self.to_fill(start, size).view(dtype).reshape(shape)

    def _find(self, buffer: Memory) -> int | None:
        address = buffer.ctypes.data
        return next((address - start for start, mapped in self._maps if 0 <= address - start < len(mapped)), None)

    def put(self, value: Any, pickler: Any = _Pickler) -> int:
        """Returns where it lies: the count and the spans of its pickle and its large buffers, and then those."""
        pickled: list[Any] = []
        buffers: list[Memory] = []

        def is_small(buffer: pickle.PickleBuffer) -> bool:
            if (raw := buffer.raw()).nbytes >= _LARGE:
                buffers.append(np.frombuffer(raw, np.uint8))
            return raw.nbytes < _LARGE

        pickler(SimpleNamespace(write=pickled.append), pickle.HIGHEST_PROTOCOL, buffer_callback=is_small).dump(value)
        pieces = [[np.frombuffer(chunk, np.uint8) for chunk in pickled], *([buffer] for buffer in buffers)]
        sizes, found = [sum(map(len, piece)) for piece in pieces], [None, *map(self._find, buffers)]
        with self.ledger() as ledger:
            at = ledger.reserve(8 + _SPAN.size * len(pieces))
            starts = [start or ledger.reserve(size) for start, size in zip(found, sizes, strict=True)]
        mapped = self._mapped(ledger.end)
        struct.pack_into("<q", mapped, at, len(pieces))
        for n, (piece, start, size) in enumerate(zip(pieces, starts, sizes, strict=True)):
            _SPAN.pack_into(mapped, at + 8 + _SPAN.size * n, start, start + size)
            if found[n] is None:
                np.concatenate(piece, out=self.to_fill(start, size))
        del self._maps[:-1]  # each has a descriptor
        return at

    def get(self, at: int = FIRST, held: Memory | None = None) -> Any:
        """The value shares nothing with the segment, but for large arrays if its `memory` is held."""
        memory = self.memory() if held is None else held
        (count,) = struct.unpack_from("<q", memory.data, at)
        spans = _SPAN.iter_unpack(memory[at + 8 : at + 8 + _SPAN.size * count].data)
        pickled, *buffers = (memory[start:end] for start, end in spans)
        return pickle.loads(pickled.data, buffers=[(b.copy() if held is None else b).data for b in buffers])

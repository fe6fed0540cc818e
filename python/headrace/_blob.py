"""Large values as lazy files. internal/transform/pointer makes the pointers, and serves the reads."""

import base64
import bisect
import contextlib
import io
import operator
import os
import struct
import threading
import uuid
import weakref
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ._deadline import untimed
from ._engine import ArgumentError, Error
from ._opened import Opened

_VERSION, _CARRIED = 1, 0
_HEAD, _TARGET = struct.Struct("<BBI"), struct.Struct("<12xq12x")
_LEAST_AHEAD, _MOST_AHEAD, _LARGEST_READ = 64 << 10, 8 << 20, 64 << 20
# A demuxer goes back and forth between a file's index and its tracks.
_WINDOWS = 4
# A start and an end.
Range = tuple[int, int]
# Threads that fetch at once must not start an engine each. A forked child has a lock of its own.
_starting: dict[int, threading.Lock] = defaultdict(threading.Lock)


@dataclass(frozen=True)
class Blob:
    """`ds.decode(mp4=Blob())` delivers each value of that column as a lazy, seekable binary file."""

    __module__ = "headrace"


@dataclass
class _Window:
    start: int
    data: bytes
    # Where the reading in sequence that led here began.
    origin: int


class BlobFile(io.BufferedIOBase):
    """A read-only binary file that fetches only what is read. It pickles, and is for one thread at a time."""

    mode = "rb"

    def __init__(self, opened: Opened | None, pointer: bytes) -> None:
        try:
            version, kind, length = _HEAD.unpack_from(pointer)
            start = _HEAD.size + length
            self.size: int = len(pointer) - start if kind == _CARRIED else _TARGET.unpack_from(pointer, start)[0]
        except struct.error:
            version = None
        if version != _VERSION or self.size < 0:
            raise Error("that is no pointer to a blob, or it is from another version of Headrace")
        self.name = pointer[_HEAD.size : start].decode(errors="replace")
        self._opened = None if kind == _CARRIED else opened
        self._pointer, self._start = pointer, start
        self._position = 0
        self._windows: deque[_Window] = deque(maxlen=_WINDOWS)
        # What was fetched for a decoder, by where it starts. No part lies within another.
        self._held: list[tuple[int, bytes]] = []

    def __repr__(self) -> str:
        return f"<headrace.BlobFile {self.name}: {self.size:,} bytes>"

    def __reduce__(self) -> tuple[Any, ...]:
        token = None if self._opened is None else _token_of(self._opened)
        return _restore, (token, self._opened, self._pointer, self._position, self._held)

    def __sizeof__(self) -> int:
        return len(self._pointer) + sum(len(data) for _, data in self._held)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        getattr(self, "_windows", []).clear()
        self._held = []
        super().close()

    def tell(self) -> int:
        if self.closed:
            raise ArgumentError(f"{self.name} is closed")
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        base = {os.SEEK_SET: 0, os.SEEK_CUR: self.tell(), os.SEEK_END: self.size}.get(whence)
        if base is None or (whence == os.SEEK_SET and offset < 0):
            raise ArgumentError(f"cannot seek to {offset} with whence={whence} in {self.name}")
        self._position = max(0, base + operator.index(offset))
        return self._position

    def read(self, size: int | None = -1, /) -> bytes:
        position = self.tell()
        end = self.size if size is None or size < 0 else min(self.size, position + operator.index(size))
        parts = []
        while position < end:
            parts.append(self._some(position, end - position))
            position += len(parts[-1])
        self._position = position
        return b"".join(parts)

    def read1(self, size: int = -1, /) -> bytes:
        return self.read(_LEAST_AHEAD if size < 0 else size)

    def peek(self, size: int = 0, /) -> bytes:
        """Some of the next bytes, without moving."""
        left = self.size - self.tell()
        return self._some(self._position, min(left, max(size, 4096))) if left > 0 else b""

    def _some(self, position: int, size: int) -> bytes:
        """Returns from 1 to `size` bytes."""
        if self._opened is None:
            return self._pointer[self._start + position : self._start + position + size]
        if held := self._held_part(position, position + size):
            return bytes(held)
        origin = position
        for window in reversed(self._windows):
            inside = position - window.start
            if 0 <= inside < len(window.data):
                return window.data[inside : inside + size]
            if inside == len(window.data):
                origin = window.origin
        # Read-ahead is earned, so that a jump wastes at most half of what was read since the last one.
        ahead = min(max(_LEAST_AHEAD, (position - origin) // 2), _MOST_AHEAD)
        data = next(self._fetch([(position, min(position + min(max(size, ahead), _LARGEST_READ), self.size))]))
        kept = data[-_MOST_AHEAD:]
        self._windows.append(_Window(position + len(data) - len(kept), kept, origin))
        return data[:size]

    def _held_part(self, start: int, end: int) -> memoryview:
        """As much from the start of this range as is in memory."""
        if self._opened is None:
            return memoryview(self._pointer)[self._start + start : self._start + end]
        if not (after := bisect.bisect_right(self._held, start, key=operator.itemgetter(0))):
            return memoryview(b"")
        first, data = self._held[after - 1]
        return memoryview(data)[start - first : end - first]

    def _hold(self, ranges: Sequence[Range]) -> None:
        """Fetches what is missing of these ranges, all at once, and keeps each in one piece."""
        known = [(start, end, self._held_part(start, end)) for start, end in ranges]
        if not (known := [(start, end, part) for start, end, part in known if start + len(part) < end]):
            return
        rests = self._fetch([(start + len(part), end) for start, end, part in known])
        new = [(start, bytes(part) + rest) for (start, _, part), rest in zip(known, rests, strict=True)]
        held: list[tuple[int, bytes]] = []
        for start, data in sorted(self._held + new, key=lambda part: (part[0], -len(part[1]))):
            if not held or start + len(data) > held[-1][0] + len(held[-1][1]):
                held.append((start, data))
        self._held = held

    def _fetch(self, ranges: Sequence[Range]) -> Iterator[bytes]:
        assert self._opened is not None
        target = base64.b64encode(self._pointer[self._start :]).decode()
        with untimed():
            with _starting[os.getpid()]:
                engine = self._opened.engine()
            with contextlib.closing(engine.request("blob", target=target, ranges=ranges)) as channel:
                descriptor = channel.receive_descriptor()
        with open(descriptor, "rb") as file:
            for start, end in ranges:
                yield file.read(end - start)


def open_pointer(opened: Opened, pointer: bytes) -> BlobFile:
    """Opens one value of a column whose encoding is "pointer". Nothing is read yet."""
    return BlobFile(opened, bytes(pointer))


# Each Opened has its own engine, so the files of one dataset must share one again when they are unpickled.
_tokens: "weakref.WeakKeyDictionary[Opened, str]" = weakref.WeakKeyDictionary()
_known: "weakref.WeakValueDictionary[str, Opened]" = weakref.WeakValueDictionary()
# This keeps a worker's engine running from one file to the next.
_received: deque[Opened] = deque(maxlen=16)


def _token_of(opened: Opened) -> str:
    token = _tokens.setdefault(opened, uuid.uuid4().hex)
    _known[token] = opened
    return token


def _restore(token: str | None, opened: Opened | None, pointer: bytes, position: int, held: Any = ()) -> BlobFile:
    if token is not None and opened is not None:
        if _known.setdefault(token, opened) is opened:
            _tokens[opened] = token
            _received.append(opened)
        opened = _known[token]
    file = BlobFile(opened, pointer)
    file.seek(position)
    file._held += held
    return file

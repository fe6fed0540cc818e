"""Carries a view's arrays to the engine: small ones in the recipe, large ones as files that it maps.

A file is named by its content, so the ranks on one machine share it. Each holder keeps a shared lock on it, and the
last one removes it. What a killed process leaves is removed when the next file is made.
"""

import base64
import contextlib
import fcntl
import hashlib
import mmap
import os
import stat
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._engine import Error

_MOST_INLINE = 16 << 10
# Long arrays are worked on in parts, so that no temporary is as long as they are. A multiple of 8, for bitmaps.
_PART = 1 << 20


def parts(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    return (array[start : start + _PART] for start in range(0, len(array), _PART))


def narrowest(largest: int) -> str:
    """The unsigned type that holds the numbers up to `largest`."""
    return next(f"u{width}" for width in (1, 2, 4, 8) if largest < 256**width)


def encode(kind: str, pieces: Iterable[Any]) -> dict[str, Any]:
    """Describes an array of little-endian `kind` for a recipe. internal/transform/view/array.go is the other side."""
    return describe(kind, (np.ascontiguousarray(piece, f"<{kind}").view(np.uint8).data for piece in pieces))


def describe(kind: str, pieces: Iterable[Any]) -> dict[str, Any]:
    """Does the same for bytes."""
    rest, head, size = iter(pieces), [], 0
    for piece in rest:
        head.append(piece)
        if (size := size + len(piece)) > _MOST_INLINE:
            file = _store(chain(head, rest))
            return {"type": kind, "hash": os.path.basename(file), "path": file}
    data = b"".join(head)
    return {"type": kind, "hash": hashlib.sha256(data).hexdigest(), "data": base64.b64encode(data).decode()}


class _File(str):
    """A path in JSON, and the file's content in a pickle."""

    descriptor: int

    def __reduce__(self) -> tuple[Any, ...]:
        with mmap.mmap(self.descriptor, 0, access=mmap.ACCESS_READ) as content:
            return _store, ([content[:]],)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_File":
        return self


def _folder() -> Path:
    folder = Path(tempfile.gettempdir()).absolute() / f"headrace-views-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
        raise OSError(f"{folder} is not a private folder of this user")
    return folder


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as cause:
        raise Error(
            f"cannot keep a view's arrays in a temporary file ({cause}): set TMPDIR to another folder"
        ) from cause


@contextlib.contextmanager
def _draft() -> Iterator[tuple[int, str]]:
    """An empty, locked file that loses this name at the end."""
    folder = _folder()
    for other in folder.iterdir():
        _remove_unless_held(str(other))
    while True:
        descriptor, name = tempfile.mkstemp(dir=folder, prefix="draft-")
        try:
            if _hold(descriptor, name):
                try:
                    yield descriptor, name
                finally:
                    os.unlink(name)
                return
        finally:
            os.close(descriptor)


def _store(pieces: Iterable[Any]) -> _File:
    with _explained(), _draft() as (descriptor, draft):
        digest = hashlib.sha256()
        with open(descriptor, "wb", closefd=False) as writer:
            for piece in pieces:
                digest.update(piece)
                writer.write(piece)
        file = _File(Path(draft).with_name(digest.hexdigest()))
        while True:
            with contextlib.suppress(FileExistsError):
                os.link(draft, file)
            with contextlib.suppress(FileNotFoundError):  # its last holder has just removed it
                file.descriptor = os.open(file, os.O_RDONLY)
                if _hold(file.descriptor, file):
                    weakref.finalize(file, _release, file.descriptor, str(file))
                    return file
                os.close(file.descriptor)


def _hold(descriptor: int, path: str) -> bool:
    """Locks a file, and says whether it still has its name."""
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except FileNotFoundError:
        return False


def _release(descriptor: int, path: str) -> None:
    os.close(descriptor)
    _remove_unless_held(path)


def _remove_unless_held(path: str) -> None:
    with contextlib.suppress(OSError), open(path, "r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(file.fileno()), os.stat(path)):
            os.unlink(path)


def received(write: Callable[[str], Any]) -> NDArray[np.int64]:
    """Has the engine write int64 values to a path. Their pages are read when they are used."""
    with _explained(), _draft() as (descriptor, path):
        write(path)
        return np.frombuffer(mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY), "<i8")

"""Ends a process whose decoder hangs. Only the kernel can: code in C may hold the interpreter's lock for ever."""

import contextlib
import signal
from collections.abc import Iterator

_is_set = False


@contextlib.contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """For the main thread of a process that may die."""
    global _is_set
    handler = signal.signal(signal.SIGALRM, signal.SIG_DFL)
    timer, _is_set = signal.setitimer(signal.ITIMER_REAL, seconds), True
    try:
        yield
    finally:
        _is_set = False
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


@contextlib.contextmanager
def untimed() -> Iterator[None]:
    """A slow store is no fault of the file."""
    left = signal.setitimer(signal.ITIMER_REAL, 0)[0] if _is_set else 0
    try:
        yield
    finally:
        if left:
            signal.setitimer(signal.ITIMER_REAL, left)

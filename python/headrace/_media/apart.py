"""A process for decoders to crash in, where there is no worker to take that risk."""

import contextlib
import os
import select
import signal
import subprocess
import threading
import weakref
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from .. import _sockets
from .._engine import Error, ending
from .._mapping.native import CRASHES
from .._mapping.steps import BadSample
from .._workers.segment import Segment
from .._workers.start import ONE_THREAD, spawn

T = TypeVar("T")


class Hung(BadSample):
    pass


class _Helper:
    """Makes one call at a time. The call, and then its result, lie in a segment."""

    def __init__(self) -> None:
        self.owner = os.getpid()
        self._variables: dict[bytes, bytes] = {}
        self._segment = Segment()
        self._bell, theirs = _sockets.pair()
        with theirs:
            self.process = spawn(serve, theirs.fileno(), self._segment.number)
        self.stop = weakref.finalize(self, _stop, self.process, self._bell, self.owner)

    def usable(self) -> bool:
        return self.owner == os.getpid() and self.stop.alive and self.process.poll() is None

    def call(self, function: Callable[[], T]) -> tuple[T, Exception | None]:
        try:
            # An engine that the helper starts must find the credentials that this process has now.
            variables = None if self._variables == (now := dict(os.environb)) else now
            self._segment.clear()
            self._segment.put((function, variables))
            self._variables = now
            with contextlib.suppress(ConnectionError):
                self._bell.send(b"+", _sockets.NO_SIGNAL)
                if self._bell.recv(1):
                    return self._segment.get()  # type: ignore[no-any-return]
            if (code := self.process.wait()) == -signal.SIGALRM:
                raise Hung("the decoder hung on it, or needs more time: raise its timeout= if the file is that large")
            if -code in CRASHES:
                raise BadSample(f"the decoder crashed on it: {ending(code)}")
            memory = " (memory may have run out)" * (code == -signal.SIGKILL)
            raise Error(f"the decoder's process has ended: {ending(code)}{memory}")
        except BaseException:
            self.stop()
            raise


def _stop(process: "subprocess.Popen[bytes]", bell: Any, owner: int) -> None:
    bell.close()
    if os.getpid() == owner:
        process.kill()
        process.wait()


_helpers = threading.local()


def call_apart(function: Callable[[], T]) -> T:
    """Each thread has a helper of its own, which ends with it."""
    helper = getattr(_helpers, "own", None)
    if helper is None or not helper.usable():
        helper = _helpers.own = _Helper()
    result, error = helper.call(function)
    if error is not None:
        raise error
    return result


def serve(bell: int, shared: int) -> NoReturn:
    caller, segment = _sockets.adopt(bell), Segment(shared)
    threading.Thread(target=_end_with, args=(bell,), daemon=True).start()
    bytes(31 << 20)  # makes glibc keep freed pages, as in EngineStream
    outcome: tuple[Any, Exception | None]
    with contextlib.suppress(ConnectionError):
        while caller.recv(1):
            try:
                outcome = _call(*segment.get()), None
            except Exception as error:
                outcome = None, error
            segment.clear()
            segment.put(outcome)
            del outcome
            caller.send(b"+")
    os._exit(0)


def _call(function: Callable[[], T], variables: dict[bytes, bytes] | None) -> T:
    if variables is not None:
        os.environb.clear()
        os.environb.update(variables)
    os.environ.update(ONE_THREAD)
    return function()


def _end_with(bell: int) -> None:
    """A decoder that hangs does not outlive its caller."""
    hung_up = select.poll()
    hung_up.register(bell, 0)
    hung_up.poll()
    os._exit(0)

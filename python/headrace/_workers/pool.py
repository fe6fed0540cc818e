"""A loader's workers, which outlive its passes."""

import contextlib
import errno
import itertools
import os
import select
import signal
import socket
import struct
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .. import _sockets
from .._engine import Error, Takers, ending
from .._mapping.native import CRASHES, natives
from .._mapping.plan import Plan
from .._segments import Descriptor
from .segment import new_file
from .serve import REPORT, TASK
from .start import Process, StartMethod, pickled_plan

CHECK_SECONDS = 1


class WorkerDied(Error):
    def __init__(self, message: str, batch: int, part: int) -> None:
        super().__init__(message)
        self.batch, self.part = batch, part


@dataclass
class _Worker:
    process: Process
    reports: socket.socket
    slate: Descriptor


class Pool:
    """Any thread may submit. The rest is for the trainer's."""

    def __init__(self, plan: Plan, size: int, method: StartMethod | None) -> None:
        self.size = size
        self._numbers = itertools.count(1)
        self._owner = os.getpid()
        # Whichever worker is free takes the next datagram, with no word from the trainer.
        self._queue, self._taking = _sockets.pair(socket.SOCK_DGRAM)
        self._workers: list[_Worker] = []
        self._plan, self._method = plan, method
        self._has_decoders = any(natives(plan.transforms))
        # The segments of each batch that is not collected yet, and the reports on those that are finished.
        self._open: dict[int, Sequence[Descriptor]] = {}
        self._finished: dict[int, tuple[int, float]] = {}
        self.close = weakref.finalize(self, _stop, self._workers, (self._queue, self._taking), self._owner)
        try:
            self._start(size)
        except OSError as cause:
            self.close()
            raise Error(f"{size} workers could not be started ({cause}): lower num_workers") from cause

    def _start(self, count: int) -> None:
        start = pickled_plan(self._plan, self._method)
        for _ in range(count):
            (ours, theirs), slate = _sockets.pair(), Descriptor(new_file())
            with theirs:
                process = Process((self._taking.fileno(), theirs.fileno(), slate.number), self._plan, start)
                self._workers.append(_Worker(process, ours, slate))

    def usable(self) -> bool:
        alive = self.close.alive and self._owner == os.getpid()
        return alive and all(worker.process.exit_code() is None for worker in self._workers)

    def submit(self, parts: int, segments: Sequence[Descriptor], check: Callable[[], None]) -> int:
        """Returns the batch's number. `check` may raise, to end a wait for room in the queue."""
        self._open[number := next(self._numbers)] = segments
        try:
            for part in range(parts):
                self._send(TASK.pack(number, part, False), segments, check)
        except BaseException:
            self._open.pop(number, None)
            raise
        return number

    def _send(self, task: bytes, segments: Sequence[Descriptor], check: Callable[[], None]) -> None:
        while True:
            try:
                return _sockets.send_descriptors(self._queue, task, [s.number for s in segments], socket.MSG_DONTWAIT)
            except OSError as cause:
                # The second is the limit on descriptors in all of a user's queues.
                if cause.errno not in (errno.EAGAIN, errno.ETOOMANYREFS, errno.ENOBUFS):
                    raise
            time.sleep(0.005)
            check()

    def collect(self, number: int) -> tuple[int, float]:
        """Waits for a batch, and returns where it lies and the seconds it took."""
        while number not in self._finished:
            readable, workers = select.poll(), {worker.reports.fileno(): worker for worker in self._workers}
            for descriptor in workers:
                readable.register(descriptor, select.POLLIN)
            if not (events := readable.poll(1000 * CHECK_SECONDS)):
                self.check()
            for descriptor, _ in events:
                self._receive(workers[descriptor])
        del self._open[number]
        return self._finished.pop(number)

    def _receive(self, worker: _Worker) -> None:
        try:
            number, at, seconds = REPORT.unpack(worker.reports.recv(REPORT.size, socket.MSG_WAITALL))
        except (OSError, struct.error):
            return self._replace(worker)
        if number in self._open:
            self._finished[number] = at, seconds

    def takers(self, is_watched: bool) -> Takers:
        """Unless the trainer watches the workers anyway, the wait for the engine looks for dead ones."""
        return Takers(self._queue, self.size, None if is_watched else self._wait)

    def _wait(self, connection: socket.socket) -> None:
        readable = select.poll()
        readable.register(connection, select.POLLIN)
        while not readable.poll(1000 * CHECK_SECONDS):
            self.check()

    def cancel(self) -> None:
        """Takes back the tasks that no worker has begun."""
        self._open.clear()
        self._finished.clear()
        with contextlib.suppress(OSError):
            while True:
                self._taking.recv(TASK.size, socket.MSG_DONTWAIT)  # which closes the segments that came with it
        self.forget_segments()

    def forget_segments(self) -> None:
        """Has the workers unmap them, or their memory would stay."""
        for worker in self._workers:
            with contextlib.suppress(OSError):
                worker.reports.send(b"+", _sockets.NO_SIGNAL | socket.MSG_DONTWAIT)

    def check(self) -> None:
        """Finds a dead worker even if its socket is held open by a child of its own."""
        for worker in list(self._workers):
            if worker.process.exit_code() is not None:
                self._replace(worker)

    def _replace(self, worker: _Worker) -> None:
        """If a decoder may have crashed it, its task is done again, in a way that finds the file at fault."""
        code = worker.process.exit_code(patience=1)
        number, part, was_careful = TASK.unpack(os.pread(worker.slate.number, TASK.size, 0).ljust(TASK.size, b"\0"))
        if not (self._has_decoders and number and -(code or 0) in CRASHES) or was_careful:
            cause = "it closed its socket" if code is None else ending(code)
            if code == -signal.SIGKILL:
                cause += " (if memory ran out, lower num_workers or memory=)"
            raise WorkerDied(f"a worker (process {worker.process.pid}) has ended: {cause}", number, part)
        self._start(1)
        self._workers.remove(worker)
        with worker.reports, contextlib.suppress(OSError):  # what it had finished before
            for done, at, seconds in REPORT.iter_unpack(worker.reports.recv(REPORT.size << 10, socket.MSG_DONTWAIT)):
                self._finished[done] = at, seconds
        if number in self._open:
            self._send(TASK.pack(number, part, True), self._open[number], self.check)


def _stop(workers: list[_Worker], queue: Sequence[socket.socket], owner: int) -> None:
    if os.getpid() == owner:
        for worker in workers:
            worker.process.kill()
        for worker in workers:
            worker.process.exit_code(patience=2)
    for end in (*queue, *(worker.reports for worker in workers)):
        end.close()
    workers.clear()

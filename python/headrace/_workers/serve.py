"""A worker's life: it takes tasks from the queue that all share, and reports on a socket of its own."""

import contextlib
import os
import signal
import socket
import struct
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

from .. import _sockets
from .._engine import Error
from .._mapping.native import Native
from .._mapping.pickles import pickler_type
from .._mapping.plan import Plan
from .job import Job
from .segment import Segment

# A task is a batch's number, one of its parts, and whether a decoder may have crashed on that, so that each now runs
# in a process apart. With it come the batch's segment and, unless the samples are in that, the engine's.
TASK = struct.Struct("<qq?")
# A report is a finished batch's number, where it lies, and the seconds it took.
REPORT = struct.Struct("<qqd")
# To close any descriptor of a file ends this process's lock on it, so a task waits while segments are being closed.
_CLOSING = threading.Lock()


def serve(tasks: int, reports: int, slate: int, load_plan: Callable[[], Plan], pickler: Any) -> NoReturn:
    """Never returns: after a fork, what lies up the stack is the trainer's. The slate names the task at hand."""
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the trainer decides what Ctrl-C means
        queue, trainer = _sockets.adopt(tasks), _sockets.adopt(reports)
        segments: dict[int, Segment] = {}
        threading.Thread(target=_follow, args=(trainer, segments), daemon=True).start()
        plan = _prepare(load_plan)
        while True:
            message, descriptors, flags, _ = socket.recv_fds(queue, TASK.size, 2)
            if flags & socket.MSG_CTRUNC:
                raise Error("a task's shared memory did not arrive: too many files are open (see `ulimit -n`)")
            if len(message) < TASK.size:  # the engine's own, which it gets the answer to
                _serve_engine(plan, descriptors, pickler)
                continue
            number, part, is_careful = TASK.unpack(message)
            Native.may_crash = not is_careful
            os.pwrite(slate, message, 0)
            finished = _serve_trainer(plan, part, descriptors, segments, pickler)
            os.pwrite(slate, bytes(TASK.size), 0)
            if finished:
                trainer.sendall(REPORT.pack(number, *finished))
    except ConnectionError:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        flush_output()
        os._exit(1)


def _serve_engine(plan: Plan | str, descriptors: list[int], pickler: Any) -> None:
    if isinstance(plan, str) or plan.serve is None:
        raise Error(plan)
    Native.may_crash = False  # the engine would not give its task to another worker
    plan.serve(descriptors, pickler)
    flush_output()


def _serve_trainer(
    plan: Plan | str, part: int, descriptors: list[int], segments: dict[int, Segment], pickler: Any
) -> tuple[int, float] | None:
    with _CLOSING:
        if (inode := os.fstat(descriptors[0]).st_ino) in segments:
            os.close(descriptors[0])
        else:
            segments[inode] = Segment(descriptors[0])
        segment = segments[inode]
    lent = descriptors[1] if len(descriptors) > 1 else None
    finished = Job(plan, segment, lent, pickler).do(part)
    if lent is not None:
        os.close(lent)
    flush_output()
    return finished


def _follow(trainer: socket.socket, segments: dict[int, Segment]) -> None:
    """The trainer says when it has let segments go, and this process ends with it."""
    with contextlib.suppress(OSError):
        while trainer.recv(4096):
            with _CLOSING:
                segments.clear()
    os._exit(0)


def flush_output() -> None:
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(Exception):
            stream.flush()


def _prepare(load_plan: Callable[[], Plan]) -> Plan | str:
    """Returns the plan, or the error that every task is answered with."""
    try:
        plan = load_plan()
    except Exception:
        return f'a worker could not load the functions: try start_method="fork"\n\n{traceback.format_exc()}'
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)
    bytes(31 << 20)  # makes glibc keep freed pages, as in EngineStream
    return plan


def serve_spawned(tasks: int, reports: int, slate: int, start: int) -> NoReturn:
    def load_plan() -> Plan:
        with open(start, "rb") as file:
            # All workers share the file's position.
            pickled = os.pread(file.fileno(), os.fstat(start).st_size, 0)
        uses_torch, sys.argv, plan = cloudpickle.loads(pickled)
        if uses_torch:  # now, so that its generator is seeded even if a function imports it late
            import torch  # noqa: F401
        return plan  # type: ignore[no-any-return]

    import cloudpickle

    # Classes of the main module came here by value, and only so do they find their way back.
    serve(tasks, reports, slate, load_plan, pickler_type(cloudpickle.Pickler))

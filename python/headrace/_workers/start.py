"""Starts a worker: by fork where that is safe, and otherwise as a new interpreter."""

import contextlib
import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable
from typing import Literal, NoReturn

from .._engine import Error, logger
from .._mapping.pickles import pickler_type
from .._mapping.plan import Plan
from .._mapping.steps import Function
from .._segments import Descriptor
from .segment import new_file
from .serve import flush_output, serve, serve_spawned

StartMethod = Literal["fork", "spawn"]
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# These keep native threads, which a forked child would wait for in vain.
_KEEP_THREADS = ("av", "jax", "lance", "polars", "tensorflow")
# Unlike multiprocessing, this does not run the main module again, so a script needs no guard.
_SPAWNED = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path[:] = sys.argv[1:];"
    "from {module} import {name}; {name}(*{descriptors})"
)


def _fork_is_safe() -> bool:
    cuda = sys.modules.get("torch.cuda")
    return (
        sys.platform == "linux"
        and threading.active_count() == 1
        and not (cuda is not None and cuda.is_initialized())
        and not any(name in sys.modules for name in _KEEP_THREADS)
        and not Function.any_has_run
        and multiprocessing.get_start_method(allow_none=True) != "spawn"
    )


def pickled_plan(plan: Plan, method: StartMethod | None) -> Descriptor | None:
    """Returns a file with what spawned workers need, or None if workers are forked."""
    if method == "fork" or (method is None and _fork_is_safe()):
        return None
    start = Descriptor(new_file())
    try:
        with open(start.number, "wb", closefd=False) as file:
            pickle.dump(("torch" in sys.modules, sys.argv, plan), file, pickle.HIGHEST_PROTOCOL)
    except Exception as cause:
        if method is not None:
            raise Error(f'the functions do not pickle ({cause}): use start_method="fork"') from cause
        logger.warning("headrace: the functions do not pickle (%s), so the workers are forked, threads or not", cause)
        return None
    return start


class Process:
    def __init__(self, descriptors: tuple[int, int, int], plan: Plan, start: Descriptor | None) -> None:
        self._spawned = None if start is None else spawn(serve_spawned, *descriptors, start.number)
        self.pid = _fork(descriptors, plan) if self._spawned is None else self._spawned.pid
        self._code: int | None = None

    def exit_code(self, patience: float = 0) -> int | None:
        deadline = time.monotonic() + patience
        while self._poll() is None and time.monotonic() < deadline:
            time.sleep(0.002)
        return self._code

    def _poll(self) -> int | None:
        if self._spawned is not None:
            self._code = self._spawned.poll()
        elif self._code is None:
            try:
                pid, status = os.waitpid(self.pid, os.WNOHANG)
                self._code = os.waitstatus_to_exitcode(status) if pid else None
            except ChildProcessError:  # the program ignores SIGCHLD, or collects all its children
                self._code = self._code or 0
        return self._code

    def kill(self) -> None:
        if self._poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)


def spawn(main: Callable[..., NoReturn], *descriptors: int) -> "subprocess.Popen[bytes]":
    program = _SPAWNED.format(module=main.__module__, name=main.__name__, descriptors=descriptors)
    return subprocess.Popen(
        [sys.executable, "-c", program, *map(str, sys.path)],
        pass_fds=descriptors,
        stdin=subprocess.DEVNULL,
        env={**os.environ, **ONE_THREAD},
        start_new_session=True,
    )


def _fork(descriptors: tuple[int, int, int], plan: Plan) -> int:
    flush_output()  # or the child would print it again
    # The child closes the sockets that it inherits, but for these copies.
    tasks, reports, slate = copies = tuple(map(os.dup, descriptors))
    with warnings.catch_warnings():
        # Python counts the idle threads of OpenMP and Arrow too, which a child does not use.
        warnings.simplefilter("ignore", DeprecationWarning)
        pid = os.fork()
    if pid:
        for descriptor in copies:
            os.close(descriptor)
        return pid

    def detach() -> Plan:
        gc.freeze()  # a collection would copy the trainer's pages, and free its CUDA tensors
        os.setsid()  # as for the engine: signals for the job are the trainer's to act on
        signal.set_wakeup_fd(-1)
        for number in signal.valid_signals():
            if callable(signal.getsignal(number)):
                signal.signal(number, signal.SIG_DFL)
        return plan

    serve(tasks, reports, slate, detach, pickler_type())

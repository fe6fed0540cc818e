"""Runs pylance in threads, so that nobody has to wait for it, and never in a forked process."""

import atexit
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from .._engine import Error

T = TypeVar("T")

_THREAD_NAME = "headrace-lance"
_EXIT_SECONDS = 2
# The forks that led to this process with pylance loaded, and whether it had run before one of them.
_forks, _has_run, _had_run = 0, False, False


def _note_fork() -> None:
    global _forks, _had_run
    _forks, _had_run = _forks + ("lance" in sys.modules), _has_run


os.register_at_fork(after_in_child=_note_fork)


def refuse_if_forked(label: str) -> None:
    # A fork server may have imported pylance along with the main module, but has never run it.
    by_server = multiprocessing.parent_process() is not None and multiprocessing.get_start_method(True) == "forkserver"
    if _had_run or _forks > by_server:
        raise Error(
            f"{label} cannot be read in a forked process, as pylance is not fork-safe: "
            'start the process with "spawn", or use headrace.Loader, which needs no workers'
        )


def start(label: str, work: Callable[[], T]) -> "Future[T]":
    """The thread is a daemon, unlike an executor's, so that a store that has stalled cannot hold up the exit."""
    global _has_run
    refuse_if_forked(label)
    _has_run = True
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Error as error:
            future.set_exception(error)
        except BaseException as cause:  # a panic in Rust is no Exception
            failure = Error(f"{label}: pylance cannot read it: {cause}")
            failure.__cause__ = cause
            future.set_exception(failure)

    threading.Thread(target=run, name=_THREAD_NAME, daemon=True).start()
    return future


@atexit.register
def _let_reads_end() -> None:
    """Native code is safer finished than cut off by the interpreter's end."""
    deadline = time.monotonic() + _EXIT_SECONDS
    for thread in threading.enumerate():
        if thread.name == _THREAD_NAME:
            thread.join(max(0, deadline - time.monotonic()))

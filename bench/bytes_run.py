"""Counts the bytes that Headrace reads in one epoch, over all ranks. It is called through `isolation.fork`."""

import itertools
import multiprocessing
import os
import signal
import tempfile
import time
from multiprocessing.connection import Connection
from typing import Any

import headrace as hr
import psutil

from bench import isolation
from bench.programs import Traffic
from bench.suites import Row
from bench.workloads import LABEL

State = dict[str, Any]
_QUIET_SECONDS = 0.2


def _wait_for_quiet(traffic: Traffic) -> None:
    before = None
    while (now := traffic.so_far()) != before:
        before = now
        time.sleep(_QUIET_SECONDS)


def _rank(
    row: Row, endpoint: str, rank: int, ranks: int, steps: int | None, state: State | None, pipe: Connection
) -> None:
    # Each rank is a machine of its own, with no index in its cache.
    os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp()
    dataset = hr.open(row.dataset.url, columns=[row.dataset.workload.field, LABEL], **row.open_options)
    loader = hr.Loader(dataset, row.batch_size, shuffle=row.shuffle, rank=rank, world_size=ranks, output="arrow")
    if state:
        loader.load_state_dict(state)
    batches = iter(loader)
    samples = sum(batch.num_rows for batch in itertools.islice(batches, steps))
    if steps:
        # A real trainer is slower than the store, so its read-ahead is full when it is stopped.
        _wait_for_quiet(Traffic(endpoint))
    pipe.send((samples, loader.state_dict()))
    signal.pause()


def _run_rank(row: Row, endpoint: str, rank: int, ranks: int, *rest: Any) -> tuple[int, State]:
    """Runs a rank, and kills it as a preemption would. Returns the samples that it received, and its state."""
    ours, theirs = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=_rank, args=(row, endpoint, rank, ranks, *rest, theirs))
    child.start()
    theirs.close()
    try:
        samples, reached = ours.recv()
    except EOFError:
        raise SystemExit(f"rank {rank} of {ranks} failed") from None
    finally:
        isolation.kill_tree(psutil.Process(child.pid))
    return samples, reached


def measure(row: Row, endpoint: str) -> None:
    traffic, started = Traffic(endpoint), time.perf_counter()
    samples, state = 0, None
    for ranks, steps in row.stages:
        resumed_from = state
        for rank in range(ranks):
            received, state = _run_rank(row, endpoint, rank, ranks, steps, resumed_from)
            samples += received
    isolation.finish({**traffic.so_far(), "samples": samples, "seconds": time.perf_counter() - started})

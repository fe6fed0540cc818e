"""One timed run of a loader, or of the peers' function alone. Each is called through `isolation.fork`."""

import importlib
import multiprocessing
import os
import random
import time
from itertools import cycle, islice
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import torch

from bench import footprint, isolation, transforms
from bench.loaders import Batch, Source
from bench.programs import Traffic
from bench.suites import BATCH_SIZE, PEERS, Row

# A loader whose first batch comes early is still filling its buffers then.
_WARM_SECONDS = 3


def _check(batch: Batch, row: Row) -> None:
    def kind(part: Any) -> tuple[Any, ...]:
        return (part.dtype, *part.shape) if torch.is_tensor(part) else (*{type(each) for each in part}, len(part))

    image, labels = (BATCH_SIZE, 3, transforms.SIDE, transforms.SIDE), (torch.int64, BATCH_SIZE)
    wanted = {
        "stored": [(str if row.dataset.workload.field == "txt" else bytes, BATCH_SIZE), labels],
        "decode": [(torch.uint8, *image), labels],
        "map": [(torch.uint8, *image), labels],
        "recipe": [(torch.float32, *image), (torch.float32, BATCH_SIZE, transforms.CLASSES)],
        "tokens": [(torch.int64, BATCH_SIZE, row.length)] * 2,
    }[row.job]
    if (found := [kind(part) for part in batch]) != wanted:
        raise TypeError(f"a batch is {found}, not {wanted}")
    if row.job == "tokens" and not torch.equal(batch[0][:, 1:], batch[1][:, :-1]):
        raise ValueError("the labels are not the next tokens")


def _memory() -> int:
    # This process shares pages with the runner, which it was forked from.
    return sum(map(footprint.private_memory, (os.getpid(), os.getppid())))


def measure(source: Source, seconds: float) -> None:
    row, clock = source.row, time.perf_counter
    random.seed(source.seed)
    torch.manual_seed(source.seed)
    if row.loader in PEERS:
        torch.set_num_threads(1)  # more would only contend with the loader's workers
    loader = importlib.import_module(f"bench.loaders.{row.loader}")
    if hasattr(loader, "start"):
        loader.start(source)
    idle_memory, idle_resident = _memory(), footprint.reset_peak_resident()
    since_open, opened = Traffic(source.endpoint), clock()
    batches = iter(loader.batches(source))
    if row.job == "recipe" and row.loader in PEERS:
        batches = transforms.normalised_and_mixed(batches)
    _check(next(batches), row)
    first_batch = clock()
    # Workers finish their batches at about one time, so the clock runs over whole rounds of them.
    in_round = max(1, source.workers)
    untimed = BATCH_SIZE + sum(len(values) for values, _ in islice(batches, in_round - 1))
    while clock() < opened + _WARM_SECONDS and untimed < row.dataset.samples / row.length / 4:
        untimed += sum(len(values) for values, _ in islice(batches, in_round))

    since_start, started, thread_started = Traffic(source.endpoint), clock(), time.thread_time()
    deadline = started + seconds if row.method == "steady" else float("inf")
    count, samples, seen = 0, 0, []
    for count, (values, labels) in enumerate(batches, 1):
        samples += len(values)
        if count % 4 == 1 and labels.shape == (BATCH_SIZE,):
            seen.append(labels.numpy().astype(np.uint8))
        if count % in_round == 0 and clock() >= deadline:
            break
    ended, thread_ended = clock(), time.thread_time()

    traffic = since_open.so_far()
    fetched = max(traffic["data_bytes"] / (ended - opened), since_start.so_far()["data_bytes"] / (ended - started))
    result = {
        **traffic,
        "samples": untimed + samples,
        "seconds": ended - opened,
        "first_batch_seconds": first_batch - opened,
        "delivery_rate": samples / (ended - started),
        "fetched_a_second": fetched,
        "thread_seconds": (thread_ended - thread_started) / count,
        "idle_memory": idle_memory,
        "trainer_growth": footprint.peak_resident(os.getpid()) - idle_resident,
    }
    if seen:
        result["classes_per_batch"] = float(np.mean([len(np.unique(labels)) for labels in seen]))
    isolation.finish(result)


def _decode_for(row: Row, seconds: float) -> float:
    torch.set_num_threads(1)
    jpegs = cycle(pq.read_table(row.dataset.shards()[0])["jpg"].to_pylist())
    transforms.decode(next(jpegs))
    started, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds:
        transforms.decode(next(jpegs))
        count += 1
    return count / elapsed


def alone(row: Row, seconds: float) -> None:
    """Runs the function in a process on each core, on JPEGs in memory, and throws the images away."""
    cores = len(os.sched_getaffinity(0))
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        rates = pool.starmap(_decode_for, [(row, seconds)] * cores, chunksize=1)
    isolation.finish({"samples_per_second": sum(rates)})

"""Reads from a failing store for a long time, and judges whether anything grows. See README.md."""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import headrace as hr
import psutil

from bench import footprint, isolation, programs
from bench.scale.computed import Shape
from bench.soak.training import Training

DATASET = Shape(64, 500, 20_000)
FAULTS = {"failed": 0.05, "stalled": 0.01}
MIB = 1 << 20
MEMORY = 512 * MIB
READINGS = 240
# A pass that has ended takes a moment to cancel its reads.
SETTLE_SECONDS = 0.5


@dataclass
class Gauge:
    name: str
    read: Callable[[], float]
    # It may grow by the larger of these: a share, and an amount.
    share: float
    slack: float
    summary: Callable[[list[float]], float] = statistics.median
    readings: list[float] = field(default_factory=list)

    def quarters(self) -> list[float]:
        size = len(self.readings) / 4
        return [self.summary(self.readings[round(n * size) : round((n + 1) * size)]) for n in range(4)]

    def is_flat(self) -> bool:
        _, second, _, last = self.quarters()
        return last <= second + max(second * self.share, self.slack)


def gauges_of(dataset: hr.Dataset, engine: psutil.Process) -> tuple[list[Gauge], list[Gauge]]:
    """Returns those that are read during a pass, and those for between two."""
    trainer = psutil.Process()

    def vital(name: str) -> float:
        return float(dataset._chain.call("vitals")[name])

    during = [
        Gauge("Engine: resident memory, MiB", lambda: engine.memory_info().rss / MIB, 0.1, 0),
        Gauge("Engine: descriptors, at most", engine.num_fds, 0.25, 16, max),
        Gauge("Engine: goroutines, at least", lambda: vital("goroutines"), 0.25, 32, min),
        Gauge("Engine: threads", engine.num_threads, 0, 4),
        Gauge("Trainer: resident memory, MiB", lambda: trainer.memory_info().rss / MIB, 0, 16),
        Gauge("Trainer: descriptors", trainer.num_fds, 0, 16),
    ]

    def connections() -> int:
        return len(engine.net_connections("tcp"))

    # The pool of idle connections breathes, and each has a descriptor.
    between = [
        Gauge("Between passes: live heap, MiB", lambda: vital("live_heap") / MIB, 0, 8),
        Gauge("Between passes: descriptors, less connections", lambda: engine.num_fds() - connections(), 0, 2),
        Gauge("Between passes: goroutines", lambda: vital("goroutines"), 0, 4),
        Gauge("Between passes: the trainer's descriptors", trainer.num_fds, 0, 2),
    ]
    return during, between


def soak(seconds: float) -> bool:
    others = psutil.Process().children()
    dataset = hr.open(DATASET.url)
    (engine,) = set(psutil.Process().children()) - set(others)
    training, (during, between) = Training(dataset, MEMORY), gauges_of(dataset, engine)
    due = dict.fromkeys((True, False), time.monotonic())
    for in_pass in training.run(time.monotonic() + seconds):
        if time.monotonic() < due[in_pass]:
            continue
        time.sleep(0 if in_pass else SETTLE_SECONDS)
        for gauge in during if in_pass else between:
            gauge.readings.append(gauge.read())
        due[in_pass] = time.monotonic() + max(0.5, seconds / READINGS)
    gauges = during + between
    if any(len(gauge.readings) < 4 for gauge in gauges):
        sys.exit("the run was too short to judge: raise --minutes")

    print("| Median, unless named | First quarter | Second | Third | Last | Highest | Flat |")
    print("|---" + "|--:" * 6 + "|")
    for gauge in gauges:
        figures = " | ".join(f"{figure:,.0f}" for figure in (*gauge.quarters(), max(gauge.readings)))
        print(f"| {gauge.name} | {figures} | {'met' if gauge.is_flat() else '**missed**'} |")
    counts, stats, peak = training.counts, training.loader.stats(), footprint.peak_resident(engine.pid)
    print(
        f"\nIn {seconds / 60:g} minutes: {counts['samples']:,} samples, all as stored, "
        f"in {counts['epochs']:,} whole epochs, with {counts['restarts']} restarts and {counts['resumes']} resumes. "
        f"Of {stats['requests']:,} requests, {stats['retries']:,} were retries and {stats['hedges']:,} hedges. "
        f"The engine's peak was {peak // MIB} MiB, for a cap of {MEMORY // MIB}: "
        f"{'met' if peak <= MEMORY else '**missed**'}."
    )
    return peak <= MEMORY and all(gauge.is_flat() for gauge in gauges)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    arguments = parser.parse_args()
    programs.build("./cmd/headrace", "./bench/store")
    with programs.running_store(**FAULTS) as endpoint, isolation.cold_environment(endpoint) as (_, variables):
        os.environ.update(variables)
        flat = soak(arguments.minutes * 60)
    sys.exit(0 if flat else 1)


if __name__ == "__main__":
    main()

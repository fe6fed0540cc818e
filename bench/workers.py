"""Each row's best worker count. workers.json keeps those that were found, by the machine's number of cores."""

import json
import os
import sys
from functools import cache
from pathlib import Path

from bench import measure
from bench.isolation import RunFailed
from bench.suites import Row

_KEPT = Path(__file__).with_name("workers.json")
_COUNTS = [0, 1, 2, 4, 8, 16, 32, 64, 128]
# These have no way to run in the trainer's thread.
_NEVER_ZERO = ("dali", "spdl", "ray")
# Mosaic with few workers downloads for minutes before its first batch. LitData is slow with any count above one, so
# a search that began there would find no slope to follow.
_FIRST_GUESSES = {"webdataset": 4, "mosaic": 8, "litdata": 0}
_TRIAL_SECONDS = 4


def _search(row: Row, endpoint: str, first: int) -> int:
    """Climbs until neither neighbour is faster."""

    @cache
    def speed(workers: int) -> float:
        try:
            rate = float(measure.once(row, endpoint, _TRIAL_SECONDS, 0, workers)["samples_per_second"])
        except RunFailed as failure:
            print(f"{row.name}, {workers} workers: {failure}", file=sys.stderr)
            return 0
        print(f"{row.name}, {workers} workers: {rate:,.0f} samples/s", file=sys.stderr)
        return rate

    counts = _COUNTS[row.loader in _NEVER_ZERO :]
    best, before = first, None
    while best != before:
        at = counts.index(best)
        before, best = best, max([best, *counts[max(0, at - 1) : at + 2]], key=speed)
    if not speed(best):
        raise RunFailed("it failed with every worker count tried")
    return best


def best_count(row: Row, endpoint: str, again: bool) -> int:
    kept = json.loads(_KEPT.read_text())
    counts = kept.setdefault(f"{len(os.sched_getaffinity(0))} cores", {})
    if again or row.name not in counts:
        counts[row.name] = _search(row, endpoint, counts.get(row.name, _FIRST_GUESSES.get(row.loader, 2)))
        _KEPT.write_text(json.dumps(kept, indent=1, sort_keys=True) + "\n")
    return int(counts[row.name])

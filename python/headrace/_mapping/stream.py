"""Transforms batches in the caller's own process."""

import contextlib
import time
from collections.abc import Callable
from functools import partial

from .._engine import logger
from .._stream import Delivery, Stream
from .forms import Run
from .plan import Collated, Plan
from .rows import DRAW, Rows
from .seeds import own_generators
from .steps import apply

_REPORTED_SKIPS = 10
# Finds one transformed sample, masked, for a batch that has no good one. It takes why the others failed.
FindSpare = Callable[[tuple[str, ...]], Rows]
# Marks the columns of transformed rows that are ragged in their dataset, for which it may run the transforms.
Settle = Callable[[Rows, Run], Rows]


class Finisher:
    """Puts transformed rows into their delivery, and keeps the stream's counts."""

    def __init__(self, plan: Plan, find_spare: FindSpare, settle: Settle | None) -> None:
        self._plan = plan
        self._settle = settle
        self._find_spare = find_spare
        self._spare: Rows | None = None
        self._skipped = 0
        self.seconds = 0.0
        # The part of the trainer's waiting that the transforms caused.
        self.waited = 0.0

    def fill(self, delivery: Delivery, done: Rows | Collated, run: Run) -> None:
        for fault in done.faults:
            self._skipped += 1
            if self._skipped <= _REPORTED_SKIPS:
                logger.warning("headrace: skipped: %s", fault)
            elif self._skipped.bit_count() == 1:
                logger.warning("headrace: %d samples were skipped so far, the last: %s", self._skipped, fault)
        if isinstance(done, Rows) and not len(done):
            done = self._spare = self._spare or self._find_spare(done.faults)
        if isinstance(done, Rows) and self._settle is not None:
            done = self._settle(done, run)
        delivery.batch = self._plan.deliver(done, delivery.rows)

    def counted(self, delivery: Delivery) -> Delivery:
        own = {"transform_seconds": self.seconds, "transform_wait_seconds": self.waited}
        delivery.stats = {**delivery.stats, **own, "skipped": delivery.stats["skipped"] + self._skipped}  # type: ignore[dict-item]
        return delivery


def run_here(plan: Plan, rows: Rows) -> Rows:
    with own_generators():
        return apply(plan.transforms, rows)


class MappedStream:
    def __init__(self, source: Stream, plan: Plan, finisher: Finisher) -> None:
        self._source = source
        self._plan = plan
        self._finisher = finisher

    def next(self) -> Delivery:
        delivery, plan, finisher = self._source.next(), self._plan, self._finisher
        if delivery.rows:
            began = time.perf_counter()
            rows = plan.begin(delivery.batch, delivery.rows)
            with own_generators() if DRAW in rows.marks else contextlib.nullcontext():
                finisher.fill(delivery, plan.tail(plan.head(rows), delivery.rows), partial(run_here, plan))
            finisher.waited = finisher.seconds = finisher.seconds + time.perf_counter() - began
        return finisher.counted(delivery)

    def close(self) -> None:
        self._source.close()

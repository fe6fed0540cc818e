"""Transforms batches in workers, ahead of the trainer, and hands them over in order.

A thread waits for the engine, and tells the workers where each batch lies. The trainer's thread waits for the workers.
"""

import contextlib
import os
import threading
import time
import weakref
from collections import deque
from dataclasses import dataclass
from itertools import pairwise

from .._engine import Error, TransformError
from .._mapping.forms import Forms
from .._mapping.plan import Collated, Plan
from .._mapping.rows import Rows
from .._mapping.seeds import own_generators
from .._mapping.stream import Finisher
from .._segments import Lent, Loan
from .._stream import Delivery, Stream
from .job import Order, unpickled
from .pace import Pace
from .pool import CHECK_SECONDS, Pool, WorkerDied
from .segment import Segment

# A loop holds one batch while it asks for the next, and a prefetcher one more. Beyond that arrays are copied.
_MOST_HELD = 3


@dataclass(eq=False)
class _Job:
    """One batch on its way."""

    number: int
    order: Order
    segment: Segment
    lent: Lent | None
    # The bytes in the segment before the workers began, and those that they added.
    given: int
    made: int = 0
    seconds: float = 0


class WorkerStream:
    def __init__(self, line: "Line", finisher: Finisher) -> None:
        self._line, self._finisher = line, finisher
        self._owner = os.getpid()
        # The thread holds the line and not this, so that a dropped stream is closed.
        self._close = weakref.finalize(self, line.close, self._owner)

    def next(self) -> Delivery:
        if self._owner != os.getpid():
            raise Error("an iteration cannot go on in a forked process: call iter(loader) there")
        line, finisher = self._line, self._finisher
        began, starved = time.perf_counter(), line.starved_seconds()
        try:
            delivery, job = line.first()
            if job is not None:
                result = line.result(job)
                with own_generators() if isinstance(result, Rows) and not len(result) else contextlib.nullcontext():
                    finisher.fill(delivery, result, line.run_aside)
                finisher.seconds += job.seconds
            line.move_on()
        except (KeyboardInterrupt, WorkerDied) as error:
            named = line.named(error) if isinstance(error, WorkerDied) else error
            self.close()
            line.pool.close()  # a function may be stuck, and the next pass starts new workers
            raise named from None
        finisher.waited += max(0, time.perf_counter() - began - (line.starved_seconds() - starved))
        delivery = finisher.counted(delivery)
        delivery.stats["held_back"] = line.pace.held_back
        return delivery

    def close(self) -> None:
        self._close()


class Line:
    def __init__(
        self, source: Stream, plan: Plan, forms: Forms | None, allow_pickle: bool, pool: Pool, room: int, endless: bool
    ) -> None:
        self.pool, self.pace = pool, Pace(plan, pool.size, room)
        self._plan, self._forms, self._allow_pickle = plan, forms, allow_pickle
        self._changed = threading.Condition()
        self._coming: deque[tuple[Delivery, _Job | None] | BaseException] = deque()
        self._aside: _Job | None = None
        self._closed = False
        # The seconds spent waiting for the engine, and when the present wait began.
        self._starved: tuple[float, float | None] = (0.0, None)
        self._free: list[Segment] = []
        self._held: dict[Segment, Loan] = {}
        self._feeder = threading.Thread(target=self._feed, args=(source, endless), name="headrace-feed", daemon=True)
        self._feeder.start()

    def starved_seconds(self) -> float:
        seconds, since = self._starved
        return seconds if since is None else seconds + time.perf_counter() - since

    def first(self) -> tuple[Delivery, _Job | None]:
        with self._changed:
            while not self._changed.wait_for(lambda: self._closed or self._coming, CHECK_SECONDS):
                self.pool.check()
            self._check_open()
            if isinstance(first := self._coming[0], BaseException):
                raise first
            return first

    def result(self, job: _Job) -> Rows | Collated:
        at, job.seconds = self.pool.collect(job.number)
        memory, job.made = job.segment.memory(), job.segment.used() - job.given
        with self._changed:
            self._take_back()
            may_hold = len(self._held) < _MOST_HELD and Loan.is_possible() and not job.order.is_aside
            result = unpickled(job.segment, at, memory if may_hold else None)
            self._held[job.segment] = Loan(memory)
        if job.lent is not None:
            job.lent.is_read = True
        if isinstance(result, str):
            raise TransformError(result)
        return result  # type: ignore[no-any-return]

    def move_on(self) -> None:
        """Is called once the first batch is finished, so that its trials wait behind no other."""
        with self._changed:
            first = self._coming.popleft()
            if isinstance(first, tuple) and (job := first[1]) is not None:
                self.pace.note_result(first[0].rows, job.made, job.seconds)
            self._changed.notify_all()

    def run_aside(self, rows: Rows) -> Rows:
        """Transforms rows that are no part of the pass."""
        self._aside = self._submit(rows, len(rows), is_aside=True)
        result, self._aside = self.result(self._aside), None
        assert isinstance(result, Rows)
        return result

    def named(self, death: WorkerDied) -> WorkerDied:
        """Adds the samples that the worker had."""
        message = str(death)
        for job in (self._aside, *(each[1] for each in list(self._coming) if isinstance(each, tuple))):
            if job is not None and job.number == death.batch:
                with contextlib.suppress(Error):
                    rows = job.order.rows(
                        death.part, self._plan, job.segment, job.lent.file.number if job.lent else None
                    )
                    more = f" or one of the next {len(rows) - 1}" if len(rows) > 1 else ""
                    message += f", at work on {rows.describe(0)}{more}"
        return WorkerDied(f"{message}. Resume from state_dict()", death.batch, death.part)

    def close(self, owner: int) -> None:
        if os.getpid() != owner:
            return
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        if threading.current_thread() is not self._feeder:  # the collector can run in any thread
            self._feeder.join(0.1)  # if the store is slow, it ends with the engine's next reply
        self.pool.cancel()
        self._coming, self._free, self._held, self._aside = deque(), [], {}, None

    def _check_open(self) -> None:
        if self._closed:
            raise Error("this iteration has been closed")

    def _feed(self, source: Stream, endless: bool) -> None:
        with contextlib.closing(source):
            try:
                while self._feed_one(source) or endless:
                    pass
            except BaseException as error:
                self._arrive(error)

    def _feed_one(self, source: Stream) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or len(self._coming) < self.pace.depth)
        self._check_open()
        self._starved = (self._starved[0], time.perf_counter())
        try:
            delivery = source.next()
        finally:
            self._starved = (self.starved_seconds(), None)
        self._check_open()
        batch, size, delivery.batch = delivery.batch, delivery.rows, None
        samples = batch if isinstance(batch, Lent) or not size else self._plan.begin(batch, size)
        self._arrive((delivery, self._submit(samples, size) if size else None))
        return bool(size)

    def _arrive(self, coming: tuple[Delivery, _Job | None] | BaseException) -> None:
        with self._changed:
            if not self._closed:
                self._coming.append(coming)
                self._changed.notify_all()

    def _submit(self, samples: Lent | Rows, size: int, is_aside: bool = False) -> _Job:
        count, lent = self.pace.parts(size), samples if isinstance(samples, Lent) else None
        cuts = [size * i // count for i in range(count + 1)]
        order = Order(cuts, lent.placement if lent else None, self._allow_pickle, self._forms, is_aside)
        try:
            with self._changed:
                self._take_back()
                segment = self._free.pop() if self._free else Segment()
            segment.clear()
            segment.put(order)
            if isinstance(samples, Rows):
                parts = [segment.put(samples.take(range(*part))) for part in pairwise(cuts)]
                with segment.ledger() as ledger:
                    ledger.notes["rows"] = parts
            given = segment.used()
            if not is_aside:
                with self._changed:
                    self.pace.note_input(size, given + (lent.size if lent else 0))
            segments = [segment, lent.file] if lent else [segment]
            number = self.pool.submit(count, segments, self.pool.check if is_aside else self._check_open)
        except OSError as cause:
            raise Error(f"the workers cannot be reached ({cause}): see `ulimit -n`, or lower num_workers") from cause
        return _Job(number, order, segment, lent, given)

    def _take_back(self) -> None:
        for segment, loan in list(self._held.items()):
            if loan.is_over:
                del self._held[segment]
                if loan.may_be_forked:
                    self.pool.forget_segments()
                else:
                    self._free.append(segment)

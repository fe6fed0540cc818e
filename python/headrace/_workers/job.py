"""What workers do for one batch. Each transforms a part, and the last to finish makes the batch that the user gets.

All of it happens in the batch's segment, where a large array is written once, in its final place.
"""

import math
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from .._batches import SegmentReader
from .._engine import Error
from .._mapping.collate import Column, as_array
from .._mapping.forms import Forms
from .._mapping.native import pad
from .._mapping.pickles import is_plain_tensor, tensor_of
from .._mapping.plan import Collated, Plan
from .._mapping.rows import Rows, join
from .segment import Ledger, Segment

# Text is the message of a failure. Rows are left for the trainer to finish.
Result = Collated | Rows | str


@dataclass(frozen=True)
class Order:
    """The first value in the segment."""

    # The edges of the parts.
    cuts: list[int]
    # Where the samples lie in the engine's segment. Without that, each part's rows are among the ledger's notes.
    placement: dict[str, Any] | None
    allow_pickle: bool
    # None if the rows say which columns are ragged.
    forms: Forms | None
    # Whether the rows are no part of a pass, and are only transformed.
    is_aside: bool

    def part(self, number: int) -> range:
        return range(self.cuts[number], self.cuts[number + 1])

    def rows(self, number: int, plan: Plan, segment: Segment, lent: int | None) -> Rows:
        if self.placement is None or lent is None:
            with segment.ledger() as ledger:
                at = ledger.notes["rows"][number]
            return segment.get(at)  # type: ignore[no-any-return]
        schemas, part = self.placement["schemas"], self.part(number)
        reader = _reader(schemas["schema"], schemas["wire"], tuple(schemas["decoded"]), self.allow_pickle)
        return replace(plan.begin(reader.read_part(lent, self.placement, part), len(part)), slots=list(part))


@lru_cache(maxsize=4)
def _reader(schema: str, wire: str, decoded: tuple[int, ...], allow_pickle: bool) -> SegmentReader:
    return SegmentReader({"schema": schema, "wire": wire, "decoded": decoded}, "numpy", allow_pickle, ())


@dataclass(frozen=True)
class _Form:
    """That of each row of a column."""

    shape: tuple[int, ...]
    dtype: str
    is_tensor: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def column(self, memory: Any) -> Column:
        array = memory.view(self.dtype).reshape(-1, *self.shape)
        return tensor_of(array) if self.is_tensor else array


@dataclass
class _Stack:
    """A column's place in the batch. The first part that has the column sets its form."""

    form: _Form
    start: int
    parts: set[int] = field(default_factory=set)


def _stackable(rows: Rows) -> dict[str, tuple[_Form, list[Any]]]:
    """The columns of arrays of numbers that have one shape and type."""
    found = {}
    for name, column in rows.columns.items():
        if name in rows.ragged or not isinstance(column, list) or len(set(map(type, column))) != 1:
            continue
        if type(column[0]) is not np.ndarray and not is_plain_tensor(column[0]):
            continue
        first, *_ = arrays = [as_array(value) for value in column]
        is_alike = len({(type(array), array.shape, array.dtype) for array in arrays}) == 1
        if is_alike and type(first) is np.ndarray and first.ndim and first.size and first.dtype.kind in "biufc":
            found[name] = _Form(first.shape, first.dtype.newbyteorder("=").str, first is not column[0]), arrays
    return found


class Job:
    def __init__(self, plan: Plan | str, segment: Segment, lent: int | None, pickler: Any) -> None:
        """In place of a plan comes the reason why the worker has none."""
        self._plan, self._segment, self._lent, self._pickler = plan, segment, lent, pickler
        self._order: Order = segment.get()

    def do(self, part: int) -> tuple[int, float] | None:
        """If this was the last part, returns where the result lies, and the seconds that all workers took."""
        began, count = time.perf_counter(), len(self._order.cuts) - 1
        if count == 1:
            return self._put(lambda plan: self._finished(plan, self._head(plan, part))), time.perf_counter() - began
        at = self._put(lambda plan: self._in_place(self._head(plan, part), part))
        with self._segment.ledger() as ledger:
            done = ledger.notes.setdefault("done", {})
            done[part] = at, time.perf_counter() - began
        if len(done) < count:
            return None
        began = time.perf_counter() - sum(seconds for _, seconds in done.values())
        return self._put(lambda plan: self._finished(plan, self._joined(plan, ledger))), time.perf_counter() - began

    def _put(self, make: Callable[[Plan], Result]) -> int:
        try:
            result = self._plan if isinstance(self._plan, str) else make(self._plan)
            try:
                return self._segment.put(result, self._pickler)
            except Exception as cause:
                raise Error(f"a worker cannot send back its result ({cause}): return values that pickle") from cause
        except Exception as error:
            failure = str(error) if isinstance(error, Error) else f"a worker failed\n\n{traceback.format_exc()}"
            return self._segment.put(failure)

    def _head(self, plan: Plan, part: int) -> Rows:
        return plan.head(self._order.rows(part, plan, self._segment, self._lent))

    def _in_place(self, rows: Rows, number: int) -> Rows:
        """Moves arrays to their rows of the batch, and leaves those columns empty."""
        part, columns = self._order.part(number), dict(rows.columns)
        for name, (form, arrays) in _stackable(rows).items() if len(rows) == len(part) else ():
            with self._segment.ledger() as ledger:
                if name not in (stacks := ledger.notes.setdefault("stacks", {})):
                    stacks[name] = _Stack(form, ledger.reserve(form.size * self._order.cuts[-1]))
                if stacks[name].form != form:
                    continue
                stacks[name].parts.add(number)
            memory = self._segment.to_fill(stacks[name].start + form.size * part.start, form.size * len(part))
            np.stack(arrays, out=as_array(form.column(memory)))
            columns[name] = []
        return replace(rows, columns=columns)

    def _joined(self, plan: Plan, ledger: Ledger) -> Rows | str:
        memory, whole = self._segment.memory(), {}
        # A function may keep what it is given, and the segment will be used again.
        held = None if plan.has_tail else memory
        parts = [unpickled(self._segment, at, held) for _, (at, _) in sorted(ledger.notes["done"].items())]
        if failures := [part for part in parts if isinstance(part, str)]:
            return failures[0]

        def rows_of(stack: _Stack, rows: range) -> Column:
            own = memory[stack.start + stack.form.size * rows.start : stack.start + stack.form.size * rows.stop]
            return stack.form.column(own.copy() if held is None else own)

        for name, stack in ledger.notes.get("stacks", {}).items():
            if len(stack.parts) == len(parts):
                whole[name] = rows_of(stack, range(self._order.cuts[-1]))
                continue
            for number in stack.parts:
                parts[number].columns[name] = rows_of(stack, self._order.part(number))
        rows = join(parts)
        return replace(rows, columns=rows.columns | whole)

    def _finished(self, plan: Plan, rows: Rows | str) -> Result:
        order, empty = self._order, self._segment.empty
        done = rows if isinstance(rows, str) else plan.tail(rows, order.cuts[-1])
        if not isinstance(done, Rows) or not len(done) or order.is_aside:
            return done
        ragged = done.ragged if order.forms is None else order.forms.known(done)
        if ragged is not None:
            done = pad(plan.transforms, replace(done, ragged=ragged), empty)
        for name, (form, arrays) in _stackable(done).items():
            stacked = np.stack(arrays, out=empty((len(arrays), *form.shape), form.dtype))
            done.columns[name] = tensor_of(stacked) if form.is_tensor else stacked
        return done if ragged is None else Collated(plan.deliver(done, order.cuts[-1]), done.faults)


def unpickled(segment: Segment, at: int, held: Any = None) -> Any:
    try:
        return segment.get(at, held)
    except Exception as cause:
        return f"a worker's result does not unpickle ({cause!r}): return plainer values"

"""What Python does with one run of a lane's samples."""

import io
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine import Error, TransformError
from .._mapping.collate import as_array, values_of
from .._mapping.plan import Plan
from .._mapping.rows import KEY, Rows
from .._mapping.steps import Function, apply
from .._opened import Opened
from .._tokenize import Tokenize
from .batches import Budget, bucket_of, size_of
from .steps import MADE

# What windows take beside the tokens. internal/transform/stage/tokens.go has them too.
_ALONGSIDE = ("labels", "loss_mask", "attention_mask", "assistant_masks", "completion_mask")
_NO_TOKENS = np.empty(0, np.int32)


@dataclass
class Answer:
    """stage.Answer in the engine."""

    done: int = 0
    rows: list[int] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    sizes: list[float] | None = None
    buckets: list[str] | None = None
    values: dict[str, Sequence[Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Work:
    plan: Plan
    allow_pickle: bool
    sources: tuple[Opened, ...]
    # Whether the results go to the engine, and not just which samples are kept.
    makes: bool
    # For windows, the column of tokens, or "" for the usual one.
    tokens: str | None = None
    budget: Budget | None = None
    buckets: str | None = None

    def __call__(self, batch: dict[str, Any], size: int, most_bytes: int, pickler: Any) -> Answer:
        rows = self.plan.begin(batch, size)
        if self.tokens is not None and self.makes:
            return self._tokens(rows)
        answer, made = Answer(sizes=[] if self.budget else None, buckets=[] if self.buckets else None), []
        # What a sample becomes may be far larger than it, so the functions begin with one.
        is_careful = self.makes and not any(step.batched for step in self.plan.transforms)
        count, weight = 1 if is_careful else size, 0
        while answer.done < size and not 0 < most_bytes <= weight:
            part = range(answer.done, min(size, answer.done + count))
            done = self._measured(apply(self.plan.transforms, rows.take(part)), answer)
            answer.done = part.stop
            answer.rows += done.slots
            answer.skipped += done.faults
            if self.makes:
                made += (pickles := _pickled(done, pickler))
                weight += sum(len(each) | 0x1FF for each in pickles)  # the last few bytes may differ between processes
            count = max(1, min(8 * answer.done, (most_bytes - weight) * answer.done // (weight + 1)))
        return replace(answer, values={MADE: made} if self.makes else {})

    def _measured(self, rows: Rows, answer: Answer) -> Rows:
        if self.budget is not None and answer.sizes is not None and len(rows):
            good, faults = [], rows.faults
            for row, value in enumerate(_column(rows, self.budget.by, "Budget")):
                try:
                    answer.sizes.append(size_of(value, self.budget))
                    good.append(row)
                except ValueError as cause:
                    if not rows.may_skip(row):
                        raise TransformError(f"Budget cannot take {rows.describe(row)}: {cause}") from None
                    faults += (f"Budget cannot take {rows.describe(row)}: {cause}",)
            rows = rows if len(good) == len(rows) else replace(rows.take(good), faults=faults)
        if self.buckets is not None and answer.buckets is not None and len(rows):
            answer.buckets += map(bucket_of, _column(rows, self.buckets, "buckets"))
        return rows

    def _tokens(self, rows: Rows) -> Answer:
        *before, last = self.plan.transforms
        size, values = len(rows), {}
        if isinstance(last, Tokenize) and self.tokens in ("", "input_ids"):
            if len(rows := apply(before, rows)):
                Function.any_has_run = True
                values = last.encode(rows)
        elif len(rows := apply(self.plan.transforms, rows)):
            name = self.tokens or next((name for name in ("input_ids", "tokens") if name in rows.columns), "input_ids")
            values = {"input_ids": _integers(rows, name)}
            values |= {each: _integers(rows, each) for each in _ALONGSIDE if each in rows.columns and each != name}
        return Answer(size, rows.slots, list(rows.faults), values=dict(values))


def _column(rows: Rows, name: str, user: str) -> list[Any]:
    if (column := rows.columns.get(name, rows.marks.get(name))) is None:
        raise TransformError(f"there is no column {name!r} for {user} to go by, only {list(rows.columns)}")
    return values_of(column)


def _integers(rows: Rows, name: str) -> list[NDArray[np.int32]]:
    arrays = []
    for row, value in enumerate(_column(rows, name, "windows")):
        array = _NO_TOKENS if value is None else np.asarray(as_array(value)).reshape(-1)
        narrow = array.astype(np.int32) if array.dtype.kind in "biuf" else _NO_TOKENS
        if not np.array_equal(array, narrow):
            raise TransformError(f"windows cannot take {rows.describe(row)}: its {name!r} must hold 32-bit integers")
        arrays.append(narrow)
    return arrays


def _pickled(rows: Rows, pickler: Any) -> list[bytes]:
    """As `Unpack` opens them."""
    forms, pickles = ({name: dtype.str for name, dtype in rows.dtypes.items()}, sorted(rows.ragged)), []
    for row, sample in enumerate(rows.samples((KEY,) if any(rows.marks.get(KEY, ())) else ())):
        try:
            pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump((sample, *forms))
        except Exception as cause:
            raise Error(
                f"what was made of {rows.describe(row)} does not pickle ({cause}): return plainer values"
            ) from None
        pickles.append(file.getvalue())
    return pickles

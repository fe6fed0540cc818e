"""Which columns are lists after `map`. That follows from the dataset, and not from the batch at hand."""

import contextlib
import sys
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

import numpy as np

from .._blob import BlobFile
from .._engine import TransformError, logger
from .collate import Column, is_tensor
from .rows import Rows, join

# The functions are tried on the first samples that are seen, and on the longest and shortest of the rest.
_TRIED_SAMPLES, _SEEN_SAMPLES, _SEEN_BYTES = 64, 4096, 32 << 20
# Batches from all over the dataset, before the transforms.
Sample = Generator[Rows, None, None]
# Runs the transforms.
Run = Callable[[Rows], Rows]


class Forms:
    """Is shared by all that read one dataset."""

    def __init__(self, batched: bool) -> None:
        # A function of whole batches may pad each to its own length.
        self._across_batches = not batched
        self._ragged: frozenset[str] | None = None
        self._warned: frozenset[str] = frozenset()

    def known(self, rows: Rows) -> frozenset[str] | None:
        """What `ragged` would say, unless it has something to learn or to warn of first."""
        shapes = {name: _shapes(column) for name, column in rows.columns.items()}
        mixed = frozenset(name for name, each in shapes.items() if len(each) > 1)
        if self._ragged is None:
            return None if any(len(each) == 1 for each in shapes.values()) else mixed
        return self._ragged if mixed <= self._ragged | self._warned else None

    def ragged(self, rows: Rows, sample: Sample, run: Run) -> frozenset[str]:
        """The columns that are never stacked. The sample is read once, when there first is something to stack."""
        if (known := self.known(rows)) is not None:
            return known
        if self._ragged is None:
            with contextlib.closing(sample):
                self._ragged = self._learn(_trials(sample, run))
        for name in {name for name, c in rows.columns.items() if len(_shapes(c)) > 1} - self._ragged - self._warned:
            self._warned |= {name}
            logger.warning(
                "headrace: after map, column %r has arrays of several shapes, which the samples that were tried did "
                "not show, so this batch has a list where others have one tensor: give them one shape, "
                "or use collate_fn",
                name,
            )
        return self._ragged

    def _learn(self, trials: Iterator[Rows]) -> frozenset[str]:
        ragged: set[str] = set()
        seen: dict[str, set[tuple[int, ...]]] = defaultdict(set)
        untouched: frozenset[str] | None = None
        for rows in filter(len, trials):
            if not self._across_batches:
                seen.clear()
            for name, column in rows.columns.items():
                seen[name] |= _shapes(column)
            ragged |= {name for name, shapes in seen.items() if len(shapes) > 1}
            untouched = rows.ragged if untouched is None else untouched & rows.ragged
        return frozenset(ragged.union(untouched or ()))


def _trials(sample: Sample, run: Run) -> Iterator[Rows]:
    """A result's shape most often follows an input's length, so a rare one is looked for at the extremes."""
    extremes: dict[tuple[str, int], tuple[int, Rows]] = {}
    samples = size = 0
    for rows in sample:
        size += _size(rows.columns)
        if samples < _TRIED_SAMPLES:
            yield (done := _tried(rows, run))
            size += _size(done.columns)
        else:
            for name, column in rows.columns.items():
                for sign in (1, -1) if isinstance(column, list) else ():
                    length, row = max((sign * bytes_in(value), row) for row, value in enumerate(column))
                    if (name, sign) not in extremes or length > extremes[name, sign][0]:
                        extremes[name, sign] = length, rows.take([row])
        if (samples := samples + len(rows)) >= _SEEN_SAMPLES or size >= _SEEN_BYTES:
            break
    if extremes:
        picked = join([row for _, row in extremes.values()][:_TRIED_SAMPLES])
        picked.slots = list(range(len(picked)))
        yield _tried(picked, run)


def _tried(rows: Rows, run: Run) -> Rows:
    """A sample that fails is left for the pass to report."""
    try:
        return run(rows)
    except TransformError:
        return rows.take([])


def _shapes(column: Column) -> set[tuple[int, ...]]:
    """Those of the rows that are arrays of one dimension or more."""
    if not isinstance(column, list):
        return {tuple(column.shape[1:])} - {()}
    first = next((value for value in column if value is not None), None)
    if not (isinstance(first, np.ndarray) or is_tensor(first)):
        return set()
    shapes = {tuple(getattr(value, "shape", ())) for value in column if value is not None}
    return set() if shapes == {()} else shapes


def bytes_in(value: Any) -> int:
    if isinstance(value, list | dict):
        members = value.values() if isinstance(value, dict) else value
        return 8 * len(value) if isinstance(next(iter(members), 0), int | float) else sum(map(bytes_in, members))
    if isinstance(value, BlobFile):
        return sys.getsizeof(value)
    return len(value) if isinstance(value, str | bytes) else getattr(value, "nbytes", 8 * (value is not None))


def _size(columns: Mapping[str, Column]) -> int:
    return sum(sum(map(bytes_in, c)) if isinstance(c, list) else bytes_in(c) for c in columns.values())

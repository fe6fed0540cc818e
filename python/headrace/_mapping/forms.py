"""Which columns of arrays are lists after `map`. That follows from the dataset, and not from the batch at hand."""

import contextlib
from collections import defaultdict
from collections.abc import Generator, Mapping

import numpy as np

from .._engine import logger
from .collate import Column, is_tensor
from .rows import Rows

# The functions are tried on this many samples, or on fewer that have so many bytes.
TRIED_SAMPLES, _TRIED_BYTES = 128, 32 << 20
# Samples from all over the dataset, before the transforms and after them.
Trials = Generator[tuple[Rows, Rows], None, None]


class Forms:
    """Is shared by all that read one dataset."""

    def __init__(self, batched: bool) -> None:
        # A function of whole batches may pad each to its own length.
        self._across_batches = not batched
        self._ragged: frozenset[str] | None = None
        self._warned: set[str] = set()

    def ragged(self, rows: Rows, trials: Trials) -> frozenset[str]:
        """The columns that are never stacked. The trials run once, when there first is something to stack."""
        shapes = {name: _shapes(column) for name, column in rows.columns.items()}
        if self._ragged is None:
            if not any(len(each) == 1 for each in shapes.values()):
                return frozenset(name for name, each in shapes.items() if each)
            self._ragged = self._learn(trials)
        for name in {name for name, each in shapes.items() if len(each) > 1} - self._ragged - self._warned:
            self._warned.add(name)
            logger.warning(
                "headrace: after map, column %r has arrays of several shapes, which the samples that were tried did "
                "not show, so this batch has a list where others have one tensor: give them one shape, or use collate_fn",
                name,
            )
        return self._ragged

    def _learn(self, trials: Trials) -> frozenset[str]:
        ragged: set[str] = set()
        seen: dict[str, set[tuple[int, ...]]] = defaultdict(set)
        untouched: frozenset[str] | None = None
        samples = size = 0
        with contextlib.closing(trials):
            for before, after in trials:
                if not self._across_batches:
                    seen.clear()
                for name, column in after.columns.items():
                    seen[name] |= _shapes(column)
                ragged |= {name for name, shapes in seen.items() if len(shapes) > 1}
                if len(after):
                    untouched = after.ragged if untouched is None else untouched & after.ragged
                samples, size = samples + len(before), size + max(_size(before.columns), _size(after.columns))
                if samples >= TRIED_SAMPLES or size >= _TRIED_BYTES:
                    break
        return frozenset(ragged.union(untouched or ()))


def _shapes(column: Column) -> set[tuple[int, ...]]:
    """Those of the rows that are arrays of one dimension or more."""
    if not isinstance(column, list):
        return {tuple(column.shape[1:])} - {()}
    first = next((value for value in column if value is not None), None)
    if not (isinstance(first, np.ndarray) or is_tensor(first)):
        return set()
    shapes = {tuple(getattr(value, "shape", ())) for value in column if value is not None}
    return set() if shapes == {()} else shapes


def _size(columns: Mapping[str, Column]) -> int:
    values = (value for column in columns.values() for value in (column if isinstance(column, list) else [column]))
    return sum(len(value) if isinstance(value, str | bytes) else getattr(value, "nbytes", 8) for value in values)

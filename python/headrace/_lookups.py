"""Samples by position, by key, and one by one."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any, SupportsIndex, cast

import numpy as np

from ._chain import Chain
from ._engine import ArgumentError, ColumnError, Error
from ._mapping.rows import ID, PAD, PART, SOURCE
from ._transforms import once_through, take

RAISE: Any = object()


class PositionError(Error, IndexError):
    """A position past the dataset's end."""


class NotAPositionError(Error, TypeError):
    """An index that is no whole number."""


class MissingKeyError(Error, KeyError):
    """A key that no sample of the view has."""

    __str__ = Error.__str__


def at(chain: Chain, index: SupportsIndex | slice | Iterable[SupportsIndex]) -> dict[str, Any]:
    if isinstance(index, slice):
        return take(chain, list(range(chain.length())[index]))
    if isinstance(index, str | bytes):
        raise NotAPositionError("a dataset is indexed by position: to choose columns, pass columns= to headrace.open")
    several = isinstance(index, Iterable) and getattr(index, "ndim", 1) > 0
    positions = [_position(chain, i) for i in (cast(Iterable[Any], index) if several else [index])]
    epoch = chain.turns.of_lookup(positions, chain.length()) if chain.drawn else 0
    columns = take(chain, positions, epoch, by_row=not several)
    return columns if several else _row(columns, 0)


def rows_at(chain: Chain, indices: Iterable[SupportsIndex]) -> list[dict[str, Any]]:
    positions = [_position(chain, index) for index in indices]
    epoch = chain.turns.of_batch(positions, chain.length()) if chain.drawn else 0
    columns = take(chain, positions, epoch, by_row=True)
    return [_row(columns, i) for i in range(len(positions))]


def get(chain: Chain, key: Any, default: Any, *, column: str) -> Any:
    several = isinstance(key, Iterable) and not isinstance(key, str | bytes) and getattr(key, "ndim", 1) > 0
    keys = [_plain(each) for each in (key if several else [key])]
    positions = _find(chain, column, keys)
    if missing := [key for key, position in zip(keys, positions, strict=True) if position < 0]:
        if default is not RAISE and not several:
            return default
        others = f", nor {len(missing) - 1:,} more of the {len(keys):,} keys" if len(missing) > 1 else ""
        raise MissingKeyError(f"{chain.label} has no sample whose {column} is {missing[0]!r}{others}")
    columns = take(chain, positions, by_row=not several)
    return columns if several else _row(columns, 0)


def _find(chain: Chain, column: str, keys: list[Any]) -> list[int]:
    chain.view_length()
    for key in keys:
        if not isinstance(key, int | str) or isinstance(key, bool):
            raise ArgumentError(f"{chain.label}: a key is text or a whole number, so {key!r} is no key of {column}")
    try:
        texts, are_text = list(map(str, keys)), [isinstance(key, str) for key in keys]
        return list(chain.call("find", column=column, keys=texts, are_text=are_text))
    except ColumnError as error:
        if column != "__key__":
            raise
        raise Error(f"{error}. Pass the one that holds the keys as column=") from None


def each_sample(chain: Chain) -> Iterator[dict[str, Any]]:
    # Keys come with the ids, which must not take the place of stored columns.
    stored = chain.schema.names
    with_ids = not {ID, SOURCE} & set(stored)
    options = {"batch_size": chain.rows_to_iterate(), "with_ids": with_ids}
    for columns, rows in once_through(chain, options, "numpy"):
        for name in {ID, SOURCE, PART}.difference(stored):
            columns.pop(name, None)
        repeats = columns.pop(PAD, np.zeros(rows, bool))
        yield from (_row(columns, i) for i in range(rows) if not repeats[i])


def _position(chain: Chain, index: Any) -> int:
    if isinstance(index, bool | np.bool_) or "bool" in str(getattr(index, "dtype", "")):
        raise NotAPositionError("a dataset is indexed by position, not by a mask: pass numpy.flatnonzero(mask)")
    try:
        position = operator.index(index)
    except TypeError:
        raise NotAPositionError(f"a position is a whole number, not {index!r:.100}") from None
    length = chain.length()
    if not -length <= position < length:
        raise PositionError(f"{chain.label} has {length} samples, so there is no sample {position}")
    return position % length


def _plain(key: Any) -> Any:
    """Opens a scalar of Arrow, NumPy or PyTorch."""
    return key.as_py() if hasattr(key, "as_py") else key.item() if hasattr(key, "item") else key


def _row(columns: dict[str, Any], row: int) -> dict[str, Any]:
    values = {name: column[row] for name, column in columns.items()}
    return {name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()}

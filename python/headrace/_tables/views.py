"""The methods of a Dataset that read its metadata. Each hands the engine ids, classes or weights to plan from."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._arguments import whole
from .._chain import Chain
from .._engine import ArgumentError, Error
from .._transforms import after_map
from .._views import balanced, ids_of, joined, keep, weighted
from . import keys, splits
from .filtering import matching
from .frame import Frame, Joined, single
from .joining import Join, added_columns
from .kept import kept_ids
from .outside import as_table
from .shares import shares_of
from .sql import Parameters
from .values import Column, classes_of, weights_of


def metadata(chain: Chain, columns: str | Iterable[str] | None) -> pa.Table:
    frame = frame_of(chain, may_be_empty=True)
    known = frame.schema.names
    names = known if columns is None else [columns] if isinstance(columns, str) else list(columns)
    paths = {name: frame.split_name(name) for name in names}
    fields = {name: Column(frame, name, "metadata") for name, path in paths.items() if len(path) > 1}
    table = frame.table([name for name in paths if name not in fields])
    if not fields:
        return table
    return pa.table({name: fields[name].whole(lambda part: part) if name in fields else table[name] for name in paths})


def filter_by_sql(chain: Chain, sql: str, parameters: Parameters) -> Chain:
    if not isinstance(sql, str):
        raise ArgumentError(
            f'filter takes SQL, such as "label = 3", not a {type(sql).__name__}: '
            "to choose in Python, look at ds.metadata() and pass positions to ds.select"
        )
    if not (parameters is None or isinstance(parameters, Mapping | list | tuple)):
        raise ArgumentError(f"parameters is a list for ?, or a dict for $name, not {type(parameters).__name__}")
    mask = matching(frame_of(chain), sql, parameters)
    if not mask.any():
        raise Error(f"the filter {sql!r} keeps no samples of the {len(mask):,} in {chain.label}: it is empty")
    return keep(chain, mask)


def join(
    chain: Chain,
    table: Any,
    on: str | tuple[str, str],
    how: Literal["strict", "inner", "left"],
    *,
    columns: str | Iterable[str] | None,
    suffix: str | None,
    duplicates: Literal["raise", "first", "list"],
    match: Literal["exact", "path", "name", "stem", "number"] | int | None,
    format: str | None,
    storage_options: Mapping[str, Any] | None,
    format_options: Mapping[str, Any] | None,
) -> Chain:
    if chain.transforms:
        return after_map(chain, "join")
    join = Join(frame_of(chain), how, duplicates, match)
    options = {"format": format, "storage_options": storage_options, "format_options": format_options}
    table = as_table(table, options)
    ours, theirs = join.key_names(table, on)
    added = added_columns(table, theirs, columns, chain.schema.names, suffix)
    added, rows = join.line_up(added, ours, keys.comparable(single(table.column(theirs)), theirs))

    by_id = rows
    if join.frame.ids is not None:
        by_id = np.full(join.frame.opened_length, -1, rows.dtype)
        by_id[join.frame.ids] = rows
    view = chain
    if how == "inner" and not (matched := rows >= 0).all():
        view, rows = keep(chain, matched), rows[matched]
    view = joined(view, added, rows)
    view.joins = (*chain.joins, (len(view.recipe) - 1, Joined(added, by_id)))
    return view


def train_test_split(
    chain: Chain, test_size: float, seed: int, *, stratify: str | None, group: str | None
) -> tuple[Chain, Chain]:
    counted = isinstance(test_size, Integral)
    if not isinstance(test_size, Real) or not 0 < test_size < (chain.length() if counted else 1):
        raise ArgumentError(
            f"test_size is a share between 0 and 1, or a count below {chain.length()}, not {test_size!r}"
        )
    share = test_size / chain.length() if counted else test_size
    parts = splits.assign(frame_of(chain), [float(share)], _split_seed(chain, seed), stratify, group, counted)
    return _sides(chain, parts, 0)


def folds(chain: Chain, k: int, seed: int, *, stratify: str | None, group: str | None) -> Sequence[tuple[Chain, Chain]]:
    if not 2 <= whole("k", k) <= chain.length():
        raise ArgumentError(f"k is from 2 to the number of samples, {chain.length()}, not {k}")
    cuts = [fold / k for fold in range(1, k)]
    parts = splits.assign(frame_of(chain), cuts, _split_seed(chain, seed), stratify, group, False)
    return splits.Folds(k, lambda fold: _sides(chain, parts, fold))


def balance(
    chain: Chain,
    column: str,
    temperature: float | None,
    *,
    shares: Mapping[Any, float] | None,
    samples: int | None,
    group: int,
) -> Chain:
    classes = classes_of(Column(frame_of(chain), column, "balance"))
    return balanced(chain, classes.codes, shares_of(classes, temperature, shares), samples, group)


def weight(chain: Chain, column: str, *, samples: int | None) -> Chain:
    return weighted(chain, weights_of(Column(frame_of(chain), column, "weight")), samples)


def _split_seed(chain: Chain, seed: int) -> int:
    """A side that is split again needs other draws, as its samples were chosen by the first ones."""
    return whole("seed", seed) + (chain.splits << 48)


def _sides(chain: Chain, parts: NDArray[Any], held_out: int) -> tuple[Chain, Chain]:
    train, test = keep(chain, parts != held_out), keep(chain, parts == held_out)
    train.splits = test.splits = chain.splits + 1
    return train, test


def frame_of(chain: Chain, may_be_empty: bool = False) -> Frame:
    if not chain.view_length() and not may_be_empty:
        raise Error(f"{chain.label} has no samples to choose from")
    ids = kept_ids(chain.recipe, chain.opened.info["samples"])
    ids = ids_of(chain) if ids is None else ids
    frame, joins = Frame(chain.label, chain.stored(), ids), dict(chain.joins)
    for place, step in enumerate(chain.recipe):
        if step["kind"] == "rename":
            frame.rename(step["names"])
        elif place in joins:
            frame.join(joins[place])
    return frame

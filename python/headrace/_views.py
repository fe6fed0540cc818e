"""Views that the engine plans from ids and weights. internal/view is the other side."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ._arrays import encode, narrowest, parts, received
from ._arrow_file import arrow_file
from ._chain import Chain
from ._engine import ArgumentError, Error
from ._positions import id_column, whole_numbers

# With no more distinct weights than this, samples of one weight are drawn as a class.
_MOST_WEIGHT_CLASSES = 4096
_MOST_SAMPLES = 1 << 40


def select(chain: Chain, ids: Any) -> Chain:
    length = chain.view_length()
    column, are_ids = id_column(ids)
    positions = whole_numbers(column, "select")
    if not len(positions):
        raise ArgumentError(f"select was given no ids, so the view of {chain.label} would be empty")
    if are_ids and (known := ids_of(chain)) is not None:
        positions = _positions_of(positions, known)
    for extreme in (int(positions.min()), int(positions.max())):
        if not 0 <= extreme < length:
            raise ArgumentError(f"select was given {extreme}, and {chain.label} has samples 0 to {length - 1}")
    return chain.derive({"kind": "select", "ids": encode(narrowest(length - 1), parts(positions))})


def _per_position(chain: Chain, values: Any, name: str, kinds: str) -> NDArray[Any]:
    array, length = np.asarray(values), chain.view_length()
    if array.shape != (length,) or array.dtype.kind not in kinds:
        raise ArgumentError(
            f"{name} needs one value for each of the {length} samples, not {array.dtype} of shape {array.shape}"
        )
    if not length:
        raise ArgumentError(f"{chain.label} holds no samples to make a view of")
    return array


def keep(chain: Chain, mask: NDArray[np.bool_]) -> Chain:
    """The samples at whose positions the mask is true."""
    mask = _per_position(chain, mask, "a mask", "b")
    if not mask.any():
        raise ArgumentError(f"no sample of {chain.label} is kept, so the view would be empty")
    bits = (np.packbits(part, bitorder="little") for part in parts(mask))
    return chain.derive({"kind": "keep", "mask": encode("u1", bits)})


def ids_of(chain: Chain) -> NDArray[np.int64] | None:
    """The opened dataset's id at each position, or None for all of them in order."""
    chain.view_length()
    layout = chain.call("layout")
    if layout["reshaped"]:
        raise Error("these samples are cut from those of the opened dataset, and have no metadata: filter it first")
    if layout["drawn"]:
        raise Error(
            "each epoch draws these samples anew, so they have no metadata: "
            "filter, split and join before balance and weight, and look keys up in the view from before"
        )
    return stored_ids(chain) if layout["selected"] else None


def stored_ids(chain: Chain) -> NDArray[np.int64]:
    return received(lambda path: chain.call("write_ids", path=path))


def ids_at(chain: Chain, positions: list[int]) -> list[int]:
    """The `__id__` of the samples that a lookup of these positions gives, in any view."""
    return list(chain.call("ids_at", positions=positions))


def balanced(
    chain: Chain, classes: NDArray[Any], shares: NDArray[Any], samples: int | None = None, group: int = 1
) -> Chain:
    """Epochs of `samples` in which class c has `shares[c]`, in adjacent groups of one class.

    Shares are relative. A class without samples, or with a share of zero, is left out.
    """
    classes, shares = _per_position(chain, classes, "classes", "iub"), np.asarray(shares, np.float64)
    if shares.ndim != 1 or classes.min() < 0 or classes.max() >= len(shares):
        raise ArgumentError(f"classes must be from 0 to {shares.size - 1}, one for each share")
    _check_weights(shares, "the share of class")
    group = _count("group", group)
    if samples is None:
        samples = -(-len(classes) // group) * group
    elif _count("samples", samples) % group:
        raise ArgumentError(f"samples={samples} is not a whole number of groups of {group}")
    return _drawn(chain, parts(classes), shares, _count("samples", samples), group)


def _drawn(chain: Chain, classes: Iterable[NDArray[Any]], shares: NDArray[Any], samples: int, group: int) -> Chain:
    arrays = {"classes": encode(narrowest(len(shares) - 1), classes), "shares": encode("f8", [shares])}
    return chain.derive({"kind": "balance", **arrays, "samples": samples, "group": group})


def weighted(chain: Chain, weights: NDArray[Any], samples: int | None = None) -> Chain:
    """Epochs of `samples` in which each sample comes as often as its weight says, rounded up or down."""
    weights = _per_position(chain, weights, "weights", "fiub")
    _check_weights(weights, "the weight of sample")
    samples = len(weights) if samples is None else _count("samples", samples)
    if (levels := _few_values(weights)) is None:
        kind = "f4" if weights.dtype == np.float32 else "f8"
        return chain.derive({"kind": "weight", "weights": encode(kind, parts(weights)), "samples": samples})
    values, counts = levels
    shares = np.ldexp(values.astype(np.float64), -np.frexp(float(values[-1]))[1]) * counts
    return _drawn(chain, (np.searchsorted(values, part) for part in parts(weights)), shares, samples, 1)


def joined(chain: Chain, table: pa.Table, rows: NDArray[Any]) -> Chain:
    """Adds the table's columns to each sample, from its row in `rows`, or as nulls for -1."""
    rows = _per_position(chain, rows, "rows", "iu")
    if rows.min() < -1 or rows.max() >= len(table):
        raise ArgumentError(f"rows must be from -1 to {len(table) - 1}")
    layout, kind = chain.call("layout"), narrowest(len(table))
    if layout["drawn"]:
        raise Error("each epoch draws these samples anew: join before balance and weight")
    # The engine counts rows from 1, and looks them up by id.
    numbers: Iterable[NDArray[Any]] = (part.astype(np.int64) + 1 for part in parts(rows))
    if layout["selected"]:
        by_id = np.zeros(layout["stored"], kind)
        for ids, part in zip(parts(stored_ids(chain)), numbers, strict=True):
            by_id[ids] = part
        numbers = parts(by_id)
    return chain.derive({"kind": "join", "table": arrow_file(table), "rows": encode(kind, numbers)})


def _count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not 1 <= operator.index(value) <= _MOST_SAMPLES:
        raise ArgumentError(f"{name} must be a whole number from 1 to 2**40, not {value!r}")
    return operator.index(value)


def _check_weights(weights: NDArray[Any], name: str) -> None:
    start = 0
    for part in parts(weights):
        if not (good := np.isfinite(part) & (part >= 0)).all():
            bad = int(good.argmin())
            raise ArgumentError(f"{name} {start + bad} is {part[bad]}: it must be finite and not negative")
        start += len(part)
    if not weights.any():
        raise ArgumentError(f"{name} 0 is zero, and so are all others: at least one must be positive")


def _few_values(weights: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """The distinct weights, rising, and how many samples have each."""
    values, counts = weights[:0], np.zeros(0)
    for part in parts(weights):
        seen, times = np.unique(part, return_counts=True)
        values, places = np.unique(np.concatenate([values, seen]), return_inverse=True)
        if len(values) > _MOST_WEIGHT_CLASSES:
            return None
        counts = np.bincount(places, np.concatenate([counts, times]))
    return values, counts


def _positions_of(ids: NDArray[Any], known: NDArray[np.int64]) -> NDArray[Any]:
    """The first position of each id in a view."""
    order = None if (known[1:] >= known[:-1]).all() else np.argsort(known, kind="stable")
    places = np.searchsorted(known, ids.astype(np.int64, copy=False), sorter=order).clip(max=len(known) - 1)
    positions = places if order is None else order[places]
    if (absent := known[positions] != ids).any():
        raise ArgumentError(
            f"select was given __id__ {ids[absent.argmax()]}, which this view does not hold: "
            "query this view's metadata, or select from the opened dataset"
        )
    return positions

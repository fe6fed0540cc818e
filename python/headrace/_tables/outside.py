"""Reads the user's own table, of whatever kind, as Arrow."""

import os
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from .._engine import ArgumentError, Error
from .._source import open_chain, source_request
from .._transforms import once_through

_BATCH_ROWS = 4096


def as_table(table: Any, options: Mapping[str, Any]) -> pa.Table:
    """`options` are those of `headrace.open`, for a path or a URL."""
    if isinstance(table, str | os.PathLike):
        table = _read(table, options)
    elif named := [name for name, value in options.items() if value is not None]:
        raise ArgumentError(f"{named[0]}= is for a table that is given as a path or a URL")
    try:
        table = _converted(table)
    except (pa.ArrowException, TypeError, ValueError) as cause:
        raise ArgumentError(
            f"the {type(table).__name__} to join cannot be made into an Arrow table ({cause}): "
            "pass a table of Arrow, pandas or polars, a dict of columns, or a path"
        ) from cause
    if len(set(table.column_names)) < table.num_columns:
        raise Error(f"the table to join has two columns of one name, among {', '.join(table.column_names)}")
    return table


def _read(location: "str | os.PathLike[str]", options: Mapping[str, Any]) -> pa.Table:
    chain = open_chain({**source_request(location, **options), "index": "true"})
    batches = [batch for batch, _ in once_through(chain, {"batch_size": _BATCH_ROWS}, "arrow")]
    return pa.Table.from_batches(batches) if batches else chain.schema.empty_table()


def _converted(table: Any) -> pa.Table:
    if isinstance(table, pa.Table):
        return table
    if type(table).__module__.split(".")[0] == "pandas":
        return pa.Table.from_pandas(table, preserve_index=any(name is not None for name in table.index.names))
    if isinstance(table, Mapping):
        return pa.table({name: _column(values) for name, values in table.items()})
    if hasattr(table, "collect"):  # a lazy frame of polars
        table = table.collect()
    if not (hasattr(table, "__arrow_c_stream__") or hasattr(table, "__arrow_c_array__")):
        raise TypeError("it is no table")
    return pa.table(table)


def _column(values: Any) -> Any:
    """An array with more than one dimension, such as embeddings, holds a tensor for each row."""
    shape = getattr(values, "shape", ())
    if len(shape) < 2:
        return values
    column = pa.array(values.reshape(-1).numpy() if hasattr(values, "numpy") else values.reshape(-1))
    for size in reversed(shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column

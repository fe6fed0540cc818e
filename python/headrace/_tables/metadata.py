"""A view's metadata, which the engine reads: see internal/transform/frame."""

import contextlib
from collections.abc import Iterable, Iterator

import pyarrow as pa

from .._chain import Chain


def batches(chain: Chain, names: list[str] | None) -> Iterator[pa.RecordBatch]:
    """The first has no rows, and the others come in any order. The last column of each holds positions."""
    chain.view_length()
    with contextlib.closing(chain.request("columns", names=names)) as channel:
        with open(channel.receive_descriptor(), "rb") as pipe:
            try:
                yield from pa.ipc.open_stream(pipe)
            except (OSError, pa.ArrowInvalid):
                pipe.close()
                channel.receive()  # raises the cause
                raise
        channel.receive()


def metadata(chain: Chain, columns: str | Iterable[str] | None) -> pa.Table:
    names = None if columns is None else [columns] if isinstance(columns, str) else list(dict.fromkeys(columns))
    if names is None and chain.view_length() and chain.info["format"] != "lance":
        chain.call("metadata")  # which tells its progress as it builds
    table = pa.Table.from_batches(list(batches(chain, names)))
    last = table.num_columns - 1
    table = table.take(table.column(last).to_numpy().argsort(kind="stable")).remove_column(last)
    # A reader that skips has this column to filter by, but a table without bad samples lacks it.
    if names is None and "__error__" in table.column_names and table["__error__"].null_count == len(table):
        return table.drop_columns("__error__")
    return table

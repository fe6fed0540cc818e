"""Which samples meet an SQL condition that the engine cannot evaluate itself."""

import contextlib
import json
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._chain import Chain
from .._columns import CLASSES, numbers
from .._engine import ArgumentError, ColumnError, Error
from .metadata import batches
from .sql import Database, Parameters, is_text, references

# One query takes about so many rows, or bytes.
_ROWS, _BYTES = 1 << 19, 64 << 20


def matching(chain: Chain, expression: str, parameters: Parameters, refusal: str) -> NDArray[np.bool_]:
    mask, known = np.zeros(chain.view_length(), bool), chain.call("column_names")
    names: list[str] = []
    with contextlib.closing(Database(refusal)) as database:
        try:
            paths = references(database, expression, known)
            names = _columns(known, [path[0] for path in paths])
            parts = _tables(batches(chain, names))
            empty = next(parts).select(names)
            entered = {path[0].lower() for path in paths if len(path) > 1}
            database.as_json = {f.name for f in empty.schema if is_text(f) and f.name.lower() in entered}
            kind = database.evaluate(expression, empty, parameters).type
            # In a WHERE clause, DuckDB itself refuses aggregates and unnest.
            database.evaluate("true", empty, parameters, f"(\n{expression}\n) IS NULL")
            if kind != pa.bool_():
                raise ArgumentError(f"the filter {expression!r} gives {kind}, not true or false: compare it to a value")
            for part in parts:
                verdicts = database.evaluate(expression, part.remove_column(len(names)), parameters)
                mask[part.column(len(names)).to_numpy()] = numbers(verdicts.fill_null(False))
        except database.failure as cause:
            message = str(cause).split("\n\nLINE")[0].strip()
            if unknown := re.search(r'Referenced (?:column|table) "(.*?)"(?: was)? not found', message):
                raise ColumnError(
                    f'the metadata of {chain.label} has no column "{unknown[1]}": its columns are {", ".join(known)}'
                ) from None
            message += _class_hint([field for field in chain.schema if field.name in names], message)
            raise Error(f"{chain.label}: the filter {expression!r} failed: {message}") from None
    if not mask.any():
        raise Error(f"the filter {expression!r} keeps no samples of the {len(mask)} in {chain.label}: it is empty")
    return mask


def _class_hint(used: list[pa.Field], message: str) -> str:
    """Tells the number of a class that a filter gave by its name."""
    text = re.search(r"Could not convert string '(.*)' to", message)
    return "".join(
        f". Column {field.name!r} holds class numbers: write {names.index(text[1])} for {text[1]!r}"
        for field in used
        if text and text[1] in (names := json.loads((field.metadata or {}).get(CLASSES, "null")) or ())
    )


def _tables(small: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Leaves the first, which has no rows, on its own."""
    yield pa.Table.from_batches([next(small)])
    held, rows, size = [], 0, 0
    for batch in small:
        held.append(batch)
        if (rows := rows + len(batch)) >= _ROWS or (size := size + batch.nbytes) >= _BYTES:
            yield pa.Table.from_batches(held)
            held, rows, size = [], 0, 0
    if held:
        yield pa.Table.from_batches(held)


def _columns(known: list[str], names: list[str]) -> list[str]:
    """SQL ignores case. A name that is no column may be a lambda's argument, so DuckDB is left to judge it."""
    columns = sorted(
        {c for name in names for c in known if c == name or (name not in known and c.lower() == name.lower())}
    )
    if len(set(map(str.lower, columns))) < len(columns):
        raise Error(f"DuckDB cannot tell columns apart that differ only in case, among {columns}: rename one")
    return columns or ["__id__"]

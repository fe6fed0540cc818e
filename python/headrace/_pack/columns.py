"""Makes Arrow batches of samples from Python, in types that come back as they went in."""

from typing import Any

import numpy as np
import pyarrow as pa

from .._columns import CLASSES, ENCODING
from .._engine import Error, TransformError
from .._mapping.arrow import is_document, record_batch
from .._mapping.collate import Column, is_tensor
from .tokens import Types, narrowed


def to_batch(
    columns: dict[str, Column], stored: pa.Schema, is_parquet: bool, narrow: Types | None = None
) -> pa.RecordBatch:
    """Stored has the forms that columns of those names had, and keep where their values allow it."""
    tokens = narrowed(columns, narrow or {})
    columns = {name: column for name, column in columns.items() if name not in tokens}
    known = {field.name: field for field in stored}
    forms = [_form(name, column, known.get(name), is_parquet) for name, column in columns.items()]
    try:
        batch = record_batch(columns, pa.schema([form for form in forms if form is not None]))
    except TransformError as error:
        what = str(error).removeprefix("after map, ").rpartition("): ")[0]
        raise Error(f"{what}): pack numbers, text, bytes, arrays, lists and dicts") from error.__cause__
    fields = [_with_classes(field, known.get(field.name)) for field in batch.schema]
    fields += [pa.field(name, lists.type) for name, lists in tokens.items()]
    return pa.RecordBatch.from_arrays([*batch.columns, *tokens.values()], schema=pa.schema(fields))


def without_loss(name: str, values: list[Any]) -> list[Any]:
    """Refuses values that Arrow and NumPy would change, without a word, to join them in one type."""
    kinds = set(map(type, values))
    if {str, bytes} <= kinds:
        raise Error(f"column {name!r} holds both text and bytes: give all its values one type")
    if float in kinds and any(type(value) is int and abs(value) > 2**53 for value in values):
        raise Error(
            f"column {name!r} holds floats, and integers that a float would round: give all its values one type"
        )
    return values


def _form(name: str, column: Column, stored: pa.Field | None, is_parquet: bool) -> pa.Field | None:
    if isinstance(column, list):
        without_loss(name, column)
    first = next((value for value in column if value is not None), None) if isinstance(column, list) else None
    # Dicts may differ from sample to sample, as a struct's fields may not.
    has_dicts = isinstance(column, list) and any(map(is_document, column))
    if has_dicts and (stored is None or not pa.types.is_nested(stored.type) or _is_from_json(stored.type)):
        return pa.field(name, pa.large_string(), metadata={ENCODING: b"json"})
    # Parquet's other readers are better served by lists.
    if (isinstance(first, np.ndarray) or is_tensor(first)) and not is_parquet:
        return pa.field(name, pa.large_binary(), metadata={ENCODING: b"npy"})
    return stored


def _is_from_json(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind) or pa.types.is_list(kind):
        return all(_is_from_json(kind.field(i).type) for i in range(kind.num_fields))
    return kind in (pa.null(), pa.bool_(), pa.int64(), pa.float64(), pa.large_string())


def _with_classes(field: pa.Field, stored: pa.Field | None) -> pa.Field:
    if stored is not None and CLASSES in (stored.metadata or {}) and pa.types.is_integer(field.type):
        return field.with_metadata(stored.metadata)
    return field


def own_copy(value: Any) -> tuple[Any, int]:
    """Returns a value that the caller's later changes do not reach, and about its bytes."""
    if isinstance(value, str | bytes):
        return value, len(value)
    if isinstance(value, bytearray | memoryview):
        return own_copy(bytes(value))
    if is_tensor(value):
        value = value.detach().cpu()
        value = (value.float() if "bfloat16" in str(value.dtype) else value).numpy()
    if isinstance(value, np.ndarray):
        return (value.copy() if value.ndim else value[()]), value.nbytes
    if isinstance(value, dict):
        copies = {key: own_copy(each) for key, each in value.items()}
        return {key: _plain(copy) for key, (copy, _) in copies.items()}, sum(size for _, size in copies.values())
    if isinstance(value, list | tuple):
        if set(map(type, value)) <= {int, float}:
            return list(value), 8 * len(value)
        items = [own_copy(each) for each in value]
        return [copy for copy, _ in items], sum(size for _, size in items)
    return value, 8


def _plain(value: Any) -> Any:
    """What JSON has for NumPy's values."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value

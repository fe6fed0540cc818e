"""Turns Arrow columns into what a training loop wants. Every result is a copy."""

import io
import json
import pickle
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ._engine import Error

CLASSES = b"headrace.classes"
ENCODING = b"headrace.encoding"
NULLS = b"headrace.nulls"
Tensor = Callable[[NDArray[Any]], Any]


def as_numpy(array: NDArray[Any]) -> Any:
    return array


def torch_tensors() -> Tensor:
    try:
        import torch
    except ImportError:
        raise Error('output="torch" needs PyTorch: install it, or pass output="numpy" or "arrow"') from None

    def as_torch(array: NDArray[Any]) -> Any:
        try:
            return torch.from_numpy(array)
        except TypeError:  # strings and records
            return array

    return as_torch


def _is_number(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_boolean(data_type))


def number_type(data_type: pa.DataType) -> "np.dtype[Any] | None":
    """NumPy's type for integers and floats."""
    if not (pa.types.is_integer(data_type) or pa.types.is_floating(data_type)):
        return None
    kind = "f" if pa.types.is_floating(data_type) else "u" if pa.types.is_unsigned_integer(data_type) else "i"
    return np.dtype(f"{kind}{data_type.bit_width // 8}")


def numbers(column: pa.Array) -> NDArray[Any]:
    """Views a column without nulls. `to_numpy` would import pandas, which delays the first batch by half a second."""
    data_type, data = column.type, column.buffers()[1] or b""
    if pa.types.is_boolean(data_type):
        bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
        return bits[column.offset : column.offset + len(column)].view(bool)
    start = column.offset * (data_type.bit_width // 8) if len(column) else 0
    return np.frombuffer(data, number_type(data_type), len(column), start)


def _objects(column: pa.Array) -> list[Any]:
    """Does what `to_pylist` does, but faster on lists of numbers."""
    if _is_number(column.type) and not column.null_count:
        return numbers(column).tolist()  # type: ignore[no-any-return]
    if (pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type)) and column.type.unit == "ns":
        # Python's own types stop at microseconds.
        return [None if np.isnat(value) else value for value in column.to_numpy(zero_copy_only=False).copy()]
    if (pa.types.is_list(column.type) or pa.types.is_large_list(column.type)) and len(column) and not column.null_count:
        values, offsets = _objects(column.flatten()), numbers(column.offsets)
        return [values[start:end] for start, end in pairwise((offsets - offsets[0]).tolist())]
    return column.to_pylist()  # type: ignore[no-any-return]


def _dense(column: pa.Array, shape: list[int]) -> NDArray[Any] | None:
    """Returns rows of numbers as one array, unless some are missing."""
    rows = len(column)
    while pa.types.is_fixed_size_list(column.type) and not column.null_count:
        column = column.flatten()
    if column.null_count:
        return None
    return numbers(column).copy().reshape(rows, *shape)


def _fixed_shape(field: pa.Field) -> list[int] | None:
    data_type, shape = field.type, []
    while pa.types.is_fixed_size_list(data_type):
        shape.append(data_type.list_size)
        data_type = data_type.value_type
    if not _is_number(data_type):
        return None
    stated = (field.metadata or {}).get(b"headrace.shape")
    return shape if stated is None else json.loads(stated)


def array_converter(field: pa.Field, tensor: Tensor) -> Callable[[pa.Array], Any]:
    """Numbers of one shape become a tensor, unless the column or the batch lacks some. All else is a list."""
    shape = _fixed_shape(field)
    if shape is None:
        return _objects

    has_nulls = NULLS in (field.metadata or {})

    def row(column: pa.Array, i: int) -> Any:
        dense = _dense(column.slice(i, 1), shape)
        return column[i].as_py() if dense is None else tensor(dense.reshape(shape))

    def convert(column: pa.Array) -> Any:
        dense = None if has_nulls else _dense(column, shape)
        if dense is not None:
            return tensor(dense)
        return [row(column, i) for i in range(len(column))] if shape else column.to_pylist()

    return convert


def value_opener(field: pa.Field, tensor: Tensor, allow_pickle: bool) -> Callable[[Any], Any] | None:
    """Returns what opens each value of an encoded column."""

    def load_array(npy: bytes) -> Any:
        try:
            array = np.load(io.BytesIO(npy), allow_pickle=allow_pickle)
        except ValueError:
            if b"|O" in npy[:1024]:  # an array of objects is a pickle
                return npy
            raise
        return tensor(array.astype(array.dtype.newbyteorder("="), order="C", copy=False))

    openers: dict[bytes | None, Callable[[Any], Any]] = {b"json": json.loads, b"npy": load_array}
    if allow_pickle:
        openers[b"pickle"] = pickle.loads
    return openers.get((field.metadata or {}).get(ENCODING))

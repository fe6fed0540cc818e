"""A decoded column of a segment: in place, or copied into memory that an earlier batch has left."""

import json
import math
import mmap
import os
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ._recycler import Recycler

_ALIGNMENT = 64
_DTYPES = {pa.uint8(): np.uint8, pa.float16(): np.float16, pa.float32(): np.float32, pa.int64(): np.int64}


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


class Tensors:
    def __init__(self, field: pa.Field) -> None:
        self._type = field.type
        self._dtype = np.dtype(_DTYPES[field.type.value_type])
        self._shape: list[int] = json.loads(field.metadata[b"headrace.shape"])
        self._recycler = Recycler()

    def view(self, memory: NDArray[np.uint8], offset: int, rows: int) -> tuple[NDArray[Any], int]:
        """Returns the column in place, and where the next one starts."""
        size = self._size(rows)
        column = memory[offset : offset + size].view(self._dtype).reshape(rows, *self._shape)
        return column, offset + _aligned(size)

    def copy(self, segment: mmap.mmap | bytes, offset: int, rows: int) -> tuple[NDArray[Any], int]:
        """Does the same with a copy."""
        column, following = self.view(np.frombuffer(segment, np.uint8), offset, rows)
        array = self._recycler.empty(column.shape, self._dtype)
        np.copyto(array, column)
        return array, following

    def read(self, segment: int, offset: int, rows: int, part: range) -> tuple[NDArray[Any], int]:
        """Does so for some of the rows, from a file."""
        array, size = self._recycler.empty((len(part), *self._shape), self._dtype), self._size(1)
        left, at = array.reshape(-1).view(np.uint8), offset + size * part.start
        while len(left) and (count := os.preadv(segment, [left.data], at)):
            left, at = left[count:], at + count
        return array, offset + _aligned(self._size(rows))

    def _size(self, rows: int) -> int:
        return rows * math.prod(self._shape) * self._dtype.itemsize

    def as_arrow(self, array: NDArray[Any]) -> pa.Array:
        values = pa.Array.from_buffers(self._type.value_type, array.size, [None, pa.py_buffer(array.reshape(-1))])
        return pa.Array.from_buffers(self._type, len(array), [None], children=[values])

"""Reads batches out of the engine's shared memory."""

import base64
import mmap
import os
import pickle
from collections.abc import Sequence
from itertools import pairwise, repeat
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ._blob import open_pointer
from ._columns import ENCODING, NULLS, as_numpy, number_type, numbers, torch_tensors, value_opener
from ._engine import Error
from ._opened import Opened
from ._ragged import converter, is_ragged, shaper
from ._tensors import Tensors

Output = Literal["torch", "numpy", "arrow"]
# A batch that is lent stays where the engine wrote it, for other processes to read.
Reading = Output | Literal["lent"]
_SHARED = (pa.large_binary(), pa.large_string())
# From this size on, a call for each value costs less than a second copy.
_LARGE_VALUE = 8 << 10


def read_schema(encoded: str) -> pa.Schema:
    return pa.ipc.open_stream(base64.b64decode(encoded)).schema


def pointer_columns(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if (field.metadata or {}).get(ENCODING) == b"pointer"]


def _unfit(name: str, cause: Exception) -> Error:
    remedy = 'leave it out with columns=, or use output="arrow"'
    return Error(f"column {name!r} has a value that Python cannot take ({cause}): {remedy}")


def _padded(size: int) -> int:
    return (size + 7) & ~7


class Converter:
    """Makes batches of one schema in one kind of output."""

    def __init__(
        self, schema: pa.Schema, output: Output, allow_pickle: bool = False, sources: Sequence[Opened] = ()
    ) -> None:
        self.schema = schema
        self.output = output
        self._sources = sources
        self._pointers = pointer_columns(schema)
        self._with_nulls = {f.name for f in schema if NULLS in (f.metadata or {})}
        tensor = torch_tensors() if output == "torch" else as_numpy
        self._tensors = {field.name: shaper(field, tensor) for field in schema}
        self._columns = [
            (field.name, converter(field, tensor), value_opener(field, tensor, allow_pickle)) for field in schema
        ]

    def convert(self, columns: list[Any]) -> Any:
        """Takes Arrow arrays or, unless the output is Arrow, lists and NumPy arrays."""
        if self.output == "arrow":
            return pa.RecordBatch.from_arrays(columns, schema=self.schema)
        batch = {}
        for (name, convert, open_value), column in zip(self._columns, columns, strict=True):
            if isinstance(column, np.ndarray):
                batch[name] = column.tolist() if name in self._with_nulls else self._tensors[name](column)
                continue
            try:
                values = column if isinstance(column, list) else convert(column)
                batch[name] = values if open_value is None else [v if v is None else open_value(v) for v in values]
            except Exception as cause:
                raise _unfit(name, cause) from cause
        for name in self._pointers:
            parts = batch["__part__"].tolist() if len(self._sources) > 1 else repeat(0)
            pointers = zip(parts, batch[name], strict=False)
            batch[name] = [None if at is None else open_pointer(self._sources[part], at) for part, at in pointers]
        return batch


class SegmentReader:
    """A segment is decoded tensors, and then the rest of a batch as internal/serve/bridge/layout.go has it."""

    def __init__(self, schemas: dict[str, Any], output: Output, allow_pickle: bool, sources: Sequence[Opened]) -> None:
        self._converter = Converter(read_schema(schemas["schema"]), output, allow_pickle, sources)
        self._wire = read_schema(schemas["wire"])
        schema = self._converter.schema
        self._fields = [(field, field.type in _SHARED, number_type(field.type)) for field in schema]
        self._to_arrow = output == "arrow"
        self._decoded = [(i, Tensors(schema.field(i))) for i in schemas["decoded"]]

    def read(self, segment: mmap.mmap | bytes, placement: dict[str, Any], held: NDArray[np.uint8] | None = None) -> Any:
        """Returns a batch that shares nothing with the segment, but for its tensors if those are held."""
        rows, at, message = placement["rows"], placement["decoded"], placement["message"]
        columns: list[Any] = [None] * len(self._fields)
        if message:
            buffer = pa.py_buffer(segment[at : at + message]) if self._to_arrow else pa.py_buffer(segment).slice(at)
            columns = pa.ipc.read_record_batch(buffer, self._wire).columns
            at += _padded(message)
        for i, ((field, is_shared, dtype), size) in enumerate(zip(self._fields, placement["regions"], strict=True)):
            if is_shared and self._to_arrow:
                columns[i] = _with_values(field.type, columns[i], segment[at : at + size])
            elif is_shared:
                try:
                    columns[i] = pickle.loads(memoryview(segment)[at : at + size])  # only the engine's own opcodes
                except UnicodeDecodeError as cause:
                    raise _unfit(field.name, cause) from cause
            elif size:
                columns[i] = np.frombuffer(segment, dtype, rows, at).copy()
            at += _padded(size)
        at = 0
        for i, tensors in self._decoded:
            array, at = tensors.copy(segment, at, rows) if held is None else tensors.view(held, at, rows)
            columns[i] = tensors.as_arrow(array) if self._to_arrow else array
        return self._converter.convert(columns)

    def read_part(self, segment: int, placement: dict[str, Any], part: range) -> dict[str, Any]:
        """Copies some rows of a lent batch. To read them from the file costs half as much as to map them."""
        at, own = placement["decoded"], slice(part.start, part.stop)
        columns = pa.ipc.read_record_batch(pa.py_buffer(_read(segment, at, placement["message"])), self._wire).columns
        at += _padded(placement["message"])
        # How these rows are converted depends on the rest of the batch, which is therefore cut off afterwards.
        uncut = []
        for i, ((field, is_shared, _), size) in enumerate(zip(self._fields, placement["regions"], strict=True)):
            if is_shared:
                columns[i] = _values(segment, at, field, columns[i], part)
            elif (columns[i].null_count or is_ragged(field)) and columns[i].type != pa.null():
                uncut.append(field.name)
            else:
                columns[i] = columns[i][own]
            at += _padded(size)
        at = 0
        for i, tensors in self._decoded:
            columns[i], at = tensors.read(segment, at, placement["rows"], part)
        batch = self._converter.convert(columns)
        return {name: column[own] if name in uncut else column for name, column in batch.items()}


def _read(segment: int, start: int, size: int) -> bytes:
    data = os.pread(segment, size, start)
    return data + _read(segment, start + len(data), size - len(data)) if 0 < len(data) < size else data


def _values(segment: int, at: int, field: pa.Field, lengths: pa.Array, part: range) -> list[Any]:
    edges = _offsets(lengths)[part.start : part.stop + 1]
    start, size = at + int(edges[0]), int(edges[-1] - edges[0])
    spans = pairwise((edges - edges[0]).tolist())
    values: list[Any]
    if size > _LARGE_VALUE * len(part):
        values = [_read(segment, start + first, end - first) for first, end in spans]
    else:
        data = _read(segment, start, size)
        values = [data[first:end] for first, end in spans]
    if field.type == pa.large_string():
        try:
            values = list(map(bytes.decode, values))
        except UnicodeDecodeError as cause:
            raise _unfit(field.name, cause) from cause
    if lengths.null_count:
        own = lengths[part.start : part.stop].to_pylist()
        return [None if length is None else value for value, length in zip(values, own, strict=True)]
    return values


def _offsets(lengths: pa.Array) -> NDArray[np.int64]:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(numbers(lengths.fill_null(0) if lengths.null_count else lengths), out=offsets[1:])
    return offsets


def _with_values(kind: pa.DataType, lengths: pa.Array, values: bytes) -> pa.Array:
    buffers = [lengths.buffers()[0], pa.py_buffer(_offsets(lengths)), pa.py_buffer(values)]
    return pa.Array.from_buffers(kind, len(lengths), buffers)

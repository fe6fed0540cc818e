"""Writes a table as the Arrow file that the engine joins from."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from .._arrays import describe


def _plain_type(kind: pa.DataType) -> pa.DataType:
    """The type that the engine's own columns would have."""
    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return _plain_type(kind.storage_type)
    name = str(kind)
    if name in ("string", "string_view"):
        return pa.large_string()
    return pa.large_binary() if name in ("binary", "binary_view") else kind


def arrow_file(table: pa.Table) -> dict[str, Any]:
    fields = []
    for field in table.schema:
        metadata = dict(field.metadata or {})
        if isinstance(field.type, pa.FixedShapeTensorType):
            metadata[b"headrace.shape"] = str(list(field.type.shape)).encode()
        fields.append(pa.field(field.name, _plain_type(field.type), metadata=metadata))
    schema = pa.schema(fields)

    def messages() -> Iterable[Any]:
        sink = _Pieces()
        with pa.ipc.new_file(sink, schema) as writer:
            for batch in table.to_batches(1 << 16):
                columns = [
                    _plain_column(column).cast(field.type) for column, field in zip(batch.columns, schema, strict=True)
                ]
                writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=schema))
                yield from sink.drain()
        yield from sink.drain()

    return describe("u1", messages())


def _plain_column(column: pa.Array) -> pa.Array:
    if isinstance(column, pa.DictionaryArray):
        return column.dictionary.cast(_plain_type(column.type)).take(column.indices)
    return column.storage if isinstance(column, pa.ExtensionArray) else column


class _Pieces:
    """A file for pyarrow to write to, which is emptied as it goes."""

    closed = False

    def __init__(self) -> None:
        self._written: list[bytes] = []

    def write(self, data: Any) -> None:
        self._written.append(bytes(data))

    def drain(self) -> list[bytes]:
        written, self._written = self._written, []
        return written

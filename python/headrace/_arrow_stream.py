"""A dataset as an Arrow stream, for query engines."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ._chain import Chain
from ._transforms import batch_schema, once_through

_BATCH_BYTES = 8 << 20
_MOST_ROWS = 1 << 16
# For samples whose size is not known before they are read or mapped.
_CAREFUL_ROWS = 64


def arrow_stream(chain: Chain, requested_schema: Any) -> Any:
    schema = batch_schema(chain)
    reader = pa.RecordBatchReader.from_batches(schema, _records(chain, schema))
    return reader.__arrow_c_stream__(requested_schema)


def rows_in_batch(chain: Chain, schema: pa.Schema) -> int:
    samples, stored = chain.info["samples"], chain.info.get("bytes")
    if samples <= 0 or stored is None or chain.transforms:
        return _CAREFUL_ROWS
    tensors = sum(8 * kind.list_size for kind in schema.types if pa.types.is_fixed_size_list(kind))
    return int(max(1, min(_MOST_ROWS, _BATCH_BYTES // (1 + tensors + stored // samples))))


def _records(chain: Chain, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    options = {"batch_size": rows_in_batch(chain, schema), "with_draws": bool(chain.transforms)}
    for batch, rows in once_through(chain, options, "arrow"):
        record = batch.slice(0, rows)
        if "__pad__" in record.schema.names and "__pad__" not in schema.names:
            record = record.filter([not repeat for repeat in record["__pad__"].to_pylist()])
        record = record.select(schema.names)
        yield record if record.schema == schema else record.cast(schema)

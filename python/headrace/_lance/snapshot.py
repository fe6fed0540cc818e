"""One version of a Lance dataset, opened with pylance."""

import copy
import hashlib
import json
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._engine import Error
from .schema import delivered_schema, is_blob, small_columns

# Old manifests give no file sizes. The order depends on this figure, so it must not change.
_ASSUMED_ROW_BYTES = 1024
_METADATA_CACHE_BYTES = 256 << 20


class Snapshot:
    """Its methods block, so they are run by `calls.start`."""

    def __init__(self, uri: str, version: int | str | None, options: dict[str, str], columns: list[str] | None) -> None:
        try:
            import lance
        except ImportError as cause:
            raise Error(
                f"{uri} is Lance data, which needs pylance: in Headrace's source folder, run pip install '.[lance]'"
            ) from cause
        self._dataset = lance.dataset(
            uri, version, storage_options=options or None, metadata_cache_size_bytes=_METADATA_CACHE_BYTES
        )
        self.version: int = self._dataset.version
        self.label = f"{uri} (version {self.version})"
        stored = self._dataset.schema
        self.schema = delivered_schema(self.label, stored, columns)
        self.small_columns = small_columns(stored)
        self._blobs = [name for name in self.schema.names if is_blob(stored.field(name))]

        # Sizes come first, as reading a file can fill in one that the manifest lacks.
        fragments = [fragment.metadata for fragment in self._dataset.get_fragments()]
        sizes = [file.file_size_bytes or 0 for fragment in fragments for file in fragment.files]
        self.samples: int = self._dataset.count_rows()
        self.bytes = sum(sizes) if all(sizes) else self.samples * _ASSUMED_ROW_BYTES
        # Data and deletion files have random names and never change, so the names stand for the content.
        files = [([file.path for file in f.files], f.deletion_file and f.deletion_file.id) for f in fragments]
        self.digest = hashlib.sha256(json.dumps([self.samples, self.bytes, files]).encode()).hexdigest()[:32]

    def take(self, ids: NDArray[Any]) -> tuple[pa.RecordBatch, NDArray[Any]]:
        """Reads each row once, in stored order so that neighbours merge. Also returns the row of each id."""
        wanted, rows = np.unique(ids, return_inverse=True)
        if not len(wanted):
            return pa.RecordBatch.from_pylist([], self.schema), rows
        indices = wanted.tolist()
        columns = {}
        if names := [name for name in self.schema.names if name not in self._blobs]:
            columns = dict(zip(names, self._dataset.take(indices, names).to_batches()[0].columns, strict=True))
        for name in self._blobs:
            blobs = self._dataset.read_blobs(name, indices=indices, preserve_order=True)
            columns[name] = pa.array([blob for _, blob in blobs], pa.large_binary())
        if any(len(column) != len(indices) for column in columns.values()):
            raise Error(f"{self.label}: pylance did not return each of the {len(indices)} rows that were asked for")
        return pa.record_batch([columns[field.name].cast(field.type) for field in self.schema], self.schema), rows

    def narrowed(self, columns: list[str]) -> "Snapshot":
        """The same version, whose `take` reads only these columns."""
        narrow = copy.copy(self)
        fields = {field.name: field for field in (*self.small_columns, *self.schema)}
        narrow.schema = pa.schema(fields[name] for name in columns)
        narrow._blobs = [name for name in self._blobs if name in columns]
        return narrow

    def stats(self) -> dict[str, int]:
        counts = self._dataset.io_stats_snapshot()
        return {"bytes_read": counts.read_bytes, "requests": counts.read_iops}

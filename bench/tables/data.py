"""A Parquet file of keys, labels and a struct."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

_GROUP_ROWS = 1 << 19


def create(folder: Path, samples: int) -> None:
    if folder.exists():
        return
    unfinished = folder.with_suffix(".unfinished")
    unfinished.mkdir(parents=True, exist_ok=True)
    with pq.ParquetWriter(
        unfinished / "metadata.parquet",
        _rows(0, 1).schema,
        compression="zstd",
        compression_level=1,
        use_dictionary=["label", "json.width", "json.patient"],
        dictionary_pagesize_limit=256 << 10,
    ) as writer:
        for first in range(0, samples, _GROUP_ROWS):
            writer.write_table(_rows(first, min(samples, first + _GROUP_ROWS)))
    unfinished.rename(folder)


def _rows(first: int, end: int) -> pa.Table:
    ids, random = np.arange(first, end), np.random.default_rng(first)
    keys = pc.utf8_lpad(pa.array(ids).cast(pa.large_string()), 9, "0")
    facts = {"width": random.integers(64, 1024, len(ids)), "patient": ids // 50, "score": random.random(len(ids))}
    labels = (1000 ** random.random(len(ids))).astype(np.int64)
    return pa.table({"__key__": keys, "label": labels, "json": pa.table(facts).to_struct_array()})

"""Shuffled Parquet, whose lanes read into buffers that are used again."""

import random

import headrace as hr
import pyarrow as pa
import pyarrow.parquet as pq


def test_text_outlives_its_buffer(tmp_path):
    rng = random.Random(0)
    texts = [rng.randbytes(rng.randrange(500, 1500)).hex() for _ in range(40_000)]
    pq.write_table(pa.table({"text": texts, "id": range(len(texts))}), tmp_path / "a.parquet", row_group_size=1000)
    loader = hr.Loader(hr.open(tmp_path), 256, shuffle=hr.Shuffle(window=8 << 20), memory="100MB", output="arrow")
    rows = pa.Table.from_batches(list(loader)).sort_by("id")
    assert rows["text"].to_pylist() == texts

from collections.abc import Iterable
from typing import Any

import s3fs  # noqa: F401 - imported late otherwise, on the clock
from datasets import load_dataset
from torch.utils.data import DataLoader

from bench.loaders import Batch, Source
from bench.suites import BATCH_SIZE
from bench.workloads import LABEL


def batches(source: Source) -> Iterable[Batch]:
    def collate(columns: Any) -> Batch:
        return source.collate_columns(columns[source.field], columns[LABEL])

    dataset = load_dataset("parquet", data_files=f"{source.url}/*.parquet", split="train", streaming=True)
    batched = dataset.shuffle(seed=source.seed).batch(BATCH_SIZE)
    return DataLoader(batched, batch_size=None, num_workers=source.workers, collate_fn=collate)

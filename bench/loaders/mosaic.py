import tempfile
from collections.abc import Iterable

import boto3  # noqa: F401 - imported late otherwise, on the clock
from streaming import StreamingDataset
from torch.utils.data import DataLoader

from bench.loaders import Batch, Source
from bench.suites import BATCH_SIZE


def batches(source: Source) -> Iterable[Batch]:
    places = {"local": source.url} if source.row.local else {"remote": source.url, "local": tempfile.mkdtemp()}
    dataset = StreamingDataset(**places, shuffle=True, shuffle_seed=source.seed, batch_size=BATCH_SIZE)
    # Workers that inherit the parent's S3 connection often stall for 60 s.
    for stream in dataset.streams:
        stream._downloader.clean_up()
    return DataLoader(dataset, BATCH_SIZE, num_workers=source.workers, collate_fn=source.collate)

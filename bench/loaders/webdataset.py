from collections.abc import Iterable

import webdataset
from torch.utils.data import DataLoader

from bench.loaders import SHUFFLE_BUFFER, Batch, Source
from bench.suites import BATCH_SIZE


def batches(source: Source) -> Iterable[Batch]:
    # It has no S3 client. Plain URLs go through curl, which starts much sooner than `pipe:aws s3 cp`.
    # Its workers all permute their shards alike, so from a sorted list they would read neighbours at one time.
    urls = source.shards(http=True)
    dataset = webdataset.WebDataset(urls, shardshuffle=len(urls), seed=source.seed).shuffle(SHUFFLE_BUFFER)
    if source.field == "txt":
        dataset = dataset.map_dict(txt=bytes.decode)
    return DataLoader(dataset, BATCH_SIZE, num_workers=source.workers, collate_fn=source.collate)

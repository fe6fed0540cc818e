from collections.abc import Iterable, Iterator
from itertools import starmap

from s3torchconnector import S3ClientConfig, S3IterableDataset, S3ReaderConstructor
from torch.utils.data import DataLoader, IterableDataset

from bench.loaders import Batch, Source, shards


class _Batches(IterableDataset[Batch]):
    def __init__(self, source: Source) -> None:
        self._source = source
        self._objects = S3IterableDataset.from_objects(
            source.shards(),
            region="us-east-1",
            endpoint=source.endpoint,
            s3client_config=S3ClientConfig(force_path_style=True),
            enable_sharding=True,
            # This reader writes an object's parts straight into the caller's buffer.
            reader_constructor=S3ReaderConstructor.range_based(buffer_size=0),
        )

    def __iter__(self) -> Iterator[Batch]:
        return starmap(self._source.collate_columns, shards.batched(self._objects, self._source))


def batches(source: Source) -> Iterable[Batch]:
    return DataLoader(_Batches(source), batch_size=None, num_workers=source.workers, collate_fn=lambda batch: batch)

import io
from collections.abc import Iterable, Iterator

from s3torchconnector import S3ClientConfig, S3IterableDataset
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
        )

    def __iter__(self) -> Iterator[Batch]:
        # Its client fetches an object's parts side by side. Taking them in one read is faster than many small ones.
        streams = (io.BytesIO(reader.read()) for reader in self._objects)
        return map(self._source.collate, shards.batched(streams, self._source))


def batches(source: Source) -> Iterable[Batch]:
    return DataLoader(_Batches(source), batch_size=None, num_workers=source.workers, collate_fn=lambda batch: batch)

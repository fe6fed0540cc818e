"""A module for each loader, set up as its documentation advises.

Each has `batches(source)`, and may have `start(source)` for what comes before the clock. A batch is a pair: a list of
`bytes` or `str`, or a tensor of images, with the labels; or input tokens with their labels.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import default_collate

from bench import transforms
from bench.suites import Row
from bench.workloads import LABEL

# For the loaders that have no default: the size in most of their examples.
SHUFFLE_BUFFER = 1000

Batch = tuple[Any, torch.Tensor]


@dataclass(frozen=True)
class Source:
    row: Row
    endpoint: str
    seed: int
    workers: int

    @property
    def url(self) -> str:
        return str(self.row.dataset.folder) if self.row.local else self.row.dataset.url

    @property
    def field(self) -> str:
        return self.row.dataset.workload.field

    def shards(self, http: bool = False) -> list[str]:
        """In a random order. Those in the store are s3:// URLs, or plain ones for loaders that have no S3 client."""
        folder = self.url.replace("s3:/", self.endpoint) if http else self.url
        urls = [f"{folder}/{shard.name}" for shard in self.row.dataset.shards()]
        return random.Random(self.seed).sample(urls, len(urls))

    def collate_columns(self, values: Any, labels: Sequence[int]) -> Batch:
        if self.row.job != "stored":
            # In a DataLoader's worker, this stacks straight into shared memory.
            values = default_collate([transforms.decode(jpeg, self.row.job) for jpeg in values])
        return values, torch.tensor(labels)

    def collate(self, samples: list[dict[str, Any]]) -> Batch:
        return self.collate_columns([each[self.field] for each in samples], [int(each[LABEL]) for each in samples])

"""One epoch from each loader."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path

import headrace as hr
import numpy as np
import torch
import webdataset
from torch.utils.data import DataLoader

from bench import paths
from bench.training.data import SIDE, Split
from bench.training.model import Batch
from bench.training.window import Lanes

# A batch divides each WebDataset worker's samples, so that all orders take the same steps.
BATCH_SIZE = 125
BUFFER, WORKERS = 1000, 4
SMALL_BLOCK = 4

UNIFORM = "Uniform shuffle"
SMALL_WINDOW = "Headrace, small buffer"

Samples = list[tuple[str, bytes, bytes]]


@dataclass(frozen=True)
class Source:
    split: Split
    folder: Path
    endpoint: str

    def shards(self) -> list[Path]:
        return sorted(self.folder.glob("*.tar"))


@dataclass(frozen=True)
class Epoch:
    batches: Iterable[Batch]
    window: int
    """The samples that the settings let the loader hold."""
    lanes: Lanes | None = None


def orders(source: Source) -> dict[str, Callable[[int], Epoch]]:
    """Returns what starts each order's epoch from a seed."""
    dataset = hr.open(f"s3://{paths.BUCKET}/{source.folder.name}", columns=["pixels", "cls"])
    sample_bytes = sum(shard.stat().st_size for shard in source.shards()) // len(source.split)
    small = hr.Shuffle(window=BUFFER * sample_bytes, block=SMALL_BLOCK * sample_bytes)
    # Reading costs more than training, so both of WebDataset's orders start from one read.
    read = lru_cache(maxsize=1)(partial(_read_webdataset, source))
    return {
        UNIFORM: partial(_uniform, source.split),
        "Headrace, default": partial(_headrace, dataset, True),
        SMALL_WINDOW: partial(_headrace, dataset, small),
        "WebDataset": partial(_webdataset, read),
        "WebDataset, workers mixed again": partial(_webdataset_mixed_again, read),
    }


def _uniform(split: Split, seed: int) -> Epoch:
    ids = torch.from_numpy(np.random.default_rng(seed).permutation(len(split)))
    pixels, labels = torch.from_numpy(split.pixels), torch.from_numpy(split.labels)
    return Epoch((Batch(some, pixels[some], labels[some]) for some in torch.split(ids, BATCH_SIZE)), len(split))


def _headrace(dataset: hr.Dataset, shuffle: bool | hr.Shuffle, seed: int) -> Epoch:
    loader = hr.Loader(dataset, BATCH_SIZE, shuffle=shuffle, seed=seed, with_ids=True)
    rest = iter(loader)
    first = next(rest)  # Until then, the state has no position.
    position = loader.state_dict()["position"]
    lanes = Lanes(position["block"], position["cuts"][0]["lanes"])

    def batches() -> Iterator[Batch]:
        for batch in chain([first], rest):
            yield Batch(batch["__id__"], _stacked(batch["pixels"]), batch["cls"])
        loader.close()

    return Epoch(batches(), lanes.block * lanes.lanes, lanes)


def _webdataset(read: Callable[[int], list[Samples]], seed: int) -> Epoch:
    return Epoch(map(_collated, read(seed)), BUFFER * WORKERS)


def _webdataset_mixed_again(read: Callable[[int], list[Samples]], seed: int) -> Epoch:
    samples = webdataset.shuffle(BUFFER, seed=f"workers {seed}")(chain.from_iterable(read(seed)))
    return Epoch(webdataset.batched(BATCH_SIZE, collation_fn=_collated)(samples), BUFFER * (WORKERS + 1))


def _read_webdataset(source: Source, seed: int) -> list[Samples]:
    urls = [f"{source.endpoint}/{paths.BUCKET}/{source.folder.name}/{shard.name}" for shard in source.shards()]
    # `shardshuffle` alone deals the shards in turn and permutes each worker's alike, so that all workers would
    # read neighbouring shards, of one class, at the same time.
    random.Random(f"shards {seed}").shuffle(urls)
    dataset = webdataset.WebDataset(urls, shardshuffle=len(urls), seed=seed)
    samples = dataset.shuffle(BUFFER, seed=seed).to_tuple("__key__", "pixels", "cls")
    return list(DataLoader(samples, BATCH_SIZE, num_workers=WORKERS, collate_fn=list))


def _collated(samples: Samples) -> Batch:
    keys, pixels, labels = zip(*samples, strict=True)
    return Batch(torch.tensor(list(map(int, keys))), _stacked(pixels), torch.tensor(list(map(int, labels))))


def _stacked(images: Iterable[bytes]) -> torch.Tensor:
    return torch.frombuffer(bytearray().join(images), dtype=torch.uint8).view(-1, SIDE, SIDE)

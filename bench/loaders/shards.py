"""Parsing and shuffling, for the loaders that leave them to the user."""

import mmap
import random
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any
from urllib.request import urlopen

import numpy as np
import pyarrow.json
import spdl.io

from bench.loaders import Source
from bench.suites import BATCH_SIZE
from bench.workloads import LABEL

Columns = tuple[list[Any], list[int]]


def opened(source: Source, reader: int) -> Iterator[Any]:
    """One reader's share of the shards. Plain HTTP costs less CPU than an S3 client."""
    for url in source.shards(http=True)[reader :: source.workers]:
        with open(url, "rb") if source.row.local else urlopen(url) as stream:
            yield stream


def _images(shard: memoryview) -> Iterator[tuple[bytes, int]]:
    members = [content for _, content in spdl.io.iter_tarfile(shard)]
    for at in random.sample(range(0, len(members), 2), len(members) // 2):
        yield bytes(members[at + 1]), int(members[at])


def _texts(shard: memoryview) -> Iterator[tuple[str, int]]:
    for rows in pyarrow.json.open_json(pyarrow.BufferReader(shard), pyarrow.json.ReadOptions(use_threads=False)):
        order = np.random.permutation(len(rows))
        columns = (rows[name].to_numpy(zero_copy_only=False)[order].tolist() for name in ("txt", LABEL))
        yield from zip(*columns, strict=True)


def batched(streams: Iterable[Any], source: Source) -> Iterator[Columns]:
    """Shuffles each shard's images, or each MB of its text."""
    # Whole shards, read into one buffer, take a third of the CPU that parsing a stream does.
    buffer = memoryview(mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE))
    parse = _texts if source.field == "txt" else _images
    samples: Iterator[Any] = chain.from_iterable(parse(buffer[: stream.readinto(buffer)]) for stream in streams)
    while batch := list(islice(samples, BATCH_SIZE)):
        values, labels = zip(*batch, strict=True)
        yield list(values), list(labels)

"""Parsing and shuffling, for the loaders that leave them to the user."""

import json
import random
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, Any
from urllib.request import urlopen

import spdl.io

from bench.loaders import SHUFFLE_BUFFER, Source
from bench.suites import BATCH_SIZE
from bench.workloads import LABEL

Sample = dict[str, Any]


def opened(source: Source, reader: int) -> Iterator[IO[bytes]]:
    """One reader's share of the shards. Plain HTTP costs less CPU than any S3 client."""
    for url in source.shards(http=True)[reader :: source.workers]:
        with open(url, "rb", 1 << 20) if source.row.local else urlopen(url) as stream:
            yield stream


def _parsed(stream: IO[bytes], field: str) -> Iterator[Sample]:
    if field == "txt":
        while lines := stream.readlines(1 << 18):
            yield from json.loads(b"[%b]" % b",".join(lines))
        return
    members = spdl.io.iter_tarfile(stream)
    for (_, label), (_, jpeg) in zip(members, members, strict=True):
        yield {LABEL: label, field: jpeg}


def _shuffled(streams: Iterable[IO[bytes]], field: str) -> Iterator[Sample]:
    buffer: list[Sample] = []
    for stream in streams:
        for sample in _parsed(stream, field):
            if len(buffer) < SHUFFLE_BUFFER:
                buffer.append(sample)
            else:
                at = int(random.random() * SHUFFLE_BUFFER)
                yield buffer[at]
                buffer[at] = sample
    yield from buffer


def batched(streams: Iterable[IO[bytes]], source: Source) -> Iterator[list[Sample]]:
    samples = _shuffled(streams, source.field)
    while batch := list(islice(samples, BATCH_SIZE)):
        yield batch

from collections.abc import Iterator
from typing import Any

from spdl.pipeline import PipelineBuilder

from bench.loaders import Batch, Source, shards


def read(source: Source) -> Any:
    """Returns a builder whose stages yield lists of samples, from a thread for each worker."""

    def reader(number: int) -> Iterator[list[shards.Sample]]:
        yield from shards.batched(shards.opened(source, number), source)

    return PipelineBuilder().add_source(range(source.workers)).pipe(reader, concurrency=source.workers)


def run(builder: Any, source: Source) -> Iterator[Any]:
    pipeline = builder.add_sink(3).build(num_threads=2 * source.workers)
    with pipeline.auto_stop():
        yield from pipeline


def batches(source: Source) -> Iterator[Batch]:
    return run(read(source).pipe(source.collate, concurrency=source.workers), source)

from collections.abc import Callable, Iterator
from typing import Any

from spdl.pipeline import PipelineBuilder

from bench.loaders import Batch, Source, shards


def pipeline(source: Source, collate: Callable[..., Any]) -> Iterator[Any]:
    """Each worker is a thread that reads, and one that collates."""

    def read(reader: int) -> Iterator[shards.Columns]:
        yield from shards.batched(shards.opened(source, reader), source)

    stages = (
        PipelineBuilder()
        .add_source(range(source.workers))
        .pipe(read, concurrency=source.workers)
        .pipe(lambda columns: collate(*columns), concurrency=source.workers)
        .add_sink(3)
        .build(num_threads=2 * source.workers)
    )
    with stages.auto_stop():
        yield from stages


def batches(source: Source) -> Iterator[Batch]:
    # torchvision's decoder and resize release the GIL, and beat its own FFmpeg filters on this job.
    return pipeline(source, source.collate_columns)

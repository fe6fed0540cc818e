"""Shards from samples that are made in Python."""

import json
import os
from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from .._arguments import count
from .._columns import CLASSES
from .._engine import ArgumentError, Engine, Error
from .._mapping.collate import collate
from .._mapping.rows import KEY, MARKS
from .._source import Location
from .columns import own_copy, to_batch, without_loss
from .job import Packed, Sink, finish, is_written, job_options, written

if TYPE_CHECKING:
    from typing_extensions import Self

_BATCH_BYTES, _BATCH_SAMPLES = 4 << 20, 1024


class Writer:
    """Writes samples as shards. Readers see nothing until `close`, which a `with` block calls unless it fails.

    Args:
        destination: A folder, or a URL in a store that can be written.
        format: "webdataset" for tar, or "parquet".
        shard_size: Where a shard ends, in bytes or as text such as "1GB".
        shuffle: Shuffles all samples uniformly, by `seed`, in a second pass.
        compress: Uses zstd, without loss, on each column that gains from it.
        classes: The names of the classes of integer columns, such as `{"label": ["cat", "dog"]}`.
        rank: This writer's number, where `world_size` processes write one dataset. The last to close publishes it.
        append: Adds the shards to packed data, as its next version.
        overwrite: Replaces an earlier pack.
        resume: Keeps the whole shards of an interrupted run. Leave out the first `written` samples.
        scratch: A folder for the first pass of a shuffle.
        storage_options: Settings of the store, such as `endpoint` or `profile`.

    Attributes:
        written: How many samples this writer has taken, with those that `resume` found.
        result: The dataset, once this writer has published it.
    """

    __module__ = "headrace"

    def __init__(
        self,
        destination: Location,
        *,
        format: Literal["webdataset", "parquet"] = "webdataset",
        shard_size: int | str = "256MB",
        shuffle: bool = False,
        seed: int = 0,
        compress: bool = False,
        classes: Mapping[str, Sequence[str]] | None = None,
        rank: int = 0,
        world_size: int = 1,
        append: bool = False,
        overwrite: bool = False,
        resume: bool = False,
        scratch: Location | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._world_size = count("world_size", world_size, most=100_000)
        rank = count("rank", rank, 0, self._world_size)
        supplied = {"writer": rank, "writers": self._world_size, "resume": bool(resume)}
        labels = [(name, json.dumps([str(each) for each in names])) for name, names in (classes or {}).items()]
        self._stored = pa.schema([pa.field(name, pa.int64(), metadata={CLASSES: names}) for name, names in labels])
        self._engine = Engine(None)
        try:
            flags = {"shuffle": shuffle, "compress": compress, "append": append, "overwrite": overwrite}
            options = job_options(
                self._engine, destination, shard_size, seed, scratch, storage_options, format=format, **flags
            )
            self._job = self._engine.call("pack_begin", options=options, supplied=supplied)
            self._sink = None if is_written(self._job) else Sink(self._engine, self._job, [])
        except BaseException:
            self._engine.stop()
            raise
        self.written: int = written(self._job)["taken"]
        self.result: Packed | None = None
        self._samples: list[dict[str, Any]] = []
        self._bytes = 0
        self._state = "open"

    def write(self, sample: Mapping[str, Any]) -> None:
        """Adds a dict of numbers, text, bytes, arrays, tensors, lists and dicts. `__key__`, if there, names it."""
        self._check_open()
        if self._sink is None:
            raise Error(f"the run that is resumed had written all its {self.written} samples: close the writer")
        if not isinstance(sample, Mapping) or not all(isinstance(name, str) for name in sample):
            raise ArgumentError(f"a sample is a dict from names to values, not {sample!r:.100}")
        if not isinstance(sample.get(KEY), str | None):
            raise ArgumentError(f"{KEY} is text, not {sample[KEY]!r:.100}")
        copies = {name: own_copy(value) for name, value in sample.items() if name == KEY or name not in MARKS}
        if all(value is None or name == KEY for name, (value, _) in copies.items()):
            raise ArgumentError(f"sample {self.written} has no values")
        self._samples.append({name: value for name, (value, _) in copies.items()})
        self._bytes += sum(size for _, size in copies.values())
        self.written += 1
        if len(self._samples) >= _BATCH_SAMPLES or (self._bytes >= _BATCH_BYTES and self.written > 1):
            self._flush()

    def _check_open(self) -> None:
        if self._engine.owner != os.getpid():
            raise Error("a Writer belongs to one process: make one in each, with rank= and world_size=")
        if self._state != "open":
            raise Error(f"the Writer has {self._state}")

    def _flush(self) -> None:
        samples, self._samples, self._bytes = self._samples, [], 0
        if not samples or self._sink is None:
            return
        try:
            names = dict.fromkeys(name for sample in samples for name in sample)
            columns = {name: collate(without_loss(name, [s.get(name) for s in samples])) for name in names}
            self._sink.write(to_batch(columns, self._stored, written(self._job)["options"]["format"] == "parquet"))
        except BaseException:
            self._stop("failed, and published nothing")
            raise

    def close(self) -> Packed | None:
        """Stores the last shard and publishes the dataset. It returns None while other writers are still at work."""
        if self._state == "been closed":
            return self.result
        self._check_open()
        try:
            self._flush()
            if self._sink is not None:
                self._sink.end()
            self.result = finish(self._engine, self._job, if_whole=self._world_size > 1)
        except BaseException:
            self._stop("failed, and published nothing")
            raise
        self._stop("been closed")
        return self.result

    def _stop(self, state: str) -> None:
        self._state = state
        if self._sink is not None:
            self._sink.close()
        self._engine.stop()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if kind is None:
            self.close()
        elif self._state == "open" and self._engine.owner == os.getpid():
            self._stop("failed, and published nothing")

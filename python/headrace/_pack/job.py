"""What `pack` and `Writer` share: the options, the way that batches reach the engine, and the result."""

import contextlib
import os
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from .. import _sockets
from .._arguments import byte_count, engine_seed
from .._engine import ArgumentError, Channel, Engine, Error, logger
from .._source import Location, _texts, flyte_location

# The engine's pack.Job, as JSON. It holds the storage options.
Job = dict[str, Any]
_LENGTH = struct.Struct("<q")


@dataclass(frozen=True)
class Packed:
    """The dataset after a pack. `print` shows a summary, and the line that reads it."""

    url: str
    format: str
    version: int
    samples: int
    shards: int
    bytes: int
    added: int
    skipped: int
    unchanged: bool
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


def location(place: Location | None, name: str) -> str:
    """Makes a path absolute, as an engine keeps the folder that it started in."""
    if place is None:
        return ""
    place = flyte_location(place) or place
    if not isinstance(place, str | os.PathLike):
        raise ArgumentError(f"{name} is a path or a URL, not {type(place).__name__}")
    text = os.fspath(place)
    return text if not text or "://" in text else os.path.join(os.getcwd(), os.path.expanduser(text))


def job_options(
    engine: Engine,
    destination: Location,
    shard_size: int | str,
    seed: int,
    scratch: Location | None,
    storage_options: Mapping[str, Any] | None,
    **others: Any,
) -> dict[str, Any]:
    if others["format"] not in ("webdataset", "tar", "parquet"):
        raise ArgumentError(f'format is "webdataset" or "parquet", not {others["format"]!r}')
    return {
        **others,
        **{name: bool(others[name]) for name in ("shuffle", "compress", "append", "overwrite")},
        "destination": location(destination, "destination"),
        "shard_size": byte_count("shard_size", shard_size, engine),
        "seed": engine_seed(seed),
        "scratch": location(scratch, "scratch"),
        "storage_options": _texts(storage_options),
    }


def written(job: Job) -> Job:
    """The job whose shards are written from the source: the first pass of a shuffle that needs two."""
    return job["stage"] or job


def is_written(job: Job) -> bool:
    return bool(job["done"] or written(job)["done"] or written(job)["ended"])


def finish(engine: Engine, job: Job, if_whole: bool = False) -> Packed | None:
    if not (result := engine.call("pack_finish", job=job, if_whole=if_whole)):
        return None
    logger.info("headrace: %s", result["text"])
    return Packed(**result["summary"], text=result["text"])


def serialized(batch: pa.RecordBatch) -> pa.Buffer:
    out = pa.BufferOutputStream()
    with pa.ipc.new_stream(out, batch.schema) as stream:
        stream.write_batch(batch)
    return out.getvalue()


class Sink:
    """Takes the samples of planned shards in order or, without a plan, all of one writer's."""

    def __init__(self, engine: Engine, job: Job, shards: list[int]) -> None:
        self._channel: Channel = engine.request("pack_batches", job=job, shards=shards)
        self._socket = _sockets.adopt(self._channel.receive_descriptor())

    def _send(self, data: Any) -> None:
        with contextlib.suppress(OSError):  # the engine's reply says why
            self._socket.sendall(_LENGTH.pack(len(data)), _sockets.NO_SIGNAL)
            if len(data):
                self._socket.sendall(data, _sockets.NO_SIGNAL)
        try:
            self._channel.receive()
        except Error:
            self._socket.close()
            raise

    def write(self, batch: pa.RecordBatch) -> None:
        self._send(serialized(batch))

    def end(self) -> None:
        """Returns once all shards are stored."""
        self._send(b"")
        self._socket.close()

    def close(self) -> None:
        """Before `end`, this drops the shard that is under way, and waits for that."""
        if self._socket.fileno() >= 0:
            self._socket.close()
            with contextlib.suppress(Error):
                while self._channel.receive()[0] == "taken":
                    pass
        self._channel.close()

"""Writes an index for others, in steps that processes can share. internal/serve/bridge/index.go is the other side."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ._engine import ArgumentError, Engine
from ._source import Location, _location, source_request

_OPTIONS = {"format", "name", "split", "on_error", "storage_options", "format_options"}


@dataclass(frozen=True)
class Indexed:
    """An index that has been written. Pass `url` as `index=`, unless it lies beside the data."""

    url: str
    samples: int
    shards: int


class IndexJob:
    """`finish` alone does all the work. It scans only the shards that no call of `scan` has saved."""

    def __init__(
        self, source: Location | Iterable[Location], output: Location | None, metadata: bool, options: dict[str, Any]
    ) -> None:
        if unknown := options.keys() - _OPTIONS:
            raise ArgumentError(f"index has no option {min(unknown)!r}: it takes {', '.join(sorted(_OPTIONS))}")
        self._request = {
            "open": source_request(source, **options),
            "output": "" if output is None else _location(output),
            "metadata": bool(metadata),
        }
        self._folder = os.getcwd()  # relative paths keep their meaning in another process

    def _call(self, call: str, **arguments: Any) -> Any:
        with Engine(self._folder) as engine:
            return engine.call(call, **self._request, **arguments)

    def count_shards(self) -> int:
        return int(self._call("index_plan"))

    def scan(self, part: int, parts: int) -> None:
        self._call("index_part", part=part, parts=parts)

    def finish(self) -> Indexed:
        return Indexed(**self._call("index_finish"))

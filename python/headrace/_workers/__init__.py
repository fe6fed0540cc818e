"""Worker processes for Python's transforms: see docs/python.md."""

from dataclasses import replace
from typing import Any

from .._batches import Output
from .._chain import Chain
from .._engine import ArgumentError
from .._mapping.steps import Function
from .._stages.chain import only_unpacks
from .._stages.serving import Server
from .._stream import Stream
from .._transforms import LEAST_ENGINE_MEMORY, finisher, forms_of, plan_for, transformed, untransformed
from .pool import Pool
from .start import StartMethod
from .stream import Line, WorkerStream

_DEFAULT_ROOM = 512 << 20


class Workers:
    """Starts a loader's workers when they are first needed, and again after a fork, an unpickling or a death."""

    def __init__(self, size: int, method: StartMethod | None) -> None:
        if method not in (None, "fork", "spawn"):
            raise ArgumentError(f'start_method is "fork" or "spawn", not {method!r}')
        self.size = size
        self._method = method
        self._pool: Pool | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_pool": None}

    def stream(self, chain: Chain, arguments: dict[str, Any], output: Output, collate_fn: Function | None) -> Stream:
        options, room = arguments["loader"], _DEFAULT_ROOM
        if memory := options["memory"]:
            options = {**options, "memory": max(LEAST_ENGINE_MEMORY, memory // 2)}
            room = memory - options["memory"]
        plan = replace(plan_for(chain, options, output, collate_fn), serve=Server(chain.works))
        if self._pool is None or not self._pool.usable():
            self.close()
            self._pool = Pool(plan, self.size, self._method)
        is_light = collate_fn is None and only_unpacks(chain.transforms)
        if chain.works:
            arguments = {**arguments, "takers": self._pool.takers(is_watched=not is_light)}
        if is_light:
            return transformed(chain, arguments, output)
        source = untransformed(chain, {**arguments, "loader": options}, plan, may_lend=True)
        line = Line(source, plan, forms_of(chain, plan), chain.allow_pickle, self._pool, room, bool(options["steps"]))
        return WorkerStream(line, finisher(chain, plan))

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
        self._pool = None

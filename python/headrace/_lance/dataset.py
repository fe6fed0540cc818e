"""An opened Lance dataset."""

import base64
import re
import threading
from functools import partial
from typing import Any, cast

import numpy as np

from .._batches import Converter, Output
from .._chain import Chain
from .._engine import ArgumentError, Channel, Engine, Error
from .._opened import Opened
from .._stream import Amended, Delivery, EngineStream, Stream
from .._tables.stored import Stored
from .._views import ids_at
from . import calls
from .metadata import StoredLance
from .serving import serve
from .snapshot import Snapshot
from .storage import locate, storage_options
from .stream import LanceStream

_ITERATION_BYTES = 1 << 20
_MOST_ITERATION_ROWS = 256
# While a view has only these steps, its rows go from pylance to the trainer without passing through the engine.
_CHOOSING_STEPS = {"select", "keep", "balance", "weight"}
_CALLS_WITHOUT_ROWS = {"describe", "identity", "check", "length", "state", "layout", "ids_at", "write_ids"}


def _version_in(identity: Any) -> int | None:
    match = re.fullmatch(r"lance-v(\d+)-\w+", str(identity))
    return int(match[1]) if match else None


class _LanceEngine(Engine):
    def __init__(self, folder: str | None) -> None:
        super().__init__(folder)
        self._served = False
        self._starting = threading.Lock()

    def serve_from(self, snapshot: Snapshot) -> None:
        with self._starting:
            if not self._served:
                serve(self, snapshot)
                self._served = True

    def call(self, call: str, **arguments: Any) -> Any:
        """Tells which version a refused state is for, where the engine knows only that it is for other data."""
        try:
            return super().call("open_served" if call == "open" else call, **arguments)
        except Error as error:
            state = arguments.get("state")
            saved = _version_in(state.get("dataset")) if isinstance(state, dict) else None
            if saved is None or saved == _version_in(super().call("identity")):
                raise
            raise Error(
                f"{error}. It was saved on version {saved} of a Lance dataset: "
                f"to resume, open that one with format_options={{'version': {saved}}}"
            ) from None


class LanceDataset(Chain):
    """The live rows of one version. It pickles and works after `spawn`, but not after `fork`."""

    def __init__(self, request: dict[str, Any]) -> None:
        """Takes the request that `headrace.open` would send to the engine."""
        if len(request["sources"]) != 1:
            raise ArgumentError("a Lance dataset is opened alone: name one folder")
        self._uri = locate(request["sources"][0])
        _refuse_what_lance_lacks(self._uri, request)
        version = request["format_options"].get("version")
        self._version: int | str | None = int(version) if version and version.isdecimal() else version
        self._options = storage_options(self._uri, request["storage_options"])
        self._columns: list[str] | None = request["columns"]
        self._pinned: Snapshot | None = None
        self._digest: str | None = None

        snapshot = self._snapshot()
        external = {
            "label": snapshot.label,
            "format": "lance",
            "identity": f"lance-v{snapshot.version}-{snapshot.digest}",
            "samples": snapshot.samples,
            "bytes": snapshot.bytes,
        }
        schema = base64.b64encode(snapshot.schema.serialize()).decode()
        super().__init__(Opened({"external": external, "schema": schema}, _LanceEngine))

    def _snapshot(self) -> Snapshot:
        """The first call pins the version, which a later process opens again."""
        calls.refuse_if_forked(self._uri)
        if self._pinned is None:
            settings = self._uri, self._version, self._options, self._columns
            opened = calls.start(self._uri, lambda: Snapshot(*settings)).result()
            if self._digest not in (None, opened.digest):
                raise Error(f"{opened.label} has changed since it was opened: open it again")
            self._pinned, self._version, self._digest = opened, opened.version, opened.digest
        return self._pinned

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_pinned": None}

    def __copy__(self) -> "LanceDataset":
        """Views share the open version, with its caches and its counts."""
        view = object.__new__(type(self))
        vars(view).update(self.__getstate__(), _pinned=self._pinned)
        return view

    def count_own_reads(self, delivery: Delivery) -> None:
        for name, count in self._snapshot().stats().items():
            delivery.stats[name] += count

    def stored(self) -> Stored:
        return StoredLance(self._snapshot())

    def open_in(self, engine: Engine, source: int) -> None:
        engine.call("open_served", source=source, **self.opened.request)
        serve(engine, self._snapshot(), source)

    def _serve(self) -> None:
        snapshot = self._snapshot()
        cast(_LanceEngine, self.opened.engine()).serve_from(snapshot)

    def request(self, call: str, **arguments: Any) -> Channel:
        self._serve()
        return super().request(call, **arguments)

    def call(self, call: str, **arguments: Any) -> Any:
        if call not in _CALLS_WITHOUT_ROWS or self._engine_needs_rows():
            self._serve()
        return super().call(call, **arguments)

    def _engine_needs_rows(self) -> bool:
        return any(step["kind"] not in _CHOOSING_STEPS for step in self.recipe)

    def rows_to_iterate(self) -> int:
        if self.transforms or self._engine_needs_rows():
            return super().rows_to_iterate()
        snapshot = self._snapshot()
        return max(1, min(_MOST_ITERATION_ROWS, _ITERATION_BYTES * snapshot.samples // max(1, snapshot.bytes)))

    def read(self, ids: list[int], output: Output = "numpy") -> Any:
        if self._engine_needs_rows():
            return super().read(ids, output)
        snapshot = self._snapshot()
        stored = np.array(ids_at(self, ids) if self.recipe and ids else ids, np.int64)
        table, rows = calls.start(snapshot.label, lambda: snapshot.take(stored)).result()
        return Converter(snapshot.schema, output).convert(table.take(rows).columns)

    def stream(self, arguments: dict[str, Any], output: Output) -> Stream:
        if self._engine_needs_rows():
            return Amended(super().stream(arguments, output), self.count_own_reads)
        snapshot, options = self._snapshot(), arguments["loader"]
        request = partial(super().request, "stream_ids", **{**arguments, "loader": {**options, "with_ids": True}})
        return LanceStream(snapshot, EngineStream(request, "arrow", False), options, output)


def _refuse_what_lance_lacks(uri: str, request: dict[str, Any]) -> None:
    if request["split"] or request["name"]:
        raise ArgumentError(f"{uri}, read as lance, has no splits or configurations: leave out split= and name=")
    if request["index"] not in (None, "true"):
        raise ArgumentError(f"{uri}, read as lance, is always indexed by its own manifest: leave out index=")
    if request["skip_errors"]:
        raise ArgumentError(f'{uri}, read as lance, cannot pass over bad rows: leave out on_error="skip"')
    for key in request["format_options"].keys() - {"version"}:
        raise ArgumentError(f"{uri} is read as lance, which has no option {key!r}: its options are [version]")

"""A source, and this process's engine for it."""

import os
from typing import Any

from ._engine import Engine, Error
from ._lakehouse.catalog import CatalogEntry


class Opened:
    """All views of a dataset share one. It pickles, and works after `fork` and `spawn`."""

    def __init__(self, request: dict[str, Any], folder: str | None = None, pin: dict[str, Any] | None = None) -> None:
        self.request = request
        self._pin = pin
        self.info: dict[str, Any] = {}
        self._folder = folder or os.getcwd()  # relative paths keep their meaning in a later engine
        # The version of the splits that name none, once a state has asked for an earlier one.
        self.sides = 0
        self._running: Engine | None = None
        self._identity: str | None = None
        self.catalog: CatalogEntry | None = None
        # The process that opened a table, unless it is one of several ranks.
        self.driver: int | None = None
        self.engine()

    def engine(self) -> Engine:
        """After a fork, an unpickling or a crash, that is a new one."""
        if self._running is None or not self._running.usable():
            engine = Engine(self._folder)
            try:
                self._open(engine)
            except BaseException:
                engine.stop()
                raise
            self._running = engine
        return self._running

    def open_in(self, engine: Engine, source: int = 0) -> dict[str, Any]:
        """Opens the source in this dataset's own engine, or in that of a mix."""
        options = self.request["open"]
        if pin := self.info or self._pin:  # the data may have grown since
            options = {**options, "again": True, "samples": pin.get("samples", 0), "shards": pin["shards"]}
            if pin["version"]:
                options["format_options"] = {**options["format_options"], "version": pin["version"]}
        return dict(engine.call("open", source=source, open=options))

    def again(self, version: str = "", shards: int = 0) -> "Opened":
        """The source as it is now, or at a table's version, or with only its first shards."""
        moved = {"sources": [self.catalog.metadata_location()]} if self.catalog else {}
        other = Opened(
            {"open": {**self.request["open"], **moved}}, self._folder, {"version": version, "shards": shards}
        )
        other.sides, other.catalog = self.sides, self.catalog
        return other

    @property
    def _format_options(self) -> dict[str, Any]:
        return dict(self.request["open"]["format_options"])

    @property
    def choices(self) -> list[Any]:
        """The user's arguments that say which data of the source is meant."""
        return [self._format_options, *map(self.request.get("open", {}).get, ("format", "name", "split", "index"))]

    @property
    def is_from_driver(self) -> bool:
        """Whether a process that is no rank opened it and handed it over, so that all ranks have the same."""
        return self.driver not in (None, os.getpid())

    @property
    def may_move(self) -> bool:
        """Whether the same request can give another version of a table, as the latest, a branch and a tag can."""
        asked = self._format_options.get("version", "")
        return bool(self.info["version"]) and str(asked) != self.info["version"]

    @property
    def identity(self) -> str:
        self._identity = self._identity or self.engine().call("identity")
        return self._identity

    def _open(self, engine: Engine) -> None:
        info = self.open_in(engine)
        if self.info and (info != self.info or self._identity not in (None, engine.call("identity"))):
            raise Error(f"{info['label']} has changed since it was opened: open it again")
        self.info = info

    def rest(self) -> None:
        """Lets the engine end once nothing reads from it. The next use starts another."""
        self._identity = self.identity
        self._running = None

    def __getstate__(self) -> dict[str, Any]:
        self._identity = self.identity
        return {**self.__dict__, "_running": None, "driver": self.driver and 0}

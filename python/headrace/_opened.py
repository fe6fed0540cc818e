"""A source, and this process's engine for it."""

import os
from typing import Any

from ._engine import Engine, Error


class Opened:
    """All views of a dataset share one. It pickles, and works after `fork` and `spawn`."""

    def __init__(self, request: dict[str, Any], folder: str | None = None) -> None:
        self.request = request
        self.info: dict[str, Any] = {}
        self._folder = folder or os.getcwd()  # relative paths keep their meaning in a later engine
        # The version of the splits that name none, once a state has asked for an earlier one.
        self.sides = 0
        self._running: Engine | None = None
        self._identity: str | None = None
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
        if self.info:  # packed data may have been appended to since
            options = {**options, "samples": self.info["samples"]}
        return dict(engine.call("open", source=source, open=options))

    def _open(self, engine: Engine) -> None:
        info = self.open_in(engine)
        if self.info and (info != self.info or self._identity not in (None, engine.call("identity"))):
            raise Error(f"{info['label']} has changed since it was opened: open it again")
        self.info = info

    def rest(self) -> None:
        """Lets the engine end once nothing reads from it. The next use starts another."""
        self._identity = self._identity or self.engine().call("identity")
        self._running = None

    def __getstate__(self) -> dict[str, Any]:
        self._identity = self._identity or self.engine().call("identity")
        return {**self.__dict__, "_running": None}

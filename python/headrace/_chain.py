"""What a Dataset stands for: a source, the engine's steps on it, and Python's maps after them."""

import contextlib
import copy
import random
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa

from ._batches import Output, SegmentReader, read_schema
from ._engine import Channel, Error
from ._image import is_random
from ._mapping.steps import Transform
from ._opened import Opened
from ._segments import map_segment
from ._stream import EngineStream, Stream
from ._turns import Turns

C = TypeVar("C", bound="Chain")


class NoLengthError(Error, TypeError):
    """A TypeError too, as that is how `list` and progress bars learn that there is no length."""


class Chain:
    """A step never changes a chain: it makes a longer one."""

    transforms: tuple[Transform, ...] = ()

    def __init__(self, opened: Opened, allow_pickle: bool = False) -> None:
        self.opened = opened
        self.allow_pickle = allow_pickle
        # The engine makes this view from these steps: see internal/transform/recipe.
        self.recipe: tuple[dict[str, Any], ...] = ()
        self._described = self._sides(), opened.info
        self.turns = Turns()
        self._readers: dict[Output, SegmentReader] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A view is made by copying, so this also gives it readers of its own."""
        return {**self.__dict__, "_readers": {}, "turns": Turns()}

    def derive(self: C, step: dict[str, Any]) -> C:
        """Returns a view with one more step, which the engine checks at once."""
        view = copy.copy(self)
        view.recipe = (*self.recipe, step)
        view._describe()
        return view

    @property
    def info(self) -> dict[str, Any]:
        if self._described[0] != self._sides():
            self._describe()
        return self._described[1]

    def _describe(self) -> None:
        self._described = self._sides(), self.call("describe")

    def _sides(self) -> tuple[int, ...]:
        return (self.opened.sides,)

    def follow_state(self) -> None:
        """After a state went on with earlier sides, all splits of its source do, so its test set stays unseen."""
        self.opened.sides = self.opened.sides or self.call("resumed_sides")

    def with_transforms(self: C, *transforms: Transform) -> C:
        view = copy.copy(self)
        view.transforms = transforms
        return view

    @property
    def label(self) -> str:
        return str(self.info["label"])

    @property
    def counted(self) -> bool:
        return bool(self.info["samples"] >= 0)

    @property
    def ranged(self) -> bool:
        """Whether a sample can be read without its neighbours."""
        return bool(self.info["kind"] == "indexed")

    @property
    def drawn(self) -> bool:
        """Whether each epoch has samples of its own."""
        return bool(self.info.get("drawn"))

    @property
    def schema(self) -> pa.Schema:
        """That of the engine's batches, before any `map`."""
        schema = read_schema(self.info["schemas"]["schema"])
        return pa.schema([field for field in schema if field.name != "__key__" or self.info["show_key"]])

    def length(self) -> int:
        if self.counted:
            return int(self.info["samples"])
        if passed := self.call("passed"):
            return int(passed)
        raise NoLengthError(
            f"{self.label} has no index, so it has no lookups, and no length before a whole pass: open it with "
            "index=True, or run `headrace index --publish` on it once. A Loader also has a length with steps="
        )

    def view_length(self) -> int:
        """How many positions a view can choose from."""
        if not self.counted:
            raise Error(
                f"{self.label} is read without an index, so its samples have no positions: open it with index=True"
            )
        return self.length()

    def request(self, call: str, **arguments: Any) -> Channel:
        return self.opened.engine().request(call, recipe=self.recipe, sides=self.opened.sides, **arguments)

    def call(self, call: str, **arguments: Any) -> Any:
        return self.opened.engine().call(call, recipe=self.recipe, sides=self.opened.sides, **arguments)

    def read(self, ids: list[int], output: Output = "numpy", epoch: int = 0) -> Any:
        """One batch of the samples at these positions, before any `map`."""
        if output not in self._readers:
            self._readers[output] = SegmentReader(self.info["schemas"], output, self.allow_pickle, self.blob_sources())
        request = self.request("take", ids=ids, epoch=epoch, seed=self._lookup_seed(), arrow=output == "arrow")
        with contextlib.closing(request) as channel:
            message, descriptor = channel.receive()
        return self._readers[output].read(map_segment(descriptor), message)

    def _lookup_seed(self) -> int:
        """A lookup has no epoch, so random crops come from `random`, which a DataLoader seeds in each worker."""
        images = (options for step in self.recipe for options in step.get("images", {}).values())
        return random.getrandbits(62) if any(map(is_random, images)) else 0

    def stream(self, arguments: dict[str, Any], output: Output) -> Stream:
        """The engine's batches, before any `map`."""
        request = partial(self.request, "stream", **arguments)
        return EngineStream(request, output, self.allow_pickle, self.blob_sources())

    def rows_to_iterate(self) -> int:
        return 1 if self.ranged else 16

    def blob_sources(self) -> tuple[Opened, ...]:
        """What reads the lazy files of each `__part__`."""
        return (self.opened,)

    def skips_errors(self) -> tuple[bool, ...]:
        """For each `__part__`."""
        return (bool(self.opened.request.get("open", {}).get("skip_errors")),)

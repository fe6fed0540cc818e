"""What a Dataset stands for: a source, the engine's steps on it, and Python's maps after them."""

import contextlib
import copy
import random
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa

from ._batches import Output, Reading, SegmentReader, read_schema
from ._engine import Channel, Error
from ._image import is_random
from ._mapping.steps import Transform
from ._opened import Opened
from ._segments import map_segment
from ._stream import EngineStream, Stream
from ._turns import Turns

C = TypeVar("C", bound="Chain")
Recipe = tuple[dict[str, Any], ...]

# These steps need no counts, so a filter before them can still run in the stream.
_COUNTLESS = ("rename", "decode", "pointers", "tokenizer")


class NoLengthError(Error, TypeError):
    """A TypeError too, as that is how `list` and progress bars learn that there is no length."""


class Chain:
    """A step never changes a chain: it makes a longer one."""

    transforms: tuple[Transform, ...] = ()
    # Whether batches say where their documents end.
    boundaries = False

    def __init__(self, opened: Opened, allow_pickle: bool = False) -> None:
        self.opened = opened
        self.allow_pickle = allow_pickle
        # The engine makes this view from these steps: see internal/transform/recipe.
        self._recipe: Recipe = ()
        # The same with its last filters in the stream. While `_scan` is set, that is all that the engine has made.
        self._in_stream: Recipe = ()
        self._scan: Callable[[], Chain] | None = None
        self._described = self._sides(), opened.info
        self.turns = Turns()
        self._readers: dict[Output, SegmentReader] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A view is made by copying, so this also gives it readers of its own."""
        return {**self.__dict__, "_readers": {}, "turns": Turns()}

    def derive(self: C, step: dict[str, Any]) -> C:
        """Returns a view with one more step, which the engine checks at once."""
        is_countless = bool(self._in_stream) and step["kind"] in _COUNTLESS
        if is_countless and self._scan is not None:
            return self.unscanned(step, partial(self._with_step, step))
        view = self._with_step(step)
        view._in_stream = (*self._in_stream, step) if is_countless else ()
        return view

    def _with_step(self: C, step: dict[str, Any]) -> C:
        view = copy.copy(self)
        view._set_recipe((*self.recipe, step))
        return view

    def _set_recipe(self, recipe: Recipe) -> None:
        self._recipe, self._in_stream, self._scan = recipe, (), None
        self._describe()

    def unscanned(self: C, step: dict[str, Any], scan: Callable[[], "Chain"]) -> C:
        """A view whose filters run in the stream, until something asks for counts. Then it is what `scan` makes."""
        view = copy.copy(self)
        view._set_recipe((*self.recipe_for_stream, step))
        view._in_stream, view._scan = view._recipe, scan
        return view

    def count(self) -> None:
        if self._scan is not None:
            scanned = self._scan()
            self._recipe, self._described, self._scan = scanned.recipe, scanned._described, None
            if [step["kind"] for step in self._recipe] != [step["kind"] for step in self._in_stream]:
                self._in_stream = ()  # DuckDB has had to take over

    @property
    def recipe(self) -> Recipe:
        self.count()
        return self._recipe

    @property
    def recipe_for_stream(self) -> Recipe:
        return self._in_stream or self.recipe

    @property
    def works(self) -> Mapping[str, Any]:
        """What Python does for the engine's lanes, by the name that the recipe has for it."""
        return {}

    @property
    def batched(self) -> bool:
        """Whether each of the engine's items is a whole batch."""
        return False

    @property
    def sources(self) -> tuple["Chain", ...]:
        """Those of a mix, or this alone."""
        return (self,)

    def for_each(self, change: Callable[["Chain"], "Chain"]) -> "Chain":
        """Changes each of the sources."""
        return change(self)

    def for_each_with_maps(self, change: Callable[["Chain"], "Chain"]) -> "Chain":
        """Does so after it has given them the maps of their mix."""
        return change(self)

    @property
    def outline(self) -> dict[str, Any]:
        """`info`, but for its counts, which may be those from before a filter."""
        return self.info if self._scan is None else self._described[1]

    def on(self, sources: Mapping[Opened, Opened]) -> "Chain":
        """The same steps, on the source that takes the place of its own."""
        if self.opened not in sources:
            return self
        if any(step["kind"] == "keep" for step in self._recipe):
            raise Error(f"a filter that needs DuckDB cannot follow {self.label} as it changes: make the view anew")
        view = copy.copy(self)
        view.opened, view._scan = sources[self.opened], None
        view._describe()
        view._scan = self._scan and partial(_scanned_on, self._scan, sources)
        return view

    @property
    def info(self) -> dict[str, Any]:
        self.count()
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
        return str(self.outline["label"])

    @property
    def counted(self) -> bool:
        return bool(self.outline["samples"] >= 0)

    @property
    def ranged(self) -> bool:
        """Whether a sample can be read without its neighbours."""
        return bool(self.outline["kind"] == "indexed")

    @property
    def drawn(self) -> bool:
        """Whether each epoch has samples of its own."""
        return bool(self.outline.get("drawn"))

    @property
    def schema(self) -> pa.Schema:
        """That of the engine's batches, before any `map`."""
        schema = read_schema(self.outline["schemas"]["schema"])
        return pa.schema([field for field in schema if field.name != "__key__" or self.outline["show_key"]])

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

    def stream(self, arguments: dict[str, Any], output: Reading) -> Stream:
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


def _scanned_on(scan: Callable[[], Chain], sources: Mapping[Opened, Opened]) -> Chain:
    return scan().on(sources)

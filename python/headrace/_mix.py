"""`headrace.mix`."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NoReturn

import numpy as np
import pyarrow as pa

from ._arguments import count
from ._batches import Reading
from ._chain import Chain
from ._columns import number_type
from ._dataset import Dataset
from ._engine import ArgumentError, Channel, Engine, Error
from ._mapping.rows import PART, Rows
from ._mapping.steps import ByPart
from ._opened import Opened
from ._stages.serving import with_takers
from ._stream import Amended, Delivery, Stream

Weights = Iterable[float]
_ENDS = ("first_exhausted", "all_exhausted")


def mix(
    datasets: Iterable[Dataset],
    weights: Weights | Mapping[int, Weights] | None = None,
    *,
    epoch: Literal["first_exhausted", "all_exhausted"] | int = "first_exhausted",
) -> Dataset:
    """Reads datasets of any formats and stores as one, each at its share of every batch.

    Each dataset is an endless stream, which goes on from one epoch of the mix to the next. A state also loads into a
    mix with other weights, or with more or fewer datasets.

    Args:
        datasets: Their columns must agree: see `rename`.
        weights: One for each dataset, or a dict from the step at which they start to such weights. By default, the
            datasets' lengths.
        epoch: An epoch ends when the first, or the last, dataset has given as many samples as it has, or after this
            many samples.
    """
    parts = None if isinstance(datasets, Dataset) else tuple(datasets)
    if not parts or not all(isinstance(part, Dataset) for part in parts):
        raise ArgumentError("mix takes a list of what headrace.open returned, with at least one")
    if any(isinstance(part._chain, Mix) for part in parts):
        raise ArgumentError("a mix cannot be part of a mix: list its datasets, with their weights multiplied")
    if isinstance(epoch, str) and epoch not in _ENDS:
        raise ArgumentError(f'epoch is "first_exhausted", "all_exhausted" or a number of samples, not {epoch!r}')
    changes = weights if isinstance(weights, Mapping) else {} if weights is None else {0: weights}
    steps = sorted((count("a step of weights", step, least=0), _numbers(each)) for step, each in changes.items())
    settings = {
        "schedule": [{"step": step, "weights": each} for step, each in steps],
        "samples": 0 if isinstance(epoch, str) else count("epoch", epoch),
        "all": epoch == "all_exhausted",
    }
    return Dataset(Mix(tuple(part._chain for part in parts), settings))


def _numbers(weights: Weights) -> list[float]:
    try:
        numbers = [float(weight) for weight in weights]
    except (TypeError, ValueError):
        raise ArgumentError(f"the weights must be a list of numbers, not {weights!r}") from None
    if not all(map(math.isfinite, numbers)):
        raise ArgumentError(f"the weights are {numbers}: each must be zero or more and finite")
    return numbers


@dataclass(frozen=True)
class _Only:
    """Leaves a part's own columns, under their own names."""

    # Each one's name in the mix.
    names: dict[str, str]
    # Where other parts leave gaps in a column of numbers, it arrives as a list.
    dtypes: dict[str, "np.dtype[Any]"]
    batched = False

    def __call__(self, rows: Rows) -> Rows:
        columns = {own: rows.columns[name] for own, name in self.names.items() if name in rows.columns}
        return replace(rows, columns=columns, dtypes=self.dtypes)


def _only(part: Chain, aliases: dict[str, str], common: pa.Schema) -> _Only:
    names = {name: aliases.get(name, name) for name in part.schema.names}
    dtypes = {own: number_type(common.field(name).type) for own, name in names.items()}
    return _Only(names, {own: dtype for own, dtype in dtypes.items() if dtype is not None})


def _hide_part(delivery: Delivery) -> None:
    if delivery.rows:
        delivery.batch.pop(PART, None)


class _Sources(Opened):
    """One engine opens all the sources again, so that one memory cap covers them."""

    def __init__(self, parts: tuple[Chain, ...]) -> None:
        self._sources = list({id(part.opened): part for part in parts}.values())
        self._identities = [part.opened.engine().call("identity") for part in self._sources]
        super().__init__({}, folder=parts[0].opened._folder)

    def number(self, part: Chain) -> int:
        return [source.opened for source in self._sources].index(part.opened)

    def _open(self, engine: Engine) -> None:
        for number, (part, identity) in enumerate(zip(self._sources, self._identities, strict=True)):
            part.opened.open_in(engine, number)
            if engine.call("identity", source=number) != identity:
                raise Error(f"{part.label} has changed since it was opened: open it again")

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_running": None}


class Mix(Chain):
    def __init__(self, parts: tuple[Chain, ...], settings: dict[str, Any]) -> None:
        self._sources = _Sources(parts)
        self._parts = parts
        super().__init__(self._sources, all(part.allow_pickle for part in parts))
        self._settings = settings
        self._describe()
        for part in parts:
            part.opened.rest()  # or each would keep a process, outside the memory cap
        if any(part.transforms for part in parts):
            aliased = zip(parts, self.info["aliases"], strict=True)
            own = [(_only(part, aliases, self.schema), *part.transforms) for part, aliases in aliased]
            self.transforms = (ByPart(tuple(own)),)

    def _describe(self) -> None:
        parts = self._parts
        info = {
            **self.call("describe_mix"),
            "label": f"the mix of {', '.join(part.label for part in parts[:3])}{', ...' * (len(parts) > 3)}",
            "format": "mix",
            "kind": "indexed" if all(part.ranged for part in parts) else "coarse",
        }
        self._described = self._sides(), info

    def on(self, sources: Mapping[Opened, Opened]) -> "Mix":
        view = copy.copy(self)
        view._parts = tuple(part.on(sources) for part in self._parts)
        view._sources = view.opened = _Sources(view._parts)
        view._describe()
        for part in view._parts:
            part.opened.rest()
        return view

    def _sides(self) -> tuple[int, ...]:
        return tuple(part.opened.sides for part in self._parts)

    def follow_state(self) -> None:
        for part in self._parts:
            resumed = self.opened.engine().call("resumed_sides", source=self._sources.number(part))
            part.opened.sides = part.opened.sides or resumed

    def _named(self) -> dict[str, Any]:
        parts = [
            {"source": self._sources.number(part), "recipe": part.recipe, "sides": part.opened.sides}
            for part in self._parts
        ]
        mapped = [number for number, part in enumerate(self._parts) if part.transforms]
        # Python needs each sample's part to choose its map, to know if it may be skipped, and to read its blobs.
        show_part = bool(self.transforms) or any(step["kind"] == "pointers" for p in self._parts for step in p.recipe)
        return {"parts": parts, "mapped": mapped, "show_part": show_part, **self._settings}

    def skips_errors(self) -> tuple[bool, ...]:
        return tuple(part.skips_errors()[0] for part in self._parts)

    def stream(self, arguments: dict[str, Any], output: Reading) -> Stream:
        stream = super().stream(with_takers(self.works, arguments), output)
        shows_part = arguments["loader"].get("with_ids") or self.transforms or output in ("arrow", "lent")
        return stream if shows_part else Amended(stream, _hide_part)

    def blob_sources(self) -> tuple[Opened, ...]:
        return tuple(part.opened for part in self._parts)

    def request(self, call: str, **arguments: Any) -> Channel:
        return self.opened.engine().request(call, mix=self._named(), **arguments)

    def call(self, call: str, **arguments: Any) -> Any:
        return self.opened.engine().call(call, mix=self._named(), **arguments)

    @property
    def works(self) -> Mapping[str, Any]:
        return {name: work for part in self._parts for name, work in part.works.items()}

    @property
    def batched(self) -> bool:
        return any(part.batched for part in self._parts)

    @property
    def sources(self) -> tuple[Chain, ...]:
        return self._parts

    def for_each_with_maps(self, change: Callable[[Chain], Chain]) -> "Mix":
        maps = [transform for transform in self.transforms if not isinstance(transform, ByPart)]
        schedule = self._settings["schedule"] or [{"step": 0, "weights": [part.length() for part in self._parts]}]
        parts = tuple(change(part.with_transforms(*part.transforms, *maps)) for part in self._parts)
        return Mix(parts, {**self._settings, "schedule": schedule})

    def for_each(self, change: Callable[[Chain], Chain]) -> "Mix":
        view = copy.copy(self)
        view._parts = tuple(map(change, self._parts))
        view._describe()
        for part in view._parts:
            part.opened.rest()
        return view

    def derive(self, step: dict[str, Any]) -> "Mix":
        if step["kind"] not in ("decode", "rename", "pointers", "files", "tokenizer"):
            self._refuse()
        return self.for_each(lambda part: part.derive(step))

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise ArgumentError(
            "a mix is only read in batches, as its order is made while it runs: "
            "make lookups, windows and selections on its datasets, before mixing them"
        )

    read = view_length = unscanned = _refuse

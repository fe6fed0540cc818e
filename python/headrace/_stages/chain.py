"""A view whose samples the engine's lanes make as they read."""

import copy
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import pyarrow as pa

from .._batches import Reading
from .._chain import Chain, NoLengthError
from .._engine import ArgumentError
from .._mapping.native import only_decodes
from .._mapping.steps import ByPart, Function, Rename, Transform
from .._opened import Opened
from .._stream import Stream
from .._tokenize import Tokenize
from .._transforms import plan_for
from .batches import Budget, PadToLongest
from .serving import with_takers
from .steps import Keep, Multiply, Unpack
from .work import Work

# The engine's steps that can follow a stage, and those that choose stored samples and so can go before it.
_AFTER, _BEFORE = ("rename", "decode", "tokenizer"), ("filter", "split", "join")


@dataclass(frozen=True)
class Stage:
    """What each lane does with the samples of `base`."""

    base: Chain
    steps: tuple[Transform, ...] = ()
    windows: dict[str, Any] | None = None
    batches: dict[str, Any] | None = None
    budget: Budget | None = None
    buckets: str | None = None
    with_ids: bool = False

    @property
    def makes(self) -> bool:
        return not all(isinstance(step, Keep) for step in self.steps)

    @property
    def measured(self) -> list[str]:
        return [name for name in (self.budget and self.budget.by, self.buckets) if name]

    @property
    def lone_tokenizer(self) -> Tokenize | None:
        """One that is all that Python does for windows."""
        step = self.steps[0] if self.windows and len(self.steps) == 1 else None
        return step if isinstance(step, Tokenize) else None

    def reads(self) -> list[str] | None:
        """The only columns that Python needs, where that is known."""
        if not self.steps:
            return self.measured
        if self.lone_tokenizer is None:
            return None
        return [name for name in self.lone_tokenizer.reads if name in self.base.schema.names]


class Staged(Chain):
    def __init__(self, stage: Stage, later: Iterable[dict[str, Any]]) -> None:
        self.__dict__.update(copy.copy(stage.base).__dict__)
        self.stage, self.later, self._works = stage, tuple(later), {}
        step = {"kind": "stage", "windows": stage.windows, "batches": stage.batches}
        if stage.steps or stage.measured:
            identity = " ".join(_kind(each) for each in stage.steps)
            self._works = {(name := uuid.uuid4().hex): self._work()}
            tokenizer = stage.lone_tokenizer
            needs = {
                "reads": stage.reads(),
                "anonymous": any(isinstance(each, Multiply) and each.batched for each in stage.steps),
                "undecoded": tokenizer.column if tokenizer and tokenizer.is_of_text else "",
            }
            step["functions"] = {"name": name, "identity": identity, "makes": stage.makes, **needs}
        if stage.makes and not stage.windows:
            self.transforms = (Unpack(stage.steps),)
        self._set_recipe((*stage.base.recipe_for_stream, step, *self.later))

    def _work(self) -> Work:
        stage = self.stage
        plan = replace(plan_for(stage.base, {"with_ids": stage.with_ids}, "numpy"), transforms=stage.steps)
        tokens = (stage.windows["column"] or "") if stage.windows else None
        return Work(plan, self.allow_pickle, self.blob_sources(), stage.makes, tokens, stage.budget, stage.buckets)

    def showing_ids(self, has_documents: bool) -> "Staged":
        if has_documents and self.stage.windows:
            return self.remade(windows={**self.stage.windows, "documents": True}, with_ids=True)
        view = copy.copy(self)  # nothing changes for the engine, so it is not asked
        view.stage = replace(self.stage, with_ids=True)
        view._works = {name: view._work() for name in self._works}
        return view

    @property
    def works(self) -> Mapping[str, Work]:
        return self._works

    @property
    def batched(self) -> bool:
        return self.stage.batches is not None

    def derive(self, step: dict[str, Any]) -> "Staged":
        kind = step["kind"]
        if kind in _AFTER:
            view = super().derive(step)
            view.later = (*self.later, step)
            return view
        if kind in _BEFORE:
            return self.on_base(lambda base: base.derive(step), kind)
        self._refuse({"pointers": "decode", "files": "decode"}.get(kind, kind))

    def remade(self, **changes: Any) -> "Staged":
        """The same view, with these changes to its stage."""
        view = Staged(replace(self.stage, **changes), self.later)
        view.boundaries = self.boundaries
        return view.with_transforms(*self.transforms)

    def on(self, sources: Mapping[Opened, Opened]) -> "Staged":
        return self.remade(base=self.stage.base.on(sources))

    def on_base(self, change: Callable[[Chain], Chain], name: str) -> "Staged":
        """Takes a step that chooses among the stored samples."""
        if self.stage.windows or any(step["kind"] == "rename" for step in self.later):
            self._refuse(name)
        return self.remade(base=change(self.stage.base))

    def _refuse(self, name: str = "that step") -> NoReturn:
        raise ArgumentError(
            f"this view of {self.label} makes its samples as it is read, and {name} needs the stored ones: "
            "take it before filter(function), flat_map and windows"
        )

    def view_length(self) -> int:
        self._refuse()

    def length(self) -> int:
        raise NoLengthError(
            f"this view of {self.label} makes its samples as it is read, so it has no length and no lookups. "
            "A Loader has a length with steps="
        )

    def stream(self, arguments: dict[str, Any], output: Reading) -> Stream:
        return super().stream(with_takers(self.works, arguments), output)


def _kind(step: Transform) -> str:
    """A state names no function's code, so that it goes on after a fault in one was mended."""
    return {Keep: "filter", Multiply: "flat_map"}.get(type(step), "map")


def _restaged(chain: Chain, name: str, *added: Transform, **settings: Any) -> Chain:
    """Moves the chain's maps, and these steps, into its stage."""

    def change(part: Chain) -> Chain:
        stage, later = (part.stage, part.later) if isinstance(part, Staged) else (Stage(part.with_transforms()), ())
        if stage.windows:
            raise ArgumentError(f"{name} cannot follow windows that are made in the stream: call it before windows")
        steps = (*(step for step in part.transforms if not isinstance(step, Unpack)), *added)
        stage = replace(stage, **settings)
        if stage.batches and not stage.steps and _can_wait(part, stage.measured):
            return Staged(stage, later).with_transforms(*steps)
        if steps or stage.windows or not set(stage.measured) <= set(stage.base.schema.names):
            # Python now needs the columns as the later steps of the engine left them.
            if any(step["kind"] == "decode" for step in later):
                raise ArgumentError(f"decode cannot come between filter(function) and {name}: call decode first")
            steps = (*(Rename(step["names"]) for step in later if step["kind"] == "rename"), *steps)
            later = tuple(step for step in later if step["kind"] != "rename")
        return Staged(replace(stage, steps=(*stage.steps, *steps)), later)

    return chain.for_each_with_maps(change)


def _can_wait(chain: Chain, measured: list[str]) -> bool:
    """Media is decoded after batches are made of stored values, so that pools hold files and not tensors."""
    if not only_decodes(chain.transforms):
        return False
    renamed = {name for each in chain.transforms if isinstance(each, Rename) for name in each.names}
    fields = [field for field in chain.schema if field.name in measured and field.name not in renamed]
    is_plain = pa.types.is_primitive, pa.types.is_string, pa.types.is_large_string
    return sum(any(test(field.type) for test in is_plain) for field in fields) == len(set(measured))


def with_step(chain: Chain, kind: type[Keep] | type[Multiply], function: Any, batched: bool) -> Chain:
    name = "filter" if kind is Keep else "flat_map"
    if not callable(function):
        raise ArgumentError(f"{name} takes a function, not {type(function).__name__}")
    return _restaged(chain, name, kind(Function(function), bool(batched)))


def streamed_windows(chain: Chain, settings: dict[str, Any]) -> Chain:
    return _restaged(chain, "windows", windows=settings)


def showing_ids(chain: Chain) -> Chain:
    """Has a stage's functions see the ids, and its windows name their documents."""
    has_documents = all(isinstance(part, Staged) and part.stage.windows for part in chain.sources)

    def change(part: Chain) -> Chain:
        return part.showing_ids(has_documents) if isinstance(part, Staged) else part

    return chain.for_each(change) if any(isinstance(part, Staged) for part in chain.sources) else chain


def in_batches(chain: Chain, size: int | Budget, buckets: str | None, drop_last: bool, pads: bool) -> Chain:
    """Makes each item a whole batch."""
    if buckets is not None and not isinstance(buckets, str):
        raise ArgumentError(f"buckets names a column, and is not {buckets!r}")
    budget = size if isinstance(size, Budget) else None
    batches = {"budget": budget.size} if budget else {"rows": size, "whole": drop_last}
    settings = {**batches, "columns": [budget.by if budget else "", buckets or ""]}
    view = _restaged(chain, "Budget" if budget else "buckets", batches=settings, budget=budget, buckets=buckets)
    if not (budget and pads) or _can_wait(view, [budget.by]):
        return view
    return view.with_transforms(*view.transforms, PadToLongest(budget.by))


def only_unpacks(transforms: Iterable[Transform]) -> bool:
    """Whether workers would only copy the samples about."""
    return all(
        only_unpacks(step for part in each.parts for step in part[1:])
        if isinstance(each, ByPart)
        else isinstance(each, Unpack | PadToLongest)
        for each in transforms
    )

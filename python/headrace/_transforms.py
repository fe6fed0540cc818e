"""Python's own changes to each sample."""

import contextlib
import itertools
import math
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from ._batches import Output, pointer_columns
from ._chain import Chain
from ._engine import ArgumentError, Error, TransformError
from ._mapping.ahead import FetchedAhead
from ._mapping.arrow import schema_of
from ._mapping.forms import Forms, Run, Sample
from ._mapping.native import has_known_shapes, natives, pad
from ._mapping.plan import Plan
from ._mapping.rows import DOCUMENTS, ID, KEY, PAD, PART, SOURCE, Rows
from ._mapping.seeds import own_generators
from ._mapping.steps import EachSample, Function, Rename, WholeBatch, apply
from ._mapping.stream import Finisher, MappedStream, run_here
from ._sampler import engine_batches
from ._stream import Stream

LEAST_ENGINE_MEMORY = 64 << 20
_PROBED_AT_ONCE = 4
_MOST_PROBED, _STAGED_PROBES = 1000, 32
_SAMPLE_MEMORY = 128 << 20
_AHEAD_MEMORY = 256 << 20
_FORMS: "weakref.WeakKeyDictionary[Chain, Forms]" = weakref.WeakKeyDictionary()


def mapped(chain: Chain, function: Callable[[dict[str, Any]], Any], batched: bool) -> Chain:
    if not callable(function):
        raise ArgumentError(f"map takes a function, not {type(function).__name__}")
    before, added = chain.transforms, Function(function)
    if batched:
        return chain.with_transforms(*before, WholeBatch(added))
    if before and isinstance(before[-1], EachSample):
        return chain.with_transforms(*before[:-1], EachSample((*before[-1].functions, added)))
    return chain.with_transforms(*before, EachSample((added,)))


def after_map(chain: Chain, name: str, rename: dict[str, str] | None = None) -> Chain:
    """Stands in for a step of the engine's that is asked for after a map."""
    if rename is None:
        raise ArgumentError(f"{name} runs in the engine, before any Python function: call {name} first, then map")
    return chain.with_transforms(*chain.transforms, Rename(dict(rename)))


def batch_schema(chain: Chain) -> pa.Schema:
    """After `map`, it is that of the first few samples, which are read for it."""
    if not chain.transforms:
        return chain.schema
    plan = plan_for(chain, {"with_ids": True}, "numpy")
    rows = _settled(chain, plan, _first_rows(chain, plan), partial(run_here, plan))
    return schema_of(rows.batch({KEY} & set(plan.stored.names)), plan.stored)


def _first_rows(chain: Chain, plan: Plan, faults: tuple[str, ...] = ()) -> Rows:
    """The first samples in stored order that the transforms accept."""
    options = {"batch_size": _PROBED_AT_ONCE, "accumulate": 1, "world_size": 1, "with_draws": True}
    with contextlib.closing(untransformed(chain, {"loader": options}, plan)) as stream, own_generators():
        for _ in range(_MOST_PROBED // _PROBED_AT_ONCE):
            if not (delivery := stream.next()).rows:
                break
            if len(rows := apply(plan.transforms, plan.begin(delivery.batch, delivery.rows))):
                return rows
            faults += rows.faults
    if not faults:
        raise TransformError(f"{chain.label} has no samples, so what map makes of them is not known")
    raise TransformError(f"map accepts none of the first samples of {chain.label}: {faults[0]}")


def forms_of(chain: Chain, plan: Plan) -> Forms | None:
    """What knows the dataset's ragged columns, unless each batch tells its own."""
    if chain.batched or has_known_shapes(plan.transforms):
        return None
    return _FORMS.setdefault(chain, Forms(batched=plan.head_length < len(plan.transforms)))


def _settled(chain: Chain, plan: Plan, rows: Rows, run: Run) -> Rows:
    """Marks the columns that are ragged in the dataset, whatever these rows have, and pads sounds."""
    if (forms := forms_of(chain, plan)) is not None:
        rows = replace(rows, ragged=forms.ragged(rows, _sample(chain, plan, len(rows)), run))
    return pad(plan.transforms, rows)


def _sample(chain: Chain, plan: Plan, size: int) -> Sample:
    """The same samples for every seed and rank. A bad one is left for the pass to report."""
    size = min(max(size, _PROBED_AT_ONCE), 32)
    options: dict[str, Any] = {"batch_size": size, "accumulate": 1, "world_size": 1, "with_draws": True}
    if chain.ranged:
        options |= {"order": {"shuffle": True}, "memory": _SAMPLE_MEMORY}
    with contextlib.suppress(Error), contextlib.closing(untransformed(chain, {"loader": options}, plan)) as stream:
        # Each sample of a stage may cost the trainer many calls of its functions.
        for _ in range(_STAGED_PROBES // size) if chain.works else itertools.count():
            if not (delivery := stream.next()).rows:
                return
            yield plan.begin(delivery.batch, delivery.rows)


def plan_for(chain: Chain, options: dict[str, Any], output: Output, collate_fn: Function | None = None) -> Plan:
    stored, with_ids = chain.schema, options.get("with_ids")
    shown = (*(name for name in (KEY, ID, SOURCE, PART) if with_ids or name in stored.names), DOCUMENTS, PAD)
    is_asked = options.get("pad") or any(chain.skips_errors())
    return Plan(chain.transforms, collate_fn, output, stored, shown, chain.skips_errors(), keeps_mask=not is_asked)


def untransformed(chain: Chain, arguments: dict[str, Any], plan: Plan, may_lend: bool = False) -> Stream:
    """The engine's batches with their ids, for errors to name, unless these would hide stored columns.

    Those with lazy files are never lent, as the files are opened here.
    """
    options = arguments["loader"]
    with_ids = options.get("with_ids") or not {ID, SOURCE} & set(plan.stored.names)
    options = {**options, "with_ids": with_ids}
    if not any(native.is_lazy for native in natives(plan.transforms)):
        lends = may_lend and not pointer_columns(plan.stored)
        return engine_batches(chain, {**arguments, "loader": options}, "lent" if lends else "numpy")
    room = _AHEAD_MEMORY
    if memory := options.get("memory"):
        options["memory"] = max(LEAST_ENGINE_MEMORY, memory // 2)
        room = memory - options["memory"]
    return FetchedAhead(engine_batches(chain, {**arguments, "loader": options}, "numpy"), plan, room)


def once_through(chain: Chain, options: dict[str, Any], output: Output) -> Iterator[tuple[Any, int]]:
    """One rank's batches in stored order, and how many rows of each count: a mix fills up its last."""
    left = chain.info["samples"] if chain.info["samples"] >= 0 else math.inf
    arguments = {"loader": {"accumulate": 1, "world_size": 1, **options}}
    with contextlib.closing(transformed(chain, arguments, output, by_row=output == "numpy")) as stream:
        while (delivery := stream.next()).rows:
            yield delivery.batch, int(min(left, delivery.rows))
            left -= delivery.rows


def finisher(chain: Chain, plan: Plan, by_row: bool = False) -> Finisher:
    def find_spare(faults: tuple[str, ...]) -> Rows:
        spare = _first_rows(chain, plan, faults).take([0])
        return replace(spare, marks={**spare.marks, PAD: [True]})

    return Finisher(plan, find_spare, None if by_row or plan.collate_fn else partial(_settled, chain, plan))


def take(chain: Chain, ids: list[int], epoch: int = 0, by_row: bool = False) -> dict[str, Any]:
    """The samples at these positions as NumPy columns, whose forms do not matter to a caller that goes `by_row`."""
    batch = dict(chain.read(ids, epoch=epoch))
    if not chain.transforms:
        return batch
    if not ids:
        return {name: [] for name in batch_schema(chain).names}
    plan = replace(plan_for(chain, {}, "numpy"), skip_errors=(False,))
    plan = replace(plan, shown=(*plan.shown, KEY))
    rows = apply(plan.transforms, plan.begin({ID: ids, **batch}, len(ids)))
    if not by_row:
        rows = _settled(chain, plan, rows, partial(run_here, plan))
    return dict(plan.deliver(rows, len(ids)))


def transformed(
    chain: Chain, arguments: dict[str, Any], output: Output, collate_fn: Function | None = None, by_row: bool = False
) -> Stream:
    """Batches as the user sees them."""
    if not chain.transforms and collate_fn is None:
        return engine_batches(chain, arguments, output)
    plan = plan_for(chain, arguments["loader"], output, collate_fn)
    return MappedStream(untransformed(chain, arguments, plan), plan, finisher(chain, plan, by_row))

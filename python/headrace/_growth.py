"""Opens a dataset's sources again: as a state saw them, as another rank sees them, or as they are now."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ._chain import Chain
from ._engine import ArgumentError, Error
from ._opened import Opened
from ._ranks import Ranks, torch_distributed

_VERSIONED = re.compile(r"[a-z]+-v(.+)-[0-9a-f]{32}")
_VERSION_IN_LABEL = re.compile(r"(/metadata/[^/]+)? \(version [^ ]+\)$")
# These steps hold positions, which mean other samples in other data.
_BY_POSITION = ("select", "keep", "by_class", "by_weight")
# How often this process has met the other ranks under each name.
_meetings: Counter[str] = Counter()
# What this process last read as rank 0, for ranks that it plays too.
_of_first_rank: dict[str, list[str]] = {}


def _sightings(state: Any, in_mixes_too: bool, is_hidden: bool = False) -> Iterator[tuple[str, int]]:
    """The identity and the number of shards of each source in a state, which may be gathered.

    The latter is 0 in a mix, where a folder that has grown begins again.
    """
    if isinstance(state, dict) and isinstance(state.get("dataset"), str):
        yield state["dataset"].partition("+")[0], 0 if is_hidden else state.get("shards", 0)
    elif isinstance(state, dict):
        yield from _sightings(list(state.values()), in_mixes_too, is_hidden or ("parts" in state and not in_mixes_too))
    elif isinstance(state, list):
        for inner in state:
            yield from _sightings(inner, in_mixes_too, is_hidden)


def as_saved(chain: Chain, state: Any, in_mixes_too: bool = False) -> Chain:
    """The same views of the table's version, or of the folder's first shards, that a state was saved on.

    A source that the state does not know in any such form stays as it is, for the engine to judge.
    """
    saved, sources = dict(_sightings(state, in_mixes_too)), set(chain.blob_sources())
    absent = {identity: shards for identity, shards in saved.items() if all(s.identity != identity for s in sources)}

    def earlier(source: Opened) -> Opened:
        for identity, shards in absent.items() if source.identity not in saved else ():
            version = found[1] if (found := _VERSIONED.fullmatch(identity)) else ""
            if version:
                is_possible = identity.startswith(f"{source.info['format']}-v") and source.may_move
            else:
                is_possible = bool(shards) and shards != source.info["shards"] and not source.info["version"]
            try:
                if is_possible and (other := source.again(version, 0 if version else shards)).identity == identity:
                    return other
            except Error as cause:
                if version and len(sources) == len(saved) == 1:
                    raise Error(f"the state was saved on version {version} of a table: {cause}") from None
        return source

    changed = {source: other for source in sources if (other := earlier(source)) is not source}
    # With an obstacle, the program's test set, which is of the present data, would overlap the state's training set.
    return chain.on(changed) if changed and not obstacle(chain) else chain


def sightings_of(chain: Chain) -> list[dict[str, Any]]:
    return [{"dataset": source.identity, "shards": source.info["shards"]} for source in chain.blob_sources()]


def as_seen(chain: Chain, sightings: list[dict[str, Any]]) -> Chain | None:
    """The same views of just the data that `sightings_of` named, if that can be had."""
    found = as_saved(chain, sightings)
    return found if {each["dataset"] for each in sightings} <= set(identities(found)) else None


def latest(chain: Chain) -> Chain:
    """The same views of the sources as they are now, or the chain itself if nothing has changed."""
    opened = {source: source.again() for source in set(chain.blob_sources())}
    changed = {source: other for source, other in opened.items() if other.identity != source.identity}
    return chain.on(changed) if changed else chain


def identities(chain: Chain) -> list[str]:
    return [source.identity for source in chain.blob_sources()]


def obstacle(chain: Chain) -> str:
    """Why these views cannot follow their data as it grows, or nothing."""
    for part in chain.sources:
        for step in part.recipe_for_stream:
            is_exact = step.get("stratify") or isinstance(step.get("test_size"), int)
            if step["kind"] == "split" and (is_exact or (step.get("version") or part.opened.sides) == 1):
                return (
                    "new data would move held-out samples across this split: split by a share, without stratify= or "
                    "version=1, or save the test set's keys and join them"
                )
            if step["kind"] in _BY_POSITION or "__id__" in str([step.get(key) for key in ("group", "on", "sql")]):
                return "this view goes by positions, as select, __id__ and a filter that needs DuckDB do: make it anew"
    return ""


def _occasion(chain: Chain, *more: object) -> str:
    """A name on which ranks agree, whichever version each has opened."""
    places = [_VERSION_IN_LABEL.sub("", source.info["label"]) for source in chain.blob_sources()]
    choices = [source.choices for source in chain.blob_sources()]
    return hashlib.sha256(json.dumps([places, choices, *more]).encode()).hexdigest()[:16]


def is_like_first_rank(chain: Chain, ranks: Ranks) -> bool:
    """Whether a rank without a process group is sure to read the versions of tables that rank 0 does."""
    if ranks.world_size == 1 or not any(s.may_move and not s.is_from_driver for s in chain.blob_sources()):
        return True
    if ranks.rank == 0:
        _of_first_rank[_occasion(chain)] = identities(chain)
    return _of_first_rank.get(_occasion(chain)) == identities(chain)


def refuse_own_versions(chain: Chain, ranks: Ranks) -> None:
    if not is_like_first_rank(chain, ranks):
        table = next(source for source in chain.blob_sources() if source.may_move).info
        version = table["version"] if table["version"].isdecimal() else repr(table["version"])
        raise ArgumentError(
            f"rank {ranks.rank} has opened {table['label']}, and without torch.distributed it cannot tell whether "
            f"rank 0 has that version too: open it with version={version} on every rank, "
            "or initialise the process group before the first batch"
        )


def agreed(own: Chain, ranks: Ranks, refreshed_in: int | None = None) -> Chain:
    """What the first rank to get here has opened, as data may be written while the ranks open it. None waits."""
    distributed, is_refresh = torch_distributed(), refreshed_in is not None
    if ranks.world_size == 1:
        return own
    if distributed is None:
        raise ArgumentError(
            "without torch.distributed, ranks cannot agree on what is new: open the same version or list of files "
            "on each, make a new Loader, and call set_epoch"
        )
    # Where only some ranks divide a folder, the others may have other files under its name.
    is_for_all = ranks.world_size == distributed.get_world_size()
    if not (is_refresh or is_for_all or any(source.may_move for source in own.blob_sources())):
        return own
    name = _occasion(own, ranks.world_size, refreshed_in, os.environ.get("TORCHELASTIC_RESTART_COUNT"))
    _meetings[name] += 1
    store = distributed.distributed_c10d._get_default_store()
    first = store.compare_set(f"headrace/data/{name}/{_meetings[name]}", "", json.dumps(sightings_of(own)))
    if (common := as_seen(own, json.loads(first))) is None:
        raise disagreement(own)
    return common


def disagreement(chain: Chain) -> Error:
    return Error(
        f"the ranks see different data in {chain.label}, as happens while it is written: wait until its writer is "
        "done, give a table's version=, or publish a folder's index"
    )

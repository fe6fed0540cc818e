"""One state for all ranks, for checkpoints that only one of them writes."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._engine import ArgumentError, Error
from .._loader import Loader
from .._marks import is_uncounted
from .._place import State
from .._ranks import distributed_jax, torch_distributed

_VERSION = 1


def gather_state(loader: Loader) -> State:
    """A state for `restore_state` that serves every rank. All ranks must call this."""
    return gathered(loader, loader.state_dict())


def restore_state(loader: Loader, saved: Mapping[str, Any]) -> None:
    """Loads what `gather_state` returned. A plain `state_dict()` will do too."""
    loader.load_state_dict(own_part(loader, saved))


def gathered(loader: Loader, state: State) -> State:
    """Only in uncounted data does each rank know something of its own, so only then do the ranks talk."""
    states: list[Any] = [state]
    if is_uncounted(state) and loader._options()["world_size"] > 1:
        if distributed := torch_distributed():
            states *= distributed.get_world_size()
            distributed.all_gather_object(states, state)
        elif distributed_jax():
            states = _gather_with_jax(state)
    return {"version": _VERSION, "processes": states}


def _gather_with_jax(state: State) -> list[State]:
    from jax.experimental.multihost_utils import process_allgather

    gather: Any = process_allgather
    text = json.dumps(state).encode()
    longest = int(gather(np.int32(len(text))).max())
    return [json.loads(row.tobytes()) for row in gather(np.frombuffer(text.ljust(longest), np.uint8))]


def own_part(loader: Loader, saved: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(saved, Mapping) or "processes" not in saved:
        return saved
    if saved.get("version") != _VERSION:
        raise Error("the state was saved by a newer Headrace: upgrade to resume from it")
    states: list[State] = saved["processes"]
    if not isinstance(states, list | tuple) or not states:
        raise ArgumentError("this is not a loader's state: pass what gather_state() returned")
    return states[0] if len(states) == 1 else {**states[0], **loader._call("state", state=states)}

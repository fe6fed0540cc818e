"""Tells ranks where the others' lanes stand in uncounted data, with no call that all of them must make."""

import hashlib
import json
import time
from collections import deque
from typing import Any

from ._place import State
from ._ranks import Ranks, torch_distributed

# All ranks together post this often at most, as one process serves the store.
_POSTS_A_SECOND = 2000
# On more ranks only the first collects, or the traffic would grow with their square.
_MOST_COLLECTORS = 64
_ANCHOR_SECONDS = 10


def is_uncounted(state: State) -> bool:
    return any(part["state"].get("samples", 0) < 0 for part in state.get("parts", [{"state": state}]))


class Board:
    """Each rank's recent states, in torch.distributed's store. Any earlier one spares a resume most of its reading."""

    def __init__(self, store: Any, ranks: Ranks, state: State) -> None:
        data = [part["state"]["dataset"] for part in state.get("parts", [{"state": state}])]
        name = hashlib.sha256(json.dumps([data, state["order"], ranks.world_size]).encode()).hexdigest()[:16]
        self._store, self._ranks, self._prefix = store, ranks, f"headrace/{name}/"
        # A rank may be some batches ahead of the one that collects, so two older states stay too.
        self._recent: deque[State] = deque(maxlen=2)
        self._anchors: deque[State] = deque(maxlen=2)
        self._posted = self._anchored = float("-inf")

    @classmethod
    def of(cls, ranks: Ranks, state: State | None) -> "Board | None":
        distributed = torch_distributed()
        if distributed is None or ranks.world_size == 1 or state is None or not is_uncounted(state):
            return None
        return cls(distributed.distributed_c10d._get_default_store(), ranks, state)

    def post(self, state: State) -> None:
        now = time.monotonic()
        if now - self._posted < self._ranks.world_size / _POSTS_A_SECOND:
            return
        if now - self._anchored > _ANCHOR_SECONDS:
            self._anchors.append(state)
            self._anchored = now
        self._recent.append(state)
        self._store.set(f"{self._prefix}{self._ranks.rank}", json.dumps([*self._anchors, *self._recent]))
        self._posted = now

    def collect(self, state: State) -> list[State]:
        """The state, and the latest that each other rank had posted by then."""
        found = [state]
        if self._ranks.rank > 0 and self._ranks.world_size > _MOST_COLLECTORS:
            return found
        for rank in range(self._ranks.world_size):
            if rank != self._ranks.rank and self._store.check([key := f"{self._prefix}{rank}"]):
                earlier = [other for other in json.loads(self._store.get(key)) if _progress(other) <= _progress(state)]
                found += sorted(earlier, key=_progress)[-1:]
        return found


def _progress(state: State) -> tuple[int, int]:
    return state["epoch"], state["taken"]

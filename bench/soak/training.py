"""A trainer that checks every sample, and does all that a long job does to its loader."""

import json
import random
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import headrace as hr

from bench.scale.computed import check_batch

BATCH_SIZE = 64
# The chance that a batch is followed by each of the interruptions.
_INTERRUPTED = 1 / 1500


class Training:
    def __init__(self, dataset: hr.Dataset, memory: int) -> None:
        self._dataset, self._memory = dataset, memory
        self._random = random.Random(0)
        self.loader = self._new_loader()
        self.counts: Counter[str] = Counter()
        # What this epoch has delivered, and how much of it since the last restart.
        self._order: list[list[int]] = []
        self._step = 0

    def _new_loader(self) -> hr.Loader:
        return hr.Loader(
            self._dataset, BATCH_SIZE, True, memory=self._memory, world_size=1, with_ids=True, output="numpy"
        )

    def run(self, deadline: float) -> Iterator[bool]:
        """Yields True after each batch, and False between two passes."""
        while time.monotonic() < deadline:
            if not self._step:
                self.loader.set_epoch(self.counts["epochs"])  # or the loop after a break would be the next epoch
            for batch in self.loader:
                self._take(batch)
                yield True
                if time.monotonic() >= deadline or self._interrupt():
                    break
            else:
                self._end_epoch()
            yield False

    def _take(self, batch: dict[str, Any]) -> None:
        ids = check_batch(batch)
        if self._step == len(self._order):
            self._order.append(ids)
        elif self._order[self._step] != ids:
            raise ValueError(f"step {self._step} of epoch {self.loader.epoch} differs from its first delivery")
        self._step += 1
        self.counts["samples"] += len(ids)

    def _end_epoch(self) -> None:
        if sorted(id_ for ids in self._order for id_ in ids) != list(range(len(self._dataset))):
            raise ValueError(f"epoch {self.loader.epoch - 1} did not have each sample once")
        self._order, self._step = [], 0
        self.counts["epochs"] += 1

    def _interrupt(self) -> bool:
        """Sometimes leaves the pass: to begin it again, or to resume in a new loader from a saved state."""
        chance = self._random.random()
        if chance >= 2 * _INTERRUPTED or self._step * BATCH_SIZE >= len(self._dataset):
            return False
        if chance < _INTERRUPTED:
            self._step = 0
            self.counts["restarts"] += 1
        else:
            saved = json.dumps(self.loader.state_dict())
            self.loader = self._new_loader()
            self.loader.load_state_dict(json.loads(saved))
            self.counts["resumes"] += 1
        return True

"""How finely batches are cut for the workers, and how many are on their way. Neither changes what they hold."""

import math

from .._mapping.plan import Plan
from .._segments import MOST_LENT

# Shorter parts lose a notable share to their start, so only a want of memory makes them as short as the least.
_USUAL_SECONDS, _LEAST_SECONDS = 0.05, 0.005
_PARTS_A_WORKER = 2
# The segments of the batch that a loop holds, and of the one that it has just let go.
_WITH_TRAINER = 2


class Pace:
    def __init__(self, plan: Plan, workers: int, room: int) -> None:
        self._plan = plan
        self._workers = workers
        self._room = room
        self._row_seconds = math.inf
        self._input = self._output = 0.0
        self._rows = 1
        # Batches on their way. Until the size of one is known, that is the only one.
        self.depth = self._fitting = 1
        # Whether memory keeps workers idle.
        self.held_back = False

    def parts(self, rows: int) -> int:
        if not self._plan.head_length or self._workers == 1:
            return 1
        seconds, most = rows * self._row_seconds, _PARTS_A_WORKER * self._workers
        needed = min(math.ceil(most / max(1, self._fitting - 1)), seconds / _LEAST_SECONDS)
        return max(1, int(min(rows, most, max(needed, seconds / _USUAL_SECONDS))))

    def note_input(self, rows: int, size: int) -> None:
        self._rows, self._input = max(rows, self._rows), _estimate(self._input, size)
        self._set_depth()

    def note_result(self, rows: int, size: int, seconds: float) -> None:
        self._row_seconds, self._output = seconds / rows, _estimate(self._output, size)
        self._set_depth()

    def _set_depth(self) -> None:
        fitting = (self._room - _WITH_TRAINER * self._output) // (self._input + self._output + 1)
        self._fitting = max(1, min(int(fitting), MOST_LENT))
        # While one batch waits for the trainer, every worker has a part and a next one.
        at_once = 1 if self._plan.has_tail else self.parts(self._rows)
        wanted = 1 + max(2, math.ceil(_PARTS_A_WORKER * self._workers / at_once))
        if not self._output:  # results may be far larger than what they are made of
            wanted = math.ceil(self._workers / self.parts(self._rows))
        self.depth = min(wanted, self._fitting)
        self.held_back = fitting < wanted and fitting * at_once <= self._workers


def _estimate(before: float, seen: int) -> float:
    """Rises at once, and falls slowly, as a segment stays as large as it has been."""
    return max(seen, (seen + 7 * before) / 8)

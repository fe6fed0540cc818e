"""Memory for large arrays, from batches that the trainer has let go."""

import math
import sys
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

# A loop holds one batch while it asks for the next, and a prefetcher one more.
_KEPT = 3


class Recycler:
    """Fresh pages cost several times the copy that fills them, so an array that nothing refers to is used again."""

    def __init__(self) -> None:
        self._owners: list[NDArray[Any]] = [np.empty(0)]
        self._unreferenced = self._references(0)
        self._lock = threading.Lock()

    def _references(self, i: int) -> int:
        """Every view, tensor and Arrow buffer of an array counts here."""
        return sys.getrefcount(self._owners[i])

    def empty(self, shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
        count = math.prod(shape)
        with self._lock:
            idle = [i for i in range(len(self._owners)) if self._references(i) == self._unreferenced]
            for i in idle:
                if self._owners[i].dtype == dtype and count <= len(self._owners[i]) <= 2 * count:
                    return self._owners[i][:count].reshape(shape)
            self._owners = [owner for i, owner in enumerate(self._owners) if i not in idle][1 - _KEPT :]
            self._owners.append(np.empty(count, dtype))
            return self._owners[-1].reshape(shape)

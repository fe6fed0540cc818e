"""Which epoch's draw the positions of a balanced or weighted view stand for. A DataLoader tells a dataset no epoch."""

from ._engine import Error
from ._wrappers import data_loader_worker

# Lookups of so many times the view's length, and of this many samples, are a training loop's.
_MOST_PASSES, _MOST_LOOKS = 3, 1000
_EPOCHS = 1 << 30


class Turns:
    """Counts what this process has looked up in one view."""

    def __init__(self) -> None:
        self._served = self._looked_up = 0
        self._last: tuple[list[int], int] = ([], 0)

    def of_batch(self, positions: list[int], length: int) -> int:
        """A DataLoader gets the next draw after each epoch's worth of samples.

        Workers are new in each epoch, unless they persist, and so start from the seed that they share in it.
        """
        worker = data_loader_worker()
        first, workers = ((worker.seed - worker.id) % _EPOCHS, worker.num_workers) if worker else (0, 1)
        epoch = first + self._served * workers // length
        self._served += len(positions)
        return int(epoch)

    def of_lookup(self, positions: list[int], length: int) -> int:
        """In a worker, a dataset of the user's own is asking. Elsewhere `ds[i]` must stay one sample."""
        if positions == self._last[0]:  # as in ds[i]["image"], ds[i]["label"]
            return self._last[1]
        if data_loader_worker():
            self._last = positions, self.of_batch(positions, length)
            return self._last[1]
        self._looked_up += len(positions)
        if self._looked_up > max(_MOST_LOOKS, _MOST_PASSES * length):
            raise Error(
                "balance and weight draw new samples for each epoch, and these lookups go over the first draw again "
                "and again: give the view itself to headrace.Loader or to a DataLoader, or give that DataLoader "
                "workers. To keep one draw, use view.select(range(len(view)))"
            )
        self._last = positions, 0
        return 0

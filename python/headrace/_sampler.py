"""Draws from a batch sampler of the user's own. internal/pipeline/sampler reads its batches and keeps the state."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from ._batches import Reading
from ._chain import Chain
from ._engine import ArgumentError, Error
from ._positions import whole_numbers
from ._stream import Delivery, Stream

# The sampler is asked for this many samples at a time: few at first, so that training starts soon.
_FIRST_LOT, _LARGEST_LOT, _GROWTH = 1 << 10, 1 << 17, 4
# Workers and devices read fewer batches ahead than this.
_MOST_AHEAD = 1024

Lot = dict[str, Any]


def engine_batches(chain: Chain, arguments: dict[str, Any], output: Reading) -> Stream:
    """The batches before any `map`: in the engine's order, or those of the `Sampler` in the arguments."""
    return _SampledStream(chain, arguments, output) if "sampler" in arguments else chain.stream(arguments, output)


class Sampler:
    def __init__(self, batches: Iterable[Iterable[int]]) -> None:
        if not isinstance(batches, Iterable) or isinstance(batches, str | bytes):
            raise ArgumentError(f"batch_sampler gives lists of positions, and is not {type(batches).__name__}")
        self._batches = batches
        self._lot_size = _FIRST_LOT
        # A skip goes on with the same draw, as a sampler need not repeat itself: the last lots, and those to come.
        self._recent: deque[Lot] = deque()
        self._coming: Iterator[Lot] | None = None
        self._paused_at: tuple[int, int] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_recent": deque(), "_coming": None, "_paused_at": None}

    def lots(self, first: int, skip: int, endless: bool) -> Iterator[Lot]:
        """Goes through the sampler from an epoch on, but for so many batches."""
        if self._coming is None or self._paused_at != (first, skip):
            self._recent, self._coming = deque(), self._drawn(first, skip, endless)
        recent, coming, self._paused_at = self._recent, self._coming, None
        for lot in [lot for lot in recent if lot["epoch"] >= first]:
            done = min(max(0, skip - lot["given"]), len(lot["batches"])) if lot["epoch"] == first else 0
            if done < len(lot["batches"]) or (lot["last"] and not endless):
                yield {**lot, "given": lot["given"] + done, "batches": lot["batches"][done:]}
        try:
            for lot in coming:
                recent.append(lot)
                while sum(len(each["batches"]) for each in list(recent)[1:-1]) > _MOST_AHEAD:
                    recent.popleft()
                yield lot
        except Exception:
            self._coming = None
            raise

    def pause(self, place: dict[str, int]) -> None:
        """Makes the lots from this place on those of the present draw."""
        self._paused_at = place["epoch"], place["given"]

    def pass_over(self, place: dict[str, int], most: int, endless: bool) -> tuple[Lot, int]:
        """Returns the place that it came to, as a lot without batches, and how many batches lay before it."""
        passed = 0
        for lot in self.lots(place["epoch"], place["given"], endless):
            taken = min(most - passed, len(lot["batches"]))
            passed += taken
            is_over = lot["last"] and taken == len(lot["batches"]) and not endless
            if passed == most or is_over:
                break
        reached = {"epoch": lot["epoch"], "given": lot["given"] + taken, "last": is_over}
        self.pause(reached)
        return reached, passed

    def _drawn(self, first: int, skip: int, endless: bool) -> Iterator[Lot]:
        """Skipped batches are drawn, and not read."""
        for epoch in itertools.count(first) if endless else [first]:
            for holder in (self._batches, getattr(self._batches, "sampler", None)):
                if callable(set_epoch := getattr(holder, "set_epoch", None)):
                    set_epoch(epoch)
                    break
            batches = iter(self._batches)
            given = skipped = sum(1 for _ in itertools.islice(batches, skip))
            for lot, is_last in self._gathered(batches):
                if not given and not lot and (endless or batches is self._batches):
                    raise Error(
                        f"the batch_sampler gave nothing in epoch {epoch}: it must start again with each iter()"
                    )
                if lot or not endless:
                    yield {"epoch": epoch, "given": given, "batches": lot, "last": is_last}
                given += len(lot)
            skip -= skipped

    def _gathered(self, batches: Iterator[Iterable[int]]) -> Iterator[tuple[list[list[int]], bool]]:
        """A sampler's failure waits until the batches before it were delivered."""
        lot: list[list[int]] = []
        samples = 0
        try:
            for batch in batches:
                if samples >= self._lot_size:
                    self._lot_size = min(_LARGEST_LOT, self._lot_size * _GROWTH)
                    yield lot, False
                    lot, samples = [], 0
                lot.append(whole_numbers(batch, "a batch of batch_sampler").tolist())
                samples += len(lot[-1]) or 1
        except Exception:
            if lot:
                yield lot, False
            raise
        yield lot, True


class _SampledStream:
    """Has the engine read lot after lot, each from the state that the last one left."""

    def __init__(self, chain: Chain, arguments: dict[str, Any], output: Reading) -> None:
        self._chain, self._options, self._output = chain, arguments["loader"], output
        self._state = chain.call("state", **{**arguments, "sampler": {}})
        place = self._state["sampler"]
        self._lots = arguments["sampler"].lots(place["epoch"], place["given"], bool(self._options["steps"]))
        self._stream: Stream | None = None
        self._unread, self._ends_pass = 0, False
        self._stats: dict[str, Any] = {}
        self._earlier: dict[str, Any] = {}

    def next(self) -> Delivery:
        if self._stream is None or not (self._unread or self._ends_pass):
            self.close()
            lot = next(self._lots)
            arguments = {"loader": self._options, "state": self._state, "sampler": lot}
            self._stream, self._unread = self._chain.stream(arguments, self._output), len(lot["batches"])
            # These count from the start of a stream, and the others from the dataset's opening.
            self._earlier = {name: n for name, n in self._stats.items() if name.endswith(("skipped", "_seconds"))}
        delivery = self._stream.next()
        self._state, self._ends_pass = delivery.state, delivery.following is not None
        self._unread -= bool(delivery.rows)
        self._stats = {name: value + self._earlier.get(name, 0) for name, value in delivery.stats.items()}
        delivery.stats = dict(self._stats)
        return delivery

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
        self._stream = None

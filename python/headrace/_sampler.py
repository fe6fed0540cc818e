"""Draws from a batch sampler of the user's own. internal/pipeline/sampler reads its batches and keeps the state."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from ._batches import Output
from ._chain import Chain
from ._engine import ArgumentError, Error
from ._positions import whole_numbers
from ._stream import Delivery, Stream

# The sampler is asked for this many samples at a time: few at first, so that training starts soon.
_FIRST_LOT, _LARGEST_LOT, _GROWTH = 1 << 10, 1 << 17, 4

Lot = dict[str, Any]


def engine_batches(chain: Chain, arguments: dict[str, Any], output: Output) -> Stream:
    """The batches before any `map`: in the engine's order, or those of the `Sampler` in the arguments."""
    return _SampledStream(chain, arguments, output) if "sampler" in arguments else chain.stream(arguments, output)


class Sampler:
    def __init__(self, batches: Iterable[Iterable[int]]) -> None:
        if not isinstance(batches, Iterable) or isinstance(batches, str | bytes):
            raise ArgumentError(f"batch_sampler gives lists of positions, and is not {type(batches).__name__}")
        self._batches = batches
        self._lot_size = _FIRST_LOT

    def lots(self, first: int, skip: int, endless: bool) -> Iterator[Lot]:
        """Goes through the sampler from an epoch on. Skipped batches are drawn, and not read."""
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

    def __init__(self, chain: Chain, arguments: dict[str, Any], output: Output) -> None:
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

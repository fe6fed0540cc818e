"""Batches that a sampler of the user's own chooses, read ahead by the engine.

As with a DataLoader, the sampler gives this rank's batches, and nothing divides them again.
"""

import copy
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sized
from typing import Any, NamedTuple, TypeVar

from ._batches import Output
from ._chain import Chain, NoLengthError
from ._engine import ArgumentError, Error
from ._place import State
from ._positions import whole_numbers
from ._stream import Delivery, Stream

D = TypeVar("D", bound=Chain)

_VERSION = 1
# The sampler is asked for this many samples at a time: few at first, so that training starts soon.
_FIRST_DRAW, _LARGEST_DRAW, _GROWTH = 1 << 10, 1 << 17, 4


def sampled(dataset: D, batch_sampler: Iterable[Iterable[int]]) -> D:
    """The dataset, for a Loader that takes its batches from the sampler."""
    if not isinstance(batch_sampler, Iterable) or isinstance(batch_sampler, str | bytes):
        raise ArgumentError(f"batch_sampler gives lists of positions, and is not {type(batch_sampler).__name__}")
    sampler, view = _Sampler(dataset, batch_sampler), copy.copy(dataset)
    vars(view).update(call=sampler.call, stream=sampler.stream)
    return view


class _Batch(NamedTuple):
    # The sampler's epoch, and how many batches it has given in it with this one.
    epoch: int
    given: int
    positions: list[int]


class _Sampler:
    def __init__(self, dataset: Chain, batches: Iterable[Iterable[int]]) -> None:
        if not dataset.counted:
            raise Error(f"{dataset.info['label']} is read without an index, so it has no positions: pass index=True")
        self.dataset = dataset
        self._batches = batches
        self._samples = dataset.length()

    def call(self, call: str, **arguments: Any) -> Any:
        if call == "check":
            return self._check(arguments["loader"])
        if call == "length":
            return self._length(arguments["loader"])
        return self.state(arguments) if call == "state" else self.dataset.call(call, **arguments)

    def stream(self, arguments: dict[str, Any], output: Output) -> Stream:
        if "order" not in arguments["loader"]:  # no Loader asks, but a look at the first samples
            return self.dataset.stream(arguments, output)
        return _SampledStream(self, arguments["loader"], self.state(arguments), output)

    def _check(self, options: dict[str, Any]) -> bool:
        if options["order"]["shuffle"] or options["drop_last"] or options["batch_size"] != 1:
            raise ArgumentError("a batch_sampler chooses the batches: leave out batch_size, shuffle and drop_last")
        return bool(self.dataset.call("check", loader={**options, "listed": {}}))

    def _length(self, options: dict[str, Any]) -> int:
        if options["steps"]:
            return int(options["steps"] * options["accumulate"])
        if not isinstance(self._batches, Sized):
            raise NoLengthError("the batch_sampler has no length: give it one, or pass steps=")
        return len(self._batches)

    def state(self, arguments: dict[str, Any]) -> State:
        """The engine's state of the pass, with `taken` in batches, and the place in the sampler."""
        options, saved = arguments["loader"], arguments.get("state")
        if saved is None:
            epoch, per_pass = arguments.get("epoch", 0), options["steps"] * options["accumulate"]
            state = self.dataset.call("state", loader=options, epoch=epoch)
            start = {"epoch": 0, "given": epoch * per_pass} if per_pass else {"epoch": epoch, "given": 0}
            return {**state, "world_size": options["world_size"], "sampler": {"version": _VERSION, **start}}
        place = saved.get("sampler") if isinstance(saved, dict) else None
        if not isinstance(place, dict):
            raise Error("the state was not saved with a batch_sampler: load it into a Loader that has none")
        if not all(isinstance(place.get(key), int) and place[key] >= 0 for key in ("version", "epoch", "given")):
            raise Error("this is not a loader's state: pass what state_dict() returned")
        if place["version"] > _VERSION:
            raise Error("the state was saved by a newer Headrace: upgrade to resume from it")
        state = self.dataset.call("state", loader=options, state={**saved, "sampler": None})
        if place["given"] and saved.get("world_size") != options["world_size"]:
            raise Error(
                f"the state is from {saved.get('world_size')} ranks, and there are {options['world_size']}: a "
                "batch_sampler divides the samples itself, so it resumes within an epoch only on as many ranks"
            )
        return {**state, "world_size": options["world_size"], "sampler": place}

    def batches(self, first: int, skip: int, endless: bool) -> Iterator[_Batch]:
        """Goes through the sampler from an epoch on. Skipped batches are drawn, and not read."""
        for epoch in itertools.count(first) if endless else [first]:
            for holder in (self._batches, getattr(self._batches, "sampler", None)):
                if callable(set_epoch := getattr(holder, "set_epoch", None)):
                    set_epoch(epoch)
                    break
            given = 0
            for given, batch in enumerate(self._batches, 1):
                if given > skip:
                    yield _Batch(epoch, given, self._positions(batch))
            if not given and (endless or isinstance(self._batches, Iterator)):
                raise Error(f"the batch_sampler gave nothing in epoch {epoch}: it must start again with each iter()")
            skip = max(0, skip - given)

    def _positions(self, batch: Any) -> list[int]:
        positions = whole_numbers(batch, "a batch of batch_sampler").tolist()
        if not positions:
            raise Error("the batch_sampler gave an empty batch")
        for extreme in (min(positions), max(positions)):
            if not -self._samples <= extreme < self._samples:
                label = self.dataset.info["label"]
                raise Error(f"the batch_sampler gave {extreme}, and {label} has samples 0 to {self._samples - 1}")
        return [position % self._samples for position in positions]


class _SampledStream:
    """Draws many batches at a time, and has the engine read each lot as one stream."""

    def __init__(self, sampler: _Sampler, options: dict[str, Any], state: State, output: Output) -> None:
        self._dataset, self._options, self._state, self._output = sampler.dataset, options, state, output
        self._per_pass: int = options["steps"] * options["accumulate"]
        self._source = sampler.batches(state["sampler"]["epoch"], state["sampler"]["given"], bool(self._per_pass))
        # One more batch is drawn than is being read, to know the last of a pass.
        self._drawn: deque[_Batch] = deque()
        self._failure: Exception | None = None
        self._draw_size = _FIRST_DRAW if self._dataset.ranged else _LARGEST_DRAW
        self._stream: Stream | None = None
        self._reading = 0
        self._stats: dict[str, Any] = {"skipped": 0}
        self._earlier: dict[str, Any] = {}

    def next(self) -> Delivery:
        if not self._reading and not self._pass_is_full():
            self._start_lot()
        if not self._reading:
            self._state = self._following()
            return Delivery(None, 0, self._state, dict(self._stats))
        assert self._stream is not None
        delivery, batch = self._stream.next(), self._drawn.popleft()
        self._reading -= 1
        place = {"version": _VERSION, "epoch": batch.epoch, "given": batch.given}
        delivery.state = self._state = {**self._state, "taken": self._state["taken"] + 1, "sampler": place}
        is_last = self._pass_is_full() or not (self._drawn or self._failure)
        delivery.following = self._following() if is_last else None
        self._stats = {name: value + self._earlier.get(name, 0) for name, value in delivery.stats.items()}
        delivery.stats = dict(self._stats)
        return delivery

    def _pass_is_full(self) -> bool:
        return bool(0 < self._per_pass <= self._state["taken"])

    def _following(self) -> State:
        epoch, place = self._state["epoch"] + 1, self._state["sampler"]
        place = place if self._per_pass else {**place, "epoch": epoch, "given": 0}
        return {**self._state, "epoch": epoch, "taken": 0, "sampler": place}

    def _start_lot(self) -> None:
        self.close()
        most = self._per_pass - self._state["taken"] if self._per_pass else _LARGEST_DRAW
        samples = sum(len(batch.positions) for batch in self._drawn)
        while len(self._drawn) < 2 or (samples < self._draw_size and len(self._drawn) <= most):
            if not self._draw():
                self._reading = len(self._drawn)
                break
            samples += len(self._drawn[-1].positions)
        else:
            self._reading = len(self._drawn) - 1
        if not self._reading:
            if self._failure is not None:
                raise self._failure
            return
        self._draw_size = min(_LARGEST_DRAW, self._draw_size * _GROWTH)
        # These count from the start of a stream, and the others from the dataset's opening.
        self._earlier = {name: value for name, value in self._stats.items() if name.endswith(("skipped", "_seconds"))}
        lot = [batch.positions for batch in itertools.islice(self._drawn, self._reading)]
        listed = {"first": self._state["taken"], "batches": lot}
        options = {**self._options, "batch_size": max(map(len, lot)), "accumulate": 1, "steps": 0, "listed": listed}
        self._stream = self._dataset.stream({"loader": options, "epoch": self._state["epoch"]}, self._output)

    def _draw(self) -> bool:
        """A sampler's failure waits until the batches before it were delivered."""
        try:
            self._drawn.append(next(self._source))
        except StopIteration:
            return False
        except Exception as failure:
            self._failure = failure
            return False
        return True

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
        self._stream = None

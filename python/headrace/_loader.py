"""Batches for one rank."""

import copy
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NoReturn

from . import _growth, _refresh, _sagemaker
from ._arguments import Size, byte_count, count, engine_seed, worker_count
from ._batches import Output
from ._chain import Chain, NoLengthError
from ._columns import torch_tensors
from ._dataset import Dataset
from ._device import check_device, on_device
from ._engine import ArgumentError, Error, logger, plain_value
from ._mapping.steps import Function
from ._marks import Board
from ._place import Place, State
from ._ranks import Ranks, ranks_on_cores, ranks_on_machine, torch_distributed
from ._sampler import Sampler
from ._share import Share
from ._skip import end_of_pass, state_after
from ._stages.batches import Budget
from ._stages.boundaries import add_boundaries
from ._stages.chain import Staged, in_batches, showing_ids
from ._stats import Stats
from ._stream import Amended, Stream
from ._transforms import transformed
from ._workers import Workers
from ._workers.start import StartMethod
from ._wrappers import refuse_repeating_workers, refuse_second_division


@dataclass(frozen=True)
class Shuffle:
    """Settings for `shuffle=`, in bytes or as text such as "64MB".

    Attributes:
        window: How much data is mixed at a time.
        block: How much uncompressed data is read in stored order. Spinning disks want more than the default.
    """

    __module__ = "headrace"

    window: Size | None = None
    block: Size | None = None


class Loader:
    """An iterable of one rank's batches.

    Each pass is the next epoch, also after a `break`. A look at one batch, as with `next(iter(loader))`, changes
    nothing. A batch belongs to the user, and stays valid.

    Args:
        dataset: What `headrace.open` returned.
        batch_size: Samples in one rank's batch, or a `Budget` for their padded total.
        shuffle: True, or a `Shuffle` with settings.
        seed: With the epoch and the global batch size, this fixes the order.
        drop_last: Leaves out a short last step.
        pad: Fills every batch with repeats, and adds a `__pad__` mask.
        steps: Makes each pass this many steps of an endless stream.
        accumulate: Batches in one step. The global batch is `batch_size * world_size * accumulate`.
        num_workers: Processes that run the dataset's functions and `collate_fn`. With 0, this process does.
        collate_fn: Makes a batch of a list of samples, in place of `output`.
        output: "torch" or "numpy" for a dict of columns, "arrow" for a record batch.
        device: Where tensors are moved, such as "cuda". The next batch is copied while this one is used.
        memory: This rank's cap, 1 GiB by default.
        rank: This rank, if it should not be detected.
        world_size: The number of ranks, if it should not be detected. With 1, this process reads everything.
        group: A process group or a DeviceMesh whose ranks divide the data, in place of `rank` and `world_size`.
            Along a mesh's dimensions "tp", "cp", "sp" and "pp", or "tensor_parallel" and so on, ranks get the same
            batches.
        with_ids: Adds `__id__`, and `__key__`, `__source__` and `__documents__` where they exist.
        batch_sampler: Gives this rank's batches as lists of positions, in place of `batch_size` and `shuffle`.
        buckets: A column, of which each batch has one value.
        start_method: "fork" or "spawn". By default workers are forked, unless threads or CUDA have started.
    """

    __module__ = "headrace"

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int | Budget | None = None,
        shuffle: bool | Shuffle = False,
        seed: int = 0,
        drop_last: bool = False,
        pad: bool = False,
        *,
        steps: int | None = None,
        accumulate: int = 1,
        num_workers: int = 0,
        collate_fn: Callable[[list[dict[str, Any]]], Any] | None = None,
        output: Output = "torch",
        device: Any = None,
        memory: Size | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        group: Any = None,
        with_ids: bool = False,
        batch_sampler: Iterable[Iterable[int]] | None = None,
        start_method: StartMethod | None = None,
        buckets: str | None = None,
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise ArgumentError(f"a Loader reads what headrace.open returned, not {type(dataset).__name__}")
        if output not in ("torch", "numpy", "arrow"):
            raise ArgumentError(f'output is "torch", "numpy" or "arrow", not {output!r}')
        if collate_fn is not None and not callable(collate_fn):
            raise ArgumentError(f"collate_fn is a function of a list of samples, not {type(collate_fn).__name__}")
        if device is not None and output != "torch":
            raise ArgumentError(f'device= moves tensors, so it needs output="torch", not {output!r}')
        if output == "torch" and (collate_fn is None or device is not None):
            torch_tensors()
        if batch_size is None and batch_sampler is None:
            raise ArgumentError("a Loader needs batch_size, or a batch_sampler")
        self.dataset = dataset
        self.batch_size = (
            None if batch_size is None or isinstance(batch_size, Budget) else count("batch_size", batch_size)
        )
        self._source = dataset._chain
        if (budget := batch_size if isinstance(batch_size, Budget) else None) or buckets is not None:
            if batch_sampler is not None or pad:
                raise ArgumentError(
                    "a Budget and buckets choose each batch's samples, and take no batch_sampler or pad"
                )
            pads = collate_fn is None and output != "arrow"
            self._source = in_batches(self._source, budget or self.batch_size or 1, buckets, bool(drop_last), pads)
        if with_ids:
            self._source = showing_ids(self._source)
        # As with a DataLoader, trainers ask this for the batch size.
        stand_in = SimpleNamespace(batch_size=self.batch_size, drop_last=bool(drop_last))
        self.batch_sampler = stand_in if batch_sampler is None else batch_sampler
        self.num_workers = worker_count(num_workers)
        self.device = None if device is None else check_device(device)
        self._sampler = None if batch_sampler is None else Sampler(batch_sampler)
        self._workers = Workers(self.num_workers, start_method)
        self._collate_fn = None if collate_fn is None else Function(collate_fn)
        self._output = output
        settings, engine = shuffle if isinstance(shuffle, Shuffle) else Shuffle(), self._source.opened.engine()
        if isinstance(shuffle, int) and shuffle > 1:
            engine.warn(f"shuffle={shuffle} means True: there is no buffer to size, but see headrace.Shuffle")
        self._order = {
            "shuffle": bool(shuffle),
            "seed": engine_seed(seed),
            **{name: byte_count(name, size, engine) for name, size in vars(settings).items() if size is not None},
        }
        self._fixed = {
            "batch_size": 1 if self._source.batched else self.batch_size or 1,
            "accumulate": count("accumulate", accumulate),
            "steps": 0 if steps is None else count("steps", steps),
            "memory": 0 if memory is None else byte_count("memory", memory, engine),
            "drop_last": bool(drop_last),
            "pad": bool(pad),
            "with_ids": bool(with_ids),
        }
        self._share = Share(rank, world_size, group)
        self._fit_channels(bool(shuffle) and settings.block is None)
        self._place = Place()
        self._stream: Stream | None = None
        self._board: Board | None = None
        # An endless stream stays open between passes, to keep its read-ahead, for this process and these ranks.
        self._waiting_for: tuple[int, Ranks] | None = None
        # The stream and the epoch of a loop whose body has called `skip`.
        self._skipped_in: tuple[Stream, int] | None = None
        self._stats = Stats(self.num_workers)
        # What the next epoch reads in place of `_source`.
        self._newer: _refresh.Refresh | None = None
        self._has_met_ranks = False
        self._meet_ranks()
        self._call("check")
        # Trainers read ahead in a loader with no length, so it must not gain one in the middle of a run.
        self._is_counted = self._source.counted or bool(self._source.call("passed"))

    def _fit_channels(self, has_short_blocks: bool) -> None:
        """SageMaker's input mode may change the memory, and never the order."""
        for channel in _sagemaker.channels_read_by(self._source.blob_sources()):
            if not self._share.stays_on_host():
                channel.refuse_sharded()
            if channel.mode != "FastFile":
                continue
            self._fixed["memory"] = self._fixed["memory"] or _sagemaker.fast_file_memory(ranks_on_machine())
            if has_short_blocks and self._source.ranged and self.dataset.format != "files":
                self._source.opened.engine().warn(
                    f'the SageMaker channel "{channel.name}" is in FastFile mode, which is slow at short reads: pass '
                    "shuffle=headrace.integrations.sagemaker.LONG_READS, or open the data's s3:// URL"
                )

    def _options(self) -> dict[str, Any]:
        ranks = self._share.find()
        share = {"rank": ranks.rank, "world_size": ranks.world_size, "local_ranks": ranks_on_cores()}
        return {**self._fixed, "order": self._order, **share}

    def _call(self, call: str, of: Chain | None = None, **arguments: Any) -> Any:
        return (of or self._source).call(call, loader=self._options(), sampler=self._sampler and {}, **arguments)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_stream": None, "_waiting_for": None, "_board": None, "_skipped_in": None}

    def __copy__(self) -> "Loader":
        twin, state = object.__new__(type(self)), self.__getstate__()
        twin.__dict__ = state | {name: copy.deepcopy(state[name]) for name in ("_workers", "_place", "_stats")}
        return twin

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        """The batches in a whole pass, which is the same on every rank."""
        if not self._has_length():
            if any(isinstance(part, Staged) for part in self._source.sources):
                raise NoLengthError(
                    "this Loader's batches are made as the data is read, so it has no length: pass steps="
                )
            raise NoLengthError(
                "this Loader's data has no index, so it has no length: open it with index=True, pass steps=, "
                "or make the Loader after a whole pass"
            )
        if self._sampler is None or self._fixed["steps"]:
            return int(self._call("length"))
        if not isinstance(self.batch_sampler, Sized):
            raise NoLengthError("the batch_sampler has no length: give it one, or pass steps=")
        return len(self.batch_sampler)

    def _has_length(self) -> bool:
        return self._is_counted or bool(self._fixed["steps"])

    def __getitems__(self, _: object) -> NoReturn:
        raise ArgumentError("a Loader makes its own batches: iterate it, with no DataLoader around it")

    @property
    def epoch(self) -> int:
        """The current pass, from 0."""
        return self._place.epoch + (self._place.following is not None and self._stream is None)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next pass. The current epoch keeps a restored position."""
        if (epoch := count("epoch", epoch, least=0)) != self._place.epoch:
            self._close()
        self._place.choose(epoch)

    @property
    def sampler(self) -> Any:
        """Has only `set_epoch`, which is how Lightning tells a loader the epoch. None for data with no length."""
        return SimpleNamespace(set_epoch=self._follow_epoch) if self._has_length() else None

    def _follow_epoch(self, epoch: int) -> None:
        if (chosen := self._place.epoch_for(count("epoch", epoch, least=0))) is not None:
            self.set_epoch(chosen)

    def state_dict(self) -> State:
        """The place after the last batch that was handed over. It is small, and holds only JSON's types."""
        return self._copy_of(self._place.state)

    def _state_before_last_batch(self) -> State:
        return self._copy_of(self._place.before)

    def _copy_of(self, state: State | None) -> State:
        if state and self._board and torch_distributed() and len(states := self._board.collect(state)) > 1:
            state = self._call("state", state=states)
        state = copy.deepcopy(state or self._call("state", epoch=self._place.epoch))
        return self._newer.noted_in(state) if self._newer else state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from a state, with that state's seed and shuffle settings."""
        try:
            saved = json.loads(json.dumps(state, default=plain_value, allow_nan=False))
            opened = self._newer.chain if self._newer else self._source
            source, newer = (opened, None) if self._sampler else _refresh.as_noted(opened, saved)
            checked = self._call("state", source, state=saved)
        except (KeyError, TypeError, ValueError) as cause:
            raise ArgumentError("this is not a loader's state: pass what state_dict() returned") from cause
        self._switch_to(source)
        self._source.follow_state()
        self._newer, self._has_met_ranks = newer, True
        if source is not opened:
            # A table stays at its version, and an endless order has no point at which every sample has come once.
            if not (newer or "parts" in checked or self._fixed["steps"] or opened.opened.info["version"]):
                self._newer = _refresh.Refresh(opened)
            until = "the epoch ends" if self._newer else "refresh() is called"
            logger.warning("headrace: going on with %s as the state saw it, until %s", source.label, until)
        if checked["order"] != self._order:
            logger.warning("headrace: going on with the state's order %s, not %s", checked["order"], self._order)
        self._close()
        self._order = checked["order"]
        self._place.restore(checked)

    def skip(self, steps: int) -> None:
        """Passes over the next steps, without decoding or mapping them. Every rank calls this at the same point.

        A loop goes on after them. If they reach the end of its pass, it ends, and the rest come off the next passes.
        """
        if not (batches := count("steps", steps, least=0) * self._fixed["accumulate"]):
            return
        loop, state = self._skipped_in, self._place.state
        if self._stream is None or self._waiting_for is not None:
            self._place.settle(is_alone=self._share.find().world_size == 1)
            self._take_in_newer()
            state = self._place.first_state()
        else:
            loop = self._stream, self._place.epoch
            if self._sampler and state:
                self._sampler.pause(state["sampler"])
        self._close()
        state = state or self._call("state", epoch=self._place.epoch)
        later, end = state_after(self._source, self._options(), self._sampler, state, batches), None
        # The steps past the old data's epoch come off the new data.
        if (left := self._batches_before_newer(state)) is not None and left <= batches:
            end, batches = state_after(self._source, self._options(), None, state, left), batches - left
        elif left is None and self._newer is not None and later["epoch"] != state["epoch"]:
            end, batches = end_of_pass(self._source, self._options(), state, batches)
        if end is not None:
            self._place.restore(end)
            self._take_in_newer()
            later = self._place.first_state() or self._call("state", epoch=end["epoch"])
            if batches > 0:
                later = state_after(self._source, self._options(), None, later, batches)
        self._place.restore(later)
        self._skipped_in = loop

    def refresh(self, *, restart: bool = False) -> bool:
        """Opens the data again, and says whether it has changed. The next epoch then reads it, with the same views.

        Every rank calls this at the same point. `dataset` follows when that epoch is next. Under `steps=`, that is
        after the step in which the old data's epoch ends.

        Args:
            restart: Under `steps=` and in a mix, the next pass begins the changed data again, although some of its
                samples have yet to come. A mix needs this, and so does uncounted data under `steps=`.
        """
        reason = "a batch_sampler holds positions: make both anew" if self._sampler else _growth.obstacle(self._source)
        if reason:
            raise ArgumentError(f"{self._source.label} cannot be refreshed, as {reason}")
        if not restart:
            _refresh.refuse_unfinished(self._source, self._fixed["steps"])
        newer = _growth.agreed(_growth.latest(self._source), self._share.find(), self.epoch)
        if _growth.identities(newer) == _growth.identities(self._source):
            return False
        self._call("check", newer)
        self._newer = _refresh.Refresh(newer, bool(restart))
        if self._stream is None or self._waiting_for is not None:
            self._place.settle(is_alone=self._share.find().world_size == 1)
            self._take_in_newer()
        return True

    def _batches_before_newer(self, state: State | None) -> int | None:
        return self._newer.batches_before(state, self._options()) if self._newer else None

    def _take_in_newer(self) -> None:
        start = self._place.first_state()
        left = self._batches_before_newer(start)
        if self._newer and (left == 0 or (left is None and not (start and start["taken"]))):
            self._switch_to_newer(self._newer, start)

    def _switch_to_newer(self, newer: _refresh.Refresh, at: State | None) -> None:
        self._place.start_at(newer.start_after(at, self._options()))
        self._switch_to(newer.chain)
        self._newer, self._is_counted = None, self._source.counted

    def _meet_ranks(self) -> None:
        if not torch_distributed():
            _growth.is_like_first_rank(self._source, self._share.find())
        elif not self._has_met_ranks:
            common = _growth.agreed(self._source, self._share.find())
            if self._sampler and common is not self._source:  # its positions are those of this rank's data
                raise _growth.disagreement(self._source)
            self._has_met_ranks = True
            self._switch_to(common)

    def _switch_to(self, source: Chain) -> None:
        if source is not self._source:
            self.close()
            own, replaced = self.dataset._chain, zip(self._source.blob_sources(), source.blob_sources(), strict=True)
            self._source, self.dataset = source, Dataset(source if own is self._source else own.on(dict(replaced)))

    def stats(self) -> dict[str, Any]:
        """Counts of batches, skips, bytes and requests; each source's progress; and where the time goes."""
        at = {"state": self._place.state} if self._place.state else {"epoch": self._place.epoch}
        sources = self._call("sources", **at)
        if self._source.batched:  # the state then counts whole batches
            sources = [{**source, "samples": None, "tokens": None} for source in sources]
        return {**self._stats.report(), "sources": sources}

    def close(self) -> None:
        """Ends the read-ahead and the workers now, not when the loader is dropped. A later pass starts them again."""
        self._close()
        self._workers.close()

    def _close(self) -> None:
        if self._stream is not None:
            self._stream.close()
        self._stream = self._waiting_for = self._skipped_in = None

    def __iter__(self) -> Iterator[Any]:
        # A generator starts with its first `next`, so an `iter()` that is only a test loses no restored position.
        began = handed = time.perf_counter()
        stream, ranks = self._begin_pass()
        try:
            while True:
                delivery = stream.next()
                is_skipped = self._place.advance(delivery)
                if ranks.world_size > 1 and delivery.rows:
                    self._post(ranks)
                worked, handed = began - handed, time.perf_counter()
                self._stats.count(delivery.rows, delivery.stats, handed - began, worked)
                if not delivery.rows:
                    self._waiting_for = (os.getpid(), ranks) if self._fixed["steps"] else None
                    if not is_skipped:
                        return
                    (stream, ranks), began = self._begin_pass(), time.perf_counter()
                    continue
                held = [delivery.batch]
                del delivery  # or this frame would keep the batch alive while the next is made
                yield held.pop()
                began = time.perf_counter()
                if self._skipped_in and self._skipped_in[0] is stream:
                    if self._skipped_in[1] != self._place.epoch:
                        return
                    stream, ranks = self._begin_pass()
                elif self._stream is not stream:
                    raise Error("this iteration was ended by a newer one, by set_epoch, load_state_dict or close")
                elif self._newer and not self._place.following and self._batches_before_newer(self._place.state) == 0:
                    self._switch_to_newer(self._newer, self._place.state)
                    stream = self._stream = self._stream_from(self._place.state)
        except Exception:
            if self._stream is stream:
                self._place.handed = 0  # a failure may be this rank's alone, so it does not move on
            raise
        finally:
            if self._stream is stream and self._waiting_for is None:
                self._close()

    def _post(self, ranks: Ranks) -> None:
        if self._place.handed == 1:
            self._board = Board.of(ranks, self._place.state)
        if self._board and self._place.state:
            self._board.post(self._place.state)

    def _begin_pass(self) -> tuple[Stream, Ranks]:
        if (ranks := self._share.find()).doubt:
            raise ArgumentError(ranks.doubt)
        refuse_repeating_workers(self._share.was_given_here())
        refuse_second_division(self, ranks.world_size, self._share.was_given_here())
        if self._place.is_stuck and ranks.world_size > 1:
            self._source.opened.engine().warn(
                "each next(iter(loader)) gives the same batch, so that a look keeps the ranks in step: "
                "keep one iterator, or call set_epoch before each pass"
            )
        self._meet_ranks()
        if not self._has_met_ranks:
            _growth.refuse_own_versions(self._source, ranks)
        self._place.settle(is_alone=ranks.world_size == 1)
        self._take_in_newer()
        if self._stream is None or self._waiting_for != (os.getpid(), ranks):
            self._close()
            self._stream = self._stream_from(self._place.first_state())
        self._place.begin_pass()
        self._waiting_for = None
        return self._stream, ranks

    def _stream_from(self, state: State | None) -> Stream:
        arguments = {"loader": self._options(), "epoch": self._place.epoch}
        stream = self._open_stream({**arguments, "state": state} if state else arguments)
        self._stats.begin_stream()
        return stream

    def _open_stream(self, arguments: dict[str, Any]) -> Stream:
        dataset, options = self._source, arguments["loader"]
        if self._sampler is not None:
            arguments = {**arguments, "sampler": self._sampler}
        if has_functions := bool(dataset.transforms or self._collate_fn):
            arguments = {**arguments, "loader": {**options, "with_draws": True}}
        read = self._workers.stream if (has_functions or dataset.works) and self.num_workers else transformed
        stream = read(dataset, arguments, self._output, self._collate_fn)
        if any(chain.boundaries for chain in (dataset, *dataset.sources)):
            stream = Amended(stream, add_boundaries)
        return stream if self.device is None else on_device(stream, self.device)

"""Moves batches to a device, one batch ahead of the trainer."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, MutableMapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from ._engine import ArgumentError
from ._stream import Delivery, Stream


def check_device(device: Any) -> Any:
    import torch

    try:
        device = torch.device(device)
    except (RuntimeError, TypeError) as cause:
        raise ArgumentError(f'device is one like "cuda" or "cuda:1", not {device!r}: {cause}') from None
    if device.type == "cuda" and (device.index or 0) >= (found := torch.cuda.device_count()):
        raise ArgumentError(f'device="{device}" needs CUDA, and PyTorch finds {found} such devices: leave out device=')
    return device


def on_device(source: Stream, device: Any) -> Stream:
    return AheadStream(source, _CudaMover(device) if device.type == "cuda" else _Mover(device))


def map_tensors(value: Any, change: Callable[[Any], Any]) -> Any:
    """Looks for tensors in dicts, lists, tuples and dataclasses."""
    import torch

    def visit(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return change(value)
        if isinstance(value, Mapping):
            changed = copy.copy(value) if isinstance(value, MutableMapping) else {}
            for name, item in value.items():
                changed[name] = visit(item)
            return changed
        if isinstance(value, list | tuple):
            if set(map(type, value)) <= {str, bytes, int, float}:
                return value
            return type(value)._make(map(visit, value)) if hasattr(value, "_make") else type(value)(map(visit, value))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = copy.copy(value)
            for field in dataclasses.fields(value):
                object.__setattr__(value, field.name, visit(getattr(value, field.name)))
        return value

    return visit(value)


class _Mover:
    def __init__(self, device: Any) -> None:
        self._device = device

    def start(self, batch: Any) -> Callable[[], Any]:
        """Begins the copy, and returns what hands over its result."""
        moved = map_tensors(batch, lambda tensor: tensor.to(self._device))
        return lambda: moved

    def close(self) -> None:
        pass


class _CudaMover(_Mover):
    """Pinning is a copy, so a thread does it while the trainer works."""

    def __init__(self, device: Any) -> None:
        import torch

        self._cuda = torch.cuda
        # Plain "cuda" is the device that is current when the pass begins.
        super().__init__(torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index))
        self._side = torch.cuda.Stream(self._device)  # type: ignore[no-untyped-call]
        # A new thread's current device is the first, on which every rank would otherwise make a context.
        self._thread = ThreadPoolExecutor(1, "headrace-pin", torch.cuda.set_device, (self._device,))

    def start(self, batch: Any) -> Callable[[], Any]:
        return partial(self._hand_over, self._thread.submit(self._copy, batch))

    def _copy(self, batch: Any) -> tuple[Any, list[Any], Any]:
        copies = []

        def move(tensor: Any) -> Any:
            if tensor.device.type != "cpu":
                return tensor
            # PyTorch keeps pinned buffers, and lends one again once the copy out of it has ended.
            copies.append(tensor.pin_memory().to(self._device, non_blocking=True))
            return copies[-1]

        with self._cuda.stream(self._side):
            return map_tensors(batch, move), copies, self._side.record_event()

    def _hand_over(self, copying: "Future[tuple[Any, list[Any], Any]]") -> Any:
        moved, copies, copied = copying.result()
        current = self._cuda.current_stream(self._device)
        current.wait_event(copied)
        for tensor in copies:
            tensor.record_stream(current)  # or its memory could take a later batch while kernels still read it
        return moved

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)


class AheadStream:
    """Each delivery keeps its own state, and an error waits for its turn."""

    def __init__(self, source: Stream, mover: _Mover) -> None:
        self._source = source
        self._mover = mover
        self._ahead: Delivery | Exception | None = None

    def _fetch(self) -> Delivery:
        delivery = self._source.next()
        if delivery.rows:
            delivery.batch = self._mover.start(delivery.batch)
        return delivery

    def next(self) -> Delivery:
        delivery, self._ahead = self._ahead or self._fetch(), None
        if isinstance(delivery, Exception):
            raise delivery
        if delivery.rows:
            delivery.batch = delivery.batch()
            try:
                self._ahead = self._fetch()
            except Exception as error:
                self._ahead = error
        return delivery

    def close(self) -> None:
        self._ahead = None
        self._mover.close()
        self._source.close()

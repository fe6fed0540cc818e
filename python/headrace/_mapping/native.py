"""A function of this package's own, which calls decoders in C, and says more of itself than a user's can."""

import signal
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from .._engine import TransformError
from .collate import as_array, values_of
from .rows import Rows
from .steps import ByPart, Rename, Transform

# The last ends a decoder that hangs.
CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGTRAP, signal.SIGALRM)


@dataclass(frozen=True)
class Padded:
    """A column of sounds, which a batch pads along their last axis."""

    column: str
    lengths: str
    # A function that changes this has made something else of the sound.
    axes: int
    least: int


class Native(ABC):
    """It is the first function of its dataset."""

    # Whether a crash of this process is provided for, as in a worker.
    may_crash: ClassVar[bool] = False
    padded: tuple[Padded, ...]
    has_one_shape: bool
    is_lazy: bool

    @abstractmethod
    def prefetch(self, sample: Mapping[str, Any], draw: int) -> None:
        """Has the sample's lazy files hold the bytes that a call with this draw will read."""


def native_of(transform: Transform) -> Native | None:
    function = getattr(transform, "functions", [getattr(transform, "function", None)])[0]
    return function.call if function and isinstance(function.call, Native) else None


def only_decodes(transforms: Sequence[Transform]) -> bool:
    """Whether there is such a function, and none of the user's."""
    if not transforms or native_of(transforms[0]) is None or len(getattr(transforms[0], "functions", ())) > 1:
        return False
    return all(isinstance(transform, Rename) for transform in transforms[1:])


def natives(transforms: Sequence[Transform], within_stages: bool = False) -> Iterator[Native]:
    for transform in transforms:
        if isinstance(transform, ByPart):
            yield from (native for part in transform.parts for native in natives(part, within_stages))
        elif within_stages and hasattr(transform, "steps"):
            yield from natives(transform.steps)
        elif native := native_of(transform):
            yield native


def has_known_shapes(transforms: Sequence[Transform]) -> bool:
    """Whether no samples need be tried to learn which columns are ragged."""
    steps = [step for transform in transforms for step in getattr(transform, "steps", [transform])]
    return only_decodes(steps) and all(native.has_one_shape for native in natives(steps))


def padded_after(transforms: Sequence[Transform]) -> list[Padded]:
    found: list[Padded] = []
    for transform in transforms:
        if isinstance(transform, ByPart):
            found += dict.fromkeys(each for part in transform.parts for each in padded_after(part))
        elif isinstance(transform, Rename):
            new = transform.names.get
            found = [replace(p, column=new(p.column, p.column), lengths=new(p.lengths, p.lengths)) for p in found]
        elif hasattr(transform, "steps"):
            found += padded_after(transform.steps)
        elif native := native_of(transform):
            found += native.padded
    return found


def pad(transforms: Sequence[Transform], rows: Rows, empty: Callable[..., Any] = np.empty) -> Rows:
    # A function may have cut a sound, so it is measured again, unless a function of batches may have padded it.
    measures = not any(transform.batched for transform in transforms)
    for padded in {each.column: each for each in padded_after(transforms)}.values():
        sounds = [as_array(value) for value in values_of(rows.columns.get(padded.column, []))]
        if not sounds or not all(isinstance(sound, np.ndarray) and sound.ndim == padded.axes for sound in sounds):
            continue
        if len({sound.shape[:-1] for sound in sounds}) > 1:
            raise TransformError(f"the sounds in column {padded.column!r} differ in their channels: pass mono=True")
        lengths, column = [sound.shape[-1] for sound in sounds], rows.columns[padded.column]
        if isinstance(column, list) or column.shape[-1] < padded.least:
            column = empty((len(sounds), *sounds[0].shape[:-1], max(padded.least, *lengths)), sounds[0].dtype)
            for row, sound, length in zip(column, sounds, lengths, strict=True):
                row[..., :length], row[..., length:] = sound, 0
        is_measured = padded.lengths in rows.columns and not measures
        columns = {**rows.columns, padded.column: column, **({} if is_measured else {padded.lengths: lengths})}
        rows = replace(rows, columns=columns, ragged=rows.ragged - {padded.column})
    return rows

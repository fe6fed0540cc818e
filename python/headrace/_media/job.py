"""What each kind of decoder does for a sample."""

import contextlib
import random
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from .._engine import Error
from .._mapping.steps import BadSample
from .files import File

Sample = Mapping[str, Any]


class Job(Protocol):
    # The extra of this package that it needs.
    extra: str

    @property
    def column(self) -> str:
        """That of the files that any others follow."""

    @property
    def decoders(self) -> dict[str, Any]:
        """The columns of files, with what the user gave for each."""

    @property
    def numbers(self) -> tuple[str, ...]:
        """The columns of numbers that it reads."""

    @property
    def added(self) -> tuple[str, ...]:
        """The columns that it makes."""

    @property
    def is_lazy(self) -> bool:
        """Whether it may need only parts of a file."""

    @property
    def multiplies(self) -> bool:
        """Whether it may make several samples of one."""

    @property
    def has_one_shape(self) -> bool: ...

    def prefetch(self, sample: Sample, draws: random.Random) -> None:
        """Fetches what `decode` will read. This runs in the trainer, so it calls no decoder."""

    def decode(self, sample: Sample, draws: random.Random) -> list[dict[str, Any]]: ...


class _Blamed(BadSample):
    """It names its column."""


@contextlib.contextmanager
def blaming(column: str, *files: File) -> Iterator[None]:
    """Makes whatever a library raises a fault of this column's file, unless the store has failed."""
    try:
        yield
    except (Error, MemoryError, ImportError, _Blamed):
        raise
    except Exception as cause:
        raise _Blamed(f"column {column!r}: {cause if isinstance(cause, BadSample) else _told(cause)}") from None
    finally:
        for file in files:
            if file.store_error:
                raise file.store_error


def _told(cause: Exception) -> str:
    return f"the file cannot be decoded ({type(cause).__name__}: {' '.join(str(cause).split())})"


@contextlib.contextmanager
def opened(sample: Sample, column: str) -> Iterator[File]:
    with blaming(column):
        file = File(sample[column])
    with blaming(column, file):
        yield file

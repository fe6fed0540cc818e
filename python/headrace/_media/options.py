"""Checks of the decoders' arguments, and the values that they take from a sample."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from .._engine import ArgumentError
from .._mapping.steps import BadSample

# Seconds, or the name of a column that holds them.
Time = float | str | None
# A worker and then a process apart each wait this long, which together is less than other ranks wait in a collective.
TIMEOUT = 240.0


class Checks:
    def __init__(self, decoder: Any) -> None:
        self._decoder = decoder

    def that(self, holds: Any, rule: str) -> None:
        if not holds:
            raise ArgumentError(f"hr.{type(self._decoder).__name__}: {rule}")

    def _value(self, name: str, holds: Any, kind: str) -> None:
        self.that(holds, f"{name} is {kind}, not {getattr(self._decoder, name)!r}")

    def choice(self, name: str, *choices: Any) -> None:
        self._value(name, getattr(self._decoder, name) in choices, " or ".join(map(repr, choices)))

    def positive(self, name: str, *, whole: bool = False, axes: int = 0, optional: bool = True) -> None:
        """With `axes`, one number stands for all, and the attribute becomes a tuple."""
        if (value := getattr(self._decoder, name)) is None and optional:
            return
        values = list(value) if axes and hasattr(value, "__iter__") else [value] * (axes or 1)
        good = len(values) == (axes or 1) and all(is_number(each, whole) and each > 0 for each in values)
        self._value(name, good, f"a positive {'whole ' * whole}number{f', or {axes} of them' * bool(axes)}")
        plain = tuple(map(int if whole else float, values))
        object.__setattr__(self._decoder, name, plain if axes else plain[0])

    def interval(self, name: str, least: float = -math.inf, most: float = math.inf) -> None:
        if (value := getattr(self._decoder, name)) is not None:
            good = isinstance(value, tuple | list) and len(value) == 2 and all(map(is_number, value))
            self._value(name, good and least < value[0] <= value[1] <= most, "a pair of its least and its most")

    def times(self, *names: str) -> None:
        for name in names:
            value = getattr(self._decoder, name)
            good = value is None or isinstance(value, str) or (is_number(value) and value >= 0)
            self._value(name, good, "seconds, or the name of a column of them")


def is_number(value: Any, whole: bool = False) -> bool:
    return isinstance(value, Integral if whole else Real) and not isinstance(value, bool) and math.isfinite(value)


def named_columns(*times: Time) -> tuple[str, ...]:
    return tuple(time for time in times if isinstance(time, str))


def seconds(sample: Mapping[str, Any], time: Time) -> float | None:
    """A null, or the NaN that pandas writes for one, means that no time was given."""
    value = sample[time] if isinstance(time, str) else time
    if value is None or value != value:
        return None
    if not 0 <= float(value) < math.inf:
        raise BadSample(f"its {time} is {value}, which is no time in seconds")
    return float(value)


def place(share: float, room: int) -> int:
    """The one of the places from 0 to `room` that lies at this share of them."""
    return int(share * (max(room, 0) + 1) - 1e-9)

"""Lines an outside table up with a view's samples, and reports what does not fit."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._columns import numbers
from .._engine import ArgumentError, Error, logger
from . import keys
from .frame import ColumnError, Frame, from_numpy, single
from .values import Column

_EXAMPLES = 3
_RESERVED = ("__id__", "__key__", "__source__", "__pad__")


@dataclass
class Join:
    frame: Frame
    how: str
    duplicates: str
    form: str | int | None

    def __post_init__(self) -> None:
        is_level = type(self.form) is int and 0 <= self.form < 1000
        for name, value, choices in (
            ("how", self.how, ("strict", "inner", "left")),
            ("duplicates", self.duplicates, ("raise", "first", "list")),
            ("match", "exact" if self.form is None or is_level else self.form, tuple(keys.FORMS)),
        ):
            if value not in choices:
                raise ArgumentError(f"{name} is one of {', '.join(map(repr, choices))}, not {value!r}")

    def key_names(self, table: pa.Table, on: str | tuple[str, str]) -> tuple[str, str]:
        """A single name that only the table has is matched with the samples' names."""
        if isinstance(on, str):
            names = self.frame.schema.names
            has_it = any(on == name or on.startswith(f"{name}.") for name in names)
            on = (on if has_it or "__key__" not in names else "__key__", on)
        if not isinstance(on, tuple | list) or len(on) != 2 or not all(isinstance(name, str) for name in on):
            raise ArgumentError(f"on is a column's name, or a pair of the dataset's and the table's, not {on!r}")
        _require_columns(table, on[1:])
        return on[0], on[1]

    def line_up(self, added: pa.Table, our_name: str, table_keys: pa.Array) -> tuple[pa.Table, NDArray[Any]]:
        """Returns the rows to add, and the one for each sample or -1."""
        ours = Column(self.frame, our_name, "join").whole(lambda part: keys.comparable(part, our_name))
        found = keys.match(ours, table_keys, self.form, our_name == "__key__")
        rows = found.rows
        if self.form is None and our_name == "__key__":
            self._refuse_rival(ours, table_keys, found)
        if self.form is None and found.form != "exact":
            self._refuse_ambiguity(ours, found)
        # Each row of the table, by the first that has its key.
        firsts = numbers(pc.index_in(found.table_keys, found.table_keys))
        used = np.zeros(len(firsts) + 1, bool)
        used[rows] = True
        used = used[firsts]
        self._report_unmatched(ours, rows < 0, table_keys, ~used)
        repeats = used & (firsts != np.arange(len(firsts)))
        if self.duplicates == "raise" and repeats.any():
            repeated = np.unique(firsts[repeats])
            raise Error(
                f"{self.frame.label}: the table to join has duplicate keys: {len(repeated):,} are on several rows, "
                f'such as {_examples(table_keys, repeated)}. Pass duplicates="first" to take the first row of each, '
                'or "list" to give each sample a list of all its values'
            )
        # Only what some sample uses is kept.
        kept = np.flatnonzero(used & ~repeats)
        renumbered = np.full(len(firsts) + 1, -1, np.int32)
        renumbered[kept] = np.arange(len(kept))
        if self.duplicates == "list":
            return _as_lists(added, np.flatnonzero(used), renumbered[firsts[used]]), renumbered[rows]
        return (added if len(kept) == len(firsts) else added.take(from_numpy(kept))), renumbered[rows]

    def _refuse_rival(self, ours: pa.Array, theirs: pa.Array, found: keys.Match) -> None:
        if (rival := keys.rival_folder(ours, theirs, found)) is None:
            return
        level, sample = rival
        key = ours[sample].as_py()
        message = (
            f"the table's keys fit a folder, such as {key.split('/')[level]!r} of {key!r}: for that, pass match={level}"
        )
        if (found.rows >= 0).any():
            message += f'. They also fit the last part of the path: for that, pass match="{found.form}"'
        raise Error(f"{self.frame.label}: join: {message}")

    def _refuse_ambiguity(self, ours: pa.Array, found: keys.Match) -> None:
        matched = np.flatnonzero(found.rows >= 0)
        one_sample = np.empty(len(found.table_keys), np.int64)
        one_sample[found.rows[matched]] = matched
        others = one_sample[found.rows[matched]]
        differ = np.flatnonzero(numbers(pc.not_equal(ours.take(from_numpy(matched)), ours.take(from_numpy(others)))))
        if len(differ):
            pair = np.array([matched[differ[0]], others[differ[0]]])
            raise Error(
                f"{self.frame.label}: the keys match the table's only by their {found.form}, and then different "
                f'samples get one row, such as {_examples(ours, pair)}: if that is meant, pass match="{found.form}"'
            )

    def _report_unmatched(self, ours: pa.Array, lacking: NDArray[Any], theirs: pa.Array, unused: NDArray[Any]) -> None:
        samples, rows = np.flatnonzero(lacking), np.flatnonzero(unused)
        label = self.frame.label
        if len(samples) == len(ours):
            raise Error(
                f"{label}: no sample's key is in the table to join: samples have {_examples(ours, samples)}, and the "
                f"table has {_examples(theirs, rows) or 'no rows'}. Name other columns with on=, or a form with match="
            )
        report = []
        if len(samples):
            examples = _examples(ours, samples)
            report.append(f"{len(samples):,} of {len(ours):,} samples are unmatched in the table, such as {examples}")
        if len(rows):
            examples = _examples(theirs, rows)
            report.append(f"{len(rows):,} of the table's {len(theirs):,} rows match no sample, such as {examples}")
        if len(samples) and self.how == "strict":
            remedy = 'Pass how="inner" to leave those samples out, or how="left" to give them nulls'
            raise Error(f"{label}: join: {'; '.join(report)}. {remedy}")
        if report:
            logger.warning("headrace: %s: join: %s", label, "; ".join(report))


def added_columns(
    table: pa.Table, key: str, chosen: str | Iterable[str] | None, taken: list[str], suffix: str | None
) -> pa.Table:
    names = [name for name in table.column_names if name != key]
    if chosen is not None:
        names = [chosen] if isinstance(chosen, str) else list(dict.fromkeys(chosen))
        _require_columns(table, names)
    if not names:
        raise Error(
            f"the table to join has no column beside its key {key!r}: to keep the samples that it lists, filter"
        )
    used = {*taken, *_RESERVED}
    new_names = [name + (suffix or "") if name in used else name for name in names]
    if clashes := [name for name in new_names if name in used or new_names.count(name) > 1]:
        raise Error(
            f"both the dataset and the table to join have {', '.join(map(repr, dict.fromkeys(clashes)))}: "
            "pass a suffix= for the table's, choose among them with columns=, or rename the dataset's"
        )
    fields = [table.schema.field(old).with_name(new) for old, new in zip(names, new_names, strict=True)]
    return pa.table([table.column(name) for name in names], pa.schema(fields))


def _require_columns(table: pa.Table, names: Iterable[str]) -> None:
    for name in names:
        if name not in table.column_names:
            known = ", ".join(table.column_names)
            raise ColumnError(f"the table to join has no column {name!r}: its columns are {known}")


def _as_lists(table: pa.Table, rows: NDArray[Any], lists: NDArray[Any]) -> pa.Table:
    table = table.take(from_numpy(rows[np.argsort(lists, kind="stable")]))
    offsets = from_numpy(np.concatenate([[0], np.bincount(lists).cumsum()]))
    return pa.table([pa.LargeListArray.from_arrays(offsets, single(c)) for c in table.columns], table.column_names)


def _examples(values: pa.Array, rows: NDArray[Any]) -> str:
    return ", ".join(repr(values[int(row)].as_py())[:200] for row in rows[:_EXAMPLES])

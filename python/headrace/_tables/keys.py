"""Finds the row of an outside table that has each sample's key, however the two spell it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._columns import numbers
from .._engine import Error
from .frame import from_numpy

Form = Callable[[pa.Array], pa.Array]

_TRIED_KEYS = 20_000


def _without(pattern: str, replacement: str = "") -> Form:
    return lambda keys: pc.replace_substring_regex(keys, pattern, replacement, max_replacements=1)


# An extension starts with a letter, unlike the last part of a DICOM UID or a version.
_no_extension = _without(r"([^/])\.[A-Za-z][A-Za-z0-9]{0,9}(\.(gz|bz2|xz|zst))?$", r"\1")
_no_folder = _without(r"^.*[/\\]")
_no_zeros = _without(r"^0+(\d+)$", r"\1")

FORMS: dict[str, Form] = {
    "exact": lambda keys: keys,
    "path": _no_extension,
    "name": _no_folder,
    "stem": lambda keys: _no_extension(_no_folder(keys)),
    "number": lambda keys: _no_zeros(_no_extension(_no_folder(keys))),
}


def _part(position: int) -> Form:
    return _without(rf"^(?:[^/]*/){{{position}}}([^/]*)(?s:.*)$|(?s:^.*$)", r"\1")


@dataclass
class Match:
    # The table's keys, and the first row with each sample's key or -1, both in the form that was compared.
    table_keys: pa.Array
    rows: NDArray[Any]
    form: str


def comparable(keys: pa.Array, name: str) -> pa.Array:
    """Whole numbers become int64, and all else text."""
    if isinstance(keys, pa.DictionaryArray):
        keys = keys.dictionary_decode()
    try:
        if pa.types.is_floating(keys.type):  # as pandas makes of integers with gaps
            return pc.if_else(pc.is_nan(keys), None, keys).cast(pa.int64())
        narrow = pa.types.is_integer(keys.type) and keys.type != pa.uint64()
        return keys.cast(pa.int64() if narrow else pa.large_string())
    except pa.ArrowException as cause:
        raise Error(f"keys are text or whole numbers, and {name!r} holds {keys.type} ({cause})") from None


def match(ours: pa.Array, theirs: pa.Array, form: str | int | None, are_files: bool) -> Match:
    """Without a form, takes the strictest of those that match the most samples."""
    if ours.type == theirs.type == pa.int64():
        return Match(theirs, _rows(ours, theirs), "exact")
    against_numbers = ours.type != theirs.type
    ours, theirs = ours.cast(pa.large_string()), theirs.cast(pa.large_string())
    if isinstance(form, int):
        parts = _part(form)(ours)
        return Match(theirs, _rows(_no_zeros(parts) if against_numbers else parts, theirs), str(form))
    if form is not None:
        theirs = FORMS[form](theirs)
        return Match(theirs, _rows(FORMS[form](ours), theirs), form)
    best = Match(theirs, _rows(ours, theirs), "exact")
    if (best.rows >= 0).all() or not (are_files or against_numbers):
        return best
    forms = FORMS if are_files else {"exact": FORMS["exact"], "number": _no_zeros}
    tried = np.arange(0, len(ours), -(-len(ours) // _TRIED_KEYS))
    most, chosen = int((best.rows[tried] >= 0).sum()), None
    our_forms = {name: shape(ours.take(from_numpy(tried))) for name, shape in forms.items()}
    for their_form, shape in forms.items():
        shaped = shape(theirs)
        if their_form != "exact" and shaped.equals(theirs):
            continue
        for our_form, keys in our_forms.items():
            found = pc.is_in(keys, shaped, skip_nulls=True).true_count
            if found > most and not _drops_what_both_have(our_form, their_form, our_forms["exact"], theirs):
                most, chosen = found, (our_form, shaped)
    if chosen is None:
        return best
    return Match(chosen[1], _rows(forms[chosen[0]](ours), chosen[1]), chosen[0])


def rival_folder(ours: pa.Array, theirs: pa.Array, guess: Match) -> tuple[int, int] | None:
    """Finds a level of folders that fits the table as well as a guess that drops it, and a sample that it matches.

    Classes named 0 to 9 are no rival to files named 0 to 999, if the table has a row for each file and no other.
    """
    matched = guess.rows >= 0
    if ours.type == pa.int64() or (guess.form in ("exact", "path") and matched.any()):
        return None
    used = len(np.unique(guess.rows[matched]))
    uses_all = used == len(guess.table_keys.drop_null().unique())
    for level in range(pc.max(pc.count_substring(ours, "/")).as_py() or 0):
        rows = match(_without(r"/?[^/]*$")(ours), theirs, level, True).rows
        found = np.flatnonzero(rows >= 0)
        if len(found) < max(1, matched.sum()) or np.array_equal(rows, guess.rows):
            continue
        if not uses_all or len(np.unique(rows[found])) >= used:
            return level, int(found[0])
    return None


def _drops_what_both_have(our_form: str, their_form: str, ours: pa.Array, theirs: pa.Array) -> bool:
    """A guess may drop a folder that only one side names, but test/7.jpg is not train/7.jpg."""
    if {our_form, their_form} & {"exact", "path"}:
        return False
    return all(pc.any(pc.match_substring_regex(keys, r"[/\\]")).as_py() for keys in (ours, theirs))


def _rows(ours: pa.Array, theirs: pa.Array) -> NDArray[Any]:
    return numbers(pc.index_in(ours, theirs, skip_nulls=True).fill_null(-1))

"""Columns of paths as columns of files, and text labels as numbers. See internal/transform/files."""

import gc
import json
import weakref
from collections.abc import Container, Iterable, Mapping

import pyarrow as pa

from ._chain import Chain
from ._columns import CLASSES, ENCODING
from ._engine import ArgumentError
from ._opened import Opened
from ._transforms import after_map

# The classes that each open source has found for itself, by column.
_numbered: "weakref.WeakKeyDictionary[Opened, dict[str, list[str]]]" = weakref.WeakKeyDictionary()


def _holds_paths(field: pa.Field, may_be_list: bool) -> bool:
    kind = field.type
    if may_be_list and (pa.types.is_list(kind) or pa.types.is_large_list(kind)):
        kind = kind.value_type
    return kind in (pa.string(), pa.large_string()) and ENCODING not in (field.metadata or {})


def as_files(chain: Chain, columns: Iterable[str], single: Container[str]) -> Chain:
    """Those of the columns that hold text get the bytes of the files that they name. In `single`, a list names none."""
    wanted = set(columns)
    paths = [
        field.name for field in chain.schema if field.name in wanted and _holds_paths(field, field.name not in single)
    ]
    return chain.derive({"kind": "files", "columns": paths}) if paths else chain


def files(chain: Chain, templates: Mapping[str, str] | None, named: dict[str, str]) -> Chain:
    given = {**templates, **named} if isinstance(templates, Mapping) else named if templates is None else {}
    if not given or not all(isinstance(text, str) for pair in given.items() for text in pair):
        raise ArgumentError('files takes a template for each column, as in files(image="images/{id}.jpg")')
    if chain.transforms:
        return after_map(chain, "files")
    return chain.derive({"kind": "files", "templates": given})


def encode_labels(chain: Chain, column: str, classes: Iterable[str] | None) -> Chain:
    if isinstance(classes, str):
        raise ArgumentError(f"classes is a list of names, not {classes!r}")
    if chain.transforms:
        return after_map(chain, "encode_labels")
    names = None if classes is None else [str(name) for name in classes]
    view = chain.derive({"kind": "encode_labels", "column": column, "classes": names})
    if names is None and column in chain.schema.names and CLASSES not in (chain.schema.field(column).metadata or {}):
        _check_agreement(view, column)
    return view


def _check_agreement(view: Chain, column: str) -> None:
    """The engine compares a list with those beside it. Only this process knows the others that the program uses."""
    own = classes(view, column)

    def rival() -> str | None:
        for opened, columns in list(_numbered.items()):
            theirs, label = columns.get(column, []), opened.info["label"]
            differ = any(a != b for a, b in zip(own, theirs, strict=False)) and not set(own).isdisjoint(theirs)
            if differ and label != view.opened.info["label"]:
                return str(label)
        return None

    if rival():
        gc.collect()  # it may be in use no longer
    if label := rival():
        raise ArgumentError(
            f"{view.label} has other labels in {column!r} than {label}, so they would number them differently: "
            f"pass classes=train.classes({column!r}), or a list of the names"
        )
    _numbered.setdefault(view.opened, {})[column] = own


def classes(chain: Chain, column: str) -> list[str]:
    schema = chain.schema
    names = (schema.field(column).metadata or {}).get(CLASSES) if column in schema.names else None
    if names is None:
        raise ArgumentError(f"{chain.label} has no column {column!r} whose classes have names: see encode_labels")
    return list(json.loads(names))

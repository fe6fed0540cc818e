"""`headrace.open`."""

import contextlib
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from ._cache import Cache, cache_request
from ._dataset import Dataset
from ._engine import ArgumentError
from ._lakehouse.catalog import CatalogEntry
from ._ranks import detect
from ._source import Location, index_request, locations, open_chain, source_request

Pattern = str | list[str]


def open(
    source: Location | Iterable[Location],
    format: str | None = None,
    *,
    name: str | None = None,
    split: str | None = None,
    pattern: Pattern | Mapping[str, Pattern] | None = None,
    version: int | str | None = None,
    columns: Iterable[str] | None = None,
    index: bool | Location | None = None,
    cache: Cache | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    storage_options: Mapping[str, Any] | None = None,
    format_options: Mapping[str, Any] | None = None,
    allow: Location | Iterable[Location] | None = None,
    allow_pickle: bool = False,
) -> Dataset:
    """Opens data where it lies.

    Args:
        source: A file, folder, prefix, glob or braces, or a list of them: paths, or URLs of any store. A Flyte
            file or directory is read where it lies, and so is a pyiceberg table.
        format: The format, if it should not be detected.
        name: The configuration, in a layout that has several.
        split: The split, in a layout that has several.
        pattern: Makes columns of parts of the paths, as "{label}/*.jpg" does. In a list, it gathers the files that
            agree in those parts. A dict names the columns of files, and pairs them.
        version: That of a Delta Lake, Iceberg, Hudi or Lance table, or of packed data. By default, the latest.
        columns: The columns to read.
        index: True builds a missing index, False uses none, and a path or URL names an index. By default
            data is indexed if it carries or has a published index, or is at most 4 GiB.
        cache: A folder on a local disk that keeps what was read, under a cap. By default nothing is kept.
        on_error: With "skip", a bad sample's slot holds a repeat, and batches have a `__pad__` mask.
        storage_options: Settings of the store, such as `endpoint`, `profile` or `outage_timeout`.
        format_options: Settings of the format, such as a CSV's `delimiter`.
        allow: Folders or URLs, beside the opened folder, in which a column of paths or a table's log may name files.
        allow_pickle: Unpickles pickled columns, which runs any code that the data holds. Otherwise they stay bytes.
    """
    chosen = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    if chosen == []:
        raise ArgumentError("columns is empty: name at least one, or leave it out to read all")
    if pattern is not None:
        written = json.dumps(dict(pattern) if isinstance(pattern, Mapping) else pattern, default=str)
        format_options = {**(format_options or {}), "pattern": written}
    if version is not None:
        if "version" in (format_options or {}):
            raise ArgumentError("the version is given twice: leave it out of format_options")
        format_options = {**(format_options or {}), "version": version}
    if catalog := CatalogEntry.of(source):
        source = vars(source)["metadata_location"]
    request = {
        **source_request(source, format, name, split, on_error, storage_options, format_options),
        "columns": chosen,
        "allow": locations(allow or ()),
        "index": index_request(index),
        "cache": cache_request(cache),
    }
    chain = open_chain(request, allow_pickle)
    chain.opened.catalog = catalog
    if chain.opened.may_move:
        with contextlib.suppress(ArgumentError):  # a Loader reports what is wrong with a launcher's variables
            chain.opened.driver = os.getpid() if detect().world_size == 1 else None
    return Dataset(chain)

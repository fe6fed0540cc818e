"""Asks an Iceberg table's catalog which metadata file is committed."""

from typing import Any

from .._engine import Error


class CatalogEntry:
    """Of a pyiceberg table. It pickles, which a catalog's connection does not."""

    def __init__(self, table: Any) -> None:
        self._catalog, self._name = table.catalog, table.name()
        self._login = type(table.catalog), table.catalog.name, table.catalog.properties

    @classmethod
    def of(cls, source: object) -> "CatalogEntry | None":
        kinds = {(kind.__module__, kind.__name__) for kind in type(source).__mro__}
        return cls(source) if ("pyiceberg.table", "Table") in kinds else None

    def metadata_location(self) -> str:
        kind, name, properties = self._login
        try:
            self._catalog = self._catalog or kind(name, **properties)
            return str(self._catalog.load_table(self._name).metadata_location)
        except Exception as cause:
            table = ".".join(self._name)
            raise Error(f"the catalog {name} does not give {table} ({cause!r}): open its metadata location") from cause

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_catalog": None}

"""Evaluates one expression with DuckDB, which sees only the columns that it is handed: no file and no network."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from .._columns import ENCODING
from .._engine import ArgumentError, Error

# A column, and then fields of the structs in it.
Path = tuple[str, ...]
Parameters = Sequence[Any] | Mapping[str, Any] | None

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_access": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "memory_limit": "512MB",
    "threads": 4,
}
_NOT_OF_ONE_SAMPLE = {
    "SUBQUERY": "a subquery",
    "WINDOW": "a window function",
    "STAR": "* or COLUMNS",
    "POSITIONAL_REFERENCE": "a column's number",
}
# What depends on the clock or the machine. DuckDB's catalogue marks only random functions and the like as volatile.
_CHANGING = re.compile(r"(get_)?current_\w+|pg_\w+|now|today|ago|localtime(stamp)?|transaction_timestamp|txid_current")


def is_json(field: pa.Field) -> bool:
    return (field.metadata or {}).get(ENCODING) == b"json"


def is_text(field: pa.Field) -> bool:
    """JSON whose types vary is kept as plain text, so a path may lead into any."""
    return field.type in (pa.string(), pa.large_string())


class Database:
    def __init__(self, refusal: str) -> None:
        """Takes the reason why the engine could not do without it."""
        try:
            import duckdb
        except ImportError as cause:
            raise Error(
                f"{refusal}. All other SQL needs DuckDB: in Headrace's source folder, run pip install '.[sql]'"
            ) from cause
        self.failure = duckdb.Error
        # Text columns that are to be read as JSON.
        self.as_json: set[str] = set()
        self._connection = duckdb.connect(config=dict(_SETTINGS))
        with contextlib.suppress(duckdb.Error):  # a build without time zones has only UTC
            self._connection.execute("SET GLOBAL TimeZone = 'UTC'").fetchall()

    def rows(self, query: str, parameters: Parameters = None) -> list[Any]:
        return list(self._connection.execute(query, parameters).fetchall())

    def evaluate(self, expression: str, table: pa.Table, parameters: Parameters, where: str = "true") -> pa.Array:
        """The value for each row."""
        columns = ", ".join(self._selected(field) for field in table.schema)
        query = f"SELECT (\n{expression}\n) FROM (SELECT {columns} FROM __part__) AS __samples__ WHERE {where}"
        with contextlib.closing(self._connection.cursor()) as cursor:
            cursor.register("__part__", table)
            return cursor.sql(query, params=parameters).to_arrow_table().column(0).combine_chunks()

    def close(self) -> None:
        self._connection.close()

    def _selected(self, field: pa.Field) -> str:
        name = '"' + field.name.replace('"', '""') + '"'
        return f"TRY_CAST({name} AS JSON) AS {name}" if is_json(field) or field.name in self.as_json else name


def references(database: Database, expression: str, columns: list[str]) -> list[Path]:
    """Returns the names in an expression, and refuses all that is not a function of one sample's values."""
    statement, plain = _parsed(database, expression), _parsed(database, "1")
    items = statement.pop("select_list", [])
    del plain["select_list"]
    if len(items) != 1 or items[0].get("alias") or _without_places(statement) != _without_places(plain):
        raise _not_an_expression(expression, "it goes on after its first expression")
    volatile = database.rows("SELECT DISTINCT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'")
    changing = {name for (name,) in volatile} - {"error"}
    names: list[Path] = []
    for node in _nodes(items):
        word = ""
        if node["class"] in _NOT_OF_ONE_SAMPLE:
            raise ArgumentError(
                f"the filter {expression!r} has {_NOT_OF_ONE_SAMPLE[node['class']]}, but it sees one sample at a time: "
                "run the query on ds.metadata(), and pass its result to ds.select"
            )
        if node["class"] == "COLUMN_REF":
            names.append(tuple(node["column_names"]))
            word = names[-1][0].lower()
            if word in map(str.lower, columns) or not re.fullmatch(r"current_(date|time\w*)|localtime\w*", word):
                continue
        elif node["class"] == "FUNCTION":
            word = node["function_name"].lower()
            # In text.lower(), the column is parsed as the function's schema.
            qualifier = node.get("qualified_name", {}).get("path", [])[:-1] or [node["catalog"], node["schema"]]
            if any(qualifier):
                names.append(tuple(filter(None, qualifier)))
        since_today = word == "age" and len(node.get("arguments") or node.get("children") or ()) < 2
        if word in changing or since_today or _CHANGING.fullmatch(word):
            raise ArgumentError(
                f"the filter {expression!r} uses {word}, which would give each rank and each run other samples: "
                "pass a fixed value in parameters=, or draw a share with train_test_split"
            )
    return names


def _parsed(database: Database, expression: str) -> dict[str, Any]:
    ((text,),) = database.rows("SELECT json_serialize_sql(CAST(? AS VARCHAR))", [f"SELECT {expression}"])
    tree = json.loads(text)
    if tree["error"]:
        raise _not_an_expression(expression, tree["error_message"])
    if len(tree["statements"]) != 1:
        raise _not_an_expression(expression, "it has several statements")
    return dict(tree["statements"][0]["node"])


def _not_an_expression(expression: str, cause: str) -> Error:
    return ArgumentError(f"the filter {expression!r} is not one SQL expression ({cause}): give what follows WHERE")


def _without_places(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    return {key: _without_places(value) for key, value in tree.items() if not key.startswith("query_location")}


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict) and "class" in tree:
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(child)

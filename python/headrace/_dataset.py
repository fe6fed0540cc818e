"""An opened dataset. Each method hands over to the module of its job."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, SupportsIndex

import pyarrow as pa

from . import _arrow_stream, _decoding, _lists, _lookups, _transforms, _views
from ._chain import Chain
from ._head import head
from ._stages.chain import Staged, with_step
from ._stages.steps import MADE, Keep, Multiply
from ._tables.metadata import metadata
from ._tables.sql import Parameters
from ._tokenize import tokenized


class Dataset:
    """Samples in stored order. `headrace.open` makes one. It pickles, and works after `fork` and `spawn`."""

    __module__ = "headrace"

    def __init__(self, chain: Chain) -> None:
        self._chain = chain

    def __repr__(self) -> str:
        chain = self._chain
        samples = f"{len(self):,} samples" if self.counted else "uncounted" if isinstance(chain, Staged) else "no index"
        names = (chain.stage.base if isinstance(chain, Staged) and MADE in chain.schema.names else chain).schema.names
        columns = f"columns {names}{' before map' if chain.transforms else ''}"
        return f"<headrace.Dataset {chain.label}: {self.format}, {samples}, {columns}>"

    @property
    def format(self) -> str:
        """The format of the shards."""
        return str(self._chain.outline["format"])

    @property
    def version(self) -> int | str | None:
        """That of a Delta Lake, Iceberg, Hudi or Lance table, as `headrace.open` takes it. Other data has None."""
        version = str(self._chain.opened.info.get("version", ""))
        return int(version) if version.isdecimal() else version or None

    @property
    def counted(self) -> bool:
        """Whether the samples were counted, so that they have a length and positions."""
        return self._chain.counted

    @property
    def kind(self) -> str:
        """Says "sequential" of uncounted data, "indexed" where a sample is cheap to read alone, or else "coarse"."""
        return str(self._chain.outline["kind"])

    @property
    def schema(self) -> pa.Schema:
        """The Arrow schema of a batch. After `map`, it is that of the first few samples, which are read for it."""
        return _transforms.batch_schema(self._chain)

    def __bool__(self) -> bool:
        return bool(self._chain.outline["samples"])

    def __len__(self) -> int:
        return self._chain.length()

    def __getitem__(self, index: SupportsIndex | slice | Iterable[SupportsIndex]) -> dict[str, Any]:
        """One sample as a dict of values, or several as a dict of columns. Arrays are NumPy's."""
        return _lookups.at(self._chain, index)

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[dict[str, Any]]:
        """Several samples, read together. PyTorch's DataLoader calls this with each batch's positions."""
        return _lookups.rows_at(self._chain, indices)

    def get(self, key: Any, default: Any = _lookups.RAISE, *, column: str = "__key__") -> Any:
        """The sample with this key as a dict of values, or for a list of keys a dict of columns.

        Args:
            key: A sample's name, as `__key__` has it, or several.
            default: Is returned for a single key that no sample has. Otherwise that is a KeyError.
            column: The column that holds the keys, for data whose samples have no names.
        """
        return _lookups.get(self._chain, key, default, column=column)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Every sample in stored order, whatever the rank."""
        return _lookups.each_sample(self._chain)

    def head(self, n: int = 5, *, boxes: str | None = None) -> list[dict[str, Any]]:
        """The first samples. They show as a table, in a notebook with thumbnails, masks, boxes and players.

        Args:
            n: How many.
            boxes: How boxes that `map` has made are written, such as "xyxy", so that they can be drawn.
        """
        return head(self._chain, n, boxes)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        """Every sample in stored order, whatever the rank, for DuckDB, Polars and pyarrow. It is read as they ask."""
        return _arrow_stream.arrow_stream(self._chain, requested_schema)

    def select(self, ids: Any) -> "Dataset":
        """A view of the samples at these positions, in this order. Positions may repeat.

        Args:
            ids: A list, a range, a NumPy, PyTorch, Arrow, pandas or polars column, or a table of one column.
                A table with `__id__`, or a column of that name, holds ids of the opened dataset instead: that is what
                a query on `metadata()` gives.
        """
        return Dataset(_views.select(self._chain, ids))

    def metadata(self, columns: str | Iterable[str] | None = None) -> pa.Table:
        """A row for each sample of this view: `__id__`, its key, its small fields, and where its blobs lie.

        `columns` may hold paths to single values, such as `json.label`.
        Without `columns`, the first call reads all small fields, and keeps them with the index.
        """
        return metadata(self._chain, columns)

    def filter(
        self, sql: str | Callable[[dict[str, Any]], Any], parameters: Parameters = None, *, batched: bool = False
    ) -> "Dataset":
        """Keeps the samples that meet a condition, such as `label in (3, 5) and json.width >= 256`, or a function.

        Args:
            sql: One expression in DuckDB's SQL, as it would follow WHERE, in which null counts as false. Or a function
                that says whether to keep a sample. That runs as the samples are read, so the view is uncounted.
            parameters: The values of `?` as a list, or of `$name` as a dict.
            batched: The function takes a dict of columns, and returns True or False for each row.
        """
        if callable(sql):
            return Dataset(with_step(self._chain, Keep, sql, batched))
        return Dataset(_views.filter_by_sql(self._chain, sql, parameters))

    def join(
        self,
        table: Any,
        on: str | tuple[str, str],
        how: Literal["strict", "inner", "left"] = "strict",
        *,
        columns: str | Iterable[str] | None = None,
        suffix: str | None = None,
        duplicates: Literal["raise", "first", "list"] = "raise",
        match: Literal["exact", "path", "name", "stem", "number"] | int | None = None,
        format: str | None = None,
        storage_options: Mapping[str, Any] | None = None,
        format_options: Mapping[str, Any] | None = None,
    ) -> "Dataset":
        """Adds the columns of a table to the samples that have its keys.

        Args:
            table: A table of Arrow, pandas or polars, a dict of columns, or a path or URL for `headrace.open`.
            on: The key's column, or a pair of the dataset's and the table's. If only the table has a column of that
                name, it holds the samples' `__key__`.
            how: Samples with no row are an error ("strict"), are left out ("inner") or get nulls ("left").
            columns: The table's columns to add. By default, all but the key.
            suffix: Is added to the name of a column that the dataset has too.
            duplicates: A key on several rows is an error, gives the "first" of them, or gives a "list" of all.
            match: What is compared of a key that names a file, or the level of one of its folders, from 0.
                By default, the form of its name that matches the most samples.
            format: As in `headrace.open`, like `storage_options` and `format_options`.
        """
        options = {"format": format, "storage_options": storage_options, "format_options": format_options}
        step = {"how": how, "suffix": suffix, "duplicates": duplicates, "match": match}
        return Dataset(_views.join(self._chain, table, on, columns, options, **step))

    def train_test_split(
        self,
        test_size: float = 0.2,
        seed: int = 0,
        *,
        stratify: str | None = None,
        group: str | None = None,
        version: int | None = None,
    ) -> "tuple[Dataset, Dataset]":
        """Returns (train, test), by a hash of each sample's key, so that it keeps its side when data is added.

        Args:
            test_size: The share of the samples to test on or, as an int, their number.
            seed: Another seed gives another split.
            stratify: A column whose every value is split in that share. Added data can then move a few samples.
            group: A column, such as a patient, whose samples stay on one side.
            version: 1 gives the sides of the first release, to test a model that was trained on them.
        """
        step = {"test_size": _views.test_size(test_size), "stratify": stratify, "group": group, "version": version}
        return _pair(_views.sides(self._chain, seed, **step))

    def folds(
        self,
        k: int = 5,
        seed: int = 0,
        *,
        stratify: str | None = None,
        group: str | None = None,
        version: int | None = None,
    ) -> "Sequence[tuple[Dataset, Dataset]]":
        """Returns k pairs of (train, validation), in which each sample is validated once. See `train_test_split`."""
        step = {"folds": k, "stratify": stratify, "group": group, "version": version}
        return _views.Folds(k, lambda fold: _pair(_views.sides(self._chain, seed, fold=fold, **step)))

    def balance(
        self,
        column: str,
        temperature: float | None = None,
        *,
        shares: Mapping[Any, float] | None = None,
        samples: int | None = None,
        group: int = 1,
    ) -> "Dataset":
        """Gives each class an equal share of an epoch. A class is used up before any of its samples repeats.

        Args:
            column: Holds the class. It may be a path, such as `json.label`.
            temperature: Makes a class's share go by its size to the power of 1 / temperature: 1 changes nothing.
            shares: Each class's share, in any unit, in place of a temperature.
            samples: The length of an epoch. By default, that of this view.
            group: Draws so many samples of a class in a row, for batches of P classes by K samples.
        """
        return Dataset(_views.balance(self._chain, column, temperature, shares, samples, group))

    def weight(self, column: str, *, samples: int | None = None) -> "Dataset":
        """Draws each sample in proportion to a column of numbers. `samples` is the length of an epoch."""
        return Dataset(_views.drawn(self._chain, "weight", column, samples))

    def files(self, templates: Mapping[str, str] | None = None, /, **named: str) -> "Dataset":
        """Returns a view with columns of files' bytes, whose paths come from its rows: `files(image="img/{id}.jpg")`.

        A relative path starts at the list's own folder. `decode` needs no template for a column of whole paths.
        """
        return Dataset(_lists.files(self._chain, templates, named))

    def encode_labels(self, column: str, classes: Iterable[str] | None = None) -> "Dataset":
        """Returns a view in which a column of text, or of lists of text, holds class numbers.

        Args:
            column: Holds the labels.
            classes: Their names, in the order of their numbers. By default, all labels of the opened dataset, sorted.
        """
        return Dataset(_lists.encode_labels(self._chain, column, classes))

    def classes(self, column: str) -> list[str]:
        """The name of each number in a column of classes."""
        return _lists.classes(self._chain, column)

    def decode(self, columns: Mapping[str, Any] | None = None, /, **named: Any) -> "Dataset":
        """Returns a view whose columns are each decoded by a `headrace.Image`, `Video`, `Audio`, `Volume` or `Blob`.

        Name them as keywords or, such as "left.jpg", in a dict. A mask or boxes that would no longer fit their image
        are an error, unless None asks for them as they are stored.
        """
        return Dataset(_decoding.decode(self._chain, columns, named))

    def rename(self, names: Mapping[str, str] | None = None, /, **named: str) -> "Dataset":
        """Returns a view whose columns have other names: `rename(jpg="image")`, or a dict from old to new.

        An old name such as "jpg;png" gives each sample the first of those columns that it has.
        """
        return Dataset(_decoding.rename(self._chain, names, named))

    def tokenize(self, tokenizer: Any, column: str = "text") -> "Dataset":
        """A view in which `input_ids` replace a column of text, id for id as the tokenizer gives them.

        A column of chat messages goes through the chat template, with the column `tools` if there is one. It also gives
        `labels`, which are -100 for all but the assistant's tokens.

        Args:
            tokenizer: One of transformers or of tokenizers, its name on the Hub, its folder, or a tokenizer.json.
            column: Holds text, or lists of messages.
        """
        return Dataset(tokenized(self._chain, tokenizer, column))

    def windows(
        self,
        length: int,
        column: str | None = None,
        *,
        shift: bool = True,
        separator: int | None = None,
        eos: int | None = None,
        fit: Literal["cut", "best"] = "cut",
        boundaries: bool = False,
    ) -> "Dataset":
        """Returns a view of all tokens in windows of int64 `input_ids`, `labels` and `position_ids`.

        `position_ids` count from 0 in each window and document. Tokens that are not stored or not counted, and all
        under `fit="best"`, are packed as they are read, so that the view is uncounted.

        Args:
            length: Tokens in a window.
            column: The tokens, if that is not plain.
            shift: Each label is the token after its input. Transformers' models shift for themselves: pass False.
            separator: A token to add after each document.
            eos: A token that ends a document, where the rows do not tell.
            fit: "cut" runs windows across the ends of documents. "best" splits only those that are longer than one.
            boundaries: Adds `cu_seq_lens_q`, `max_length_q` and their `_k` to a batch, for variable-length attention.
        """
        settings: dict[str, Any] = {"shift": shift, "separator": separator, "eos": eos, "fit": fit}
        return Dataset(_decoding.windows(self._chain, length, column, boundaries=boundaries, **settings))

    def map(self, function: Callable[[dict[str, Any]], Any], batched: bool = False) -> "Dataset":
        """A view whose samples are what `function` returns. It runs when they are read.

        Args:
            function: Takes a sample as a dict, and returns the dict that replaces it.
            batched: The function takes a dict of columns, and returns one with as many rows.
        """
        return Dataset(_transforms.mapped(self._chain, function, batched))

    def flat_map(self, function: Callable[[dict[str, Any]], Any], batched: bool = False) -> "Dataset":
        """An uncounted view of all the samples that `function` makes of each. It runs as they are read.

        Args:
            function: Takes a sample as a dict, and returns or yields any number of dicts.
            batched: The function takes a dict of columns, and returns one with any number of rows.
        """
        return Dataset(with_step(self._chain, Multiply, function, batched))


def _pair(sides: tuple[Chain, Chain]) -> tuple[Dataset, Dataset]:
    return Dataset(sides[0]), Dataset(sides[1])

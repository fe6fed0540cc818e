"""A column has one form in all batches, whichever rows meet in them."""

import io
import json
import os
import tarfile

import headrace as hr
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import torch

WORKERS = pytest.mark.parametrize("workers", [0, 2])
LENGTHS = [3] * 8 + [2, 5, 4, 4] + [3] * 4


@pytest.fixture
def lists(tmp_path):
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"tokens": [n] * n}) + "\n" for n in LENGTHS))
    return hr.open(tmp_path / "a.jsonl")


@pytest.fixture(scope="module")
def arrays(tmp_path_factory):
    """One of many arrays is longer, which a scan knows and a trial is unlikely to see."""
    folder = tmp_path_factory.mktemp("arrays")
    with hr.Writer(folder) as writer:
        for i in range(1500):
            writer.write({"x": np.full(5 if i == 700 else 3, i)})
    return hr.open(folder)


def as_arrays(sample):
    tokens = np.array(sample["tokens"])
    return {"ragged": tokens, "grid": torch.ones(len(tokens), 2), "cut": tokens[:2], "pid": os.getpid()}


@WORKERS
def test_ragged_results_are_lists_in_every_batch(lists, workers):
    batches = list(hr.Loader(lists.map(as_arrays), 2, num_workers=workers))
    assert {(type(b["ragged"]), type(b["grid"]), type(b["cut"])) for b in batches} == {(list, list, torch.Tensor)}
    assert [row.tolist() for batch in batches for row in batch["ragged"]] == [[n] * n for n in LENGTHS]


def test_lookups_and_arrow_have_the_same_forms(lists):
    assert type(lists.map(as_arrays)[[0, 1]]["ragged"]) is list
    assert lists.map(as_arrays)[[8, 9]]["cut"].shape == (2, 2)
    schemas = {batch.schema for batch in hr.Loader(lists.map(as_arrays), 2, output="arrow")}
    assert schemas == {lists.map(as_arrays).schema}
    assert schemas.pop().field("ragged").type == pa.list_(pa.int64())


@WORKERS
@pytest.mark.parametrize("batched", [False, True])
def test_stored_ragged_arrays_stay_lists(arrays, workers, batched):
    def passed_on(given):
        assert not batched or type(given["x"]) is list
        return {"y": given["x"]}

    loader = hr.Loader(arrays.map(passed_on, batched).rename(y="z"), 500, num_workers=workers)
    assert [type(batch["z"]) for batch in loader] == [list] * 3


@WORKERS
@pytest.mark.parametrize("batched", [False, True])
def test_one_short_text_among_many_that_are_cut(tmp_path, workers, batched):
    def cut(given):
        codes = [np.frombuffer(text.encode()[:8], np.uint8) for text in (given["t"] if batched else [given["t"]])]
        return {"x": codes if batched else codes[0]}

    (tmp_path / "a.csv").write_text("t\n" + "".join("x" * (3 if i == 1700 else 9 + i % 7) + "\n" for i in range(3000)))
    loader = hr.Loader(hr.open(tmp_path / "a.csv").map(cut, batched), 500, num_workers=workers)
    assert [type(batch["x"]) for batch in loader] == [list] * 6


def test_arrays_cut_to_one_shape_are_stacked(arrays):
    loader = hr.Loader(arrays.map(lambda sample: {"x": sample["x"][:3]}), 500)
    assert [batch["x"].shape for batch in loader] == [(500, 3)] * 3


@WORKERS
def test_padding_to_each_batch_stays_stacked(lists, workers):
    def pad(batch):
        return {"x": torch.nn.utils.rnn.pad_sequence([torch.tensor(t) for t in batch["tokens"]], batch_first=True)}

    loader = hr.Loader(lists.map(pad, batched=True), 4, num_workers=workers)
    assert [batch["x"].shape for batch in loader] == [(4, 3), (4, 3), (4, 5), (4, 3)]


def test_trials_run_once_and_only_in_workers(lists):
    calls = []

    def counted(sample):
        calls.append(1)
        return as_arrays(sample)

    list(hr.Loader(lists.map(counted), 4, num_workers=2))
    assert not calls
    lists.map(counted)[0], list(lists.map(counted))
    assert len(calls) == 1 + 16
    loader = hr.Loader(lists.map(counted), 4)
    list(loader), list(loader)
    assert len(calls) == 17 + 3 * 16


ROWS = [{"i": i, "x": None if i == 13 else i, "y": i / 2} for i in range(24)]


def with_a_null(folder, kind):
    """Two shards, of which the second has the null."""
    for number, rows in enumerate((ROWS[:12], ROWS[12:])):
        path = folder / f"{number}.{kind}"
        if kind == "parquet":
            pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=4)
        elif kind == "csv":
            pyarrow.csv.write_csv(pa.Table.from_pylist(rows), path)
        elif kind == "json":
            path.write_text(json.dumps([{k: v for k, v in row.items() if v is not None} for row in rows]))
        else:
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


def forms(dataset, column, **options):
    return {type(batch[column]) for batch in hr.Loader(dataset, 4, **options)}


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("kind", ["parquet", "csv", "jsonl", "json"])
def test_numbers_with_a_null_are_lists_in_every_batch(tmp_path, kind, index):
    ds = hr.open(with_a_null(tmp_path, kind), index=index)
    assert (forms(ds, "x"), forms(ds, "y"), forms(ds.filter("i > 3"), "x")) == ({list}, {torch.Tensor}, {list})
    assert [x for batch in hr.Loader(ds, 4) for x in batch["x"]] == [row["x"] for row in ROWS]
    assert forms(ds.filter("x is not null"), "x") == {torch.Tensor}
    assert forms(hr.mix([ds, ds.filter("x is not null")], [1, 1]), "x", steps=12) == {list}


def test_a_column_that_a_shard_or_a_sample_lacks(tmp_path):
    for number in range(2):
        with tarfile.open(tmp_path / f"{number}.tar", "w") as archive:
            for i in range(8):
                array = io.BytesIO()
                np.save(array, np.full(3, i))
                members = {"id": b"1", "cls": b"2" * number, "npy": b"" if (number, i) == (1, 5) else array.getvalue()}
                for field, data in filter(lambda member: member[1], members.items()):
                    info = tarfile.TarInfo(f"{number}{i}.{field}")
                    info.size = len(data)
                    archive.addfile(info, io.BytesIO(data))
    ds = hr.open(tmp_path)
    assert [forms(ds, name) for name in ("id", "cls", "npy")] == [{torch.Tensor}, {list}, {list}]
    assert next(iter(hr.Loader(ds, 4)))["npy"][2].tolist() == [2, 2, 2]
    assert forms(ds.select(range(8, 12)), "cls") == {torch.Tensor}


def test_a_join_knows_which_nulls_it_gives(tmp_path):
    ds = hr.open(with_a_null(tmp_path, "jsonl"))
    labels = pa.table({"i": range(1, 26), "label": [*range(24), None]})
    assert forms(ds.join(labels, on="i", how="left"), "label") == {list}
    assert forms(ds.join(labels, on="i", how="inner"), "label") == {torch.Tensor}


@pytest.mark.parametrize("format", ["parquet", "webdataset"])
def test_packed_data_keeps_the_form(tmp_path, format):
    (source := tmp_path / "source").mkdir()
    hr.pack(hr.open(with_a_null(source, "jsonl")), tmp_path / "packed", format=format)
    assert [forms(hr.open(tmp_path / "packed"), name) for name in "xy"] == [{list}, {torch.Tensor}]

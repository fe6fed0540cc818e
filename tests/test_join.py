"""ds.join."""

import pickle

import headrace as hr
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from table_cases import column, ids, labelled

COUNT = 12
TABLE = pa.table({"id": [f"{i:05}" for i in reversed(range(COUNT))], "target": list(reversed(range(COUNT)))})


@pytest.fixture
def ds(tmp_path):
    return labelled(tmp_path / "data", COUNT)


def files(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(name.encode())
    return hr.open(folder, "files")


def test_every_kind_of_table(ds, tmp_path, s3):
    frame = TABLE.to_pandas()
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    pq.write_table(TABLE, tmp_path / "t.parquet")
    s3.put("t.csv", (tmp_path / "t.csv").read_bytes())
    paths = [tmp_path / "t.csv", tmp_path / "t.jsonl", str(tmp_path / "t.parquet"), f"{s3.url}/t.csv"]
    frames = [frame, frame.set_index("id"), frame.sample(frac=1), pl.DataFrame(TABLE), pl.DataFrame(TABLE).lazy()]
    for table in [TABLE, TABLE.to_batches()[0], TABLE.to_pydict(), *frames, *paths]:
        view = ds.join(table, on="id")
        assert view.schema.names == [*ds.schema.names, "target"]
        assert column(view, "target") == view.metadata()["target"].to_pylist() == list(range(COUNT))


def test_storage_options_reach_the_table(ds, s3, monkeypatch):
    s3.put("t.csv", TABLE.to_pandas().to_csv(index=False).encode())
    endpoint = s3.variables["AWS_ENDPOINT_URL"]
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{endpoint}/wrong")
    assert ds.join(f"{s3.url}/t.csv", "id", storage_options={"endpoint": endpoint})[3]["target"] == 3


@pytest.mark.parametrize(
    ("names", "keys"),
    [
        (["a/007.jpg", "a/100.jpg"], ["a/007.jpg", "a/100.jpg"]),
        (["a/007.jpg", "a/100.jpg"], ["a/007", "a/100"]),
        (["a/007.jpg", "a/100.jpg"], ["007.jpg", "100.jpg"]),
        (["a/007.jpg", "a/100.jpg"], ["007", "100"]),
        (["a/007.jpg", "a/100.jpg"], [7, 100]),
        (["a/007.jpg", "a/100.jpg"], [7.0, 100.0]),
        (["07.jpg", "7.jpg"], ["07", "7"]),
        (["0.jpg", "1.jpg"], ["images/0.jpg", "images/1.jpg"]),
        (["1.2.826.1.dcm", "1.2.826.2.dcm"], ["1.2.826.1", "1.2.826.2"]),
        (["a.left.nii.gz", "a.right.nii.gz"], ["a.left", "a.right"]),
    ],
)
def test_spellings_of_a_file(tmp_path, names, keys):
    view = files(tmp_path, names).join({"image_id": keys[::-1], "n": [1, 0]}, on="image_id")
    assert column(view, "n") == [0, 1]


def test_a_guess_never_mixes_files_up(tmp_path):
    ds = files(tmp_path, ["left/1.jpg", "right/1.jpg"])
    with pytest.raises(hr.Error, match=r"different samples get one row.*match=\"stem\""):
        ds.join({"id": ["1"], "n": [5]}, "id")
    assert column(ds.join({"id": ["1"], "n": [5]}, "id", match="stem"), "n") == [5, 5]
    assert column(ds.join({"id": ["right/1.jpg"], "n": [5]}, "id", "left"), "n") == [None, 5]


@pytest.mark.parametrize("ids_of", [int, str])
@pytest.mark.parametrize("shape", ["{}/{}.dcm", "site/{}/{}.dcm", "{}/study/{}"])
def test_a_folder_that_fits_as_well_as_the_name(tmp_path, shape, ids_of):
    ds = files(tmp_path, [shape.format(*pair) for pair in [(1, 3), (2, 4), (3, 2), (4, 1)]])
    table, level = {"id": [ids_of(i) for i in (1, 2, 3, 4)], "n": [10, 20, 30, 40]}, shape.split("/").index("{}")
    with pytest.raises(hr.Error, match=rf'such as "1" of.*match={level}.*also fit.*match="(stem|name)"'):
        ds.join(table, "id")
    assert column(ds.join(table, "id", match=level), "n") == [10, 20, 30, 40]
    assert column(ds.join(table, "id", match="stem"), "n") == [30, 40, 20, 10]


def test_only_a_folder_fits(tmp_path):
    ds, table = files(tmp_path, ["007/a.dcm", "007/b.dcm", "008/a.dcm"]), {"id": [8, 7], "n": [80, 70]}
    with pytest.raises(hr.Error, match=r'such as "007" of "007/a.dcm": for that, pass match=0$'):
        ds.join(table, "id")
    assert column(ds.join(table, "id", match=0), "n") == [70, 70, 80]


def test_numbered_classes_are_no_rival(tmp_path):
    ds = files(tmp_path, ["0/1.png", "0/2.png", "1/0.png", "1/3.png"])
    assert column(ds.join({"id": [0, 1, 2, 3], "n": [0, 10, 20, 30]}, "id"), "n") == [10, 20, 0, 30]


def test_many_samples_to_a_row_by_a_path(ds):
    view = ds.join({"who": ["p2", "p1", "p0"], "age": [62, 61, 60]}, on=("json.patient", "who"))
    assert column(view, "age") == [60 + i // 5 for i in range(COUNT)]
    view = view.join({"age": ["060", "61", "62"], "old": [False, False, True]}, on="age")
    assert ids(pickle.loads(pickle.dumps(view)).filter("old")) == [10, 11]


def test_unmatched_keys_are_reported(ds, caplog):
    table = {"id": [0, 1, 5, 77, None], "target": [10, 11, 15, 87, 0]}
    report = r'9 of 12 samples are unmatched.*"train/00002".*2 of the table.s 5 rows match no sample, such as 77, null'
    with pytest.raises(hr.Error, match=report + '.*how="inner"'):
        ds.join(table, "id")
    inner = ds.join(table, "id", "inner")
    assert "9 of 12 samples are unmatched" in caplog.text
    assert (ids(inner), column(inner, "target")) == ([0, 1, 5], [10, 11, 15])
    assert inner.select([2, 0]).metadata()["target"].to_pylist() == [15, 10]
    left = ds.join(table, "id", "left")
    assert column(left, "target") == left.metadata()["target"].to_pylist() == [10, 11, *[None] * 3, 15, *[None] * 6]
    with pytest.raises(hr.Error, match=r'no sample.s key.*"train/00000".*"x"'):
        ds.join({"id": ["x"], "target": [1]}, "id", "left")


def test_duplicate_keys(ds):
    view, boxes = ds.select([1, 0]), {"id": [1, 0, 1, 9, 9, 1], "box": [10, 20, 30, 40, 50, 60]}
    with pytest.raises(hr.Error, match="duplicate keys: 1 are on several rows, such as 1"):
        view.join(boxes, "id")
    assert column(view.join(boxes, "id", duplicates="first"), "box") == [10, 20]
    assert column(view.join(boxes, "id", duplicates="list"), "box") == [[10, 30, 60], [20]]


def test_name_clashes(ds):
    table = TABLE.append_column("cls", TABLE["target"])
    with pytest.raises(hr.Error, match=r'both .* have "cls".*suffix='):
        ds.join(table, "id")
    assert ds.join(table, "id", suffix="_csv")[5]["cls_csv"] == 5
    assert ds.join(table, "id", columns=["id"])[5]["id"] == "00005"
    assert ids(ds.rename(cls="old").join(table, "id").rename(cls="new").filter("new = 7 and old = 2")) == [7]


def test_embeddings_become_tensors(ds):
    vectors = np.random.default_rng(0).random((COUNT, 2, 3), np.float32)
    view = ds.join({"__id__": np.arange(COUNT), "vector": vectors}, on="__id__")
    np.testing.assert_array_equal(view[[4, 2]]["vector"], vectors[[4, 2]])


def test_bad_arguments(ds):
    for arguments, message in [
        ((TABLE, "image"), 'no column "image": its columns are id, target'),
        ((TABLE, ("name", "id")), 'no column "name"'),
        ((TABLE, ("json", "id")), "one value a sample"),
        ((TABLE, 3), "on is a column's name"),
        ((TABLE, "id", "outer"), "how is one of"),
        ((TABLE.select(["id"]), "id"), "no column beside its key"),
        ((TABLE[:0], "id"), "no rows"),
        (({"id": [0.5], "n": [1]}, "id"), "whole numbers"),
        ((pd.DataFrame({"id": [1, "a"]}), "id"), "cannot be made into an Arrow table"),
        ((7, "id"), "cannot be made into an Arrow table"),
    ]:
        with pytest.raises(hr.Error, match=message):
            ds.join(*arguments)
    with pytest.raises(hr.Error, match="call join first"):
        ds.map(dict).join(TABLE, "id")


def test_a_filter_tells_apart_joined_columns_that_end_up_with_one_name(tmp_path):
    (tmp_path / "a.jsonl").write_text("".join(f'{{"n": {n}, "x": 0}}\n' for n in range(4)))
    (tmp_path / "labels.csv").write_text("n,x,x_r\n0,1,0\n1,1,0\n2,1,0\n3,0,1\n")
    ds = hr.open(tmp_path / "a.jsonl")
    joined = [ds.join(tmp_path / "labels.csv", "n", columns=[name], suffix="_r") for name in ("x", "x_r")]
    assert [len(each.filter("x_r = 1")) for each in joined] == [3, 1]

"""Views of a Lance dataset."""

import gc
import io
import json
import pickle
import threading
from collections import Counter

import headrace as hr
import numpy as np
import pyarrow as pa
import pytest
from headrace._lance.snapshot import Snapshot
from PIL import Image
from table_cases import column

lance = pytest.importorskip("lance")

LIVE = [n for n in range(600) if n % 7]


def png(n):
    file = io.BytesIO()
    Image.new("RGB", (8, 8), (n % 256, 0, 0)).save(file, "png")
    return file.getvalue()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    numbers, folder = range(600), tmp_path_factory.mktemp("lance")
    table = pa.table(
        {
            "n": numbers,
            "name": [f"row {n}" for n in numbers],
            "facts": [{"rare": n % 10 == 1, "boxes": [[n]] * (n % 3)} for n in numbers],
            "notes": pa.array([json.dumps({"third": n % 3}) for n in numbers], pa.json_()),
            "vector": pa.FixedSizeListArray.from_arrays(pa.array(np.arange(1200, dtype=np.float32)), 2),
            "image": [png(n) for n in numbers],
        }
    )
    lance.write_dataset(table, folder, max_rows_per_file=150).delete("n % 7 = 0")
    return folder


def test_views_that_choose(path):
    ds = hr.open(path)
    assert ds.metadata().column_names == ["__id__", "n", "name", "facts", "notes", "vector"]
    assert ds.metadata()["n"].to_pylist() == LIVE
    view, want = ds.filter("facts.rare and notes.third = 1"), [n for n in LIVE if n % 30 == 1]
    assert column(view, "n") == [row["n"] for row in view] == want
    assert view[[2, 0]]["n"].tolist() == [want[2], want[0]]
    assert view.get("row 31", column="name")["image"] == png(31)
    assert Counter(n % 10 == 1 for n in column(ds.balance("facts.rare", samples=200), "n")) == {True: 100, False: 100}
    train, test = ds.train_test_split(group="name", stratify="notes.third")
    assert sorted(column(train, "n") + column(test, "n")) == LIVE
    assert column(hr.open(path, columns=["name"]).filter("n = 5"), "name") == ["row 5"]


def test_map(path):
    view = hr.open(path).filter("n < 4").map(lambda row: {"twice": 2 * row["n"]})
    assert view.schema.names == ["twice"]
    assert list(view) == [{"twice": 2}, {"twice": 4}, {"twice": 6}]
    assert view[1] == {"twice": 4}
    assert next(iter(hr.Loader(view, 3, output="numpy")))["twice"].tolist() == [2, 4, 6]


def test_rows_through_the_engine_are_the_same_in_the_same_order(path, monkeypatch):
    ds, takes, take = hr.open(path), [], Snapshot.take
    joined = pickle.loads(pickle.dumps(ds.join({"n": LIVE, "minus": [-n for n in LIVE]}, on="n")))
    options = {"shuffle": True, "output": "arrow", "with_ids": True}
    want = pa.Table.from_batches(hr.Loader(ds, 64, **options))
    monkeypatch.setattr(Snapshot, "take", lambda self, ids: takes.append(len(ids)) or take(self, ids))
    got = pa.Table.from_batches(hr.Loader(joined, 64, **options))
    assert got.drop_columns("minus").equals(want)
    assert got["minus"].to_pylist() == [-n for n in want["n"].to_pylist()]
    takes.clear()
    assert joined[::2]["minus"].tolist() == [-n for n in LIVE[::2]]
    assert len(takes) < len(LIVE) / 2 / 4
    assert next(iter(joined))["notes"] == {"third": 1}


def test_rename_and_decode(path):
    view = (
        hr.open(path).rename(image="picture", n="number").filter("number > 590").decode(picture=hr.Image(4), facts=None)
    )
    batch = next(iter(hr.Loader(view, 4, output="numpy")))
    assert batch["picture"].shape == (4, 3, 4, 4)
    assert batch["picture"][:, 0, 0, 0].tolist() == (batch["number"] % 256).tolist() == [79, 80, 81, 82]


def test_a_failed_take_is_an_error_and_the_next_one_works(path, monkeypatch):
    joined = hr.open(path).join({"n": LIVE, "same": LIVE}, on="n")
    with monkeypatch.context() as patch:
        patch.setattr(Snapshot, "take", lambda self, ids: 1 / 0)
        for _ in range(6):
            with pytest.raises(hr.Error, match="pylance cannot read it: division by zero"):
                joined[0]
    assert joined[0]["same"] == 1


def test_the_threads_end_with_the_dataset(path):
    before = set(threading.enumerate())
    joined = hr.open(path).join({"n": LIVE, "same": LIVE}, on="n")
    joined[0]
    started = [thread for thread in set(threading.enumerate()) - before if thread.name == "headrace-rows"]
    assert started
    del joined
    gc.collect()
    for thread in started:
        thread.join(20)
        assert not thread.is_alive()


def test_blobs(path):
    from headrace._blob import Blob

    assert hr.open(path).decode(image=Blob())[0]["image"].read() == png(1)

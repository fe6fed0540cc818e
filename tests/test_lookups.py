"""ds.get, and a Dataset under PyTorch's own DataLoader."""

import pickle

import headrace as hr
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from support import payload, write_tar
from table_cases import labelled


@pytest.fixture
def ds(tmp_path):
    return labelled(tmp_path, 100)


def test_get(ds):
    assert ds.get("train/00007") == ds[7]
    keys = ["train/00009", "train/00002", "train/00009"]
    for several in (keys, np.array(keys), ds.select([9, 2, 9]).metadata()["__key__"]):
        assert ds.get(several)["jpg"] == [payload(9), payload(2), payload(9)]
    assert ds.get([])["jpg"] == []
    assert ds.get(np.int32(105), column="json.width") == ds[5]
    assert ds.map(lambda sample: {"n": len(sample["jpg"])}).get("train/00001")["n"] == 40


def test_get_respects_the_view(ds):
    ds.get("train/00000")
    view = pickle.loads(pickle.dumps(ds.select([50, 3, 3])))
    assert view.get("train/00003") == ds[3]
    assert view.get("train/00000", None) is None
    with pytest.raises(KeyError, match="no sample whose __key__ is 'train/00000', nor 1 more of the 3 keys"):
        view.get(["train/00050", "train/00000", "x"])
    with pytest.raises(hr.Error, match="holds text"):
        view.get(3)


def test_duplicate_keys(tmp_path):
    write_tar(tmp_path / "0.tar", [("a", {"cls": b"0"}), ("b", {"cls": b"1"})])
    write_tar(tmp_path / "1.tar", [("a", {"cls": b"2"})])
    ds = hr.open(tmp_path)
    assert ds.get("b")["cls"] == 1
    with pytest.raises(hr.Error, match=r"duplicate keys.*\[0 2\]"):
        ds.get("a")


def test_data_without_names(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": 5}\n{"id": null}\n{"id": 9}\n')
    ds = hr.open(tmp_path)
    with pytest.raises(hr.Error, match="column="):
        ds.get(9)
    assert ds.get(9, column="id") == {"id": 9}
    assert ds.get(0, None, column="id") is None


def test_a_warm_get_is_one_request(ds, tmp_path, s3):
    remote = hr.open(s3.upload(tmp_path))

    def requests():
        """A loader's counts are those of the whole source, and this one reads a single sample."""
        loader = hr.Loader(remote.select([0]), 1, output="numpy")
        list(loader)
        return loader.stats()["requests"]

    remote.get("train/00001")
    first, second = requests(), requests()
    assert remote.get("train/00077")["jpg"] == payload(77)
    assert requests() - second == second - first + 1


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stock_data_loader_fetches_a_batch_at_a_time(ds, workers, monkeypatch):
    monkeypatch.setattr(hr.Dataset, "__getitem__", None)
    view = ds.filter("cls > 0")
    order = np.random.default_rng(0).permutation(len(view)).tolist()
    context = "fork" if workers else None
    batches = list(
        torch.utils.data.DataLoader(view, 8, sampler=order, num_workers=workers, multiprocessing_context=context)
    )
    want = view.metadata()["__id__"].take(order).to_pylist()
    assert [image for batch in batches for image in batch["jpg"]] == [payload(i) for i in want]
    assert batches[0]["json"]["width"].tolist() == [100 + i for i in want[:8]]


def test_unsigned_keys_are_numbers(tmp_path):
    pq.write_table(pa.table({"id": pa.array([5, 2**64 - 1], pa.uint64()), "x": [0, 1]}), tmp_path / "a.parquet")
    ds = hr.open(tmp_path / "a.parquet")
    assert ds.get([2**64 - 1, 5], column="id")["x"].tolist() == [1, 0] and ds.get(-1, None, column="id") is None


@pytest.mark.parametrize("index", ["jpg", 1.5, None, [True, False]])
def test_what_is_no_position_is_refused(ds, index):
    with pytest.raises(hr.Error, match="position") as caught:
        ds[index]
    assert isinstance(caught.value, TypeError)

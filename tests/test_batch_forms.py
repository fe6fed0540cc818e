"""A column has one form in all batches, whichever rows meet in them."""

import json
import os

import headrace as hr
import numpy as np
import pyarrow as pa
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

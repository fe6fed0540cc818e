import gc
import json
import logging
import multiprocessing
import os
import pickle
import subprocess
import sys
import tempfile
from collections import Counter

import headrace as hr
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from planned_views import balanced_by, ids_of, kept, weighted_by
from support import flat, loaders, payload, run_steps, write_shards, write_tar

N = 600
RANDOM = np.random.default_rng(0)
MASK = RANDOM.random(N) < 0.3
CHOSEN = RANDOM.integers(0, N, 333)
CLASSES = np.repeat([0, 1, 2, 3], [500, 80, 15, 5])[RANDOM.permutation(N)]
WEIGHTS = RANDOM.random(N) ** 4


@pytest.fixture(scope="module", params=["tar", "tar.gz", "parquet"])
def ds(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    if request.param == "parquet":
        table = pa.table({"cls": np.arange(N), "bin": [payload(i) for i in range(N)]})
        pq.write_table(table, folder / "data.parquet", row_group_size=70)
    else:
        write_shards(folder, [250, 1, 149, 200], suffix=f".{request.param}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        return hr.open(folder)


@pytest.fixture
def numbers(tmp_path):
    np.save(tmp_path / "cls.npy", np.arange(50_000))
    return hr.open(tmp_path / "cls.npy")


def epoch(view, batch_size=32, **options):
    return flat(batch["cls"].tolist() for batch in hr.Loader(view, batch_size, output="numpy", **options))


VIEWS = {
    "select": lambda ds: ds.select(CHOSEN),
    "keep": lambda ds: kept(ds, MASK),
    "balance": lambda ds: balanced_by(ds, CLASSES, np.ones(4), 401),
    "groups": lambda ds: balanced_by(ds, CLASSES, np.ones(4), 402, group=2),
    "weight": lambda ds: weighted_by(ds, WEIGHTS, 397),
    "balance of a filter": lambda ds: balanced_by(kept(ds, MASK), CLASSES[MASK], np.ones(4), 333),
}


@pytest.mark.parametrize("shuffle", [False, True, hr.Shuffle(window=4000)])
@pytest.mark.parametrize("name", VIEWS)
def test_every_view_has_equal_steps_and_resumes_on_other_ranks(ds, name, shuffle):
    view = VIEWS[name](ds)
    options = {"shuffle": shuffle, "seed": 3, "pad": True}
    whole = run_steps(loaders(view, 2, 12, **options))
    assert len(flat(whole)) == len(view)
    assert run_steps(loaders(VIEWS[name](ds), 2, 12, **options)) == whole
    if view._chain.drawn or (shuffle and ds.kind == "indexed"):
        assert run_steps(loaders(view, 3, 8, **options)) == whole

    ranks = loaders(view, 2, 12, **options)
    before = run_steps(ranks, 3)
    state = ranks[1].state_dict()
    assert state == ranks[0].state_dict() and len(json.dumps(state)) < 500
    assert before + run_steps(loaders(view, 2, 12, state, **options)) == whole
    assert sorted(flat(before + run_steps(loaders(view, 5, 2, state, **options)))) == sorted(flat(whole))
    with pytest.raises(hr.Error, match="another view"):
        loaders(ds.select(np.arange(len(view))), 1, 8, state)


def test_select_keeps_order_repeats_ids_and_values(ds):
    view = ds.select(CHOSEN)
    assert epoch(view) == CHOSEN.tolist() == ids_of(view).tolist()
    assert view[[5, 0, -1]]["cls"].tolist() == CHOSEN[[5, 0, -1]].tolist()
    seen = []
    for batch in hr.Loader(view, 50, shuffle=True, with_ids=True, output="numpy"):
        assert batch["__id__"].tolist() == batch["cls"].tolist()
        assert batch["bin"] == [payload(i) for i in batch["cls"].tolist()]
        seen += batch["cls"].tolist()
    assert sorted(seen) == sorted(CHOSEN.tolist()) != seen
    assert ids_of(ds) is None


def test_views_compose(ds):
    inner = np.flatnonzero(MASK)[::-1][[3, 3, 9, 0]]
    assert epoch(kept(ds, MASK).select(range(MASK.sum() - 1, -1, -1)).select([3, 3, 9, 0])) == inner.tolist()
    assert epoch(kept(ds.select(CHOSEN), CHOSEN % 2 == 0)) == CHOSEN[CHOSEN % 2 == 0].tolist()
    balanced = balanced_by(ds, CLASSES, np.ones(4), 100)
    assert epoch(balanced.select(range(10))) == epoch(balanced)[:10] == balanced[:10]["cls"].tolist()
    with pytest.raises(hr.Error, match="before balance"):
        ids_of(balanced)


def test_a_rank_with_nothing_left_repeats_a_sample_of_the_view(ds):
    for shuffle in (False, True):
        last = [list(loader)[-1]["cls"].tolist() for loader in loaders(ds.select([70, 9, 400]), 2, 1, shuffle=shuffle)]
        assert last[0] == last[1] and last[0][0] in (70, 9, 400)


def test_select_takes_the_results_of_outside_queries(numbers):
    import duckdb
    import pandas as pd
    import polars as pl

    ids = [7, 3, 3, 40_000]
    table = pa.table({"n": ids})
    for given in (
        tuple(ids), iter(ids), np.array(ids, np.uint16), pa.array(ids), table["n"], table, table.to_reader(),
        pd.Series(ids, dtype="Int64"), pd.DataFrame({"n": ids}), pl.Series(ids), pl.DataFrame({"n": ids}),
        duckdb.from_arrow(table), duckdb.from_arrow(table).fetchall(),
    ):  # fmt: skip
        assert ids_of(numbers.select(given)).tolist() == ids
    view = numbers.select([40_000, 1, 3, 7])
    for kind in (pa.table, pd.DataFrame, pl.DataFrame):
        assert ids_of(view.select(kind({"score": [0.5] * 4, "__id__": ids}))).tolist() == ids
    with pytest.raises(hr.Error, match="__id__ 2, which this view does not hold"):
        view.select(pa.table({"__id__": [2]}))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda ds: ds.select([]), "no ids"),
        (lambda ds: ds.select([0, N]), "samples 0 to 599"),
        (lambda ds: ds.select([-1]), "given -1"),
        (lambda ds: ds.select([1.5]), "whole numbers"),
        (lambda ds: ds.select(pa.array([1, None])), "none missing"),
        (lambda ds: ds.select("12"), "not str"),
        (lambda ds: ds.select(3), "not int"),
        (lambda ds: ds.select(MASK), "not a mask"),
        (lambda ds: ds.select(pa.table({"a": [1], "b": [2]})), "one column"),
        (lambda ds: balanced_by(ds, CLASSES, [0, 0, 0, 0, 1]), "must be positive"),
        (lambda ds: balanced_by(ds, CLASSES, np.ones(4), 10, group=4), "groups of 4"),
        (lambda ds: hr.Loader(balanced_by(ds, CLASSES, np.ones(4), group=4), 6, output="numpy"), "groups of 4"),
    ],
)
def test_bad_input_is_explained(ds, make, message):
    with pytest.raises(hr.Error, match=message):
        make(ds)


def test_positions_and_draws_of_uncounted_data_are_refused_with_the_remedy(tmp_path):
    ds = hr.open(write_shards(tmp_path, [3]), index=False)
    for make in VIEWS.values():
        with pytest.raises(hr.Error, match="index=True"):
            make(ds)


@pytest.mark.parametrize("by_weight", [False, True])
def test_a_class_is_used_up_before_it_repeats(ds, by_weight):
    sizes = np.bincount(CLASSES)
    ds = ds.join({"cls": np.arange(N), "class": CLASSES, "weight": 1 / sizes[CLASSES]}, "cls")
    view = ds.weight("weight", samples=404) if by_weight else ds.balance("class", samples=404)
    loader, counts = hr.Loader(view, 64, shuffle=True, output="numpy"), np.zeros(N, int)
    for _ in range(5):
        ids = flat(batch["cls"].tolist() for batch in loader)
        assert np.bincount(CLASSES[ids]).tolist() == [101] * 4
        for i in ids:
            assert counts[i] == counts[CLASSES[i] == CLASSES].min()
            counts[i] += 1
    assert counts.min() == 1


def test_batches_are_classes_by_samples_on_every_rank(ds):
    classes = np.arange(N) % 37
    view = balanced_by(ds, classes, np.ones(37), 1440, group=4)
    for world_size in (1, 3, 6):
        for loader in loaders(view, world_size, 24, shuffle=True):
            for batch in loader:
                groups = classes[batch["cls"]].reshape(6, 4)
                assert (groups == groups[:, :1]).all() and len(set(groups[:, 0])) == 6
                assert len(set(batch["cls"])) == 24


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_weights_give_the_floor_or_the_ceiling_and_are_fair(numbers, dtype):
    weights = (np.random.default_rng(1).pareto(1.2, len(numbers)) * (np.arange(len(numbers)) % 9 > 0)).astype(dtype)
    expected = weights.astype(float) / weights.sum(dtype=float) * 20_000
    loader, total = hr.Loader(weighted_by(numbers, weights, 20_000), 5000, shuffle=True, output="arrow"), 0
    for _ in range(16):
        counts = np.bincount(np.concatenate([batch.column(0) for batch in loader]), minlength=len(numbers))
        assert (np.floor(expected) <= counts).all() and (counts <= np.ceil(expected)).all()
        total += counts
    assert np.abs(total - 16 * expected).max() < 2


def test_joined_columns_follow_their_samples(ds):
    ids = np.arange(N - 1, -1, -2)
    table = pa.table(
        {
            "cls": ids,
            "caption": pa.array([f"sample {i}" for i in ids]).dictionary_encode(),
            "blob": [b"%d" % i for i in ids],
            "embedding": pa.FixedSizeListArray.from_arrays(np.repeat(ids, 8).astype(np.float32), 8),
            "tags": [[str(i)] for i in ids],
        }
    )
    view = ds.select(ids).join(pa.concat_tables([table[:7], table[7:]]), "cls")
    for batch in hr.Loader(weighted_by(view, WEIGHTS[ids]), 64, shuffle=True, output="numpy"):
        assert batch["caption"] == [f"sample {i}" for i in batch["cls"]]
        assert batch["blob"] == [b"%d" % i for i in batch["cls"]]
        assert batch["tags"] == [[str(i)] for i in batch["cls"]]
        assert (batch["embedding"] == batch["cls"][:, None]).all() and batch["embedding"].shape[1] == 8
    partly = ds.join(table, "cls", "left")
    assert [sample["caption"] for sample in partly] == [f"sample {i}" if i % 2 else None for i in range(N)]
    assert [partly[0][name] for name in table.column_names[1:]] == [None] * 4


def _first_ids(view):
    return ids_of(view)[:2].tolist()


def test_large_arrays_survive_pickling_and_leave_no_files(numbers, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    folder = tmp_path / f"headrace-views-{os.getuid()}"
    ids = np.random.default_rng(0).permutation(len(numbers))
    view, twin = numbers.select(ids), numbers.select(ids)
    assert len(list(folder.iterdir())) == 1
    pickled = pickle.dumps(view)
    del view
    gc.collect()
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.apply(_first_ids, (twin,)) == ids[:2].tolist()
    del twin, pool
    gc.collect()
    assert not list(folder.iterdir())
    assert ids_of(pickle.loads(pickled)).tolist() == ids.tolist()

    killed = "import os, pickle, sys; view = pickle.load(sys.stdin.buffer); os._exit(0)"
    subprocess.run(
        [sys.executable, "-c", killed], input=pickled, env={**os.environ, "TMPDIR": str(tmp_path)}, check=True
    )
    left = set(folder.iterdir())
    other = numbers.select(ids[::-1])
    assert len(left) == 1 and len(other) == len(ids) and not left & set(folder.iterdir())


def _traffic(view, **options):
    loader = hr.Loader(view, 50, output="numpy", shuffle=True, **options)
    loader.state_dict()
    before = next(iter(warm := hr.Loader(view.select([0]), 1, output="numpy"))) and warm.stats()
    samples = sum(len(next(iter(batch.values()))) for batch in loader)
    return samples, *(loader.stats()[name] - before[name] for name in ("bytes_read", "requests"))


def test_filters_read_little_and_merge_neighbours(tmp_path, s3):
    rows, size = 40_000, 512
    np.save(tmp_path / "x.npy", np.zeros((rows, size), np.uint8))
    ds, luck = hr.open(s3.upload(tmp_path)), np.random.default_rng(0).random(rows)
    _, read, _ = _traffic(kept(ds, luck < 0.01))
    assert 0.008 * rows * size < read <= 0.02 * rows * size
    samples, _, requests = _traffic(kept(ds, luck < 0.5))
    assert requests < samples / 5
    samples, read, _ = _traffic(balanced_by(ds, luck < 0.001, [0, 1], 20_000))
    assert samples == 20_000 and read < 200 * size


def test_a_selection_of_large_samples_stays_within_a_small_cap(tmp_path, caplog):
    sizes = [1 << 20 if i % 50 == 0 else 10 for i in range(2000)]
    write_tar(tmp_path / "a.tar", ((f"{i:05}", {"cls": b"%d" % i, "bin": bytes(size)}) for i, size in enumerate(sizes)))
    view = hr.open(tmp_path / "a.tar").select(list(range(0, 2000, 50)) * 3)
    with caplog.at_level(logging.WARNING):
        assert Counter(epoch(view, 2, shuffle=True, memory="80MiB")) == dict.fromkeys(range(0, 2000, 50), 3)
    assert not caplog.records


def test_windows_can_be_selected_and_have_no_metadata(tmp_path):
    pq.write_table(pa.table({"tokens": np.arange(600).reshape(60, 10).tolist()}), tmp_path / "a.parquet")
    windows = hr.open(tmp_path).select(range(30, 60)).windows(7)
    assert [row["labels"].tolist() for row in windows.select([4, 1])] == windows[[4, 1]]["labels"].tolist()
    assert windows[0]["input_ids"][0] == 300
    with pytest.raises(hr.Error, match="no metadata"):
        ids_of(windows)

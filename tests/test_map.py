import io
import json
import pickle
import random

import headrace as hr
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from headrace._mapping.plan import Plan
from headrace._mapping.steps import ByPart
from headrace._workers.pool import Pool
from headrace._workers.stream import Line
from support import flat, loaders, payload, real, write_shards

WORKERS = pytest.mark.parametrize("workers", [0, 2])


@pytest.fixture(autouse=True)
def forked_workers(monkeypatch):
    """What other tests leave running would have workers spawned, and each would import PyTorch."""
    monkeypatch.setattr("headrace._workers.start._fork_is_safe", lambda: True)


@pytest.fixture
def folder(tmp_path):
    return str(write_shards(tmp_path / "data", [13, 11]))


@pytest.fixture
def ds(folder):
    return hr.open(folder)


def plain(batch):
    def values(column):
        if isinstance(column, list):
            return [(type(v).__name__, v.tolist() if hasattr(v, "tolist") else v) for v in column]
        return (type(column).__name__, str(column.dtype), column.tolist())

    return [(name, values(column)) for name, column in batch.items()]


def draw(sample):
    return {**sample, "draws": np.array([random.random(), np.random.rand(), torch.rand(()).item()])}


def test_map_is_lazy_and_chains_in_lookups_and_iteration(ds):
    calls = []
    mapped = ds.map(lambda s: calls.append(s["cls"]) or {"n": s["cls"] * 2, "bin": s["bin"]})
    mapped = mapped.map(lambda b: {**b, "n": b["n"] + 1}, batched=True).map(lambda s: {**s, "k": s["__key__"]})
    assert len(mapped) == 24 and "before map" in repr(mapped) and not calls
    assert mapped[5] == {"n": 11, "bin": payload(5), "k": "000005", "__key__": "000005"}
    assert mapped[[3, 1]]["n"].tolist() == [7, 3]
    assert [sample["n"] for sample in mapped] == list(range(1, 48, 2))
    assert mapped.schema == pa.schema({"n": pa.int64(), "bin": pa.large_binary(), "k": pa.large_string()})
    assert pickle.loads(pickle.dumps(mapped))[5] == mapped[5]
    assert ds[5]["cls"] == 5


def test_steps_after_a_map(ds):
    mapped = ds.map(lambda s: {"n": s["cls"], "m": 0})
    assert mapped.rename(n="m", m="label")[2] == {"m": 2, "label": 0, "__key__": "000002"}
    with pytest.raises(hr.Error, match="no column 'cls'"):
        mapped.rename(cls="label")[0]
    with pytest.raises(hr.Error, match="one name"):
        mapped.rename(n="m")[0]
    with pytest.raises(hr.Error, match="call decode first"):
        mapped.decode(n=hr.Image(8))


@WORKERS
def test_default_collation(ds, workers):
    def shapes(sample):
        i = sample["cls"]
        return {
            "number": i if i % 2 else i / 2,
            "flag": i > 1,
            "array": np.full((2, 3), i, np.float32).T,
            "tensor": torch.full((2,), i, dtype=torch.int16),
            "half": torch.full((2,), i, dtype=torch.bfloat16),
            "ragged": np.arange(i // 2),
            "text": str(i),
            "list": [i, i],
            "holes": i or None,
            "huge": 2**63 + i if i else 1,
        }

    batch = next(iter(hr.Loader(ds.map(shapes), 4, num_workers=workers)))
    assert batch["number"].tolist() == [0, 1, 1, 3] and batch["flag"].dtype == torch.bool
    assert batch["array"].shape == (4, 3, 2) and batch["array"].is_contiguous() and batch["array"][3].eq(3).all()
    assert (batch["tensor"].dtype, batch["half"].dtype) == (torch.int16, torch.bfloat16)
    assert [row.tolist() for row in batch["ragged"]] == [[], [], [0], [0]] and torch.is_tensor(batch["ragged"][2])
    assert (batch["text"], batch["list"][1], batch["holes"]) == (list("0123"), [1, 1], [None, 1, 2, 3])
    assert batch["huge"].tolist() == [1, 2**63 + 1, 2**63 + 2, 2**63 + 3]
    as_numpy = next(iter(hr.Loader(ds.map(shapes), 4, num_workers=workers, output="numpy")))
    assert type(as_numpy["tensor"]) is np.ndarray


@pytest.mark.parametrize("output", ["torch", "numpy", "arrow"])
@pytest.mark.parametrize("batched", [False, True])
@WORKERS
def test_the_identity_changes_nothing(tmp_path, output, batched, workers):
    table = {
        "small": pa.array(range(10), pa.int8()),
        "single": pa.array(np.linspace(0, 1, 10, dtype=np.float32)),
        "vector": pa.FixedSizeListArray.from_arrays(pa.array(range(30), pa.int32()), 3),
        "tokens": pa.array([[i] * i for i in range(10)], pa.list_(pa.int16())),
        "text": [None if i < 5 else "é" * i for i in range(10)],
        "nested": [{"a": i, "b": [0.5]} for i in range(10)],
    }
    pq.write_table(pa.table(table), tmp_path / "a.parquet")
    ds = hr.open(str(tmp_path))
    options = {"output": output, "pad": True, "with_ids": True}
    mapped = hr.Loader(ds.map(lambda s: s, batched), 4, num_workers=workers, **options)
    for got, wanted in zip(mapped, hr.Loader(ds, 4, **options), strict=True):
        assert got.equals(wanted) if output == "arrow" else plain(got) == plain(wanted)


@pytest.mark.parametrize("seed", range(4))
def test_how_a_batch_is_cut_changes_nothing(tmp_path, monkeypatch, seed):
    chance, count = random.Random(seed), 36

    def holes(values):
        return [None if chance.random() < 0.1 else value for value in values]

    table = {
        "i": pa.array(range(count), pa.int16()),
        "holes": pa.array(holes(range(count)), pa.int8()),
        "text": holes("é" * chance.randrange(9) for _ in range(count)),
        "blob": holes(chance.randbytes(chance.choice([0, 5, 40_000])) for _ in range(count)),
        "tokens": pa.array(holes([i] * (i % 5) for i in range(count)), pa.list_(pa.int16())),
    }
    pq.write_table(pa.table(table), tmp_path / "a.parquet")
    bad = chance.sample(range(count), 2)

    def make(sample):
        i = sample["i"]
        assert i not in bad
        made = {"big": np.full(9000, i), "uneven": torch.full((9000 + i // 4,), i), "small": np.full((2, 2), i)}
        return {**sample, **made, "holes": sample["holes"] or 0, **({"rare": np.ones(2)} if i // 3 == 4 else {})}

    view = hr.open(tmp_path, on_error="skip").map(make)
    view = view.map(lambda batch: batch, batched=True) if seed % 2 else view
    monkeypatch.setattr("headrace._workers.pace.Pace.parts", lambda _, rows: chance.randint(1, rows))
    here, there = (list(map(plain, hr.Loader(view, 6, num_workers=workers))) for workers in (0, 2))
    assert here == there


@WORKERS
def test_arrow_output_and_schema(ds, workers):
    def arrays(sample):
        i = sample["cls"]
        return {"fixed": np.zeros((2, 3), np.uint8), "flat": np.arange(i), "grid": np.ones((i, 2)), "meta": {"i": i}}

    batch = next(iter(hr.Loader(ds.map(arrays), 4, output="arrow", num_workers=workers)))
    assert batch.schema.equals(ds.map(arrays).schema, check_metadata=True)
    assert json.loads(batch.schema.field("fixed").metadata[b"headrace.shape"]) == [2, 3]
    assert (batch["flat"][3].as_py(), batch["meta"][2].as_py()) == ([0, 1, 2], '{"i": 2}')
    assert np.load(io.BytesIO(batch["grid"][3].as_py())).shape == (3, 2)
    opaque = ds.map(lambda s: {"thing": object()})
    assert opaque.schema.field("thing").metadata == {b"headrace.encoding": b"python"}
    with pytest.raises(hr.Error, match="Arrow cannot hold column 'thing'"):
        next(iter(hr.Loader(opaque, 4, output="arrow", num_workers=workers)))


@WORKERS
def test_marks_survive(ds, workers):
    options = {"num_workers": workers, "output": "numpy"}
    last = list(hr.Loader(ds.map(lambda s: {"n": s["__id__"]}), 10, pad=True, with_ids=True, **options))[-1]
    assert list(last) == ["n", "__key__", "__id__", "__source__", "__pad__"]
    assert last["__id__"][~last["__pad__"]].tolist() == last["n"][:4].tolist() == [20, 21, 22, 23]
    assert list(next(iter(hr.Loader(ds.map(lambda s: s), 10, **options)))) == ["cls", "bin"]


def test_order_and_draws_do_not_depend_on_workers(ds):
    mapped = ds.map(draw).map(lambda b: {**b, "more": np.random.rand(len(b["cls"]))}, batched=True).map(draw)

    def run(workers):
        loader = hr.Loader(mapped, 5, shuffle=True, seed=3, num_workers=workers)
        return [[(plain(batch), loader.state_dict()) for batch in loader] for _ in range(2)]

    first, second = epochs = run(0)
    assert epochs == run(1) == run(3)
    draws = flat(flat(dict(batch)["draws"][2] for batch, _ in first + second))
    assert len(set(draws)) == 2 * 24 * 3
    resumed = hr.Loader(mapped, 5, shuffle=True, num_workers=2)
    resumed.load_state_dict(second[1][1])
    assert [plain(batch) for batch in resumed] == [batch for batch, _ in second[2:]]


def test_draws_do_not_depend_on_ranks_and_leave_the_trainer_alone(ds):
    def draws(world_size):
        ranks = loaders(ds.map(draw), world_size, 12 // world_size, shuffle=True)
        return {i: row for loader in ranks for b in loader for i, row in zip(real(b), b["draws"].tolist(), strict=True)}

    def seeded(between):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        between()
        return draw({})["draws"].tolist()

    assert draws(1) == draws(3)
    assert seeded(lambda: draws(1)) == seeded(lambda: None)


@WORKERS
def test_collate_fn(ds, workers):
    batches = list(hr.Loader(ds, 10, collate_fn=list, num_workers=workers))
    assert flat(batches) == [{"cls": i, "bin": payload(i)} for i in range(24)]
    ragged = ds.map(lambda s: {"x": torch.ones(s["cls"] + 1)})
    pad = torch.nn.utils.rnn.pad_sequence
    loader = hr.Loader(ragged, 10, collate_fn=lambda rows: pad([r["x"] for r in rows], True), num_workers=workers)
    assert flat(batch.sum(1).tolist() for batch in loader) == list(range(1, 25))
    with pytest.raises(hr.Error, match=r"(?s)batch that starts with sample '000000'.*ZeroDivisionError"):
        next(iter(hr.Loader(ds, 10, collate_fn=lambda rows: 1 // 0, num_workers=workers)))


def fussy(sample):
    if np.isin(sample["cls"], [0, 1, 2, 3, 9, 14]).any():
        raise ValueError("not to my taste")
    return sample


@pytest.mark.parametrize("batched", [False, True])
@WORKERS
def test_an_exception_names_the_sample_and_shows_the_traceback(ds, batched, workers):
    loader = hr.Loader(ds.map(fussy, batched), 4, num_workers=workers, rank=1, world_size=2)
    with pytest.raises(hr.Error, match=r"(?s)fussy failed on sample '000014' \(id 14\) of .*shard-001.tar.*in fussy"):
        list(loader)
    assert loader.stats()["batches"] == 0
    with pytest.raises(hr.Error, match=r"(?s)'000009'.*raise ValueError"):
        ds.map(fussy, batched)[9]


@pytest.mark.parametrize("collate_fn", [None, lambda rows: {k: np.array([r[k] for r in rows]) for k in rows[0]}])
@pytest.mark.parametrize("batched", [False, True])
@WORKERS
def test_skipping_gives_counted_masked_repeats(folder, batched, workers, collate_fn, caplog):
    mapped = hr.open(folder, on_error="skip").map(fussy, batched)
    loader = hr.Loader(mapped, 4, output="numpy", num_workers=workers, collate_fn=collate_fn)
    batches, good = list(loader), [i for i in range(4, 24) if i not in (9, 14)]
    assert flat(map(real, batches)) == good == [sample["cls"] for sample in mapped]
    assert all(len(batch["cls"]) == 4 and set(batch["cls"]) <= set(good) for batch in batches)
    assert loader.stats()["skipped"] == 6 and "'000009'" in caplog.text
    list(loader)
    assert loader.stats()["skipped"] == 12


@pytest.mark.parametrize(
    ("function", "batched", "message"),
    [
        (lambda s: None, False, "use filter"),
        (lambda s: (1, 2), False, "must return a dict, not tuple"),
        (lambda b: {"x": [1]}, True, "has 1 rows"),
        (lambda b: {"x": "abcd"}, True, "list or an array, not str"),
        (lambda s: 1 // 0, False, "accepts none of the first samples"),
    ],
)
def test_a_function_that_is_always_wrong_is_not_skipped(folder, function, batched, message):
    with pytest.raises(hr.Error, match=f"^.*{message}"):
        next(iter(hr.Loader(hr.open(folder, on_error="skip").map(function, batched), 4)))


def test_parts_of_a_mix_get_their_own_functions(ds):
    parts = (
        ds.map(lambda s: {"n": -s["n"]})._chain.transforms,
        (),
        ds.map(lambda b: {"n": b["n"] * 10}, True)._chain.transforms,
    )
    plan = Plan((ByPart(parts),), None, "numpy", pa.schema([]), (), False)
    rows = plan.begin({"n": np.arange(1, 6), "__part__": np.array([2, 0, 1, 0, 2])}, 5)
    assert plain(plan.deliver(plan.tail(plan.head(rows), 5), 5)) == plain({"n": np.array([10, -2, 3, -4, 50])})


@WORKERS
def test_stats_name_the_bottleneck(ds, workers, monkeypatch):
    """The clock moves only in the function, or while the trainer waits for it."""
    now = [0.0]

    def tick(result):
        now[0] += 1
        return result

    collect = Pool.collect
    monkeypatch.setattr("time.perf_counter", lambda: now[0])
    monkeypatch.setattr(Pool, "collect", lambda *arguments: tick(collect(*arguments)))
    monkeypatch.setattr(Line, "starved_seconds", lambda _: 0)
    slow = hr.Loader(ds.map(tick), 4, num_workers=workers)
    list(slow)
    stats = slow.stats()
    assert stats["bottleneck"] == "transform" and "num_workers" in stats["advice"]
    assert (stats["transform_seconds"], stats["wait_share"]) == (24, 1)


@pytest.mark.parametrize(
    ("engine", "worked", "bottleneck"),
    [({"store_seconds": 1}, 0, "store"), ({"decode_seconds": 1}, 0, "decode"), ({"store_seconds": 1}, 100, "none")],
)
def test_stats_follow_the_engine(ds, engine, worked, bottleneck):
    stats = hr.Loader(ds, 4)._stats
    stats.count(4, {"transform_wait_seconds": 50}, 50, 0)
    stats.count(4, {"transform_wait_seconds": 50, **engine}, 1, worked)
    assert stats.report()["bottleneck"] == bottleneck


@pytest.mark.parametrize(
    "options",
    [{"num_workers": -1}, {"collate_fn": 3}, {"start_method": "clone"}, {"device": "abacus"}, {"batch_size": None}],
)
def test_bad_arguments(ds, options):
    with pytest.raises(hr.Error, match=next(iter(options))):
        hr.Loader(ds, **{"batch_size": 4, **options})


def test_a_batch_sampler_feeds_the_workers(ds):
    batches = [[5, 1, 20], [0], [7, 7, 8, 9], [23, 2]]

    def loader(workers):
        return hr.Loader(ds.map(draw), batch_sampler=batches, num_workers=workers, output="numpy")

    wanted, first, resumed = list(loader(0)), loader(2), loader(2)
    assert list(map(real, wanted)) == batches and len(first) == 4
    assert len({tuple(row) for batch in wanted for row in batch["draws"]}) == 10
    head = next(iter(first))
    resumed.load_state_dict(first.state_dict())
    assert list(map(plain, [head, *resumed])) == list(map(plain, wanted))


def test_views_keep_the_map(ds):
    mapped = ds.map(lambda s: {"n": -s["cls"]})
    assert [sample["n"] for sample in mapped.select([4, 2])] == [-4, -2]
    assert next(iter(hr.Loader(mapped.filter("cls > 21"), 4)))["n"].tolist() == [-22, -23]


@WORKERS
@pytest.mark.filterwarnings("ignore:lance is not fork-safe")
def test_lance(tmp_path, workers):
    import lance

    lance.write_dataset(pa.table({"cls": range(20)}), tmp_path / "rows.lance")
    mapped = hr.open(str(tmp_path / "rows.lance")).map(draw)
    assert mapped.schema.names == ["cls", "draws"] and mapped[3]["cls"] == 3
    loaded = hr.Loader(mapped, 8, shuffle=True, num_workers=workers)
    assert list(map(plain, loaded)) == list(map(plain, hr.Loader(mapped, 8, shuffle=True)))

"""A nested JSON value arrives as json.loads gives it: the same keys, in the same order, with the same number types."""

import gzip
import json
import random

import headrace as hr
import pyarrow as pa
import pytest
from support import cat

VALUES = {
    "args": [{"amount": 10}, {"amount": 2.5, "city": "Oslo"}, {"tags": []}, {"city": None}],
    "order": [{"a": 1, "b": 2}, {"a": 1, "b": 2}, {"a": 1, "b": 2}, {"b": 2, "a": 1}],
    "types": [{"a": 1}, {"a": 1}, None, {"a": 1.0}],
    "mixed": [[1, 2.5], [], [1.0], [2**70, -0.0]],
    "calls": [[], [{"f": "x"}], [{"f": "y", "args": {}}], [None]],
    "chat": [[{"role": "é", "n": i, "p": 0.5}] * i for i in range(4)],
    "tokens": [[1, 2**62], [], [3], [4]],
}
ROWS = [dict(zip(VALUES, row, strict=True)) for row in zip(*VALUES.values(), strict=True)]


def write(path, rows):
    path.parent.mkdir(exist_ok=True)
    text = json.dumps(rows, indent=1) if path.suffix == ".json" else "".join(json.dumps(row) + "\n" for row in rows)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def spelled(samples, names=VALUES):
    return [json.dumps([sample[name] for name in names]) for sample in samples]


def samples_of(batches):
    for batch in batches:
        if isinstance(batch, pa.RecordBatch):
            encoded = {f.name for f in batch.schema if (f.metadata or {}).get(b"headrace.encoding") == b"json"}
            batch = {n: [json.loads(v) if v and n in encoded else v for v in c] for n, c in batch.to_pydict().items()}
        yield from (dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True))


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.jsonl.gz"])
@pytest.mark.parametrize("shards", [1, 4])
def test_every_way_of_writing(tmp_path, name, index, shards):
    for i in range(shards):
        write(tmp_path / "data" / f"{i}{name}", ROWS if shards == 1 else [ROWS[i]])
    assert spelled(hr.open(tmp_path / "data", index=index)) == spelled(ROWS)


def test_every_way_of_reading(tmp_path):
    ds = hr.open(path := write(tmp_path / "a.jsonl", ROWS))
    assert spelled(ds[i] for i in range(4)) == spelled(samples_of([ds[[0, 1, 2, 3]]])) == spelled(ROWS)
    for view, workers in (ds, 0), (ds.map(dict), 0), (ds.map(dict, batched=True), 1):
        for output in "torch", "numpy", "arrow":
            assert spelled(samples_of(hr.Loader(view, 3, output=output, num_workers=workers))) == spelled(ROWS)
    renamed = ds.map(lambda sample: {"new": sample["args"]})
    assert spelled(samples_of(hr.Loader(renamed, 4, output="arrow")), ["new"]) == spelled(ROWS, ["args"])
    assert spelled(cat(path)) == spelled(ROWS)


def test_regular_values_keep_their_types_and_all_can_be_filtered(tmp_path):
    ds = hr.open(write(tmp_path / "a.jsonl", ROWS))
    assert pa.types.is_struct(ds.schema.field("chat").type.value_type)
    assert ds.schema.field("tokens").type == pa.list_(pa.int64())
    assert spelled(ds.filter("args.amount < 5 and len(chat) = 1")) == spelled(ROWS[1:2])


@pytest.mark.parametrize("format", ["webdataset", "parquet"])
def test_packs(tmp_path, format):
    def noted(sample):
        return {**sample, "chat": [{**turn, "last": True} if turn["n"] == 3 else turn for turn in sample["chat"]]}

    ds = hr.open(write(tmp_path / "a.jsonl", ROWS))
    for name, view, want in ("plain", ds, ROWS), ("mapped", ds.map(noted), map(noted, ROWS)):
        hr.pack(view, tmp_path / name, format=format, shuffle=False)
        assert spelled(hr.open(tmp_path / name)) == spelled(want)


def test_late_rows_without_an_index(tmp_path):
    early = {"a": {"n": 1}, "b": ["x" * 4000], "c": None, "d": [], "v": [0.5]}
    late = {"a": {"m": 2.5}, "b": ["y", 1], "c": {"k": 1}, "d": [{}], "v": [1.5]}
    path = write(tmp_path / "a.jsonl", [early] * 300 + [late])
    assert spelled(hr.open(path, index=False), early)[-2:] == spelled([early, late], early)
    write(path, [early] * 300 + [{"v": [1]}])
    with pytest.raises(hr.Error, match="types=v:json"):
        list(hr.open(path, index=False))
    for kind, want in ("json", "[[1]]"), ("list<float64>", "[[1.0]]"):
        assert spelled(hr.open(path, index=False, format_options={"types": f"v:{kind}"}), "v")[-1] == want


def test_metadata_of_pictures(tmp_path):
    rows = [{"file_name": f"{i}.png", **row} for i, row in enumerate(ROWS)]
    folder = write(tmp_path / "train" / "metadata.jsonl", rows).parent
    for row in rows:
        (folder / row["file_name"]).write_bytes(b"\x89PNG\r\n\x1a\n")
    assert spelled(hr.open(tmp_path, split="train")) == spelled(ROWS)


def test_half_a_surrogate_pair(tmp_path):
    path = write(tmp_path / "a.jsonl", [{"v": ["\udc00 \\udc00 😀", 1]}])
    assert hr.open(path)[0]["v"] == ["\udc00 \\udc00 😀", 1]
    assert hr.open(path, format_options={"surrogates": "replace"})[0]["v"] == ["\ufffd \\udc00 😀", 1]


def random_value(shape, noise, depth):
    """Values from one `shape` seed are alike, but for the rare change that `noise` makes."""
    kind = noise.randrange(8) if noise.random() < 0.03 else shape.randrange(8)
    if kind < 5 or not depth:
        return [1, 2.0, "x", None, 2**60][kind % 5]
    seeds = [shape.random() for _ in range(2)]
    if kind == 5:
        return [random_value(random.Random(seeds[0]), noise, depth - 1) for _ in range(noise.randrange(3))]
    keys = noise.choice(["ab"] * 30 + ["ba", "a", ""])
    return {key: random_value(random.Random(seed), noise, depth - 1) for key, seed in zip(keys, seeds, strict=False)}


def test_random_columns(tmp_path):
    noise = random.Random(0)
    rows = [{f"c{c}": [random_value(random.Random(c), noise, 3)] for c in range(400)} for _ in range(6)]
    for i in range(3):
        write(tmp_path / "data" / f"{i}.jsonl", rows[2 * i : 2 * i + 2])
    ds = hr.open(tmp_path / "data")
    assert spelled(ds, rows[0]) == spelled(rows, rows[0])
    assert 100 < sum(pa.types.is_list(field.type) for field in ds.schema) < 390


def test_objects_in_a_mix_do_not_take_each_others_keys(tmp_path):
    rows = [
        {"keys": {"a": 1}, "numbers": [1], "text": "x", "same": {"a": 0.5}},
        {"keys": {"b": float("inf"), "c": None}, "numbers": [1.0], "text": None, "same": {"a": 1.0}},
    ]
    for i, row in enumerate(rows):
        (tmp_path / f"{i}.jsonl").write_text(json.dumps(row))
    mixed = hr.mix([hr.open(tmp_path / "0.jsonl"), hr.open(tmp_path / "1.jsonl")], weights=[1, 1])
    batch = next(iter(hr.Loader(mixed, 2, steps=1)))
    got = [json.dumps({name: batch[name][i] for name in rows[0]}) for i in range(2)]
    assert sorted(got) == sorted(map(json.dumps, rows))


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_a_late_key_without_an_index_is_never_dropped(tmp_path, name):
    path = write(tmp_path / name, [{"text": "x" * 4000}] * 300 + [{"text": "y", "late": 1}])
    ds = hr.open(path, index=False, on_error="skip")
    for view in ds, ds.rename(text="words"), ds.map(dict):
        with pytest.raises(hr.Error, match=r'new column "late".*types=late:json'):
            list(view)
    assert list(hr.open(path, index=False, format_options={"types": "late:json"}))[-1]["late"] == 1
    assert list(hr.open(path, index=False, columns=["text"]))[-1]["text"] == "y"

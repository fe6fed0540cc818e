"""`hr.pack` of views, and `hr.Writer`."""

import datetime
import decimal
import io
import json
import multiprocessing
import os
import tarfile
from pathlib import Path

import headrace as hr
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from headrace._pack import Writer, pack
from headrace._pack.fingerprint import fingerprint
from pack_support import arrow_rows, by_key, digests, shards, write_files
from PIL import Image
from planned_views import balanced_by
from support import payload, write_shards, write_tar

FORMATS = pytest.mark.parametrize("format", ["webdataset", "parquet"])


@FORMATS
def test_columns_keep_their_types_and_values(tmp_path, format):
    when = datetime.datetime(2024, 2, 29, 1, 2, 3, 456789)
    columns = {
        "n": pa.array([1, 2, 3]),
        "tiny": pa.array([-128, None, 127], pa.int8()),
        "huge": pa.array([2**64 - 1, 0, None], pa.uint64()),
        "f": pa.array([0.1, float("inf"), float("nan")], pa.float32()),
        "F": pa.array([1e300, -0.0, 5e-324]),
        "half": pa.array(np.array([6e-8, -1.5, 65504], np.float16)),
        "flag": pa.array([True, False, None]),
        "a b/c": pa.array(["é\n", "", None]),
        "json": pa.array([b"\xff", b"", None]),
        "txt.gz": pa.array(["not gzipped", "x", "y"]),
        "tokens": pa.array([[1, 2], [], [3, None]], pa.list_(pa.int32())),
        "vector": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.float32(), 2)),
        "words": pa.array([["a", None], [], None]),
        "files": pa.array([[b"a", b""], [], [None]]),
        "nested": pa.array([{"x": float("nan"), "y": [{"z": 2**62 + 1, "b": b"\0"}]}, None, {"x": 1.0, "y": None}]),
        "map": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int64())),
        "time": pa.array([when, None, when], pa.timestamp("us", "UTC")),
        "day": pa.array([when.date(), None, datetime.date(1, 1, 1)]),
        "price": pa.array([decimal.Decimal("12345678901234567.89"), None, decimal.Decimal("-0.01")]),
        "nothing": pa.nulls(3),
    }
    pq.write_table(pa.table(columns), tmp_path / "in.parquet")
    source = hr.open(tmp_path / "in.parquet")
    pack(source, tmp_path / "out", format=format)
    packed = hr.open(tmp_path / "out")
    assert packed.schema.equals(source.schema, check_metadata=True)
    assert repr(arrow_rows(packed)) == repr(arrow_rows(source))


def make(i):
    return {
        "__key__": f"case 1.{i}",
        "label": i % 2,
        "dose": i + 0.5,
        "pixels": np.full((2, 2), i, np.int16),
        "files": [b"a" * 9000, b"b"],
        "tokens": list(range(1, i % 7 + 1)),
        "notes": {"n": i},
    }


@FORMATS
def test_a_writer_takes_python_values(tmp_path, format):
    with Writer(tmp_path / "out", format=format, shard_size="200KB", classes={"label": ["no", "yes"]}) as writer:
        for i in range(60):
            writer.write(sample := make(i))
            sample["pixels"][:] = -1  # the buffer is the caller's again
    ds = hr.open(tmp_path / "out")
    assert (writer.result.samples, writer.result.shards) == (60, len(shards(tmp_path / "out")))
    assert writer.result.shards > 2 and all(path.stat().st_size <= 200_000 for path in shards(tmp_path / "out"))
    assert json.loads(ds.schema.field("label").metadata[b"headrace.classes"]) == ["no", "yes"]
    assert repr(list(by_key(ds).values())) == repr([dict(list(make(i).items())[1:]) for i in range(60)])
    assert ds[:4]["pixels"].shape == (4, 2, 2)
    with pytest.raises(hr.Error, match="closed"):
        writer.write(make(0))


def test_types_that_show_late_widen_a_tar_and_are_refused_by_parquet(tmp_path):
    def write(format):
        with Writer(tmp_path / format, format=format) as writer:
            for i in range(1024):
                writer.write({"x": i, "image": np.zeros((1, 2), np.uint8), "rare": None, "list": [i]})
            writer.write({"x": 0.5, "image": np.ones((2, 1), np.uint8), "rare": "yes", "list": [0.5], "new": b"1"})

    write("webdataset")
    ds = hr.open(tmp_path / "webdataset")
    assert repr(ds[[1, 1024]]["image"]) == repr([np.zeros((1, 2), np.uint8), np.ones((2, 1), np.uint8)])
    assert [(s["x"], s["rare"], s["list"], s["new"]) for s in (ds[1], ds[1024])] == [
        (1.0, None, [1.0], None),
        (0.5, "yes", [0.5], b"1"),
    ]
    with pytest.raises(hr.Error, match="first samples"):
        write("parquet")


def test_a_writer_that_fails_publishes_nothing_and_can_resume(tmp_path):
    def write(name, fail_at=None, **options):
        with Writer(tmp_path / name, shard_size="500KB", **options) as writer:
            first = writer.written
            for i in range(first, 3000):
                if i == fail_at:
                    raise KeyboardInterrupt
                writer.write({"n": i})
        return first

    with pytest.raises(KeyboardInterrupt):
        write("out", fail_at=2500)
    with pytest.raises(hr.Error, match="only partly packed"):
        hr.open(tmp_path / "out")
    assert not [name for name in os.listdir(tmp_path / "out") if name.startswith(".")]
    with pytest.raises(hr.Error, match="resume=True"):
        write("out")
    assert write("out", resume=True) > 1000
    write("unbroken")
    assert digests(tmp_path / "out") == digests(tmp_path / "unbroken")
    with pytest.raises(hr.Error, match="overwrite"):
        write("out")
    write("out", overwrite=True, shuffle=True)
    write("out", append=True)
    numbers = hr.open(tmp_path / "out")[:]["n"].tolist()
    assert numbers[:3000] != sorted(numbers[:3000]) == numbers[3000:] == list(range(3000))


def test_a_writer_refuses_what_it_cannot_store(tmp_path):
    with pytest.raises(hr.Error, match="no samples"), Writer(tmp_path / "out") as writer:
        for sample in ([1], {"__key__": 1, "x": 1}, {"x": None}):
            with pytest.raises(hr.Error):
                writer.write(sample)
    with pytest.raises(hr.Error, match="'x'"), Writer(tmp_path / "out") as writer:
        writer.write({"x": object()})
    for n, values in enumerate([("text", b"bytes"), (0.5, 2**53 + 1)]):
        with pytest.raises(hr.Error, match="one type"), Writer(tmp_path / str(n)) as writer:
            for value in values:
                writer.write({"x": value})


def write_part(url, rank):
    with Writer(url, shard_size="50KB", rank=rank, world_size=3) as writer:
        for i in range(rank * 50):
            writer.write({"rank": rank, "n": i})


def test_a_column_without_a_name_is_refused(tmp_path):
    with pytest.raises(hr.Error, match="a column has no name"), Writer(tmp_path) as writer:
        writer.write({"": 1})


def test_many_processes_write_one_dataset(s3):
    processes = [multiprocessing.get_context("spawn").Process(target=write_part, args=(s3.url, r)) for r in range(3)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
    samples = by_key(hr.open(s3.url)).values()
    assert [(s["rank"], s["n"]) for s in samples] == [(rank, i) for rank in range(3) for i in range(rank * 50)]


def test_views_give_tiers_and_oversampled_sets(tmp_path):
    ds = hr.open(write_shards(tmp_path / "in", [20, 20]))
    result = pack(ds.select([7, 7, 7, 30, 1]).rename(bin="blob"), tmp_path / "some")
    assert [(s["__key__"], s["blob"]) for s in hr.open(tmp_path / "some")] == [
        (f"{i:06}", payload(i)) for i in (7, 7, 7, 30, 1)
    ]
    assert result.samples == 5 and f'hr.open("{tmp_path}/some/")' in str(result)
    balanced = balanced_by(ds, np.arange(40) < 4, np.ones(2))
    for name, view in {"balanced": balanced, "mapped": balanced.map(dict)}.items():
        pack(view, tmp_path / name, shard_size="30KB")
        assert (hr.open(tmp_path / name)[:]["cls"] < 4).sum() == 20


def test_decoded_images_are_packed_as_arrays(tmp_path):
    Image.new("RGB", (20, 12), (200, 0, 0)).save(png := io.BytesIO(), "PNG")
    ds = hr.open(write_files(tmp_path / "in", {f"{i}.png": png.getvalue() for i in range(3)})).decode(data=hr.Image(8))
    pack(ds, tmp_path / "out")
    np.testing.assert_array_equal(hr.open(tmp_path / "out")[:]["data"], ds[:]["data"])


def tokenize(sample):
    if sample["cls"] == int(os.environ.get("FAIL_AT", -1)):
        raise RuntimeError("out of luck")
    return {"cls": sample["cls"], "tokens": np.frombuffer(sample["bin"], np.uint8)[: 1 + sample["cls"] % 9]}


@pytest.mark.parametrize(
    ("suffix", "index", "options"),
    [
        (".tar", True, {"shuffle": True}),
        (".tar.gz", True, {"format": "parquet", "shard_size": 900}),
        (".tar", False, {"shuffle": True}),
    ],
)
def test_a_map_runs_once_and_resumes(tmp_path, monkeypatch, suffix, index, options):
    ds = hr.open(write_shards(tmp_path / "in", [200], suffix=suffix), index=index).map(tokenize)
    options = {"shard_size": "100KB", **options}
    pack(ds, tmp_path / "unbroken", **options)
    monkeypatch.setenv("FAIL_AT", "100")
    with pytest.raises(hr.Error, match="out of luck"):
        pack(ds, tmp_path / "out", **options)
    monkeypatch.delenv("FAIL_AT")
    with pytest.raises(hr.Error, match="unfinished pack"):
        pack(ds.map(lambda sample: sample), tmp_path / "out", **options)
    pack(ds, tmp_path / "out", num_workers=2, **options)
    assert digests(tmp_path / "out") == digests(tmp_path / "unbroken") and len(shards(tmp_path / "out")) > 2
    found = {key: list(sample["tokens"]) for key, sample in by_key(hr.open(tmp_path / "out")).items()}
    assert found == {f"{i:06}": list(payload(i)[: 1 + i % 9]) for i in range(200)}


@pytest.mark.parametrize(
    ("body", "values"),
    [
        ("sum(x * SETTING for x in sample)", (1, 2)),
        ("SETTING['size']", ({"size": 224}, {"size": 256})),
        ("sample - SETTING", (np.zeros(3), np.ones(3))),
        ("SETTING / sample", (Path("v1"), Path("v2"))),
    ],
)
def test_a_resume_notices_changed_settings(body, values):
    first, again, second = (fingerprint(eval(f"lambda sample: {body}", {"SETTING": values[i]})) for i in (0, 0, 1))
    assert first == again != second


def test_a_map_keeps_class_names_and_skips_on_request(tmp_path):
    source = write_files(tmp_path / "in", {f"{c}/{i}.dat": bytes([i]) for c in "ab" for i in range(3)})
    view = hr.open(source, on_error="skip").map(lambda s: {"label": s["label"], "inverse": 1 / s["data"][0]})
    result = pack(view, tmp_path / "out")
    ds = hr.open(tmp_path / "out")
    assert (result.samples, result.skipped, ds[:]["inverse"].tolist()) == (4, 2, [1, 0.5, 1, 0.5])
    assert ds.schema.field("label").metadata == hr.open(source).schema.field("label").metadata


def test_a_webdataset_keeps_its_member_names(tmp_path):
    fields = {"jpg": b"\xff\xd8\xff", "cls": b"3", "txt": b"hi", "seg.png": b"\x89PNG", "json": b'{"a": 1}'}
    pack(hr.open(write_tar(tmp_path / "in.tar", [("a/1", fields)])), tmp_path / "out")
    with tarfile.open(shards(tmp_path / "out")[0]) as tar:
        assert {m.name: (tar.extractfile(m).read(), m.pax_headers) for m in tar} == {
            f"a/1.{field}": (value, {}) for field, value in fields.items()
        }


def test_a_writer_takes_numpys_numbers(tmp_path):
    with Writer(tmp_path / "out", rank=np.int64(0), world_size=np.int64(1)) as writer:
        writer.write({"n": 1})
    assert writer.result.samples == 1

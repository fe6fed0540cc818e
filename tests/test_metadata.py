"""The metadata table, as other programs read it."""

import json
import os
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import flaky_server
import headrace as hr
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from format_cases import CASES
from large_fields import write_zip
from support import cli, payload, write_shards, write_tar


def table_path(ds):
    return ds._chain.call("metadata")["path"]


def is_place(data_type):
    return pa.types.is_struct(data_type) and data_type.names == ["object", "offset", "length"]


def require_place(folder, place, value):
    assert (folder / place["object"]).is_file()
    assert place["length"] in (None, len(value))
    if place["offset"] is not None:
        assert (folder / place["object"]).read_bytes()[place["offset"] :][: place["length"]] == value


@pytest.mark.parametrize("name", CASES)
def test_every_format_gives_its_rows(name, tmp_path):
    case = CASES[name]
    case.write(tmp_path)
    ds = hr.open(tmp_path, **case.options)
    path = table_path(ds)
    got = pq.read_table(path)
    want = ds._chain.read(list(range(len(ds))), "arrow")
    assert got["__id__"].to_pylist() == list(range(len(ds)))
    assert set(got.column_names) >= set(ds.schema.names)
    assert duckdb.read_parquet(path).to_arrow_table().num_rows == len(got.to_pandas()) == len(ds)
    for field in ds.schema:
        column, values = got[field.name], want[field.name].to_pylist()
        if is_place(column.type):
            for place, value in zip(column.to_pylist(), values, strict=True):
                if isinstance(value, bytes):
                    require_place(tmp_path, place, value)
        elif (field.metadata or {}).get(b"headrace.encoding") != b"json":
            assert repr(column.to_pylist()) == repr(values), field.name


def rows(ds):
    return pq.read_table(table_path(ds)).to_pylist()


def with_json(folder, values):
    """One shard for each value, so that their types must be joined."""
    for i, value in enumerate(values):
        text = value if isinstance(value, bytes) else json.dumps(value).encode()
        write_tar(folder / f"{i:03}.tar", [(f"{i}", {"json": text})])
    return hr.open(folder)


def where(ds, condition):
    return [row[0] for row in duckdb.read_parquet(table_path(ds)).filter(condition).select("__id__").fetchall()]


def test_json_is_typed(tmp_path):
    ds = with_json(
        tmp_path,
        [
            {"width": 1000, "score": 1, "tags": [], "box": {"x": 1}, "mixed": 300, "id": 2**60, "none": None},
            {"width": 30, "score": 0.5, "tags": ["é\n", None], "mixed": "unknown", "id": 0.5, "empty": {}},
            {"box": {"y": [[1], [2.5]]}, "width": 256, "mixed": [1], "score": float("nan"), "huge": 10**30},
            None,
            b'{"width": 1, "width": 300, "cased": {"a": 1, "A": 2}, "a.b": true}',
        ],
    )
    assert where(ds, "json.width >= 256") == [0, 2, 4]
    assert where(ds, "json.score < 0.75") == where(ds, "json.mixed = 'unknown'") == [1]
    assert where(ds, "try_cast(json.mixed as double) >= 256") == where(ds, "json.box.x = 1") == [0]
    assert where(ds, "json is null") == [3]
    assert where(ds, 'json."a.b"') == [4]
    with pytest.raises(duckdb.Error):  # never a comparison of text
        where(ds, "json.mixed >= 256")
    got = [row["json"] for row in rows(ds)]
    assert (got[0]["id"], got[1]["id"], got[2]["huge"]) == (str(2**60), "0.5", str(10**30))
    assert (got[1]["tags"], got[1]["empty"], got[2]["box"]["y"]) == (["é\n", None], "{}", [[1], [2.5]])
    assert json.loads(got[4]["cased"]) == {"a": 1, "A": 2}


def test_json_that_is_no_record_stays_text(tmp_path):
    deep = json.loads("[" * 40 + "]" * 40)
    values = [{"map": {f"k{n}": 1 for n in range(i * 600, i * 600 + 600)}, "deep": deep} for i in range(2)]
    got = [row["json"] for row in rows(with_json(tmp_path, values))]
    assert [json.loads(each["map"]) for each in got] == [each["map"] for each in values]
    assert str(got[0]["deep"]).replace("'", "") == str(deep)


def test_all_arrow_types_are_kept_or_placed(tmp_path):
    vector = pa.list_(pa.float32(), 2)
    kept = {
        "vector": pa.array([[1, 2], [3, 4], [5, 6]], vector),
        "gaps": pa.array([[1, 2], None, [5, 6]], vector),
        "nested": pa.array([{"a": [[1, 2]]}, None, {"a": None}], pa.struct({"a": pa.large_list(vector)})),
        "map": pa.array([[("a", 1)], [], None], pa.map_(pa.string(), pa.int8())),
        "half": pa.array(np.float16([1, 2, 3])),
        "null": pa.nulls(3),
        "time": pa.array([0, 1000, None], pa.timestamp("s")),
        "date": pa.array([0, 86400000, None], pa.date64()),
        "clock": pa.array([0, 5, None], pa.time32("s")),
        "decimal": pa.array([1, 2, None], pa.decimal128(9, 2)),
        "unsigned": pa.array([2**64 - 1, 0, None], pa.uint64()),
    }
    others = {
        "__id__": [7, 8, 9],
        "wait": pa.array([1, 2, None], pa.duration("ms")),
        "pixels": pa.array([[0] * 5000] * 3, pa.list_(pa.uint8(), 5000)),
        "pages": [[b"a"], [], None],
    }
    table = pa.table(kept | others)
    with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as writer:
        writer.write_table(table, 2)
    path = table_path(hr.open(tmp_path / "a.arrow"))
    got = pq.read_table(path)
    assert got.select(list(kept)).to_pylist() == pa.table(kept).to_pylist()
    assert got["vector"].type.list_size == 2
    assert got.select(["__id__", "__id___1", "wait"]).to_pylist()[1] == {"__id__": 1, "__id___1": 8, "wait": 2}
    assert got["pixels"][0].as_py() == got["pages"][0].as_py() == {"object": "a.arrow", "offset": None, "length": None}
    assert len(duckdb.read_parquet(path).to_arrow_table()) == 3


def test_compressed_blobs_have_no_offset(tmp_path):
    blobs = [payload(i, 100 + i) for i in range(4)]
    write_zip(tmp_path, blobs, zipfile.ZIP_DEFLATED)
    want = [{"object": "data.zip", "offset": None, "length": len(blob)} for blob in blobs]
    assert [row["data"] for row in rows(hr.open(tmp_path / "data.zip"))] == want
    ds = hr.open(write_shards(tmp_path / "gz", [1], suffix=".tar.gz"))
    assert rows(ds)[0]["bin"] == {"object": "shard-000.tar.gz", "offset": None, "length": 40}


def test_a_folder_as_a_sample_lists_its_files(tmp_path):
    for name in ("a/1.dcm", "a/2.dcm", "b/1.dcm"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    got = rows(hr.open(tmp_path, format_options={"sample": "folder"}))
    assert [[place["object"] for place in row["data"]] for row in got] == [["a/1.dcm", "a/2.dcm"], ["b/1.dcm"]]


def test_lance_takes_it(tmp_path):
    lance = pytest.importorskip("lance")
    write_tar(tmp_path / "a.tar", ((f"{i}", {"json": b'{"width": %d}' % i, "jpg": b"x"}) for i in range(20)))
    cli("index", tmp_path / "a.tar", "--metadata", tmp_path / "out.parquet")
    table = lance.write_dataset(pq.read_table(tmp_path / "out.parquet"), tmp_path / "lance")
    assert table.to_table(filter="json.width >= 18")["__id__"].to_pylist() == [18, 19]


def test_it_is_built_once_and_never_stale(tmp_path):
    def write(number, labels):
        (tmp_path / f"shard-00{number}.csv").write_text("cls,text\n" + "".join(f"{n},{'x' * 50}\n" for n in labels))

    for number, labels in enumerate([range(70_000), [], range(70_000, 70_003)]):
        write(number, labels)
    with flaky_server.serve(tmp_path) as server:
        url, reads = server.url, server.reads
        source = url + "/shard-{000..002}.csv"
        ranks = [hr.open(source, columns=columns) for columns in (None, ["text"], ["cls"])]
        reads.clear()
        with ThreadPoolExecutor() as pool:
            (path,) = set(pool.map(table_path, ranks))
        assert sum(reads) < 1.1 * (tmp_path / "shard-000.csv").stat().st_size
        got = pq.read_table(path)
        assert got["cls"].to_pylist() == got["__id__"].to_pylist() == list(range(70_003))
        assert sorted(file.suffix for file in Path(path).parent.iterdir()) == [".lock", ".parquet"]

        source = url + "/shard-002.csv"
        Path(table_path(hr.open(source))).write_bytes(b"cut short")
        assert rows(hr.open(source))[0]["cls"] == 70_000
        write(2, range(80_000, 80_003))
        assert rows(hr.open(source))[0]["cls"] == 80_000


def test_a_published_table_serves_other_machines_and_copies(tmp_path, s3, monkeypatch, caplog):
    url = s3.upload(write_shards(tmp_path / "data", [5, 5]))
    assert f"{url}/_headrace/metadata/v1-" in cli("index", "--publish", "--metadata", url).stdout
    want = rows(hr.open(url))
    s3.download(tmp_path / "copy")
    copy = tmp_path / "copy" / "data"
    (published,) = (copy / "_headrace" / "metadata").iterdir()
    # Written by another program, it can be told from one that was built again.
    pq.write_table(pq.read_table(published), published)
    s3.put(f"data/_headrace/metadata/{published.name}", published.read_bytes())
    for source in (url, url + "/*.tar", copy):
        shutil.rmtree(os.environ["XDG_CACHE_HOME"])
        assert Path(table_path(hr.open(source))).read_bytes() == published.read_bytes()

    shutil.rmtree(os.environ["XDG_CACHE_HOME"])
    published.write_bytes(published.read_bytes()[:-9])
    assert rows(hr.open(copy)) == want
    assert "is damaged" in caplog.text

    s3.put("data/shard-001.tar", (tmp_path / "data" / "shard-000.tar").read_bytes())
    cli("index", url, "--publish")
    assert [row["cls"] for row in rows(hr.open(url))] == [*range(5)] * 2


def test_bad_samples_stop_it_or_are_marked(tmp_path):
    texts = [b'{"n": 0}', b"{broken", b'{"n": 2}']
    write_tar(tmp_path / "a.tar", ((f"{i}", {"json": text, "jpg": b"x"}) for i, text in enumerate(texts)))
    marked = rows(hr.open(tmp_path, on_error="skip"))
    assert [row["json"] for row in marked] == [{"n": 0}, None, {"n": 2}]
    assert [row["__error__"] is not None for row in marked] == [False, True, False]
    assert "a.tar at byte 2048" in marked[1]["__error__"]
    with pytest.raises(hr.Error, match=r"a\.tar at byte 2048.*skip"):
        table_path(hr.open(tmp_path))

    cut = write_shards(tmp_path / "cut", [3, 3]) / "shard-001.tar"
    cut.write_bytes(cut.read_bytes()[:5000])
    assert "truncated" in cli("index", cut.parent, "--publish", check=False).stderr
    assert "5 samples" in cli("index", cut.parent, "--publish", "--metadata", "--on-error", "skip").stdout
    assert len(rows(hr.open(cut.parent, on_error="skip"))) == 5
    with pytest.raises(hr.Error, match="truncated"):
        hr.open(cut.parent)


def test_refusals(tmp_path):
    write_shards(tmp_path / "data", [3])
    with pytest.raises(hr.Error, match="no metadata table: open it with index=True"):
        table_path(hr.open(tmp_path / "data", index=False))
    pq.write_table(pa.table({"n": [1]}), mine := tmp_path / "mine.parquet")
    assert "left alone" in cli("index", "--metadata", mine, tmp_path / "data", check=False).stderr
    assert pq.read_table(mine).to_pylist() == [{"n": 1}]
    assert "raise or skip" in cli("index", mine, "--on-error", "x", check=False).stderr
    for _ in range(2):
        cli("index", mine, "--metadata", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == [{"__id__": 0, "n": 1}]

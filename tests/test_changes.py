"""Data that changes behind an index gives the right samples, or an error that names the cause."""

import json
import os
import shutil
import stat
import tempfile
from pathlib import Path

import headrace as hr
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cli, flat, loaders, real, run_steps, wait_until, write_shards

HASHED = Path(__file__).parents[1] / "internal/format/mds/testdata/hashed"


def write_lines(path, moved=0):
    """Any `moved` gives the same size, start and middle, but other offsets near the end."""
    widths = [100] * 400
    widths[-3] += moved
    widths[-2] -= moved
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps({"text": "x" * width}) + "\n" for width in widths))
    return widths


def next_tick():
    """File times move in ticks."""

    def now():
        with tempfile.TemporaryFile() as file:
            return os.fstat(file.fileno()).st_mtime_ns

    before = now()
    wait_until(lambda: now() > before)


def rewrite(path, keep_time):
    before = path.stat()
    next_tick()
    widths = write_lines(path, moved=30)
    if keep_time:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    return widths


def widths_of(ds):
    return [len(sample["text"]) for sample in ds]


@pytest.mark.parametrize("keep_time", [False, True])
def test_a_rewritten_file_is_scanned_again(tmp_path, keep_time):
    write_lines(tmp_path / "a.jsonl")
    opened = hr.open(tmp_path)
    assert len(opened.filter("length(text) = 100")) == 400
    widths = rewrite(tmp_path / "a.jsonl", keep_time)
    with pytest.raises(hr.Error, match=r"a.jsonl.*has changed"):
        opened[398]
    assert len(hr.open(tmp_path)[398]["text"]) == widths[398]
    assert len(hr.open(tmp_path).filter("length(text) > 100")) == 1


@pytest.mark.parametrize("keep_time", [False, True])
@pytest.mark.parametrize("spelling", ["", "*.jsonl"])
def test_a_rewritten_file_fails_its_published_index(tmp_path, keep_time, spelling):
    write_lines(tmp_path / "a.jsonl")
    cli("index", tmp_path, "--publish", "--metadata")
    widths = rewrite(tmp_path / "a.jsonl", keep_time)
    for use in (widths_of, lambda ds: len(ds.filter("length(text) > 100"))):
        with pytest.raises(hr.Error, match=r"a.jsonl.*has changed.*headrace index"):
            use(hr.open(tmp_path / spelling))
    cli("index", tmp_path, "--publish")
    assert widths_of(hr.open(tmp_path / spelling)) == widths


def test_a_rewritten_parquet_file_fails_its_published_index(tmp_path):
    def write(last):
        pq.write_table(pa.table({"n": [*range(9000), last, 9999]}), tmp_path / "a.parquet", compression="none")

    write(9001)
    cli("index", tmp_path, "--publish")
    next_tick()
    write(9002)
    with pytest.raises(hr.Error, match=r"a.parquet.*has changed"):
        list(hr.open(tmp_path))


def test_a_copy_with_its_times_notices_a_rewrite(tmp_path):
    for name in ("a.jsonl", "b.jsonl"):
        write_lines(tmp_path / "data" / name)
    cli("index", tmp_path / "data", "--publish")
    copy = shutil.copytree(tmp_path / "data", tmp_path / "copy")
    rewrite(copy / "b.jsonl", keep_time=False)
    with pytest.raises(hr.Error, match=r"b.jsonl.*has changed"):
        widths_of(hr.open(copy))


@pytest.mark.parametrize("copy_file", [shutil.copy, shutil.copy2])
@pytest.mark.parametrize("place", ["data", "elsewhere"])
def test_a_copy_resumes_by_its_published_index(tmp_path, copy_file, place):
    data = write_shards(tmp_path / "data", [20, 20, 20])
    cli("index", data, "--publish")
    whole = run_steps(loaders(hr.open(data), 1, 4, shuffle=True))
    (first,) = loaders(hr.open(data), 1, 4, shuffle=True)
    start = run_steps([first], limit=5)
    next_tick()
    copy = shutil.copytree(data.rename(tmp_path / "old"), tmp_path / place, copy_function=copy_file)
    assert start + run_steps(loaders(hr.open(copy), 1, 4, first.state_dict(), shuffle=True)) == whole
    assert not list(Path(os.environ["XDG_CACHE_HOME"]).rglob("shards/*"))


def test_new_permissions_and_links_are_no_change(tmp_path):
    data = write_shards(tmp_path / "data", [5, 5])
    cli("index", data, "--publish")
    ds = hr.open(data)
    assert ds[0]["cls"] == 0
    next_tick()
    (data / "shard-000.tar").chmod(0o400)
    os.link(data / "shard-001.tar", tmp_path / "backup")
    assert [sample["cls"] for sample in ds] == [sample["cls"] for sample in hr.open(data)] == list(range(10))


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("spelling", ["", "/*.tar"])
def test_shards_added_after_publishing(tmp_path, s3, remote, spelling):
    write_shards(tmp_path, [5, 5])
    place = s3.upload(tmp_path) if remote else str(tmp_path)
    cli("index", place + spelling, "--publish")

    def add(name, data):
        return s3.put(f"data/{name}", data) if remote else (tmp_path / name).write_bytes(data)

    add("README.md", b"A note is no data.")
    assert len(hr.open(place + spelling)) == 10
    add("shard-002.tar", (tmp_path / "shard-000.tar").read_bytes())
    with pytest.raises(hr.Error, match=r"shard-002.tar was added after indexing.*headrace index"):
        hr.open(place + spelling)
    assert len(hr.open(place + spelling, index=f"{place}/_headrace")) == 10
    cli("index", place + spelling, "--publish")
    assert len(hr.open(place + spelling)) == 15


def test_a_file_added_to_thousands_fails_the_reads(tmp_path):
    for i in range(2100):
        (tmp_path / f"{i:04}.jsonl").write_text('{"cls": 1}\n')
    cli("index", tmp_path, "--publish")
    (tmp_path / "new.jsonl").write_text('{"cls": 2}\n')
    with pytest.raises(hr.Error, match=r"new.jsonl was added after indexing"):
        loader = hr.Loader(hr.open(tmp_path), 100, output="numpy")
        for _ in range(1000):  # the listing runs beside the first reads
            flat(map(real, loader))


@pytest.mark.parametrize("use", [list, lambda ds: ds[7], lambda ds: list(hr.Loader(ds, 4, shuffle=True))])
def test_an_mds_shard_that_fails_its_hash(tmp_path, use):
    shard = shutil.copytree(HASHED / "raw", tmp_path / "data") / "shard.00000.mds"
    shard.write_bytes(shard.read_bytes().replace(b"row 7", b"row 8"))
    with pytest.raises(hr.Error, match=r"shard.00000.mds.*fails its hash"):
        use(hr.open(shard.parent))


def open_to_others(folder):
    return [path for path in folder.rglob("*") if stat.S_IMODE(path.stat().st_mode) & 0o077]


def test_what_is_kept_is_private(tmp_path, s3):
    url = s3.upload(write_shards(tmp_path / "data", [50]))
    home = Path(os.environ["XDG_CACHE_HOME"]) / "headrace"
    home.mkdir(mode=0o755)
    assert len(list(hr.open(url, cache=hr.Cache(tmp_path / "cache", "100MB")))) == 50
    assert len(hr.open(url).filter("cls < 5")) == 5
    assert list(home.rglob("shards/*")) and list((tmp_path / "cache").rglob("data-*"))
    assert open_to_others(home.parent) == open_to_others(tmp_path / "cache") == []


@pytest.mark.parametrize(("mode", "shared"), [(0o600, 0), (0o640, 0o040), (0o644, 0o044)])
def test_a_published_index_is_as_private_as_its_data(tmp_path, mode, shared):
    write_lines(tmp_path / "a.jsonl")
    (tmp_path / "a.jsonl").chmod(mode)
    usual = os.umask(0o022)
    try:
        cli("index", tmp_path, "--publish", "--metadata")
    finally:
        os.umask(usual)
    files = [path for path in (tmp_path / "_headrace").rglob("*") if path.is_file()]
    assert len(files) >= 3 and {path.stat().st_mode & 0o077 for path in files} == {shared}

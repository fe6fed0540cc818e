"""Building, publishing and finding an index."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import headrace as hr
import pytest
from support import cli, flat, loaders, real, write_shards

STORED = Path(__file__).parent / "stored"


def cached():
    return sorted(file for file in Path(os.environ["XDG_CACHE_HOME"]).rglob("*") if file.is_file())


def bytes_to_open(source, **options):
    return json.loads(cli("bench", source, "--limit", 0, "--json", *flat(options.items())).stdout)["bytes_read"]


def numbers(source, **options):
    return [sample["cls"] for sample in hr.open(source, **options)]


def test_a_scan_goes_on_per_shard_and_keeps_no_data(tmp_path):
    write_shards(tmp_path, [50] * 4, size=100_000)
    cli("index", tmp_path)
    records = cached()
    assert len(records) == 4 and sum(file.stat().st_size for file in records) < 10_000
    records[0].unlink()
    records[1].write_bytes(records[1].read_bytes()[:-5])
    untouched = [file.stat().st_mtime_ns for file in records[2:]]
    assert numbers(tmp_path, index=True) == list(range(200))
    assert cached() == records and [file.stat().st_mtime_ns for file in records[2:]] == untouched


def test_a_published_index_replaces_scanning(tmp_path, s3, monkeypatch):
    url = s3.upload(write_shards(tmp_path / "data", [50] * 4, size=100_000))
    assert f"200 samples in 4 shards into {url}/_headrace" in cli("index", url, "--publish").stdout
    for source in (url, url + "/", url + "/*.tar", url + "/shard-{000..003}.tar"):
        assert bytes_to_open(source) < 1_000_000
        assert len(hr.open(source)) == 200
    assert numbers(url + "/shard-002.tar") == list(range(100, 150))
    assert cached() == []

    s3.put("data/shard-004.tar", (write_shards(tmp_path / "more", [1]) / "shard-000.tar").read_bytes())
    cli("index", url, "--publish")
    assert len(hr.open(url)) == 201

    s3.download(tmp_path / "copy")
    assert numbers(tmp_path / "copy" / "data") == [*range(200), 0]
    assert cached() == []


def test_indexes_of_two_splits_share_a_folder(tmp_path):
    write_shards(tmp_path, [3, 4, 5])
    cli("index", tmp_path / "shard-00[01].tar", "--publish")
    cli("index", tmp_path / "shard-002.tar", "--publish")
    assert [len(hr.open(tmp_path / name)) for name in ("shard-00[01].tar", "shard-002.tar", "")] == [7, 5, 12]
    assert cached() == []


def test_an_index_elsewhere(tmp_path, s3):
    folder = write_shards(tmp_path / "data", [5000, 3])
    cli("index", folder, "--output", f"{s3.url}/indexes/a")
    ds = hr.open(folder, index=f"{s3.url}/indexes/a")
    assert ds[[0, 2047, 2048, 4999, 5002]]["cls"].tolist() == [0, 2047, 2048, 4999, 5002]
    assert sorted(flat(map(real, hr.Loader(ds, 64, shuffle=True)))) == list(range(5003))
    assert cached() == [] and not (folder / "_headrace").exists()
    with pytest.raises(hr.Error, match=r"no index.*indexes/b"):
        hr.open(folder, index=f"{s3.url}/indexes/b")
    with pytest.raises(hr.Error, match=r"does not cover .*shard-002.tar"):
        hr.open(write_shards(tmp_path / "other", [5000, 3, 1]) / "*2.tar", index=f"{s3.url}/indexes/a")


@pytest.mark.parametrize(
    ("pattern", "offset", "reason"),
    [("manifest", -3, "damaged"), ("manifest", 8, "upgrade"), ("shards/*", -9, "damaged")],
)
def test_a_damaged_or_newer_index_is_refused(tmp_path, pattern, offset, reason):
    cli("index", write_shards(tmp_path, [9]), "--publish")
    (file,) = (tmp_path / "_headrace").glob(pattern)
    data = bytearray(file.read_bytes())
    data[offset] ^= 2
    file.write_bytes(data)
    with pytest.raises(hr.Error, match=rf"{file}.*{reason}"):
        numbers(tmp_path)


def test_an_unwritable_cache_folder_is_a_warning(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert numbers(write_shards(tmp_path / "data", [4, 4])) == list(range(8))
    assert "stays in memory" in caplog.text


@pytest.mark.parametrize("kind", ["indexed", "coarse", "sequential"])
def test_what_version_1_stored_still_opens(tmp_path, kind):
    """Never regenerate these files: users have ones like them."""
    folder = shutil.copytree(STORED / "v1" / ("coarse" if kind == "coarse" else "indexed"), tmp_path / "data")
    saved = json.loads((STORED / "v1" / f"{kind}.json").read_text())
    ds = hr.open(folder, index=False if kind == "sequential" else None)
    assert ds.kind == kind
    rest = list(map(real, loaders(ds, 1, 4, saved["state"])[0]))
    assert sorted(flat(rest)) == sorted(flat(saved["rest"])) and list(map(len, rest)) == list(map(len, saved["rest"]))
    assert rest == saved["rest"] or kind != "indexed", "only the others are migrated to another order"
    assert cached() == []


def test_splits_of_one_archive_have_their_own_records(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in [*(f"train/{i}.jpg" for i in range(7)), *(f"test/{i}.jpg" for i in range(2))]:
            archive.writestr(name, name)
    assert [len(hr.open(tmp_path / "a.zip", split=split)) for split in ("test", "train", "test")] == [2, 7, 2]

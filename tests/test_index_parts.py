"""The steps of an index that Ray spreads over tasks, here in one process."""

import shutil

import headrace as hr
import pytest
from headrace._index import IndexJob
from support import cli, write_shards


def take_files(folder):
    files = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    shutil.rmtree(folder)
    return files


@pytest.mark.parametrize(("parts", "done"), [(1, [0]), (3, [2, 0, 1, 0]), (3, [1]), (7, range(7))])
def test_any_parts_give_the_index_of_one_process(tmp_path, parts, done):
    data = write_shards(tmp_path, [5, 0, 40, 1, 17])
    cli("index", data, "--publish")
    expected = take_files(data / "_headrace")

    job = IndexJob(data, None, False, {})
    assert job.count_shards() == 5
    for part in done:
        job.scan(part, parts)
    records = {path: path.stat().st_ino for path in (data / "_headrace" / "shards").iterdir()}
    assert len(records) == sum(number % parts in done for number in range(5))
    assert not (data / "_headrace" / "manifest").exists()
    assert job.finish().samples == 63
    assert records == {path: path.stat().st_ino for path in records}, "a shard was scanned twice"
    assert take_files(data / "_headrace") == expected


def test_only_an_unpublished_index_makes_other_machines_scan(tmp_path):
    data = write_shards(tmp_path / "data", [3, 4])
    assert hr.open(data).select([1])._chain.call("scans_on_open")
    assert not hr.open(data, index=False)._chain.call("scans_on_open")
    made = IndexJob(data, tmp_path / "index", False, {}).finish()
    assert not hr.open(data, index=made.url)._chain.call("scans_on_open")
    IndexJob(data, None, False, {}).finish()
    assert not hr.open(data)._chain.call("scans_on_open")

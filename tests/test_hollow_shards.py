"""What an interrupted download leaves of a shard is an error that names it, and is never read as samples."""

import gzip
import json
import random
import subprocess

import headrace as hr
import numpy as np
import pytest
from format_cases import CASES, read_rows
from support import cli, payload, write_shards

DAMAGE = {
    "empty": lambda data: b"",
    "zeros": lambda data: bytes(len(data)),
    "tail": lambda data: data[: len(data) * 2 // 5].ljust(len(data), b"\0"),
}
# Loose files may hold any bytes. `verify` knows media: see test_verify.py.
SHARDED = [name for name in CASES if name not in ("files", "imagefolder")]
# In these, zeros are values like any other.
BARE_NUMBERS = {"npy", "tokens", "megatron"}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", SHARDED)
def test_every_format(tmp_path, name, damage):
    if damage == "tail" and name in BARE_NUMBERS:
        pytest.skip("a short run of zeros is data")
    case = CASES[name]
    case.write(tmp_path)
    shards = [
        path for path in tmp_path.rglob("*") if path.is_file() and path.name.startswith(("part", "shard", "chunk"))
    ]
    others = [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix not in (".json", ".idx", ".txt")]
    others = [path for path in others if "-test" not in path.name]
    shard = max(shards or others, key=lambda path: path.stat().st_size)
    shard.write_bytes(DAMAGE[damage](shard.read_bytes()))
    for index in [None, False] if case.streams else [None]:
        with pytest.raises(hr.Error, match=shard.name):
            read_rows(hr.open(tmp_path, index=index, **case.options))
    said = cli("verify", tmp_path, *case.flags(), check=False)
    assert said.returncode and shard.name in said.stdout + said.stderr


def good(folder, column, **options):
    return [row[column] for row in read_rows(hr.open(folder, on_error="skip", **options))]


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("hole", [slice(100_000, None), slice(100_000, 153_600)])
def test_a_tar_keeps_only_the_samples_that_end_before_the_zeros(tmp_path, index, hole):
    shard = write_shards(tmp_path, [60, 5], size=3000) / "shard-000.tar"
    data = np.fromfile(shard, np.uint8)
    data[hole] = 0
    data.tofile(shard)
    with pytest.raises(hr.Error, match=r"shard-000.tar.*zeros.*interrupted download"):
        list(hr.open(tmp_path, index=index))
    rows = read_rows(hr.open(tmp_path, index=index, on_error="skip"))
    assert len(rows) > 20 and all(row["bin"] == payload(row["cls"], 3000) for row in rows)


@pytest.mark.parametrize("blocks", [1, 20, 128, 2048])
def test_the_padding_of_a_tar_is_no_damage(tmp_path, blocks):
    (tmp_path / "a.txt").write_text("x")
    (tmp_path / "data").mkdir()
    subprocess.run(["tar", f"-b{blocks}", "-cf", "data/0.tar", "a.txt"], cwd=tmp_path, check=True)
    subprocess.run(["tar", "-cf", "data/1.tar", "-T", "/dev/null"], cwd=tmp_path, check=True)
    assert [sample["txt"] for sample in hr.open(tmp_path / "data")] == ["x"]


def test_text_that_is_cut_inside_its_last_cell(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"n,text\n1,whole\n2,ha" + bytes(40))
    with pytest.raises(hr.Error, match="zeros"):
        hr.open(tmp_path)
    assert good(tmp_path, "text") == ["whole"]


def test_sparks_empty_part_is_no_damage(tmp_path):
    for name, text in ("part-0.json", ""), ("part-1.json", '{"a": 1}'), ("_SUCCESS", ""):
        (tmp_path / name).write_text(text)
    assert len(hr.open(tmp_path)) == 1
    (tmp_path / "_SUCCESS").unlink()
    with pytest.raises(hr.Error, match=r"part-0.json.*is empty"):
        hr.open(tmp_path)
    assert good(tmp_path, "a") == [1]


def test_tokens_that_end_in_a_long_run_of_zeros(tmp_path):
    def tokens(zeros):
        np.pad(np.arange(1, 5001, dtype=np.uint16), (0, zeros)).tofile(tmp_path / "a.bin")
        return hr.open(tmp_path, format="tokens", format_options={"dtype": "uint16"})

    assert len(tokens(8192)) == 13
    with pytest.raises(hr.Error, match=r"a.bin.*zeros"):
        tokens(300_000)


def write_lines(folder, change):
    """Three shards of stored blocks, so that one changed byte is one changed letter."""
    for shard in range(3):
        rows = ({"n": 3000 * shard + i, "text": random.Random(i).randbytes(40).hex()} for i in range(3000))
        data = gzip.compress("\n".join(map(json.dumps, rows)).encode(), 0)
        (folder / f"{shard}.jsonl.gz").write_bytes(change(data) if shard == 1 else data)


def test_no_row_of_a_shard_with_a_wrong_checksum_is_kept(tmp_path):
    write_lines(tmp_path, lambda data: data.replace(b'"n": 3005', b'"n": 9999'))
    assert good(tmp_path, "n") == [*range(3000), *range(6000, 9000)]
    try:
        assert good(tmp_path, "n", index=False) == [*range(3000), *range(6000, 9000)]
    except hr.Error as error:
        assert "1.jsonl.gz" in str(error) and "may be wrong" in str(error)


@pytest.mark.parametrize("index", [True, False])
def test_the_rows_before_a_cut_are_right_and_kept(tmp_path, index):
    write_lines(tmp_path, lambda data: data[: len(data) // 2])
    numbers = good(tmp_path, "n", index=index)
    assert 7000 < len(numbers) < 8000 and numbers == [*range(len(numbers) - 3000), *range(6000, 9000)]


def test_a_broken_header_in_a_gzipped_tar_leads_to_its_checksum(tmp_path):
    shard = write_shards(tmp_path, [30, 5]) / "shard-000.tar"
    data = gzip.compress(shard.read_bytes(), 0).replace(payload(3), payload(4)).replace(b"000020.cls", b"000021.cls")
    shard.write_bytes(data)
    assert good(tmp_path, "cls") == list(range(30, 35))


@pytest.mark.parametrize(
    "page", ["<!DOCTYPE html>\n<p>403</p>\n", "\n<html>\n</html>\n", '<?xml version="1.0"?>\n<Error/>\n']
)
@pytest.mark.parametrize("index", [True, False])
def test_an_error_page_in_place_of_a_csv_shard(tmp_path, page, index):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    (tmp_path / "b.csv").write_text(page)
    with pytest.raises(hr.Error, match=r"b\.csv.*web page"):
        list(hr.open(tmp_path, index=index))

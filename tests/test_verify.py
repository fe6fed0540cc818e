import hashlib
import json
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from headrace._engine import _executable
from image_cases import inked, photo, saved
from pack_support import shards
from support import cli, payload, write_shards, write_tar


def findings(source, *flags):
    result = subprocess.run([_executable(), "verify", source, "--json", *flags], capture_output=True, text=True)
    assert result.stdout, result.stderr
    found = json.loads(result.stdout)["findings"]
    assert result.returncode == any(finding["damage"] for finding in found)
    return {finding["kind"]: " ".join(finding["examples"]) for finding in found}


@pytest.fixture(params=["webdataset", "parquet"])
def packed(request, tmp_path):
    source = write_shards(tmp_path / "in", [30], size=3000)
    cli("pack", source, tmp_path / "out", "--shard-size", "40KB", "--output-format", request.param)
    assert findings(tmp_path / "out") == {}
    return tmp_path / "out"


def test_one_changed_bit_is_found(packed):
    shard = shards(packed)[1]
    data = bytearray(shard.read_bytes())
    data[len(data) // 3] ^= 1
    shard.write_bytes(data)
    assert shard.name in findings(packed)["wrong checksums"]


def test_a_short_and_a_missing_shard_are_both_named(packed):
    short, missing = shards(packed)[:2]
    short.write_bytes(short.read_bytes()[:5000])
    missing.unlink()
    said = findings(packed)["truncated or unreadable shards"]
    assert short.name in said and missing.name in said


@pytest.mark.parametrize("index", ["true", "false"])
def test_what_hurts_training_in_other_tars(tmp_path, index):
    def whole(key):
        return key, {"jpg": payload(key), "cls": b"1"}

    sound = [whole(str(i)) for i in range(10)]
    cases = {
        "duplicate keys": [whole("a"), *sound, whole("a")],
        "missing fields": [("a", {"jpg": b"x"}), *sound],
        "bad samples": [*sound, ("a", {"jpg": b"x", "cls": b"?"})],
    }
    for kind, samples in cases.items():
        assert '"a' in findings(write_tar(tmp_path / f"{kind}.tar", samples), "--index", index)[kind]
    write_tar(tmp_path / "split" / "0.tar", [("a", {"jpg": b"x"}), *sound[:5]])
    write_tar(tmp_path / "split" / "1.tar", [("a", {"cls": b"1"}), *sound[5:]])
    assert '"a' in findings(tmp_path / "split", "--index", index)["split samples"]
    data = write_tar(tmp_path / "sound.tar", sound).read_bytes()
    assert findings(tmp_path / "sound.tar", "--index", index) == {}
    for size in (2048 * 5, 2048 * 5 + 700):
        (cut := tmp_path / f"cut-{size}.tar").write_bytes(data[:size])
        assert cut.name in findings(cut, "--index", index)["truncated or unreadable shards"]


def test_checksums_of_other_tools_are_compared(tmp_path):
    write_shards(tmp_path, [3, 3])
    subprocess.run("sha256sum *.tar > SHA256SUMS", shell=True, cwd=tmp_path, check=True)
    assert "compared 2 checksums: no damage" in cli("verify", tmp_path).stdout
    write_tar(tmp_path / "shard-001.tar", [("other", {"cls": b"1", "bin": b""})])
    assert list(findings(tmp_path)) == ["wrong checksums"]


def test_nulls_in_a_table_fail_only_when_strict(tmp_path):
    (table := tmp_path / "t.csv").write_text("a,b\n1,2\n3,\n")
    assert list(findings(table)) == ["missing fields"]
    assert "warning: missing fields: 1" in cli("verify", table, "--strict", check=False).stdout


def test_a_shard_that_the_checksums_name_is_missed(tmp_path):
    write_shards(tmp_path, [3, 3, 3])
    lines = [f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in tmp_path.iterdir()]
    (tmp_path / "SHA256SUMS").write_text("".join([*lines, f"{0:064}  download.zip\n"]))
    cli("verify", tmp_path)
    (tmp_path / "shard-001.tar").unlink()
    assert "shard-001.tar is in SHA256SUMS, but missing" in cli("verify", tmp_path, check=False).stdout
    cli("verify", tmp_path / "shard-*.tar")


PAGE = b"<!DOCTYPE html>\n<html><body>404 Not Found</body></html>"


@pytest.mark.parametrize("layout", ["tar", "folder", "parquet"])
def test_what_a_failed_download_leaves_in_place_of_a_picture(tmp_path, layout):
    jpeg, png = saved(photo(), "JPEG"), saved(photo(), "PNG")
    damaged = [
        (PAGE, "<!DOCTYPE html>"),
        (b'{"error": "rate limit"}', "it is text"),
        (bytes(900), "zeros"),
        (jpeg[:2000], "truncated"),
        (jpeg[:2000].ljust(len(jpeg), b"\0"), "truncated"),
        (png[:2000].ljust(len(png), b"\0"), "cannot decode the PNG"),
    ]
    # The last two are sound, though decode refuses them.
    sound = [jpeg, png] * 3 + [saved(inked(photo()), "TIFF"), saved(photo(), "JPEG2000")]

    def write(name, files):
        (folder := tmp_path / name).mkdir()
        if layout == "tar":
            write_tar(folder / "a.tar", ((f"k{i}", {"jpg": data}) for i, data in enumerate(files)))
        elif layout == "parquet":
            pq.write_table(pa.table({"picture": files, "source": [PAGE] * len(files)}), folder / "a.parquet")
        else:
            for i, data in enumerate(files):
                (folder / f"k{i}.jpg").write_bytes(data)
        return folder

    assert findings(write("sound", sound)) == {}
    folder = write("damaged", [data for data, _ in damaged] + sound)
    (found,) = json.loads(cli("verify", folder, "--json", check=False).stdout)["findings"]
    assert (found["kind"], found["damage"], found["count"]) == ("damaged media files", True, len(damaged))
    for i, (_, cause) in enumerate(damaged):
        assert any(cause in said and (layout == "parquet" or f'"k{i}' in said) for said in found["examples"])


def test_sounds_and_videos_that_are_error_pages_or_empty(tmp_path):
    tar = write_tar(tmp_path / "a.tar", [("k", {"flac": PAGE, "mp4": b"", "html": PAGE})])
    said = findings(tar)["damaged media files"]
    assert '"flac" of "k"' in said and '"mp4" of "k"' in said and '"html"' not in said

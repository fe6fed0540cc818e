import base64
import hashlib
import json
import os
import pty
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import headrace as hr
import pytest
from headrace._engine import _executable
from support import cat, cli, flat, loaders, payload, real, write_shards

ROOT = Path(__file__).parents[1]


@pytest.fixture
def data(tmp_path):
    return write_shards(tmp_path / "data", [30, 21])


def test_help_and_version():
    assert all(name in cli("--help").stdout for name in ("info", "index", "cat", "bench"))
    assert "--save-state" in cli("cat", "--help").stdout
    installed = subprocess.run(
        [Path(sys.executable).with_name("headrace"), "--version"], capture_output=True, text=True
    )
    assert installed.stdout.split()[-1] == hr.__version__
    assert f'version = "{hr.__version__}"' in (ROOT / "pyproject.toml").read_text()


def test_info(data):
    info = json.loads(cli("info", data, "--json").stdout)
    size = sum(file.stat().st_size for file in data.iterdir())
    assert {key: info[key] for key in ("format", "shards", "samples", "bytes", "columns")} == {
        "format": "webdataset",
        "shards": 2,
        "samples": 51,
        "bytes": size,
        "columns": ["cls", "bin"],
    }
    assert re.search(r"samples +51\n", cli("info", data).stdout)
    assert json.loads(cli("info", data, "--json", "--index", "false").stdout)["samples"] is None


def test_cat_prints_samples(data):
    assert cat(data, "--limit", 2)[1] == {
        "__id__": 1,
        "__key__": "000001",
        "cls": 1,
        "bin": base64.b64encode(payload(1)).decode(),
    }
    assert cat(data, "--digest", "--columns", "bin")[50] == {
        "__id__": 50,
        "__key__": "000050",
        "bin": hashlib.sha256(payload(50)).hexdigest(),
    }


def test_cat_has_the_loaders_order_and_marks_repeats(data):
    for rank, loader in enumerate(loaders(hr.open(data), 5, 2, shuffle=True, seed=3)):
        loader.set_epoch(2)
        rows = cat(data, "--shuffle", "--seed=3", "--epoch=2", "--batch-size=2", "--world-size=5", "--rank", rank)
        assert [row["__id__"] for row in rows] == flat(batch["cls"].tolist() for batch in loader)
        assert [row.get("__pad__", False) for row in rows] == [False] * 10 + [rank > 0]


def test_a_state_moves_between_cat_and_python(data, tmp_path):
    flags, state = [data, "--shuffle", "--batch-size", 4], tmp_path / "state.json"
    whole = cat(*flags)
    assert cat(*flags, "--limit", 12, "--save-state", state) + cat(*flags, "--state", state) == whole
    (loader,) = loaders(hr.open(data), 1, 4, json.loads(state.read_text()), shuffle=True)
    assert flat(map(real, loader)) == [row["cls"] for row in whole[12:]]


def test_bench_reports_what_it_read(data):
    result = json.loads(cli("bench", data, "--shuffle", "--json").stdout)
    assert result["samples"] == 51 and result["bytes_read"] >= 51 * 2048 and result["samples_per_second"] > 0


def test_an_error_is_one_line_on_stderr(data):
    result = cli("cat", data / "missing.tar", check=False)
    assert result.stdout == "" and result.stderr.count("\n") == 1 and "missing.tar" in result.stderr


def test_progress_is_drawn_on_a_terminal_only(data):
    terminal, its_end = pty.openpty()
    command = [_executable(), "cat", data, "--steps", "1000000"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=its_end) as process:
        os.close(its_end)
        drawn = b""
        while b"/1000000" not in drawn:
            drawn += os.read(terminal, 4096)
        process.kill()
    os.close(terminal)
    assert b"samples" in drawn and cli("cat", data).stderr == ""


def test_the_wheel_holds_the_engine_and_needs_no_torch(data, tmp_path, monkeypatch):
    monkeypatch.undo()  # Go's build cache lies in the real cache folder
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (wheel,) = tmp_path.glob("headrace-*-py3-none-*.whl")
    assert "headrace/py.typed" in zipfile.ZipFile(wheel).namelist()
    install = [
        "uv",
        "pip",
        "install",
        "--offline",
        "--no-deps",
        "--python",
        sys.executable,
        "--target",
        tmp_path / "site",
    ]
    subprocess.run([*install, wheel], check=True)
    code = (
        "import sys; sys.modules['torch'] = None; import headrace as hr; "
        f"print(hr.__file__, len(list(hr.Loader(hr.open({str(data)!r}), 10, output='numpy'))))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "PYTHONPATH": tmp_path / "site"})
    assert printed.decode() == f"{tmp_path}/site/headrace/__init__.py 6\n"


def test_the_demo_trains_resumes_and_writes_no_data():
    printed = subprocess.check_output([sys.executable, ROOT / "examples" / "demo.py"], text=True)
    assert "resumed in epoch" in printed and "after 360 steps" in printed and " 0 bytes of anything else" in printed
    assert float(re.search(r"accuracy: ([\d.]+)%", printed)[1]) > 93

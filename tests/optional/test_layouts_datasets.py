"""Splits are those of Hugging Face's `datasets`, but where it merges or drops files."""

import json
import subprocess
from pathlib import Path

import headrace as hr
import pytest
from layout_cases import AGREED, KEPT_APART, paths, write

PEERS = Path(__file__).parents[2] / "build/peers/bin/python"
READ = """
import datasets, json, sys
for folder in sys.argv[1:]:
    splits = datasets.load_dataset(folder, streaming=True)
    path = lambda row: row.get("path") or row.get("text") or row["image"].info["path"]
    print(json.dumps({name: sorted(map(path, split)) for name, split in splits.items()}))
"""


@pytest.mark.skipif(not PEERS.exists(), reason="`make bench` installs datasets into build/peers")
def test_layouts_against_datasets(tmp_path, monkeypatch):
    for name in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    layouts = AGREED + KEPT_APART
    folders = [write(tmp_path / f"layout{i}", " ".join(layout.values())) for i, layout in enumerate(layouts)]
    result = subprocess.run([PEERS, "-c", READ, *folders], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for layout, folder, line in zip(layouts, folders, result.stdout.splitlines(), strict=True):
        ours = {split: paths(hr.open(folder, split=split if len(layout) > 1 else None)) for split in layout}
        assert (ours == json.loads(line)) == (layout in AGREED), (ours, line)

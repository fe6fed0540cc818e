"""The example of detection."""

import json
import re
import runpy
import subprocess
import sys

import headrace as hr
from doc_examples.data import coco
from doc_examples.pages import ROOT


def test_the_detector_trains_is_killed_and_resumes(tmp_path, monkeypatch, capsys):
    def steps(text):
        return [
            (int(n), float(loss), json.loads(ids))
            for n, loss, ids in re.findall(r"step (\d+): loss (\S+) on images (.*)", text)
        ]

    example = ROOT / "examples/detection.py"
    arguments = [str(example), str(coco(tmp_path / "coco")), str(tmp_path / "saved.pt"), "8", "2", "2"]
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as first:
        before = steps(first.stdout.readline() + first.stdout.readline())
        first.kill()
    monkeypatch.setattr(sys, "argv", arguments)
    runpy.run_path(str(example))
    after = steps(capsys.readouterr().out)

    expected = [b["image_id"].tolist() for b in hr.Loader(hr.open(tmp_path / "coco", split="train"), 2, True, steps=8)]
    assert len(before) == 2 < after[0][0] and after[-1][0] == 8 and after[-1][1] < before[0][1]
    assert all(ids == expected[step - 1] for step, _, ids in before + after)
    assert len(example.read_text().splitlines()) < 40

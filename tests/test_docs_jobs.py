"""The README and the job pages. That on language models is in optional/test_docs_language.py."""

import json
import shutil

import headrace as hr
import numpy as np
import pyarrow as pa
import pytest
import soundfile
from doc_examples import data
from doc_examples.data import LABELS, SAMPLES
from media_files import tones, write_nifti, write_series, write_video

pytest_plugins = ["doc_examples.runner"]


@pytest.fixture
def torchrun():
    """optional/test_docs_torchrun.py turns it on, as starting ranks takes most of the time."""
    return False


def test_readme(manual):
    earlier = hr.Loader(hr.open(manual.upload("imagenet", data.shards)), 256, shuffle=True)
    earlier.set_epoch(88)
    steps = []
    manual.run(
        "README.md#headrace", 0, checkpoint={"data": earlier.state_dict()}, step=lambda *both: steps.append(both)
    )
    seen = [(images.shape, sorted(labels.tolist())) for images, labels in steps]
    assert seen == [((SAMPLES, 3, 224, 224), LABELS)] * 2


def test_images(manual, torchrun):
    manual.upload("imagenet", data.shards)
    assert any("jpg" in line for line in manual.run("docs/images.md#open-the-data"))
    manual.train("docs/images.md#train", 32, 2, 4, torchrun=torchrun)

    manual.upload("imagenet", data.shards, "val")
    manual.run("docs/images.md#validate", model=lambda images: images.new_ones(len(images), 1))
    assert manual.names["correct"] == LABELS.count(0)


def test_image_options(manual):
    manual.run("docs/images.md#image-options", ds=hr.open(data.shards("shards")))
    assert manual.names["simclr"][0]["jpg"].shape == (2, 3, 224, 224)
    assert manual.names["dino"][0]["local"].shape == (8, 3, 96, 96)
    assert next(iter(manual.names["loader"]))["jpg"].shape == (4, 3, 512, 512)

    manual.run("docs/images.md#augmentation")
    assert manual.names["batch"]["cls"].shape == (8, 1000) and np.allclose(manual.names["batch"]["cls"].sum(1), 1)

    manual.upload("coco", data.coco)
    (head,) = manual.run("docs/images.md#masks-boxes-and-keypoints")
    assert manual.names["coco"][0]["boxes"].shape == (1, 4)
    assert head._repr_html_().count("<img") == 3 and "[1 (cat)]" in repr(head)


def test_video(manual, torchrun):
    def write(folder):
        write_video(folder / "a.mp4")
        (folder / "clips.csv").write_text("path,label\n" + "a.mp4,run\na.mp4,walk\n" * 2)

    manual.upload("videos", write)
    assert any("width" in line for line in manual.run("docs/video-and-audio.md#open-the-data"))
    manual.train("docs/video-and-audio.md#train", 2, 2, 3, torchrun=torchrun)
    assert manual.names["batch"]["path"].shape == (2, 16, 3, 112, 112)


def test_speech(manual):
    def write(folder):
        soundfile.write(folder / "a.wav", tones(40, 8000), 8000)
        rows = ({"audio_filepath": "a.wav", "offset": i / 10, "duration": 20} for i in range(30))
        (folder / "manifest.jsonl").write_text("\n".join(map(json.dumps, rows)))

    manual.upload("speech", write)
    manual.run("docs/video-and-audio.md#speech")
    audio, lengths = manual.names["audio"], manual.names["lengths"]
    assert len(audio) <= 3 and lengths.tolist() == [audio.shape[1]] * len(audio) == [20 * 16000] * len(audio)


def test_medical_volumes(manual, torchrun, tmp_path):
    values = np.random.default_rng(0).choice(np.uint16([0, 300]), (4, 40, 50))

    def write(folder):
        for patient in range(6):
            positions = [(0, 0, 1.5 * i) for i in range(len(values))]
            write_series(tmp_path / f"all/images/{patient}", values, positions, spacing=(1.5, 1.5))
            write_nifti(tmp_path / f"all/masks/{patient}.nii.gz", values.T // 300, np.diag([-1.5, -1.5, 1.5, 1]))
        shutil.make_archive(folder / "scans", "zip", tmp_path / "all")

    manual.upload("", write)
    manual.train("docs/medical.md#train", 2, 2, 3, torchrun=torchrun)
    assert manual.names["batch"]["mask"].shape == (2, 4, 32, 32, 32)

    torch = manual.names["torch"]
    manual.run("docs/medical.md#predict-whole-volumes", model=lambda images: torch.cat([1 - images, images], 1))
    predictions = list(manual.names["predictions"].values())
    assert predictions and all(np.array_equal(each, values // 300) for each in predictions)


def test_tables(manual, torchrun):
    import deltalake
    import duckdb

    rows = {
        "customer": range(SAMPLES),
        "price": [None if i % 10 == 0 else i / SAMPLES for i in range(SAMPLES)],
        "quantity": [i % 5 for i in range(SAMPLES)],
        "status": ["kept", "kept", "returned"] * (SAMPLES // 3),
    }
    manual.upload("orders", deltalake.write_deltalake, pa.table(rows))
    assert any("delta" in line for line in manual.run("docs/tables.md#open-the-data"))
    manual.train("docs/tables.md#train", 16, 2, 5, torchrun=torchrun)

    seen = []
    manual.run("docs/tables.md#growing-data", step=lambda batch: seen.extend(batch["customer"].tolist()))
    assert sorted(seen) == sorted(3 * list(manual.names["train"][:]["customer"]))
    (counts,) = manual.run("docs/tables.md#query-a-dataset", duckdb=duckdb)
    assert sorted(counts.fetchall()) == [("kept", 64), ("returned", 32)]

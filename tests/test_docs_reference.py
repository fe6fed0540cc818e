"""The examples of the reference pages. Those that need a framework are in optional/test_docs_frameworks.py."""

import io
import json
import subprocess
from pathlib import Path

import headrace as hr
import mounting
import numpy as np
import pytest
from doc_examples import data
from doc_examples.data import LABELS, SAMPLES
from support import cat, write_tar

pytest_plugins = ["doc_examples.runner"]


@pytest.fixture
def ds(manual):
    return hr.open(data.shards("shards"))


def labels(loader):
    return sorted(label for batch in loader for label in batch["cls"].tolist())


def test_views(manual):
    rows = "".join(f"{i:05},{'phantom' if i >= 88 else 'ward'},{int(i % 4 == 0)},{i // 2}\n" for i in range(SAMPLES))
    manual.upload("scans", data.files, {"train.csv": "image_id,site,diagnosis,patient\n" + rows})
    manual.upload("scans", data.shards)
    manual.run("docs/python.md#views")
    ids = [i for side in ("train", "test") for i in manual.names[side].metadata(["__id__"])["__id__"].to_pylist()]
    (batch,) = manual.names["loader"]
    assert sorted(ids) == list(range(32, 88)) and batch["diagnosis"].float().mean() == pytest.approx(0.5, abs=0.02)


def test_files_named_in_a_column(manual):
    contest = {"train.csv": "id_code,diagnosis\na,none\nb,mild\n"}
    contest |= {"train_images/a.png": data.jpeg(0), "train_images/b.png": data.jpeg(2)}
    manual.upload("", data.files, {"contest.zip": data.zipped(contest)})
    manual.run("docs/python.md#files-named-in-a-column")
    sample = manual.names["train"][1]
    assert (round(sample["image"][0, 0, 0] / 60), sample["diagnosis"]) == (2, 0)


def test_lazy_files(manual):
    import av
    from media_files import write_video

    write_video(clip := manual.folder / "clip.mp4", frames=5)
    manual.upload("videos", lambda folder: write_tar(folder / "0.tar", [("a", {"mp4": clip.read_bytes()})]))
    manual.run("docs/python.md#lazy-files", av=av)
    assert manual.names["first"].width == 96


def test_map(manual, ds):
    from PIL import Image

    manual.run("docs/python.md#map", ds=ds, io=io, Image=Image, augment=np.array)
    (batch,) = manual.names["loader"]
    assert batch["image"].shape == (SAMPLES, 40, 48, 3) and sorted(batch["label"].tolist()) == LABELS


def test_writing_shards(manual):
    data.files("images", data.pets())
    assert "no damage" in manual.run("docs/command-line.md#pack")[-1]
    assert {sample["__key__"]: sample["data"] for sample in hr.open("s3://bucket/images")} == data.pets()

    manual.run("docs/python.md#write-shards", pixels=np.eye(3, dtype=np.uint8))
    (made,) = hr.open("s3://bucket/made")
    assert np.array_equal(made["image"], np.eye(3)) and made["notes"] == {"source": "simulation"}


def test_index_and_cache(manual):
    manual.upload("train", data.shards)
    manual.run("docs/command-line.md#index")
    assert manual.keys("train/_headrace/metadata/")
    assert len(hr.open("s3://bucket/train/", index="s3://mine/train-index")) == SAMPLES
    assert any("bucket/train" in line for line in manual.run("docs/production.md#disk-cache"))


def test_descriptions(manual):
    for prefix, first in (("scans", 0), ("more-scans", 10)):
        rows = "".join(f"{i},{i // 4},{first + i % 2}\n" for i in range(SAMPLES))
        manual.upload(prefix, data.shards)
        manual.upload(prefix, data.files, {"train.csv": "image_id,patient,diagnosis\n" + rows})
    Path("scans.yaml").write_text(manual.source("docs/command-line.md#views-and-descriptions", 0))
    assert sum(row["diagnosis"] >= 10 for row in cat("@scans.yaml", "--limit", 8)) == 2


def test_mount(manual):
    # This skips where there is no FUSE, and the example would wait for ever.
    with mounting.mounted(
        manual.upload("data", data.files, {"a.zip": data.zipped(data.pets())}), manual.folder / "probe"
    ):
        pass
    try:
        manual.run("docs/command-line.md#mount")
        assert Path("mnt/data/a.zip/dog/1.jpg").read_bytes() == data.jpeg(1)
    finally:
        mounting.unmount(manual.folder / "mnt/data", lazily=True)


def test_serve(manual, monkeypatch):
    from flight_client import batches
    from pyarrow import flight

    manual.upload("train", data.shards)
    certify = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost -addext"
    subprocess.run([*certify.split(), "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    Path("token").write_text("sesame\n")
    monkeypatch.setenv("HOST", "127.0.0.1")
    monkeypatch.setenv("PORT", "0")
    with manual.serving("docs/command-line.md#serve") as url:
        ((batch, _),) = batches(flight.connect(url, tls_root_certs=Path("cert.pem").read_bytes()), "sesame")
    assert batch.num_rows == SAMPLES and batch["jpg"].type.list_size == 3 * 224 * 224


def test_zarr_patches(manual):
    import xarray

    weather = xarray.Dataset({"rain": (("time", "lat", "lon"), np.ones((36, 32, 16), "f4"))})
    manual.upload("weather.zarr", lambda path: weather.to_zarr(path, consolidated=False))
    manual.run("docs/formats.md#zarr-and-hdf5")
    days, tiles = manual.names["days"], manual.names["tiles"]
    assert (len(days), days[0]["rain"].shape, len(tiles), tiles[0]["rain"].shape) == (3, (24, 32, 16), 36, (2, 16, 16))


def test_storage_options(manual, minio, monkeypatch):
    manual.upload("train", data.shards)
    keys = "".join(f"{name.lower()} = {minio[name]}\n" for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))
    Path("credentials").write_text(f"[nas]\n{keys}")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(manual.folder / "credentials"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not the profile's")
    (opened,) = manual.run("docs/stores.md#storage-options", url=minio["AWS_ENDPOINT_URL"])
    assert len(opened) == SAMPLES


def test_large_blocks(manual, ds, monkeypatch):
    manual.run("docs/production.md#sizing-a-machine", ds=ds)
    assert labels(manual.names.pop("loader")) == LABELS

    monkeypatch.setenv("SM_CHANNEL_TRAIN", str(manual.folder / "shards"))
    monkeypatch.setenv("SM_INPUT_DATA_CONFIG", json.dumps({"train": {"TrainingInputMode": "FastFile"}}))
    manual.run("docs/production.md#sagemaker")
    assert labels(manual.names["loader"]) == LABELS


def test_ranks(manual, ds):
    import torch.distributed as dist
    from torch.distributed.device_mesh import init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore

    dist.init_process_group("fake", store=FakeStore(), rank=5, world_size=8)
    try:
        given = {"init_device_mesh": init_device_mesh, "device_type": "cpu", "dist": dist, "ds": ds}
        given["data_parallel_process_group"] = dist.new_group([1, 3, 5, 7])
        loaders = manual.run("docs/integrations.md#ranks", **given)
        shares = [[text for batch in loader for text in batch["txt"]] for loader in loaders]
    finally:
        dist.destroy_process_group()
    assert shares == [[f"caption {i}" for i in range(48, 72)]] * 3


def test_migrating(manual):
    steps = []

    def seen():
        inputs, labels = steps[0][0], sorted(label for _, labels in steps for label in labels.tolist())
        steps.clear()
        return inputs, labels

    data.shards("data/train")
    manual.run("docs/migrating.md#webdataset", step=lambda *both: steps.append(both))
    images, labels = seen()
    assert images.shape == (64, 3, 224, 224) and labels == LABELS

    manual.upload("reviews", data.reviews)
    manual.run("docs/migrating.md#hugging-face-datasets")
    texts, labels = seen()
    assert texts[0].startswith("row ") and labels == LABELS[SAMPLES // 2 :]

    manual.upload("mds", data.mds)
    manual.run("docs/migrating.md#mosaic-streaming")
    texts, labels = seen()
    assert texts[0].startswith("Row ") and labels == LABELS

    data.recordio("data")
    manual.run("docs/migrating.md#mxnet")
    images, labels = seen()
    assert images.shape == (8, 3, 224, 224) and labels == LABELS

"""Interruptions, refusals and appends."""

import itertools
import json
import os
import pickle
import random
import re
import shutil
import subprocess
import threading

import counting_relay
import headrace as hr
import pytest
from headrace._engine import _executable
from headrace._pack import finish_pack, pack, plan_pack, write_shards
from pack_support import by_key, digests, shards, write_files
from support import cli, flat, payload, wait_until
from support import write_shards as write_tars


def start_pack(*arguments):
    return subprocess.Popen([_executable(), "pack", *map(str, arguments)], stdout=subprocess.DEVNULL)


def kill_at_request(s3, arguments, request, number):
    """Kills a pack as it sends such a request for that time. The server never gets it."""
    count, reached = itertools.count(1), threading.Event()

    def lets_pass(data):
        if re.match(request, data) and next(count) >= number:
            reached.set()
        return not reached.is_set()

    with (
        counting_relay.serve(s3.variables["AWS_ENDPOINT_URL"], lets_pass) as (url, _),
        start_pack(*arguments, f"--storage-option=endpoint={url}") as process,
    ):
        wait_until(lambda: reached.is_set() or process.poll() is not None)
        process.kill()
    assert process.returncode == -9


def test_kill_9_on_s3_leaves_the_same_shards_and_no_stray_uploads(tmp_path, s3):
    source = write_files(tmp_path / "in", {f"c{i % 4}/{i}.dat": payload(i, 400_000) for i in range(150)})
    flags = ["--shard-size", "10MB", "--shuffle"]
    cli("pack", source, tmp_path / "unbroken", *flags)

    def uploads():
        return len(s3.client.list_multipart_uploads(Bucket=s3.name).get("Uploads", []))

    part, completion, manifest = rb"PUT \S*partNumber=", rb"POST \S*uploadId=", rb"PUT \S*/pack\.json"
    for request, number in (part, 1), (completion, 2), (part, 3), (manifest, 1):
        kill_at_request(s3, [source, f"{s3.url}/out", *flags], request, number)
        assert uploads() or request == manifest
        with pytest.raises(hr.Error):
            hr.open(f"{s3.url}/out")
    cli("pack", source, f"{s3.url}/out", *flags)
    s3.download(tmp_path / "copy")
    assert digests(tmp_path / "copy/out") == digests(tmp_path / "unbroken") and len(shards(tmp_path / "unbroken")) > 5
    assert uploads() == 0 and not (tmp_path / "copy/out/_headrace/packing").exists()
    assert "no damage" in cli("verify", tmp_path / "copy/out").stdout


def wait_for_shards(process, folder, count):
    wait_until(lambda: process.poll() is not None or (folder.exists() and len(shards(folder)) >= count))


@pytest.mark.parametrize(
    ("suffix", "flags"),
    [
        (".tar", ["--compress"]),
        (".tar.gz", ["--output-format", "parquet"]),
        (".tar", ["--index", "false"]),
        (".tar.gz", ["--shuffle"]),
    ],
)
def test_kill_9_at_random_points_in_a_folder(tmp_path, suffix, flags):
    source, out = write_tars(tmp_path / "in", [150] * 4, 5000, suffix), tmp_path / "out"
    flags = [*flags, "--shard-size", "100KB"]
    cli("pack", source, tmp_path / "unbroken", *flags)
    expected, killed = digests(tmp_path / "unbroken"), False
    while not killed:  # on a busy machine, the pack may end before any kill
        shutil.rmtree(out, ignore_errors=True)
        for share in (0, 0.3, 0.7, 1):
            with start_pack(source, out, *flags) as process:
                wait_for_shards(process, out, share * len(expected))
                process.kill()
            assert process.returncode in (0, -9)
            killed |= process.returncode == -9
            if shards(out) and not (out / "_headrace/pack.json").exists():
                with pytest.raises(hr.Error, match="only partly packed"):
                    hr.open(out)
        cli("pack", source, out, *flags)
        assert digests(out) == expected
    left = [name for _, folders, files in os.walk(out) for name in folders + files]
    assert not [name for name in left if name.startswith(".") or name == "packing"]


def begin(source, destination, **options):
    """Writes the first of several shards."""
    ds = hr.open(source)
    job = plan_pack(ds, destination, shard_size="20KB", **options)
    write_shards(ds, job, job["todo"][:1])
    return ds, job


def test_half_a_pack_opens_in_no_way_and_goes_on_without_writing_again(tmp_path):
    source, out = write_tars(tmp_path / "in", [40]), tmp_path / "out"
    _, job = begin(source, out)
    for name, index in ((out, None), (out, False), (out / "*.tar", True), (shards(out)[0], None)):
        with pytest.raises(hr.Error, match="only partly packed"):
            hr.open(name, index=index)
    with pytest.raises(hr.Error, match="not written yet"):
        finish_pack(job)
    assert "unfinished pack" in cli("pack", source, out, "--shard-size", "30KB", check=False).stderr
    first = shards(out)[0].stat()
    assert "has written 1 shard\n" in cli("pack", source, out, "--shard-size", "20KB").stderr
    assert shards(out)[0].stat().st_mtime_ns == first.st_mtime_ns and len(hr.open(out)) == 40


def test_nothing_is_overwritten_without_a_flag(tmp_path):
    source = write_files(tmp_path / "in", {f"{i}.jpg": payload(i) for i in range(30)})
    out = write_files(tmp_path / "out", {"mine.tar": b"mine"})
    assert "--overwrite" in cli("pack", source, out, check=False).stderr
    assert "not written by pack" in cli("pack", source, out, "--append", check=False).stderr
    assert os.listdir(out) == ["mine.tar"]
    assert "is a file" in cli("pack", source, out / "mine.tar", "--overwrite", check=False).stderr
    assert "1 other files stay" in cli("pack", source, out, "--overwrite", "--shard-size", "10KB").stderr
    before = digests(out)
    assert "unchanged" in cli("pack", source, out, "--shard-size", "10KB").stdout
    (source / "17.jpg").write_bytes(payload("edited"))
    assert "--overwrite" in cli("pack", source, out, "--shard-size", "10KB", check=False).stderr
    assert "both read and written" in cli("pack", out / "shard-*", out, "--overwrite", check=False).stderr
    assert "inside the source" in cli("pack", source, source / "packed", check=False).stderr
    assert digests(out) == before
    cli("pack", source, out, "--overwrite")
    assert len(shards(out)) == 1 and (out / "mine.tar").read_bytes() == b"mine"
    with pytest.raises(hr.Error, match=r"mine\.tar"):
        hr.open(out)
    assert by_key(hr.open(out, index=out / "_headrace")) == by_key(hr.open(source))


def test_a_pack_never_deletes_its_own_source(tmp_path):
    out, link, linked = tmp_path / "out", tmp_path / "link", tmp_path / "linked"
    cli("pack", write_tars(tmp_path / "in", [5]), out)
    before = digests(out)
    link.symlink_to(out)
    linked.mkdir()
    (linked / "a.tar").symlink_to(shards(out)[0])
    for arguments in ([link, out], [out, link], [linked, out], [out / "shard-*", out, "--format", "files"]):
        said = cli("pack", *arguments, "--shuffle", "--overwrite", check=False).stderr
        assert "inside the source" in said or "both read and written" in said
        assert digests(out) == before


def test_a_script_of_appends_can_run_again(animals, tmp_path):
    for source in animals * 2:
        said = cli("pack", source, tmp_path / "out", "--append").stdout
    assert "unchanged" in said and len(hr.open(tmp_path / "out")) == 60


def test_any_process_writes_any_shards(tmp_path):
    ds = hr.open(write_tars(tmp_path / "in", [60]))
    for name, view in {"plain": ds, "mapped": ds.map(lambda s: {"n": s["cls"], "noise": random.random()})}.items():
        pack(view, tmp_path / f"{name}-one", shard_size="20KB", shuffle=True)
        job = json.loads(json.dumps(plan_pack(view, tmp_path / name, shard_size="20KB", shuffle=True)))
        for numbers in (job["todo"][1::2], job["todo"][::-2], job["todo"][::2]):
            write_shards(pickle.loads(pickle.dumps(view)), job, numbers)
        assert finish_pack(job).samples == 60
        assert digests(tmp_path / name) == digests(tmp_path / f"{name}-one") and len(job["todo"]) > 3


@pytest.fixture
def animals(tmp_path):
    first = write_files(tmp_path / "a", {f"{c}/{i}.jpg": payload(i) for c in ("cat", "dog") for i in range(20)})
    more = write_files(tmp_path / "b", {f"{c}/n{i}.jpg": payload(i) for c in ("ant", "dog") for i in range(10)})
    return first, more


def keys(batches):
    return flat(batch["__key__"] for batch in batches)


def test_a_job_finishes_its_epoch_on_the_version_that_it_opened(animals, s3):
    first, more = animals
    out = f"{s3.url}/out"
    cli("pack", first, out, "--shard-size", "20KB")
    options = {"batch_size": 4, "shuffle": True, "with_ids": True, "output": "numpy"}
    ds = hr.open(out)
    epoch, running = keys(hr.Loader(ds, **options)), hr.Loader(ds, **options)
    batches = iter(running)
    seen, state, pickled = keys([next(batches), next(batches)]), running.state_dict(), pickle.dumps(ds)

    begin(more, out, append=True)
    assert len(hr.open(out)) == len(hr.open(f"{out}/*.tar")) == len(list(hr.open(out, index=False))) == 40
    assert "version 2" in cli("pack", more, out, "--shard-size", "20KB", "--append").stdout
    assert "unchanged" in cli("pack", more, out, "--shard-size", "20KB", "--append").stdout

    assert seen + keys(batches) == epoch == keys(hr.Loader(pickle.loads(pickled), **options))
    latest = hr.open(out)
    resumed = hr.Loader(latest.rename(data="image"), **options)
    resumed.load_state_dict(state)
    assert seen + keys(resumed) == epoch
    assert len(set(keys(resumed))) == 60 and resumed.epoch == 2
    assert len(hr.open(out, format_options={"version": 1})) == 40

    classes = json.loads(latest.schema.field("label").metadata[b"headrace.classes"])
    assert classes == ["cat", "dog", "ant"]
    assert all(key.startswith(classes[sample["label"]]) for key, sample in by_key(latest).items())
    assert "no damage" in cli("verify", out, "--strict").stdout


def test_a_view_of_an_earlier_version_names_the_way_back(animals, tmp_path):
    cli("pack", animals[0], tmp_path / "out")
    loader = hr.Loader(hr.open(tmp_path / "out").select(range(10)), 2, output="numpy")
    next(iter(loader))
    cli("pack", animals[1], tmp_path / "out", "--append")
    with pytest.raises(hr.Error, match='"version": 1'):
        hr.Loader(hr.open(tmp_path / "out").select(range(10)), 2, output="numpy").load_state_dict(loader.state_dict())
    again = hr.Loader(hr.open(tmp_path / "out", format_options={"version": 1}).select(range(10)), 2, output="numpy")
    again.load_state_dict(loader.state_dict())
    assert len(list(again)) == 4


def test_an_append_that_does_not_fit_changes_nothing_and_one_that_is_given_up_can_be_dropped(animals, tmp_path):
    out = tmp_path / "out"
    cli("pack", animals[0], out)
    assert "columns" in cli("pack", write_tars(tmp_path / "tars", [3]), out, "--append", check=False).stderr
    assert "webdataset" in cli("pack", animals[1], out, "--append", "--output-format", "parquet", check=False).stderr
    assert not (out / "_headrace/packing").exists()
    begin(animals[1], out, append=True)
    assert "--append --overwrite" in cli("pack", animals[1], out, "--append", check=False).stderr
    cli("pack", animals[1], out, "--append", "--overwrite")
    assert len(hr.open(out)) == 60 and len(shards(out)) == 2

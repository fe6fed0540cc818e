import itertools
import json
import multiprocessing
import pickle
import shutil
import signal
import subprocess
import sys
import threading

import headrace as hr
import numpy as np
import pyarrow as pa
import pytest
import torch
from headrace._lance.snapshot import Snapshot
from headrace._lance.storage import storage_options
from support import payload

lance = pytest.importorskip("lance")


def rows(start, stop):
    ids = range(start, stop)
    vectors = pa.array(np.arange(start * 4, stop * 4, dtype=np.float32))
    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "text": [None if i % 11 == 0 else f"row {i} é" for i in ids],
            "image": [bytes([i % 256]) * (i % 50) for i in ids],
            "vector": pa.FixedSizeListArray.from_arrays(vectors, 4),
            "nested": [{"name": str(i), "boxes": [[i, j] for j in range(i % 3)]} for i in ids],
        }
    )


@pytest.fixture
def path(tmp_path):
    """Version 1 has 1,000 rows in 7 fragments, and version 2 lacks every seventh and one whole fragment."""
    folder = tmp_path / "table"
    lance.write_dataset(rows(0, 1000), folder, max_rows_per_file=150).delete("id % 7 = 0 or (id >= 300 and id < 450)")
    return folder


def reference(path, **options):
    return lance.dataset(path, **options).to_table().to_pylist()


def plain(samples):
    return [{k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in sample.items()} for sample in samples]


def read(dataset, batch_size=32, **options):
    loader = hr.Loader(dataset, batch_size, output="arrow", **options)
    return [row for batch in loader for row in batch.to_pylist()]


def test_agrees_with_pylance(path):
    expected, dataset = reference(path), hr.open(path)
    assert (dataset.format, dataset.kind, len(dataset)) == ("lance", "indexed", len(expected))
    assert len(expected) == 729
    assert plain(dataset) == read(dataset) == expected
    assert plain([dataset[5], dataset[-1]]) == [expected[5], expected[-1]]
    assert dataset[[400, 3, 400]]["text"] == [expected[i]["text"] for i in (400, 3, 400)]
    assert dataset[10:13]["id"].tolist() == [row["id"] for row in expected[10:13]]
    assert dataset[[]]["text"] == []
    with pytest.raises(IndexError, match="729 samples"):
        dataset[729]


def test_shuffles_whole_rows_once_each(path):
    expected = reference(path)
    got = read(hr.open(path), 7, shuffle=True, with_ids=True)
    ids = [row.pop("__id__") for row in got]
    assert {row.pop("__source__") for row in got} == {f"{path} (version 2)"}
    assert ids != sorted(ids) == list(range(729))
    assert got == [expected[i] for i in ids]


def test_outputs_and_columns(path):
    dataset = hr.open(path, columns=["vector", "image", "id"])
    assert dataset.schema.types == [pa.list_(pa.float32(), 4), pa.large_binary(), pa.int64()]
    for output, array in (("torch", torch.Tensor), ("numpy", np.ndarray)):
        batch = next(iter(hr.Loader(dataset, 2, output=output)))
        assert list(batch) == ["vector", "image", "id"]
        assert isinstance(batch["vector"], array)
        assert batch["vector"].tolist() == [[4, 5, 6, 7], [8, 9, 10, 11]]
        assert batch["image"] == [b"\1", b"\2\2"]
    assert next(iter(hr.Loader(dataset, 2, output="arrow"))).schema == dataset.schema


def test_types_are_those_of_other_formats(tmp_path):
    tensors = np.arange(12, dtype=np.int16).reshape(2, 2, 3)
    table = {
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors),
        "kind name": pa.array(["x", "y"]).dictionary_encode(),
        "doc": pa.array(['{"a": 1}', None], pa.json_()),
    }
    lance.write_dataset(pa.table(table), tmp_path)
    dataset = hr.open(tmp_path)
    assert dataset.schema.field("kind name").type == pa.large_string()
    assert plain([dataset[:]]) == [{"tensor": tensors.tolist(), "kind name": ["x", "y"], "doc": [{"a": 1}, None]}]


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
def test_blob_columns_give_their_bytes(tmp_path, version):
    values = [b"gone", b"a", None, b"large" * 100_000, b"gone", b"last"]
    field = pa.field("blob", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
    field, column = (lance.blob_field("blob"), lance.blob_array(values)) if version == "2.2" else (field, values)
    table = pa.table({"blob": column, "id": range(6)}, pa.schema([field, ("id", pa.int64())]))
    lance.write_dataset(table, tmp_path, data_storage_version=version, max_rows_per_file=4).delete("id in (0, 4)")
    expected = [{"blob": values[i], "id": i} for i in (1, 2, 3, 5)]
    assert list(hr.open(tmp_path)) == expected
    assert sorted(read(hr.open(tmp_path), 3, shuffle=True), key=lambda row: row["id"]) == expected
    assert hr.open(tmp_path, columns="blob")[[3, 0, 3]] == {"blob": [b"last", b"a", b"last"]}


def test_ranks_pad_and_endless_steps(path):
    dataset = hr.open(path, columns="id")
    live = [row["id"] for row in reference(path)]
    ranks = [read(dataset, 10, shuffle=True, pad=True, rank=rank, world_size=3) for rank in range(3)]
    assert [len(rank) for rank in ranks] == [250] * 3
    assert list(ranks[0][0]) == ["id", "__pad__"]
    assert sorted(row["id"] for rank in ranks for row in rank if not row["__pad__"]) == live

    loader = hr.Loader(dataset, 100, steps=3, output="numpy")
    assert [i for _ in range(4) for batch in loader for i in batch["id"].tolist()] == (live * 2)[:1200]
    assert loader.stats()["samples"] == 1200
    assert loader.stats()["bytes_read"] > 0


def test_resumes_on_a_copy_with_another_world_size(path, tmp_path):
    def steps(loaders):
        return [sorted(i for batch in step for i in batch["id"].tolist()) for step in zip(*loaders, strict=True)]

    def ranks(folder, world_size):
        options = {"shuffle": True, "drop_last": True, "world_size": world_size}
        return [hr.Loader(hr.open(folder), 24 // world_size, rank=rank, **options) for rank in range(world_size)]

    whole = steps(ranks(path, 1))
    before = ranks(path, 2)
    assert steps([itertools.islice(loader, 9) for loader in before]) == whole[:9]
    after = ranks(shutil.copytree(path, tmp_path / "copy"), 3)
    for loader in after:
        loader.load_state_dict(json.loads(json.dumps(before[0].state_dict())))
    assert steps(after) == whole[9:]


def test_the_version_is_pinned(path):
    expected, dataset = reference(path), hr.open(path)
    pickled = pickle.dumps(dataset)
    lance.write_dataset(rows(1000, 1100), path, mode="append").delete("id < 100")
    assert read(dataset) == read(pickle.loads(pickled)) == expected
    assert read(hr.open(path)) == reference(path) != expected

    lance.dataset(path).tags.create("first", 1)
    for version in (1, "first"):
        assert read(hr.open(path, "lance", format_options={"version": version})) == rows(0, 1000).to_pylist()

    shutil.rmtree(path)
    lance.write_dataset(rows(0, 1000), path).delete("id < 271")
    with pytest.raises(hr.Error, match="has changed since it was opened"):
        pickle.loads(pickled)[0]


def test_a_state_names_its_version(path):
    state = hr.Loader(hr.open(path), 8).state_dict()
    lance.dataset(path).update({"text": "'new'"}, "id = 1")
    with pytest.raises(hr.Error, match=r"\(version 3\).*saved on version 2.*version=2"):
        hr.Loader(hr.open(path, version=3), 8).load_state_dict(state)
    resumed = hr.Loader(hr.open(path), 8)
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state
    assert resumed.refresh() and resumed.dataset.version == 3


def test_no_rows(tmp_path):
    lance.write_dataset(rows(0, 5), tmp_path).delete("true")
    dataset = hr.open(tmp_path)
    assert (len(dataset), list(dataset), read(dataset, shuffle=True)) == (0, [], [])


def report(dataset, path, results):
    for use in (lambda: dataset[0], lambda: next(iter(dataset)), lambda: hr.open(path, "lance")[0]):
        try:
            results.put(use()["id"])
        except hr.Error as error:
            results.put(str(error))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["spawn", "forkserver", "fork"])
def test_other_processes(path, method):
    dataset, context = hr.open(path), multiprocessing.get_context(method)
    lance.dataset(path).delete("id = 1")
    context.set_forkserver_preload(["numpy", "lance"])
    results = context.Queue()
    child = context.Process(target=report, args=(dataset, path, results))
    child.start()
    got = [results.get(timeout=120) for _ in range(3)]
    child.join()
    assert all("not fork-safe" in each for each in got) if method == "fork" else got == [1, 1, 2]
    assert dataset[0]["id"] == 1


def test_read_ahead_stays_within_the_memory(tmp_path, monkeypatch):
    row_bytes, memory, takes, take = 100_000, 64 << 20, [], Snapshot.take
    lance.write_dataset(pa.table({"blob": [payload(i, row_bytes) for i in range(600)]}), tmp_path)
    monkeypatch.setattr(Snapshot, "take", lambda self, ids: takes.append(len(ids)) or take(self, ids))
    for handed, _ in enumerate(hr.Loader(hr.open(tmp_path), 2, shuffle=True, memory=memory, output="arrow")):
        assert (sum(takes) - 2 * handed) * row_bytes <= memory / 2
    assert sum(takes) == 600


def test_break_and_interrupt_do_not_wait_for_a_stalled_read(path, monkeypatch):
    dataset, release, take = hr.open(path), threading.Event(), Snapshot.take

    def stall(self, ids):
        # Python misses a signal that comes just before a system call, so it is sent until it is noticed.
        while ids[0] == 700 and not noticed and not release.wait(0.05):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        release.wait()
        return take(self, ids)

    def interrupt_once(*_):
        if not noticed:
            noticed.append(True)
            raise KeyboardInterrupt

    noticed, before = [], signal.signal(signal.SIGINT, interrupt_once)
    try:
        loader = hr.Loader(dataset, 4, shuffle=False)
        batches = iter(loader)
        assert [next(batches)["id"].tolist() for _ in range(2)] == [[1, 2, 3, 4], [5, 6, 8, 9]]
        monkeypatch.setattr(Snapshot, "take", stall)
        batches.close()
        assert loader.state_dict()["taken"] == 8
        signal.siginterrupt(signal.SIGINT, False)  # as some libraries leave it
        with pytest.raises(KeyboardInterrupt):
            dataset[700]
    finally:
        release.set()
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "train"}, "no splits"),
        ({"name": "en", "format": "lance"}, "no splits"),
        ({"index": False}, "leave out index="),
        ({"on_error": "skip"}, "cannot pass over bad rows"),
        ({"columns": ["txt"]}, "no column 'txt': the columns are id, text"),
        ({"format_options": {"tag": "a"}}, r"its options are \[version\]"),
        ({"format_options": {"tag": "a"}, "format": "lance"}, r"its options are \[version\]"),
        ({"format_options": {"version": 9}}, "table: pylance cannot read it"),
        ({"format_options": {"version": "absent"}}, "table: pylance cannot read it.*absent"),
    ],
)
def test_refusals(path, options, message):
    with pytest.raises(hr.Error, match=message):
        hr.open(path, **options)


def test_only_a_whole_dataset_is_read(path):
    with pytest.raises(hr.Error, match=r"holds Lance datasets \(table\)"):
        hr.open(path.parent)
    with pytest.raises(hr.Error, match="the folder that holds _versions"):
        hr.open(path / "data" / "*.lance")


def test_a_damaged_file_is_an_error_that_names_the_dataset(path):
    dataset = hr.open(path)
    for file in (path / "data").iterdir():
        file.write_bytes(file.read_bytes()[:100])
    for use in (lambda: dataset[0], lambda: read(dataset)):
        with pytest.raises(hr.Error, match=r"table \(version 2\): pylance cannot read it"):
            use()


def test_without_pylance_the_error_names_the_extra(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "lance", None)
    with pytest.raises(hr.Error, match=r"pip install '\.\[lance\]'"):
        hr.open(path)


def test_the_command_line_refuses(path):
    command = [sys.executable, "-c", "from headrace._engine import run_command_line as run; run()", "cat", path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert "read it from Python with the lance extra" in result.stderr


def test_s3(path, s3, monkeypatch):
    url, expected = s3.upload(path), reference(path)
    assert read(hr.open(url)) == expected
    for name in s3.variables:
        if name != "AWS_EC2_METADATA_DISABLED":
            monkeypatch.delenv(name)
    options = {
        "endpoint_url": s3.variables["AWS_ENDPOINT_URL"],
        "key": s3.variables["AWS_ACCESS_KEY_ID"],
        "secret": s3.variables["AWS_SECRET_ACCESS_KEY"],
        "path_style": True,
    }
    remote = hr.open(url + "/", storage_options=options)
    assert read(remote, shuffle=True) == read(hr.open(path), shuffle=True)
    assert hr.Loader(remote, 1).state_dict() == hr.Loader(hr.open(path), 1).state_dict()


def test_storage_options_in_pylances_words(monkeypatch):
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.delenv(name, raising=False)
    given = {"anon": "true", "AWS_REGION_NAME": "eu-west-1", "path_style": "false", "timeout": "5s"}
    given["outage_timeout"] = "1h"
    assert storage_options("gs://bucket/a", {"outage_timeout": "1h"}) == {}
    assert storage_options("s3://bucket/a", given) == {
        "aws_skip_signature": "true",
        "aws_region": "eu-west-1",
        "aws_virtual_hosted_style_request": "true",
        "timeout": "5s",
    }
    with pytest.raises(hr.Error, match="set AWS_PROFILE"):
        storage_options("s3://bucket/a", {"profile": "nas"})


def test_corpus(corpus):
    folders = sorted((corpus / "lance").iterdir())
    assert folders
    for folder in folders:
        expected, dataset = reference(folder), hr.open(folder)
        assert expected
        assert plain(dataset) == read(dataset) == expected, folder.name
    assert len(hr.open(corpus / "lance" / "v0.7.5_with_deletions")) == 90

import io
import json
import os
import random
import time
from importlib.util import find_spec
from pathlib import Path

import headrace as hr
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray_cluster
from cluster_support import EXAMPLES, write_digits
from support import cli, npy, payload, write_shards, write_tar

pytestmark = pytest.mark.skipif(find_spec("ray") is None, reason="Ray is not installed")
# The links stall until a node is lost, and by default a store that has never answered is given up within seconds.
PATIENT = {"outage_timeout": "5m"}


@pytest.fixture(scope="module")
def cluster(minio):
    with ray_cluster.start(minio) as started:
        yield started


@pytest.fixture
def hr_ray(cluster):
    from headrace.integrations import ray

    return ray


@pytest.fixture
def large(s3, tmp_path):
    """600 samples of 8 kB in 12 shards."""
    return s3.upload(write_shards(tmp_path / "large", [50] * 12, size=8000))


def rows_of(data, column="cls"):
    return sorted(data.take_all(), key=lambda row: row[column])


def take_objects(s3, prefix):
    """Returns what lies under a prefix, and deletes it: an index names its own place, so both runs need the same."""
    keys = [entry["Key"] for entry in s3.client.list_objects_v2(Bucket=s3.name, Prefix=prefix)["Contents"]]
    objects = {key: s3.client.get_object(Bucket=s3.name, Key=key)["Body"].read() for key in keys}
    for key in keys:
        s3.client.delete_object(Bucket=s3.name, Key=key)
    return objects


def test_a_view_is_read_in_parallel_slices(hr_ray, tmp_path):
    ds = hr.open(write_shards(tmp_path, [30, 1, 69])).select(range(99, 0, -3)).rename(bin="data")
    tasks = hr_ray.HeadraceDatasource(ds).get_read_tasks(4)
    assert [task.metadata.num_rows for task in tasks] == [8, 8, 8, 9]
    tables = [pa.concat_tables(task()) for task in tasks]
    assert pa.concat_tables(tables)["cls"].to_pylist() == list(range(99, 0, -3))
    assert all(table.schema == ds.schema == task.schema for table, task in zip(tables, tasks, strict=True))
    assert len(hr_ray.HeadraceDatasource(ds).get_read_tasks(1000)) == 33

    data = hr_ray.read(ds)
    assert (data.count(), data.schema().base_schema) == (33, ds.schema)
    assert rows_of(data) == [{"cls": i, "data": payload(i)} for i in range(3, 100, 3)]
    assert len(data.limit(5).take_all()) == 5
    assert [row["__id__"] for row in rows_of(hr_ray.read(ds, with_ids=True))] == list(range(3, 100, 3))


def test_decode_and_map_run_in_the_tasks(hr_ray, tmp_path):
    from PIL import Image

    def png(i):
        Image.new("RGB", (20, 12), (i, 2 * i, 3 * i)).save(file := io.BytesIO(), "png")
        return file.getvalue()

    ds = hr.open(write_tar(tmp_path / "a.tar", [(f"{i}", {"cls": b"%d" % i, "png": png(i)}) for i in range(40)]))
    ds = ds.decode(png=hr.Image(8))
    data = hr_ray.read(ds)
    assert data.schema().base_schema == data.materialize().schema().base_schema
    batch = data.take_batch(40)
    assert batch["png"].dtype == np.uint8
    np.testing.assert_array_equal(batch["png"][np.argsort(batch["cls"])], ds[list(range(40))]["png"])

    mapped = hr_ray.read(ds.map(lambda s: {**s, "red": s["png"][0], "pid": os.getpid(), "draw": random.random()}))
    rows = rows_of(mapped)
    assert mapped.count() == 40 and set(mapped.schema().names) == {"cls", "png", "red", "pid", "draw"}
    assert [row["red"].tolist() for row in rows] == [[[i] * 8] * 8 for i in range(40)]
    assert os.getpid() not in {row["pid"] for row in rows}
    assert len({row["draw"] for row in rows}) == 40


def test_arrays_of_any_shape_keep_their_values(hr_ray, tmp_path):
    arrays = [np.full((1 + i // 4, 2), i, np.float32) for i in range(9)]
    ds = hr.open(write_tar(tmp_path / "a.tar", [(f"{i}", {"cls": b"%d" % i, "npy": npy(arrays[i])}) for i in range(9)]))
    rows = rows_of(hr_ray.read(ds).repartition(1))
    assert [row["npy"].tolist() for row in rows] == [array.tolist() for array in arrays]

    # A block of one row looks as if its lengths were fixed, and so do the first rows in the second case.
    for lengths in ([1, 2, 3, 4, 5, 6, 7, 8, 9], [2, 2, 2, 2, 2, 2, 2, 1, 3]):
        ragged = ds.map(lambda s, lengths=lengths: {"cls": s["cls"], "ids": np.arange(lengths[s["cls"]])})
        rows = rows_of(hr_ray.read(ragged, override_num_blocks=5).repartition(1))
        assert [list(row["ids"]) for row in rows] == [list(range(length)) for length in lengths]

    vectors = pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.float32(), 2))
    pq.write_table(pa.table({"cls": [0, 1, 2], "vector": vectors}), tmp_path / "a.parquet")
    rows = rows_of(hr_ray.read(hr.open(tmp_path / "a.parquet")))
    assert [row["vector"].tolist() for row in rows] == vectors.to_pylist()


def test_counts_are_right_where_they_are_not_known_ahead(hr_ray, tmp_path, caplog):
    folder = write_shards(tmp_path, [10, 10])
    assert hr_ray.read(hr.open(folder, index=False)).count() == 20
    assert "one task reads it" in caplog.text
    skipping = hr_ray.read(
        hr.open(folder, on_error="skip").map(lambda s: {"cls": s["cls"], "x": 1 / (int(s["cls"]) % 5)})
    )
    assert skipping.count() == 16
    assert [row["cls"] for row in rows_of(skipping)] == [i for i in range(20) if i % 5]


def test_a_read_survives_the_loss_of_a_node(hr_ray, cluster, large, caplog):
    cli("index", large, "--publish")
    with cluster.losing_a_node(after_bytes=300_000):
        rows = rows_of(hr_ray.read(hr.open(large, storage_options=PATIENT)))
    assert rows == [{"cls": i, "bin": payload(i, 8000)} for i in range(600)]
    assert "every node scans" not in caplog.text


def test_index_survives_the_loss_of_a_node(hr_ray, cluster, large, s3, monkeypatch):
    from headrace._index import IndexJob

    finish, records = IndexJob.finish, []

    def count_and_finish(job):
        records.append(s3.client.list_objects_v2(Bucket=s3.name, Prefix="data/_headrace/shards/")["KeyCount"])
        return finish(job)

    monkeypatch.setattr(IndexJob, "finish", count_and_finish)
    with cluster.losing_a_node(after_bytes=500_000):
        made = hr_ray.index(large, metadata=True, tasks=4, storage_options=PATIENT)
    assert (made.samples, made.shards, records) == (600, 12, [12])
    spread = take_objects(s3, "data/_headrace/")
    cli("index", large, "--publish", "--metadata")
    assert spread == take_objects(s3, "data/_headrace/") and len(spread) == 14


def test_pack_survives_the_loss_of_a_node(hr_ray, cluster, large, s3, caplog):
    view = hr.open(large, storage_options=PATIENT).select(range(1, 600))
    options = {"shard_size": "400kB", "shuffle": True, "seed": 3, "storage_options": {}}
    alone = hr.pack(view, f"{s3.url}/packed", **options)
    expected = take_objects(s3, "packed/")
    # The node first scans all the data, which has no published index, and is lost among its own shards.
    with cluster.losing_a_node(after_bytes=9_000_000):
        assert hr_ray.pack(view, f"{s3.url}/packed", tasks=3, **options) == alone
    assert "every node scans" in caplog.text
    assert hr_ray.pack(view, f"{s3.url}/packed", **options).unchanged
    assert take_objects(s3, "packed/") == expected and alone.shards > 10


@pytest.mark.parametrize("case", ["map", "parquet", "sequential", "sequential and shuffled"])
def test_every_way_to_pack_gives_the_same_bytes(hr_ray, s3, tmp_path, case):
    view = hr.open(write_shards(tmp_path, [40, 40], size=3000), index="sequential" not in case)
    if case == "map":
        view = view.map(lambda s: {**s, "noise": np.random.rand(3)})
    format = "parquet" if case == "parquet" else "webdataset"
    options = {"shard_size": "64kB", "format": format, "shuffle": case != "sequential"}
    alone = hr.pack(view, f"{s3.url}/packed", **options)
    expected = take_objects(s3, "packed/")
    assert hr_ray.pack(view, f"{s3.url}/packed", **options) == alone
    assert take_objects(s3, "packed/") == expected and alone.shards > 2


def test_errors_name_their_cause(hr_ray, tmp_path):
    folder = write_shards(tmp_path / "data", [20, 20], size=3000)
    ds = hr.open(folder)
    for call, message in [
        (lambda: hr_ray.read(folder), "what headrace.open returned"),
        (lambda: hr_ray.read(hr.mix([ds, ds])), "`union` them"),
        (lambda: hr_ray.read(ds, memory="lots"), "not a size"),
        (lambda: hr_ray.index(folder, tasks=0), "tasks must be at least 1"),
        (lambda: hr_ray.index(folder, colums=["a"]), "no option 'colums'"),
        (lambda: hr_ray.pack(ds, tmp_path / "out", shards=3), "no option 'shards'"),
    ]:
        with pytest.raises(hr.Error, match=message):
            call()

    driver = os.getpid()
    dying = ds.map(lambda sample: sample if os.getpid() == driver else os._exit(1))
    with pytest.raises(hr.Error, match="the same call goes on"):
        hr_ray.pack(dying, tmp_path / "out", tasks=1, ray_remote_args={"max_retries": 0})

    os.truncate(folder / "shard-001.tar", 30_000)
    with pytest.raises(hr.Error, match=r"shard-001\.tar"):
        hr_ray.index(folder, tmp_path / "index")
    assert not (tmp_path / "index" / "manifest").exists()
    assert 20 < hr_ray.index(folder, tmp_path / "index", on_error="skip").samples < 40


@pytest.mark.timeout(900)
def test_train_resumes_in_mid_epoch_after_the_loss_of_a_node(hr_ray, cluster, s3, tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.syspath_prepend(EXAMPLES)
    import ray_train

    source = s3.upload(write_digits(tmp_path / "digits", shards=4, each=96))
    hr_ray.index(source)
    logs = tmp_path / "logs"
    logs.mkdir()

    def steps_in(log):
        """After its first step, each rank tries the function on four batches, to learn the shapes."""
        batches = [json.loads(line) for line in log.read_text().splitlines()]
        return batches[:1] + batches[5:]

    def note(batch):
        log = logs / f"{os.environ['NODE_NAME']}-{os.getpid()}"
        if os.environ["NODE_NAME"] == "doomed" and log.exists() and len(steps_in(log)) == 10:
            (tmp_path / "stuck").touch()
            time.sleep(900)
        with log.open("a") as file:
            print(json.dumps([int(key) for key in batch["__key__"]]), file=file)
        return {"npy": batch["npy"], "cls": batch["cls"]}

    ds = hr.open(source)
    with cluster.losing_a_node(when=(tmp_path / "stuck").exists):
        result = ray_train.fit(ds.map(note, batched=True), str(tmp_path / "runs"), epochs=2, checkpoint_every=4)

    model, steps = ray_train.network(), []
    optimizer = torch.optim.SGD(model.parameters(), lr=ray_train.LEARNING_RATE, momentum=0.9)
    loader = hr.Loader(ds, ray_train.GLOBAL_BATCH, shuffle=True, drop_last=True, with_ids=True)
    for batch in (*loader, *loader):
        steps.append(sorted(batch["__id__"].tolist()))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(batch["npy"]), batch["cls"]).backward()
        optimizer.step()
    saved = torch.load(Path(result.checkpoint.path) / "state.pt")
    assert saved["step"] == len(steps) == 24
    torch.testing.assert_close(saved["model"], model.state_dict())

    lives = sorted(map(steps_in, logs.iterdir()), key=len)
    before, after = ([sorted(a + b) for a, b in zip(*ranks, strict=False)] for ranks in (lives[:2], lives[2:]))
    assert before == steps[:10]
    assert after in (steps[4:], steps[8:])  # Ray may not have taken note of the last checkpoint

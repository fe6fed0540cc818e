"""Every version of tables gives the rows that their own writers read, and ranks agree on a version."""

import contextlib
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import deltalake
import headrace as hr
import hudi
import lakehouse_cases as cases
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakehouse_cases import require_rows
from support import free_port


def test_deltalake(tmp_path):
    for version in list(cases.delta_history(tmp_path)):
        require_rows(hr.open(tmp_path, version=version), cases.delta_rows(tmp_path, version))


@pytest.mark.parametrize("format_version", ["1", "2"])
def test_pyiceberg(tmp_path, format_version):
    table = cases.iceberg_table(tmp_path / "table", cases.rows(0, 30).schema, **{"format-version": format_version})
    for _ in cases.iceberg_history(table):
        require_rows(hr.open(table), table.scan().to_arrow())
    for snapshot in table.snapshots():
        if len(want := table.scan(snapshot_id=snapshot.snapshot_id).to_arrow()):
            require_rows(hr.open(tmp_path / "table", version=snapshot.snapshot_id), want)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *(("delta", name) for name in ("vectors", "by_name", "by_id")),
        *(("iceberg", name) for name in ("positions", "vectors", "evolved", "equalities")),
        ("hudi", "on_write"),
    ],
)
def test_spark(tmp_path, kind, name):
    cases.by_spark(kind, tmp_path)
    versions = [path.stem for path in (tmp_path / "expected" / name).iterdir()]
    assert len(versions) > 3
    for version in versions:
        ds = hr.open(tmp_path / name, version=None if version == "latest" else version)
        require_rows(ds, cases.spark_rows(tmp_path, name, version))


def part_of(corpus, name):
    if not (corpus / name).is_dir():
        pytest.skip(f"the corpus has no folder {name}, with the test tables of {name}-rs")
    return corpus / name


def refusals(folders, read):
    """Compares each table with what its own library reads, and returns why the others were refused."""
    refused = {}
    for folder in folders:
        try:
            ds = hr.open(folder)
        except hr.Error as error:
            refused[folder.name] = str(error).partition(str(folder))[2]
        else:
            require_rows(ds, read(folder))
    return refused


def test_the_reader_tests_of_delta_rs(corpus):
    folders = [log.parent for log in part_of(corpus, "delta").rglob("_delta_log")]
    refused = refusals(folders, cases.delta_rows)
    assert len(folders) == 60 and "type variant" in refused.pop("spark-variant-checkpoint")
    for folder in (folder for folder in folders if folder.name in refused):
        # These are damaged on purpose, lack their data files, or are empty.
        with contextlib.suppress(deltalake.exceptions.DeltaError, pa.ArrowException, OSError):
            assert not len(cases.delta_rows(folder))


def test_the_reader_tests_of_hudi_rs(corpus, tmp_path):
    for archive in part_of(corpus, "hudi").rglob("*.zip"):
        zipfile.ZipFile(archive).extractall(tmp_path)
    folders = [log.parent for log in tmp_path.glob("v*/.hoodie") if "v9_timebased" not in log.parent.name]
    # hudi-rs calls the time that these are partitioned by text, which their files do not hold.
    with pytest.raises(hr.Error, match='"ts_millis" cannot be read'):
        list(hr.open(tmp_path / "v9_timebasedkeygen_epochmillis"))
    refused = refusals(folders, lambda folder: pa.Table.from_batches(hudi.HudiTable(str(folder)).read()))
    assert len(folders) == 23
    assert all("no rows" in why if "empty" in name else "LANCE" in why for name, why in refused.items())


RANK = """
import json, pathlib, sys, deltalake, headrace as hr, pyarrow as pa, pyarrow.parquet as pq, torch.distributed as dist

table, out = sys.argv[1:]
dist.init_process_group("gloo")


def in_turn(work):
    # A writer appends between the two ranks' looks at the table.
    for rank in range(2):
        if rank == dist.get_rank():
            result = work()
            count = deltalake.DeltaTable(table).version() + 1
            deltalake.write_deltalake(table, pa.table({"n": range(10 * count, 10 * count + 10)}), mode="append")
        dist.barrier()
    return result


loader = in_turn(lambda: hr.Loader(hr.open(table), 5, shuffle=True))
epochs = [[n for batch in loader for n in batch["n"].tolist()]]
in_turn(loader.refresh)
epochs.append([n for batch in loader for n in batch["n"].tolist()])


def grow_folder():
    loader = hr.Loader(hr.open("folder"), 5)
    pq.write_table(pa.table({"n": range(10, 20)}), "folder/1.parquet")
    return loader


epochs.append([n for batch in in_turn(grow_folder) for n in batch["n"].tolist()])
pathlib.Path(f"{out}{dist.get_rank()}").write_text(json.dumps(epochs))
"""


def test_ranks_read_one_version_of_data_that_is_being_written(tmp_path):
    deltalake.write_deltalake(tmp_path / "table", pa.table({"n": range(10)}))
    (tmp_path / "folder").mkdir()
    pq.write_table(pa.table({"n": range(10)}), tmp_path / "folder/0.parquet")
    (tmp_path / "rank.py").write_text(RANK)
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={free_port()}"]
    subprocess.run([*launch, "--master-addr=127.0.0.1", "rank.py", "table", "out"], cwd=tmp_path, check=True)
    ranks = [json.loads((tmp_path / f"out{rank}").read_text()) for rank in range(2)]
    assert [sorted(a + b) for a, b in zip(*ranks, strict=True)] == [list(range(n)) for n in (10, 30, 10)]


def test_name_mapping_defaults_and_keys_of_iceberg(tmp_path):
    rows = pa.table({"id": range(40), "box": [{"x": i} for i in range(40)]})
    pq.write_table(rows, tmp_path / "imported.parquet")  # outside the table, and with no field ids
    table = cases.iceberg_table(tmp_path / "table", rows.schema)
    table.add_files([f"file://{tmp_path}/imported.parquet"])
    table.update_schema().rename_column("id", "key").rename_column("box.x", "left").commit()
    require_rows(hr.open(table, allow=tmp_path), table.scan().to_arrow())

    path = Path(table.metadata_location.removeprefix("file://"))
    metadata = json.loads(path.read_text())
    schema, added = metadata["schemas"][-1], {"id": 9, "name": "added", "required": False}
    schema["fields"][0]["required"], schema["identifier-field-ids"] = True, [1]
    schema["fields"].append({**added, "type": "long", "initial-default": 7})
    path.write_text(json.dumps(metadata))
    ds = hr.open(table, allow=tmp_path)
    assert ds[:]["added"].tolist() == [7] * 40 and sum(map(len, ds.train_test_split(0.5))) == 40

    schema["fields"][-1] = {**added, "type": "variant"}
    path.write_text(json.dumps(metadata))
    with pytest.raises(hr.Error, match="variant"):
        hr.open(table, allow=tmp_path)

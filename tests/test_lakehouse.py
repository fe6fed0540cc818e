"""Delta Lake, Iceberg and Hudi tables. tests/optional/test_lakehouse_versions.py reads many more versions."""

import base64
import pickle
import random
import shutil
import struct
import sys
from pathlib import Path

import headrace as hr
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cat, cli, flat, loaders
from test_table_promises import require_promises

sys.path.insert(0, str(Path(__file__).parent.parent))
deltalake = pytest.importorskip("deltalake")
pytest.importorskip("pyiceberg")

import lakehouse_cases as cases  # noqa: E402
from lakehouse_cases import require_rows  # noqa: E402

from bench.lakehouse.vectors import commit, delete_by_vector  # noqa: E402

VECTORS = {"delta.enableDeletionVectors": "true"}


@pytest.fixture
def delta(tmp_path):
    deltalake.write_deltalake(tmp_path / "table", cases.rows(0, 60), partition_by=["lang"], configuration=VECTORS)
    return tmp_path / "table"


def stored_ids(file):
    return pq.ParquetFile(file).read(["id"])["id"].to_pylist()


def ids(ds):
    return sorted(pa.table(ds)["id"].to_pylist())


def test_delta_from_a_bucket(tmp_path, s3):
    *_, last = cases.delta_history(tmp_path / "table")
    url = s3.upload(tmp_path / "table")
    latest, earlier = hr.open(url), hr.open(url, version=last - 1)
    assert (latest.format, latest.version, earlier.version) == ("delta", last, last - 1)
    require_rows(latest, cases.delta_rows(tmp_path / "table"))
    require_rows(earlier, want := cases.delta_rows(tmp_path / "table", last - 1))
    require_rows(hr.open(url, columns=["lang", "extra"], version=last - 1), want.select(["lang", "extra"]))
    # Nulls from a file, and from files that lack the column, give every batch the same form.
    batch = next(iter(hr.Loader(earlier.filter("id = 101"), 1, output="numpy")))
    assert (batch["label"], batch["extra"], batch["id"].dtype) == ([1], [1], "int64")


def test_iceberg_from_a_bucket_and_by_its_metadata_location(tmp_path, s3):
    table = cases.iceberg_table(tmp_path / "table", cases.rows(0, 30).schema)
    for change in cases.iceberg_history(table):
        if change == "delete":
            table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "first").commit()
            tagged = table.scan().to_arrow()
        elif change == "another schema":
            break
    url, want = s3.upload(tmp_path / "table"), table.scan().to_arrow()
    require_rows(hr.open(table.metadata_location, version="first"), tagged)
    shutil.rmtree(tmp_path / "table")
    ds = hr.open(f"{url}/metadata/{Path(table.metadata_location).name}")
    require_rows(ds, want)
    require_rows(pickle.loads(pickle.dumps(ds)), want)  # the schema is newer than the snapshot


@pytest.mark.parametrize(("kind", "name"), [("delta", "by_id"), ("iceberg", "equalities"), ("hudi", "on_write")])
def test_tables_by_spark(tmp_path, kind, name):
    pytest.importorskip("hudi")
    ds = hr.open(cases.by_spark(kind, tmp_path) / name)
    require_rows(ds, cases.spark_rows(tmp_path, name))
    if kind == "hudi":  # which declares its key
        ds = hr.open(tmp_path / name, version=min(path.stem for path in (tmp_path / "expected" / name).iterdir()))
        assert sum(map(len, ds.train_test_split(0.5))) == 40
    elif name == "equalities":
        require_promises(ds, group="__id__")


def steps_of(ranks, limit=None):
    steps = []
    for batches in zip(*ranks, strict=True):
        steps.append(sorted(i for batch in batches for i in batch["id"][~batch["__pad__"]].tolist()))
        if len(steps) == limit:
            break
    return steps


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_a_filter_reads_no_file_that_the_log_rules_out(tmp_path, kind):
    folder, parts = tmp_path / "table", [cases.rows(0, 60), cases.rows(60, 120)]
    if kind == "iceberg":
        table = cases.iceberg_table(folder, parts[0].schema)
        table.update_spec().add_identity("lang").commit()
    for part in parts:
        table.append(part) if kind == "iceberg" else deltalake.write_deltalake(
            folder, part, partition_by=["lang"], mode="append"
        )
    ds, last = hr.open(table if kind == "iceberg" else folder), parts[1].to_pylist()[-1]
    # Bounds that were cut short, or that leave out NaN, must not rule out these.
    assert ids(ds.filter("text = ?", [last["text"]])) == [119]
    assert ids(ds.filter("at >= ?", [last["at"].strftime("%F %T.%f")])) == [119]
    assert ids(ds.filter("score > 1000")) == [7]
    for file in folder.rglob("*.parquet"):
        if (first := stored_ids(file)[0]) != 60:
            file.write_bytes(b"%d" % first)
    assert ids(ds.filter("lang = 'en' and id > 100 and label = 2")) == [102]
    with pytest.raises(hr.Error):
        ds.filter("label = 2")


def test_a_state_pins_its_version_while_others_write(delta):
    def loader():
        train, _ = hr.open(delta).filter("id > 2").train_test_split(group="id")
        return hr.Loader(train, 8, shuffle=True, pad=True, output="numpy")

    first = loader()
    want = steps_of([first]) + steps_of([first])
    first.set_epoch(0)
    steps, state = steps_of([first], 2), first.state_dict()
    deltalake.write_deltalake(delta, cases.rows(60, 90), mode="append")
    deltalake.DeltaTable(delta).delete("id % 4 = 0")
    resumed = loader()
    resumed.load_state_dict(state)
    assert steps + steps_of([resumed]) + steps_of([resumed]) == want and resumed.dataset.version == 0

    assert resumed.refresh() and (resumed.dataset.version, resumed.epoch) == (2, 2)
    now = set(flat(steps_of([resumed])))
    assert {i for i in now if i < 60} == {i for i in flat(want) if i % 4} and max(now) >= 60
    with pytest.raises(hr.Error, match=r"saved on version 0.*version=0"):
        hr.Loader(hr.open(delta, version=2), 8, output="numpy").load_state_dict(state)
    deltalake.DeltaTable(delta).vacuum(0, dry_run=False, enforce_retention_duration=False)
    with pytest.raises(hr.Error, match="vacuumed"):
        loader().load_state_dict(state)


def test_a_refresh_that_waits_goes_to_the_version_that_it_saw(delta):
    (loader,) = loaders(hr.open(delta), 1, 8, shuffle=True, pad=True)
    batches = iter(loader)
    next(batches), next(batches)
    deltalake.write_deltalake(delta, cases.rows(60, 90), mode="append")
    assert loader.refresh()
    state = {"version": 1, "processes": [loader.state_dict()]}
    deltalake.write_deltalake(delta, cases.rows(90, 99), mode="append")
    (resumed,) = loaders(hr.open(delta), 1, 8, state, shuffle=True, pad=True)
    assert steps_of([resumed]) + steps_of([resumed]) == steps_of([batches]) + steps_of([loader])
    assert resumed.dataset.version == 1
    with pytest.raises(hr.Error, match="was about to take in other data"):
        loaders(hr.open(delta, version=0), 1, 8, state)


def test_ranks_that_cannot_compare_versions_are_refused(delta, monkeypatch):
    def read(ds, rank, state=None):
        loader = hr.Loader(ds, 8, rank=rank, world_size=2, output="numpy")
        if state:
            loader.load_state_dict(state)
        return next(iter(loader)) and loader.state_dict()

    first = hr.open(delta)
    with pytest.raises(hr.Error, match=r"rank 1 has opened .*table \(version 0\).*version=0 on every rank"):
        read(first, 1)
    assert read(hr.open(delta, version=0), 1) == read(pickle.loads(pickle.dumps(first)), 1)
    assert (state := read(first, 0)) == read(first, 1)
    deltalake.write_deltalake(delta, cases.rows(60, 90), mode="append")
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    for later in (own := hr.open(delta), pickle.loads(pickle.dumps(own))):
        with pytest.raises(hr.Error, match="cannot tell whether rank 0"):
            read(later, 1)
    assert read(own, 1, state)["samples"] == 60


def test_a_commit_that_failed_is_never_read(tmp_path, monkeypatch):
    table = cases.iceberg_table(folder := tmp_path / "table", cases.rows(0, 30).schema)
    table.append(cases.rows(0, 30))
    write = table.catalog._write_metadata

    def crash(**arguments):
        write(**arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(table.catalog, "_write_metadata", crash)
        table.append(cases.rows(30, 40))
    (hint := folder / "metadata/version-hint.text").write_text(Path(table.metadata_location).name)
    with pytest.raises(hr.Error, match=r"only its catalog knows.*load_table.*/metadata/00002-"):
        hr.open(folder)
    assert len(hr.open(folder, version=table.current_snapshot().snapshot_id)) == 30

    ds = pickle.loads(pickle.dumps(hr.open(table, version="main")))
    (loader,) = loaders(ds, 1, 8)
    assert len(ds) == 30 and not loader.refresh()
    table.append(cases.rows(40, 45)), table.append(cases.rows(45, 50))
    assert loader.refresh() and ids(loader.dataset) == [*range(30), *range(40, 50)]
    hint.write_text(Path(table.metadata_location).name.partition(".")[0])
    assert hr.open(folder).version == loader.dataset.version


def test_a_changed_deletion_vector_is_refused_or_fits_the_log():
    from headrace._lakehouse import delta_vectors, snapshot
    from pyroaring import BitMap64

    good = struct.pack("<I", 1681511377) + BitMap64([0, 5, *range(70_000, 70_100)]).serialize()
    to_z85 = {digit: own for own, digit in delta_vectors._Z85_TO_BASE85.items()}
    draws, refused = random.Random(0), 0
    for changes in [0, *[1, 2, 3] * 100]:
        data = bytearray(good)
        for _ in range(changes):
            data[draws.randrange(len(data))] = draws.choice([0, 1, 127, 255])
        # Only a vector in the log itself has no checksum.
        text = base64.b85encode(data, pad=True).decode().translate(to_z85)
        vector = {"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": len(data), "cardinality": 102}
        try:
            bits = delta_vectors.deleted_rows(None, "a.parquet", 80_000, vector)
        except (snapshot.Refusal, ValueError):
            refused += 1
            assert changes
        else:
            assert int.from_bytes(bits, "little").bit_count() == 102
    assert refused > 100


def test_a_damaged_deletion_vector_is_an_error(delta):
    delete_by_vector(delta, lambda _: [0, 5])
    (path,) = delta.glob("deletion_vector_*")
    path.write_bytes(path.read_bytes().replace(b"\0\0\5\0", b"\0\0\6\0"))
    with pytest.raises(hr.Error, match=r"deletion vector of .*parquet is damaged"):
        hr.open(delta)


def test_a_log_names_no_file_outside_its_folder_unless_that_is_allowed(delta, tmp_path, s3):
    def add(path):
        file = {"path": path, "size": 1, "modificationTime": 0, "dataChange": True}
        commit(delta, {"add": {**file, "partitionValues": {"lang": "en"}}})

    (beside := tmp_path / "table2").mkdir()
    pq.write_table(cases.rows(60, 61), delta / "own.parquet")
    pq.write_table(cases.rows(61, 62), beside / "private.parquet")
    add((delta / "own.parquet").as_uri())
    assert ids(hr.open(delta)) == list(range(61))
    add((beside / "private.parquet").as_uri())
    for allow in (None, tmp_path / "tab"):
        with pytest.raises(hr.Error, match=r"private.parquet.*outside its folder.*allow="):
            hr.open(delta, allow=allow)
    assert ids(hr.open(delta, allow=beside)) == list(range(62))

    deltalake.write_deltalake(delta := tmp_path / "remote", cases.rows(0, 3), partition_by=["lang"])
    s3.put("other/private.parquet", (beside / "private.parquet").read_bytes())
    add(f"s3://{s3.name}/other/private.parquet")
    with pytest.raises(hr.Error, match="outside its folder"):
        hr.open(url := s3.upload(delta))
    assert ids(hr.open(url, allow=f"s3://{s3.name}/other")) == [0, 1, 2, 61]


def test_a_split_needs_a_column_that_identifies_rows(delta):
    ds = hr.open(delta)
    with pytest.raises(hr.Error, match=r"held-out.*group="):
        ds.train_test_split()
    assert sum(map(len, ds.train_test_split(group="__id__"))) == 60


def test_the_command_line_and_join_read_tables_too(delta, tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_PYTHON", "/no/python")
    assert "HEADRACE_PYTHON" in cli("info", delta, check=False).stderr
    monkeypatch.delenv("HEADRACE_PYTHON")
    pq.write_table(pa.table({"id": [3, 4]}), tmp_path / "ids.parquet")
    assert hr.open(tmp_path / "ids.parquet").join(delta, "id", columns="lang")[0] == {"id": 3, "lang": "en"}
    assert sorted(row["id"] for row in cat(delta, "--format-option", "version=0")) == list(range(60))
    assert "indexed by its own log" in cli("index", delta, "--publish", check=False).stderr


def test_what_cannot_be_honoured_is_refused_by_name(delta, tmp_path):
    for options, reason in [({"version": "main"}, "a number from 0"), ({"split": "train"}, "has no splits")]:
        with pytest.raises(hr.Error, match=reason):
            hr.open(delta, **options)
    outside = {"path": "s3://other/secret.parquet", "size": 1, "modificationTime": 0, "dataChange": True}
    commit(delta, {"add": {**outside, "partitionValues": {"lang": "en"}}})
    with pytest.raises(hr.Error, match="outside its store"):
        hr.open(delta)
    features = {"readerFeatures": ["rowShuffling"], "writerFeatures": ["rowShuffling"]}
    commit(delta, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(hr.Error, match="rowShuffling"):
        hr.open(delta)

    pytest.importorskip("hudi")
    for kind, name, reason in [
        ("delta", "variant", "type variant"),
        ("iceberg", "orc", "ORC"),
        ("hudi", "on_read", "MERGE_ON_READ"),
    ]:
        with pytest.raises(hr.Error, match=reason):
            hr.open(cases.by_spark(kind, tmp_path / kind) / name)
    shutil.copy(
        tmp_path / "iceberg/orc/metadata/v2.metadata.json", tmp_path / "iceberg/orc/metadata/v2.gz.metadata.json"
    )
    with pytest.raises(hr.Error, match="only its catalog knows"):
        hr.open(tmp_path / "iceberg/orc")

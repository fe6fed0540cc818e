"""Tables and arrays, alone and mixed, give one order through any view, ranks, memory and stopping points."""

import random
import sys
from collections import Counter
from pathlib import Path

import headrace as hr
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import flat, loaders

sys.path.insert(0, str(Path(__file__).parent.parent))
deltalake, h5py, zarr, *_ = map(pytest.importorskip, ["deltalake", "h5py", "zarr", "pyiceberg", "hudi"])

import lakehouse_cases as cases  # noqa: E402

from bench.lakehouse.vectors import delete_by_vector  # noqa: E402

RANKS, STEP = [1, 2, 3, 4], 12


def with_deletes(draw):
    """The run empties whole row groups."""
    rows, first = cases.rows(0, draw.randrange(400, 700)), draw.randrange(200)
    return rows, {i for i in range(len(rows)) if first <= i < first + 150 or draw.random() < 0.3}


def delta(folder, draw):
    (rows, dead), writer = with_deletes(draw), deltalake.WriterProperties(max_row_group_size=17)
    vectors = {"delta.enableDeletionVectors": "true"}
    deltalake.write_deltalake(folder, rows, partition_by=["lang"], configuration=vectors, writer_properties=writer)
    delete_by_vector(folder, lambda file: np.flatnonzero(np.isin(pq.ParquetFile(file).read(["id"])["id"], list(dead))))
    cases.require_rows(ds := hr.open(folder), rows.take([i for i in range(len(rows)) if i not in dead]))
    return ds


def iceberg(folder, draw):
    rows, dead = with_deletes(draw)
    table = cases.iceberg_table(folder, rows.schema, **{"write.parquet.row-group-limit": "17"})
    table.update_spec().add_identity("lang").commit()
    table.append(rows)
    table.delete(f"id in ({', '.join(map(str, dead))})")
    cases.require_rows(ds := hr.open(table), table.scan().to_arrow())
    return ds


def hudi(folder, _):
    """At the commit with the most rows."""
    expected = (cases.by_spark("hudi", folder) / "expected/on_write").glob("2*.parquet")
    version = max(expected, key=lambda path: (pq.read_metadata(path).num_rows, path)).stem
    return hr.open(folder / "on_write", version=version)


def sharded_zarr(folder, draw):
    zarr.open_group(folder).create_array("id", data=np.arange(draw.randrange(200, 400)), chunks=(7,), shards=(70,))
    return hr.open(folder)


def hdf5(folder, draw):
    with h5py.File(folder.with_suffix(".h5"), "w") as file:
        file.create_dataset("id", data=np.arange(draw.randrange(200, 400)), chunks=(23,), compression="gzip")
    return hr.open(folder.with_suffix(".h5"))


def values(ds):
    return pa.table(ds)["id"].to_pylist()


def views_of(ds, draw):
    """Gives each view, and a check of an epoch's values."""
    stored = values(ds)
    positions = draw.sample(range(len(ds)), len(ds) // 2)
    assert ds[positions]["id"].tolist() == [stored[i] for i in positions]
    train, test = ds.train_test_split(0.3, group="id")
    classes = {"__id__": range(len(ds)), "rare": [i % 5 == 0 for i in stored]}
    yield ds, lambda got: sorted(got) == sorted(stored)
    yield ds.filter("id % 3 > 0"), lambda got: sorted(got) == sorted(i for i in stored if i % 3)
    yield ds.select(positions), lambda got: sorted(got) == sorted(stored[i] for i in positions)
    yield train, lambda got: sorted(got + values(test)) == sorted(stored)
    yield ds.join(classes, "__id__").balance("rare", samples=96), lambda got: sum(i % 5 == 0 for i in got) == 48


def steps_of(ranks, limit=None):
    """Each step's sorted sources and values."""
    steps = []
    for batches in zip(*ranks, strict=True):
        rows = [zip(b.get("__part__", [0] * len(b["id"])), b["id"], b["__pad__"], strict=True) for b in batches]
        steps.append(sorted((int(source), int(value)) for source, value, pad in flat(rows) if not pad))
        if len(steps) == limit:
            break
    return steps


def one_order(ds, draw):
    """Returns an epoch, which is the same from any stopping points."""
    options = {"shuffle": draw.random() < 0.8, "seed": draw.randrange(100), "pad": True, "with_ids": True}
    first = draw.choice(RANKS)  # which cut the stored order

    def ranks(state=None):
        size = draw.choice(RANKS) if state or options["shuffle"] else first
        return loaders(ds, size, STEP // size, state, memory=draw.choice([None, "160MB"]), **options)

    steps, state, done = steps_of(ranks()), None, 0
    for stop in draw.randrange(1, len(steps)), len(steps):
        resumed = ranks(state)
        assert steps_of(resumed, stop - done) == steps[done:stop]
        state, done = resumed[0].state_dict(), stop
    return flat(steps)


@pytest.mark.parametrize("write", [delta, iceberg, hudi, sharded_zarr, hdf5])
def test_any_view_mix_ranks_memory_and_stopping_point(tmp_path, write):
    draw = random.Random(write.__name__)
    ds = write(tmp_path / "data", draw)
    views = list(views_of(ds, draw))
    for view, is_right in views:
        assert is_right([value for _, value in one_order(view, draw)])

    # No source of the mix gives a sample again before all of its others have come.
    parts = [view for view, _ in draw.sample(views[:4], 2)]
    epoch = one_order(hr.mix(parts, [2, 1], epoch=8 * STEP), draw)
    for number, (part, share) in enumerate(zip(parts, (64, 32), strict=True)):
        times = Counter(value for source, value in epoch if source == number)
        assert set(times) <= set(values(part)) and abs(times.total() - share) <= STEP
        assert max(times.values()) <= 1 + (times.total() + STEP) // len(part)

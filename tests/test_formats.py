"""Every format, from its files to Python's values."""

import gzip
import io
import json
import pickle
import shutil
import subprocess
import zipfile

import headrace as hr
import numpy as np
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
import torch
from format_cases import CASES, FIXTURES, read_rows, require_same
from headrace._engine import _executable
from support import write_members

every_case = pytest.mark.parametrize("name", CASES)


def command(*arguments):
    return subprocess.run([_executable(), *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def column(ds, name):
    return [row[name] for row in read_rows(ds)]


@every_case
def test_detection_and_values(tmp_path, name):
    case = CASES[name]
    want = case.write(tmp_path)
    ds = hr.open(tmp_path, **case.options)
    assert (ds.format, ds.kind, len(ds)) == (case.format, case.kind, len(want))
    require_same(read_rows(ds), want)
    require_same(read_rows(hr.open(tmp_path, case.format, **case.options)), want)

    last = ds.schema.names[-1]
    assert list(next(iter(hr.Loader(hr.open(tmp_path, columns=[last], **case.options), 2)))) == [last]

    table = pa.Table.from_batches(hr.Loader(ds, 7, output="arrow"))
    table.validate(full=True)
    assert (table.schema, table.num_rows) == (ds.schema, len(want))
    plain = [field.name for field in table.schema if not field.metadata and field.name in want[0]]
    require_same(table.select(plain).to_pylist(), [{key: row.get(key) for key in plain} for row in want])

    if case.streams:
        sequential = hr.open(tmp_path, index=False, **case.options)
        assert sequential.kind == "sequential"
        assert sorted(map(repr, read_rows(sequential))) == sorted(map(repr, read_rows(ds)))


@every_case
def test_three_ranks_resume_on_two(tmp_path, name):
    case = CASES[name]
    want = case.write(tmp_path)
    ds = hr.open(tmp_path, **case.options)
    batch_size = max(1, len(want) // 10)

    def loader(rank, world_size):
        return hr.Loader(
            ds, batch_size, shuffle=True, seed=1, pad=True, with_ids=True, rank=rank, world_size=world_size
        )

    first = [loader(rank, 3) for rank in range(3)]
    batches = [next(iter(each)) for each in first]
    rest = []
    for rank in range(2):
        resumed = loader(rank, 2)
        resumed.load_state_dict(first[2].state_dict())
        rest.append(list(resumed))
    assert len(rest[0]) == len(rest[1])
    rows = sorted(read_rows(batches + rest[0] + rest[1]), key=lambda row: row["__id__"])
    assert [row["__id__"] for row in rows] == list(range(len(want)))
    require_same(rows, want)


@every_case
def test_a_published_index_among_clutter(tmp_path, monkeypatch, name):
    case, data = CASES[name], tmp_path / "data"
    data.mkdir()
    want = case.write(data)
    for clutter in ("_SUCCESS", ".DS_Store", "LICENSE", "README.txt", "SHA256SUMS", "__MACOSX/._0.tar", ".git/HEAD"):
        (data / clutter).parent.mkdir(exist_ok=True)
        (data / clutter).write_bytes(b"clutter\n" * 2000)
    loader = hr.Loader(hr.open(data, **case.options), 1, shuffle=True, with_ids=True)
    batches = iter(loader)
    next(batches)
    state, rest = loader.state_dict(), read_rows(batches)

    command("index", data, "--publish", *case.flags())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    ds = hr.open(shutil.copytree(data, tmp_path / "copy"), **case.options)  # each dataset has its own process
    assert (ds.format, ds.kind) == (case.format, case.kind)
    require_same(read_rows(ds), want)
    resumed = hr.Loader(ds, 1, shuffle=True, with_ids=True)
    resumed.load_state_dict(state)
    assert [row["__id__"] for row in read_rows(resumed)] == [row["__id__"] for row in rest]
    assert not [file for file in (tmp_path / "cache").rglob("*") if file.is_file()], "the shards were scanned again"


@pytest.mark.parametrize("write", [pq.write_table, feather.write_feather])
def test_python_types_of_arrow_columns(tmp_path, write):
    grid = np.arange(12, dtype=np.float32).reshape(2, 2, 3)
    lists = {
        "gap": [1, None],
        "text": ["é", None],
        "blob": [b"\0", None],
        "ragged": [[1, None], []],
        "record": [{"a": 1, "b": "x"}, None],
        "day": [np.datetime64("2024-02-29").item(), None],
    }
    dense = {
        "small": pa.array([1, 2], pa.uint8()),
        "flag": [True, False],
        "grid": pa.FixedShapeTensorArray.from_numpy_ndarray(grid),
    }
    write(pa.table({**lists, **dense, "kind": pa.array(["a", "b"]).dictionary_encode()}), tmp_path / "data")
    ds = hr.open(tmp_path / "data")
    (batch,) = hr.Loader(ds, 2)
    assert {key: batch[key] for key in lists} == lists
    assert batch["kind"] == ["a", "b"]
    assert [batch[key].dtype for key in dense] == [torch.uint8, torch.bool, torch.float32]
    assert torch.equal(batch["grid"], torch.from_numpy(grid))
    (batch,) = hr.Loader(ds, 2, output="numpy")
    assert isinstance(batch["grid"], np.ndarray) and batch["grid"].shape == (2, 2, 3)


def test_python_types_of_encoded_columns(tmp_path):
    members = {}
    for i in range(2):
        array = io.BytesIO()
        np.save(array, np.ones((i + 1, 2), np.int16))
        members |= {f"{i}.npy": array.getvalue(), f"{i}.json": b'{"x": NaN}', f"{i}.pkl": pickle.dumps({i})}
    write_members(tmp_path / "0.tar", members.items())
    (batch,) = hr.Loader(hr.open(tmp_path), 2)
    assert [(each.shape, each.dtype) for each in batch["npy"]] == [((1, 2), torch.int16), ((2, 2), torch.int16)]
    assert np.isnan(batch["json"][0]["x"])
    assert batch["pkl"] == [members["0.pkl"], members["1.pkl"]]
    assert column(hr.open(tmp_path, allow_pickle=True), "pkl") == [{0}, {1}]
    assert json.loads(command("cat", tmp_path, "--limit", 1))["json"] == {"x": "NaN"}


WRITERS = {
    "csv": lambda path, n: path.write_text(f"n\n{n}\n"),
    "jsonl": lambda path, n: path.write_text(json.dumps({"n": n})),
    "parquet": lambda path, n: pq.write_table(pa.table({"n": [n]}), path),
    "arrow": lambda path, n: feather.write_feather(pa.table({"n": [n]}), path),
    "npy": lambda path, n: np.save(path, np.array([n])),
    "tar": lambda path, n: write_members(path, [("a.cls", b"%d" % n)]),
}


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("extension", WRITERS)
def test_splits_are_never_mixed_unasked(tmp_path, extension, named):
    for n, split in enumerate(["test", "train", "val"]):
        WRITERS[extension](tmp_path / f"{split}-0.{extension}", n)

    def read(source, split=None):
        ds = hr.open(source, extension if named else None, split=split)
        return sorted(column(ds, ds.schema.names[-1]))

    with pytest.raises(hr.Error, match=r'several splits .* split="all"'):
        read(tmp_path)
    with pytest.raises(hr.Error, match='no split "extra"'):
        read(tmp_path, "extra")
    assert read(tmp_path / "*") == [0, 1, 2]
    for source in (tmp_path, tmp_path / "*"):
        assert [read(source, split) for split in ("validation", "train+val", "all")] == [[2], [1, 2], [0, 1, 2]]


@pytest.mark.parametrize("extension", ["parquet", "arrow", "npz"])
def test_a_late_column_is_not_lost_in_sequential_reading(tmp_path, extension):
    for i in range(30):
        path, columns = tmp_path / f"{i:02}.{extension}", {"a": [i], "b": [i]} if i == 2 else {"a": [i]}
        if extension == "npz":
            np.savez(path, **columns)
        else:
            (pq.write_table if extension == "parquet" else feather.write_feather)(pa.table(columns), path)
    with pytest.raises(hr.Error, match=r'has a column "b".* index=True'):
        read_rows(hr.open(tmp_path, index=False))
    assert sorted(column(hr.open(tmp_path, index=False, columns=["a"]), "a")) == list(range(30))
    assert column(hr.open(tmp_path), "b")[:4] == [None, None, 2, None]


def test_splits_of_described_layouts(tmp_path):
    for split in ("train", "val"):
        shutil.copytree(FIXTURES / "mds/testdata/encodings", tmp_path / split)
    assert len(hr.open(tmp_path, split="all")) == 2 * len(hr.open(tmp_path, split="validation"))
    zoo = FIXTURES / "tfrecord/testdata/zoo"
    train, test = (read_rows(hr.open(zoo, split=split)) for split in ("train", "test"))
    assert repr(read_rows(hr.open(zoo, split="all"))) == repr(train + test)


def test_megatron_takes_a_split_and_a_key(tmp_path):
    for stem, fixture in {"train_a": "uint16", "train_b": "float32", "val_a": "uint16", "val_b": "uint16"}.items():
        for file in (FIXTURES / "tokens/testdata" / fixture).iterdir():
            shutil.copy(file, tmp_path / f"{stem}_document{file.suffix}")
    want = read_rows(hr.open(FIXTURES / "tokens/testdata/float32"))
    for named in (None, "megatron"):
        assert read_rows(hr.open(tmp_path, named, split="train", name="b")) == want


def test_inside_a_zip(tmp_path):
    archive = tmp_path / "data.zip"
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        for name, text in {
            "train.csv": "n,s\n1,a\n2,b\n",
            "test.csv": "n,s\n3,c\n",
            "train/1.x": "1",
            "val/2.x": "2",
        }.items():
            writer.writestr(name, text)
    ds = hr.open(f"{archive}::train.csv")
    assert (ds.format, read_rows(ds)) == ("csv", [{"n": 1, "s": "a"}, {"n": 2, "s": "b"}])
    assert column(hr.open(f"{archive}::*.csv", split="test"), "n") == [3]
    for named in (None, "zip"):
        assert column(hr.open(archive, named, split="validation"), "data") == [b"2"]
    with pytest.raises(hr.Error, match=r'no member at "absent\.csv"'):
        hr.open(f"{archive}::absent.csv")


@pytest.mark.parametrize("stem", ["a", "train"])
def test_a_compressed_copy_is_refused(tmp_path, stem):
    (tmp_path / f"{stem}.csv").write_bytes(b"n\n1\n")
    (tmp_path / f"{stem}.csv.gz").write_bytes(gzip.compress(b"n\n1\n"))
    with pytest.raises(hr.Error, match="each row twice"):
        hr.open(tmp_path)
    assert column(hr.open(tmp_path / "*.gz"), "n") == [1]


def test_bare_tokens_are_never_guessed(tmp_path):
    path = tmp_path / "train.bin"
    np.arange(64, dtype=np.uint16).tofile(path)
    with pytest.raises(hr.Error, match='format="tokens"'):
        hr.open(path)
    assert column(hr.open(path, "files"), "data") == [path.read_bytes()]
    (batch,) = hr.Loader(hr.open(path, "tokens", format_options={"dtype": "uint16", "length": 16}), 4)
    assert batch["tokens"].tolist() == np.arange(64).reshape(4, 16).tolist()


@pytest.mark.parametrize("extension", ["parquet", "arrow", "tar"])
def test_a_stray_table_is_not_the_dataset(tmp_path, extension):
    WRITERS[extension](tmp_path / f"labels.{extension}", 1)
    for i in range(3):
        (tmp_path / f"{i}.jpg").write_bytes(b"\xff\xd8" * 4000)
    with pytest.raises(hr.Error, match=f"holds media.*labels.{extension}, which may annotate"):
        hr.open(tmp_path)


@pytest.mark.parametrize("extension", [*WRITERS, "zip", "tfrecord", "rec", "bin", "jpg"])
def test_a_git_lfs_pointer_is_named(tmp_path, extension):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 123456\n"
    (tmp_path / f"data.{extension}").write_text(pointer)
    with pytest.raises(hr.Error, match=rf"data\.{extension}.* Git LFS pointer"):
        hr.open(tmp_path)


@pytest.mark.parametrize("name", ["csv", "jsonl", "tar", "parquet", "arrow-file", "zip"])
def test_a_corrupt_record(tmp_path, name):
    count = len(CASES[name].write(tmp_path))
    (damaged,) = [file for file in tmp_path.iterdir() if b"row 0017" in file.read_bytes()]
    damaged.write_bytes(damaged.read_bytes().replace(b"row 0017", b"row \xff017"))
    require_one_bad_sample(tmp_path, damaged, count)


def test_a_wrong_tfrecord_checksum(tmp_path):
    count = len(CASES["tfrecord"].write(tmp_path))
    damaged = min(tmp_path.iterdir())
    data = damaged.read_bytes()
    damaged.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    require_one_bad_sample(tmp_path, damaged, count)


def require_one_bad_sample(folder, damaged, count):
    with pytest.raises(hr.Error, match=rf"{damaged.name}.* at byte \d+"):
        read_rows(hr.open(folder))
    ds = hr.open(folder, on_error="skip")
    ranks = [list(hr.Loader(ds, 2, shuffle=True, with_ids=True, rank=rank, world_size=2)) for rank in range(2)]
    assert len(ranks[0]) == len(ranks[1]) == -(-count // 4)
    ids = [row["__id__"] for row in read_rows(ranks[0] + ranks[1])]
    assert len(ids) == len(set(ids)) == count - 1

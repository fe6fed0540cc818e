"""ds.train_test_split and ds.folds."""

import json
import shutil
from collections import Counter

import headrace as hr
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import loaders, run_steps
from table_cases import column, ids, labelled


@pytest.fixture
def ds(tmp_path):
    return labelled(tmp_path)


def patients(view):
    return set(view.metadata()["json"].combine_chunks().field("patient").to_pylist())


def test_golden_splits(tmp_path):
    """Users' splits rest on these: they must never change."""
    ds = labelled(tmp_path, 40)
    assert ids(ds.train_test_split(0.2)[1]) == [5, 10, 12, 13, 16, 27, 28, 33]
    assert ids(ds.train_test_split(0.2, 1, stratify="cls")[1]) == [1, 3, 9, 20, 26, 28, 29]
    assert ids(ds.train_test_split(0.5, group="json.patient")[1])[::5] == [10, 15, 30, 35]
    assert ids(ds.folds(3, stratify="json.label", group="json.patient")[1][1])[::5] == [10, 25, 35]


def test_a_sample_keeps_its_side_when_data_is_added(tmp_path):
    before = labelled(tmp_path, 300, first=300)
    old = set(column(before, "__key__"))
    tests = [set(column(before.train_test_split(**how)[1], "__key__")) for how in ({}, {"group": "json.patient"})]
    stratified = set(column(before.train_test_split(stratify="cls")[1], "__key__"))
    after = labelled(tmp_path, 300)
    for how, test in zip(({}, {"group": "json.patient"}), tests, strict=True):
        assert set(column(after.train_test_split(**how)[1], "__key__")) & old == test
    assert len(set(column(after.train_test_split(stratify="cls")[1], "__key__")) & old ^ stratified) < 20


def test_sizes_and_seeds(ds):
    train, test = ds.train_test_split(0.25)
    assert sorted(ids(train) + ids(test)) == list(range(400))
    assert 70 < len(test) < 130
    assert ids(test) != ids(ds.train_test_split(0.25, seed=1)[1])
    assert len(ds.train_test_split(37)[1]) == 37
    assert Counter(column(ds.train_test_split(0.2, stratify="cls")[1], "cls")) == {0: 56, 1: 20, 2: 4}


def test_a_split_can_be_split_again_with_the_same_seed(ds):
    for how in ({}, {"group": "json.patient"}, {"stratify": "cls"}):
        rest, _ = ds.train_test_split(0.25, **how)
        _, validation = rest.train_test_split(0.25, **how)
        assert 25 < len(validation) < 125


@pytest.mark.parametrize("stratify", [None, "cls"])
@pytest.mark.parametrize("group", [None, "json.patient"])
def test_folds(ds, stratify, group):
    folds = ds.folds(4, stratify=stratify, group=group)
    assert len(folds) == len(folds[:]) == 4
    assert sorted(i for _, validation in folds for i in ids(validation)) == list(range(400))
    for train, validation in folds:
        assert sorted(ids(train) + ids(validation)) == list(range(400))
        assert not group or not patients(train) & patients(validation)
        assert not stratify or column(validation, "cls").count(2) == 5


def test_tiny_classes_reach_both_sides(ds):
    assert 60 < len(ds.train_test_split(0.2, stratify="json.width")[1]) < 100


def test_bad_arguments(ds):
    for size in (0, 1.0, -0.1, 400, float("nan"), "0.2"):
        with pytest.raises(hr.Error, match="test_size is"):
            ds.train_test_split(size)
    for k in (1, 401, 2.5):
        with pytest.raises(hr.Error, match=r"^k (is|must be) "):
            ds.folds(k)
    with pytest.raises(hr.Error, match=r'would be empty.*"cls"'):
        ds.folds(5, group="cls")
    with pytest.raises(hr.Error, match='no field "person": its fields are'):
        ds.train_test_split(group="json.person")


def held_out(source, name="cls", **how):
    return set(column(hr.open(source).train_test_split(0.3, **how)[1], name))


def write_rows(path, first, count=100):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = [{"cls": n} for n in range(first, first + count)]
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_a_row_keeps_its_side_among_any_other_files(tmp_path, suffix):
    files = [write_rows(tmp_path / "b" / f"part-{n}.{suffix}", 100 * n) for n in range(10)]
    test = held_out(tmp_path / "b")
    assert 250 < len(test) < 350 and len({n % 100 for n in test}) > 90
    write_rows(tmp_path / "b" / f"part-10.{suffix}", 1000)
    write_rows(tmp_path / "a" / f"more.{suffix}", 2000)
    shutil.copytree(tmp_path / "b", tmp_path / "copy")
    for source in (tmp_path / "b", [tmp_path / "a", tmp_path / "b"], files[::-1], tmp_path / "copy"):
        assert {n for n in held_out(source) if n < 1000} == test
    assert held_out(files[7]) == {n for n in test if n // 100 == 7}


@pytest.mark.parametrize("name", ["data.jsonl", "train-00000-of-00001.parquet"])
def test_a_lone_file_has_the_sides_of_the_first_version(tmp_path, name):
    assert held_out(write_rows(tmp_path / name, 0)) == held_out(tmp_path, version=1)


def test_a_loose_file_keeps_its_side_by_any_path(tmp_path):
    for n in range(120):
        (file := tmp_path / "data" / "ab"[n % 2] / f"{n}.bin").parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"x")

    def names(source, **how):
        test = hr.open(source, "files").train_test_split(0.3, **how)[1]
        return {key.rpartition("/")[2] for key in column(test, "__key__")}

    a, b = tmp_path / "data" / "a", tmp_path / "data" / "b"
    assert names(a) == names(a, version=1)
    assert names(a) | names(b) == names([a, b]) == names(tmp_path / "data") == names(f"{tmp_path}/*/*/*.bin")


def test_a_count_is_exact_where_files_share_their_draws(tmp_path):
    for n, name in enumerate("abc"):
        write_rows(tmp_path / f"{name}.jsonl", 100 * n)
    assert [len(hr.open(tmp_path).train_test_split(size)[1]) for size in (36, 37, 38)] == [36, 37, 38]


@pytest.mark.parametrize("new", ["X900", "900.0", "900.5"])
def test_a_group_keeps_its_side_when_its_type_widens(tmp_path, new):
    (tmp_path / "a.csv").write_text("cls,patient\n" + "".join(f"{n},{n // 2}\n" for n in range(200)))
    test = held_out(tmp_path, group="patient")
    assert test == held_out(tmp_path, group="patient", version=1)
    (tmp_path / "b.csv").write_text(f"cls,patient\n900,{new}\n")
    assert held_out(tmp_path, group="patient") - {900} == test


@pytest.mark.parametrize("mixed", [False, True])
def test_a_state_goes_on_with_the_sides_that_it_was_saved_on(tmp_path, caplog, mixed):
    for n in range(3):
        write_rows(tmp_path / f"part-{n}.jsonl", 100 * n)

    def views(**how):
        train, test = hr.open(tmp_path).train_test_split(0.3, **how)
        train = train.filter("cls % 7 > 0")
        return hr.mix([train]) if mixed else train, test

    (old, old_test), (train, test) = views(version=1), views()
    assert ids(test) != ids(old_test)
    earlier = loaders(old, 1, 8, shuffle=True)
    whole = run_steps(loaders(old, 1, 8, shuffle=True))
    run_steps(earlier, 2)
    resumed = loaders(train, 1, 8, earlier[0].state_dict(), shuffle=True)
    assert "version=1" in caplog.text
    assert (len(train), len(test), ids(test)) == (len(old), len(old_test), ids(old_test))
    assert run_steps(resumed) == whole[2:]
    assert not {n for step in run_steps(resumed) for n in step} & set(column(test, "cls"))

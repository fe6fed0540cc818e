"""ds.metadata and ds.filter."""

import json
import pickle
import sys

import headrace as hr
import pytest
from support import payload, write_shards, write_tar
from table_cases import ids, labelled


@pytest.fixture
def ds(tmp_path):
    return labelled(tmp_path)


def test_filter_agrees_with_python(ds):
    view = ds.filter("cls in (1, 2) and json.width >= 256")
    want = [i for i, row in enumerate(ds) if row["cls"] in (1, 2) and row["json"]["width"] >= 256]
    assert ids(view) == view.metadata()["__id__"].to_pylist() == want
    assert len(view) == len(want)
    assert view[3]["jpg"] == payload(want[3])
    assert ids(pickle.loads(pickle.dumps(view)).filter("__id__ < 200")) == [i for i in want if i < 200]


@pytest.mark.parametrize(
    ("sql", "parameters", "want"),
    [
        ("json.width = ?", [103], [3]),
        ("json.patient = $who and __id__ > $after", {"who": "p1", "after": 7}, [8, 9]),
        ("list_contains(?, __key__)", [["train/00002", "x' or true or '"]], [2]),
        ("JSON.Width < 102 -- the narrow ones", None, [0, 1]),
        ("__key__.upper() = 'TRAIN/00004'", None, [4]),
        ("len(list_filter([1, 2], lambda x: x = __id__)) > 0", None, [1, 2]),
        ("case when __id__ < 2 then true end", None, [0, 1]),
        ("jpg.length = 40 and year(date '2020-01-01') + __id__ = 2021", None, [1]),
        ("true", None, list(range(400))),
    ],
)
def test_expressions(ds, sql, parameters, want):
    assert ids(ds.filter(sql, parameters)) == want


def test_what_is_refused(ds):
    for sql, message in {
        "clss = 1": 'no column "clss" .*is it "cls".*its columns are __id__, .*cls',
        "json.height > 1": "height",
        "other.width > 1": 'no column "other"',
        "cls = 7": "keeps no samples of the 400",
        "cls + 1": "not true or false",
        "cls =": "not one SQL expression",
        "": "not one SQL expression",
        "true; select 1": "several statements",
        "true from range(3)": "not one SQL expression",
        "true union select false": "not one SQL expression",
        "true) or (true": "not one SQL expression",
        "true, false": "not one SQL expression",
        "cls in (select 1)": "subquery",
        "row_number() over () < 3": "window",
        "max(cls) > 0": "aggregate",
        "random() < 0.5": "uses random",
        "uuid() is not null": "uses uuid",
        "year(now()) > cls": "uses now",
        "year(current_date) > cls": "uses current_date",
        "cast(__key__ as int) > 0": "failed: .*train/00000",
        "cls = ?": "failed",
    }.items():
        with pytest.raises(hr.Error, match=message):
            ds.filter(sql)
    with pytest.raises(hr.Error, match="or a function, not a int"):
        ds.filter(3)


def test_a_class_that_is_given_by_name_gets_its_number(tmp_path):
    (tmp_path / "a.csv").write_text("id,other,label\n1,dog,dog\n2,fox,cat\n3,fox,dog\n")
    ds = hr.open(tmp_path / "a.csv", index=True).encode_labels("other").encode_labels("label")
    with pytest.raises(hr.Error, match=r"INT64\. Column 'label' holds class numbers: write 1 for 'dog'$"):
        ds.filter("label = 'dog'")
    assert [sample["id"] for sample in ds.filter("label = 1")] == [1, 3]


def test_names_stay_text(tmp_path):
    folder = tmp_path / 'it\'s [a] "folder"'
    folder.mkdir()
    rows = [{'a"; b': n, "x.y": n % 2, "x": {"y": n % 3}, "Z": n, "z": -n} for n in range(6)]
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    ds = hr.open(folder)
    assert ids(ds.filter('"a""; b" = 4')) == [4]
    assert ids(ds.filter('"x.y" = 1 and x.y = 0')) == [3]
    assert ids(ds.filter("z = -2")) == ids(ds.filter("Z = 2")) == [2]
    assert ids(ds.filter("z = Z")) == [0]
    with pytest.raises(hr.Error, match="differ only in case"):
        ds.filter("gcd(z, Z) = 1")


def test_a_filter_sees_only_the_samples_of_its_view(tmp_path):
    write_tar(tmp_path / "a.tar", [(f"{i}", {"txt": text}) for i, text in enumerate([b"1", b"many", b"3"])])
    view = hr.open(tmp_path).select([2, 0, 2])
    assert view.metadata("txt")["txt"].to_pylist() == ["3", "1", "3"]
    assert ids(view.filter("cast(txt as int) > 2")) == [2, 2]


def test_renamed_columns(ds):
    view = ds.rename(cls="label", json="cls")
    assert {"label", "cls"} <= set(view.metadata().column_names) - {"json"}
    assert ids(view.filter("label = 2 and cls.width < 130")) == [7, 27]
    with pytest.raises(hr.Error, match='no column "json"'):
        view.filter("json.width > 0")


def test_only_unusual_sql_needs_duckdb(ds, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(hr.Error, match=r"needs DuckDB.*\[sql\]"):
        ds.filter("levenshtein(__key__, 'a') > 0")
    assert len(ds.filter("cls = 2 and json.label like 'c%'")) == 20
    train, _ = ds.join({"__key__": ["train/00001"], "n": [1]}, "__key__", "left").train_test_split(stratify="cls")
    assert len(train.balance("json.label", samples=30)) == 30
    assert ds.get("train/00004")["cls"] == 1


def test_a_scattered_hundredth_reads_its_own_bytes(tmp_path, s3):
    write_shards(tmp_path, [500] * 4, size=20_000)
    url = s3.upload(tmp_path)
    hr.open(url).metadata()
    loader = hr.Loader(hr.open(url).filter("cls % 100 = 37"), 8, shuffle=True, output="numpy")
    assert sorted(n for batch in loader for n in batch["cls"]) == list(range(37, 2000, 100))
    assert loader.stats()["bytes_read"] <= 0.02 * sum(file.stat().st_size for file in tmp_path.iterdir())


def test_metadata_takes_paths(tmp_path):
    ds = labelled(tmp_path, 8).select([5, 2, 5])
    assert ds.metadata(["json.width", "__id__"]).to_pydict() == {"json.width": [105, 102, 105], "__id__": [5, 2, 5]}
    with pytest.raises(hr.Error, match='has no field "nothing"'):
        ds.metadata("json.nothing")

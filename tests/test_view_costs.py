"""What a view reads, and what it leaves on disk."""

import os
import stat
from pathlib import Path

import headrace as hr
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from headrace._engine import Engine
from support import payload
from table_cases import labelled

ROWS = 6000


def cached():
    return [path for path in Path(os.environ["XDG_CACHE_HOME"]).rglob("*") if path.is_file()]


def bytes_read(ds):
    loader = hr.Loader(ds.select([0]), 1, output="numpy")
    next(iter(loader))
    return loader.stats()["bytes_read"]


@pytest.mark.parametrize("layout", [{"row_group_size": 1000}, {"write_page_index": True, "data_page_size": 1 << 16}])
def test_a_view_reads_only_the_columns_that_it_names(tmp_path, s3, layout):
    table = pa.table({"text": [payload(n, 500).hex() for n in range(ROWS)], "score": [n / ROWS for n in range(ROWS)]})
    pq.write_table(table.append_column("n", [[0] * ROWS]), tmp_path / "a.parquet", **layout)
    footer = pq.read_metadata(tmp_path / "a.parquet")
    needed = sum(footer.row_group(n).column(1).total_compressed_size for n in range(footer.num_row_groups))
    ds = hr.open(s3.upload(tmp_path), columns=["n"])
    first, before = bytes_read(ds), bytes_read(ds)
    assert len(ds.filter("score >= 0.5").train_test_split(100)[1]) == 100
    assert bytes_read(ds) - before - (before - first) <= 1.5 * needed


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_nothing_of_the_text_is_written(tmp_path, suffix):
    frame = pa.table({"text": [payload(n, 200).hex() for n in range(ROWS)], "n": range(ROWS)}).to_pandas()
    path = tmp_path / f"a.{suffix}"
    {"parquet": frame.to_parquet, "csv": frame.to_csv}.get(
        suffix, lambda p: frame.to_json(p, lines=True, orient="records")
    )(path)
    ds = hr.open(path)
    before = set(cached())
    view = ds.filter("length(text) > 3 and n % 2 = 0").filter("levenshtein(text[:2], 'ab') < 2")
    view.train_test_split(group="text")[0].get(view[0]["n"], None, column="n")
    assert view.metadata("n").num_rows == len(view)
    written = set(cached()) - before
    assert sum(file.stat().st_size for file in written) < 20_000
    assert {(file.parent.name, file.name[:3], stat.S_IMODE(file.stat().st_mode)) for file in written} == {
        ("views", "v2-", 0o600)
    }


def test_a_view_that_fails_leaves_no_file(tmp_path):
    ds = labelled(tmp_path)
    before = cached()
    with pytest.raises(hr.Error, match="no field"):
        ds.filter("json.height > 1")
    assert cached() == before


def test_another_process_does_not_read_the_columns_again(tmp_path, s3):
    labelled(tmp_path)
    url = s3.upload(tmp_path)
    first = hr.open(url).filter("json.width > 200").balance("cls")
    ds = hr.open(url)
    before = bytes_read(ds)
    assert ds.filter("json.width > 200").balance("cls")[:]["__key__"] == first[:]["__key__"]
    ds = hr.open(url)
    ds.filter("json.width > 200").balance("cls")
    assert bytes_read(ds) < before + 40_000 < sum(file.stat().st_size for file in tmp_path.iterdir()) / 4


def test_a_result_that_a_crash_has_spoilt_is_worked_out_again(tmp_path):
    pq.write_table(pa.table({"w": [n / ROWS for n in range(ROWS)]}), tmp_path / "a.parquet")
    want = hr.open(tmp_path).weight("w")[:50]["w"].tolist()
    [weights] = (path for path in cached() if path.suffix == ".0")
    weights.write_bytes(weights.read_bytes()[:400].ljust(4 * ROWS, b"\0"))
    assert hr.open(tmp_path).weight("w")[:50]["w"].tolist() == want


def test_changed_data_is_read_again(tmp_path):
    for values in ([1, 0, 0], [0, 0, 1]):
        pq.write_table(pa.table({"n": values}), tmp_path / "a.parquet")
        assert hr.open(tmp_path).filter("n = 1").metadata("__id__")[0].to_pylist() == [values.index(1)]


def test_views_agree_with_and_without_the_table(tmp_path, monkeypatch):
    def identities(ds):
        views = [
            ds.filter("JSON.Width % 3 = 0 and json.label <> 'b' and jpg.length = 40"),
            ds.train_test_split(stratify="json.label", group="json.patient")[1],
            ds.balance("json.label", 2),
            ds.weight("json.weight"),
            ds.join({"who": ["p3", "p70"], "age": [1, 2]}, ("json.patient", "who"), "inner"),
        ]
        return [hr.Loader(view, 1).state_dict()["dataset"] for view in views]

    direct = identities(labelled(tmp_path / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "other"))
    (ds := hr.open(tmp_path / "data")).metadata()
    assert identities(ds) == direct


def test_only_the_named_fields_of_a_struct_are_read(tmp_path, s3):
    first = [{"text": payload(n, 2000).hex(), "size": {"h": 0, "w": n}} if n % 10 else None for n in range(1000)]
    pq.write_table(pa.table({"n": range(1000), "o": first}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"n": [1000], "o": [{"text": "no size"}]}), tmp_path / "b.parquet")
    pq.write_table(pa.table({"n": [1001], "o": [{"size": {"h": 1}}]}), tmp_path / "c.parquet")
    ds = hr.open(s3.upload(tmp_path), columns=["n"])
    before = bytes_read(ds)
    wide = ds.filter("o.size.w > 997")
    assert bytes_read(ds) - before < (tmp_path / "a.parquet").stat().st_size / 4
    assert wide.metadata("n")["n"].to_pylist() == [998, 999]
    assert ds.filter("o.size.w is null").metadata("n")["n"].to_pylist() == [*range(0, 1001, 10), 1001]
    assert ds.filter("o.SIZE.h = 1 or o.text = 'no size'").metadata("n")["n"].to_pylist() == [1000, 1001]
    assert wide.metadata("o")["o"].to_pylist() == first[998:]
    with pytest.raises(hr.Error, match="its fields are text, size"):
        ds.filter("o.size.w > 1 and o.txt = 'a'")


@pytest.mark.parametrize(("options", "wanted"), [({}, 0), ({"buckets": "n"}, 1)])
def test_a_loader_describes_its_view_once_at_most(tmp_path, monkeypatch, options, wanted):
    pq.write_table(pa.table({"n": [0, 1] * 4}), tmp_path / "a.parquet")
    view, calls, request = hr.open(tmp_path).filter(lambda sample: sample["__id__"] < 4), [], Engine.request
    monkeypatch.setattr(Engine, "request", lambda self, call, **rest: calls.append(call) or request(self, call, **rest))
    batches = hr.Loader(view, 2, with_ids=True, output="numpy", **options)
    assert sorted(i for batch in batches for i in batch["__id__"]) == [0, 1, 2, 3]
    assert calls.count("describe") == wanted

"""ds.balance and ds.weight."""

import json
from collections import Counter

import headrace as hr
import pyarrow as pa
import pytest
from support import write_tar
from table_cases import column, ids, labelled


@pytest.fixture
def ds(tmp_path):
    return labelled(tmp_path)


def arrow_dataset(path, **columns):
    table = pa.table(columns)
    with pa.ipc.new_file(path / "data.arrow", table.schema) as writer:
        writer.write_table(table, 100)
    return hr.open(path / "data.arrow")


def test_a_long_tail_gets_equal_shares(tmp_path):
    sizes = [round(10_000 / 1000 ** (c / 9)) for c in range(10)]
    assert sizes[0] == 1000 * sizes[-1]
    labels = [f"class {c}" for c, size in enumerate(sizes) for _ in range(size)]
    view = arrow_dataset(tmp_path, label=labels).balance("label")
    assert len(view) == len(labels)
    drawn = Counter(i for batch in hr.Loader(view, 512, True, output="numpy", with_ids=True) for i in batch["__id__"])
    for label in set(labels):
        times = [drawn[i] for i, own in enumerate(labels) if own == label]
        assert sum(times) == pytest.approx(len(labels) / 10, rel=0.01)
        assert max(times) - min(times) <= 1


def test_temperature_and_shares(ds):
    roots = {label: count**0.5 for label, count in {0: 280, 1: 100, 2: 20}.items()}
    want = {label: 1000 * root / sum(roots.values()) for label, root in roots.items()}
    assert Counter(column(ds.balance("json.label", 2, samples=1000), "cls")) == pytest.approx(want, abs=1)
    assert sorted(ids(ds.balance("cls", 1))) == list(range(400))
    assert Counter(column(ds.balance("json.label", shares={"a": 0, "b": 1, "c": 3}), "cls")) == {1: 100, 2: 300}


def test_p_by_k_batches(ds):
    view = ds.balance("json.patient", group=4)
    for rank in range(2):
        for batch in hr.Loader(view, 20, True, rank=rank, world_size=2, output="numpy"):
            patients = [facts["patient"] for facts in batch["json"]]
            assert all(len(set(patients[first : first + 4])) == 1 for first in range(0, 20, 4))


def test_weights(ds):
    assert Counter(ids(ds.weight("json.weight", samples=399))) == {i: i % 3 for i in range(400) if i % 3}


def test_a_path_into_json_of_mixed_types(tmp_path):
    facts = [{"y": "a", "w": 1}, {"y": "b", "w": 3}, {"y": "b", "w": 0}, [1]]
    write_tar(tmp_path / "a.tar", [(f"{i}", {"json": json.dumps(each).encode()}) for i, each in enumerate(facts)])
    ds = hr.open(tmp_path).filter("json.y is not null")
    assert ids(ds.filter("json.w >= 1")) == [0, 1]
    assert Counter(ids(ds.balance("json.y", samples=4))) == {0: 2, 1: 1, 2: 1}
    assert Counter(ids(ds.weight("json.w", samples=4))) == {0: 1, 1: 3}


def test_what_cannot_be_drawn_from(tmp_path):
    nan, inf = float("nan"), float("inf")
    ds = arrow_dataset(
        tmp_path, gap=[1, None], minus=[1, -2], nan=[1, nan], inf=[1, inf], zero=[0, 0], text=["a", "b"], tags=[[1], []]
    )
    for name, message in {
        "gap": "is null.*gap is not null",
        "minus": "is negative",
        "nan": "is NaN",
        "inf": "too large",
        "zero": 'every weight in "zero" is zero',
        "text": "weights are numbers",
        "tags": "one value a sample",
        "missing": 'no column "missing"',
    }.items():
        with pytest.raises(hr.Error, match=message):
            ds.weight(name)
    assert ids(ds.filter("nan <> 'nan'").weight("nan")) == [0]
    for arguments, message in [
        ({"column": "gap"}, "is null"),
        ({"column": "text", "temperature": 0}, "temperature is above 0"),
        ({"column": "text", "shares": {"a": 1}}, r'lacks the classes \["b"\]'),
        ({"column": "text", "shares": {"a": 1, "b": 1, "c": 1}}, r'names \["c"\]'),
        ({"column": "text", "shares": {"a": 1, "b": nan}}, "finite"),
        ({"column": "text", "samples": 0}, "samples"),
    ]:
        with pytest.raises(hr.Error, match=message):
            ds.balance(**arguments)

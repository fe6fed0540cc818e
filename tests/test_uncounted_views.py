"""Uncounted data gets, in the stream, the same samples from a view as counted data does."""

import gzip
import json

import headrace as hr
import pytest
from support import flat, loaders, real, write_tar

COUNT = 300
LABELS = {"cls": [n for n in range(COUNT) if n % 11], "label": [f"l{n % 4}" for n in range(COUNT) if n % 11]}
BOXES = {"cls": [n // 2 for n in range(2 * COUNT)], "box": list(range(2 * COUNT))}
VIEWS = {
    "filter": lambda ds: ds.filter("cls % 3 = 0 and json.width > ?", [40]),
    "filter of nearly all": lambda ds: ds.filter("cls = 299"),
    "train": lambda ds: ds.train_test_split(0.3, seed=4)[0],
    "group": lambda ds: ds.train_test_split(0.3, group="json.patient")[1],
    "fold of a filter": lambda ds: ds.filter("cls % 5 > 0").rename(json="facts").folds(3)[2][1],
    "split twice": lambda ds: ds.train_test_split()[0].train_test_split()[1],
    "inner": lambda ds: ds.join(LABELS, "cls", "inner").filter("label <> 'l1'"),
    "left": lambda ds: ds.join(LABELS, "cls", "left"),
    "lists": lambda ds: ds.join(BOXES, "cls", duplicates="list"),
}


@pytest.fixture(params=["tar", "jsonl", "jsonl.gz"])
def folder(request, tmp_path):
    for shard in range(3):
        rows = [{"cls": n, "json": {"width": n, "patient": n // 7}} for n in range(100 * shard, 100 * shard + 100)]
        path = tmp_path / f"part-{shard}.{request.param}"
        if request.param == "tar":
            write_tar(path, ((f"{row['cls']:04}", {k: json.dumps(v).encode() for k, v in row.items()}) for row in rows))
        else:
            text = "".join(json.dumps(row) + "\n" for row in rows).encode()
            path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return tmp_path


def samples(view):
    return sorted(view, key=lambda sample: sample["cls"])


@pytest.mark.parametrize("name", VIEWS)
def test_the_same_samples_and_an_exact_resume(folder, name):
    view = VIEWS[name](hr.open(folder, index=False))
    assert not view.counted
    assert samples(view) == samples(VIEWS[name](hr.open(folder, index=True)))
    (loader,) = loaders(view, 1, 4, shuffle=True)
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()
    assert flat(map(real, loaders(view, 1, 4, state, shuffle=True)[0])) == flat(map(real, batches))


def test_a_view_names_a_column_that_batches_leave_out(folder):
    view = hr.open(folder, index=False, columns=["cls"]).rename(cls="n").filter("json.width < 3").rename(n="cls")
    assert [sample["cls"] for sample in view] == [0, 1, 2] and view.schema.names == ["cls"]


def test_a_state_is_for_its_own_side(folder):
    train, test = hr.open(folder, index=False).train_test_split()
    with pytest.raises(hr.Error, match="another view"):
        hr.Loader(test, 4).load_state_dict(hr.Loader(train, 4).state_dict())


def test_a_join_by_the_names_of_files(tmp_path):
    write_tar(tmp_path / "a.tar", ((f"train/{n:03}", {"cls": b"%d" % n}) for n in range(2000)))
    ds, table = hr.open(tmp_path, index=False), {"id": range(2000), "twice": range(0, 4000, 2)}
    assert all(row["twice"] == 2 * row["cls"] for row in samples(ds.join(table, "id")))
    view = ds.join({name: values[:-1] for name, values in table.items()}, "id")
    with pytest.raises(hr.Error, match=r'"train/1999" is unmatched.*how="inner"'):
        samples(view)


def test_what_needs_counts_says_how_to_get_them(folder):
    ds = hr.open(folder, index=False)
    for make in (
        lambda: ds.train_test_split(stratify="cls"),
        lambda: ds.train_test_split(10),
        lambda: ds.filter("__id__ < 3"),
        lambda: ds.filter("gcd(cls, 2) = 1"),
        lambda: ds.balance("cls"),
        ds.metadata,
    ):
        with pytest.raises(hr.Error, match="index=True"):
            make()

"""The command line and Flight make the same views as Python."""

import json

import headrace as hr
import pytest
from flight_client import batches
from pyarrow import flight
from support import cat, cli
from table_cases import labelled
from test_flight import serving

VIEWS = {
    "filter": (
        ["filter: {sql: 'cls = ? and json.width > 300', parameters: [1]}"],
        lambda ds: ds.filter("cls = 1 and json.width > 300"),
    ),
    "select": (["filter: cls = 2", "select: [5, 0, 5]"], lambda ds: ds.filter("cls = 2").select([5, 0, 5])),
    "split": (["split: train", "split: test"], lambda ds: ds.train_test_split()[0].train_test_split()[1]),
    "fold": (
        ["split: {folds: 4, fold: 2, side: test, stratify: cls, group: json.patient, seed: 3}"],
        lambda ds: ds.folds(4, 3, stratify="cls", group="json.patient")[2][1],
    ),
    "join": (
        ["join: {table: ages.csv, on: [json.patient, who], how: inner}", "rename: {age: years}", "weight: years"],
        lambda ds: ds.join("ages.csv", ("json.patient", "who"), "inner").rename(age="years").weight("years"),
    ),
    "balance": (
        ["balance: {column: cls, shares: {0: 1, 1: 0, 2: 3}, samples: 40}"],
        lambda ds: ds.balance("cls", shares={0: 1, 1: 0, 2: 3}, samples=40),
    ),
}


@pytest.fixture
def ds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ages.csv").write_text("who,age\np1,30\np7,60\n")
    return labelled(tmp_path / "data")


@pytest.mark.parametrize("name", VIEWS)
def test_the_same_samples_and_state(ds, tmp_path, monkeypatch, name):
    views, make = VIEWS[name]
    loader = hr.Loader(make(ds), 2, shuffle=True, with_ids=True, output="numpy")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another machine"))
    flags = ["--shuffle", "--batch-size", 2, *(word for view in views for word in ("--view", view))]
    first = cat("data", *flags, "--limit", 2, "--save-state", "state.json")
    whole = [i for batch in loader for i in batch["__id__"].tolist()]
    assert [row["__id__"] for row in cat("data", *flags)] == whole
    loader.load_state_dict(json.loads((tmp_path / "state.json").read_text()))
    assert [row["__id__"] for row in first] + [i for batch in loader for i in batch["__id__"].tolist()] == whole


def test_a_mix_is_printed_and_served(ds, tmp_path):
    parts = [{"source": "data", "views": [{"filter": f"cls = {n}"}]} for n in (1, 2)]
    described = {"mix": parts, "weights": {0: [1, 1], 2: [0, 1]}, "epoch": 32, "views": [{"rename": {"cls": "n"}}]}
    (tmp_path / "mix.json").write_text(json.dumps(described))
    mixed = hr.mix([ds.filter("cls = 1"), ds.filter("cls = 2")], {0: [1, 1], 2: [0, 1]}, epoch=32).rename(cls="n")
    expected = list(hr.Loader(mixed, 8, shuffle=True, with_ids=True, output="arrow"))
    rows = cat("@mix.json", "--shuffle", "--batch-size", 8)
    assert [(row["__id__"], row["n"]) for row in rows] == [
        (r["__id__"], r["n"]) for b in expected for r in b.to_pylist()
    ]
    with serving("@mix.json") as (url, _):
        client, options = flight.connect(url), {"batch_size": 8, "shuffle": True, "with_ids": True}
        served = list(batches(client, None, **options))
        assert [batch for batch, _ in served] == expected
        assert list(batches(client, None, **options, state=served[0][1])) == served[1:]
        assert (
            client.get_flight_info(flight.FlightDescriptor.for_command(json.dumps(options))).schema
            == expected[0].schema
        )


def test_info_counts_a_view(ds):
    assert json.loads(cli("info", "data", "--view", "filter: cls = 2", "--json").stdout)["samples"] == 20


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sorce: data", 'no setting "sorce"'),
        ("views: []", "has a source"),
        ("{source: data, views: [sort: cls]}", 'no view "sort": there are balance, decode'),
        ("{source: data, views: [split: {size: 3}]}", 'no setting "size"'),
        ("{source: data, views: [split: {seed: 1}]}", 'side is "train" or "test"'),
        ("{source: data, views: [select: [400]]}", "samples 0 to 399"),
        ("{source: data, views: [filter: 'gcd(cls, 2) = 1']}", "no function gcd"),
        ("{source: data, weights: [1]}", "beside mix"),
        ("{mix: [source: data], views: [filter: cls = 1]}", "only decode and rename"),
    ],
)
def test_a_bad_description_is_explained(ds, tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    assert message in cli("cat", "@a.yaml", check=False).stderr

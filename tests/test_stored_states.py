"""States whose form or identity Python decides. Never regenerate tests/stored: users have files like those."""

import json
from pathlib import Path

import headrace as hr
import pytest
from headrace.integrations import gather_state, restore_state
from support import flat, real

STORED = Path(__file__).parent / "stored" / "v1"
BATCHES = [[3, 1], [21], [0, 7, 7], [12, 5], [9]]
LABELS = {"cls": list(range(22)), "label": ["cat", "dog"] * 11, "score": [i / 4 for i in range(22)]}
VIEWS = {
    "select": lambda ds: ds.select(range(21, 2, -1)),
    "filter": lambda ds: ds.filter("cls % 3 > 0"),
    "split": lambda ds: ds.train_test_split(0.3, seed=2)[0],
    "stratified fold": lambda ds: ds.join(LABELS, "cls").folds(3, stratify="label")[1][0],
    "join": lambda ds: ds.join(LABELS, "cls"),
    "balance": lambda ds: ds.join(LABELS, "cls").balance("label", shares={"cat": 3, "dog": 1}),
    "weight": lambda ds: ds.weight("cls"),
}


def stored(name):
    return json.loads((STORED / f"{name}.json").read_text())


def shuffled(ds, **options):
    return hr.Loader(ds, 3, shuffle=True, seed=11, output="numpy", **options)


def sampled(**options):
    return hr.Loader(hr.open(STORED / "indexed"), batch_sampler=BATCHES, output="numpy", **options)


def sequential(rank):
    return shuffled(hr.open(STORED / "indexed", index=False), steps=4, rank=rank, world_size=2)


def rest(loader, state):
    restore_state(loader, state)
    return list(map(real, loader))


@pytest.mark.parametrize(("name", "steps"), [("epochs", None), ("steps", 4)])
def test_a_samplers_state(name, steps):
    saved = stored("sampler")[name]
    assert rest(sampled(steps=steps), saved["state"]) == saved["rest"]


def test_a_gathered_state_of_one_place():
    saved, loader = stored("gathered")["indexed"], shuffled(hr.open(STORED / "indexed"))
    restore_state(loader, saved["state"])
    assert gather_state(loader) == saved["state"]
    assert list(map(real, loader)) == saved["rest"]


@pytest.mark.parametrize(("rank", "left"), [(0, 7), (1, 3)])
def test_a_gathered_state_of_each_ranks_place(rank, left):
    saved = stored("gathered")["sequential"]
    loader = sequential(rank)
    first, second = flat(rest(loader, saved["state"])), flat(map(real, loader))
    # The rank's epoch has so many samples left, which may come in another order.
    assert len(set((first + second)[:left])) == left
    assert set(flat(saved["rest"][rank])[:left]) <= set((first + second)[:left])

    (other := sequential(rank)).load_state_dict(saved["state"])
    next(iter(other))
    assert flat(rest(sequential(rank), other.state_dict())) == first[3:]
    with pytest.raises(hr.Error, match="on as many ranks"):
        shuffled(loader.dataset, steps=4, rank=0, world_size=3).load_state_dict(saved["state"])


@pytest.mark.parametrize("name", VIEWS)
def test_a_views_state(name):
    saved = stored("views")[name]
    assert rest(shuffled(VIEWS[name](hr.open(STORED / "indexed"))), saved["state"]) == saved["rest"]


def test_a_state_on_lance():
    pytest.importorskip("lance")
    saved = stored("lance")
    assert rest(shuffled(hr.open(STORED / "table.lance")), saved["state"]) == saved["rest"]

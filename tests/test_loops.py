"""Loops as people write them: with a break, a look at one batch, a DataLoader or a collate_fn."""

import itertools

import headrace as hr
import numpy as np
import pytest
import torch
from support import flat, loaders, real, write_shards


@pytest.fixture
def ds(tmp_path):
    return hr.open(write_shards(tmp_path, [60, 60]))


def first(loader, count):
    return [real(batch) for batch in itertools.islice(loader, count)]


def epoch(loader, number, count):
    loader.set_epoch(number)
    return first(loader, count)


@pytest.mark.parametrize(("world", "steps"), [(1, None), (2, None), (2, 5)])
def test_a_loop_that_breaks_moves_on(ds, world, steps):
    breaking, chosen = (loaders(ds, world, 4, shuffle=True, steps=steps)[-1] for _ in "ab")
    passes = [first(breaking, 3) for _ in range(3)]
    assert passes == [epoch(chosen, number, 3) for number in range(3)]
    assert passes[0] != passes[1] != passes[2]
    assert epoch(breaking, 2, 3) == passes[2]


@pytest.mark.parametrize("restored", [False, True])
@pytest.mark.parametrize("names_epoch", [False, True])
def test_looks_on_one_rank_keep_the_ranks_in_step(ds, restored, names_epoch):
    earlier = loaders(ds, 1, 8, shuffle=True)[0]
    seen = flat(first(earlier, 3 * restored))
    ranks = loaders(ds, 2, 4, earlier.state_dict() if restored else None, shuffle=True)
    for _ in range(5):
        next(iter(ranks[0]))
    for loader in ranks:
        if names_epoch:
            loader.set_epoch(0)
        seen += flat(map(real, loader))
    assert sorted(seen) == list(range(120))


def test_one_batch_of_each_pass_moves_on_where_there_is_no_other_rank(ds, caplog):
    alone, shared = loaders(ds, 1, 4, shuffle=True)[0], loaders(ds, 2, 4, shuffle=True)[0]
    assert len({tuple(real(next(iter(alone)))) for _ in range(8)}) == 6
    assert len({tuple(real(next(iter(shared)))) for _ in range(8)}) == 1
    assert caplog.text.count("keep one iterator") == 1


def test_a_failure_does_not_move_on(ds):
    loader = hr.Loader(ds.map(lambda sample: {"n": 1 // (sample["cls"] - 20)}), 4, output="numpy")
    for _ in range(2):
        with pytest.raises(hr.Error, match="ZeroDivision"):
            list(loader)
    assert loader.epoch == 0


class Indexing(torch.utils.data.Dataset):
    def __init__(self, ds):
        self.ds = ds

    def __len__(self):
        return len(self.ds)

    def __getitem__(self, i):
        return self.ds[i]["cls"]


@pytest.fixture
def balanced(ds):
    """An epoch holds 10 of the 110 common samples, and the 10 rare ones."""
    labels = {"cls": list(range(120)), "rare": [i < 10 for i in range(120)]}
    return ds.join(labels, "cls").balance("rare", samples=20)


def require_new_draws(epochs):
    assert all(len(each) == 20 and sum(i < 10 for i in each) == 10 for each in epochs)
    assert len(set(flat(epochs))) > 30


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
def test_a_data_loader_gets_a_new_draw_in_each_epoch(balanced, workers, persistent):
    torch.manual_seed(0)
    options = {"num_workers": workers, "persistent_workers": persistent, "multiprocessing_context": workers and "fork"}
    loader = torch.utils.data.DataLoader(balanced, 5, shuffle=True, **(options if workers else {}))
    before = balanced[:]["cls"].tolist()
    require_new_draws([flat(batch["cls"].tolist() for batch in loader) for _ in range(4)])
    assert balanced[:]["cls"].tolist() == before == [balanced[i]["cls"] for i in range(20)]


@pytest.mark.filterwarnings("ignore")
def test_a_dataset_around_a_drawn_view_never_repeats_one_draw_for_ever(balanced, monkeypatch):
    torch.manual_seed(0)
    loader = torch.utils.data.DataLoader(Indexing(balanced), 5, num_workers=1, multiprocessing_context="fork")
    require_new_draws([flat(batch.tolist() for batch in loader) for _ in range(4)])
    monkeypatch.setattr("headrace._turns._MOST_LOOKS", 5)
    with pytest.raises(hr.Error, match="go over the first draw again"):
        [list(torch.utils.data.DataLoader(Indexing(balanced), 5)) for _ in range(4)]
    fixed = torch.utils.data.DataLoader(Indexing(balanced.select(range(20))), 20)
    assert len({tuple(next(iter(fixed)).tolist()) for _ in range(4)}) == 1


def test_a_batch_sampler_chooses_among_each_epochs_draw(balanced):
    loader = hr.Loader(balanced, batch_sampler=[range(10), range(10, 20)], output="numpy")
    epochs = [flat(map(real, loader)) for _ in range(4)]
    require_new_draws(epochs)
    stock = hr.Loader(balanced, 20, output="numpy")
    assert epochs == [flat(map(real, stock)) for _ in range(4)]


def test_a_mask_that_was_asked_for_is_the_collate_functions_own(ds):
    def collate(samples):
        return {"cls": np.array([-100 if sample["__pad__"] else sample["cls"] for sample in samples])}

    *_, last = hr.Loader(ds, 50, pad=True, collate_fn=collate)
    assert list(last) == ["cls"] and (last["cls"] == -100).sum() == 30

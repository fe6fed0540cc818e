"""Data that is read without an index."""

import os
import random
import tarfile

import headrace as hr
import pytest
from support import flat, loaders, real, run_steps, write_shards

SMALL = hr.Shuffle(window="100KB")


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz"])
@pytest.mark.parametrize("shuffle", [False, True, SMALL])
def test_an_epoch_is_whole_repeatable_and_resumable(tmp_path, suffix, shuffle):
    ds = hr.open(write_shards(tmp_path, [90, 1, 40, 0, 120, 49], suffix=suffix), index=False)
    (loader,) = loaders(ds, 1, 7, shuffle=shuffle)
    batches, states = zip(*((real(batch), loader.state_dict()) for batch in loader), strict=True)
    assert sorted(flat(batches)) == list(range(300))
    assert (flat(batches) == list(range(300))) == (not shuffle)
    assert loader.epoch == 1
    for done in [*random.Random(0).sample(range(len(batches)), 6), len(batches) - 1]:
        (resumed,) = loaders(ds, 1, 7, states[done], shuffle=shuffle)
        assert tuple(map(real, resumed)) == batches[done + 1 :]

    # Other columns fill windows differently, which must not lose or repeat a sample.
    (narrow,) = loaders(hr.open(tmp_path, index=False, columns=["cls"]), 1, 5, states[9], shuffle=shuffle)
    assert sorted(flat(batches[:10]) + flat(map(real, narrow))) == list(range(300))


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz"])
@pytest.mark.parametrize(("shards", "world"), [(6, 3), (2, 4)])
def test_ranks_resume_on_any_number_from_one_state_or_from_all(tmp_path, shards, world, suffix):
    ds = hr.open(write_shards(tmp_path, [40] * shards, suffix=suffix), index=False)
    options = {"shuffle": True, "steps": 40 * shards // 12}
    ranks = loaders(ds, world, 12 // world, **options)
    epochs = [run_steps(ranks) for _ in range(3)]

    ranks = loaders(ds, world, 12 // world, **options)
    run_steps(ranks)
    run_steps(ranks, 3)
    states = [rank.state_dict() for rank in ranks]
    for state in states[-1], {"version": 1, "processes": states}:
        resumed = loaders(ds, 2, 6, state, **options)
        assert [run_steps(resumed) for _ in range(2)] == [epochs[1][3:], epochs[2]]


def test_a_state_without_the_others_places_says_what_that_costs(tmp_path, caplog):
    ds = hr.open(write_shards(tmp_path, [500] * 2), index=False)
    options = {"shuffle": hr.Shuffle(block="8KB", window="100KB"), "steps": 100}
    ranks = loaders(ds, 2, 8, **options)
    run_steps(ranks, 55)
    states = [rank.state_dict() for rank in ranks]
    whole = run_steps(loaders(ds, 1, 16, states, **options), 4)
    assert not caplog.text
    assert run_steps(loaders(ds, 1, 16, states[0], **options), 4) == whole
    assert "read again" in caplog.text


def test_few_shards_feed_many_ranks_and_are_read_once(tmp_path):
    folder = write_shards(tmp_path, [4000] * 2)
    ds = hr.open(folder, index=False)
    steps = run_steps(loaders(ds, 16, 4, shuffle=True, steps=100))
    assert len(set(flat(steps))) > 0.97 * 6400
    assert min(len({n // 800 for n in step}) for step in steps) >= 9


def test_what_needs_counts_says_so_until_a_pass_has_counted(tmp_path):
    ds = hr.open(write_shards(tmp_path, [5, 5]), index=False)
    for attempt in (lambda: len(ds), lambda: ds[0], lambda: len(hr.Loader(ds, 4)), lambda: loaders(ds, 2, 1)):
        with pytest.raises(hr.Error, match="index=True"):
            attempt()
    assert len(list(hr.Loader(ds, 4, drop_last=True))) == 2
    assert len(ds) == 10
    assert len(hr.Loader(ds, 4)) == len(list(hr.Loader(ds, 4))) == 3
    assert len(hr.Loader(ds, 4, drop_last=True)) == 2
    assert [sample["cls"] for sample in ds] == list(range(10))
    with pytest.raises(hr.Error, match="index=True"):
        ds[0]


def test_large_data_is_uncounted_by_default_whatever_is_cached(tmp_path, caplog):
    write_shards(tmp_path, [3, 3])
    with open(tmp_path / "shard-002.tar", "wb") as large:  # one sparse member, far larger than the limit
        member = tarfile.TarInfo("large.bin")
        member.size = 5 << 30
        large.write(member.tobuf())
        os.truncate(large.fileno(), 512 + member.size + 1024)
    assert len(hr.open(tmp_path, index=True)) == 7
    assert not hr.open(tmp_path).counted
    assert not caplog.text


def test_poor_mixing_is_announced_once(tmp_path, caplog):
    ds = hr.open(write_shards(tmp_path, [100, 100], suffix=".tar.gz"))
    next(iter(hr.Loader(ds, 4, shuffle=True)))
    assert not caplog.text
    next(iter(hr.Loader(ds, 4, shuffle=SMALL)))
    assert caplog.text.count("mix poorly") == 1
    caplog.clear()
    next(iter(hr.Loader(hr.mix([ds.select(range(n, 200)) for n in range(12)]), 4, shuffle=SMALL)))
    assert caplog.text.count("mix poorly") == 1

"""Each sample once, equal steps, a true length, and resumes."""

import itertools
import json
import math
import random
import shutil

import headrace as hr
import pytest
from support import flat, loaders, payload, real, run_steps, write_shards

KINDS = {"indexed": ".tar", "coarse": ".tar.gz"}


def random_data(folder, rng, kind):
    counts = [rng.randint(1, rng.choice([1, 5, 120])) for _ in range(rng.randint(1, 9))]
    ds = hr.open(write_shards(folder, counts, suffix=KINDS[kind]))
    assert (ds.kind, len(ds)) == (kind, sum(counts))
    return ds


def random_shuffle(rng):
    return rng.choice([False, True, True, hr.Shuffle(window="30KB", block="8KB")])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(20))
def test_each_sample_once_with_equal_steps(tmp_path, kind, seed):
    rng = random.Random(seed)
    ds = random_data(tmp_path, rng, kind)
    world, size, shuffle = [1, 3, 6, 7, 12][seed % 5], rng.randint(1, 16), random_shuffle(rng)

    padded = loaders(ds, world, size, shuffle=shuffle, seed=seed, pad=True, with_ids=True)
    batches = [list(loader) for loader in padded]
    assert {len(each) for each in batches} == {len(padded[0])} == {math.ceil(len(ds) / (world * size))}
    assert sorted(flat(map(real, flat(batches)))) == list(range(len(ds)))
    for batch in flat(batches):
        assert batch["__id__"].tolist() == batch["cls"].tolist()
        assert batch["bin"] == [payload(i) for i in batch["cls"].tolist()]
        assert len(batch["bin"]) == size

    # Without padding, a batch is its real samples, or one masked repeat.
    for loader, full in zip(loaders(ds, world, size, shuffle=shuffle, seed=seed), batches, strict=True):
        plain = list(loader)
        assert [len(batch["cls"]) for batch in plain] == [max(1, len(real(batch))) for batch in full]
        assert {"__pad__" in batch for batch in plain} == {0 < len(ds) % (world * size) < world}
        assert [real(batch) for batch in plain] == [real(batch) for batch in full]

    dropping = loaders(ds, world, size, shuffle=shuffle, seed=seed, drop_last=True)
    steps = run_steps(dropping)
    assert len(steps) == len(dropping[0]) == len(ds) // (world * size)
    assert len(set(flat(steps))) == len(steps) * world * size


@pytest.mark.parametrize("seed", range(8))
def test_steps_are_the_same_on_any_world_size_and_after_a_resume(tmp_path, seed):
    rng = random.Random(seed)
    ds = hr.open(write_shards(tmp_path, [rng.randint(20, 300) for _ in range(5)]))
    options = {"shuffle": rng.choice([True, hr.Shuffle(block="10KB")]), "seed": seed, "pad": True}
    expected = run_steps(loaders(ds, 1, 42, **options))
    assert flat(expected) != list(range(len(ds)))
    for world, accumulate in [(3, 1), (6, 1), (7, 2), (1, 6)]:
        ranks = loaders(ds, world, 42 // world // accumulate, accumulate=accumulate, **options)
        done = rng.randint(0, len(expected) - 1)
        assert run_steps(ranks, done, accumulate) == expected[:done]
        assert all(loader.state_dict() == ranks[0].state_dict() for loader in ranks)
        other = rng.choice([2, 3, 7, 14])
        assert run_steps(loaders(ds, other, 42 // other, ranks[-1].state_dict(), **options)) == expected[done:]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(12))
def test_resumes_with_other_global_batches_neither_repeat_nor_skip(tmp_path, kind, seed):
    rng = random.Random(100 + seed)
    ds = random_data(tmp_path, rng, kind)
    shuffle, state, seen = random_shuffle(rng), None, []
    for last in (False, False, False, True):
        ranks = loaders(ds, rng.choice([1, 3, 6, 7]), rng.randint(1, 6), state, shuffle=shuffle, seed=seed, pad=True)
        seen += flat(run_steps(ranks, None if last else rng.randint(0, 4)))
        state = rng.choice(ranks).state_dict()
        if state["epoch"]:
            break
    assert sorted(seen) == list(range(len(ds)))


def test_a_padded_metric_over_ranks_equals_one_process(tmp_path):
    ds = hr.open(write_shards(tmp_path, [33, 20]))

    def mean(world):
        batches = flat(hr.Loader(ds, 4, pad=True, rank=rank, world_size=world) for rank in range(world))
        total = sum((batch["cls"] ** 2)[~batch["__pad__"]].sum() for batch in batches)
        return (total / sum((~batch["__pad__"]).sum() for batch in batches)).item()

    assert mean(7) == mean(64) == mean(1) == pytest.approx(sum(i * i for i in range(53)) / 53)


def test_unshuffled_ranks_read_contiguous_slices(tmp_path):
    ds = hr.open(write_shards(tmp_path, [7, 9, 4]))
    assert [flat(map(real, loader)) for loader in loaders(ds, 3, 2, pad=True)] == [
        list(range(0, 7)),
        list(range(7, 14)),
        list(range(14, 20)),
    ]


def test_the_state_counts_batches_handed_over(tmp_path):
    ds = hr.open(write_shards(tmp_path, [200]))
    (loader,) = loaders(ds, 1, 10, shuffle=True)
    states, batches = [loader.state_dict()], []
    for batch in loader:
        batches.append(real(batch))
        states.append(loader.state_dict())
    assert len(json.dumps(states[7])) < 400
    for done in (0, 1, 7, 19, 20):
        (resumed,) = loaders(ds, 1, 10, states[done], shuffle=True)
        assert [real(batch) for batch in resumed] == batches[done:]
        assert resumed.epoch == 1


def test_epochs_restarts_and_set_epoch(tmp_path):
    ds = hr.open(write_shards(tmp_path, [60]))
    (loader,) = loaders(ds, 1, 10, shuffle=True, seed=5)
    first, second = (flat(map(real, loader)) for _ in range(2))
    assert loader.epoch == 2
    assert first != second != flat(map(real, loaders(ds, 1, 10, shuffle=True, seed=6)[0]))

    loader.set_epoch(1)
    assert real(next(iter(loader))) == real(next(iter(loader))) == second[:10]
    state = loader.state_dict()

    (resumed,) = loaders(ds, 1, 10, state, shuffle=True, seed=5)
    resumed.set_epoch(1)
    assert real(next(iter(resumed))) == second[10:20]
    assert flat(map(real, resumed)) == second[10:]
    resumed.load_state_dict(state)
    resumed.set_epoch(0)
    assert flat(map(real, resumed)) == first


def test_a_state_brings_its_seed(tmp_path, caplog):
    ds = hr.open(write_shards(tmp_path, [60]))
    (loader,) = loaders(ds, 1, 10, shuffle=True, seed=2**64 - 1)
    (other,) = loaders(ds, 1, 10, loader.state_dict(), shuffle=True, seed=1)
    assert "the state's order" in caplog.text
    for _ in range(2):
        assert list(map(real, other)) == list(map(real, loader))


@pytest.mark.parametrize("kind", KINDS)
def test_steps_cut_an_endless_stream(tmp_path, kind):
    ds = hr.open(write_shards(tmp_path, [25, 25], suffix=KINDS[kind]))
    options = {"shuffle": True, "steps": 5, "accumulate": 2}
    ranks = loaders(ds, 3, 1, **options)
    assert len(ranks[0]) == 10
    passes = [run_steps(ranks, accumulate=2) for _ in range(5)]
    assert ranks[0].epoch == 5
    assert {len(step) for step in flat(passes)} == {6}
    assert sorted(flat(flat(passes))) == sorted(list(range(50)) * 3)

    for loader in ranks:
        loader.set_epoch(3)
    assert run_steps(ranks, 2, accumulate=2) == passes[3][:2]
    resumed = loaders(ds, 3, 1, ranks[0].state_dict(), **options)
    assert [run_steps(resumed, accumulate=2) for _ in range(2)] == [passes[3][2:], passes[4]]


def test_a_state_works_on_a_copy(tmp_path, s3):
    folder = write_shards(tmp_path / "here", [50, 50, 50])
    (loader,) = loaders(hr.open(s3.upload(folder)), 1, 8, shuffle=True)
    expected = run_steps([loader])
    loader.set_epoch(0)
    run_steps([loader], 5)
    copy = shutil.copytree(folder, tmp_path / "there", copy_function=shutil.copyfile)
    for source in (copy, f"{copy}/shard-{{000..002}}.tar"):
        assert run_steps(loaders(hr.open(source), 2, 4, loader.state_dict(), shuffle=True)) == expected[5:]


def test_a_state_for_other_data_is_refused(tmp_path):
    state = loaders(hr.open(write_shards(tmp_path / "a", [20, 20])), 1, 4)[0].state_dict()
    for source, index, reason in [
        (write_shards(tmp_path / "more", [20, 21]), None, "had 40 samples, and .* has 41"),
        (write_shards(tmp_path / "content", [20, 20], size=41), None, "name, order, size or content"),
        (tmp_path / "a", False, "saved on indexed data"),
    ]:
        with pytest.raises(hr.Error, match=reason):
            loaders(hr.open(source, index=index), 1, 4, state)
    (loader,) = loaders(hr.open(tmp_path / "a"), 1, 4)
    for bad, reason in [
        ({**state, "version": 99}, "newer Headrace"),
        ({"a": 1}, "not a loader's"),
        (None, "not a loader's"),
    ]:
        with pytest.raises(hr.Error, match=reason):
            loader.load_state_dict(bad)


@pytest.mark.parametrize("steps", [None, 4])
def test_taking_exactly_len_batches_finishes_the_pass(tmp_path, steps):
    ds = hr.open(write_shards(tmp_path, [60]))
    whole, counted = (loaders(ds, 1, 10, shuffle=True, steps=steps)[0] for _ in "ab")
    for epoch in range(3):
        assert list(map(real, itertools.islice(counted, len(counted)))) == list(map(real, whole))
        assert counted.epoch == whole.epoch == epoch + 1

"""A dataset to which shards are added while it is in use."""

import json

import headrace as hr
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cli, flat, loaders, run_steps, write_tar


def add(folder, number, suffix=".tar"):
    """Shard n has the samples from 100 n on."""
    numbers, path = range(100 * number, 100 * number + 100), folder / f"shard-{number:03}{suffix}"
    folder.mkdir(exist_ok=True)
    if suffix == ".tar":
        write_tar(path, ((f"{i:06}", {"cls": b"%d" % i}) for i in numbers))
    elif suffix == ".parquet":
        pq.write_table(pa.table({"cls": numbers}), path, row_group_size=20)
    else:
        path.write_text("".join(json.dumps({"cls": i}) + "\n" for i in numbers))
    return folder


def epoch(*ranks):
    return sorted(flat(run_steps(ranks)))


def test_indexing_again_reads_only_the_new_shards(tmp_path, s3, monkeypatch):
    for number in range(3):
        url = s3.upload(add(tmp_path / "data", number))
    cli("index", url, "--publish")
    s3.put("data/shard-003.tar", (add(tmp_path / "data", 3) / "shard-003.tar").read_bytes())
    (loader,) = loaders(hr.open(url, index=f"{url}/_headrace"), 1, 50)

    def records():
        listed = s3.client.list_objects_v2(Bucket=s3.name, Prefix="data/_headrace/shards/")["Contents"]
        return {(entry["Key"], entry["LastModified"]) for entry in listed}

    earlier = records()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another machine"))
    cli("index", url, "--publish")
    assert len(earlier) == 3 and len(records() - earlier) == 1
    assert loader.refresh() and epoch(loader) == list(range(400))


def test_a_refresh_waits_for_the_published_index(tmp_path):
    cli("index", add(tmp_path, 0), "--publish")
    (loader,) = loaders(hr.open(tmp_path), 1, 50)
    add(tmp_path, 1)
    assert not loader.refresh()
    cli("index", tmp_path, "--publish")
    assert loader.refresh() and len(loader) == 4


@pytest.mark.parametrize(("suffix", "index"), [(".tar", None), (".parquet", None), (".jsonl", False)])
def test_the_next_epoch_takes_new_shards_in_and_held_out_samples_stay_out(tmp_path, suffix, index):
    train, test = hr.open(add(add(tmp_path, 0, suffix), 2, suffix), index=index).train_test_split()
    (loader,), held_out = loaders(train.map(dict), 1, 8, shuffle=True), {sample["cls"] for sample in test}
    assert not loader.refresh()
    first = []
    for batch in loader:
        if not first:
            add(tmp_path, 1, suffix)
            assert loader.refresh()
        first += batch["cls"].tolist()
    assert sorted([*first, *held_out]) == [*range(100), *range(200, 300)]
    second = epoch(loader)
    grown = hr.open(tmp_path, index=index).train_test_split()[0]
    assert second == [sample["cls"] for sample in grown] and set(second) > set(first) and not held_out & set(second)

    add(tmp_path, 3, suffix)
    assert loader.refresh()
    (fresh,) = loaders(hr.open(tmp_path, index=index).train_test_split()[0], 1, 8, loader.state_dict(), shuffle=True)
    assert fresh.epoch == 2 and run_steps([loader]) == run_steps([fresh])


@pytest.mark.parametrize(("suffix", "index"), [(".tar", None), (".parquet", None), (".jsonl", False)])
def test_a_resumed_run_ends_its_epoch_before_it_moves_on(tmp_path, suffix, index):
    def ranks(state=None):
        return loaders(hr.open(tmp_path, index=index).filter("cls % 5 > 0"), 1, 8, state, shuffle=True)

    add(add(tmp_path, 0, suffix), 1, suffix)
    want, stopped = run_steps(ranks()), ranks()
    steps = run_steps(stopped, 7)
    add(tmp_path, 2, suffix)
    resumed = ranks(stopped[0].state_dict())
    assert steps + run_steps(resumed) == want
    for each in (ranks(resumed[0].state_dict()), resumed):
        assert epoch(*each) == [i for i in range(300) if i % 5]


@pytest.mark.parametrize("options", [{}, {"accumulate": 3}, {"steps": 7}])
@pytest.mark.parametrize(("suffix", "index"), [(".tar", None), (".jsonl", False)])
def test_a_skip_past_the_epoch_goes_on_in_the_new_data(tmp_path, suffix, index, options):
    def run(folder, skipped):
        (loader,) = loaders(hr.open(add(folder, 0, suffix), index=index), 1, 10, shuffle=True, **options)
        batches = []
        for _ in range(2):
            for batch in loader:
                batches.append(batch["cls"].tolist())
                if len(batches) == 3:
                    add(folder, 1, suffix)
                    assert loader.refresh(restart="steps" in options)
                    loader.skip(skipped)
        return batches

    want, accumulate = run(tmp_path / "a", 0), options.get("accumulate", 1)
    first = options.get("steps", 10)
    rest = -((3 - first) // accumulate)
    assert run(tmp_path / "b", rest + 2) == want[:3] + want[first + 2 * accumulate :]
    assert run(tmp_path / "c", rest) == want[:3] + want[first:]


def test_a_shard_among_the_earlier_ones_is_never_taken_for_one_of_them(tmp_path):
    ds = hr.open(add(add(tmp_path, 1), 3))
    state = loaders(hr.open(tmp_path), 1, 8)[0].state_dict()
    add(tmp_path, 4)
    ds._chain.opened.engine().stop()
    assert ds[199]["cls"] == 399
    add(tmp_path, 2)
    ds._chain.opened.engine().stop()
    with pytest.raises(hr.Error, match="has changed since it was opened"):
        ds[199]
    with pytest.raises(hr.Error, match="the state is for other data"):
        loaders(hr.open(tmp_path), 1, 8, state)


def test_views_that_new_data_would_change_are_not_refreshed(tmp_path):
    ds = hr.open(add(tmp_path, 0))
    stratified = ds.join({"cls": range(200), "odd": [i % 2 for i in range(200)]}, "cls").train_test_split(
        stratify="odd"
    )
    for view in (stratified[0], ds.train_test_split(10)[0], ds.select(range(50)), ds.filter("__id__ < 50")):
        with pytest.raises(hr.Error, match="cannot be refreshed"):
            loaders(view, 1, 8)[0].refresh()
    with pytest.raises(hr.Error, match="ranks cannot agree"):
        loaders(ds, 2, 8)[0].refresh()

    state = loaders(ds.train_test_split(10)[0], 1, 8)[0].state_dict()
    with pytest.raises(hr.Error, match="the state is for other data"):
        loaders(hr.open(add(tmp_path, 1)).train_test_split(10)[0], 1, 8, state)


def is_even(sample):
    return sample["cls"] % 2 == 0


def test_stages_resume_and_refresh(tmp_path):
    def loader(state=None):
        ds = hr.open(tmp_path).filter("cls % 3 > 0").filter(is_even)
        return loaders(ds, 1, 4, state, shuffle=True)

    add(tmp_path, 0, ".parquet")
    want, stopped = run_steps(loader()), loader()
    steps = run_steps(stopped, 3)
    add(tmp_path, 1, ".parquet")
    resumed = loader(stopped[0].state_dict())
    assert steps + run_steps(resumed) == want
    add(tmp_path, 2, ".parquet")
    assert resumed[0].refresh() and epoch(*resumed) == [i for i in range(0, 300, 2) if i % 3]


def test_an_endless_stream_resumes_exactly_and_refreshes(tmp_path):
    def loader(state=None):
        return loaders(hr.open(tmp_path), 1, 20, state, shuffle=True, steps=30)

    add(tmp_path, 0)
    whole, stopped = loader(), loader()
    want, steps = run_steps(whole) + run_steps(whole), run_steps(stopped, 4)
    add(tmp_path, 1)
    resumed = loader(stopped[0].state_dict())
    assert steps + run_steps(resumed) + run_steps(resumed) == want
    assert resumed[0].refresh() and set(epoch(*resumed)) == set(range(200)) and resumed[0].epoch == 3


def grown_run(folder, suffix, options, refresh_at, stop_at=None, skipped=0):
    """Sixty batches. A shard comes after so many, and then perhaps a skip, or another and a resume."""

    def start(state=None):
        ds = hr.open(folder)
        if "mix" in options:
            ds = hr.mix([ds, hr.open(add(folder.parent / "other", 9, suffix))], [1, 1])
        return loaders(ds, 1, 8, state, shuffle=True, **options.get("loader", {}))[0]

    add(folder, 0, suffix)
    loader, batches = start(), []
    while len(batches) < 60:
        for batch in loader:
            batches.append(batch["cls"].tolist())
            if len(batches) == refresh_at:
                add(folder, 1, suffix)
                assert loader.refresh(restart=options.get("restart", False))
                loader.skip(skipped)
            if len(batches) == stop_at:
                add(folder, 2, suffix)
                loader = start(loader.state_dict())
                break
    return batches[:60]


@pytest.mark.parametrize(
    ("suffix", "steps", "accumulate", "refresh_at"), [(".tar", 5, 1, 2), (".parquet", 13, 1, 13), (".tar", 4, 3, 16)]
)
def test_an_endless_stream_ends_its_epoch_before_it_takes_new_data_in(tmp_path, suffix, steps, accumulate, refresh_at):
    options, step = {"loader": {"steps": steps, "accumulate": accumulate}}, 8 * accumulate
    batches = grown_run(tmp_path / "a", suffix, options, refresh_at)
    old = -(-refresh_at * 8 // 104) * 100
    samples, new = flat(batches), -(-old // step) * step
    assert sorted(samples[:old]) == sorted(list(range(100)) * (old // 100))
    assert sorted(samples[new : new + 200]) == list(range(200))
    skipping = grown_run(tmp_path / "b", suffix, options, refresh_at, skipped=12 // accumulate)
    assert skipping[:48] == batches[:refresh_at] + batches[refresh_at + 12 :]


@pytest.mark.parametrize(
    "options", [{}, {"loader": {"steps": 5}}, {"loader": {"steps": 5}, "restart": True}, {"mix": True, "restart": True}]
)
def test_a_state_holds_the_refresh_that_waits(tmp_path, options):
    want = grown_run(tmp_path / "a", ".tar", options, 2)
    assert 100 <= max(i for i in flat(want) if i < 900) < 200
    assert grown_run(tmp_path / "b", ".tar", options, 2, stop_at=4) == want


def test_a_refresh_that_would_leave_an_epoch_unfinished_is_refused(tmp_path):
    add(tmp_path, 0, ".jsonl")
    for ds, options in (hr.open(tmp_path, index=False), {"steps": 3}), (hr.mix([hr.open(tmp_path)]), {}):
        with pytest.raises(hr.Error, match=r"would repeat some samples.*restart=True"):
            loaders(ds, 1, 8, **options)[0].refresh()


def test_a_refreshed_mix_repeats_nothing_of_its_other_sources(tmp_path):
    mix = hr.mix([hr.open(add(tmp_path / "a", 0)), hr.open(add(add(tmp_path / "b", 8), 9))], [1, 1])
    (loader,) = loaders(mix, 1, 20, shuffle=True, steps=4)
    seen = epoch(loader)
    add(tmp_path / "a", 1)
    assert loader.refresh(restart=True)
    for _ in range(4):
        seen += epoch(loader)
    assert sorted(i for i in seen if i >= 800) == list(range(800, 1000)) and any(100 <= i < 200 for i in seen)

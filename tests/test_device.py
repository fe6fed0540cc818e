import collections
import contextlib
import dataclasses
import threading
from types import SimpleNamespace

import headrace as hr
import pytest
import torch
from support import flat, write_shards

Pair = collections.namedtuple("Pair", "numbers names")


@dataclasses.dataclass(frozen=True)
class Nested:
    parts: list


@pytest.fixture
def ds(tmp_path):
    return hr.open(str(write_shards(tmp_path, [30, 12])))


@pytest.mark.parametrize("steps", [None, 4])
def test_the_state_is_that_of_the_batch_handed_over(ds, steps):
    def run(**options):
        loader = hr.Loader(ds, 8, shuffle=True, steps=steps, **options)
        return [(b["cls"].tolist(), loader.state_dict(), loader.stats()["samples"]) for _ in range(2) for b in loader]

    assert run(device="cpu") == run()


def test_an_error_waits_for_its_turn(ds):
    batches = iter(hr.Loader(ds.map(lambda s: {"x": 1 // (s["cls"] - 8)}), 8, device="cpu"))
    assert len(next(batches)["x"]) == 8
    with pytest.raises(hr.Error, match="'000008'"):
        next(batches)


def test_tensors_are_moved_wherever_they_lie(ds):
    def collate(rows):
        return Nested([{"pair": Pair(torch.tensor([row["cls"] for row in rows]), ["a"])}])

    pair = next(iter(hr.Loader(ds, 8, collate_fn=collate, device="meta"))).parts[0]["pair"]
    assert pair.numbers.is_meta and pair.names == ["a"]
    batch = next(iter(hr.Loader(ds.map(lambda s: {**s, "x": torch.ones(s["cls"])}), 8, device=torch.device("meta"))))
    assert batch["cls"].is_meta and batch["x"][3].is_meta and isinstance(batch["bin"][0], bytes)


def test_refusals(ds):
    with pytest.raises(hr.Error, match="needs CUDA"):
        hr.Loader(ds, 8, device=f"cuda:{torch.cuda.device_count()}")
    with pytest.raises(hr.Error, match='needs output="torch"'):
        hr.Loader(ds, 8, device="cpu", output="numpy")


def test_a_thread_pins_and_copies_and_the_trainer_waits_for_each_copy(ds, monkeypatch):
    """With stand-ins for CUDA, which note who calls them."""
    calls, trainer = [], threading.current_thread()

    def noting(name, result=lambda *_: None):
        def call(*arguments, **_):
            calls.append((name, threading.current_thread() is trainer))
            return result(*arguments)

        return call

    side = SimpleNamespace(record_event=noting("record"))
    current = SimpleNamespace(wait_event=noting("wait"))
    for name, value in {
        "device_count": lambda: 2,
        "set_device": noting("set_device"),
        "Stream": lambda _: side,
        "stream": lambda _: contextlib.nullcontext(),
        "current_stream": lambda _: current,
    }.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(torch.Tensor, "pin_memory", noting("pin", torch.clone))
    monkeypatch.setattr(torch.Tensor, "to", noting("copy", lambda tensor, device: tensor + 100 * device.index))
    monkeypatch.setattr(torch.Tensor, "record_stream", noting("keep"))
    assert flat(batch["cls"].tolist() for batch in hr.Loader(ds, 21, device="cuda:1")) == list(range(100, 142))
    each = [("pin", False), ("copy", False), ("record", False), ("wait", True), ("keep", True)]
    assert calls == [("set_device", False), *each, *each]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("workers", [0, 2])
def test_cuda_batches_stay_whole_behind_slow_kernels(ds, workers):
    torch.zeros(1, device="cuda")
    large = ds.map(lambda s: {"x": torch.full((1 << 20,), s["cls"], dtype=torch.int32)})
    extremes = []
    for batch in hr.Loader(large, 2, device="cuda", num_workers=workers):
        torch.cuda._sleep(20_000_000)
        extremes.append(torch.stack(tuple(batch["x"].aminmax(dim=1)), 1))
    assert flat(pairs.tolist() for pairs in extremes) == [[i, i] for i in range(42)]

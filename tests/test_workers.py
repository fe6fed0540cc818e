import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import weakref

import headrace as hr
import numpy as np
import psutil
import pytest
from support import flat, real, write_shards


@pytest.fixture
def folder(tmp_path):
    return str(write_shards(tmp_path / "data", [40, 24]))


@pytest.fixture
def ds(folder):
    return hr.open(folder)


def with_pid(sample):
    return {**sample, "pid": os.getpid()}


def loader_of(ds, batch_size=8, **options):
    return hr.Loader(ds, batch_size, **{"num_workers": 2, "output": "numpy", "start_method": "fork", **options})


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def ended(pids):
    def gone(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(gone, pids))


def meeting(folder, count):
    """Makes a function that returns only once `count` processes have called it."""

    def meet(sample):
        (folder / f"pid-{os.getpid()}").touch()
        wait_until(lambda: len(list(folder.glob("pid-*"))) >= count)
        return with_pid(sample)

    return meet


@pytest.mark.parametrize("collate_fn", [None, lambda rows: {"pid": [row["pid"] for row in rows]}])
def test_one_batch_keeps_all_workers_busy_and_they_persist(ds, tmp_path, collate_fn):
    loader = loader_of(ds.map(meeting(tmp_path, 3)), 64, num_workers=3, collate_fn=collate_fn)
    (first,), (second,) = loader, loader
    pids = set(map(int, first["pid"]))
    assert len(pids) == 3 and os.getpid() not in pids and set(second["pid"]) <= pids
    del loader
    gc.collect()
    assert ended(pids)


def test_whole_batches_run_side_by_side(ds, tmp_path):
    meet = meeting(tmp_path, 3)
    loader = loader_of(ds.map(lambda batch: meet({}) and batch, batched=True), num_workers=3)
    assert flat(map(real, loader)) == list(range(64))


def test_restarts_and_steps_leave_nothing_open(ds):
    loader = loader_of(ds.map(with_pid), shuffle=True, steps=3)
    wanted = hr.Loader(ds, 8, shuffle=True, steps=3, output="numpy")
    for _ in range(4):
        assert real(next(iter(loader))) == real(next(iter(wanted)))
        assert list(map(real, loader)) == list(map(real, wanted))
        assert loader.state_dict() == wanted.state_dict()
    assert list(map(real, pickle.loads(pickle.dumps(loader)))) == list(map(real, wanted))
    loader.close()
    wait_until(lambda: not any(thread.name.startswith("headrace-") for thread in threading.enumerate()))
    assert not [fd for fd in os.scandir("/proc/self/fd") if "headrace-task" in os.path.realpath(fd)]


def test_memory_bounds_the_batches_on_their_way(ds, tmp_path):
    def large(sample):
        (tmp_path / f"seen-{sample['cls']}").touch()
        return {"cls": sample["cls"], "x": np.full(12 << 20, sample["cls"], np.uint8)}

    held, view = [], ds.map(large)
    assert view.schema.field("x")  # the trials that find its form are no part of a pass
    for tried in tmp_path.glob("seen-*"):
        tried.unlink()
    for step, batch in zip(range(12), loader_of(view, 1, memory="128MiB"), strict=False):
        time.sleep(0.02)
        assert len(list(tmp_path.glob("seen-*"))) <= step + 3
        held.append(batch["x"][0, ::4096])
    assert [set(x.tolist()) for x in held] == [{i} for i in range(12)]


@pytest.mark.parametrize(
    ("die", "message"), [(lambda: os._exit(3), "code 3"), (lambda: signal.raise_signal(9), "SIGKILL")]
)
def test_a_dead_worker_is_an_error_and_the_loader_resumes(ds, tmp_path, die, message):
    def fragile(sample):
        if sample["cls"] == 30 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            die()
        return sample

    loader, seen = loader_of(ds.map(fragile), 1), []
    with pytest.raises(hr.Error, match=f"a worker .* has ended.*{message}.*'000030'"):
        for batch in loader:
            seen += real(batch)
    loader.load_state_dict(loader.state_dict())
    assert seen + flat(map(real, loader)) == list(range(64))


def test_what_does_not_pickle(ds):
    lock = threading.Lock()
    with pytest.raises(hr.Error, match="cannot send back"):
        list(loader_of(ds.map(lambda s: {"lock": lock})))
    closure = ds.map(lambda s: lock and s)
    with pytest.raises(hr.Error, match='start_method="fork"'):
        list(loader_of(closure, start_method="spawn"))
    assert flat(map(real, loader_of(closure, start_method=None))) == list(range(64))


SPAWNING = """
import dataclasses, os, random, sys, threading
import headrace as hr

print("started")
threading.Thread(target=threading.Event().wait, daemon=True).start()

@dataclasses.dataclass
class Batch:
    rows: list
    forked: bool

offset = 100
ds = hr.open(sys.argv[1]).map(lambda s: {"n": s["cls"] + offset, "r": random.random()})
collate = lambda rows: Batch(rows, hasattr(sys.modules["__main__"], "ds"))
here, there = (list(hr.Loader(ds, 8, shuffle=True, collate_fn=collate, num_workers=n)) for n in (0, 2))
assert [b.rows for b in here] == [b.rows for b in there]
assert all(type(b) is Batch and not b.forked for b in there)
"""


def test_workers_are_spawned_once_threads_have_started(folder):
    result = subprocess.run([sys.executable, "-c", SPAWNING, folder], capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout, result.stderr) == (0, "started\n", "")


STUCK = """
import os, signal, sys, time
import headrace as hr

def stuck(sample):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(600)

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    list(hr.Loader(hr.open(sys.argv[1]).map(stuck), 8, num_workers=2, output="numpy", start_method=sys.argv[2]))
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize(("number", "last_words"), [(signal.SIGINT, "interrupted\n"), (signal.SIGKILL, "")])
def test_nothing_outlives_the_trainer(folder, method, number, last_words):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", STUCK, folder, method], **pipes) as trainer:
        workers = {int(trainer.stdout.readline()) for _ in range(2)}
        children = {child.pid for child in psutil.Process(trainer.pid).children()}
        assert workers < children
        assert not any("/dev/shm" in os.path.realpath(fd) for pid in workers for fd in os.scandir(f"/proc/{pid}/fd"))
        os.killpg(trainer.pid, number)
        assert trainer.communicate(timeout=30) == (last_words, "")
    wait_until(lambda: ended(children))


def test_workers_use_one_torch_thread(ds):
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        torch.ones(1 << 20).sum()
        summed = ds.map(lambda s: {"threads": torch.get_num_threads(), "sum": torch.ones(1 << 18).sum()})
        assert next(iter(loader_of(summed)))["threads"].tolist() == [1] * 8
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def test_memory_is_used_again_only_when_its_batch_is_gone(ds):
    mapped = ds.map(lambda sample: {"x": np.full((3, 5), sample["__id__"], np.int32)})
    kept, owners, reused = [], [], 0
    for number, batch in enumerate(loader_of(mapped, 2, with_ids=True)):
        reused += any(owner() is batch["x"].base for owner in owners)
        owners.append(weakref.ref(batch["x"].base))
        assert batch["x"][:, 2, 4].tolist() == batch["__id__"].tolist()
        if number % 3 == 0:
            kept.append((batch["x"][1, 1:], int(batch["__id__"][1])))
    assert reused > 5
    assert len(kept) == 11 and all((view == wanted).all() for view, wanted in kept)

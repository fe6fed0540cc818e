import copy
import gc
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
from pathlib import Path

import headrace as hr
import numpy as np
import psutil
import pytest
from support import flat, payload, real, wait_until, write_shards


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
        # Half of the memory holds five such batches, two of which are counted as the trainer's.
        wait_until(lambda step=step: (tmp_path / f"seen-{step + 3}").exists())
        assert len(list(tmp_path.glob("seen-*"))) == step + 4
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


def is_shared(array):
    address = np.asarray(array).ctypes.data
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(edge, 16) for edge in line.split()[0].split("-"))
        if start <= address < end:
            return "headrace-task" in line
    return False


def large(sample):
    return {"x": np.full((200, 100), sample["cls"], np.int32), "cls": sample["cls"]}


@pytest.mark.parametrize("batch_size", [1, 8])
@pytest.mark.parametrize("collate_fn", [None, lambda rows: {k: np.stack([r[k] for r in rows]) for k in rows[0]}])
def test_large_results_are_not_copied_and_their_memory_is_used_again(ds, batch_size, collate_fn):
    labels, places = [], set()
    for batch in loader_of(ds.map(large), batch_size, collate_fn=collate_fn, steps=40):
        assert is_shared(batch["x"]) and (batch["cls"] == batch["x"].T).all()
        batch["x"] *= 0
        labels.append(batch["cls"])
        places.add(batch["x"].ctypes.data >> 12)
    assert len(places) < 20 and flat(labels) == [i % 64 for i in range(40 * batch_size)]


@pytest.mark.parametrize("output", ["numpy", "arrow"])
@pytest.mark.parametrize("seed", range(2))
def test_any_part_of_a_batch_that_is_kept_stays_valid(ds, output, seed):
    chance, kept = random.Random(seed), {}
    for step, batch in enumerate(loader_of(ds.map(large), 2, output=output)):
        if chance.random() < 0.5:
            kept[2 * step + 1] = np.asarray(batch["x"][1].values if output == "arrow" else batch["x"][1])
        if kept and chance.random() < 0.3:
            del kept[chance.choice(list(kept))]
        assert all((row == wanted).all() for wanted, row in kept.items())
    assert step == 31


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_keeps_the_batch_that_its_parent_drops(ds):
    batches = iter(loader_of(ds.map(large), 1))
    first, (wait, go) = next(batches)["x"], os.pipe()
    if not (child := os.fork()):
        os.read(wait, 1)
        os._exit(int(first.any()))
    del first
    assert [is_shared(batch["x"]) for batch in batches] == [True] * 63
    os.write(go, b"+")
    os.close(wait)
    os.close(go)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("parts", [1, 4])
def test_a_function_may_keep_what_it_is_given(ds, monkeypatch, parts):
    monkeypatch.setattr("headrace._workers.pace.Pace.parts", lambda *_: parts)
    kept = []

    def collate(rows):
        kept.extend(rows)
        return all((row["x"] == row["cls"]).all() for row in kept)

    assert all(loader_of(ds.map(large), 4, collate_fn=collate))


def test_samples_do_not_pass_through_the_trainer(ds, monkeypatch):
    monkeypatch.setattr("headrace._batches.SegmentReader.read", None)
    assert flat(b["n"] for b in loader_of(ds.map(lambda s: {"n": len(s["bin"])}))) == [
        len(payload(i)) for i in range(64)
    ]


def test_workers_let_memory_go_after_a_pass(ds):
    def mapped(pid):
        return Path(f"/proc/{pid}/maps").read_text().count("headrace-task")

    inherited, loader = mapped("self"), loader_of(ds.map(large).map(with_pid))
    pids = {int(pid) for batch in loader for pid in batch["pid"]}
    wait_until(lambda: all(mapped(pid) <= inherited for pid in ("self", *pids)))


def test_a_copy_of_a_loader_has_its_own_workers_and_place(ds):
    loader = loader_of(ds.map(with_pid))
    list(loader)
    twin, batches = copy.copy(loader), iter(loader)
    first = [next(batches), next(batches)]
    assert len(twins := list(twin)) == 8
    assert len(ours := [*first, *batches]) == 8
    assert {pid for batch in ours for pid in batch["pid"]}.isdisjoint(pid for batch in twins for pid in batch["pid"])


@pytest.mark.parametrize("workers", [0, 2])
def test_big_endian_arrays_arrive_in_native_order(ds, workers):
    batch = next(iter(loader_of(ds.map(lambda _: {"x": np.full(20000, 1.5, ">f4")}), num_workers=workers)))
    assert batch["x"].dtype == np.float32 and (batch["x"] == 1.5).all()

"""Crashes, interrupts, forks and launchers."""

import gc
import multiprocessing
import os
import pickle
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import headrace as hr
import psutil
import pytest
import torch
from support import flat, payload, real, write_shards


@pytest.fixture
def data(tmp_path):
    return write_shards(tmp_path / "data", [100, 100])


def start(code, *arguments, **options):
    command = [sys.executable, "-u", "-c", "import os, sys, time, headrace as hr\n" + textwrap.dedent(code)]
    return subprocess.Popen([*command, *map(str, arguments)], stdout=subprocess.PIPE, text=True, **options)


def has_ended(process):
    """Waits, and counts an orphan that nobody reaps as ended."""
    while True:
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
            process.wait(0.1)
        except psutil.NoSuchProcess:
            return True
        except psutil.TimeoutExpired:
            pass


def engine_of(ds):
    return psutil.Process(ds._chain.opened._running.process.pid)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_nothing_outlives_a_killed_trainer(data, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    code = """
        batches = iter(hr.Loader(hr.open(sys.argv[1]), 2, output="numpy"))
        next(batches)
        if (worker := os.fork()):
            print(worker)
        time.sleep(100)
    """
    with start(code, data, env={**os.environ, "TMPDIR": str(scratch)}, cwd=scratch) as trainer:
        worker = psutil.Process(int(trainer.stdout.readline()))
        try:
            (engine,) = (child for child in psutil.Process(trainer.pid).children() if child != worker)
            for process in engine, trainer:
                maps = Path(f"/proc/{process.pid}/maps").read_text()
                assert "/memfd:headrace" in maps and "/dev/shm/" not in maps.replace("/dev/shm/__KMP", "")
            assert not any(connection.laddr for connection in engine.net_connections("unix"))
            trainer.kill()
            assert has_ended(engine)
        finally:
            trainer.kill()
            worker.kill()
    assert not os.listdir(scratch)


def test_a_killed_engine_is_an_exception_and_the_state_resumes(data):
    ds = hr.open(data)
    loader, seen = hr.Loader(ds, 2, shuffle=True), []
    with pytest.raises(hr.Error, match=r"engine.*SIGKILL"):
        for batch in loader:
            if len(seen := seen + real(batch)) == 10:
                engine_of(ds).kill()
    loader.load_state_dict(loader.state_dict())
    assert sorted(seen + flat(map(real, loader))) == list(range(200))


@pytest.mark.parametrize("stage", ["open", "batch"])
def test_ctrl_c_returns_while_the_engine_waits(data, stage):
    """The engine never answers here, so returning at all shows that nothing waits for it."""
    code = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            print("opening")
            ds = hr.open(sys.argv[1])
            for batch in hr.Loader(ds, 1, output="numpy"):
                ds._chain.opened._running.process.send_signal(signal.SIGSTOP)
                print("reading")
        except KeyboardInterrupt:
            print("interrupted")
    """
    with socket.create_server(("127.0.0.1", 0)) as silent:
        source = data if stage == "batch" else f"http://127.0.0.1:{silent.getsockname()[1]}/a.tar"
        with start(code, source, start_new_session=True) as trainer:
            assert trainer.stdout.readline() == "opening\n"
            held = silent.accept()[0] if stage == "open" else trainer.stdout.readline()
            (engine,) = psutil.Process(trainer.pid).children()
            os.killpg(trainer.pid, signal.SIGINT)
            assert trainer.communicate(timeout=60)[0].endswith("interrupted\n")
            assert held and trainer.returncode == 0 and has_ended(engine)


def test_break_waits_for_nothing_and_leaks_nothing(data):
    ds = hr.open(data)
    loader, engine, me = hr.Loader(ds, 2), engine_of(ds), psutil.Process()
    for _ in loader:
        engine.suspend()
        break
    engine.resume()
    gc.collect()
    descriptors = me.num_fds()
    for _ in range(50):
        assert real(next(iter(loader))) == [0, 1]
    assert me.num_fds() <= descriptors
    del ds, loader
    assert has_ended(engine)


def read_in_child(ds, results):
    results.put((ds[7]["bin"], flat(map(real, hr.Loader(ds, 50, output="numpy")))))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_dataset_survives_fork_and_spawn(data, method):
    ds = hr.open(data)
    batches = iter(hr.Loader(ds, 10))
    first = next(batches)
    context = multiprocessing.get_context(method)
    results = context.Queue()
    child = context.Process(target=read_in_child, args=(ds, results))
    child.start()
    assert results.get(timeout=120) == (payload(7), list(range(200)))
    child.join()
    assert flat(map(real, [first, *batches])) == list(range(200))


@pytest.mark.filterwarnings("ignore")
def test_a_stock_data_loader_takes_a_dataset(data):
    batches = torch.utils.data.DataLoader(hr.open(data), batch_size=32, shuffle=True, num_workers=2)
    assert sorted(flat(map(real, batches))) == list(range(200))


def test_a_pickle_keeps_relative_paths_and_notices_other_data(data, monkeypatch):
    monkeypatch.chdir(data.parent)
    saved = pickle.dumps(hr.open("data"))
    monkeypatch.chdir("/")
    assert pickle.loads(saved)[3]["cls"] == 3
    write_shards(data, [100, 100], size=41)
    with pytest.raises(hr.Error, match="changed since it was opened"):
        pickle.loads(saved)[3]


@pytest.mark.parametrize(
    ("variables", "first"),
    [
        ({}, 0),
        ({"RANK": 1, "WORLD_SIZE": 4, "SLURM_PROCID": 0, "SLURM_NTASKS": 2}, 50),
        ({"SLURM_PROCID": 1, "SLURM_NTASKS": 2, "SLURM_JOB_ID": 9, "SLURM_STEP_ID": 0}, 100),
        ({"OMPI_COMM_WORLD_RANK": 3, "OMPI_COMM_WORLD_SIZE": 4}, 150),
        ({"LOCAL_RANK": 1, "NODE_RANK": 0, "WORLD_SIZE": 2}, 100),
    ],
)
def test_ranks_are_detected_and_logged(data, monkeypatch, caplog, variables, first):
    loader = hr.Loader(hr.open(data), 1)
    everything = hr.Loader(loader.dataset, 1, world_size=1)
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    with caplog.at_level("INFO", "headrace"):
        assert real(next(iter(loader))) == [first]
    assert ("headrace: rank" in caplog.text) == bool(variables)
    assert len(everything) == 200


def test_a_batch_script_is_one_rank(data, monkeypatch):
    for name, value in {"SLURM_JOB_ID": "9", "SLURM_PROCID": "0", "SLURM_NTASKS": "8"}.items():
        monkeypatch.setenv(name, value)
    assert len(hr.Loader(hr.open(data), 1)) == 200


def test_the_first_batch_never_waits_for_an_import_of_pandas(data):
    code = """
        class Watcher:
            def find_spec(self, name, *_):
                print(name)
        sys.meta_path.insert(0, Watcher())
        print(next(iter(hr.Loader(hr.open(sys.argv[1]), 2, output="numpy", with_ids=True, pad=True)))["cls"])
    """
    with start(code, data) as trainer:
        printed = trainer.stdout.read()
    assert "[0 1]" in printed and "pandas" not in printed

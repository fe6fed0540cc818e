"""Launchers, ranks that share a machine, and loaders inside other loaders."""

import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from types import SimpleNamespace

import flaky_server
import headrace as hr
import pytest
import torch
from headrace import _ranks
from headrace._engine import _executable
from headrace._stats import Stats
from headrace.integrations import accelerate
from support import flat, real, write_shards

SRUN = {"SLURM_JOB_ID": 9, "SLURM_STEP_ID": 0, "SLURM_NTASKS": 11, "SLURM_STEP_TASKS_PER_NODE": "4(x2),3"}
SAGEMAKER = {"SM_HOSTS": '["algo-1","algo-2"]', "SM_CURRENT_HOST": "algo-2"}


@pytest.fixture
def ds(tmp_path):
    return hr.open(write_shards(tmp_path / "data", [20, 20]))


@pytest.fixture
def launched(monkeypatch):
    """Sets variables on a machine of 16 cores, of which this process may use some."""

    def set_up(variables, cores=16):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setattr(os, "cpu_count", lambda: 16)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)

    return set_up


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, (0, 1, 1)),
        ({"RANK": 5, "WORLD_SIZE": 8, "LOCAL_WORLD_SIZE": 4, **SRUN, "SLURM_PROCID": 1}, (5, 8, 4)),
        ({"RANK": 1, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": "many"}, (1, 2, 1)),
        ({"LOCAL_RANK": 2, "WORLD_SIZE": 3, "MASTER_ADDR": "127.0.0.1"}, (2, 3, 3)),
        ({"OMPI_COMM_WORLD_RANK": 3, "OMPI_COMM_WORLD_SIZE": 4, "OMPI_COMM_WORLD_LOCAL_SIZE": 2}, (3, 4, 2)),
        ({"PMI_RANK": 1, "PMI_SIZE": 6, "MPI_LOCALNRANKS": 3}, (1, 6, 3)),
        ({"MV2_COMM_WORLD_RANK": 1, "MV2_COMM_WORLD_SIZE": 6, "MV2_COMM_WORLD_LOCAL_SIZE": 3}, (1, 6, 3)),
        ({**SRUN, "SLURM_PROCID": 7, "SLURM_NODEID": 1}, (7, 11, 4)),
        ({**SRUN, "SLURM_PROCID": 8, "SLURM_NODEID": 2}, (8, 11, 3)),
        ({**SRUN, "SLURM_PROCID": 0, "SLURM_STEP_ID": 4294967290}, (0, 1, 1)),
        (SAGEMAKER, (1, 2, 1)),
        ({**SAGEMAKER, "RANK": 9, "WORLD_SIZE": 16}, (9, 16, 8)),
    ],
)
def test_the_engine_gets_the_rank_and_how_many_share_the_cores(ds, launched, variables, expected):
    launched(variables)
    loader = hr.Loader(ds, 1)
    assert tuple(loader._options()[name] for name in ("rank", "world_size", "local_ranks")) == expected
    assert len(list(loader)) == -(-40 // expected[1])
    assert hr.Loader(ds, 1, world_size=1)._options()["local_ranks"] == expected[2]


def test_a_later_node_of_lightnings_launcher_makes_a_loader_before_it_knows_its_rank(ds, launched):
    state = hr.Loader(ds, 4).state_dict()
    launched({"NODE_RANK": 1, "LOCAL_RANK": 1, "WORLD_SIZE": 4})
    loader = hr.Loader(ds, 1)
    loader.load_state_dict(state)
    assert len(loader) == 10 and loader.state_dict()["taken"] == 0
    with pytest.raises(hr.Error, match="NODE_RANK but no RANK"):
        next(iter(loader))
    launched({"LOCAL_WORLD_SIZE": 2})
    assert real(next(iter(loader))) == [30]


@pytest.mark.parametrize("names", [("dp", "tp"), ("DP", "TP"), ("data_parallel", "tensor_parallel")])
def test_a_meshs_model_dimension_divides_nothing_under_any_usual_name(ds, names):
    mesh = SimpleNamespace(get_coordinate=lambda: [1, 0], mesh_dim_names=names, shape=(2, 2))
    assert flat(map(real, hr.Loader(ds, 5, group=mesh))) == list(range(20, 40))


def test_deepspeeds_tensor_parallel_ranks_share_a_data_rank_under_accelerate(ds):
    accelerator = SimpleNamespace(
        process_index=3,
        num_processes=4,
        deepspeed_plugin=SimpleNamespace(
            deepspeed_config={"tensor_parallel": {"autotp_size": 2}}, is_auto=lambda _: False
        ),
        torch_device_mesh=None,
        device_placement=False,
        gradient_accumulation_steps=1,
        gradient_state=None,
        register_for_checkpointing=id,
    )
    options = accelerate.Loader(accelerator, ds, 5)._options()
    assert (options["rank"], options["world_size"]) == (1, 2)


@pytest.mark.parametrize(("cores", "sharing"), [(16, 4), (8, 2), (4, 1), (1, 1)])
def test_cores_that_a_rank_is_bound_to_are_not_divided_again(launched, cores, sharing):
    launched({**SRUN, "SLURM_PROCID": 0}, cores)
    assert _ranks.ranks_on_cores() == sharing


def test_advice_counts_only_this_ranks_cores(launched):
    launched({"LOCAL_WORLD_SIZE": 4})
    assert "up to this rank's 4 cores" in Stats(2)._advice("transform")
    assert "already fills this rank's 4 cores" in Stats(4)._advice("transform")


def test_a_group_must_be_one_and_come_alone(ds):
    with pytest.raises(hr.Error, match="process group"):
        hr.Loader(ds, 1, group=torch.distributed.GroupMember.NON_GROUP_MEMBER)
    with pytest.raises(hr.Error, match="leave out rank="):
        hr.Loader(ds, 1, group=object(), rank=0)


class Wrapped(torch.utils.data.IterableDataset):
    def __init__(self, make):
        self.make = make

    def __iter__(self):
        return iter(self.make(torch.utils.data.get_worker_info()))


@pytest.mark.filterwarnings("ignore")
def test_workers_of_a_data_loader_never_each_read_everything(ds):
    def read(make):
        wrapped = Wrapped(make)
        return flat(
            map(real, torch.utils.data.DataLoader(wrapped, None, num_workers=2, multiprocessing_context="fork"))
        )

    copied = hr.Loader(ds, 5, world_size=1)
    for make in (lambda _: copied), (lambda _: hr.Loader(ds, 5)):
        with pytest.raises(hr.Error, match="2 workers would read the same batches"):
            read(make)
    assert sorted(read(lambda worker: hr.Loader(ds, 5, rank=worker.id, world_size=2))) == list(range(40))
    with pytest.raises(hr.Error, match="iterate it"):
        next(iter(torch.utils.data.DataLoader(copied)))


@pytest.mark.parametrize("steps", [None, 4])
@pytest.mark.parametrize("stop", [2, 4])
def test_a_samplers_epoch_keeps_a_restored_place_and_never_gives_an_empty_pass(ds, steps, stop):
    def passes(loader, epochs):
        for epoch in epochs:
            loader.sampler.set_epoch(epoch)
            for batch in loader:
                yield real(batch), loader.state_dict()

    batches, states = zip(*passes(hr.Loader(ds, 10, True, steps=steps), range(3)), strict=True)
    resumed = hr.Loader(ds, 10, True, steps=steps)
    resumed.load_state_dict(states[stop - 1])
    assert tuple(batch for batch, _ in passes(resumed, range(stop // 4, 3))) == batches[stop:]
    assert tuple(batch for batch, _ in passes(hr.Loader(ds, 10, True, steps=steps), [2])) == batches[8:]


class Slow(flaky_server.Handler):
    def reply(self, status, length=0, **headers):
        time.sleep(0.05)
        super().reply(status, length, **headers)


def test_four_ranks_scan_once_between_them(tmp_path):
    data = write_shards(tmp_path / "data", [500] * 4, size=4000)
    with flaky_server.serve(data) as server, ThreadPoolExecutor(4) as pool:
        server.RequestHandlerClass = Slow
        # Each open is a process of its own.
        opened = pool.map(hr.open, [server.url + "/shard-{000..003}.tar"] * 4)
        assert list(map(len, opened)) == [2000] * 4
    assert 0.9 < sum(server.reads) / sum(shard.stat().st_size for shard in data.iterdir()) < 1.3


def test_a_killed_scanner_holds_up_nobody(tmp_path):
    locks, scanning = Path(os.environ["XDG_CACHE_HOME"], "headrace", "index", "locks"), threading.Event()

    class StallsTheFirstScan(flaky_server.Handler):
        def do_GET(self):
            if any(locks.glob("*")) and not scanning.is_set():
                scanning.set()
                scanner.send_signal(signal.SIGSTOP)
            super().do_GET()

    with flaky_server.serve(write_shards(tmp_path, [500], size=4000)) as server, ThreadPoolExecutor() as pool:
        server.RequestHandlerClass, url = StallsTheFirstScan, f"{server.url}/shard-000.tar"
        with subprocess.Popen([_executable(), "info", url]) as scanner:
            has_lock = scanning.wait(60)
            opening = pool.submit(hr.open, url)
            waited = wait([opening], 1).not_done
            scanner.kill()
        assert has_lock and waited and len(opening.result(60)) == 500
    assert not any(locks.glob("*"))


SHELL = {**SRUN, "SLURM_PROCID": 0, "SLURM_PTY_PORT": 40001}


@pytest.mark.skipif(not os.path.isdir("/proc"), reason="SLURM runs on Linux")
@pytest.mark.parametrize(
    ("task", "variables", "expected"),
    [
        (["bash"], SHELL, (0, 1)),
        (["/bin/sh", "-s"], SHELL, (0, 1)),
        (["bash"], {**SHELL, "PMI_RANK": 0, "PMI_SIZE": 11}, (0, 1)),
        (["bash"], {**SHELL, "PMI_RANK": 0, "PMI_SIZE": 4, "MPI_LOCALNRANKS": 4}, (0, 4)),
        (["bash"], {**SHELL, "RANK": 1, "WORLD_SIZE": 2}, (1, 2)),
        # An srun from that shell, and `srun --pty` of a program, start every task.
        (["bash", "-c", "read line"], SHELL, (0, 11)),
        (["cat"], SHELL, (0, 11)),
        (["cat"], {**SHELL, "SLURM_PROCID": 3}, (3, 11)),
        (["cat"], {**SHELL, "SLURM_STEP_NUM_TASKS": 2}, (0, 2)),
    ],
)
def test_what_is_typed_into_a_slurm_shell_is_one_rank(launched, task, variables, expected):
    with subprocess.Popen(task, stdin=subprocess.PIPE) as process:
        while not Path(f"/proc/{process.pid}/cmdline").read_text():
            time.sleep(0.01)
        launched({**variables, "SLURM_TASK_PID": process.pid})
        assert _ranks.detect()[:2] == expected


@pytest.mark.parametrize("variables", [SHELL, {"SLURM_JOB_ID": 9, "SLURM_NTASKS": 8, "SLURM_PROCID": 0}])
def test_one_process_of_an_allocation_reads_everything(ds, launched, variables):
    launched(variables)
    assert flat(map(real, hr.Loader(ds, 7))) == list(range(40))
    assert _ranks.ranks_on_machine() == 1

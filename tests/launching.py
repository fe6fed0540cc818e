"""Starts ranks from one process that has imported the frameworks, which takes far longer than the training."""

import multiprocessing
import multiprocessing.connection
import multiprocessing.forkserver
import os
import tempfile

import pytest
import training
from support import free_port

_PRELOADED = [
    "numpy",
    "torch._dynamo",
    "torch.distributed.run",
    "lightning",
    "transformers.trainer",
    "torchdata.stateful_dataloader",
    "orbax.checkpoint",
]
_context = multiprocessing.get_context("forkserver")


@pytest.fixture(scope="module", autouse=True)
def own_fork_server():
    """For the module that imports this. A process has one such server, and other modules preload other things."""
    multiprocessing.forkserver._forkserver._stop()
    _context.set_forkserver_preload(_PRELOADED)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        patch.setenv("OMP_NUM_THREADS", "1")
        yield
    multiprocessing.forkserver._forkserver._stop()


def _run(variables, function, arguments):
    os.environ.clear()
    os.environ.update(variables)
    function(*arguments)


def _side_by_side(function, arguments, variables):
    """Starts a process for each set of variables, and ends all once one has failed. Returns their exit codes."""
    processes = [_context.Process(target=_run, args=(os.environ | own, function, arguments)) for own in variables]
    try:
        for process in processes:
            process.start()
        while not any(p.exitcode for p in processes) and (alive := [p.sentinel for p in processes if p.is_alive()]):
            multiprocessing.connection.wait(alive, timeout=1)
    finally:
        for process in processes:
            if process.is_alive():
                process.kill()
                process.join()
    return [process.exitcode for process in processes]


def launch(function, *arguments, ranks=2):
    """Sets what torchrun sets. Returns the exit code of each rank."""
    shared = {
        **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(ranks)),
        "GROUP_RANK": "0",
        "TORCHELASTIC_RUN_ID": "test",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
    }
    return _side_by_side(function, arguments, [{**shared, "RANK": str(i), "LOCAL_RANK": str(i)} for i in range(ranks)])


def require_exact_resumes(folder, example, seed=0, before_each=lambda: None):
    """An example on two ranks is killed twice, so that it resumes within an epoch and at the end of one."""
    data = training.write_digits(folder / "data")
    steps = training.unbroken(data, seed)
    for kill_at, first, end in (8, 0, 7), (8, 5, 12), (0, 10, 20):
        before_each()
        logs = folder / f"from-{first}"
        codes = launch(training.run_example, logs, kill_at, example, data, folder / "checkpoints")
        assert training.was_killed(logs) if kill_at else codes == [0, 0]
        assert training.noted(logs) == steps[first:end]


def _torchrun(output, *arguments):
    from torch.distributed.run import main

    with open(output, "ab") as file:
        for descriptor in 1, 2:
            os.dup2(file.fileno(), descriptor)
    main(list(map(str, arguments)))


def torchrun(ranks, *command):
    """The real one, which here forks its ranks. Returns its exit code, and all that was printed."""
    options = [f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    with tempfile.NamedTemporaryFile("r") as output:
        (code,) = _side_by_side(_torchrun, [output.name, *options, "--start-method=fork", "--run-path", *command], [{}])
        return code, output.read()

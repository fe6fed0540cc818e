"""Runs one measurement in a fresh process with empty caches, and leaves nothing of it behind."""

import gc
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn, TextIO

import psutil

from bench import paths
from bench.footprint import Peaks

_POLL_SECONDS = 0.1
_POLLS_A_SAMPLE = 20
_MEMORY_PERCENT_LIMIT = 85
_RESULT = "result.json"


class RunFailed(Exception):
    pass


@contextmanager
def cold_environment(endpoint: str) -> Iterator[tuple[Path, dict[str, str]]]:
    """Yields an empty folder, and variables that point every client at the store and every cache at that folder."""
    with tempfile.TemporaryDirectory(dir=paths.HOME, prefix="run-") as folder:
        variables = {
            **os.environ,
            **dict.fromkeys(["HOME", "TMPDIR", "XDG_CACHE_HOME", "HF_HOME"], folder),
            **dict.fromkeys(["AWS_ENDPOINT_URL", "S3_ENDPOINT_URL"], endpoint),
            **dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "bench"),
            **dict.fromkeys(["AWS_REGION", "AWS_DEFAULT_REGION"], "us-east-1"),
            "AWS_EC2_METADATA_DISABLED": "true",
            # Ray reads these as it is imported. The second keeps it from asking for a route to a public address.
            **dict.fromkeys(["RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"], "0"),
            "HEADRACE_ENGINE": str(paths.PROGRAMS / "headrace"),
            "PYTHONPATH": os.pathsep.join([str(paths.REPOSITORY / "python"), str(paths.REPOSITORY)]),
        }
        yield Path(folder), variables


def run(module: str, name: str, task: dict[str, Any], timeout: float) -> dict[str, Any]:
    """Starts a module that calls `task` and `finish`. Returns its result, with its peaks of memory and disk."""
    with cold_environment(task["endpoint"]) as (folder, variables), _log(name) as log:
        command = [sys.executable, "-m", module, str(folder / _RESULT)]
        with subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=log, stderr=log) as child:
            assert child.stdin
            child.stdin.write(json.dumps(task).encode() + b"\n")
            child.stdin.flush()
            return _result(Peaks(psutil.Process(child.pid), folder), child.poll, Path(log.name), timeout)


def fork(function: Callable[[], None], name: str, endpoint: str, timeout: float) -> dict[str, Any]:
    """As `run`, for a function that calls `finish`. It starts with the imports that this process has already made."""

    def enter() -> None:
        os.close(ours)
        os.environ.update(variables)
        tempfile.tempdir = None
        sys.argv[1:], sys.stdin = [str(folder / _RESULT)], os.fdopen(theirs)
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
        function()

    with cold_environment(endpoint) as (folder, variables), _log(name) as log:
        theirs, ours = os.pipe()
        child = multiprocessing.get_context("fork").Process(target=enter)
        gc.freeze()  # or the child's first collection would copy every inherited page
        child.start()
        try:
            peaks = Peaks(psutil.Process(child.pid), folder, forked=True)
            return _result(peaks, lambda: child.exitcode, Path(log.name), timeout)
        finally:
            os.close(theirs)
            os.close(ours)


def _log(name: str) -> TextIO:
    paths.LOGS.mkdir(exist_ok=True)
    return open(paths.LOGS / f"{name}.log", "w")


def _result(peaks: Peaks, exit_status: Callable[[], int | None], log: Path, timeout: float) -> dict[str, Any]:
    try:
        _watch(peaks, exit_status, timeout)
    except RunFailed as failure:
        last_words = "".join(log.read_text().strip().splitlines()[-1:])[:200]
        raise RunFailed(f"{failure}: {last_words} (see {log.relative_to(paths.REPOSITORY)})") from None
    finally:
        kill_tree(peaks.process)
    result = json.loads((peaks.folder / _RESULT).read_text())
    return {**result, "peak_memory": peaks.memory, "peak_disk": peaks.disk, "engine_memory": peaks.children_resident}


def _watch(peaks: Peaks, exit_status: Callable[[], int | None], timeout: float) -> None:
    # Time is counted in polls, so a runner that is suspended does not give up when it wakes.
    for poll in range(1, round(timeout / _POLL_SECONDS)):
        time.sleep(_POLL_SECONDS)
        if (peaks.folder / _RESULT).exists():
            return peaks.sample()
        if exit_status() is not None:
            raise RunFailed(f"exit status {exit_status()}")
        if psutil.virtual_memory().percent > _MEMORY_PERCENT_LIMIT:
            raise RunFailed("the machine was running out of memory")
        if poll % _POLLS_A_SAMPLE == 0:
            peaks.sample()
    raise RunFailed(f"no result in {timeout:.0f} s")


def kill_tree(root: psutil.Process) -> None:
    """Ends a process and its descendants much sooner than most loaders' teardown, and removes their shared memory."""
    processes, segments = [root], set()
    with suppress(psutil.NoSuchProcess):
        processes += root.children(recursive=True)
    for process in processes:
        with suppress(psutil.NoSuchProcess, OSError):
            mappings = Path(f"/proc/{process.pid}/maps").read_text().split()
            segments |= {word for word in mappings if word.startswith("/dev/shm/")}
            process.kill()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.01)
    for segment in segments:
        Path(segment).unlink(missing_ok=True)


def task() -> dict[str, Any]:
    """In the measured process: returns what to do."""
    return dict(json.loads(sys.stdin.readline()))


def finish(result: dict[str, Any]) -> NoReturn:
    """In the measured process: hands over the result, and stays alive to be sampled once more."""
    unfinished = Path(sys.argv[1]).with_suffix(".unfinished")
    unfinished.write_text(json.dumps(result))
    unfinished.rename(sys.argv[1])
    sys.stdin.read()
    sys.exit("the runner has gone")

"""Runs of streamed and uncounted data. Each is started by `isolation.run`."""

import itertools
import time
from typing import Any

import headrace as hr
import psutil

from bench import isolation
from bench.footprint import peak_resident
from bench.programs import Traffic
from bench.suites import BATCH_SIZE


def many_sources(task: dict[str, Any]) -> dict[str, Any]:
    parts = [hr.open(url, index=False if "zst" in url else None) for url in task["urls"]]
    batches = iter(hr.Loader(hr.mix(parts, [1] * len(parts)), BATCH_SIZE, shuffle=True, steps=10**9, output="numpy"))
    next(batches)
    started, samples = time.perf_counter(), 0
    while (passed := time.perf_counter() - started) < task["seconds"]:
        samples += len(next(batches)["cls"])
    return {"rate": samples / passed, "peak": sum(peak_resident(child.pid) for child in psutil.Process().children())}


def resume(task: dict[str, Any]) -> dict[str, Any]:
    """Compares a stop and a resume, and the steps after it, with the same steps of a run that did not stop."""
    dataset, steps = hr.open(task["url"], index=task["index"]), task["steps"]

    def read(state: Any, count: int) -> tuple[Any, int, float]:
        loader = hr.Loader(dataset, BATCH_SIZE, shuffle=True, steps=10**9, output="numpy")
        if state:
            loader.load_state_dict(state)
        traffic, started = Traffic(task["endpoint"]), time.perf_counter()
        batches = iter(loader)
        next(batches)
        seconds = time.perf_counter() - started
        for _ in itertools.islice(batches, count - 1):
            pass
        state, sent = loader.state_dict(), traffic.so_far()["data_bytes"]
        loader.close()
        return state, sent, seconds

    state, _, _ = read(None, steps)
    _, fresh, fresh_seconds = read(None, 1)
    _, resumed, seconds = read(state, 1)
    lanes = state["position"]["cuts"][-1]["lanes"]
    return {"more": (resumed - fresh) / lanes, "lanes": lanes, "seconds": seconds, "fresh_seconds": fresh_seconds}


if __name__ == "__main__":
    given = isolation.task()
    isolation.finish({"many_sources": many_sources, "resume": resume}[given["run"]](given))

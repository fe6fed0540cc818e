"""Takes one measurement of a row."""

import json
import shutil
import subprocess
import sys
from functools import partial
from typing import Any

from bench import isolation, paths
from bench.catalog import Dataset
from bench.suites import Row

# Beyond a run's length: the slowest peer takes over half a minute to its first batch.
_SECONDS_TO_START = 90


def publish_index(dataset: Dataset, endpoint: str, again: bool) -> None:
    marker = paths.HOME / f"{dataset.name}.published"
    index = dataset.folder / "_headrace"
    if marker.exists() and index.exists() and not again:
        return
    marker.unlink(missing_ok=True)
    shutil.rmtree(index, ignore_errors=True)
    print(f"indexing {dataset.name}", file=sys.stderr)
    with isolation.cold_environment(endpoint) as (_, variables):
        command = [variables["HEADRACE_ENGINE"], "index", dataset.url, "--publish"]
        subprocess.run(command, env=variables, stdout=sys.stderr, check=True)
    marker.touch()


def once(row: Row, endpoint: str, seconds: float, seed: int, workers: int) -> dict[str, Any]:
    row.dataset.load_into_page_cache()
    if row.loader == "limit":
        return _limit(row.dataset, endpoint, seconds)
    if row.method == "bytes":
        return _bytes(row, endpoint)
    return _timed(row, endpoint, seconds, seed, workers)


def _timed(row: Row, endpoint: str, seconds: float, seed: int, workers: int) -> dict[str, Any]:
    # These bring PyTorch, which the runner imports once for all runs, and other benchmarks do not want.
    from bench import loaders, timed_run

    fork = partial(isolation.fork, name=row.name, endpoint=endpoint, timeout=seconds + _SECONDS_TO_START)
    if row.loader == "alone":
        return {"samples_per_second": fork(partial(timed_run.alone, row, seconds))["samples_per_second"]}
    result = fork(partial(timed_run.measure, loaders.Source(row, endpoint, seed, workers), seconds))
    rate, result["rate_from_open"] = result["delivery_rate"], result["samples"] / result["seconds"]
    if row.method == "epoch":
        _check_whole(row, result["samples"])
        rate = result["rate_from_open"]
    elif not row.local:
        # A loader cannot keep up more than it fetches. It would otherwise be timed on its read-ahead or its local copy.
        rate = min(rate, result["fetched_a_second"] / row.dataset.size() * row.dataset.samples / row.length)
    result["peak_memory"] -= result.pop("idle_memory")
    return {**result, "samples_per_second": rate, **({"workers": workers} if row.has_workers else {})}


def _check_whole(row: Row, samples: int) -> None:
    # A rank that the last step leaves with nothing gets one repeat.
    if not 0 <= samples - row.dataset.samples < row.stages[-1][0]:
        raise isolation.RunFailed(f"the epoch held {samples:,} samples of {row.dataset.samples:,}")


def _bytes(row: Row, endpoint: str) -> dict[str, Any]:
    from bench import bytes_run

    result = isolation.fork(partial(bytes_run.measure, row, endpoint), row.name, endpoint, timeout=900)
    _check_whole(row, result["samples"])
    return {
        **result,
        "object_bytes": row.dataset.size(),
        "read_ratio": (result["data_bytes"] + result["index_bytes"]) / row.dataset.size(),
        "requests": result["data_requests"] + result["index_requests"],
    }


def _limit(dataset: Dataset, endpoint: str, seconds: float) -> dict[str, Any]:
    objects = "".join(f"{dataset.shard_url(endpoint, shard)} {shard.stat().st_size}\n" for shard in dataset.shards())
    command = [str(paths.PROGRAMS / "limit"), f"-duration={seconds}s"]
    read = json.loads(subprocess.run(command, input=objects, stdout=subprocess.PIPE, text=True, check=True).stdout)
    return {"samples_per_second": read["bytes"] / read["seconds"] * dataset.samples / dataset.size()}

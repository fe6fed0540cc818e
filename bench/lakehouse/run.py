"""One measurement, in a process of its own. It is started by `isolation.run`."""

import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from pyiceberg.catalog import load_catalog

from bench import isolation
from bench.workloads import LABEL, TEXT

BATCH_SIZE = 256
Task = dict[str, Any]
Batch = dict[str, Any]
# Is timed from its call on. Imports and a cluster's start come before.
Opener = Callable[[], Iterable[Batch]]


def _headrace(task: Task) -> Opener:
    import headrace as hr

    iceberg = task["layout"] == "iceberg"
    return lambda: hr.Loader(hr.open(_iceberg_table(task) if iceberg else task["url"]), BATCH_SIZE, shuffle=True)


def _batches(tables: Iterable[Any]) -> Iterator[Batch]:
    for table in tables:
        texts, labels = table[TEXT.field].to_numpy(zero_copy_only=False), torch.tensor(np.asarray(table[LABEL]))
        for at in range(0, len(table), BATCH_SIZE):
            yield {TEXT.field: texts[at : at + BATCH_SIZE], LABEL: labels[at : at + BATCH_SIZE]}


def _catalog(task: Task) -> dict[str, str]:
    return {"type": "sql", "uri": task["catalog"], "s3.endpoint": task["endpoint"], "s3.region": "us-east-1"}


def _iceberg_table(task: Task) -> Any:
    return load_catalog("bench", **_catalog(task)).load_table("bench.text")


def _daft(task: Task) -> Opener:
    os.environ |= {"DO_NOT_TRACK": "true", "DAFT_ANALYTICS_ENABLED": "0", "DAFT_PROGRESS_BAR": "0"}
    import daft

    buffer, random = task["settings"].pop("buffer"), np.random.default_rng(0)
    daft.set_execution_config(**task["settings"])
    login = {"key_id": "bench", "access_key": "bench", "region_name": "us-east-1"}
    io = daft.io.IOConfig(
        s3=daft.io.S3Config(endpoint_url=task["endpoint"], use_ssl=False, max_connections=64, **login)
    )

    def read() -> Iterable[Batch]:
        if task["layout"] == "iceberg":
            frame = daft.read_iceberg(_iceberg_table(task), io_config=io)
        else:
            frame = daft.read_deltalake(task["url"], io_config=io)
        # Its own shuffle holds the whole table.
        tables = (frame.into_batches(buffer) if buffer else frame).to_arrow_iter(results_buffer_size=4)
        return _batches(table.take(random.permutation(len(table))) if buffer else table for table in tables)

    return read


def _ray(task: Task) -> Opener:
    # Without this file, Ray asks three clouds' metadata services where it runs.
    (Path.home() / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "AWS_ALLOW_HTTP": "true"}
    import ray

    settings = task["settings"]
    # A short path, as it holds sockets.
    local = {
        "include_dashboard": False,
        "_node_ip_address": "127.0.0.1",
        "_temp_dir": tempfile.mkdtemp(dir=task["sockets"]),
    }
    ray.init(num_cpus=settings["tasks"], object_store_memory=1 << 30, **local)
    ray.data.DataContext.get_current().enable_progress_bars = False
    ray.data.range(4 * settings["tasks"]).materialize()  # which starts the workers

    def read() -> Iterable[Batch]:
        if task["layout"] == "iceberg":
            catalog = {"name": "bench", **_catalog(task)}
            ds = ray.data.read_iceberg(table_identifier="bench.text", catalog_kwargs=catalog, override_num_blocks=100)
        else:
            ds = ray.data.read_delta(task["url"], **({"shuffle": "files"} if settings["buffer"] else {}))
        # Its batches cost much each, so large ones are cut afterwards.
        large = {"batch_size": 64 * BATCH_SIZE, "batch_format": "pyarrow", "prefetch_batches": 4}
        return _batches(ds.iter_batches(local_shuffle_buffer_size=settings["buffer"] or None, **large))

    return read


def _cpu_seconds() -> float:
    return float(sum(sum(each.cpu_times()[:4]) for each in (psutil.Process(), *psutil.Process().children(True))))


def measure(task: Task) -> dict[str, Any]:
    open_data = {"headrace": _headrace, "daft": _daft, "ray": _ray}[task["loader"]](task)
    cpu, clock = _cpu_seconds(), time.perf_counter
    began, first, rows, labels = clock(), 0.0, 0, []
    for number, batch in enumerate(open_data()):
        first, rows = first or clock() - began, rows + len(batch[TEXT.field])
        if number % 64 == 0:
            assert isinstance(batch[TEXT.field][0], str)
            labels.append(batch[LABEL].clone())
            if clock() - began > first + task["seconds"]:
                break
    seconds = clock() - began
    classes = float(np.mean([len(each.unique()) for each in labels]))
    return {"rows": rows, "seconds": seconds, "first": first, "classes": classes, "cpu": _cpu_seconds() - cpu}


if __name__ == "__main__":
    isolation.finish(measure(isolation.task()))

"""Ray: any dataset as Ray Data, and `index` and `pack` spread over tasks."""

import contextlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.data.block import BlockMetadata

from .._arguments import Size, count, worker_count
from .._arrow_stream import rows_in_batch
from .._dataset import Dataset
from .._engine import ArgumentError, Error, logger
from .._index import Indexed, IndexJob
from .._loader import Loader
from .._mapping.rows import PAD
from .._pack import Packed, finish_pack, plan_pack, write_shards
from .._pack.job import Job, is_written, written
from .._source import Location
from ._ray_blocks import block_schema, to_block

__all__ = ["HeadraceDatasource", "index", "pack", "read"]

# Each task opens the dataset, so Ray's default of 200 blocks would spend a small read on opening.
_TASK_BYTES = 256 << 20
_TASKS_FOR_A_CPU = 2
# The engine writes this many shards at once.
_SHARDS_IN_A_TASK = 4
# A task may run twice, so retries are safe. They cover lost workers and nodes: the engine retries the store itself.
_REMOTE_ARGS = {"max_retries": 8, "scheduling_strategy": "SPREAD"}


def read(
    dataset: Dataset, *, with_ids: bool = False, seed: int = 0, memory: Size | None = None, **ray_options: Any
) -> ray.data.Dataset:
    """Returns any view as Ray Data. Each task reads one slice, in stored order.

    Args:
        dataset: What `headrace.open` returned, or a view of it.
        with_ids: Adds `__id__`, and `__key__` and `__source__` where they exist.
        seed: With the number of tasks, this fixes the random numbers of `decode` and `map`.
        memory: Each task's cap, as for a `Loader`.
        ray_options: Go to `ray.data.read_datasource`. `override_num_blocks` is the number of tasks.
    """
    source = HeadraceDatasource(dataset, with_ids=with_ids, seed=seed, memory=memory)
    wanted = max(_TASKS_FOR_A_CPU * _cpus(), (source.estimate_inmemory_data_size() or 0) // _TASK_BYTES)
    return ray.data.read_datasource(source, **{"override_num_blocks": wanted, **ray_options})


class HeadraceDatasource(ray.data.Datasource):  # type: ignore[misc, unused-ignore]
    """For `ray.data.read_datasource`, with the arguments of `read`."""

    def __init__(self, dataset: Dataset, *, with_ids: bool = False, seed: int = 0, memory: Size | None = None) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        if not isinstance(dataset, Dataset):
            raise ArgumentError(f"read takes what headrace.open returned, or a view, not {type(dataset).__name__}")
        if dataset.format == "mix":
            raise ArgumentError("a mix is made of a Loader's steps: read each of its datasets, and `union` them")
        self._options: dict[str, Any] = {"with_ids": with_ids, "seed": seed, "memory": memory}
        Loader(dataset, 1, output="arrow", world_size=1, **self._options)  # a bad argument fails here, not in a task
        stored = dataset._chain.schema
        self._samples: int = dataset._chain.info["samples"]
        self._is_exact = self._samples >= 0 and not any(dataset._chain.skips_errors())
        self._can_split = self._samples > 0
        self._schema = None if dataset._chain.transforms or with_ids else block_schema(stored)
        self._bytes = _estimate(dataset, stored)
        if self._samples < 0:
            logger.warning("headrace: %s has no index, so one task reads it: run `index` first", dataset._chain.label)
        self._shared = _share(dataset)

    def estimate_inmemory_data_size(self) -> int | None:
        return self._bytes

    def get_read_tasks(self, parallelism: int, per_task_row_limit: int | None = None, *_: Any, **__: Any) -> list[Any]:
        tasks = max(1, min(parallelism, self._samples)) if self._can_split else 1
        edges = [self._samples * number // tasks for number in range(tasks + 1)]
        return [self._task(range(*ends), per_task_row_limit) for ends in pairwise(edges)]

    def _task(self, positions: range, limit: int | None) -> Any:
        size = None if self._bytes is None else self._bytes * len(positions) // max(1, self._samples)
        if limit and self._is_exact and self._can_split:
            positions = positions[:limit]
        rows = len(positions) if self._is_exact else None
        metadata = BlockMetadata(num_rows=rows, size_bytes=size, input_files=None, exec_stats=None)
        shared, options, chosen = self._shared, self._options, positions if self._can_split else None

        def read_slice() -> Iterator[pa.Table]:
            return _blocks(ray.get(shared), chosen, options)

        return ray.data.ReadTask(read_slice, metadata, schema=self._schema, per_task_row_limit=limit)


def _estimate(dataset: Dataset, schema: pa.Schema) -> int | None:
    """Stored bytes, and those of decoded tensors."""
    samples, stored = dataset._chain.info["samples"], dataset._chain.info.get("bytes")
    if samples < 0 or stored is None:
        return None
    tensors = [kind for kind in schema.types if pa.types.is_fixed_size_list(kind)]
    width = sum(
        kind.list_size * kind.value_type.bit_width for kind in tensors if pa.types.is_primitive(kind.value_type)
    )
    return int(stored + samples * width // 8)


def _blocks(dataset: Dataset, positions: range | None, options: dict[str, Any]) -> Iterator[pa.Table]:
    schema = dataset.schema
    # With one seed, every slice would draw the same random numbers.
    seed = (options["seed"] + ((positions.start if positions else 0) << 20)) % 2**63
    view = dataset if positions is None else dataset.select(positions)
    size = rows_in_batch(dataset._chain, schema)
    loader = Loader(view, size, output="arrow", world_size=1, **{**options, "seed": seed})
    with contextlib.closing(loader):
        for batch in loader:
            table = pa.table(batch)
            if PAD in table.schema.names and PAD not in schema.names:
                table = table.filter([not repeat for repeat in table[PAD].to_pylist()]).drop_columns(PAD)
            if table.num_rows:
                yield to_block(table, schema, dataset._chain.allow_pickle)


def index(
    source: Location | Iterable[Location],
    output: Location | None = None,
    *,
    metadata: bool = False,
    tasks: int | None = None,
    ray_remote_args: Mapping[str, Any] | None = None,
    **options: Any,
) -> Indexed:
    """Writes the same index as `headrace index --publish`, or as `--output`, with the shards scanned by tasks.

    Args:
        source: As for `headrace.open`.
        output: The index's folder. By default it goes beside the data.
        metadata: Adds the metadata table, which this process builds.
        tasks: How many share the shards. By default, two for each CPU of the cluster.
        ray_remote_args: Options of each task, such as `num_cpus` or `resources`.
        options: `format`, `name`, `split`, `on_error`, `storage_options` and `format_options`, as for `headrace.open`.
    """
    job = IndexJob(source, output, metadata, options)
    parts = min(_TASKS_FOR_A_CPU * _cpus() if tasks is None else count("tasks", tasks), job.count_shards())
    _run(_scan, [(job, part, parts) for part in range(parts)], ray_remote_args)
    return job.finish()


def _scan(job: IndexJob, part: int, parts: int) -> None:
    job.scan(part, parts)


def pack(
    dataset: Dataset,
    destination: Location,
    *,
    num_workers: int = 0,
    tasks: int | None = None,
    ray_remote_args: Mapping[str, Any] | None = None,
    **options: Any,
) -> Packed:
    """Writes the same bytes as `headrace.pack`, with the shards written by tasks.

    Args:
        dataset: What `headrace.open` returned, or a view of it.
        destination: A URL in a store that can be written, or a folder that all nodes share.
        num_workers: Processes in each task that run the dataset's `map` functions.
        tasks: How many share the shards. By default each writes up to four.
        ray_remote_args: Options of each task, such as `num_cpus` or `resources`.
        options: The other arguments of `headrace.pack`.
    """
    num_workers = worker_count(num_workers)
    tasks = None if tasks is None else count("tasks", tasks)
    job = plan_pack(dataset, destination, **options)
    if not is_written(job):
        groups: list[Any] = [None]
        if (todo := job["todo"]) is None:
            logger.warning("headrace: %s has no index, so one task packs it: run `index` first", dataset._chain.label)
        else:
            parts = min(len(todo), tasks or max(_TASKS_FOR_A_CPU * _cpus(), math.ceil(len(todo) / _SHARDS_IN_A_TASK)))
            groups = [todo[len(todo) * part // parts : len(todo) * (part + 1) // parts] for part in range(parts)]
        shared = _share(dataset), ray.put(job)
        _run(_write, [(*shared, group, num_workers) for group in groups], ray_remote_args)
    return finish_pack(job)


def _write(dataset: Dataset, job: Job, shards: list[int] | None, num_workers: int) -> None:
    folder = written(job)["options"]["destination"].removeprefix("file://")
    if "://" not in folder and not os.path.isdir(folder):
        raise Error(
            f"{folder} is not on every node of the cluster: pack into a bucket, or a folder that they all share"
        )
    write_shards(dataset, job, shards, num_workers)


def _cpus() -> int:
    if not ray.is_initialized():
        ray.init()
    return max(1, int(ray.cluster_resources().get("CPU", 1)))


def _share(dataset: Dataset) -> Any:
    """One copy serves all tasks, as a view's arrays can be large."""
    shared, label = ray.put(dataset), dataset._chain.label
    if sum(node["Alive"] for node in ray.nodes()) > 1 and dataset._chain.call("scans_on_open"):
        logger.warning("headrace: %s has no published index, so every node scans all of it: run `index` first", label)
    return shared


def _run(function: Callable[..., None], calls: list[tuple[Any, ...]], remote_args: Mapping[str, Any] | None) -> None:
    task = ray.remote(function).options(**{**_REMOTE_ARGS, **(remote_args or {})})
    pending = [task.remote(*arguments) for arguments in calls]
    try:
        while pending:
            # Waiting for all at once would leave a failure unseen until the others have run.
            done, pending = ray.wait(pending, num_returns=len(pending), timeout=1)
            ray.get(done)
    except Error:
        raise
    except ray.exceptions.RayError as cause:
        raise Error(f"a Ray task failed ({cause}): the same call goes on from the shards that are done") from cause
    finally:
        for reference in pending:
            ray.cancel(reference)

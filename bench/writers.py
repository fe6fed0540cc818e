"""Writes a workload in each format, with that format's own writer.

Parquet is written first, from the generated samples, and the other formats copy it.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench import paths
from bench.workloads import IMAGES, LABEL, TOKENS, WORKLOADS, Workload


def originals(workload: Workload, format_name: str) -> Path:
    """Returns the folder of the workload's files in a format, and writes them if they are missing."""
    folder = paths.ORIGINALS / f"{workload.name}-{format_name}"
    if not folder.exists():
        if format_name != "parquet" and workload != TOKENS:
            originals(workload, "parquet")
        unfinished = folder.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        _WRITERS[format_name](workload, unfinished)
        unfinished.rename(folder)
    return folder


def _samples(workload: Workload, shard: int) -> Iterator[dict[str, Any]]:
    yield from pq.read_table(originals(workload, "parquet") / f"{shard:03}.parquet").to_pylist()


def _parquet_shard(workload: Workload, folder: Path, shard: int) -> None:
    pq.write_table(pa.table(workload.shard(shard)), folder / f"{shard:03}.parquet")


def _jsonl_shard(workload: Workload, folder: Path, shard: int) -> None:
    with open(folder / f"{shard:03}.jsonl", "w") as file:
        file.writelines(json.dumps(sample) + "\n" for sample in _samples(workload, shard))


def _zstd_shard(workload: Workload, folder: Path, shard: int) -> None:
    with pa.output_stream(folder / f"{shard:03}.jsonl.zst", compression="zstd") as file:
        file.write("".join(json.dumps(sample) + "\n" for sample in _samples(workload, shard)).encode())


def _tar_shard(workload: Workload, folder: Path, shard: int) -> None:
    from webdataset import TarWriter

    with TarWriter(str(folder / f"{shard:03}.tar")) as writer:
        for position, sample in enumerate(_samples(workload, shard), shard * workload.shard_samples):
            writer.write({"__key__": f"{position:07}", **sample})


def _documents(shard: int) -> Iterator[np.ndarray]:
    yield from TOKENS.make(np.random.default_rng(shard), TOKENS.shard_samples).reshape(-1, 8192)


def _bin_shard(_: Workload, folder: Path, shard: int) -> None:
    with open(folder / f"{shard:03}.bin", "wb") as file:
        file.writelines(_documents(shard))


def _linked_tars(workload: Workload, folder: Path) -> list[Path]:
    for tar in originals(workload, "tar").iterdir():
        (folder / tar.name).hardlink_to(tar)
    return sorted(folder.iterdir())


def _dali(workload: Workload, folder: Path) -> None:
    for tar in _linked_tars(workload, folder):
        subprocess.run([sys.executable, "-m", "wds2idx", tar, f"{tar}.idx"], check=True)


def _energon(workload: Workload, folder: Path) -> None:
    from megatron.energon import BaseWebdatasetFactory

    names = [tar.name for tar in _linked_tars(workload, folder)]
    BaseWebdatasetFactory.prepare_dataset(folder, names, tar_index_only=True, workers=2)


def _in_parallel(write_shard: Callable[[Workload, Path, int], None], workload: Workload, folder: Path) -> None:
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(write_shard, workload, folder), range(workload.shards)))


def _mds(workload: Workload, folder: Path) -> None:
    from streaming import MDSWriter

    columns = {workload.field: "bytes" if workload == IMAGES else "str", LABEL: "int"}
    with MDSWriter(out=str(folder), columns=columns) as writer:
        for shard in range(workload.shards):
            for sample in _samples(workload, shard):
                writer.write(sample)


def _litdata(workload: Workload, folder: Path) -> None:
    from litdata import TokensLoader, optimize

    with tempfile.TemporaryDirectory(dir=paths.HOME) as staging:
        os.environ["DATA_OPTIMIZER_CACHE_FOLDER"] = f"{staging}/chunks"
        os.environ["DATA_OPTIMIZER_DATA_CACHE_FOLDER"] = f"{staging}/data"
        # One worker keeps the samples in order. The chunk size has no default; this is its README's.
        write = partial(optimize, inputs=list(range(workload.shards)), output_dir=str(folder), num_workers=1)
        if workload == TOKENS:
            write(_documents, chunk_size=workload.shard_samples, item_loader=TokensLoader())
        else:
            write(partial(_samples, workload), chunk_bytes="64MB")


_WRITERS: dict[str, Callable[[Workload, Path], None]] = {
    "parquet": partial(_in_parallel, _parquet_shard),
    "zstd": partial(_in_parallel, _zstd_shard),
    "jsonl": partial(_in_parallel, _jsonl_shard),
    "tar": partial(_in_parallel, _tar_shard),
    "bin": partial(_in_parallel, _bin_shard),
    "dali": _dali,
    "energon": _energon,
    "mds": _mds,
    "litdata": _litdata,
}


if __name__ == "__main__":
    originals(WORKLOADS[sys.argv[1]], sys.argv[2])

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray.data
import torch
from pyarrow.fs import S3FileSystem

from bench.loaders import SHUFFLE_BUFFER, Batch, Source
from bench.suites import BATCH_SIZE
from bench.workloads import LABEL


def start(source: Source) -> None:
    # Without this file, Ray asks three clouds' metadata services where it runs.
    (Path.home() / "ray_bootstrap_config.yaml").write_text("{}")
    # Its sockets need a short path.
    os.chdir(Path.home())
    local = {"include_dashboard": False, "_node_ip_address": "127.0.0.1", "_temp_dir": f"/proc/{os.getpid()}/cwd"}
    ray.init(num_cpus=source.workers, object_store_memory=2 << 30, **local)
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    # The older reader starts sooner, and fuses with a map.
    context.use_datasource_v2 = False


def batches(source: Source) -> Iterator[Batch]:
    def decode(columns: dict[str, Any]) -> dict[str, Any]:
        images, labels = source.collate_columns(columns["jpg"], columns[LABEL])
        return {"jpg": images.numpy(), LABEL: labels.numpy()}

    store = None if source.row.local else S3FileSystem(endpoint_override=source.endpoint, region="us-east-1")
    dataset = ray.data.read_parquet(source.url, filesystem=store, shuffle=ray.data.FileShuffleConfig(source.seed))
    if source.row.job != "stored":
        # Blocks of one batch leave the tasks evenly. A shuffle buffer would hold decoded images, and cost much.
        dataset.context.target_max_block_size = 32 << 20
        decoded = dataset.map_batches(decode, batch_size=None)  # which lets it fuse with the read
        for batch in decoded.iter_batches(batch_size=BATCH_SIZE, prefetch_batches=2):
            yield torch.from_numpy(batch["jpg"]), torch.from_numpy(batch[LABEL])
        return
    # Each of its batches costs much, so those of text are large, and cut afterwards.
    rows = BATCH_SIZE * (64 if source.field == "txt" else 1)
    for batch in dataset.iter_batches(
        batch_size=rows, prefetch_batches=4, local_shuffle_buffer_size=max(rows, SHUFFLE_BUFFER)
    ):
        values, labels = batch[source.field].tolist(), torch.from_numpy(batch[LABEL])
        for at in range(0, len(values), BATCH_SIZE):
            yield values[at : at + BATCH_SIZE], labels[at : at + BATCH_SIZE]

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from megatron.energon import Cooker, TaskEncoder, WorkerConfig, get_loader, get_train_dataset, stateless
from megatron.energon.epathlib import EPath

from bench import paths
from bench.loaders import SHUFFLE_BUFFER, Batch, Source
from bench.suites import BATCH_SIZE


def start(source: Source) -> None:
    options = {"base_path": paths.BUCKET, "endpoint_url": source.endpoint}
    config = {"profiles": {paths.BUCKET: {"storage_provider": {"type": "s3", "options": options}}}}
    os.environ["MSC_CONFIG"] = str(Path.home() / "msc.json")
    Path(os.environ["MSC_CONFIG"]).write_text(json.dumps(config))


def batches(source: Source) -> Iterable[Any]:
    class Encoder(TaskEncoder):  # type: ignore[misc]
        decoder = None
        cookers = (Cooker(stateless(lambda sample: sample)),)

        def batch(self, samples: list[dict[str, Any]]) -> Batch:
            return source.collate(samples)

    url = source.url.replace("s3:", "msc:")
    dataset = get_train_dataset(
        url,
        worker_config=WorkerConfig(rank=0, world_size=1, num_workers=source.workers, seed_offset=source.seed),
        batch_size=BATCH_SIZE,
        shuffle_buffer_size=SHUFFLE_BUFFER,
        max_samples_per_sequence=None,
        task_encoder=Encoder(),
    )
    if not source.row.local:
        # Workers that inherit the parent's S3 connection get each other's answers.
        EPath(url).fs._storage_provider._s3_client.close()
    loader: Iterable[Any] = get_loader(dataset)
    return loader

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from nvidia.dali import fn, pipeline_def, types
from nvidia.dali.auto_aug.rand_augment import rand_augment
from torch.utils.dlpack import from_dlpack

from bench import transforms
from bench.loaders import Batch, Source, spdl
from bench.suites import BATCH_SIZE
from bench.workloads import LABEL

_SIZE = (transforms.SIDE, transforms.SIDE)


def _as_arrays(jpegs: list[bytes], labels: list[int]) -> list[list[np.ndarray]]:
    return [[np.frombuffer(each, np.uint8) for each in column] for column in (jpegs, [b"%d" % n for n in labels])]


def _read(source: Source) -> Any:
    if source.row.local:
        paths = source.shards()
        indexes = [f"{path}.idx" for path in paths]
        return fn.readers.webdataset(paths=paths, index_paths=indexes, ext=["jpg", LABEL], random_shuffle=True)
    # From S3 its reader waits for a request a tar member, one after another. SPDL's threads feed it far faster.
    return fn.external_source(spdl.pipeline(source, _as_arrays), num_outputs=2, dtype=types.UINT8)


def _decode(jpegs: Any) -> Any:
    # This decodes only the part that is kept.
    images = fn.decoders.image_random_crop(jpegs, random_area=[0.08, 1.0], random_aspect_ratio=[3 / 4, 4 / 3])
    return fn.flip(fn.resize(images, size=_SIZE), horizontal=fn.random.coin_flip())


def _augment(images: Any) -> Any:
    images = rand_augment(images, *transforms.RAND_AUGMENT, shape=_SIZE, fill_value=0, interp_type=types.INTERP_NN)
    *factors, hue = transforms.JITTER
    brightness, contrast, saturation = (fn.random.uniform(range=[1 - by, 1 + by]) for by in factors)
    degrees = fn.random.uniform(range=[-360 * hue, 360 * hue])
    return fn.color_twist(images, brightness=brightness, contrast=contrast, saturation=saturation, hue=degrees)


def _as_bytes(column: Any) -> list[bytes]:
    return [column.at(position).tobytes() for position in range(len(column))]


def batches(source: Source) -> Iterator[Batch]:
    job = source.row.job

    def graph() -> Any:
        values, labels = _read(source)
        if job != "stored":
            values = _decode(values)
        if job == "recipe":
            values = _augment(values)
        return values, labels

    settings = {"batch_size": BATCH_SIZE, "num_threads": source.workers, "device_id": None, "seed": source.seed}
    pipeline = pipeline_def(graph, enable_conditionals=job == "recipe", exec_dynamic=True, **settings)()
    while True:
        values, labels = pipeline.run()
        # Its images are handed over without a copy, channels last.
        values = _as_bytes(values) if job == "stored" else from_dlpack(values.as_tensor()).permute(0, 3, 1, 2)
        yield values, torch.tensor([int(label) for label in _as_bytes(labels)])

from collections.abc import Iterator
from typing import Any

import headrace as hr

from bench import transforms
from bench.loaders import Batch, Source
from bench.suites import BATCH_SIZE
from bench.workloads import LABEL


def _dataset(source: Source) -> hr.Dataset:
    row = source.row
    if row.job == "tokens":
        return hr.open(source.url, format="tokens", format_options={"dtype": "uint16"}).windows(row.length)
    dataset = hr.open(source.url, columns=[source.field, LABEL], **row.open_options)
    if row.job == "stored":
        return dataset
    if row.job == "map":
        return dataset.map(lambda sample: {"jpg": transforms.decode(sample["jpg"]), LABEL: sample[LABEL]})
    recipe: dict[str, Any] = {}
    if row.job == "recipe":
        recipe = {
            "rand_augment": transforms.RAND_AUGMENT,
            "color_jitter": transforms.JITTER,
            "mean": transforms.MEAN,
            "std": transforms.STD,
            "mixup": hr.MixUp(LABEL, transforms.CLASSES, alpha=transforms.MIXUP_ALPHA),
        }
    return dataset.decode(jpg=hr.Image(transforms.SIDE, crop="random_resized", flip=True, **recipe))


def batches(source: Source) -> Iterator[Batch]:
    row = source.row
    first, second = ("input_ids", "labels") if row.job == "tokens" else (source.field, LABEL)
    loader = hr.Loader(
        _dataset(source), BATCH_SIZE, shuffle=True, seed=source.seed, num_workers=source.workers, memory=row.memory
    )
    # It keeps no data between epochs, so it may go on into the next.
    while True:
        for batch in loader:
            yield batch[first], batch[second]
        if row.method == "epoch":
            return

"""Trains on the batches that the loader delivers from data sorted by class, and prints a Markdown table."""

import argparse
import os
import tempfile
from pathlib import Path

import headrace as hr
import numpy as np
from numpy.typing import NDArray

from bench.mixing.data import LAYOUTS, Layout
from bench.mixing.model import BATCH, accuracy, labels_of

_MODELS = 3


def _epoch(layout: Layout, shards: list[Path], ranks: int, seed: int) -> NDArray[np.int64]:
    """Returns the stored positions of the samples of each global batch. The ranks run one after another."""
    firsts = {shard.name: number * layout.rows for number, shard in enumerate(shards)}
    dataset = hr.open(str(shards[0].parent), index=layout.index, columns=["cls"])
    steps = len(shards) * layout.rows // BATCH
    parts = []
    for rank in range(ranks):
        loader = hr.Loader(
            dataset, BATCH // ranks, shuffle=True, seed=seed, steps=steps, rank=rank, world_size=ranks, with_ids=True
        )
        parts.append(
            [
                np.asarray(batch["cls"]) + [firsts[source.rpartition("/")[2]] for source in batch["__source__"]]
                for batch in loader
            ]
        )
        loader.close()
    return np.concatenate(parts, axis=1)


def _measure(layout: Layout, shards: list[Path], ranks: int, seeds: int) -> str:
    samples = len(shards) * layout.rows
    lost, classes, repeats = [], [], []
    for seed in range(seeds):
        batches = _epoch(layout, shards, ranks, seed)
        for model in range(seed * _MODELS, (seed + 1) * _MODELS):
            uniform = np.random.default_rng(model).permutation(samples)[: batches.size].reshape(batches.shape)
            lost.append(accuracy(uniform, samples, model) - accuracy(batches, samples, model))
        classes += [len(set(labels)) for labels in labels_of(batches, samples).tolist()]
        repeats.append(1 - len(np.unique(batches)) / batches.size)
    error = np.std(lost, ddof=1) / np.sqrt(len(lost))
    return f"{np.mean(lost):.2f} ± {error:.2f} | {np.mean(classes):.1f} | {np.mean(repeats):.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layouts", nargs="*", default=list(LAYOUTS), help=f"any of {', '.join(LAYOUTS)}")
    parser.add_argument("--gib", type=int, default=16, help="the dataset's size, decompressed")
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--seeds", type=int, default=1, help="epochs to read for each row")
    options = parser.parse_args()

    print("| Layout | Shards | Ranks | Points lost | Classes a batch | Repeated |\n|---|--:|--:|--:|--:|--:|")
    for layout in [LAYOUTS[name] for name in options.layouts]:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as indexes:
            os.environ["XDG_CACHE_HOME"] = indexes
            shards = layout.create(Path(folder), options.gib << 30)
            for ranks in options.ranks:
                print(
                    f"| {layout.title} | {len(shards)} | {ranks} | {_measure(layout, shards, ranks, options.seeds)} |",
                    flush=True,
                )


main()

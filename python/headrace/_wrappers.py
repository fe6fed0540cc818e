"""Refuses to run inside a framework's loader that would repeat this rank's batches, or divide them again."""

import sys
from typing import Any

from ._engine import Error


def data_loader_worker() -> Any:
    """PyTorch's description of this process, if it is a DataLoader's worker."""
    data = sys.modules.get("torch.utils.data")
    return data.get_worker_info() if data is not None else None


def refuse_repeating_workers(has_own_share: bool) -> None:
    """A loader has its own share if it was made in this process, with its rank given."""
    worker = data_loader_worker()
    if worker is not None and worker.num_workers > 1 and not has_own_share:
        raise Error(
            f"each of the DataLoader's {worker.num_workers} workers would read the same batches: iterate the Loader "
            "itself and pass num_workers= to it, or make a Loader in each worker with its own rank= and world_size="
        )


def refuse_second_division(loader: object, world_size: int, has_own_share: bool) -> None:
    """Accelerate tells which of its loaders is running, but not what that one's dataset reads.

    So a loader that was given its ranks is trusted to run beside it, unless that dataset holds it.
    """
    if world_size == 1 or (divided := _divided_by_accelerate()) is None:
        return
    if not has_own_share or any(value is loader for value in getattr(divided, "__dict__", {}).values()):
        raise Error(
            f"the Loader gives each of {world_size} ranks its share, and the DataLoader that accelerate prepared "
            "around it would divide that again and lose samples: iterate the Loader itself, or use "
            "headrace.integrations.accelerate or headrace.integrations.transformers. If that DataLoader reads other "
            "data, pass rank= and world_size= to this Loader"
        )


def _divided_by_accelerate() -> Any:
    """The iterable dataset whose batches Accelerate is now dividing among the ranks, if any."""
    if (module := sys.modules.get("accelerate.data_loader")) is None:
        return None
    worker, running = data_loader_worker(), module.GradientState().active_dataloader
    dataset = getattr(worker or running, "dataset", None)
    if isinstance(dataset, module.IterableDatasetShard):
        return dataset.dataset
    is_dispatched = isinstance(running, module.DataLoaderDispatcher) and isinstance(dataset, module.IterableDataset)
    return dataset if is_dispatched else None

"""Hugging Face Accelerate."""

from collections.abc import Iterator, Mapping
from typing import Any

from .. import _loader
from .._dataset import Dataset
from .._place import State
from ._states import gathered, own_part

__all__ = ["Loader"]

_MICRO_BATCH = "train_micro_batch_size_per_gpu"


class Loader(_loader.Loader):
    """A `headrace.Loader` that takes its device, ranks and accumulation from an Accelerator.

    `save_state` and `load_state` cover it, and `accumulate` ends a step with the last batch of a pass. It needs no
    `prepare`. All ranks must call `state_dict`, as they do in `save_state`.

    Args:
        accelerator: The Accelerator.
        dataset: What `headrace.open` returned.
        batch_size: Samples in one rank's batch.
        options: The other arguments of `headrace.Loader`.
    """

    # Read by `gather_for_metrics`, to which this means that nothing is cut off. Use `pad=True` and its mask.
    remainder = -1

    def __init__(self, accelerator: Any, dataset: Dataset, batch_size: int | None = None, **options: Any) -> None:
        deepspeed = accelerator.deepspeed_plugin
        if not options.keys() & {"rank", "world_size", "group"}:
            if (mesh := accelerator.torch_device_mesh) is not None:
                options["group"] = mesh
            else:
                # DeepSpeed's own tensor parallelism has no mesh yet. Neighbours hold parts of one model.
                config = getattr(deepspeed, "deepspeed_config", {})
                sharing = config.get("tensor_parallel", {}).get("autotp_size") or 1
                options["rank"] = accelerator.process_index // sharing
                options["world_size"] = accelerator.num_processes // sharing
        if accelerator.device_placement and accelerator.device.type != "cpu":
            options.setdefault("device", accelerator.device if options.get("output", "torch") == "torch" else None)
        options.setdefault("accumulate", accelerator.gradient_accumulation_steps)
        super().__init__(dataset, batch_size, **options)
        # `prepare` can fill this in only from a DataLoader.
        if deepspeed is not None and self.batch_size and deepspeed.is_auto(_MICRO_BATCH):
            deepspeed.deepspeed_config[_MICRO_BATCH] = self.batch_size
        self._gradient_state = accelerator.gradient_state
        accelerator.register_for_checkpointing(self)

    @property
    def end_of_dataloader(self) -> bool:
        """Whether the batch in hand is the last of its pass."""
        return self._place.following is not None

    def __iter__(self) -> Iterator[Any]:
        self._gradient_state._add_dataloader(self)
        try:
            yield from super().__iter__()
        finally:
            self._gradient_state._remove_dataloader(self)

    def state_dict(self) -> State:
        """The place of every rank, as only the main process writes a checkpoint."""
        return gathered(self, super().state_dict())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(own_part(self, state))

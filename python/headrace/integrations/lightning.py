"""PyTorch Lightning. It takes a Loader as it is; uncounted data and model parallelism need this callback too."""

import sys
from typing import TYPE_CHECKING, Any

from .._loader import Loader
from .._place import State
from .._ranks import Ranks
from ._states import gathered, own_part

# A Trainer accepts only the callbacks of its own package, which has two names.
if not TYPE_CHECKING and "pytorch_lightning" in sys.modules and "lightning.pytorch" not in sys.modules:
    from pytorch_lightning import Callback
else:
    from lightning.pytorch import Callback

__all__ = ["LoaderCheckpoint"]

_KEY = "headrace"


class LoaderCheckpoint(Callback):  # type: ignore[misc, unused-ignore]
    """Keeps every rank's place, after the last batch that was trained on, in every checkpoint.

    Lightning by itself keeps only rank 0's, restores none at the end of an epoch, and is one batch ahead of the
    training in a loader that has no length. The callback also gives the loader the strategy's data rank, so that
    ranks that hold parts of one model read the same batches.
    """

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        given = getattr(trainer.strategy, "distributed_sampler_kwargs", None)
        ranks = Ranks(given["rank"], given["num_replicas"], "Lightning's strategy") if given else None
        self._loader._share.of_trainer = ranks

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        if "loops" not in checkpoint or "optimizer_states" not in checkpoint:  # weights only
            return
        loader, state = self._loader, self._loader.state_dict()
        if not loader._has_length() and state["taken"]:
            state = loader._state_before_last_batch()
        checkpoint.setdefault(_KEY, {})[_identity(state)] = gathered(loader, state)

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        identity = _identity(self._loader.state_dict())
        if trainer.state.fn != "fit" or identity not in checkpoint.get(_KEY, {}):
            return
        state = own_part(self._loader, checkpoint[_KEY][identity])
        self._loader.load_state_dict(state)
        # Lightning may go on to load its own copy.
        copies = checkpoint["loops"]["fit_loop"]["state_dict"].get("combined_loader", [])
        copies[:] = [state if _identity(copy) == identity else copy for copy in copies]


def _identity(state: State) -> str:
    """Tells a checkpoint's loaders apart. A mix has only the identities of its parts."""
    if state.get("kind") == "mix":
        return "mix:" + "+".join(part["state"]["dataset"] for part in state["parts"])
    return str(state.get("dataset"))

"""Hugging Face's Trainer, which by itself saves no loader's state, and reads all earlier batches again to resume."""

import warnings
from collections.abc import Mapping, MutableMapping
from typing import TYPE_CHECKING, Any

import transformers

from .._dataset import Dataset
from .._engine import ArgumentError, Error
from .._loader import Loader
from .._place import State
from .._stages.batches import Budget
from ._labels import with_labels_for
from ._states import gathered, own_part

__all__ = ["LoaderMixin", "Trainer"]

if not hasattr(transformers.Trainer, "get_resumed_dataloader"):
    raise ImportError(f"Headrace's Trainer needs Transformers 5.27 or later, and this is {transformers.__version__}")

# Its place in trainer_state.json, so that no checkpoint can have the step without the loader's state.
_KEY = "headrace"
# The Loader's arguments that follow from TrainingArguments alone.
_SET_BY = {
    "accumulate": "gradient_accumulation_steps",
    "batch_sampler": "per_device_train_batch_size",
    "batch_size": "per_device_train_batch_size",
}

if TYPE_CHECKING:
    from transformers import Trainer as _Base
else:
    _Base = object


class LoaderMixin(_Base):  # type: ignore[misc]
    """Makes a subclass of Trainer stream a Headrace `train_dataset`. List it before that class.

    The batch size, accumulation, seed, workers and collator are the Trainer's own. `loader_options` adds to or
    overrides the arguments of `headrace.Loader`, as in `{"memory": "4GiB"}`. Its `batch_size` may be a Budget.
    """

    def __init__(self, *args: Any, loader_options: Mapping[str, Any] | None = None, **kwargs: Any) -> None:
        self._loader_options = dict(loader_options or {})
        is_budget = isinstance(self._loader_options.get("batch_size"), Budget)
        self._budget = self._loader_options.pop("batch_size") if is_budget else None
        for name in sorted(self._loader_options.keys() & _SET_BY.keys()):
            raise ArgumentError(
                f"loader_options cannot have {name}, as the Trainer counts steps itself: set {_SET_BY[name]} in its "
                "TrainingArguments"
            )
        super().__init__(*args, **kwargs)
        if isinstance(self.train_dataset, Loader):
            raise ArgumentError("train_dataset is what headrace.open returned: the Trainer makes the Loader from it")
        self._resumer = _Resumer()
        self.add_callback(self._resumer)

    def get_train_dataloader(self) -> Any:
        if not isinstance(self.train_dataset, Dataset):
            return super().get_train_dataloader()
        args = self.args
        strategy = args.train_sampling_strategy
        if strategy not in ("random", "sequential"):
            warnings.warn(f"{strategy} has no effect on a Headrace train_dataset, which is shuffled", stacklevel=2)
        # Ranks that hold parts of one model are neighbours, and read the same batches. Sequence parallelism is not
        # among these: see _Resumer.
        sharing = self.get_tp_size() * self.get_cp_size()
        is_counted = self.train_dataset.counted and not (self._budget or self._loader_options.get("buckets"))
        options = {
            "shuffle": strategy != "sequential",
            "seed": args.seed if args.data_seed is None else args.data_seed,
            "drop_last": args.dataloader_drop_last,
            "steps": None if is_counted else args.max_steps,
            "accumulate": args.gradient_accumulation_steps,
            "num_workers": args.dataloader_num_workers,
            "collate_fn": self._get_collator_with_removed_columns(self.data_collator, description="Training"),
            "rank": args.process_index // sharing,
            "world_size": args.world_size // sharing,
        }
        if "group" in self._loader_options:
            del options["rank"], options["world_size"]
        dataset = with_labels_for(self.model, self.train_dataset)
        return Loader(dataset, self._budget or self._train_batch_size, **{**options, **self._loader_options})

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        """The Loader has its place from the checkpoint, so there is nothing to skip."""
        if _loader_in(dataloader) is not None:
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)

    def train(self, *args: Any, **kwargs: Any) -> Any:
        """Ends the Loader's read-ahead and workers with the training, also if that fails."""
        try:
            return super().train(*args, **kwargs)
        finally:
            if self._resumer.loader is not None:
                self._resumer.loader.close()

    def _prepare_inputs(self, inputs: Any) -> Any:
        """The Loader adds its mask after the collator has left out what the model does not take."""
        if isinstance(inputs, MutableMapping) and "__pad__" not in (self._signature_columns or ()):
            inputs.pop("__pad__", None)
        return super()._prepare_inputs(inputs)

    def _get_dataloader(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        """Serves evaluation and prediction."""
        return super()._get_dataloader(with_labels_for(self.model, dataset), *args, **kwargs)

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> Any:
        if self._resumer.loader is not None:
            self.state.stateful_callbacks[_KEY] = self._resumer.saved(self._resumer.loader)
        return super()._save_checkpoint(*args, **kwargs)


class Trainer(LoaderMixin, transformers.Trainer):  # type: ignore[misc]
    """`transformers.Trainer` for a Headrace `train_dataset`, which resumes at the next batch."""


def _loader_in(dataloader: Any) -> Loader | None:
    """Looks inside DeepSpeed's adapter for sequence parallelism too."""
    loader = getattr(dataloader, "dl", dataloader)
    return loader if isinstance(loader, Loader) else None


class _Resumer(transformers.TrainerCallback):  # type: ignore[misc]
    """Under sequence parallelism each rank reads a batch of its own, and a group then trains on those in turn.

    A checkpoint within such a round holds the place before it, and how many of its batches were trained on.
    """

    loader: Loader | None = None
    _round = 1
    _trained = 0

    def saved(self, loader: Loader) -> State:
        if within_round := self._trained % self._round:
            return {**gathered(loader, loader._state_before_last_batch()), "within_round": within_round}
        return gathered(loader, loader.state_dict())

    def on_substep_end(self, *_: Any, **__: Any) -> None:
        self._trained += 1

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self._trained += 1

    def on_train_begin(self, args: Any, state: Any, control: Any, train_dataloader: Any = None, **_: Any) -> None:
        self.loader = _loader_in(train_dataloader)
        self._round, self._trained = getattr(train_dataloader, "sp_world_size", 1), 0
        if self.loader is None or not state.global_step:
            return
        if args.ignore_data_skip:
            self.loader.set_epoch(int(state.epoch))  # DeepSpeed's adapter does not pass the Trainer's call on
            return
        remedy = "or set ignore_data_skip=True to start the epoch again"
        if _KEY not in state.stateful_callbacks:
            raise Error(f"the checkpoint holds no Loader's state: resume from one that this Trainer wrote, {remedy}")
        saved, options = own_part(self.loader, state.stateful_callbacks[_KEY]), self.loader._options()
        step = options["batch_size"] * options["world_size"] * options["accumulate"]
        if saved.get("step", step) != step:
            raise Error(
                f"the checkpoint has a global batch of {saved['step']} and this run of {step}, so the Trainer would "
                f"miscount the epoch: change the batch size or gradient_accumulation_steps to match, {remedy}"
            )
        self.loader.load_state_dict(saved)
        self._trained = state.stateful_callbacks[_KEY].get("within_round", 0)
        for _batch in range(self._trained):
            next(train_dataloader)

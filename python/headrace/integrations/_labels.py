"""A causal model of Transformers shifts its labels itself, so windows that are shifted already are shifted back."""

from functools import partial
from typing import Any

import numpy as np
import transformers

from .._dataset import Dataset

_SHIFTED = b"headrace.shifted"
_IGNORED = -100


def with_labels_for(model: Any, dataset: Any) -> Any:
    """Any other model gets the labels that `windows` was asked for."""
    if not isinstance(dataset, Dataset) or not any(map(_is_causal, model.modules())):
        return dataset
    names = [field.name for field in dataset._chain.schema if _SHIFTED in (field.metadata or {})]
    return dataset.map(partial(_shifted_back, names)) if names else dataset


def _is_causal(module: Any) -> bool:
    is_known = isinstance(module, transformers.PreTrainedModel)
    return bool(is_known and module.can_generate() and not module.config.is_encoder_decoder)


def _shifted_back(names: list[str], sample: dict[str, Any]) -> dict[str, Any]:
    if _has_own_labels(sample):
        return sample
    for name in sample.keys() & names:
        sample[name] = values = np.roll(sample[name], 1)
        values[0] = _IGNORED if name == "labels" else 0
    return sample


def _has_own_labels(sample: dict[str, Any]) -> bool:
    """Whether a `map` has put the inputs in the place of the labels."""
    labels, inputs = np.asarray(sample.get("labels", ())), np.asarray(sample.get("input_ids", ()))
    if not labels.size or labels.shape != inputs.shape:
        return False
    counted = labels != _IGNORED
    return bool((labels == inputs)[counted].all() and (labels[:-1] != inputs[1:])[counted[:-1]].any())

"""Softmax regression on overlapping Gaussian classes."""

import numpy as np
from numpy.typing import NDArray

CLASSES, FEATURES, BATCH = 100, 32, 256
# The classes overlap. The rate never decays, so a drift in the last batches shows in full.
_SEPARATION, _RATE = 0.55, 0.5
_TEST_SAMPLES = 20_000


def labels_of(ids: NDArray[np.int64], samples: int, shift: float = 0) -> NDArray[np.int64]:
    """The class rises with the id. A shift moves the borders between the classes."""
    return (ids * (CLASSES / samples) + shift).astype(np.int64) % CLASSES


def accuracy(batches: NDArray[np.int64], samples: int, seed: int) -> float:
    """Returns the percent of new samples that are classed right, after training on the batches of ids."""
    rng = np.random.default_rng(seed)
    centres = _SEPARATION * rng.standard_normal((CLASSES, FEATURES), np.float32)

    def draw(labels: NDArray[np.int64]) -> NDArray[np.float32]:
        features = np.ones((len(labels), FEATURES + 1), np.float32)
        features[:, :FEATURES] = centres[labels] + rng.standard_normal((len(labels), FEATURES), np.float32)
        return features

    weights = np.zeros((FEATURES + 1, CLASSES), np.float32)
    for labels in labels_of(batches, samples, rng.random()):
        features = draw(labels)
        errors = np.exp(features @ weights)
        errors /= errors.sum(axis=1, keepdims=True)
        errors[np.arange(BATCH), labels] -= 1
        weights -= _RATE / BATCH * (features.T @ errors)
    labels = np.arange(_TEST_SAMPLES) % CLASSES
    return 100 * float(np.mean((draw(labels) @ weights).argmax(axis=1) == labels))

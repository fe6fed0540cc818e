"""An image's augmentations, from torchvision's arguments to the engine's. The engine checks their ranges."""

import math
import operator
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True)
class MixUp:
    """For `Image(mixup=)`: torchvision's MixUp or CutMix, with one weight for a batch. With both, each batch gets one.

    Attributes:
        labels: The column of class numbers. It becomes float32 [batch, num_classes].
        num_classes: By default, as many as the column has names for.
        alpha: That of MixUp's Beta distribution. 0 turns MixUp off.
        cutmix_alpha: The same for CutMix.
    """

    __module__ = "headrace"

    labels: str
    num_classes: int | None = None
    _: KW_ONLY
    alpha: float = 1.0
    cutmix_alpha: float = 0.0


def finite(value: Any) -> float:
    if not math.isfinite(number := float(value)):
        raise ValueError("a number is not finite")
    return number


def _rand_augment(given: Any) -> list[int]:
    if given is not True and (not hasattr(given, "__len__") or len(given) != 2):
        raise TypeError("rand_augment is True or (num_ops, magnitude)")
    return [2, 9] if given is True else [operator.index(number) for number in given]


def _color_jitter(given: Any) -> list[list[float]]:
    amounts = list(given) if hasattr(given, "__len__") else [given] * 3
    if given is True or len(amounts) > 4:
        raise TypeError("color_jitter is a number or (brightness, contrast, saturation, hue)")
    bounds = [[1.0, 1.0], [1.0, 1.0], [1.0, 1.0], [0.0, 0.0]]
    for i, amount in enumerate(amounts):
        if hasattr(amount, "__len__"):
            least, most = amount
        else:
            spread = amount or 0
            least, most = (max(1 - spread, 0), 1 + spread) if i < 3 else (-spread, spread)
        bounds[i] = [finite(least), finite(most)]
    return bounds


def _mixup(given: Any) -> dict[str, Any]:
    if not isinstance(given, MixUp) or not isinstance(given.labels, str):
        raise TypeError('mixup is headrace.MixUp("label", 1000), with the column of labels and their number of classes')
    return {
        "labels": given.labels,
        "num_classes": operator.index(given.num_classes or 0),
        "alpha": finite(given.alpha),
        "cutmix_alpha": finite(given.cutmix_alpha),
    }


# What makes each of `Image`'s options plain, where it is set.
AUGMENTS: dict[str, Callable[[Any], Any]] = {
    "rand_augment": _rand_augment,
    "trivial_augment": bool,
    "color_jitter": _color_jitter,
    "random_erasing": finite,
    "mixup": _mixup,
}

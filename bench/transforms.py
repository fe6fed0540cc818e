"""The torchvision transforms of the loaders that decode in Python."""

import random
import warnings
from collections.abc import Iterable, Iterator

import torch
from torchvision.io import ImageReadMode, decode_jpeg
from torchvision.transforms import v2

SIDE = 224
CLASSES = 1000
RAND_AUGMENT = (2, 9)
JITTER = (0.4, 0.4, 0.4, 0.1)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
MIXUP_ALPHA = 0.2

Pair = tuple[torch.Tensor, torch.Tensor]

warnings.filterwarnings("ignore", "The given (buffer|NumPy array) is not writable")
_crop = v2.Compose([v2.RandomResizedCrop(SIDE, antialias=True), v2.RandomHorizontalFlip()])
augment = v2.Compose([v2.RandAugment(*RAND_AUGMENT), v2.ColorJitter(*JITTER)])


def decode(jpeg: bytes, job: str = "decode") -> torch.Tensor:
    image: torch.Tensor = _crop(decode_jpeg(torch.frombuffer(jpeg, dtype=torch.uint8), ImageReadMode.RGB))
    return augment(image) if job == "recipe" else image


def normalised_and_mixed(batches: Iterable[Pair]) -> Iterator[Pair]:
    """Does what v2.ToDtype, v2.Normalize and v2.MixUp do, but in the cache and without 300 MB of new memory a batch."""
    std = torch.tensor(STD).view(3, 1, 1)
    scale, shift = 1 / 255 / std, -torch.tensor(MEAN).view(3, 1, 1) / std
    mixed = None
    for images, labels in batches:
        if mixed is None:
            mixed = torch.empty(images.shape)
        weight = random.betavariate(MIXUP_ALPHA, MIXUP_ALPHA)
        before = images[-1].to(torch.float32, memory_format=torch.contiguous_format)
        for image, out in zip(images, mixed, strict=False):
            own = image.to(torch.float32, memory_format=torch.contiguous_format)
            torch.lerp(before, own, weight, out=out).mul_(scale).add_(shift)
            before = own
        one_hot = torch.nn.functional.one_hot(labels, CLASSES).float()
        yield mixed[: len(images)], one_hot.roll(1, 0).lerp_(one_hot, weight)

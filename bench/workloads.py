"""The samples: JPEGs and text, sorted by class, and tokens. All are made from a seed."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

CLASSES = 100
LABEL = "cls"
IMAGE_BYTES = 88_000
TEXT_BYTES = 600
GPT2_VOCABULARY = 50_257


@dataclass(frozen=True)
class Workload:
    name: str
    field: str
    samples: int
    shard_samples: int
    sample_bytes: int
    make: Callable[[np.random.Generator, int], Any]

    @property
    def shards(self) -> int:
        return self.samples // self.shard_samples

    def shard(self, number: int) -> dict[str, Any]:
        positions = range(number * self.shard_samples, (number + 1) * self.shard_samples)
        return {
            self.field: self.make(np.random.default_rng(number), self.shard_samples),
            LABEL: [position * CLASSES // self.samples for position in positions],
        }


@cache
def _canvas() -> Image.Image:
    """Noise at several scales, which compresses about as a photograph does."""
    random = np.random.default_rng(0)
    side = 2048
    pixels = np.full((side, side, 3), 128, np.float32)
    for cell, strength in ((128, 0.5), (16, 0.25), (4, 0.15), (1, 0.08)):
        noise = random.integers(0, 256, (side // cell, side // cell, 3), np.uint8)
        layer = Image.fromarray(noise).resize((side, side), Image.Resampling.BILINEAR)
        pixels += strength * (np.asarray(layer, np.float32) - 128)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def _encode(left: int, top: int, area: float) -> bytes:
    height = round(math.sqrt(area * 3 / 4))
    encoded = io.BytesIO()
    _canvas().crop((left, top, left + height * 4 // 3, top + height)).save(encoded, "JPEG", quality=92)
    return encoded.getvalue()


def _images(random: np.random.Generator, count: int) -> list[bytes]:
    trial_area = 500 * 375
    area = trial_area * IMAGE_BYTES / len(_encode(3, 5, trial_area))
    corners = random.integers(0, 1200, (count, 2)).tolist()
    return [_encode(left, top, area * random.uniform(0.7, 1.3)) for left, top in corners]


@cache
def _vocabulary() -> list[str]:
    random = np.random.default_rng(0)
    letters = np.array(list("etaoinshrdlcumwfgypbvkjxqz"))
    frequency = 1 / np.arange(3, 3 + len(letters))
    lengths = [2 + int(math.log10(rank)) + random.integers(3) for rank in range(1, 30_001)]
    return ["".join(random.choice(letters, length, p=frequency / frequency.sum())) for length in lengths]


def _texts(random: np.random.Generator, count: int) -> list[str]:
    words = np.array(_vocabulary(), object)
    size = count * TEXT_BYTES
    # Log-uniform ranks follow Zipf's law. With its space, a word averages more than five bytes.
    ranks = (len(words) ** random.random(size // 5)).astype(np.int64) - 1
    text = " ".join(words[ranks].tolist())
    return [text[start : start + TEXT_BYTES] for start in range(0, size, TEXT_BYTES)]


def _tokens(random: np.random.Generator, count: int) -> np.ndarray:
    return random.integers(0, GPT2_VOCABULARY, count, np.uint16)


IMAGES = Workload("images", "jpg", 16_000, 1_000, IMAGE_BYTES, _images)
TEXT = Workload("text", "txt", 1_000_000, 100_000, TEXT_BYTES, _texts)
# A sample is one token, and has no label.
TOKENS = Workload("tokens", "tokens", 1 << 27, 1 << 25, 2, _tokens)
WORKLOADS = {workload.name: workload for workload in (IMAGES, TEXT, TOKENS)}

"""How the engine should decode a column of images."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from ._annotations import Boxes, Keypoints, Mask, dtype_name, plain
from ._augment import AUGMENTS, MixUp, finite
from ._engine import ArgumentError


@dataclass(frozen=True)
class Image:
    """Decodes JPEG, PNG, WebP, GIF, BMP and TIFF to one size, for `Dataset.decode`.

    Attributes:
        size: The side of a square, or (height, width). Of a list of such pairs, each image gets the one nearest to its
            aspect ratio, whose position is in a new column, such as `jpg_bucket`.
        crop: "center" resizes the shorter side and cuts out the middle, "random_resized" cuts out a random part
            and resizes that, and "none" stretches the whole image.
        resize: The shorter side before a centre crop, such as 256 for a size of 224. By default the image just covers.
        scale: The least and most of the image's area that a random crop takes.
        ratio: The least and most width over height of a random crop.
        flip: Mirrors half of the images, at random.
        mode: "rgb" or "gray".
        dtype: "uint8", or "float32" or "float16" from 0 to 1. By default, float32 if there is a `mean` or a `std`.
        mean: Subtracted from each channel, on the scale from 0 to 1.
        std: Then divides each channel.
        layout: "chw" puts the channels first, and "hwc" last.
        exif: Turns the image as its EXIF orientation says. As in Pillow's `open`, a TIFF is always turned.
        exact: Resizes full-scale RGB pixels, as Pillow does, at about twice the cost.
        views: Makes so many crops of each image, each drawn by itself, as [views, channels, height, width].
        max_pixels: A larger image is a bad sample.
        rand_augment: The (num_ops, magnitude) of torchvision's RandAugment. True is (2, 9).
        trivial_augment: Applies torchvision's TrivialAugmentWide.
        color_jitter: The (brightness, contrast, saturation, hue) of torchvision's ColorJitter, each a number or
            (min, max). Later ones may be left out, and a number alone sets the first three.
        random_erasing: The share of the images that get a patch of zeros, as from torchvision's RandomErasing.
        mixup: Blends each image and its label with those before it in the batch.
    """

    __module__ = "headrace"

    size: int | Sequence[int] | Sequence[Sequence[int]]
    crop: Literal["center", "random_resized", "none"] | None = "center"
    _: KW_ONLY
    resize: int | None = None
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    flip: bool = False
    mode: Literal["rgb", "gray"] = "rgb"
    dtype: Any = None
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    layout: Literal["chw", "hwc"] = "chw"
    exif: bool = False
    exact: bool = False
    views: int | None = None
    max_pixels: int | None = None
    rand_augment: bool | tuple[int, int] = False
    trivial_augment: bool = False
    color_jitter: float | Sequence[float | tuple[float, float] | None] | None = None
    random_erasing: float = 0.0
    mixup: MixUp | None = None


def is_random(options: dict[str, Any]) -> bool:
    return bool(options["flip"] or options["crop"] == "random_resized" or any(map(options.get, AUGMENTS)))


def takes(decoder: Any) -> bool:
    """Whether `step_of` knows it. A dict gives each of its views a column."""
    if isinstance(decoder, Mapping):
        return bool(decoder) and all(
            isinstance(name, str) and isinstance(view, Image) for name, view in decoder.items()
        )
    return isinstance(decoder, Image | Mask | Boxes | Keypoints)


def files_among(decoders: Mapping[str, Any]) -> list[str]:
    return [name for name, decoder in decoders.items() if not isinstance(decoder, Boxes | Keypoints)]


def step_of(decoders: Mapping[str, Any]) -> dict[str, Any]:
    """Makes the values plain. The engine checks them."""
    step: dict[str, Any] = {kind: {} for kind in ("images", "copies", "masks", "boxes", "keypoints")}
    for name, decoder in decoders.items():
        try:
            if isinstance(decoder, Mapping):
                step["copies"][name] = list(decoder)
                for stream, (view, image) in enumerate(decoder.items(), 1):
                    step["images"][view] = {**_options(image), "stream": stream}
            elif isinstance(decoder, Image):
                step["images"][name] = _options(decoder)
            else:
                kind = "masks" if isinstance(decoder, Mask) else "boxes" if isinstance(decoder, Boxes) else "keypoints"
                step[kind][name] = plain(decoder)
        except (TypeError, ValueError) as cause:
            kind = "Image" if isinstance(decoder, Mapping) else type(decoder).__name__
            raise ArgumentError(
                f"{decoder} has a value of the wrong kind ({cause}): see help(headrace.{kind})"
            ) from None
    for mixup in filter(None, (options.get("mixup") for options in step["images"].values())):
        step["labels"] = {mixup.pop("labels"): mixup.pop("num_classes")}
    return {"kind": "decode", **step}


def _options(image: Image) -> dict[str, Any]:
    size: Any = image.size if isinstance(image.size, Sequence) else (image.size, image.size)
    sizes = [[operator.index(h), operator.index(w)] for h, w in size] if size and isinstance(size[0], Sequence) else []
    height, width = sizes[0] if sizes else size
    normalised = image.mean is not None or image.std is not None
    return {
        "height": operator.index(height),
        "width": operator.index(width),
        "sizes": sizes,
        "views": 0 if image.views is None else operator.index(image.views) or -1,
        "crop": str(image.crop).lower(),
        "resize": operator.index(image.resize or 0),
        "scale": _pair(image.scale),
        "ratio": _pair(image.ratio),
        "flip": bool(image.flip),
        "mode": str(image.mode).lower(),
        "dtype": dtype_name(image.dtype or ("float32" if normalised else "uint8")),
        "mean": _numbers(image.mean),
        "std": _numbers(image.std),
        "layout": str(image.layout).lower(),
        "exif": bool(image.exif),
        "exact": bool(image.exact),
        "max_pixels": operator.index(image.max_pixels or 0),
        **{name: plain_of(value) for name, plain_of in AUGMENTS.items() if (value := getattr(image, name))},
    }


def _numbers(values: Any) -> list[float] | None:
    if values is None:
        return None
    return [finite(value) for value in values] if hasattr(values, "__len__") else [finite(values)]


def _pair(values: Any) -> list[float]:
    least, most = _numbers(values) or []
    return [least, most]

"""What follows an image's crop and flip: its mask, its boxes and its keypoints."""

import operator
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

MASK_TYPES = ("int64", "uint8")


@dataclass(frozen=True)
class Mask:
    """Decodes a picture of class ids to [height, width], with the crop and flip of its image. Ids are never blended.

    A palette gives its indices, and gray its levels. A list of COCO's polygons or run lengths gives uint8
    [objects, height, width], of which those of dropped boxes are dropped too.

    Attributes:
        colors: The (red, green, blue) of each id, for a mask in colours.
        threshold: Makes the id 1 above this level and 0 elsewhere, for a mask of 0 and 255, or a JPEG.
        dtype: "int64" or "uint8".
        of: The image's column, if several are decoded.
    """

    __module__ = "headrace"

    _: KW_ONLY
    colors: Sequence[Sequence[int]] | None = None
    threshold: int | None = None
    dtype: Any = "int64"
    of: str | None = None


@dataclass(frozen=True)
class Boxes:
    """Gives each sample float32 [boxes, 4]: left, top, right and bottom, in the pixels of its decoded image.

    Attributes:
        format: How they are stored. With an "n" after it, as in "cxcywhn", they are shares of the image's sides.
            COCO and YOLO data say that, and name their labels.
        labels: The columns that have a value for each box, which is dropped with it.
        min_size: A box with a side of fewer pixels after the crop is dropped.
        min_visible: So is one with a smaller share of its area left.
        of: The image's column, if several are decoded.
    """

    __module__ = "headrace"

    format: Literal["xyxy", "xywh", "cxcywh", "xyxyn", "xywhn", "cxcywhn"] | None = None
    labels: str | Sequence[str] | None = None
    _: KW_ONLY
    min_size: float = 1.0
    min_visible: float = 0.0
    of: str | None = None


@dataclass(frozen=True)
class Keypoints:
    """Gives each sample float32 [objects, points, 3]: x, y and visibility. A point that is cropped away is zeros.

    Attributes:
        format: How they are stored, with an "n" as for `Boxes`. COCO and YOLO data say that.
        flipped: For each point, the one that takes its place in a mirrored image, or [] if none trade places.
        of: The image's column, if several are decoded.
    """

    __module__ = "headrace"

    format: Literal["xy", "xyv", "xyn", "xyvn"] | None = None
    _: KW_ONLY
    flipped: Sequence[int] | None = None
    of: str | None = None


def dtype_name(dtype: Any) -> str:
    """Takes text, and NumPy's and PyTorch's types."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def plain(given: Mask | Boxes | Keypoints) -> dict[str, Any]:
    """The engine checks the values."""
    if isinstance(given, Mask):
        if isinstance(given.threshold, float):
            raise TypeError("threshold is a whole level from 0 to 255, such as 127")
        colors = None if given.colors is None else [_whole([red, green, blue]) for red, green, blue in given.colors]
        threshold = None if given.threshold is None else operator.index(given.threshold)
        return {"of": given.of, "colors": colors, "threshold": threshold, "dtype": dtype_name(given.dtype)}
    common = {"of": given.of, "format": str(getattr(given.format, "value", given.format) or "").lower()}
    if isinstance(given, Keypoints):
        return {**common, "flipped": None if given.flipped is None else _whole(given.flipped)}
    labels = [given.labels] if isinstance(given.labels, str) else None if given.labels is None else list(given.labels)
    return {**common, "labels": labels, "min_size": float(given.min_size), "min_visible": float(given.min_visible)}


def _whole(values: Sequence[int]) -> list[int]:
    return [operator.index(value) for value in values]

"""Thumbnails, with masks, boxes and keypoints drawn on."""

import colorsys
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from .columns import Columns

SIDE = 192


def colour(number: int) -> tuple[int, int, int]:
    red, green, blue = (int(255 * part) for part in colorsys.hsv_to_rgb((number - 1) * 0.618 % 1, 0.85, 1))
    return red, green, blue


def opened(file: bytes) -> Image.Image | None:
    """None for what is no image, or a broken one."""
    try:
        picture = Image.open(io.BytesIO(file), formats=["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF"])
        picture.load()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    return picture


def is_picture(shape: tuple[int, ...]) -> bool:
    channels = len(shape) == 3 and (shape[0] in (1, 3, 4) or shape[2] in (1, 3, 4))
    return channels and sorted(shape)[1] > 4


def from_pixels(pixels: NDArray[Any], options: Mapping[str, Any] | None = None) -> Image.Image:
    """Undoes the engine's normalisation. Numbers of an unknown scale are stretched over black to white."""
    if pixels.ndim == 3 and pixels.shape[0] <= 4 and (options or {}).get("layout") != "hwc":
        pixels = pixels.transpose(1, 2, 0)
    if pixels.dtype != np.uint8:
        pixels = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
        if options and options["dtype"] != "uint8" and len(options["mean"] or ()) <= pixels.shape[-1]:
            pixels = pixels * (options["std"] or 1) + (options["mean"] or 0)
        if pixels.min() < -0.01 or pixels.max() > 1.01:
            pixels = (pixels - pixels.min()) / max(np.ptp(pixels), 1e-9)
        pixels = np.round(255 * pixels.clip(0, 1)).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] in ((1,), (2,)) else pixels).convert("RGB")


def from_file(picture: Image.Image) -> Image.Image:
    return from_pixels(np.asarray(picture)) if picture.mode.startswith(("I", "F")) else picture.convert("RGB")


def ids_of(value: Any, spec: Mapping[str, Any]) -> NDArray[Any] | None:
    """A mask as [height, width]. Of a volume it is the middle slice, and of a picture in colours a number for each."""
    if isinstance(value, bytes) and (picture := opened(value)):
        ids = np.asarray(picture) > 127 if picture.format == "JPEG" else np.asarray(picture)
        return ids if ids.ndim == 2 else np.asarray(ids[..., :3].astype(int) @ [1, 256, 65536][: ids.shape[2]])
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biu" or not value.size:
        return None
    if "outlines" in spec:
        return np.asarray((value * np.arange(1, len(value) + 1)[:, None, None]).max(0))
    return value[len(value) // 2] if value.ndim == 3 else value if value.ndim == 2 else None


def painted(ids: NDArray[Any], size: tuple[int, int]) -> Image.Image:
    """Each id has its colour, and 0 is clear."""
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int) for old, new in zip(ids.shape, size[::-1], strict=True)
    )
    known, numbers = np.unique(ids[np.ix_(rows, columns)], return_inverse=True)
    colours = np.array([(*colour(int(each)), 255 * bool(each)) for each in known], np.uint8)
    return Image.fromarray(colours[numbers.reshape(size[::-1])])


def fitted(width: int, height: int) -> tuple[int, int]:
    scale = SIDE / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def annotated(picture: Image.Image, sample: Mapping[str, Any], name: str, columns: Columns) -> Image.Image:
    small, is_stored = picture.resize(fitted(*picture.size)), isinstance(sample[name], bytes)
    for other, value in sample.items():
        fits = columns.follows(other, name) and isinstance(value, bytes) == is_stored
        if columns.is_mask(other) and fits and (ids := ids_of(value, columns.spec(other))) is not None:
            layer = painted(ids, small.size)
            small = Image.composite(Image.blend(small, layer.convert("RGB"), 0.5), small, layer)
    pen = ImageDraw.Draw(small)
    for other, value in sample.items():
        if (written := columns.coordinates(other, name, is_stored)) and value is not None:
            scale = np.divide(small.size, 1 if written.endswith("n") else picture.size)
            if written.startswith("xyv"):
                _draw_points(pen, value, scale)
            else:
                _draw_boxes(pen, value, written, scale, columns.labels(sample))
    return small


def _draw_boxes(pen: ImageDraw.ImageDraw, value: Any, written: str, scale: NDArray[Any], labels: list[str]) -> None:
    for i, (start, end) in enumerate(np.nan_to_num(np.asarray(value, float)).reshape(-1, 2, 2)):
        start = start - end / 2 if written.startswith("c") else start
        corners = np.sort([start, start + end if "wh" in written else end], axis=0) * scale
        label = labels[i][:30] if i < len(labels) else ""
        ink = colour(1 + sum(label.encode(errors="replace")))
        left, top, right, bottom = corners.clip(-SIDE, 2 * SIDE).ravel().tolist()
        pen.rectangle((left, top, right, bottom), outline=ink, width=2)
        pen.text((left + 3, top + 1), label.encode(errors="replace").decode(), fill=ink)


def _draw_points(pen: ImageDraw.ImageDraw, value: Any, scale: NDArray[Any]) -> None:
    for points in value:
        for number, (x, y, visibility) in enumerate(np.nan_to_num(np.asarray(points, float)).reshape(-1, 3), 1):
            if visibility > 0:
                x, y = np.clip(scale * (x, y), -SIDE, 2 * SIDE)
                pen.ellipse((x - 2, y - 2, x + 2, y + 2), fill=colour(number))

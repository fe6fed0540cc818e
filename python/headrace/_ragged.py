"""Decoded columns whose rows differ in shape: boxes, keypoints, masks, their labels, and images of several sizes."""

import json
import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ._columns import Tensor, array_converter, as_numpy, number_type, numbers

_SHAPES, _RAGGED = b"headrace.shapes", b"headrace.ragged"


def shaper(field: pa.Field, tensor: Tensor) -> Callable[[NDArray[Any]], Any]:
    """Rows of one size are one tensor, and others a list. Each row's last value numbers its size."""
    stated = (field.metadata or {}).get(_SHAPES)
    if stated is None:
        return tensor
    shapes = json.loads(stated)

    def cut(rows: NDArray[Any], shape: list[int]) -> Any:
        return tensor(rows[..., : math.prod(shape)].copy().reshape(*rows.shape[:-1], *shape))

    def convert(rows: NDArray[Any]) -> Any:
        own = [shapes[int(number)] for number in rows[:, -1]]
        if own and own.count(own[0]) == len(own):
            return cut(rows, own[0])
        return [cut(row, shape) for row, shape in zip(rows, own, strict=True)]

    return convert


def is_ragged(field: pa.Field) -> bool:
    return _RAGGED in (field.metadata or {})


def converter(field: pa.Field, tensor: Tensor) -> Callable[[pa.Array], Any]:
    """Is `array_converter`, but gives an array for each row of a column that follows an image."""
    kind, usual = (field.metadata or {}).get(_RAGGED), array_converter(field, tensor)
    if _SHAPES in (field.metadata or {}):
        shaped, flat = shaper(field, tensor), array_converter(field, as_numpy)
        return lambda column: shaped(flat(column))
    if kind is None or (kind == b"labels" and number_type(field.type.value_type) is None):
        return usual

    def convert(column: pa.Array) -> Any:
        values = column.flatten()
        if values.null_count:
            return usual(column)
        bounds = list(pairwise(_offsets(column)))
        if kind == b"labels":
            return [tensor(numbers(values)[start:end].copy()) for start, end in bounds]
        if kind == b"boxes":
            boxes = numbers(values.flatten()).reshape(-1, 4)
            return [tensor(boxes[start:end].copy()) for start, end in bounds]
        if kind == b"masks":
            return [tensor(_masks(values[start:end], field)) for start, end in bounds]
        points, starts = numbers(values.flatten().flatten()).reshape(-1, 3), _offsets(values)
        rows = []
        for start, end in bounds:
            like = start if end > start else 0  # a row without objects has as many points as the others
            count = starts[like + 1] - starts[like] if len(values) else 0
            rows.append(tensor(points[starts[start] : starts[end]].reshape(end - start, count, 3).copy()))
        return rows

    return convert


def _masks(objects: pa.Array, field: pa.Field) -> NDArray[np.uint8]:
    if len(objects):
        return numbers(objects.flatten().flatten()).reshape(len(objects), len(objects[0]), -1).copy()
    image = json.loads(field.metadata[b"headrace.decoded"])["like"]
    return np.zeros((0, image["height"], image["width"]), np.uint8)


def _offsets(lists: pa.Array) -> list[int]:
    offsets = numbers(lists.offsets) if len(lists) else np.zeros(1, int)
    return list((offsets - offsets[0]).tolist())

"""The grid that a volume is delivered on, and where its patches lie."""

import itertools
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._mapping.steps import BadSample
from .dicom import Dicom
from .options import place
from .volume import Volume
from .voxels import Array, Voxels, corners, refuse_larger

_LEAST_SHARED = 0.5
# In voxels.
_MOST_APART = 0.5


@dataclass
class Grid:
    shape: Array
    # From its indexes to those of the stored volume.
    matrix: Array


@dataclass
class Patch:
    origin: Array
    flipped: tuple[int, ...]


def grid_for(volume: Volume, stored: Voxels) -> Grid:
    if not np.isfinite(stored.affine).all() or not np.linalg.det(stored.affine):
        raise BadSample("its affine gives a voxel no size")
    shape, matrix = np.array(stored.shape), np.eye(4)
    if volume.orientation:
        from nibabel import orientations as turns

        turn = turns.ornt_transform(turns.io_orientation(stored.affine), turns.axcodes2ornt(volume.orientation))  # type: ignore[no-untyped-call]
        matrix, shape = turns.inv_ornt_aff(turn, stored.shape), shape[np.argsort(turn[:, 0])]  # type: ignore[no-untyped-call]
    zoom = np.eye(4)
    if volume.spacing:  # the first voxel keeps its centre, as in MONAI
        zoom[range(3), range(3)] = steps = volume.spacing / np.linalg.norm((stored.affine @ matrix)[:3, :3], axis=0)
        sides = [round((side - 1) / step + 1) for side, step in zip(shape, steps, strict=True)]
        refuse_larger(sides, volume.max_voxels, "would be resampled to")
        shape = np.array(sides)
    elif volume.size:  # the volume keeps its edges, as in PyTorch's interpolate
        zoom[range(3), range(3)] = steps = shape / volume.size
        zoom[:3, 3], shape = (steps - 1) / 2, np.array(volume.size)
    return Grid(shape, matrix @ zoom)


def meeting(volume: Volume, stored: Voxels, other: Voxels, is_mask: bool) -> Array:
    """Takes the indexes of one volume to those of another that belongs to it, such as its mask."""
    is_alike = type(stored) is type(other) and stored.shape == other.shape
    if (by_voxels := is_mask and volume.align == "voxels") or not (stored.is_placed and other.is_placed):
        if not is_alike:
            cause = 'are to meet by align="voxels"' if by_voxels else "do not both say where they lie"
            raise BadSample(
                f"it and its volume {cause}, and they differ in format or in shape "
                f"({other.shape} and {stored.shape}): save it with the volume's affine"
            )
        return np.eye(4)
    matrix = np.linalg.inv(other.affine) @ stored.affine
    ends, sides = corners(matrix, [-0.5] * 3, np.subtract(stored.shape, 0.5)), np.array(other.shape)
    low, high = ends.min(0), ends.max(0)
    shared = np.clip(np.minimum(high, sides - 0.5) - np.maximum(low, -0.5), 0, None)
    if not (share := np.prod(shared / np.minimum(high - low, sides))) >= _LEAST_SHARED:
        raise BadSample(
            f"by their affines, it and its volume have only {share:.0%} in common: it is of another scan, or was saved "
            "with a wrong affine"
        )
    # A mask of its volume's shape was drawn on those voxels, so it covers them all, in whatever order.
    apart = max(np.abs(low + 0.5).max(), np.abs(high + 0.5 - sides).max())
    if is_mask and sorted(stored.shape) == sorted(other.shape) and apart > _MOST_APART:
        raise BadSample(
            f"it has its volume's shape, but by their affines it lies up to {apart:.1f} voxels off: save it with the "
            'volume\'s affine, or pass hr.Volume(align="voxels")'
        )
    is_turned = not np.allclose(matrix[:3, :3], np.eye(3), atol=0.5) if is_alike else _has_wrong_signs(stored, other)
    if is_mask and not volume.align and is_turned:
        raise BadSample(
            "its affine is mirrored or turned against its volume's, and it would fit as well without that: pass "
            'hr.Volume(align="affine") if the affine is right, or else align="voxels", or save it with the right one'
        )
    if is_mask and isinstance(stored, Dicom) and not volume.partial and stored.is_series:
        _refuse_longer(stored, other, matrix)
    return matrix  # type: ignore[no-any-return]


def _is_in_step(matrix: Array) -> bool:
    """Whether it only swaps axes."""
    return bool(np.allclose(matrix, np.eye(4)[np.abs(matrix).argmax(1)], atol=0.01 + _MOST_APART * np.eye(4)[3]))


def _has_wrong_signs(stored: Voxels, other: Voxels) -> bool:
    """DICOM counts towards the left and NIfTI towards the right. Around a centred scan, mixing them up fits too."""
    signs = (np.diag([-1, y, 1, 1]) for y in (1, -1))
    return any(_is_in_step(np.linalg.inv(sign @ other.affine) @ stored.affine) for sign in signs)


def _refuse_longer(series: Voxels, mask: Voxels, matrix: Array) -> None:
    """A mask on the voxels of a series' slices was drawn on all of them."""
    steps = np.abs(matrix[:3, :3])
    shape = tuple(mask.shape[axis] for axis in steps.argmax(0))
    if np.allclose(steps.max(0), 1, atol=0.01) and shape[1:] == series.shape[1:] and shape[0] > series.shape[0]:
        raise BadSample(
            f"it has {shape[0]} slices and its series {series.shape[0]}: add the missing files, or pass "
            "hr.Volume(partial=True)"
        )


def choose_patches(volume: Volume, grid: Grid, draws: random.Random, marked: Callable[[float], Any]) -> list[Patch]:
    """`marked` gives the place on the grid of the mask's voxel at a share of all that are not 0, or None."""
    sides = np.array(volume.patch or grid.shape)
    room = np.maximum(grid.shape - sides, 0)
    if volume.crop == "grid":
        steps = np.maximum((sides * (1 - volume.overlap)).astype(int), 1)
        starts = [np.minimum(np.arange(math.ceil(r / s) + 1) * s, r) for r, s in zip(room, steps, strict=True)]
        return [Patch(np.array(origin), ()) for origin in itertools.product(*starts)]
    patches, axes = [], range(3) if volume.flip is True else volume.flip or ()
    for _ in range(volume.patches or 1):
        origin = np.array([place(draws.random() if volume.crop == "random" else 0.5, each) for each in room])
        if draws.random() < volume.foreground and (centre := marked(draws.random())) is not None:
            origin = np.clip(np.round(centre).astype(int) - sides // 2, 0, room)
        patches.append(Patch(origin, tuple(axis for axis in axes if draws.random() < 0.5)))
    return patches


class Foreground:
    """Finds a mask's voxels that are not 0, without listing them all."""

    def __init__(self, mask: Voxels, matrix: Array) -> None:
        self._mask, self._back = mask, np.linalg.inv(matrix)
        self._ends: Array | None = None

    def __call__(self, share: float) -> Array | None:
        if self._ends is None:
            whole = self._mask.whole()
            values = whole[0] if len(whole) == 1 else whole.any(0)
            self._order = np.argsort(np.negative(values.strides), kind="stable")
            self._values = values.transpose(self._order)
            self._ends = np.cumsum([np.count_nonzero(plane) for plane in self._values])
        if not self._ends[-1]:
            return None
        number = int(share * self._ends[-1])
        plane = int(np.searchsorted(self._ends, number, "right"))
        inside = np.flatnonzero(self._values[plane])[number - self._ends[plane]]
        index = np.ones(4)
        index[self._order] = plane, *divmod(inside, self._values.shape[2])
        return (self._back @ index)[:3]  # type: ignore[no-any-return]

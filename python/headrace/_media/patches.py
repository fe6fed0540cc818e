"""Cuts the same patches from a volume and from all that belongs to it."""

import random
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._annotations import dtype_name
from .._mapping.steps import BadSample
from .dicom import Dicom, is_dicom
from .files import File
from .grids import Foreground, Grid, Patch, choose_patches, grid_for, meeting
from .job import Sample, blaming
from .nifti import GZIP, Nifti, is_nifti
from .volume import Volume
from .voxels import Array, Resampling, Voxels, moved

_HEAD = 4 << 10
# A larger DICOM file has many frames, of which a patch needs few.
_WHOLE_DICOM = 8 << 20


def _files(sample: Sample, column: str) -> list[File]:
    with blaming(column):
        value = sample[column]
        return [File(each) for each in (value or [None] if isinstance(value, list) else [value])]


def _is_plain_nifti(files: list[File]) -> bool:
    """Fetches a file whole if it cannot be read in parts."""
    file = files[0]
    if len(files) == 1 and not file.name.endswith(".gz"):
        if is_nifti(head := file.at(0, _HEAD)):
            return True
        if head[:2] != GZIP and file.size > _WHOLE_DICOM:
            return False
    file.hold([(0, file.size)])
    return False


def open_voxels(files: list[File], most: int, volume: Volume, is_mask: bool = False) -> Voxels:
    if _is_plain_nifti(files) or (len(files) == 1 and files[0].at(0, 2) == GZIP):
        return Nifti(files[0], most)
    if len(files) == 1 and not is_dicom(files[0].at(0, _HEAD)):
        raise BadSample("it is neither NIfTI (.nii, .nii.gz) nor DICOM")
    return Dicom(files, most, volume, is_mask)


@dataclass
class _Layer:
    """One column, laid over the grid."""

    column: str
    files: list[File]
    stored: Voxels
    # From the grid's indexes to the stored ones.
    matrix: Array
    # None for a mask.
    volume: Volume | None
    dtype: str

    def resampling(self, grid: Grid, patch: Patch, sides: Array) -> Resampling:
        inside = np.minimum(sides, grid.shape - patch.origin)
        return Resampling(self.stored, self.matrix @ moved(patch.origin), inside.tolist(), self.volume is None)

    def hold(self, grid: Grid, patches: list[Patch], sides: Array) -> None:
        self.stored.hold([self.resampling(grid, patch, sides).box for patch in patches])

    def cut(self, grid: Grid, patches: list[Patch], sides: Array) -> Array:
        self.hold(grid, patches, sides)
        is_full, shape = (sides <= grid.shape).all(), (len(patches), self.stored.channels, *sides)
        cuts = (np.empty if is_full else np.zeros)(shape, self.dtype)
        for patch, out in zip(patches, cuts, strict=True):
            values = self.resampling(grid, patch, sides).values()
            inside = np.flip(out, tuple(1 + axis for axis in patch.flipped))[tuple(map(slice, values.shape))]
            # Axes are swapped while the values are narrow, and few enough for the processor's cache.
            inside[...] = np.ascontiguousarray(values if self.volume else _ids(values, self.dtype))
            if self.volume and self.volume.window:
                low, high = self.volume.window
                inside = out if is_full else inside
                np.clip(inside, low, high, out=inside)
                inside -= low
                inside /= high - low
        return cuts[:, 0] if self.volume is None and self.stored.channels == 1 else cuts


def _ids(values: Array, dtype: str) -> Array:
    if dtype == "uint8" and values.dtype != dtype and not 0 <= values.min() <= values.max() <= 255:
        raise BadSample('the mask has ids that uint8 cannot hold: pass dtype="int64"')
    if values.dtype.kind != "f":
        return values
    if not (np.abs(values - (rounded := np.rint(values))) < 0.01).all():
        raise BadSample("a mask holds whole numbers, and this does not: decode it with hr.Volume(like=...)")
    return rounded


@dataclass(frozen=True)
class Patches:
    column: str
    volume: Volume
    # The columns that follow it: volumes, and masks.
    others: dict[str, Any]
    extra = "medical"

    @property
    def decoders(self) -> dict[str, Any]:
        return {self.column: self.volume, **self.others}

    @property
    def numbers(self) -> tuple[str, ...]:
        return ()

    @property
    def added(self) -> tuple[str, ...]:
        return tuple(f"{self.column}_{name}" for name in ("origin", "shape", "affine"))

    @property
    def is_lazy(self) -> bool:
        return bool(self.volume.patch) and self.volume.crop != "grid"

    @property
    def multiplies(self) -> bool:
        return self.volume.crop == "grid"

    @property
    def has_one_shape(self) -> bool:
        return bool(self.volume.patch or self.volume.size)

    def prefetch(self, sample: Sample, draws: random.Random) -> None:
        files = {column: _files(sample, column) for column in self.decoders}
        plain = {column: each for column, each in files.items() if _is_plain_nifti(each)}
        # The mask's voxels, which decide where such patches lie, are left to a worker.
        if self.volume.foreground:
            for column in plain.keys() & self._masks()[:1]:
                plain[column][0].whole()
        elif self.column in plain:
            grid, layers = self._layers(plain)
            patches = choose_patches(self.volume, grid, draws, lambda _: None)
            for layer in layers:
                layer.hold(grid, patches, np.array(self.volume.patch))

    def decode(self, sample: Sample, draws: random.Random) -> list[dict[str, Any]]:
        grid, layers = self._layers({column: _files(sample, column) for column in self.decoders})
        mask = next((layer for layer in layers if layer.volume is None), layers[0])
        with blaming(mask.column, *mask.files):
            patches = choose_patches(self.volume, grid, draws, Foreground(mask.stored, mask.matrix))
        sides, to_world = np.array(self.volume.patch or grid.shape), layers[0].stored.affine @ grid.matrix
        places = [(patch.origin, grid.shape, to_world @ _from_patch(patch, sides)) for patch in patches]
        made = dict(zip(self.added, map(np.stack, zip(*places, strict=True)), strict=True))
        for layer in layers:
            with blaming(layer.column, *layer.files):
                made[layer.column] = layer.cut(grid, patches, sides)
        return [made] if self.volume.patches else [{k: v[i] for k, v in made.items()} for i in range(len(patches))]

    def _masks(self) -> list[str]:
        return [column for column, decoder in self.others.items() if not isinstance(decoder, Volume)]

    def _layers(self, files: dict[str, list[File]]) -> tuple[Grid, list[_Layer]]:
        layers: list[_Layer] = []
        for column, own in files.items():
            volume = None if column in self._masks() else self.decoders[column]
            with blaming(column, *own):
                stored = open_voxels(own, (volume or self.volume).max_voxels, self.volume, volume is None)
                if not layers:
                    grid = grid_for(self.volume, stored)
                matrix = (
                    meeting(self.volume, layers[0].stored, stored, volume is None) @ grid.matrix
                    if layers
                    else grid.matrix
                )
            dtype = "float32" if volume else dtype_name(self.others[column].dtype)
            layers.append(_Layer(column, own, stored, matrix, volume, dtype))
        return grid, layers


def _from_patch(patch: Patch, sides: Array) -> Array:
    """Takes a patch's indexes to the grid's."""
    matrix = moved(patch.origin)
    for axis in patch.flipped:
        matrix[axis, axis] = -1
        matrix[axis, 3] += sides[axis] - 1
    return matrix

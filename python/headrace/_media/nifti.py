"""NIfTI-1 and NIfTI-2, plain or in gzip. nibabel reads the header."""

import io
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._mapping.steps import BadSample
from .files import File, cut_short, joined
from .voxels import Array, Box, Voxels, refuse_larger

GZIP = b"\x1f\x8b"
_HEADER = 544
_MOST_INFLATED = 1032
_SLAB = 256 << 10
_LARGEST_EXTENSION = 256 << 20
# By the code in the header. If it has none, they are millimetres.
_MILLIMETRES = {1: 1000.0, 3: 0.001}


def is_nifti(head: bytes | memoryview) -> bool:
    return head[344:348] == b"n+1\0" or head[4:8] == b"n+2\0"


class Nifti(Voxels):
    def __init__(self, file: File, most: int) -> None:
        from isal import igzip

        self._file = file
        self._blocks: list[tuple[Box, Array]] = []
        self._packed = igzip.open(io.BytesIO(file.whole())) if file.at(0, 2) == GZIP else None  # type: ignore[no-untyped-call]
        self._read_header(self._packed.read(_HEADER) if self._packed else bytes(file.at(0, _HEADER)))
        refuse_larger((self.channels, *self.shape), most)
        self._length = self.channels * math.prod(self.shape) * self._dtype.itemsize
        if (needed := self._offset + self._length) > file.size * (_MOST_INFLATED if self._packed else 1):
            raise cut_short(needed, file.size)

    def _read_header(self, head: bytes) -> None:
        import nibabel

        if not is_nifti(head):
            raise BadSample("what its gzip holds is no NIfTI file")
        kind = nibabel.Nifti2Header if head[4:8] == b"n+2\0" else nibabel.Nifti1Header
        header: Any = kind(head[: kind.sizeof_hdr])  # type: ignore[no-untyped-call]
        shape = (*map(int, header.get_data_shape()), 1, 1)
        self.shape, self.channels = shape[:3], math.prod(shape[3:])
        self._dtype, self._offset = header.get_data_dtype(), int(header.get_data_offset()) or kind.single_vox_offset
        if self._dtype.kind not in "iuf":
            raise BadSample(f"its voxels are {header.get_value_label('datatype')}, and not plain numbers")
        if self._offset > _LARGEST_EXTENSION:
            raise BadSample(f"it declares a header of {self._offset:,} bytes")
        self._slope, self._intercept = header.get_slope_inter()
        self.affine = header.get_best_affine()
        # An identity is what a program writes that has none.
        self.is_placed = bool(header["sform_code"] or header["qform_code"]) and not np.allclose(self.affine, np.eye(4))
        self.affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1)

    def _inflate(self, boxes: Sequence[Box]) -> None:
        """Keeps only these, of a few slices at a time, which the processor's cache still has."""
        assert self._packed
        (nx, ny, nz), plane = self.shape, math.prod(self.shape[:2]) * self._dtype.itemsize
        blocks = [np.empty((self.channels, *_sides(box)), self._dtype) for box in boxes]
        self._packed.seek(self._offset)
        for channel, first in itertools.product(range(self.channels), range(0, nz, step := 1 + _SLAB // plane)):
            stop = min(first + step, nz)
            if len(data := self._packed.read((stop - first) * plane)) < (stop - first) * plane:
                raise cut_short(self._offset + self._length, self._packed.tell())
            slab = np.frombuffer(data, self._dtype).reshape(-1, ny, nx)
            for (across, down, deep), block in zip(boxes, blocks, strict=True):
                if (low := max(first, deep.start)) < (high := min(stop, deep.stop)):
                    block[channel, low - deep.start : high - deep.start] = slab[
                        low - first : high - first, down, across
                    ]
        self._packed.read(1 << 16)  # up to the checksum
        self._blocks += zip(boxes, blocks, strict=True)

    def _inflated(self, box: Box) -> Array | None:
        for outer, block in self._blocks:
            if all(o.start <= b.start and b.stop <= o.stop for o, b in zip(outer, box, strict=True)):
                inner = [slice(b.start - o.start, b.stop - o.start) for o, b in zip(outer, box, strict=True)]
                return block[:, inner[2], inner[1], inner[0]]
        return None

    def _extents(self, box: Box) -> tuple[Array, Array]:
        """For each slice of each channel, the bytes from the box's first voxel to its last."""
        (across, down, deep), (nx, ny, nz) = box, self.shape
        slices = (np.arange(self.channels)[:, None] * nz + np.arange(deep.start, deep.stop)).ravel()
        starts = (slices * ny + down.start) * nx + across.start
        length = (down.stop - down.start - 1) * nx + across.stop - across.start
        return self._offset + starts * self._dtype.itemsize, np.full(len(starts), length * self._dtype.itemsize)

    def hold(self, boxes: Sequence[Box]) -> None:
        if not self._packed:
            self._file.hold(joined(*map(np.concatenate, zip(*map(self._extents, boxes), strict=True))))
        elif any(self._inflated(box) is None for box in boxes):
            are_few = sum(math.prod(_sides(box)) for box in boxes) < math.prod(self.shape)
            self._inflate(boxes if are_few else [tuple(slice(0, side) for side in self.shape)])

    def read(self, box: Box) -> Array:
        sides, size = _sides(box), self._dtype.itemsize
        if self._packed:
            self.hold([box])
            block: Any = self._inflated(box)
        elif sides[::-1] == self.shape:
            block = np.frombuffer(self._file.at(self._offset, self._length), self._dtype).reshape(-1, *sides)
        else:
            self.hold([box])
            parts = (self._file.at(int(start), int(length)) for start, length in zip(*self._extents(box), strict=True))
            slices = [np.ndarray(sides[1:], self._dtype, part, strides=(self.shape[0] * size, size)) for part in parts]
            block = np.stack(slices).reshape(self.channels, *sides)
        if self._slope is not None and (self._slope, self._intercept) != (1, 0):
            block = (block * np.float64(self._slope) + self._intercept).astype(np.float32)
        return np.asarray(block).transpose(0, 3, 2, 1)


def _sides(box: Box) -> tuple[int, ...]:
    """In the order of the file, slowest first."""
    return tuple(part.stop - part.start for part in box[::-1])

"""DICOM slices, multi-frame files and series, as one volume. pydicom reads them."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._mapping.steps import BadSample
from .files import File, cut_short
from .volume import Volume
from .voxels import Array, Box, Voxels, between, refuse_larger

_TO_RAS = np.diag([-1.0, -1, 1, 1])
_DEFERRED = 256 << 10
_UNDEFINED_LENGTH = 0xFFFFFFFF
_PIXELS = (0x7FE00010, 0x7FE00008, 0x7FE00009)
# Slices that are further from an even spacing, as a share of it, are interpolated.
_UNEVEN = 0.1
# A gap of more than so many usual ones, or thicknesses of a slice beside it, lacks a slice.
_WIDEST_GAP = 1.5
# What may count the images of a series: the standard's tags, and the private ones of GE and Philips.
_COUNTS = ("ImagesInAcquisition", "NumberOfSeriesRelatedInstances", "NumberOfSlices")
_PRIVATE_COUNTS = ((0x21, 0x4F, "GEMS_RELA_01"), (0x2001, 0x18, "Philips Imaging DD 001"))


def is_dicom(head: bytes | memoryview) -> bool:
    """Old files have no preamble, and start with a tag."""
    return head[128:132] == b"DICM" or head[:2] in (b"\2\0", b"\x08\0")


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """pydicom warns of every odd value in a header, and of pixels that do not fit theirs only by raising."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@dataclass
class _Frame:
    file: File
    header: Any
    index: int
    # Its place among the files.
    number: int

    def find(self, group: str, name: str, default: Any = None) -> Any:
        """Enhanced files keep a value with its frame, or once for all frames, and others in the header itself."""
        header = self.header
        for sequence, at in ((0x52009230, self.index), (0x52009229, 0)):
            groups = header[sequence].value if sequence in header else ()
            if len(groups) > at and (items := groups[at].get(group)) and items[0].get(name) is not None:
                return items[0].get(name)
        return default if (value := header.get(name)) is None else value

    def numbers(self, group: str, name: str) -> Array | None:
        return None if (value := self.find(group, name)) is None else np.array(value, float)

    def position(self, normal: Array) -> Array | None:
        position = self.numbers("PlanePositionSequence", "ImagePositionPatient")
        if position is None or "PerFrameFunctionalGroupsSequence" in self.header or not self.index:
            return position
        if offsets := self.header.get("GridFrameOffsetVector"):
            return position + normal * (float(offsets[self.index]) - float(offsets[0]))
        return None

    def values(self) -> Array:
        """Returns [C, H, W]."""
        from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
        from pydicom.pixels.utils import pixel_array

        header = self.header
        stored = next(header.get_item(tag, keep_deferred=True) for tag in _PIXELS if tag in header)
        is_deferred = stored.value is None and not header.file_meta.TransferSyntaxUID.is_deflated
        values = pixel_array(self.file.stream() if is_deferred else header, index=self.index)
        if (colours := header.PhotometricInterpretation) == "PALETTE COLOR":
            values = apply_color_lut(values, header)
        if values.ndim == 3:
            return values.transpose(2, 0, 1)
        if colours == "MONOCHROME1":
            ends = -1 if header.PixelRepresentation else 2**header.BitsStored - 1
            values = ends - values.astype(np.int64)
        if header.get("ModalityLUTSequence"):
            return apply_modality_lut(values, header)[None]
        slope = float(self.find("PixelValueTransformationSequence", "RescaleSlope", 1))
        intercept = float(self.find("PixelValueTransformationSequence", "RescaleIntercept", 0))
        return (
            values[None] if (slope, intercept) == (1, 0) else values[None] * np.float32(slope) + np.float32(intercept)
        )


def _header(file: File) -> Any:
    import pydicom

    if not is_dicom(file.at(0, 132)):
        raise BadSample("it is no DICOM file")
    largest = _DEFERRED if file.size > 8 * _DEFERRED else None
    header: Any = pydicom.dcmread(file.stream(), defer_size=largest, force=True)
    if "TransferSyntaxUID" not in header.file_meta:
        is_implicit = header.original_encoding[0]
        header.file_meta.TransferSyntaxUID = "1.2.840.10008.1.2" if is_implicit else "1.2.840.10008.1.2.1"
    stored = next((header.get_item(tag, keep_deferred=True) for tag in _PIXELS if tag in header), None)
    if stored is None:
        raise BadSample("it has no pixels: it is cut short, or is a report or the like")
    is_plain = stored.length != _UNDEFINED_LENGTH and not header.file_meta.TransferSyntaxUID.is_deflated
    if is_plain and stored.value_tell + stored.length > file.size:
        raise cut_short(stored.value_tell + stored.length, file.size)
    return header


class Dicom(Voxels):
    def __init__(self, files: Sequence[File], most: int, volume: Volume, is_mask: bool) -> None:
        self.is_series, self._fill_gaps, self._is_mask = len(files) > 1, volume.fill_gaps, is_mask
        self._frames: list[_Frame] = []
        self._decoded: dict[int, Array] = {}
        # Where each slice of an even grid lies among the frames, if these are not evenly spaced.
        self._places: Array | None = None
        for number, file in enumerate(files):
            with self._reading(number):
                header = _header(file)
                count = int(header.get("NumberOfFrames") or 1)
                refuse_larger((len(self._frames) + count, header.Rows, header.Columns), most)
                if count > file.size:
                    raise BadSample(f"it declares {count:,} frames in {file.size:,} bytes")
                self._frames += [_Frame(file, header, index, number) for index in range(count)]
        with _quietly():
            first = self._frames[0].header
            self._check_one_series()
            self._place()
            self.channels = 3 if first.PhotometricInterpretation == "PALETTE COLOR" else int(first.SamplesPerPixel)
        self.shape = (len(self._frames if self._places is None else self._places), first.Rows, first.Columns)
        refuse_larger(self.shape, most)
        if self.is_series and not volume.partial:
            self._refuse_short(first)

    @contextlib.contextmanager
    def _reading(self, number: int) -> Iterator[None]:
        try:
            with _quietly():
                yield
        except (BadSample, ValueError, RuntimeError, AttributeError, EOFError) as cause:
            if not self.is_series:
                raise
            raise BadSample(f"file {number + 1} of the series, by name: {' '.join(str(cause).split())}") from None

    def _check_one_series(self) -> None:
        headers = [frame.header for frame in self._frames if not frame.index]
        for name in ("SeriesInstanceUID", "Rows", "Columns"):
            if len({header.get(name) for header in headers}) > 1:
                raise BadSample(f"its files differ in {name}, so they are not one series: gather those of one")

    def _refuse_short(self, header: Any) -> None:
        """Slices that are missing at an end leave no gap. Numbers tell nothing, as many series do not start at 1."""
        with _quietly():
            counts = [header[name] for name in _COUNTS if name in header]
            for group, element, maker in _PRIVATE_COUNTS:
                with contextlib.suppress(KeyError):
                    counts.append(header.get_private_item(group, element, maker))
        for count in counts:
            if isinstance(count.value, int) and count.value > max(len(self._frames), self.shape[0]):
                raise BadSample(
                    f"it has {len(self._frames)} slices, and its tag {count.tag} {count.name} says {count.value}: add "
                    "the missing files, or pass hr.Volume(partial=True)"
                )

    def _place(self) -> None:
        """Orders the frames along the normal of their plane. Names and numbers often run otherwise."""
        frames, first = self._frames, self._frames[0]
        planes = [frame.numbers("PlaneOrientationSequence", "ImageOrientationPatient") for frame in frames]
        along, down = np.eye(3)[:2] if planes[0] is None else planes[0].reshape(2, 3)
        if np.ptp([np.zeros(6) if plane is None else plane for plane in planes], axis=0).max() > 0.01:
            raise BadSample("its slices are not parallel, as with a scout among them: gather those of one series")
        normal = np.cross(along, down)
        thickness = first.find("PixelMeasuresSequence", "SliceThickness") or 1
        step = normal * abs(float(first.find("PixelMeasuresSequence", "SpacingBetweenSlices") or thickness))
        known = [position for frame in frames if (position := frame.position(normal)) is not None]
        self.is_placed = planes[0] is not None and len(known) == len(frames)
        if self.is_placed and len(frames) > 1:
            order = np.argsort(np.array(known) @ normal, kind="stable")
            self._frames, known = [frames[i] for i in order], [known[i] for i in order]
            step = (known[-1] - known[0]) / (self._even(np.array(known) @ normal) - 1)
        elif self.is_series:
            numbers = [frame.header.get("InstanceNumber") for frame in frames]
            if None in numbers or len(set(numbers)) <= frames[-1].number:
                raise BadSample("its slices have neither positions nor numbers of their own, so they have no order")
            frames.sort(key=lambda frame: int(frame.header.InstanceNumber))
            if np.ptp(np.diff(sorted(set(map(int, numbers))))) and not self._fill_gaps:
                raise BadSample(
                    "its slices have no positions, and some numbers are missing: add those files, or pass "
                    "hr.Volume(fill_gaps=True)"
                )
        sides = first.find("PixelMeasuresSequence", "PixelSpacing") or first.header.get("ImagerPixelSpacing") or (1, 1)
        affine = np.eye(4)
        affine[:3] = np.transpose([step, down * float(sides[0]), along * float(sides[1]), (known or [np.zeros(3)])[0]])
        self.affine = _TO_RAS @ affine

    def _even(self, depths: Array) -> int:
        """How many slices an even grid from the first to the last has."""
        gaps = np.diff(depths)
        if gaps.min() < 1e-3:
            raise BadSample("several of its slices lie at one place, as in a series of times or echoes: gather one")
        usual = float(np.quantile(gaps, 0.5, method="lower"))
        if not self._fill_gaps:
            self._refuse_missing(gaps, usual)
        if np.abs(depths - np.linspace(depths[0], depths[-1], len(depths))).max() <= _UNEVEN * gaps.mean():
            return len(depths)
        count = round((depths[-1] - depths[0]) / usual) + 1
        if count > 16 * len(depths):
            raise BadSample(f"its slices have a gap of {gaps.max():g} mm, so they are not one volume")
        self._places = np.interp(np.linspace(depths[0], depths[-1], count), depths, np.arange(len(depths)))
        if self._is_mask:  # between two ids lies no third
            self._places = np.round(self._places)
        return int(count)

    def _refuse_missing(self, gaps: Array, usual: float) -> None:
        for at in np.flatnonzero(gaps > _WIDEST_GAP * usual):
            beside = (frame.find("PixelMeasuresSequence", "SliceThickness") or 0 for frame in self._frames[at : at + 2])
            if gaps[at] > _WIDEST_GAP * max(map(float, beside)):
                raise BadSample(
                    f"its slices lie {usual:g} mm apart, but {gaps[at]:g} mm after slice {at + 1}: add the missing "
                    "ones, or interpolate them with hr.Volume(fill_gaps=True)"
                )

    def _slices(self, first: int, stop: int, rows: slice, columns: slice) -> Array:
        for at in sorted(set(range(first, stop)) - self._decoded.keys()):
            with self._reading(self._frames[at].number):
                self._decoded[at] = self._frames[at].values()
        return np.stack([self._decoded[at][:, rows, columns] for at in range(first, stop)], axis=1)

    def read(self, box: Box) -> Array:
        if self._places is None:
            return self._slices(box[0].start, box[0].stop, *box[1:])
        places = self._places[box[0]]
        first = int(places[0])
        block = self._slices(first, min(int(places[-1]) + 2, len(self._frames)), *box[1:])
        return between(block, places - first, 1)

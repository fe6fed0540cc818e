"""How to decode a column of medical volumes."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Literal

from .options import TIMEOUT, Checks, is_number


@dataclass(frozen=True)
class Volume:
    """Decodes NIfTI and DICOM to float32 [C, D, H, W], for `Dataset.decode`. A list of DICOM files is one series.

    A `headrace.Mask` in the same call is laid over the volume by their affines, and gets the same crop and flip.
    The columns `NAME_origin` and `NAME_shape` say where a patch lies in a volume of what shape, and `NAME_affine` takes
    its voxels to millimetres in RAS.

    Attributes:
        patch: The side of a cube, or three sides. By default, the whole volume. A smaller volume is padded with zeros.
        spacing: Resamples to voxels of this size in millimetres: one number, or three.
        window: The lowest and highest value, such as (-1000, 400) in CT. They become 0 and 1, and the rest is clipped.
        crop: Patches lie at "random" or at the "center". "grid" makes a sample of each patch that covers the volume.
        patches: Takes so many random patches from one read, along a first axis.
        foreground: The share of random patches that are centred on a voxel whose mask is not 0.
        overlap: The share of a side that neighbours in a grid have in common.
        flip: Mirrors each axis in half of the patches, at random. A tuple names the axes, from 0 to 2.
        orientation: The directions in which the axes run, such as "RAS". By default they are as stored: nibabel's
            order for NIfTI, and slices, rows and columns for DICOM.
        size: Resizes the whole volume to this shape, in place of `spacing`.
        like: Names another column of volumes, whose grid and patches this one takes, by their affines.
        fill_gaps: Interpolates the slices that a DICOM series lacks. Otherwise it is a bad sample.
        partial: Takes a DICOM series that has fewer slices than its own tags or its mask say.
        align: Lays a mask over the volume by their "affine"s, or "voxels" on voxels. By default it is by their affines,
            and a mask that would fit both ways, with different results, is a bad sample.
        max_voxels: A larger volume, before or after resampling, is a bad sample.
        timeout: A file whose decoding takes more seconds is a bad sample. Waits for the store do not count.
    """

    __module__ = "headrace"

    patch: int | Sequence[int] | None = None
    _: KW_ONLY
    spacing: float | Sequence[float] | None = None
    window: tuple[float, float] | None = None
    crop: Literal["random", "center", "grid"] = "random"
    patches: int | None = None
    foreground: float = 0
    overlap: float = 0
    flip: bool | tuple[int, ...] = False
    orientation: str | None = None
    size: int | Sequence[int] | None = None
    like: str | None = None
    fill_gaps: bool = False
    partial: bool = False
    align: Literal["affine", "voxels"] | None = None
    max_voxels: int = 1 << 30
    timeout: float = TIMEOUT

    def __post_init__(self) -> None:
        check = Checks(self)
        check.positive("timeout", optional=False)
        check.positive("patch", whole=True, axes=3)
        check.positive("size", whole=True, axes=3)
        check.positive("spacing", axes=3)
        check.positive("patches", whole=True)
        check.positive("max_voxels", whole=True, optional=False)
        check.interval("window")
        check.that(not self.window or self.window[0] < self.window[1], "window is a lowest and a higher value")
        check.choice("crop", "random", "center", "grid")
        check.choice("align", "affine", "voxels", None)
        check.that(is_number(self.foreground) and 0 <= self.foreground <= 1, "foreground is a share from 0 to 1")
        check.that(is_number(self.overlap) and 0 <= self.overlap < 1, "overlap is a share from 0 to under 1")
        axes = isinstance(self.flip, tuple | list) and set(self.flip) <= {0, 1, 2}
        check.that(axes or isinstance(self.flip, bool), "flip is True, or a tuple of axes from 0 to 2")
        letters = str(self.orientation or "RAS").translate(str.maketrans("LPI", "RAS"))
        check.that(sorted(letters) == ["A", "R", "S"], "orientation has one each of R or L, A or P, and S or I")
        check.that(not (self.size and self.spacing), "pass size or spacing, not both")
        is_random = self.patch and self.crop == "random"
        check.that(is_random or not (self.patches or self.foreground), "patches and foreground need random patches")
        check.that(self.patch or self.crop != "grid", "a grid needs patch=")
        check.that(self.crop == "grid" or not self.overlap, 'overlap needs crop="grid"')
        check.that(self.crop != "grid" or not self.flip, "the patches of a grid are not flipped")
        own = {field.name for field in fields(self) if getattr(self, field.name) != field.default}
        check.that(not self.like or own <= {"like", "window", "max_voxels"}, "beside like, pass only a window")

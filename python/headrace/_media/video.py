"""How to decode a column of videos."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from .options import TIMEOUT, Checks, Time


@dataclass(frozen=True)
class Video:
    """Decodes a clip of each video to uint8 [T, C, H, W] in RGB, for `Dataset.decode`.

    The column `NAME_times` says when each frame is shown, in seconds from the video's first.

    Attributes:
        frames: Frames in a clip. If the video ends first, its last frame is repeated.
        fps: Takes the frames that are on show at this rate, whatever the video's own.
        stride: Takes every so many frames, in place of `fps`. By default, each one.
        size: The side of a square, or (height, width). By default, the video's own.
        crop: "center" and "random" resize the shorter side and cut out a part, "random_resized" cuts out a random part
            and resizes that, and "none" stretches the whole frame. All frames of a clip get the same.
        clip: Where the clip lies: at "random", at the "center", or with `clips`, "even"ly spaced from start to end.
            "whole" spreads its frames over all of the video.
        start: Clips lie after this time: seconds, or the name of a column of them.
        end: Clips lie before this time.
        clips: Takes so many clips of each video, along a first axis.
        resize: The shorter side before the crop, such as 256 for a size of 224. By default the frame just covers.
        scale: The least and most of the frame's area that "random_resized" takes.
        ratio: The least and most width over height of that crop.
        flip: Mirrors half of the clips, at random.
        max_pixels: A video with larger frames is a bad sample.
        timeout: A file whose decoding takes more seconds is a bad sample. Waits for the store do not count.
    """

    __module__ = "headrace"

    frames: int = 16
    _: KW_ONLY
    fps: float | None = None
    stride: int | None = None
    size: int | Sequence[int] | None = None
    crop: Literal["center", "random", "random_resized", "none"] = "center"
    clip: Literal["random", "center", "even", "whole"] = "random"
    start: Time = None
    end: Time = None
    clips: int | None = None
    resize: int | None = None
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    flip: bool = False
    max_pixels: int = 8192 * 4608
    timeout: float = TIMEOUT

    def __post_init__(self) -> None:
        check = Checks(self)
        check.positive("timeout", optional=False)
        for name in ("frames", "clips", "max_pixels", "stride", "resize"):
            check.positive(name, whole=True, optional=name not in ("frames", "max_pixels"))
        check.positive("fps")
        check.positive("size", whole=True, axes=2)
        check.choice("crop", "center", "random", "random_resized", "none")
        check.choice("clip", "random", "center", "even", "whole")
        check.times("start", "end")
        check.interval("scale", 0, 1)
        check.interval("ratio", 0)
        check.that(not (self.fps and self.stride), "pass fps or stride, not both")
        check.that(self.clip != "whole" or not (self.fps or self.stride), 'clip="whole" takes no fps or stride')
        check.that(not self.clips or self.clip in ("random", "even"), 'several clips are "random" or "even"')
        check.that(self.size or self.crop in ("center", "none"), "a random crop needs a size")
        check.that(
            not self.resize or (self.size and self.crop in ("center", "random")),
            'resize needs a size, and a crop that is "center" or "random"',
        )

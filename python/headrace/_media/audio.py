"""How to decode a column of sound files."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

from .options import TIMEOUT, Checks, Time


@dataclass(frozen=True)
class Audio:
    """Decodes WAV, FLAC, MP3, Ogg, Opus and the sound of videos to float32, for `Dataset.decode`.

    A batch is padded with zeros, and the column `NAME_length` counts each one's own samples.

    Attributes:
        rate: Samples a second. None keeps each file's own, and gives it in the column `NAME_rate`.
        mono: Averages the channels to [samples]. Otherwise a sound is [channels, samples].
        seconds: Takes a clip of this length. Like the next three, it may name a column.
        start: Only what lies after this time is read.
        end: Only what lies before this time is read.
        duration: The time from `start` to the end, in place of `end`. A NeMo manifest's `offset` and `duration` need
            not be named.
        clip: Where a clip of `seconds` lies: at "random", at the "center" or at the "start". By default at random,
            unless there is a start and no end.
        max_seconds: A sound that would be longer is a bad sample.
        timeout: A file whose decoding takes more seconds is a bad sample. Waits for the store do not count.
    """

    __module__ = "headrace"

    rate: int | None = 16000
    mono: bool = True
    _: KW_ONLY
    seconds: Time = None
    start: Time = None
    end: Time = None
    duration: Time = None
    clip: Literal["random", "center", "start"] | None = None
    max_seconds: float = 7200
    timeout: float = TIMEOUT

    def __post_init__(self) -> None:
        check = Checks(self)
        check.positive("timeout", optional=False)
        check.positive("rate", whole=True)
        check.positive("max_seconds", optional=False)
        check.times("seconds", "start", "end", "duration")
        check.choice("clip", "random", "center", "start", None)
        check.that(self.seconds != 0 and self.duration != 0, "seconds and duration are more than 0")
        check.that(self.end is None or self.duration is None, "pass end or duration, not both")
        check.that(self.clip is None or self.seconds, "clip needs seconds")

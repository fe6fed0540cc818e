"""Chooses a stretch of a sound, and brings it to one rate."""

import random
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._chain import Chain
from .._engine import ArgumentError
from .._mapping.native import Padded
from .._mapping.steps import BadSample
from .audio import Audio
from .job import Sample, opened
from .options import named_columns, place, seconds
from .sound_files import Sound, open_sound, open_wav

# A seek in a compressed file takes several requests, so one of this size is fetched whole.
_WHOLE = 4 << 20
_MOST_VALUES = 1 << 30
_LEAST_RATE = 100


def as_in_manifest(column: str, audio: Audio, chain: Chain) -> Audio:
    """A row of a NeMo manifest stands for a part of its file."""
    paths, names = {"audio_filepath"}, ["offset", "duration"]
    for step in chain.recipe_for_stream:
        if step["kind"] == "rename":
            paths, names = {step["names"].get(p, p) for p in paths}, [step["names"].get(n, n) for n in names]
        elif step["kind"] == "files":
            paths |= {
                name for name, text in step.get("templates", {}).items() if any(f"{{{p}}}" in text for p in paths)
            }
    if column not in paths or (audio.start, audio.end, audio.duration) != (None, None, None):
        return audio
    offset, duration = (name if name in chain.schema.names else None for name in names)
    left_out = {name for source in chain.sources for name in source.outline.get("left_out", ())}
    if "offset" in left_out or (offset and "duration" in left_out):
        raise ArgumentError(
            f"the rows of {chain.label} stand for parts of their files: add offset and duration to columns=, "
            "or pass hr.Audio(start=0) for the whole files"
        )
    if not offset:
        return audio
    clip = audio.clip or ("random" if isinstance(audio.seconds, int | float) else None)
    return replace(audio, start=offset, duration=duration, clip=clip)


@dataclass(frozen=True)
class Sounds:
    column: str
    audio: Audio
    extra = "audio"
    multiplies = False
    has_one_shape = True

    @property
    def decoders(self) -> dict[str, Any]:
        return {self.column: self.audio}

    @property
    def _times(self) -> tuple[Any, ...]:
        return self.audio.start, self.audio.end, self.audio.duration, self.audio.seconds

    @property
    def numbers(self) -> tuple[str, ...]:
        return named_columns(*self._times)

    @property
    def added(self) -> tuple[str, ...]:
        return (f"{self.column}_length", f"{self.column}_rate")[: 1 if self.audio.rate else 2]

    @property
    def is_lazy(self) -> bool:
        return any(time is not None for time in self._times)

    @property
    def padded(self) -> Padded:
        clip, rate = self.audio.seconds, self.audio.rate
        least = round(clip * rate) if rate and clip and not isinstance(clip, str) else 0
        return Padded(self.column, self.added[0], 1 if self.audio.mono else 2, least)

    def prefetch(self, sample: Sample, draws: random.Random) -> None:
        with opened(sample, self.column) as file:
            if wav := open_wav(file):
                file.at(*wav.extent(*self._stretch(wav, sample, draws)))
            elif file.size <= _WHOLE:
                file.hold([(0, file.size)])

    def decode(self, sample: Sample, draws: random.Random) -> list[dict[str, Any]]:
        import soxr

        audio = self.audio
        with opened(sample, self.column) as file:
            sound = open_sound(file, audio.max_seconds)
            first, stop = self._stretch(sound, sample, draws)
            samples = sound.read(first, stop)
        if audio.mono:
            count = sound.channels
            samples = samples[:, 0] if count == 1 else samples @ np.full(count, 1 / count, np.float32)
        if (rate := audio.rate or sound.rate) != sound.rate:
            samples = soxr.resample(samples, sound.rate, rate)
        if clip := seconds(sample, audio.seconds):
            samples = samples[: round(clip * rate)]
        samples = np.ascontiguousarray(samples.T)
        return [{self.column: samples, **dict(zip(self.added, (samples.shape[-1], rate), strict=False))}]

    def _stretch(self, sound: Sound, sample: Sample, draws: random.Random) -> tuple[int, int]:
        audio, rate = self.audio, sound.rate
        if rate < _LEAST_RATE:
            raise BadSample(f"it declares {rate} samples a second")
        start, end, duration, clip = (seconds(sample, time) for time in self._times)
        first = round((start or 0) * rate)
        stop = first + round(duration * rate) if duration else sound.length if end is None else round(end * rate)
        if first >= (stop := min(stop, sound.length)):
            whole = sound.length / rate
            raise BadSample(f"nothing lies from {first / rate:g} s to {stop / rate:g} s of this sound of {whole:g} s")
        if clip and (length := int(np.ceil(clip * rate - 1e-6))) < stop - first:
            is_open = audio.start is not None and audio.end is None and audio.duration is None
            where = audio.clip or ("start" if is_open else "random")
            first += place({"start": 0, "center": 0.5, "random": draws.random()}[where], stop - first - length)
            stop = first + length
        if stop - first > audio.max_seconds * rate or (stop - first) * sound.channels > _MOST_VALUES:
            raise BadSample(
                f"it declares {(stop - first) / rate:,.0f} s in {sound.channels} channels, which is over "
                f"max_seconds={audio.max_seconds:g} or 4 GiB: take a part with seconds="
            )
        return first, stop

"""Reads a stretch of a sound file as float32 [samples, channels], each format with the library that is best at it."""

import struct
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .._mapping.steps import BadSample
from .demux import open_container
from .files import File, cut_short
from .mp4 import open_mp4

Samples = NDArray[np.float32]
_HEAD = 8 << 10
# A writer that cannot seek leaves one of these, or a larger one, as the length of a WAV.
_UNKNOWN_SIZES = (0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF)
_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_MOST_CHUNKS, _LONGEST_OGG_PAGE, _OGG_LAST_PAGE = 64, 65307, 4
# Decoders of lossy sound are right only some frames after a seek.
_RUN_UP_SECONDS = 0.5


class Sound(Protocol):
    rate: int
    channels: int
    # In samples.
    length: int

    def read(self, first: int, stop: int) -> Samples: ...


def open_sound(file: File, most_seconds: float) -> Sound:
    return open_wav(file) or _open_flac(file) or _open_other(file, most_seconds)


def _open_other(file: File, most_seconds: float) -> Sound:
    import soundfile

    try:
        sound = _Sndfile(file, soundfile.SoundFile(file.stream()))
    except soundfile.LibsndfileError:
        return _Ffmpeg(file, most_seconds)
    return sound if sound.is_measured() else _Ffmpeg(file, most_seconds)


@dataclass
class Wav:
    """Plain samples, so that a stretch of time is a range of bytes."""

    file: File
    rate: int
    channels: int
    length: int
    offset: int
    dtype: "np.dtype[Any]"

    def extent(self, first: int, stop: int) -> tuple[int, int]:
        width = self.channels * self.dtype.itemsize
        return self.offset + first * width, (stop - first) * width

    def read(self, first: int, stop: int) -> Samples:
        stored = np.frombuffer(self.file.at(*self.extent(first, stop)), self.dtype).reshape(-1, self.channels)
        scale = 1 if self.dtype.kind == "f" else 2.0 ** (1 - 8 * self.dtype.itemsize)
        return np.multiply(stored, scale, dtype=np.float32)  # type: ignore[no-any-return]


def open_wav(file: File) -> Wav | None:
    """Checks the length of any WAV, as libsndfile does not. Packed and compressed samples are left to that."""
    head = bytes(file.at(0, _HEAD)[:12])
    if head[:4] != b"RIFF" or head[8:12] != b"WAVE":
        return None
    at, form = 12, b""
    for _ in range(_MOST_CHUNKS):
        if at + 8 > file.size:
            raise cut_short(at + 8, file.size)
        kind, size = struct.unpack("<4sI", file.at(at, 8))
        at += 8
        if kind == b"data":
            break
        form = bytes(file.at(at, 26)) if kind == b"fmt " else form
        at += size + size % 2
    if kind != b"data" or len(form) < 16:
        return None
    if at + size > file.size and size not in _UNKNOWN_SIZES:
        raise cut_short(at + size, file.size)
    code, channels, rate, _, width, bits = struct.unpack_from("<HHIIHH", form)
    code = int.from_bytes(form[24:], "little") if code == _EXTENSIBLE else code
    dtype = {(_PCM, 16): "<i2", (_PCM, 32): "<i4", (_FLOAT, 32): "<f4"}.get((code, bits))
    if dtype is None or not (size and channels and rate) or width * 8 != channels * bits:
        return None
    return Wav(file, rate, channels, min(size, file.size - at) // width, at, np.dtype(dtype))


class _Sndfile:
    def __init__(self, file: File, sound: Any) -> None:
        self._file, self._sound = file, sound
        self.rate, self.channels, self.length = sound.samplerate, sound.channels, sound.frames
        if sound.format == "OGG" and not _ends_with_last_page(file):
            raise BadSample("the file is cut short: its last page is missing")

    def is_measured(self) -> bool:
        """Of an MP3 with no count of its frames, libsndfile guesses the length, and stops there."""
        if self._sound.format != "MP3":
            return bool(self.length < 1 << 62)
        head = bytes(self._file.at(0, 10))
        tag = 10 + sum(byte << 7 * (3 - i) for i, byte in enumerate(head[6:])) if head[:3] == b"ID3" else 0
        frame = bytes(self._file.at(tag, 64))
        return b"Xing" in frame or b"Info" in frame

    def read(self, first: int, stop: int) -> Samples:
        lossy = self._sound.format in ("MP3", "OGG")
        if early := max(0, first - lossy * int(_RUN_UP_SECONDS * self.rate)):
            self._sound.seek(early)
        return _complete(self._sound.read(stop - early, "float32", always_2d=True)[first - early :], stop - first)


def _complete(samples: Samples, wanted: int) -> Samples:
    if len(samples) != wanted:
        raise BadSample(f"the file is damaged or cut short: it has {len(samples):,} of {wanted:,} samples")
    return samples


@dataclass
class _Flac:
    """dr_flac takes two thirds of libFLAC's time for a whole file. It leaves out a frame whose checksum is wrong."""

    file: File
    rate: int
    channels: int
    length: int

    def read(self, first: int, stop: int) -> Samples:
        import miniaudio
        import soundfile

        if stop - first < self.length:
            return _Sndfile(self.file, soundfile.SoundFile(self.file.stream())).read(first, stop)
        samples = np.frombuffer(miniaudio.flac_read_f32(self.file.whole()).samples, np.float32)
        return _complete(samples.reshape(-1, self.channels), self.length)


def _open_flac(file: File) -> _Flac | None:
    """Its first block has 20 bits of rate, 3 of channels, 5 of depth and 36 of length, which may be unknown."""
    head = bytes(file.at(0, 26))
    bits = int.from_bytes(head[18:], "big")
    length = bits & ((1 << 36) - 1)
    if head[:4] != b"fLaC" or not length or 1 + (bits >> 36 & 31) not in (8, 16, 24):  # libsndfile's depths
        return None
    return _Flac(file, bits >> 44, 1 + (bits >> 41 & 7), length)


def _ends_with_last_page(file: File) -> bool:
    tail = bytes(file.at(max(0, file.size - _LONGEST_OGG_PAGE), _LONGEST_OGG_PAGE))
    page = tail[max(0, tail.rfind(b"OggS\0")) :]
    if len(page) < 27 or not page[5] & _OGG_LAST_PAGE:
        return False
    return len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])


class _Ffmpeg:
    """Decodes all of the sound at once, as only that tells its length to the sample."""

    def __init__(self, file: File, most_seconds: float) -> None:
        import av

        open_mp4(file)  # refuses one that is cut short
        container, stream = open_container(file, "audio")
        stream.codec_context.options = {"err_detect": "explode"}
        packed, parts, self.length = av.AudioResampler("flt"), [], 0
        for decoded in container.decode(stream):
            for frame in packed.resample(decoded):
                self.rate, self.channels = frame.sample_rate, frame.layout.nb_channels
                parts.append(frame.to_ndarray().reshape(-1, self.channels))
                self.length += frame.samples
                if self.length > most_seconds * self.rate:
                    raise BadSample(f"it is longer than max_seconds={most_seconds:g}")
        if not parts:
            raise BadSample("it has no sound")
        self._samples: Samples = np.concatenate(parts)

    def read(self, first: int, stop: int) -> Samples:
        return self._samples if stop - first == self.length else self._samples[first:stop].copy()

"""One value as HTML. Whatever comes from the data is escaped, or is base64 under a type of our own choice."""

import base64
import copy
import html
import io
import re
import wave
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .._blob import BlobFile
from .._media import Audio, Video, Volume
from . import pictures
from .columns import Columns
from .words import describe

_LONGEST_TEXT = 300
# A notebook stores all that it shows.
_LARGEST_PLAYED, _LARGEST_OPENED, _LONGEST_SOUND, _MOST_FRAMES = 8 << 20, 32 << 20, 60, 32
_PLAYED = {
    rb"RIFF....WAVE": "audio/wav",
    rb"fLaC": "audio/flac",
    rb"OggS": "audio/ogg",
    rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]": "audio/mpeg",
    rb"....ftypM4A": "audio/mp4",
    rb"....ftyp(?!hei|avi|mif)": "video/mp4",
    rb"\x1a\x45\xdf\xa3": "video/webm",
}


def cell(sample: Mapping[str, Any], name: str, columns: Columns) -> str:
    value = sample.get(name)
    words = html.escape(describe(value, columns.classes(name), _LONGEST_TEXT))
    if isinstance(value, dict):  # as the Hub stores a file
        value = value.get("bytes")
    elif isinstance(value, list) and value and isinstance(value[0], bytes):
        value = value[len(value) // 2]
    elif isinstance(value, BlobFile) and value.size <= _LARGEST_PLAYED:
        value = _content(value)
    elif isinstance(value, Image.Image):
        value = np.asarray(pictures.from_file(value))
    shown = _shown({**sample, name: value}, name, columns)
    return f"{shown}<br><small>{words}</small>" if shown else words


def _content(file: BlobFile) -> bytes:
    own = copy.copy(file)
    own.seek(0)
    return own.read()


def _shown(sample: Mapping[str, Any], name: str, columns: Columns) -> str | None:
    value = sample[name]
    if isinstance(value, bytes) and len(value) > _LARGEST_OPENED:
        return None
    if columns.is_mask(name) and (ids := pictures.ids_of(value, columns.spec(name))) is not None:
        return _image(pictures.painted(ids, pictures.fitted(*ids.shape[::-1])).convert("RGB"))
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.size:
        return _array(sample, name, columns)
    if not isinstance(value, bytes):
        return None
    if picture := pictures.opened(value):
        return _image(pictures.annotated(pictures.from_file(picture), sample, name, columns))
    kind = next((kind for magic, kind in _PLAYED.items() if re.match(magic, value, re.DOTALL)), None)
    return _player(kind, value) if kind and len(value) <= _LARGEST_PLAYED else None


def _array(sample: Mapping[str, Any], name: str, columns: Columns) -> str | None:
    value, decoder, options = sample[name], columns.decoders.get(name), columns.spec(name).get("image")
    if isinstance(decoder, Audio) and value.ndim <= 2 and (rate := decoder.rate or sample.get(f"{name}_rate")):
        return _player("audio/wav", _wav(np.atleast_2d(value)[:2, : sample.get(f"{name}_length")], int(rate)))
    if isinstance(decoder, Volume) and value.ndim == 4:
        value = value[:1, value.shape[1] // 2]
    elif value.ndim == 4 and pictures.is_picture(value.shape[1:]):
        frames = [pictures.from_pixels(frame, options) for frame in value[:: -(-len(value) // _MOST_FRAMES)]]
        frames = [frame.resize(pictures.fitted(*frame.size)) for frame in frames]
        return _image(*frames) if isinstance(decoder, Video) else " ".join(map(_image, frames))
    elif columns.spec(name).keys() & {"boxes", "keypoints"} or not (
        pictures.is_picture(value.shape) or (options and value.ndim == 3)
    ):
        return None
    return _image(pictures.annotated(pictures.from_pixels(value, options), sample, name, columns))


def _address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _image(first: Image.Image, *later: Image.Image) -> str:
    """With later frames, it moves."""
    file = io.BytesIO()
    first.save(file, "WEBP", quality=90, save_all=True, append_images=later, duration=125)
    return f'<img src="{_address("image/webp", file.getvalue())}">'


def _player(kind: str, content: bytes) -> str:
    tag = kind.partition("/")[0]
    return f'<{tag} controls style="width: 256px" src="{_address(kind, content)}"></{tag}>'


def _wav(channels: NDArray[Any], rate: int) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as out:
        out.setparams((len(channels), 2, rate, 0, "NONE", ""))
        out.writeframes(
            (np.nan_to_num(channels[:, : _LONGEST_SOUND * rate].T).clip(-1, 1) * 32767).astype("<i2").tobytes()
        )
    return file.getvalue()

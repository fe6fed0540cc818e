"""Views that the engine applies to each sample."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _image, _media
from ._annotations import MASK_TYPES, Mask, dtype_name
from ._blob import Blob
from ._chain import Chain
from ._engine import ArgumentError
from ._lists import as_files
from ._stages.chain import streamed_windows
from ._transforms import after_map


def _merged(mapping: Mapping[str, Any] | None, named: dict[str, Any], usage: str) -> dict[str, Any]:
    if mapping and not hasattr(mapping, "keys"):
        raise ArgumentError(f"{usage}, or a dict of such, not {mapping!r}")
    return {**(mapping or {}), **named}


def decode(chain: Chain, columns: Mapping[str, Any] | None, named: dict[str, Any]) -> Chain:
    decoders = _merged(columns, named, "decode takes column=headrace.Image(...)")
    stored = [name for name, each in decoders.items() if each is None]
    decoders = {name: each for name, each in decoders.items() if each is not None}
    images = {name: each for name, each in decoders.items() if _image.takes(each)}
    blobs = [name for name, each in decoders.items() if isinstance(each, Blob)]
    media = {name: each for name, each in decoders.items() if isinstance(each, _media.KINDS)}
    if not decoders or len(images) + len(blobs) + len(media) < len(decoders):
        raise ArgumentError(f"decode takes column=headrace.Image(...), Mask, Video, Blob or the like, not {decoders}")
    masks = {}
    if any(isinstance(each, _media.Volume) for each in media.values()):
        masks = {name: images.pop(name) for name, each in decoders.items() if isinstance(each, Mask) and not each.of}
        if any(each != Mask(dtype=each.dtype) or dtype_name(each.dtype) not in MASK_TYPES for each in masks.values()):
            raise ArgumentError('a volume\'s mask takes only dtype="int64" or "uint8". That of an image needs of= here')
    if chain.transforms and not _media.can_decode_more(chain):
        return after_map(chain, "decode")
    view = as_files(chain, _image.files_among(decoders), single=images)
    if blobs:
        view = view.derive({"kind": "pointers", "columns": blobs})
    if images:
        view = view.derive({**_image.step_of(images), **({"stored": stored} if stored else {})})
    return _media.decode(view, media, masks) if media else view


def rename(chain: Chain, names: Mapping[str, str] | None, named: dict[str, str]) -> Chain:
    changes = _merged(names, named, 'rename takes old="new"')
    if not all(isinstance(name, str) for pair in changes.items() for name in pair):
        raise ArgumentError(f'rename takes old="new", with names as text, not {changes}')
    if chain.transforms:
        return after_map(chain, "rename", changes)
    return chain.derive({"kind": "rename", "names": changes})


def windows(
    chain: Chain,
    length: int,
    column: str | None,
    *,
    shift: bool,
    separator: int | None,
    eos: int | None,
    fit: str,
    boundaries: bool,
) -> Chain:
    """Stored tokens that were counted are cut by arithmetic, and all others in the stream."""
    try:
        numbers = {"length": length, "separator": separator, "eos": eos}
        whole = {name: int(np.int64(operator.index(n))) for name, n in numbers.items() if n is not None}
    except (TypeError, OverflowError):
        raise ArgumentError(f"windows takes whole numbers, not {numbers}") from None
    settings = {"column": column, "shift": bool(shift), **whole}
    if fit == "cut" and chain.counted and not chain.transforms:
        view = chain.derive({"kind": "windows", **settings})
    elif any(abs(whole.get(name, 0)) >= 2**31 for name in ("separator", "eos")):
        raise ArgumentError(f"windows that are made in the stream take tokens of 32 bits, not {numbers}")
    else:
        view = streamed_windows(chain, {**settings, "fit": str(fit)})
    view.boundaries = bool(boundaries)
    return view

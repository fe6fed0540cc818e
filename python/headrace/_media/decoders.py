"""The function that decodes a sample's media, and the view that has it."""

import contextlib
import random
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import pyarrow as pa

from .._chain import Chain
from .._deadline import deadline
from .._engine import ArgumentError, ColumnError, Error
from .._mapping.native import Native, Padded, natives, only_decodes
from .._sampler import engine_batches
from .._stages.chain import with_step
from .._stages.steps import Multiply
from .._transforms import mapped
from .apart import Hung, call_apart
from .audio import Audio
from .clips import Clips
from .job import Job, Sample
from .patches import Patches
from .sounds import Sounds, as_in_manifest
from .video import Video
from .volume import Volume

_LATE_SECONDS = 10
_NEEDED = {
    "video": ("av",),
    "audio": ("av", "miniaudio", "soundfile", "soxr"),
    "medical": ("isal", "nibabel", "pydicom", "scipy"),
}


@dataclass
class Decoders(Native):
    """All columns draw the same numbers, so that files of one length are cut alike."""

    jobs: tuple[Job, ...]
    is_lazy: bool

    def __post_init__(self) -> None:
        self.__qualname__ = "decode"
        self.padded: tuple[Padded, ...] = tuple(job.padded for job in self.jobs if isinstance(job, Sounds))
        self.has_one_shape = all(job.has_one_shape for job in self.jobs)
        self.multiplies = any(job.multiplies for job in self.jobs)

    def prefetch(self, sample: Sample, draw: int) -> None:
        seed = random.Random(draw).getrandbits(64)
        for job in self.jobs:
            if job.is_lazy:
                job.prefetch(sample, random.Random(seed))

    def __call__(self, sample: dict[str, Any]) -> Any:
        needed = {name: sample[name] for job in self.jobs for name in (*job.decoders, *job.numbers)}
        decode = partial(_decode, self.jobs, needed, random.getrandbits(64))
        samples = [sample | made for made in (decode() if Native.may_crash else self._apart(decode))]
        return samples if self.multiplies else samples[0]

    def _apart(self, decode: Callable[[], list[dict[str, Any]]]) -> list[dict[str, Any]]:
        began = time.monotonic()
        try:
            return call_apart(decode)
        except Hung:
            if time.monotonic() - began < min(map(_timeout, self.jobs)) + _LATE_SECONDS:
                raise
        return call_apart(decode)  # the job may have been suspended


def _timeout(job: Job) -> float:
    return float(job.decoders[job.column].timeout)


def _decode(jobs: tuple[Job, ...], sample: Sample, seed: int) -> list[dict[str, Any]]:
    parts = []
    for job in jobs:
        with deadline(_timeout(job)):
            parts.append(job.decode(sample, random.Random(seed)))
    if len({len(part) for part in parts} - {1}) > 1:
        raise Error("its volumes have grids of different sizes: decode all but one with hr.Volume(like=...)")
    return [{k: v for part in parts for k, v in part[i % len(part)].items()} for i in range(max(map(len, parts)))]


def _earlier_jobs(chain: Chain) -> tuple[Job, ...]:
    native = next(natives(chain.transforms[:1], within_stages=True), None)
    return native.jobs if isinstance(native, Decoders) else ()


def can_decode_more(chain: Chain) -> bool:
    """It can if no function has seen or renamed its columns."""
    return len(chain.transforms) == 1 and only_decodes(chain.transforms)


def decoders_of(chain: Chain) -> dict[str, Any]:
    """What decodes each column of video, audio or volumes, by its stored name."""
    return {column: decoder for job in _earlier_jobs(chain) for column, decoder in job.decoders.items()}


def _jobs_for(decoders: Mapping[str, Any], masks: Mapping[str, Any], chain: Chain) -> list[Job]:
    jobs: list[Job] = [Clips(name, each) for name, each in decoders.items() if isinstance(each, Video)]
    jobs += [Sounds(n, as_in_manifest(n, each, chain)) for n, each in decoders.items() if isinstance(each, Audio)]
    volumes = {name: each for name, each in decoders.items() if isinstance(each, Volume)}
    leading = {name: each for name, each in volumes.items() if not each.like}
    for name, each in volumes.items():
        if each.like and each.like not in leading:
            raise ArgumentError(f"{name!r} is like {each.like!r}, which this call gives no hr.Volume of its own")
        if each.foreground and not masks:
            raise ArgumentError("foreground needs a mask: decode(image=hr.Volume(...), mask=hr.Mask())")
    if masks and len(leading) > 1:
        first = next(iter(leading))
        raise ArgumentError(f"a mask belongs to one volume: decode the others with hr.Volume(like={first!r})")
    for name, each in leading.items():
        jobs.append(Patches(name, each, {n: other for n, other in volumes.items() if other.like == name} | dict(masks)))
    return jobs


def decode(chain: Chain, decoders: Mapping[str, Any], masks: Mapping[str, Any]) -> Chain:
    """Takes a chain that has no transforms, or that only decodes."""
    schema, taken = chain.schema, set(decoders_of(chain))
    jobs = _jobs_for(decoders, masks, chain)
    for job in jobs:
        if missing := [name for name in _NEEDED[job.extra] if find_spec(name) is None]:
            raise Error(f"decoding this needs {', '.join(missing)}: install Headrace with its extra [{job.extra}]")
        _check_columns(job, schema, taken)
    lazy = [name for job in jobs if job.is_lazy for name in job.decoders if _is_file(schema.field(name).type)]
    volumes = [name for job in jobs if isinstance(job, Patches) for name in job.decoders if name in lazy]
    packed = _packed(chain, volumes)
    lazy = [name for name in lazy if name not in packed]
    view = chain.derive({"kind": "pointers", "columns": lazy}) if lazy else chain
    was_lazy = any(native.is_lazy for native in natives(chain.transforms, within_stages=True))
    function = Decoders((*_earlier_jobs(chain), *jobs), was_lazy or bool(lazy))
    view = view.with_transforms()
    return with_step(view, Multiply, function, False) if function.multiplies else mapped(view, function, False)


def _packed(chain: Chain, columns: list[str]) -> list[str]:
    """Those whose first file is in gzip. Such files are needed whole, so the engine fetches them as it does any."""
    if not columns or not chain.ranged:
        return []
    view = chain.with_transforms().derive({"kind": "pointers", "columns": columns})
    options = {"batch_size": 1, "accumulate": 1, "world_size": 1}
    with contextlib.closing(engine_batches(view, {"loader": options}, "numpy")) as stream:
        first = stream.next()
    return [name for name in columns if first.rows and getattr(first.batch[name][0], "name", "").endswith(".gz")]


def _is_file(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _check_columns(job: Job, schema: pa.Schema, taken: set[str]) -> None:
    for name in (*job.decoders, *job.numbers):
        if name not in schema.names:
            raise ColumnError(f"there is no column {name!r}: the columns are {', '.join(schema.names)}")
    for name, decoder in job.decoders.items():
        kind = schema.field(name).type
        is_series = isinstance(job, Patches) and _is_file(getattr(kind, "value_type", kind))
        if name in taken:
            raise ArgumentError(f"column {name!r} is decoded already: give each column one decoder")
        if not (_is_file(kind) or is_series):
            raise ArgumentError(f"hr.{type(decoder).__name__} needs a column of files, and {name!r} holds {kind}")
    for name in job.numbers:
        kind = schema.field(name).type
        if not any(test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)):
            raise ArgumentError(f"a time is a number of seconds, and column {name!r} holds {kind}")
    for name in set(job.added) & set(schema.names):
        raise ArgumentError(f"decoding adds a column {name!r}, and the data has one: rename that first")

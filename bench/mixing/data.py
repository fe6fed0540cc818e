"""Datasets far larger than the memory cap: one real shard of each layout, under many names."""

import gzip
import io
import json
import random
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

IMAGE_BYTES, DOCUMENT_BYTES = 110_000, 16_000


def _images(rows: int) -> list[bytes]:
    """Like JPEGs, they differ in size, and only their headers compress."""
    rng = random.Random(0)
    return [
        bytes(600) + rng.randbytes(rng.randrange(IMAGE_BYTES // 2, IMAGE_BYTES * 3 // 2) - 600) for _ in range(rows)
    ]


def _tar(path: Path, rows: int) -> None:
    with tarfile.open(path, "w") as archive:
        for row, image in enumerate(_images(rows)):
            for name, content in (f"{row:06}.jpg", image), (f"{row:06}.cls", b"%d" % row):
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


def _parquet(path: Path, rows: int, **options: Any) -> None:
    images = pa.StructArray.from_arrays([pa.array(_images(rows)), pa.nulls(rows, pa.string())], ["bytes", "path"])
    pq.write_table(pa.table({"image": images, "cls": range(rows)}), path, **options)


_hub_parquet = partial(
    _parquet,
    row_group_size=100_000_000 // IMAGE_BYTES,
    use_content_defined_chunking={"min_chunk_size": 256 << 10, "max_chunk_size": 1 << 20},
    write_page_index=True,
    compression={"cls": "snappy"},
    use_dictionary=["cls"],
)


def _jsonl(path: Path, rows: int, compress: Callable[[bytes], bytes]) -> None:
    """The text repeats itself, which saves time and leaves the order as it is."""
    rng = random.Random(0)
    paragraphs = [rng.randbytes(500).hex() for _ in range(16)]
    texts = ("".join(rng.choices(paragraphs, k=rng.randint(1, 2 * DOCUMENT_BYTES // 1000 - 1))) for _ in range(rows))
    path.write_bytes(
        compress(b"".join(json.dumps({"text": text, "cls": row}).encode() + b"\n" for row, text in enumerate(texts)))
    )


_gzip = partial(_jsonl, compress=partial(gzip.compress, compresslevel=6))
_zstd = partial(_jsonl, compress=partial(pa.Codec("zstd", 3).compress, asbytes=True))


@dataclass(frozen=True)
class Layout:
    """A way to store samples. Each has its row in the shard as the column "cls"."""

    title: str
    suffix: str
    write: Callable[[Path, int], None]
    sample_bytes: int = IMAGE_BYTES
    shard_bytes: int = 512 << 20
    index: bool = True

    @property
    def rows(self) -> int:
        return self.shard_bytes // self.sample_bytes

    def create(self, folder: Path, size: int) -> list[Path]:
        """Returns the shards of a dataset of at least that size, in stored order."""
        shards = [
            folder / f"part-{number:05}{self.suffix}" for number in range(-(-size // (self.rows * self.sample_bytes)))
        ]
        self.write(shards[0], self.rows)
        for shard in shards[1:]:
            shard.hardlink_to(shards[0])
        return shards


LAYOUTS = {
    "tar": Layout("Tar, indexed", ".tar", _tar),
    "tar-unindexed": Layout("Tar, unindexed", ".tar", _tar, index=False),
    "hub": Layout("Parquet, the Hub's, with a page index", ".parquet", _hub_parquet),
    "hub-old": Layout("Parquet, the Hub's row groups of 100", ".parquet", partial(_parquet, row_group_size=100)),
    "pyarrow": Layout("Parquet, pyarrow's default", ".parquet", _parquet),
    "gzip": Layout("JSONL, gzip", ".jsonl.gz", _gzip, DOCUMENT_BYTES, index=False),
    "gzip-small": Layout("JSONL, gzip", ".jsonl.gz", _gzip, DOCUMENT_BYTES, 32 << 20, index=False),
    "zstd": Layout("JSONL, zstd", ".jsonl.zst", _zstd, DOCUMENT_BYTES, index=False),
    "zstd-small": Layout("JSONL, zstd", ".jsonl.zst", _zstd, DOCUMENT_BYTES, 32 << 20, index=False),
}

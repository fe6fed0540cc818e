"""What is measured: the rows of each suite."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from bench.catalog import Dataset
from bench.workloads import IMAGES, TEXT, TOKENS

BATCH_SIZE = 256
DEFAULT_MEMORY = 1 << 30

# Each peer, and the format that it reads images from.
PEERS = {
    "webdataset": ("WebDataset", "tar"),
    "mosaic": ("Mosaic Streaming", "mds"),
    "litdata": ("LitData", "litdata"),
    "datasets": ("Hugging Face datasets", "parquet"),
    "dali": ("DALI, CPU", "dali"),
    "spdl": ("SPDL", "tar"),
    "ray": ("Ray Data", "parquet"),
    "energon": ("Energon", "energon"),
    "s3connector": ("S3 Connector for PyTorch", "tar"),
}


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    # A module of bench/loaders, or a bound: "limit" or "alone".
    loader: str
    dataset: Dataset
    # What is done to the samples. "map" is "decode" with the peers' Python function.
    job: Literal["stored", "decode", "map", "recipe", "tokens"] = "stored"
    # "steady" leaves the start out, and "epoch" times one whole pass with it. "bytes" only counts what a pass reads.
    method: Literal["steady", "epoch", "bytes"] = "steady"
    local: bool = False
    # A sample of TOKENS is one token, and the loader's sample is so many.
    length: int = 1
    memory: int | None = None
    open_options: dict[str, Any] = field(default_factory=dict)
    # For "bytes". Each stage is (ranks, steps), and resumes from the stage before it.
    stages: tuple[tuple[int, int | None], ...] = ((1, None),)
    batch_size: int = BATCH_SIZE
    shuffle: bool = True
    allowed: float = 1.1

    @property
    def needs_published_index(self) -> bool:
        scanned = self.dataset.format in ("tar", "jsonl")
        return self.loader == "headrace" and scanned and self.open_options.get("index", True)

    @property
    def has_workers(self) -> bool:
        return self.loader in PEERS or self.job == "map"


@dataclass(frozen=True)
class Suite:
    title: str
    rows: list[Row]
    unit: str = "Samples/s"
    seconds: float = 4
    # The others hardly depend on timing. They run once, and only when they are named.
    compares: bool = True

    def rivals(self, row: Row) -> list[Row]:
        return [peer for peer in self.rows if peer.loader in PEERS and peer.length == row.length]


def _images(format_name: str, copies: int = 8) -> Dataset:
    return Dataset(IMAGES, format_name, copies)


def _text(format_name: str) -> Dataset:
    return Dataset(TEXT, format_name, 10)


def _image_peers(suite: str, **settings: Any) -> list[Row]:
    return [Row(f"{suite}-{peer}", title, peer, _images(own), **settings) for peer, (title, own) in PEERS.items()]


def _local(rows: list[Row]) -> list[Row]:
    """The S3 connector reads only from S3."""
    readers = [row for row in rows if row.loader != "s3connector"]
    return [replace(row, name=row.name.replace("-", "-local-", 1), local=True) for row in readers]


def _tokens(length: int) -> list[Row]:
    return [
        Row(f"tokens-{length}-{loader}", f"{title}, {length:,} tokens", loader, dataset, "tokens", length=length)
        for loader, title, dataset in [
            ("headrace", "Headrace", Dataset(TOKENS, "bin", 32)),
            ("litdata", "LitData", Dataset(TOKENS, "litdata", 32)),
        ]
    ]


def _bytes(name: str, title: str, dataset: Dataset, **settings: Any) -> Row:
    return Row(f"bytes-{name}", title, "headrace", dataset, method="bytes", **settings)


_TAR = _images("tar")
# Ten times the others, and as many images as ImageNet.
_LARGE_TAR = _images("tar", 80)
_UNINDEXED = {"index": False}
_EIGHT = ((8, None),)
_EIGHT_THEN_SEVEN = ((8, _LARGE_TAR.samples // (8 * BATCH_SIZE) // 2), (7, None))

_INDEXED_TAR = Row("images-headrace-tar", "Headrace, indexed tar", "headrace", _TAR)
_OTHER_IMAGES = [
    Row("images-headrace-mds", "Headrace, MDS", "headrace", _images("mds")),
    Row("images-headrace-litdata", "Headrace, LitData chunks", "headrace", _images("litdata")),
    Row("images-headrace-unindexed", "Headrace, unindexed tar", "headrace", _TAR, open_options=_UNINDEXED),
    Row("images-headrace-parquet", "Headrace, Parquet", "headrace", _images("parquet")),
]
_TEXT = [
    Row("text-headrace-parquet", "Headrace, Parquet", "headrace", _text("parquet")),
    Row("text-headrace-jsonl", "Headrace, indexed JSONL", "headrace", _text("jsonl")),
]
# DALI and Energon are made for media.
_TEXT_FORMATS = {peer: own for peer, (_, own) in PEERS.items() if peer not in ("dali", "energon")}
_TEXT_FORMATS |= {"spdl": "jsonl", "s3connector": "jsonl"}
_DECODED = [
    Row("decode-headrace-native", "Headrace, `hr.Image`", "headrace", _TAR, "decode"),
    Row("decode-headrace-map", "Headrace, the peers' function in `ds.map`", "headrace", _TAR, "map"),
    *_image_peers("decode", job="decode"),
]

SUITES = {
    "images": Suite(
        "Image bytes",
        [
            _INDEXED_TAR,
            *_OTHER_IMAGES,
            Row(
                "images-headrace-epoch",
                "Headrace, a whole epoch of 2.9 GB with its start",
                "headrace",
                _images("tar", 2),
                method="epoch",
            ),
            *_image_peers("images"),
            Row("images-limit", "Limit: bare range reads", "limit", _TAR),
        ],
    ),
    "images-local": Suite("Image bytes from local files", _local([_INDEXED_TAR, *_image_peers("images")])),
    "text": Suite(
        "Text", [*_TEXT, *(Row(f"text-{p}", PEERS[p][0], p, _text(own)) for p, own in _TEXT_FORMATS.items())]
    ),
    "decode": Suite(
        "Decoding",
        [*_DECODED, Row("decode-alone", "Limit: the peers' function alone", "alone", _images("parquet"))],
        "Images/s",
    ),
    "decode-local": Suite("Decoding from local files", _local(_DECODED), "Images/s"),
    # The CPU sets this pace, so the peers are spared the store.
    "recipe": Suite(
        "The ImageNet recipe",
        [
            Row("recipe-headrace", "Headrace", "headrace", _TAR, "recipe", local=True),
            *(replace(row, local=row.loader != "s3connector") for row in _image_peers("recipe", job="recipe")),
        ],
        "Images/s",
    ),
    "tokens": Suite("Token sequences", [*_tokens(2048), *_tokens(512)], "Sequences/s"),
    "bytes": Suite(
        "Bytes read",
        [
            _bytes("one-rank", "One rank", _TAR),
            _bytes("eight-ranks", "8 ranks", _TAR, stages=_EIGHT),
            _bytes("large-batch", "Global batch 4,096", _TAR, stages=_EIGHT, batch_size=512),
            _bytes("unshuffled", "Unshuffled, 8 ranks", _TAR, stages=_EIGHT, shuffle=False),
            _bytes("resume", "Resumed from 8 ranks to 7 at mid-epoch", _LARGE_TAR, stages=_EIGHT_THEN_SEVEN),
            _bytes("parquet-ranks", "Parquet, 8 ranks", _images("parquet"), stages=_EIGHT, allowed=1.15),
            _bytes("text-ranks", "Parquet text, 8 ranks", _text("parquet"), stages=_EIGHT, allowed=1.15),
            _bytes("zstd", "Text, unindexed zstd", _text("zstd"), open_options=_UNINDEXED, allowed=1.15),
            *(
                _bytes(
                    row.name.replace("-headrace", ""),
                    row.title.replace("Headrace", row.dataset.workload.name.capitalize()),
                    row.dataset,
                    open_options=row.open_options,
                    allowed=1.15,
                )
                for row in [*_OTHER_IMAGES, *_TEXT]
            ),
        ],
        compares=False,
    ),
    "memory": Suite(
        "Memory",
        [
            Row("memory-tar", "Indexed tar", "headrace", _TAR),
            Row("memory-small-cap", "Indexed tar", "headrace", _TAR, memory=256_000_000),
            Row("memory-large-data", "Indexed tar, ten times the data", "headrace", _LARGE_TAR),
            Row("memory-parquet", "Parquet images", "headrace", _images("parquet")),
        ],
        seconds=20,
        compares=False,
    ),
}

"""The figures that Headrace sets out to reach."""

from collections.abc import Iterator
from dataclasses import dataclass

from bench.results import Results
from bench.suites import DEFAULT_MEMORY, PEERS, SUITES, EpochRow, TimedRow

_TAR = "images-headrace-tar"
_UNINDEXED = "images-headrace-unindexed"
_MEMORY_ALLOWED = 1.0


@dataclass(frozen=True)
class Target:
    title: str
    measured: float | None
    bound: float
    at_least: bool = False

    @property
    def met(self) -> bool:
        if self.measured is None:
            return False
        return self.measured >= self.bound if self.at_least else self.measured <= self.bound


def over_best(results: Results, row: str, rivals: list[str], figure: str = "samples_per_second") -> float | None:
    """A row's figure over the best rival's. It is unknown until every rival has been measured."""
    ours = results.median(row, figure)
    theirs = [value for rival in rivals if (value := results.median(rival, figure))]
    return ours / max(theirs) if ours and len(theirs) == len(rivals) else None


def peer_rows(suite: str) -> list[str]:
    return [f"{suite}-{peer}" for peer in PEERS]


def _images(results: Results) -> Iterator[Target]:
    yield Target("Indexed tar: speed over the best peer's", over_best(results, _TAR, peer_rows("images")), 6, True)
    yield Target("Indexed tar: speed over the bare reader's", over_best(results, _TAR, ["images-limit"]), 0.7, True)
    yield Target("Indexed tar: seconds to the first batch", results.median(_TAR, "first_batch_seconds"), 1)
    yield Target("Indexed tar: classes per batch", results.median(_TAR, "classes_per_batch"), 88, True)
    # The index may be cached; anything beyond the index bytes read must be data.
    on_disk = [max(0, run["peak_disk"] - run["index_bytes"]) / 1e6 for run in results.runs.get(_TAR, [])]
    yield Target("Indexed tar: MB of data on disk", round(max(on_disk), 2) if on_disk else None, 0)
    for title, files, peer, bound in [
        ("MDS", "mds", "mosaic", 3),
        ("LitData chunks", "litdata", "litdata", 3),
        ("Parquet images", "parquet", "datasets", 4),
        ("Unindexed tar", "unindexed", "webdataset", 3),
    ]:
        speed = over_best(results, f"images-headrace-{files}", [f"images-{peer}"])
        yield Target(f"{title}: speed over that of {peer}", speed, bound, True)
    mixing = over_best(results, _UNINDEXED, ["images-webdataset"], "classes_per_batch")
    yield Target("Unindexed tar: classes per batch over those of webdataset", mixing, 1, True)
    yield Target("Unindexed tar: seconds to the first batch", results.median(_UNINDEXED, "first_batch_seconds"), 2)


def _text(results: Results) -> Iterator[Target]:
    for title in ("Parquet", "JSONL"):
        speed = over_best(results, f"text-headrace-{title.lower()}", peer_rows("text"))
        yield Target(f"{title}: speed over the best peer's", speed, 15, True)


def _bytes(results: Results) -> Iterator[Target]:
    for row in SUITES["bytes"]:
        assert isinstance(row, EpochRow)
        yield Target(f"{row.title}: read over stored", results.median(row.name, "read_ratio"), row.allowed)


def _memory(results: Results) -> Iterator[Target]:
    for row in SUITES["memory"]:
        assert isinstance(row, TimedRow)
        cap, peaks = row.memory or DEFAULT_MEMORY, results.values(row.name, "engine_memory")
        title = f"{row.title}: the engine's highest peak over {cap / 1e6:,.0f} MB"
        yield Target(title, max(peaks) / cap if peaks else None, _MEMORY_ALLOWED)


TARGETS = {"images": _images, "text": _text, "bytes": _bytes, "memory": _memory}

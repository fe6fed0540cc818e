"""The figures that Headrace sets out to reach."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bench.results import Results
from bench.suites import DEFAULT_MEMORY, PEERS, SUITES

_TAR = "images-headrace-tar"
_UNINDEXED = "images-headrace-unindexed"


@dataclass(frozen=True)
class Target:
    title: str
    measured: float | None
    bound: float
    at_least: bool = False

    @property
    def verdict(self) -> str:
        if self.measured is None:
            return "not measured"
        met = self.measured >= self.bound if self.at_least else self.measured <= self.bound
        return "met" if met else "**missed**"


def _peers(suite: str, but: str = "") -> list[str]:
    return [row.name for row in SUITES[suite].rows if row.loader in PEERS and row.loader != but]


def _images(results: Results) -> Iterator[Target]:
    yield Target("Indexed tar over the bare reader", results.over_best(_TAR, ["images-limit"]), 0.9, True)
    short = results.over_best("images-headrace-epoch", ["images-limit"])
    yield Target("A short epoch over the bare reader", short, 0.8, True)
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
        speed = results.over_best(f"images-headrace-{files}", [f"images-{peer}"])
        yield Target(f"{title} over {PEERS[peer][0]}", speed, bound, True)
    mixing = results.over_best(_UNINDEXED, ["images-webdataset"], "classes_per_batch")
    yield Target("Unindexed tar: classes per batch over WebDataset's", mixing, 1, True)
    yield Target("Unindexed tar: seconds to the first batch", results.median(_UNINDEXED, "first_batch_seconds"), 2)


def _text(results: Results) -> Iterator[Target]:
    for title in ("Parquet", "JSONL"):
        speed = results.over_best(f"text-headrace-{title.lower()}", _peers("text"))
        yield Target(f"{title} over the best peer", speed, 15, True)


def _decode(suite: str) -> Callable[[Results], Iterator[Target]]:
    def targets(results: Results) -> Iterator[Target]:
        native, mapped = f"{suite}-headrace-native", f"{suite}-headrace-map"
        yield Target("`hr.Image` over the best peer", results.over_best(native, _peers(suite)), 2.5, True)
        same = results.over_best(mapped, _peers(suite, but="dali"))
        yield Target("`ds.map` over the best peer that runs its function", same, 1, True)
        short = results.over_best(mapped, _peers(suite, but="dali"), "rate_from_open")
        yield Target("The same, with their starts", short, 1, True)
        yield Target("`ds.map` over its function alone", results.over_best(mapped, ["decode-alone"]), 0.95, True)
        seconds = results.median(mapped, "thread_seconds")
        yield Target("`ds.map`: ms of the trainer's thread a batch", seconds and seconds * 1000, 1)

    return targets


def _recipe(results: Results) -> Iterator[Target]:
    yield Target("Over the best peer", results.over_best("recipe-headrace", _peers("recipe")), 2.5, True)


def _tokens(results: Results) -> Iterator[Target]:
    for length in (2048, 512):
        speed = results.over_best(f"tokens-{length}-headrace", [f"tokens-{length}-litdata"])
        yield Target(f"{length:,} tokens over LitData", speed, 5, True)


def _bytes(results: Results) -> Iterator[Target]:
    for row in SUITES["bytes"].rows:
        yield Target(f"{row.title}: read over stored", results.median(row.name, "read_ratio"), row.allowed)


def _memory(results: Results) -> Iterator[Target]:
    for row in SUITES["memory"].rows:
        cap, peaks = row.memory or DEFAULT_MEMORY, results.values(row.name, "engine_memory")
        title = f"{row.title}: the engine's highest peak over {cap / 1e6:,.0f} MB"
        yield Target(title, max(peaks) / cap if peaks else None, 1)


TARGETS = {
    "images": _images,
    "text": _text,
    "decode": _decode("decode"),
    "decode-local": _decode("decode-local"),
    "recipe": _recipe,
    "tokens": _tokens,
    "bytes": _bytes,
    "memory": _memory,
}

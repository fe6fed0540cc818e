"""Results as Markdown."""

from collections.abc import Callable, Iterable, Iterator

from bench.programs import BANDWIDTH, LATENCY_MS
from bench.results import Results
from bench.suites import DEFAULT_MEMORY, SUITES, Row, Suite
from bench.targets import TARGETS

Cell = Callable[[Row], str]


def _columns(results: Results, name: str) -> dict[str, Cell]:
    suite = SUITES[name]

    def median(figure: str, style: str = ",.0f", unit: float = 1) -> Cell:
        return lambda row: "" if (value := results.median(row.name, figure)) is None else format(value / unit, style)

    def spread(row: Row) -> str:
        speeds = results.values(row.name, "samples_per_second")
        return f"{min(speeds):,.0f} to {max(speeds):,.0f}" if len(speeds) > 1 else "one run"

    def over_best_peer(row: Row) -> str:
        ratio = results.over_best(row.name, [peer.name for peer in suite.rivals(row)])
        return "" if ratio is None else f"{ratio:.2f}x"

    if name == "bytes":
        return {
            "Stored, GB": median("object_bytes", ",.1f", 1e9),
            "Data read, GB": median("data_bytes", ",.1f", 1e9),
            "Index read, MB": median("index_bytes", ",.1f", 1e6),
            "Read over stored": median("read_ratio", ".3f"),
            "Requests": median("requests"),
        }
    if name == "memory":
        return {
            "`memory`, MB": lambda row: f"{(row.memory or DEFAULT_MEMORY) / 1e6:,.0f}",
            "Engine's peak, MB": median("engine_memory", unit=1e6),
            "Trainer's growth, MB": median("trainer_growth", unit=1e6),
            "Both, shared pages once, MB": median("peak_memory", unit=1e6),
            suite.unit: median("samples_per_second"),
        }
    return {
        "Workers": median("workers"),
        suite.unit: median("samples_per_second"),
        "Range": spread,
        "Over best peer": over_best_peer,
        "With its start": median("rate_from_open"),
        "First batch, s": median("first_batch_seconds", ".1f"),
        "Trainer's thread, ms": median("thread_seconds", ".2f", 1e-3),
        "Classes per batch": median("classes_per_batch", ".1f"),
        "Memory, MB": median("peak_memory", unit=1e6),
        "Disk, MB": median("peak_disk", unit=1e6),
    }


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _setups(results: Results) -> Iterator[str]:
    for setup in results.setups:
        versions = ", ".join(f"{name} {version}" for name, version in setup["versions"].items())
        yield f"{setup['date']}, runs of at least {setup['seconds']:g} s. {setup['hardware']}. {versions}."
    yield (
        f"S3 on loopback, with {LATENCY_MS} ms to first byte and {BANDWIDTH / 1e6:.0f} MB/s a connection; local files "
        "are in the page cache. Cold, shuffled, batch 256. Figures are medians of the runs, and the range is from the "
        "slowest run to the fastest."
    )


def _suite(results: Results, suite: Suite, columns: dict[str, Cell]) -> Iterator[str]:
    rows = [row for row in suite.rows if results.runs.get(row.name)]
    filled = {title: cell for title, cell in columns.items() if any(map(cell, rows))}
    yield f"## {suite.title}"
    yield _table(["", *filled], ([row.title, *(cell(row) for cell in filled.values())] for row in rows))
    for row in suite.rows:
        for failure in results.failures.get(row.name, []):
            yield f"**{row.title} failed**: {failure}"


def _targets(results: Results, names: list[str]) -> Iterator[list[str]]:
    for name in filter(TARGETS.__contains__, names):
        for target in TARGETS[name](results):
            yield [
                f"{SUITES[name].title}. {target.title}",
                f"{'at least' if target.at_least else 'at most'} {target.bound:g}",
                "" if target.measured is None else f"{target.measured:.2f}",
                target.verdict,
            ]


def markdown(results: Results, names: list[str]) -> str:
    names = [name for name in names if any(row.name in results.runs for row in SUITES[name].rows)]
    suites = [part for name in names for part in _suite(results, SUITES[name], _columns(results, name))]
    targets = _table(["", "Bound", "Measured", "Verdict"], _targets(results, names))
    return "\n\n".join([*_setups(results), *suites, "## Targets", targets])

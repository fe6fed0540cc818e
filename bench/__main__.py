"""Runs Headrace beside other loaders, and prints the results as Markdown."""

import argparse
import sys
import time
from fnmatch import fnmatch
from pathlib import Path

from bench import measure, paths, programs, report, workers
from bench.isolation import RunFailed
from bench.results import Results, describe_setup
from bench.suites import PEERS, SUITES, Row, Suite

Chosen = list[tuple[Suite, Row]]


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all but the last two)")
    add("--only", action="append", default=[], help="a loader, `peers`, or a pattern of row names; may be repeated")
    add("--runs", type=int, default=3, help="runs of each timed row (default: 3)")
    add("--seconds", type=float, help="the least length of a run, after its start (default: 4; for memory 20)")
    add("--workers", type=int, help="the worker count of the peers and of `map`, instead of each one's best")
    add("--search", action="store_true", help="search for the best worker counts again, and keep them")
    add("--output", type=Path, default=paths.RESULTS, help="the JSON file of results")
    add("--keep", action="store_true", help="keep the rows in that file that are not run again")
    add("--reindex", action="store_true", help="publish the indexes again")
    add("--prepare", action="store_true", help="only make data and indexes, and find worker counts")
    add("--report", action="store_true", help="only print the results in the JSON file")
    add("--list", action="store_true", help="only print the names of the rows")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite is named {', '.join(unknown)}; there are {', '.join(SUITES)}")
    arguments.suites = arguments.suites or [name for name, suite in SUITES.items() if suite.compares]
    if not _chosen(arguments):
        parser.error("--only matches no row; --list shows their names")
    return arguments


def _chosen(arguments: argparse.Namespace) -> Chosen:
    def matches(row: Row, pattern: str) -> bool:
        return pattern == row.loader or (pattern == "peers" and row.loader in PEERS) or fnmatch(row.name, pattern)

    rows = [(SUITES[name], row) for name in arguments.suites for row in SUITES[name].rows]
    return [(suite, row) for suite, row in rows if any(matches(row, each) for each in arguments.only or ["*"])]


def _prepare(rows: list[Row], endpoint: str, arguments: argparse.Namespace) -> dict[str, int]:
    """Makes the data and the indexes, and returns the worker counts."""
    for row in rows:
        row.dataset.create()
    for dataset in dict.fromkeys(row.dataset for row in rows if row.needs_published_index):
        measure.publish_index(dataset, endpoint, again=arguments.reindex)
    return {
        row.name: workers.best_count(row, endpoint, arguments.search)
        if arguments.workers is None
        else arguments.workers
        for row in rows
        if row.has_workers
    }


def _run(chosen: Chosen, endpoint: str, counts: dict[str, int], arguments: argparse.Namespace) -> Results:
    results = Results.load(arguments.output) if arguments.keep and arguments.output.exists() else Results()
    results.setups.append(describe_setup(arguments.seconds or chosen[0][0].seconds))
    for _, row in chosen:
        results.runs[row.name], results.failures[row.name] = [], []
    # Rows take turns, so that a change in the machine's speed falls on all of them.
    for run in range(arguments.runs):
        for suite, row in chosen:
            if run and not suite.compares:
                continue
            began = time.monotonic()
            try:
                result = measure.once(row, endpoint, arguments.seconds or suite.seconds, run, counts.get(row.name, 0))
                results.runs[row.name].append(result)
                figure = "read_ratio" if row.method == "bytes" else "samples_per_second"
                outcome = f"{figure} {result[figure]:,.2f}"
            except RunFailed as failure:
                results.failures[row.name].append(str(failure))
                outcome = f"failed, {failure}"
            print(f"{row.name}, run {run + 1}, {time.monotonic() - began:.0f} s: {outcome}", file=sys.stderr)
            results.save(arguments.output)
    return results


def main() -> int:
    arguments = _parse_arguments()
    chosen = _chosen(arguments)
    rows = [row for _, row in chosen]
    if arguments.list:
        print(*(row.name for row in rows), sep="\n")
        return 0
    if arguments.report:
        print(report.markdown(Results.load(arguments.output), arguments.suites))
        return 0

    engine = ["./cmd/headrace"] if any(row.loader == "headrace" for row in rows) else []
    programs.build("./bench/store", "./bench/limit", *engine)
    sys.path.insert(0, str(paths.REPOSITORY / "python"))
    with programs.running_store() as endpoint:
        counts = _prepare(rows, endpoint, arguments)
        if arguments.prepare:
            return 0
        results = _run(chosen, endpoint, counts, arguments)
    print(report.markdown(results, arguments.suites))
    return int(any(results.failures[row.name] for row in rows))


if __name__ == "__main__":
    sys.exit(main())

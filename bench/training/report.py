"""The runs as Markdown."""

import math
import platform
from collections.abc import Iterator
from importlib.metadata import version
from statistics import fmean, stdev

from bench.training.orders import SMALL_WINDOW, UNIFORM
from bench.training.run import Run

MOST_POINTS_LOST = 0.5
LARGEST_WINDOW_SHARE = 0.05

_HEADINGS = ["Shuffle buffer", "Held", "Accuracy", "Range", "Against uniform", "Classes per batch", "Requests"]


def lines(runs: dict[str, list[Run]], samples: int) -> Iterator[str]:
    """Each order's runs are in order of seed."""
    yield f"| Order | {' | '.join(_HEADINGS)} |"
    yield "|---|" + "--:|" * len(_HEADINGS)
    for name in runs:
        yield f"| {' | '.join(_cells(name, runs, samples))} |"
    yield ""
    yield "Accuracy is the mean ± the standard deviation, and the paired difference is in points ± its standard error."
    yield f"Every run delivered each of the {samples:,} samples once, unchanged."
    yield ""
    share = max(max(run.window, run.held) for run in runs[SMALL_WINDOW]) / samples
    met = share <= LARGEST_WINDOW_SHARE and fmean(_differences(runs, SMALL_WINDOW)) >= -MOST_POINTS_LOST
    yield (
        f"Target, at most {MOST_POINTS_LOST} points lost with a window of at most {LARGEST_WINDOW_SHARE:.0%} "
        f"of the data: {'met' if met else '**missed**'}."
    )
    yield f"Python {platform.python_version()}, torch {version('torch')}, webdataset {version('webdataset')}."


def _cells(name: str, runs: dict[str, list[Run]], samples: int) -> Iterator[str]:
    own = runs[name]
    accuracies, differences = [run.accuracy for run in own], _differences(runs, name)
    yield name + (": blocks of {:,}, {:,} lanes".format(*own[0].lanes) if own[0].lanes else "")
    yield f"{own[0].window:,} ({own[0].window / samples:.1%})"
    yield f"{max(run.held for run in own):,}"
    yield f"{fmean(accuracies):.2f}% ± {stdev(accuracies):.2f}"
    yield f"{min(accuracies):.2f} to {max(accuracies):.2f}"
    yield "" if name == UNIFORM else f"{fmean(differences):+.2f} ± {stdev(differences) / math.sqrt(len(own)):.2f}"
    yield f"{fmean(run.classes_per_batch for run in own):.2f}"
    yield f"{fmean(run.requests for run in own):,.0f}" if own[0].requests else ""


def _differences(runs: dict[str, list[Run]], name: str) -> list[float]:
    return [run.accuracy - uniform.accuracy for run, uniform in zip(runs[name], runs[UNIFORM], strict=True)]

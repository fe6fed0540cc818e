"""The measurements, saved after each run."""

import json
import os
import platform
import statistics
import subprocess
from dataclasses import asdict, dataclass, field
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from bench import paths
from bench.suites import PEERS

_PEER_PACKAGES = {
    "mosaic": "mosaicml-streaming",
    "dali": "nvidia-dali-cuda130",
    "energon": "megatron-energon",
    "s3connector": "s3torchconnector",
}
_PACKAGES = ["torch", "torchvision", "pyarrow", *(_PEER_PACKAGES.get(peer, peer) for peer in PEERS), "obstore", "s3fs"]


@dataclass
class Results:
    # One entry for each invocation that added rows.
    setups: list[dict[str, Any]] = field(default_factory=list)
    runs: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    failures: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> "Results":
        return cls(**json.loads(path.read_text()))

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1))

    def values(self, row: str, figure: str) -> list[float]:
        return [run[figure] for run in self.runs.get(row, []) if figure in run]

    def median(self, row: str, figure: str) -> float | None:
        values = self.values(row, figure)
        return statistics.median(values) if values else None

    def over_best(self, row: str, rivals: list[str], figure: str = "samples_per_second") -> float | None:
        """A row's figure over the best rival's. It is unknown until every rival has been measured."""
        ours = self.median(row, figure)
        theirs = [value for rival in rivals if (value := self.median(rival, figure))]
        return ours / max(theirs) if ours and len(theirs) == len(rivals) else None


def _output(*command: str) -> str:
    return subprocess.run(command, cwd=paths.REPOSITORY, capture_output=True, text=True).stdout.strip()


def describe_setup(seconds: float) -> dict[str, Any]:
    rows = [line.split(":", 1) for line in Path("/proc/cpuinfo").read_text().splitlines()]
    processor = next((row[1].strip() for row in rows if row[0].startswith("model name")), platform.machine())
    return {
        "date": datetime.now(timezone.utc).strftime("%Y-%m-%d %H:%M UTC"),
        "seconds": seconds,
        "hardware": f"{len(os.sched_getaffinity(0))} cores of {processor}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Linux {platform.release()}",
        "versions": {
            "Headrace": _output("git", "describe", "--always", "--dirty"),
            "Go": _output("go", "env", "GOVERSION").removeprefix("go"),
            "Python": platform.python_version(),
            **{package: version(package) for package in _PACKAGES},
        },
    }

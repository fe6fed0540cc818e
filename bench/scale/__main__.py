"""Measures start-up, requests and memory on computed datasets of up to 50 TB. See README.md."""

import argparse
import copy
import json
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from typing import Any

from bench import isolation, programs
from bench.scale.computed import Shape
from bench.scale.run import WORLD_SIZE

FULL = Shape(200_000, 5_000)
FEWER_SAMPLES = [Shape(200_000, 500), Shape(200_000, 50)]
FEWER_SHARDS = [Shape(20_000, 5_000), Shape(2_000, 5_000)]

MIB = 1 << 20
DEFAULT_MEMORY = 1024 * MIB
MOST_SECONDS = 5
# Two equal starts differ by this much.
NOISE = 1.1
LAST_STEPS = 150
# The batch size, the cap and the steps: enough for several times the cap to pass through it.
CAPS = [(256, None, 400), (256, 384 * MIB, 120), (32, None, 1500), (32, 256 * MIB, 600)]

Result = dict[str, Any]


def verdict(target: str, holds: bool) -> str:
    return f"{target}: {'met' if holds else '**missed**'}"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(*names: str) -> None:
    print()
    row(*names)
    print("|---" + "|--:" * (len(names) - 1) + "|")


def state_at(first: Result, step: int) -> Result:
    """The state of a run's first step, moved to a later one. docs/stored-formats.md has its keys."""
    state: Result = copy.deepcopy(first["state"])
    state["taken"] = state["position"]["cuts"][0]["taken"] = step * state["step"]
    return state


def steps_in_epoch(first: Result) -> int:
    return int(first["samples"] // first["state"]["step"])


@dataclass
class Runner:
    endpoint: str
    repeats: int
    checked: int = 0
    starts: dict[tuple[str, int], Result] = field(default_factory=dict)

    def run(self, url: str, batch_size: int, steps: int | None = 1, **more: Any) -> Result:
        task = {"endpoint": self.endpoint, "url": url, "batch_size": batch_size, "steps": steps}
        result = isolation.run(
            "bench.scale.run", "scale", {"memory": None, "state": None, "lookups": False, **task, **more}, 600
        )
        self.checked += result["checked"]
        return result

    def median(self, url: str, batch_size: int, **more: Any) -> Result:
        results = [self.run(url, batch_size, **more) for _ in range(self.repeats)]
        middle = statistics.median_low(result["first_batch_seconds"] for result in results)
        return next(result for result in results if result["first_batch_seconds"] == middle)

    def start(self, url: str, batch_size: int) -> Result:
        if (url, batch_size) not in self.starts:
            self.starts[url, batch_size] = self.median(url, batch_size)
        return self.starts[url, batch_size]


def first_batches(runner: Runner) -> None:
    table("50 TB, rank 0 of 512", "Lanes on the rank", "`hr.open`, s", "First batch, s", "Engine's CPU, s", "Target")

    def show(title: str, result: Result, resumed_from: Result | None = None) -> None:
        seconds, lanes = result["first_batch_seconds"], result["state"]["position"]["cuts"][0]["lanes"] // WORLD_SIZE
        target = verdict(f"{MOST_SECONDS} s", seconds <= MOST_SECONDS)
        if resumed_from:
            target = verdict("No longer", seconds <= resumed_from["first_batch_seconds"] * NOISE)
        row(title, lanes, f"{result['open_seconds']:.2f}", f"{seconds:.2f}", f"{result['first_batch_cpu']:.2f}", target)

    for size in (32, 256):
        show(f"Batch {size}", first := runner.start(FULL.url, size))
        state = state_at(first, steps_in_epoch(first) * 9 // 10)
        resumed = runner.median(FULL.url, size, state=state)
        if resumed["state"]["taken"] != state["taken"] + state["step"]:
            raise RuntimeError("the resumed run did not go on from its state")
        show(f"Batch {size}, resumed at 90%", resumed, first)
    show("Batch 32, as 200,000 names in braces", runner.run(f"{FULL.url}/{{000000..{FULL.shards - 1}}}.tar", 32))


def growth(runner: Runner) -> None:
    names = ["Manifest, MB", "Requests to open", "First batch, s", "Requests a batch", "Requests a block", "Target"]
    table("Shards", "Samples", *names)
    per_batch = {}
    for shape in [FULL, *FEWER_SAMPLES, *FEWER_SHARDS]:
        manifest, first = shape.prepare(runner.endpoint), runner.start(shape.url, 32)
        # At the epoch's end nothing is left of the read-ahead, so each request belongs to a delivered block.
        last = runner.run(shape.url, 32, None, state=state_at(first, steps_in_epoch(first) - LAST_STEPS))
        per_batch[shape], per_block = last["requests"] / last["batches"], last["requests"] / last["blocks"]
        figures = [f"{manifest / 1e6:.1f}", first["open_requests"], f"{first['first_batch_seconds']:.2f}"]
        figures += [f"{per_batch[shape]:.2f}", f"{per_block:.3f}", verdict("2", per_block <= 2)]
        row(f"{shape.shards:,}", f"{first['samples']:,}", *figures)
    least = FEWER_SAMPLES[-1]
    seconds = runner.start(FULL.url, 32)["first_batch_seconds"] / runner.start(least.url, 32)["first_batch_seconds"]
    requests = per_batch[FULL] / per_batch[least]
    print(
        f"\nWith {FULL.samples // least.samples} times the samples, the first batch takes {seconds:.2f}x as long",
        end="",
    )
    print(f" and a batch {requests:.2f}x the requests. {verdict('No growth', max(seconds, requests) <= NOISE)}.")


def memory(runner: Runner) -> None:
    table(
        "Batch", "`memory`, MiB", "Peak while opening, MiB", "Peak, MiB", "Requests a block, with read-ahead", "Target"
    )
    for size, cap, steps in CAPS:
        result, limit = runner.run(FULL.url, size, steps, memory=cap), cap or DEFAULT_MEMORY
        peaks = [result["open_memory"] // MIB, result["memory"] // MIB]
        per_block = f"{result['requests'] / result['blocks']:.2f}"
        row(size, limit // MIB, *peaks, per_block, verdict("The cap", result["memory"] <= limit))


def lookups(runner: Runner) -> None:
    with isolation.cold_environment(runner.endpoint) as (_, variables):
        command, began = [variables["HEADRACE_ENGINE"], "info", "--json", FULL.url], time.perf_counter()
        info = json.loads(subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True).stdout)
        seconds = time.perf_counter() - began
    lookup = runner.run(FULL.url, 32, lookups=True)["lookup_seconds"]
    found = f"{info['samples']:,} samples, {info['shards']:,} shards and {info['bytes'] / 1e12:.1f} TB"
    print(f"\n`headrace info` finds {found} in {seconds:.2f} s. `ds[i]` takes {lookup * 1000:.0f} ms.")


PARTS = {"start": first_batches, "growth": growth, "memory": memory, "lookups": lookups}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="the starts of which the median counts")
    parser.add_argument("--only", nargs="+", choices=list(PARTS), default=list(PARTS))
    arguments = parser.parse_args()
    programs.build("./cmd/headrace", "./bench/store")
    with programs.running_store() as endpoint:
        print("waiting for the manifests, which the first run computes", file=sys.stderr)
        for shape in [FULL, *(FEWER_SAMPLES + FEWER_SHARDS if "growth" in arguments.only else [])]:
            shape.prepare(endpoint)
        runner = Runner(endpoint, arguments.repeats)
        for name in arguments.only:
            PARTS[name](runner)
    print(f"\nAll {runner.checked:,} delivered samples were the stored ones.")


if __name__ == "__main__":
    main()

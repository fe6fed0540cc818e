"""Measures CPU per byte, and projects it to larger machines. See README.md."""

import argparse
import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench import isolation, measure, programs
from bench.catalog import Dataset
from bench.workloads import IMAGES, TEXT

GB = 1e9
LINK = 100e9 / 8
GPUS = 8
NAS_RATES = {"10 Gb/s": 10e9 / 8, "100 Gb/s": LINK}
# S3 Standard's list price of a GET, and the GETs a second that it promises for each prefix.
REQUEST_PRICE, PREFIX_RATE = 0.0004 / 1000, 5500
LATENCY, CONNECTION = programs.LATENCY_MS / 1000, programs.BANDWIDTH


@dataclass(frozen=True)
class Work:
    name: str
    dataset: Dataset
    batches: int
    # The samples a second that one GPU is assumed to take.
    gpu_rate: int
    decode: bool = False


_IMAGES = Dataset(IMAGES, "tar", 8)
WORKS = [
    Work("Image bytes", _IMAGES, 200, 3000),
    Work("Decoded images", _IMAGES, 30, 3000, decode=True),
    Work("Text", Dataset(TEXT, "jsonl", 10), 4000, 10_000),
]


@dataclass(frozen=True)
class Cost:
    """CPU seconds and requests for a stored GB, and a sample's stored bytes."""

    engine: float
    python: float
    requests: float
    sample_bytes: float

    def cores(self, rate: float) -> float:
        return (self.engine + self.python) * rate / GB


Costs = dict[tuple[Work, str], Cost]


def cost_of(work: Work, url: str, endpoint: str, certificate: str, share: float) -> Cost:
    task = {"endpoint": endpoint, "certificate": certificate, "url": url, "decode": work.decode}
    more = {"columns": [work.dataset.workload.field, "cls"], "batches": math.ceil(work.batches * share)}
    result = isolation.run("bench.sizing.run", "sizing", {**task, **more}, 600)
    sample_bytes = work.dataset.size() / work.dataset.samples
    # Reading runs ahead of delivery, so requests go with the bytes that were read, and CPU with those delivered.
    delivered, requests = result["samples"] * sample_bytes / GB, result["requests"] / result["bytes_read"] * GB
    return Cost(result["engine"] / delivered, result["python"] / delivered, requests, sample_bytes)


def measure_all(share: float) -> Costs:
    costs: Costs = {}
    with tempfile.TemporaryDirectory() as folder:
        certificate = str(Path(folder) / "store.pem")
        with programs.running_store() as plain, programs.running_store(tls=certificate) as secure:
            for work in WORKS:
                work.dataset.create()
                measure.publish_index(work.dataset, plain, again=False)
                work.dataset.load_into_page_cache()
                costs[work, "HTTP"] = cost_of(work, work.dataset.url, plain, "", share)
                costs[work, "HTTPS"] = cost_of(work, work.dataset.url, secure, certificate, share)
                costs[work, "Files"] = cost_of(work, str(work.dataset.folder), plain, "", share)
    return costs


def table(title: str, names: list[str], rows: list[list[str]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(names)} |\n|---{'|--:' * (len(names) - 1)}|")
    for cells in rows:
        print(f"| {' | '.join(cells)} |")


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def print_measured(costs: Costs) -> None:
    names = ["", "Engine, s/GB", "Python, s/GB", "Requests/GB", "Engine, µs a request", "Python, µs a request"]
    rows = []
    for (work, way), cost in costs.items():
        per_request = [figure(seconds / cost.requests * 1e6) for seconds in (cost.engine, cost.python)]
        rows.append(
            [f"{work.name}, {way}", f"{cost.engine:.2f}", f"{cost.python:.2f}", figure(cost.requests), *per_request]
        )
    table("Measured", names, rows)


def from_s3(cost: Cost, rate: float) -> dict[str, float]:
    """What a node needs for so many stored bytes a second. A large index adds a small request to each."""
    requests = cost.requests * rate / GB
    in_flight = requests * LATENCY + rate / CONNECTION
    return {
        "Stored GB/s": rate / GB,
        "Samples/s": rate / cost.sample_bytes,
        "Cores": cost.cores(rate),
        "Of them, in each of 8 trainers": cost.python * rate / GB / GPUS,
        "Reads in flight": in_flight,
        "Their memory, MB": in_flight * GB / cost.requests / 1e6,
        "Requests/s": requests,
        "Requests/s, large index": 2 * requests,
        "S3 prefixes, large index": math.ceil(2 * requests / PREFIX_RATE),
        "Requests, $ an hour": requests * 3600 * REQUEST_PRICE,
        "Requests, $ an hour, large index": 2 * requests * 3600 * REQUEST_PRICE,
        "Requests, $ a TB, large index": 2 * cost.requests * 1000 * REQUEST_PRICE,
    }


def from_nas(cost: Cost) -> dict[str, float]:
    needs = {"Mean read, KB": GB / cost.requests / 1e3}
    for name, rate in NAS_RATES.items():
        needs |= {f"{name}: cores": cost.cores(rate), f"{name}: reads/s": cost.requests * rate / GB}
    return needs


def print_projection(title: str, columns: list[dict[str, float]]) -> None:
    rows = [
        [name, *(str(c[name]) if isinstance(c[name], int) else figure(c[name]) for c in columns)] for name in columns[0]
    ]
    table(title, ["Projected", *(work.name for work in WORKS)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=float, default=1, help="multiplies the batches of each run")
    arguments = parser.parse_args()
    programs.build("./cmd/headrace", "./bench/store")
    costs = measure_all(arguments.length)
    print_measured(costs)
    secure = {work: costs[work, "HTTPS"] for work in WORKS}
    print_projection("8 GPUs a node", [from_s3(c, GPUS * work.gpu_rate * c.sample_bytes) for work, c in secure.items()])
    print_projection("A full 100 Gb/s link", [from_s3(cost, LINK) for cost in secure.values()])
    print_projection("A NAS", [from_nas(costs[work, "Files"]) for work in WORKS])


if __name__ == "__main__":
    main()

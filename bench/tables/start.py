"""Times one view in this process: python -m bench.tables.start FOLDER VIEW."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import headrace as hr

VIEWS: dict[str, Callable[[hr.Dataset], hr.Dataset]] = {
    "filter": lambda ds: ds.filter("label in (3, 5) and json.width >= 256"),
    "filter-twice": lambda ds: ds.filter("json.width >= 256").filter("label in (3, 5)"),
    "split": lambda ds: ds.train_test_split(0.1)[0],
    "split-group": lambda ds: ds.train_test_split(0.1, group="json.patient")[0],
    "split-stratify": lambda ds: ds.train_test_split(0.1, stratify="label")[0],
    "split-both": lambda ds: ds.train_test_split(0.1, stratify="label", group="json.patient")[0],
    "balance": lambda ds: ds.balance("label"),
    "weight": lambda ds: ds.weight("json.score"),
}


def _peak(process: int | str) -> int:
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) << 10


def main(folder: Path, name: str) -> None:
    started, cpu = time.perf_counter(), time.process_time()
    view = VIEWS[name](hr.open(folder / "metadata.parquet", columns=["label"]))
    made = time.perf_counter()
    loader = hr.Loader(view, 256, shuffle=True, output="numpy")
    next(iter(loader))
    result = {
        "view": made - started,
        "seconds": time.perf_counter() - started,
        "cpu": time.process_time() - cpu,
        "trainer": _peak("self"),
        "engine": _peak(view._chain.opened.engine().process.pid),
        "state": len(json.dumps(loader.state_dict())),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])

"""Where the benchmark keeps what it makes."""

from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
HOME = REPOSITORY / "build" / "bench"

PROGRAMS = HOME / "bin"
ORIGINALS = HOME / "originals"
STORE_ROOT = HOME / "store"
BUCKET = "bench"
RESULTS = HOME / "results.json"
LOGS = HOME / "logs"
COMPUTED = HOME / "computed"

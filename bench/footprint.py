"""The memory and the disk that a run takes, as Linux reports them."""

import os
from contextlib import suppress
from pathlib import Path

import psutil


def _bytes_in(pid: int, table: str, *names: str) -> int:
    """Sums rows of a table in /proc; a process that has ended has none."""
    try:
        rows = [line.split() for line in Path(f"/proc/{pid}/{table}").read_text().splitlines()]
    except OSError:
        return 0
    return sum(int(row[1]) * 1024 for row in rows if row[0].rstrip(":") in names)


def private_memory(pid: int) -> int:
    """The process's share of anonymous and shared memory. Mapped files count as disk instead."""
    return _bytes_in(pid, "smaps_rollup", "Pss_Anon", "Pss_Shmem")


def peak_resident(pid: int) -> int:
    return _bytes_in(pid, "status", "VmHWM")


def reset_peak_resident() -> int:
    """Lowers this process's peak to what it holds now, and returns that."""
    Path("/proc/self/clear_refs").write_text("5")
    return peak_resident(os.getpid())


def _folder_size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total


class Peaks:
    """The most that a process, its descendants and its folder have held when sampled."""

    def __init__(self, process: psutil.Process, folder: Path, forked: bool = False) -> None:
        self.process, self.folder = process, folder
        # A forked process shares pages with this one, so only their sum grows by what it takes.
        self._roots = [process.pid, os.getpid()] if forked else [process.pid]
        self.memory = self.disk = self.children_resident = 0

    def sample(self) -> None:
        children = [child.pid for child in self.process.children(recursive=True)]
        self.memory = max(self.memory, sum(map(private_memory, [*self._roots, *children])))
        self.children_resident = max(self.children_resident, sum(map(peak_resident, children)))
        self.disk = max(self.disk, _folder_size(self.folder))

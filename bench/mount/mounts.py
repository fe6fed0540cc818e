"""Starts each program's mount, cold."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from bench import isolation, paths

MEMORY = "1GiB"


@dataclass(frozen=True)
class Headrace:
    def command(self, prefix: str, folder: Path, endpoint: str) -> list[str]:
        source = f"s3://{paths.BUCKET}/{prefix}/"
        return [str(paths.PROGRAMS / "headrace"), "mount", source, str(folder), "--memory", MEMORY]

    def adjust(self, folder: Path) -> None:
        pass


@dataclass(frozen=True)
class Rclone:
    program: str
    # Streams, and MiB in each.
    chunks: tuple[int, int] = (16, 4)
    kernel: str = "--direct-io"
    buffer: str = "0"

    def flags(self) -> list[str]:
        streams, size = self.chunks
        chunks = [f"--vfs-read-chunk-streams={streams}", f"--vfs-read-chunk-size={size}M"]
        return [*chunks, f"--buffer-size={self.buffer}", *self.kernel.split()]

    def command(self, prefix: str, folder: Path, endpoint: str) -> list[str]:
        store = ["--s3-provider=Other", f"--s3-endpoint={endpoint}", "--s3-env-auth", "--s3-list-version=2"]
        # It is spared all checksums and requests that it can do without.
        spared = ["--read-only", "--no-checksum", "--no-modtime", "--use-server-modtime", "--s3-no-check-bucket"]
        mount = [self.program, "mount", f":s3:{paths.BUCKET}/{prefix}/", str(folder), "--config=", "--log-level=ERROR"]
        return [*mount, *store, *spared, "--checkers=64", "--transfers=64", *self.flags()]

    def adjust(self, folder: Path) -> None:
        """The flag alone cannot pass 128 KiB, so this does for rclone what Headrace does for itself."""
        if "--max-read-ahead=1M" in self.kernel:
            device = folder.stat().st_dev
            with suppress(OSError):
                Path(f"/sys/class/bdi/{os.major(device)}:{os.minor(device)}/read_ahead_kb").write_text("1024")


@contextmanager
def mounted(tool: Headrace | Rclone, prefix: str, endpoint: str) -> Iterator[tuple[Path, psutil.Process]]:
    with isolation.cold_environment(endpoint) as (home, variables):
        folder = home / "mount"
        folder.mkdir()
        with subprocess.Popen(
            tool.command(prefix, folder, endpoint), env=variables, stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                while not folder.is_mount():
                    if process.poll() is not None:
                        assert process.stderr
                        raise isolation.RunFailed(process.stderr.read())
                    time.sleep(0.01)
                tool.adjust(folder)
                yield folder, psutil.Process(process.pid)
            finally:
                process.terminate()
                process.communicate()

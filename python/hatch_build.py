"""Compiles the Go engine into the wheel, with the notices of all that is linked into it."""

import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class EngineBuild(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if shutil.which("go") is None:
            raise RuntimeError("Building Headrace needs Go 1.26 or later on PATH: see https://go.dev/dl")
        if version == "editable":
            self._output("bash", "scripts/build-engine")
            return
        # Not in the checkout, whose own engine may be in use.
        self._folder = tempfile.TemporaryDirectory()
        engine, notices = (Path(self._folder.name, name) for name in ("headrace", "THIRD_PARTY_NOTICES.txt"))
        static = self._output("bash", "scripts/build-engine", "--release", engine).strip() == b"static"
        notices.write_bytes(self._output(sys.executable, "scripts/notices.py", engine, *["--static"] * static))
        build_data["force_include"] |= {str(file): f"headrace/bin/{file.name}" for file in (engine, notices)}
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{_system(static)}_{platform.machine()}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if version != "editable":
            self._folder.cleanup()

    def _output(self, *command: str | Path) -> bytes:
        return subprocess.check_output(command, cwd=self.root)


def _system(static: bool) -> str:
    """One wheel serves every Python and, if the engine is static, every version of the C library."""
    if sys.platform == "darwin":
        return "macosx_12_0"
    # Installers refuse a manylinux wheel where the C library is musl, even one that they have just built.
    return "manylinux2014" if static and platform.libc_ver()[0] == "glibc" else "linux"

"""Checks what `make dist` built, and installs it as a user would. `make test-release` runs this."""

import email
import io
import json
import os
import platform
import re
import shutil
import struct
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest
import tomllib
from doc_examples import pages
from PIL import Image
from support import write_shards, write_tar
from test_notices import ROOT, native_libraries, require_modules, texts_by_part

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
NAME = f"headrace-{PROJECT['version']}"
SDIST = ROOT / "dist" / f"{NAME}.tar.gz"
WHEEL = ROOT / "dist" / f"{NAME}-py3-none-manylinux2014_{platform.machine()}.whl"
OLDEST, NEWEST = (ROOT / "build" / f"python-{version}" / "bin" / "python" for version in ("3.10", "3.14"))

pytestmark = [
    pytest.mark.skipif(not SDIST.exists(), reason="run make test-release"),
    pytest.mark.skipif(platform.system() != "Linux", reason="releases are made on Linux"),
    pytest.mark.timeout(1800),  # an install from source may compile everything
]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Environment:
    """A virtual environment outside the checkout, whose PATH has no Go, no compiler and no other Headrace."""

    def __init__(self, folder, python, *options):
        if not python.exists():
            pytest.skip("run make test-release")
        self.folder, self.bin = folder, folder / "venv" / "bin"
        run(python, "-I", "-m", "venv", *options, folder / "venv")
        (self.bin / "minio").symlink_to(shutil.which("minio"))

    def install(self, *requirements, compilers=False):
        variables = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "HEADRACE"))}
        variables["PATH"] = os.pathsep.join([str(self.bin), *([os.environ["PATH"]] if compilers else [])])
        run(self.bin / "pip", "install", *requirements, env=variables, cwd=self.folder)

    def run(self, *command):
        bare = ["env", "-i", f"PATH={self.bin}", f"HOME={self.folder}"]
        return run(ROOT / "scripts" / "offline", *bare, *command, cwd=self.folder)


def write_photos(folder):
    Image.new("RGB", (64, 48), (200, 100, 50)).save(jpeg := io.BytesIO(), "JPEG")
    return write_tar(folder / "photos.tar", [(i, {"jpg": jpeg.getvalue(), "cls": b"%d" % i}) for i in range(4)])


def is_static(elf):
    (start,), (size, count) = struct.unpack_from("<Q", elf, 32), struct.unpack_from("<HH", elf, 54)
    dynamic, interpreter = 2, 3
    return not {struct.unpack_from("<I", elf, start + size * i)[0] for i in range(count)} & {dynamic, interpreter}


@pytest.mark.parametrize(
    ("requirement", "python"),
    [(WHEEL, OLDEST), (WHEEL, NEWEST), (SDIST, NEWEST), (f"git+{ROOT.as_uri()}", OLDEST)],
    ids=["wheel-oldest", "wheel-newest", "sdist", "git"],
)
def test_an_install_runs_the_readmes_first_example_and_the_demo(tmp_path, requirement, python):
    environment = Environment(tmp_path, python, "--system-site-packages")
    environment.install(requirement, compilers=requirement != WHEEL)

    package = Path(environment.run("python", "-c", "import headrace; print(headrace.__path__[0])").strip())
    assert package.is_relative_to(tmp_path)
    version = environment.run("headrace", "--version")
    assert re.fullmatch(rf"headrace \(libjpeg-turbo \S+\) version {PROJECT['version']}\n", version)
    assert is_static((package / "bin" / "headrace").read_bytes())
    texts = texts_by_part((package / "bin" / "THIRD_PARTY_NOTICES.txt").read_text())
    require_modules(texts, package / "bin" / "headrace")
    assert native_libraries(texts) == {"libjpeg-turbo", "glibc"}

    for name in ("demo.py", "local_s3.py", "train.py"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    example = next(block for block in pages.blocks() if block.section.startswith("README.md"))
    (tmp_path / "example.py").write_text(example.code)
    shutil.copy(Path(__file__).with_name("release_readme.py"), tmp_path)
    whole, resumed = json.loads(environment.run("python", "release_readme.py", "example.py", write_photos(tmp_path)))
    assert [[*step[:2], sorted(step[2])] for step in whole] == [["torch.uint8", [4, 3, 224, 224], [0, 1, 2, 3]]] * 90
    assert resumed == whole[88:] and any(step != whole[0] for step in whole)

    report = environment.run("python", "demo.py")
    assert "resumed in epoch" in report
    assert float(re.search(r"accuracy: (.*)%", report)[1]) > 90


def test_the_lowest_versions_work_without_pytorch(tmp_path):
    environment = Environment(tmp_path, OLDEST)
    environment.install(WHEEL, *(each.replace(">=", "==") for each in PROJECT["dependencies"]))
    write_photos(tmp_path / "photos")
    shutil.copy(Path(__file__).with_name("release_job.py"), tmp_path)
    used = dict(pair.split() for pair in environment.run("python", "release_job.py", "photos").split(","))
    lowest = dict(each.split(">=") for each in PROJECT["dependencies"])
    assert all(used[name].startswith(lowest[name] + ".") for name in ("numpy", "pyarrow"))


def test_auditwheel_finds_no_outside_library():
    report = " ".join(run("uv", "tool", "run", "auditwheel", "show", WHEEL).split())
    assert int(re.search(r'consistent with the following platform tag: "manylinux_2_(\d+)_', report)[1]) <= 17
    assert "requires no external shared libraries" in report


def test_the_wheel_holds_the_package_the_engine_and_the_licences():
    with zipfile.ZipFile(WHEEL) as wheel:
        package = {name for name in wheel.namelist() if not name.startswith(f"{NAME}.dist-info/")}
        metadata = email.message_from_bytes(wheel.read(f"{NAME}.dist-info/METADATA"))
        for name in ("LICENSE", "NOTICE"):
            assert wheel.read(f"{NAME}.dist-info/licenses/{name}") == (ROOT / name).read_bytes()
    sources = set(run("git", "ls-files", "headrace", cwd=ROOT / "python").splitlines())
    assert package == sources | {"headrace/bin/headrace", "headrace/bin/THIRD_PARTY_NOTICES.txt"}
    assert (metadata["License-Expression"], metadata["Requires-Python"]) == ("Apache-2.0", ">=3.10")


def test_the_source_distribution_is_the_repository():
    with tarfile.open(SDIST) as sdist:
        names = {name.removeprefix(f"{NAME}/") for name in sdist.getnames()}
    assert names == {*run("git", "ls-files", "-z", cwd=ROOT).split("\0")[:-1], "PKG-INFO"}


@pytest.mark.parametrize("system", ["linux", "darwin"])
@pytest.mark.parametrize("processor", ["amd64", "arm64"])
def test_an_archive_holds_the_command_line_and_its_notices(tmp_path, system, processor):
    folder = tmp_path / f"{NAME}-{system}-{processor}"
    with tarfile.open(ROOT / "dist" / f"{folder.name}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert {file.name for file in folder.iterdir()} == {"headrace", "LICENSE", "NOTICE", "THIRD_PARTY_NOTICES.txt"}
    program = folder / "headrace"
    assert {f"GOOS={system}", f"GOARCH={processor}"} <= set(run("go", "version", "-m", program).split())
    assert system == "darwin" or is_static(program.read_bytes())
    texts = texts_by_part((folder / "THIRD_PARTY_NOTICES.txt").read_text())
    require_modules(texts, program)
    assert not native_libraries(texts)

    if [system, processor] == run("go", "env", "GOHOSTOS", "GOHOSTARCH").split():
        assert "no libjpeg-turbo" in run(program, "--version")
        assert len(run(program, "cat", write_shards(tmp_path / "data", [30, 21]), "--shuffle").splitlines()) == 51

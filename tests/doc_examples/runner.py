"""The fixture `manual`, which runs blocks as they are printed, in a temporary folder and against MinIO.

Two things change: absolute paths such as /nvme/cache move into that folder, and a training script's line of sizes
takes the values in `manual.sizes`.
"""

import ast
import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

import headrace as hr
import local_s3
import pytest
from headrace._engine import _executable

from . import pages

BUCKETS = ("bucket", "mine")
_ABSOLUTE_PATH = re.compile(r"(?<![\w/.:])/(data|mnt|nvme)/")
_SIZES = re.compile(r"^(GLOBAL_BATCH, .* = ).*", re.MULTILINE)
_ONE_RANK = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}


class Manual:
    def __init__(self, folder, s3):
        self.folder, self.s3, self.sizes = folder, s3, ()
        # What the blocks of one test share.
        self.names = {"__name__": "example", "hr": hr}

    def upload(self, prefix, write, *arguments):
        """Puts into s3://bucket/PREFIX/ what `write` writes into a folder."""
        folder = self.folder / "uploaded" / prefix
        folder.mkdir(parents=True, exist_ok=True)
        write(folder, *arguments)
        for file in filter(Path.is_file, folder.rglob("*")):
            key = str(Path(prefix, file.relative_to(folder)))
            self.s3.put_object(Bucket="bucket", Key=key, Body=file.read_bytes())
        return f"s3://bucket/{prefix}"

    def keys(self, prefix, bucket="bucket"):
        return [entry["Key"] for entry in self.s3.list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", [])]

    def run(self, section, number=None, /, **given):
        """Runs a section's blocks, or one. Returns the values of Python's bare expressions, and the shell's lines."""
        self.names.update(given)
        results = []
        for block in self._find(section, number):
            results += {"python": self._python, "sh": self._shell}[block.language](block)
        return results

    def train(self, section, *sizes, torchrun):
        """Runs a section's script on one rank, and again from its last checkpoint, which must give the same weights.

        The second run is the section's own command, on two ranks, if `torchrun` is set.
        """
        import torch

        self.sizes = sizes
        with pytest.MonkeyPatch.context() as patch:
            for name, value in _ONE_RANK.items():
                patch.setenv(name, value)
            self.run(section, 0)
            unbroken = self.names["model"].state_dict()
            assert 0 < torch.load("last.pt")["step"] < self.names["step"]
            if not torchrun:
                self.run(section, 0)
                return torch.testing.assert_close(self.names["model"].state_dict(), unbroken)
        ending = 'torch.save(model.state_dict(), os.environ["RANK"] + ".pt")'
        Path("train.py").write_text(self.source(section, 0) + ending)
        self.run(section, 1)
        return torch.testing.assert_close(torch.load("1.pt"), unbroken, atol=1e-4, rtol=1e-3)

    def source(self, section, number=None):
        """The block of a section, for another interpreter or compiler."""
        (block,) = self._find(section, number)
        return self._code(block)

    @contextlib.contextmanager
    def serving(self, section):
        """Runs a command that does not end by itself, and yields the first line that it prints."""
        command = ["bash", "-ec", self.source(section)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as shell:
            try:
                yield shell.stdout.readline().strip()
            finally:
                os.killpg(shell.pid, signal.SIGTERM)

    def _find(self, section, number=None):
        found = [block for block in pages.blocks() if block.section == section and number in (None, block.number)]
        assert found, f"{section} has no such block"
        return found

    def _code(self, block):
        code = _SIZES.sub(rf"\g<1>{self.sizes}", block.code)
        return _ABSOLUTE_PATH.sub(lambda path: f"{self.folder}{path[0]}", code)

    def _python(self, block):
        values, file = [], self.folder / f"{block.section.partition('#')[2]}-{block.number}.py"
        file.write_text(self._code(block))  # for tracebacks
        for statement in ast.parse(file.read_text()).body:
            if isinstance(statement, ast.Expr):
                values.append(eval(compile(ast.Expression(statement.value), file, "eval"), self.names))
            else:
                exec(compile(ast.Module([statement], []), file, "exec"), self.names)
        return values

    def _shell(self, block):
        # A file, as a pipe would stay open in a command that the block leaves in the background.
        with open(self.folder / "stdout", "w+") as output:
            subprocess.run(["bash", "-ec", self._code(block)], stdout=output, check=True, timeout=200)
            output.seek(0)
            return output.read().splitlines()


@pytest.fixture
def manual(minio, tmp_path, monkeypatch):
    for name, value in minio.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", f"{os.path.dirname(_executable())}:{os.environ['PATH']}")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.chdir(tmp_path)
    s3 = local_s3.client(minio)
    for bucket in BUCKETS:
        s3.create_bucket(Bucket=bucket)
    made = Manual(tmp_path, s3)
    yield made
    made.names.clear()  # ends the engines
    for bucket in BUCKETS:
        for key in made.keys("", bucket):
            s3.delete_object(Bucket=bucket, Key=key)
        s3.delete_bucket(Bucket=bucket)

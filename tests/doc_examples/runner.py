"""The fixture `manual`, which runs blocks as they are printed, in a temporary folder and against MinIO.

The one change is that absolute paths such as /nvme/cache move into that folder.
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
_ABSOLUTE_PATH = re.compile(r"(?<![\w/.:])/(data|kaggle|mnt|nas|nvme)/")


class Manual:
    def __init__(self, folder, s3):
        self.folder, self.s3 = folder, s3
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
        return _ABSOLUTE_PATH.sub(lambda path: f"{self.folder}{path[0]}", block.code)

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

"""The datasets in the store: each is a workload's files, linked under many names."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from bench import paths
from bench.workloads import Workload

# For the formats with an index.json: its list of shards, and how the writer names shard n.
_MANIFESTS = {"mds": ("shards", "shard.{:05}.mds"), "litdata": ("chunks", "chunk-0-{}.bin")}


def _shards_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_file() and path.suffix not in (".json", ".idx"))


@dataclass(frozen=True)
class Dataset:
    workload: Workload
    format: str
    copies: int

    @property
    def name(self) -> str:
        return f"{self.workload.name}-{self.format}-x{self.copies}"

    @property
    def url(self) -> str:
        return f"s3://{paths.BUCKET}/{self.name}"

    @property
    def folder(self) -> Path:
        return paths.STORE_ROOT / paths.BUCKET / self.name

    @property
    def samples(self) -> int:
        return self.workload.samples * self.copies

    def shards(self) -> list[Path]:
        return _shards_in(self.folder)

    def shard_url(self, endpoint: str, shard: Path) -> str:
        return f"{endpoint}/{paths.BUCKET}/{self.name}/{shard.name}"

    def size(self) -> int:
        return sum(shard.stat().st_size for shard in self.shards())

    def load_into_page_cache(self) -> None:
        """Keeps the store from waiting for the disk after an earlier run has pushed its files out."""
        with open(os.devnull, "wb") as nowhere:
            for shard in self.shards()[:: self.copies]:
                with open(shard, "rb") as file:
                    os.sendfile(nowhere.fileno(), file.fileno(), 0, shard.stat().st_size)

    def create(self) -> None:
        """Copies of a shard are adjacent, so the whole stays sorted by class."""
        if self.folder.exists():
            return
        originals = self._originals()
        unfinished = self.folder.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        if self.format in _MANIFESTS:
            self._link_with_manifest(originals, unfinished)
        else:
            for number, shard in enumerate(sorted(_shards_in(originals) * self.copies)):
                for file in originals.glob(f"{shard.name}*"):  # with its index, if it has one
                    (unfinished / f"{number:05}{''.join(file.suffixes)}").hardlink_to(file)
        if self.format == "energon":
            self._describe_for_energon(unfinished)
        unfinished.rename(self.folder)

    def _originals(self) -> Path:
        folder = paths.ORIGINALS / f"{self.workload.name}-{self.format}"
        if not folder.exists():
            print(f"writing {folder.name}", file=sys.stderr)
            # In a process of its own, so that the runner never imports a peer.
            command = [sys.executable, "-m", "bench.writers", self.workload.name, self.format]
            subprocess.run(command, cwd=paths.REPOSITORY, stdout=subprocess.DEVNULL, check=True)
        return folder

    def _describe_for_energon(self, folder: Path) -> None:
        """Its `prepare` refuses copies of a shard, whose keys repeat."""
        names = [shard.name for shard in _shards_in(folder)]
        (folder / ".nv-meta").mkdir()
        for name, content in {
            ".info.json": {"shard_counts": dict.fromkeys(names, self.workload.shard_samples)},
            "split.yaml": {"split_parts": {"train": names}},
            "dataset.yaml": {"__module__": "megatron.energon", "__class__": "CrudeWebdataset"},
        }.items():
            (folder / ".nv-meta" / name).write_text(json.dumps(content))

    def _link_with_manifest(self, originals: Path, folder: Path) -> None:
        list_key, name_pattern = _MANIFESTS[self.format]
        manifest = json.loads((originals / "index.json").read_text())
        entries = [json.loads(json.dumps(entry)) for entry in manifest[list_key] for _ in range(self.copies)]
        for number, entry in enumerate(entries):
            holder, name_key = (entry["raw_data"], "basename") if self.format == "mds" else (entry, "filename")
            original, holder[name_key] = holder[name_key], name_pattern.format(number)
            (folder / holder[name_key]).hardlink_to(originals / original)
        (folder / "index.json").write_text(json.dumps({**manifest, list_key: entries}))

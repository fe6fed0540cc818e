"""Folders laid out as datasets are. Each row of a table, and each picture, tells the path of its file."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image, PngImagePlugin


def content(name):
    out = io.BytesIO()
    if name.endswith((".png", ".jpg")):
        note = PngImagePlugin.PngInfo()
        note.add_text("path", name)
        Image.new("RGB", (4, 4)).save(out, "PNG", pnginfo=note)
    elif name.endswith(".parquet"):
        pq.write_table(pa.table({"path": [name]}), out)
    elif name.endswith(".csv"):
        out.write(f"path,n\n{name},1\n".encode())
    else:
        out.write((json.dumps({"path": name}) if name.endswith((".json", ".jsonl")) else name).encode())
    return out.getvalue()


def write(folder, names):
    """Takes paths, separated by spaces, or a dict of their contents."""
    for name, data in (names if isinstance(names, dict) else dict.fromkeys(names.split())).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content(name) if data is None else data.encode())
    return folder


def paths(ds):
    return sorted(sample.get("path") or sample.get("text") or sample["__key__"] for sample in ds)


# The files of each split, as Headrace and `datasets` both find them.
AGREED = [
    {"train": "train.csv", "validation": "validation.csv", "test": "test.csv"},
    {"train": "training.jsonl", "validation": "dev.jsonl", "test": "testing.jsonl"},
    {"train": "train.txt", "validation": "valid.txt", "test": "test.txt"},
    {"train": "train-00.txt train-01.txt", "test": "test.txt"},
    {"train": "train/data.txt", "test": "test/data.txt"},
    {"train": "ptb.train.txt", "test": "ptb.test.txt"},
    {"train": "squad-train.jsonl", "validation": "squad-dev.jsonl"},
    {"train": "train_0.csv train_1.csv", "test": "test_0.csv test_1.csv"},
    {"train": "train/a.parquet train/b.parquet", "validation": "val/a.parquet"},
    {"train": "data/train/0.jsonl", "test": "data/test/0.jsonl data/test/more/1.jsonl"},
    {"train": "train2017/a.png train2017/b.png", "validation": "val2017/a.png"},
    {"train": "train/cat/1.png train/dog/2.png", "test": "test/cat/3.png test/dog/4.png"},
    {"train": "data/train-00000-of-00002.parquet data/train-00001-of-00002.parquet"},
    {"train": "data/train-00000-of-00001.parquet", "holdout": "data/holdout-00000-of-00001.parquet"},
    {"train_sft": "data/train_sft-00000-of-00001.parquet", "train_gen": "data/train_gen-00000-of-00001.parquet"},
    {"train": "data/train-00000-of-00001-a1b2c3d4e5f60718.parquet", "test": "data/test-00000-of-00001-0f.parquet"},
    {"train": "part-0.parquet part-1.parquet"},
    {"train": "retrieval.csv latest.csv contest.csv"},
]

# Here `datasets` merges splits, or leaves files out.
KEPT_APART = [
    {"train": "train/0.parquet", "test-clean": "test-clean/0.parquet", "test-other": "test-other/0.parquet"},
    {"train": "train.csv", "dev_matched": "dev_matched.csv", "dev_mismatched": "dev_mismatched.csv"},
    {"train": "train/0.parquet", "test": "test/0.parquet", "holdout": "holdout/0.parquet"},
    {"train": "train.jsonl", "test": "test.jsonl", "extra": "extra.jsonl"},
    {"train": "train/0.jsonl", "eval": "eval/0.jsonl", "test": "test/0.jsonl"},
    {"train": "train.csv", "val": "val.csv", "dev": "dev.csv"},
    {"train2014": "train2014/a.png", "train2017": "train2017/a.png", "validation": "val2017/a.png"},
    {"train-clean": "train-clean/0.jsonl", "train-other": "train-other/0.jsonl", "dev-clean": "dev-clean/0.jsonl"},
    {"train": "cat/test_tube.png cat/1.png dog/toy_train.png dog/2.png"},
    {"train": "bus/1.png car/1.png plane/1.png train/1.png"},
]

"""What the examples open. Each writer fills a folder, and sample i has the label i mod 4."""

import io
import json
import struct
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from support import write_tar

SAMPLES = 96
LABELS = sorted(i % 4 for i in range(SAMPLES))


def jpeg(i):
    from PIL import Image

    Image.new("RGB", (48, 40), (60 * (i % 4), 128, 200)).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def _fields(i):
    np.save(array := io.BytesIO(), np.eye(4, dtype=np.float32)[i % 4])
    notes = {"width": 8 * i}
    return {
        "jpg": jpeg(i),
        "cls": b"%d" % (i % 4),
        "txt": b"caption %d" % i,
        "npy": array.getvalue(),
        "json": json.dumps(notes).encode(),
    }


def shards(folder, split="train"):
    for shard, numbers in enumerate(np.array_split(range(SAMPLES), 4)):
        write_tar(Path(folder, f"{split}-{shard:04}.tar"), ((f"train/{i:05}", _fields(i)) for i in numbers.tolist()))
    return str(folder)


def files(folder, contents):
    for name, content in contents.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(content.encode() if isinstance(content, str) else content)
    return str(folder)


def pets(top=""):
    return {f"{top}{['cat', 'dog'][i % 2]}/{i}.jpg": jpeg(i) for i in range(6)}


def zipped(contents):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return file.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def reviews(folder):
    parts = {f"part-{n}.parquet": range(n, SAMPLES, 3) for n in range(3)}
    tables = {name: parquet(text=[f"Row {i}" for i in ids], label=[i % 4 for i in ids]) for name, ids in parts.items()}
    return files(folder, tables)


def coco(folder):
    images = [{"id": i, "file_name": f"{i}.jpg"} for i in range(8)]
    boxes = [{"image_id": i, "category_id": 1 + i % 2, "bbox": [1, 1, 46, 38], "iscrowd": 0} for i in range(8)]
    categories = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
    text = json.dumps({"images": images, "annotations": boxes, "categories": categories})
    pictures = zipped({f"train2017/{i}.jpg": jpeg(i) for i in range(8)})
    return files(folder, {"annotations/instances_train2017.json": text, "train2017.zip": pictures})


# The next two are written by hand, so that the tests need neither Mosaic nor MXNet.


def mds(folder):
    rows = [struct.pack("<Iq", len(text := b"Row %d" % i), i % 4) + text for i in range(SAMPLES)]
    offsets = np.cumsum([4 * (SAMPLES + 2), *map(len, rows)]).astype("<u4")
    shard = struct.pack("<I", SAMPLES) + offsets.tobytes() + b"".join(rows)
    entry = {
        "version": 2,
        "format": "mds",
        "column_names": ["label", "text"],
        "column_encodings": ["int", "str"],
        "column_sizes": [8, None],
        "samples": SAMPLES,
        "raw_data": {"basename": "shard.00000.mds", "bytes": len(shard), "hashes": {}},
        "hashes": [],
        **dict.fromkeys(("compression", "size_limit", "zip_data")),
    }
    return files(folder, {"shard.00000.mds": shard, "index.json": json.dumps({"version": 2, "shards": [entry]})})


def recordio(folder):
    records, index = b"", ""
    for i in range(SAMPLES):
        record = struct.pack("<IfQQ", 0, i % 4, i, 0) + jpeg(i)
        index += f"{i}\t{len(records)}\n"
        records += struct.pack("<II", 0xCED7230A, len(record)) + record + bytes(-len(record) % 4)
    return files(folder, {"train.rec": records, "train.idx": index})

"""Writes the MDS fixtures with Mosaic's writer, and their expected rows with its reader.

Made with mosaicml-streaming 0.13.0, numpy 2.5.4 and pillow 12.3.0.
"""

import hashlib
import io
import json
import pickle
import shutil
import tempfile
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from streaming import JSONWriter, MDSWriter
from streaming.base.compression import decompress
from streaming.base.format import reader_from_json
from streaming.base.hashing import get_hashes
from streaming.base.util import merge_index

HERE = Path(__file__).parent
RANDOM = np.random.default_rng(0)
NUMBERS = [f"{kind}{bits}" for kind in ("uint", "int", "float") for bits in (8, 16, 32, 64)]
NUMBERS.remove("float8")
MODES = ["1", "L", "P", "LA", "RGB", "RGBA", "CMYK", "I", "F", "I;16", "I;16B"]
CODECS = ["br", "bz2", "gz:6", "snappy", "zstd:7"]


def image(mode: str) -> Image.Image:
    if mode == "F":
        return Image.fromarray(RANDOM.random((2, 11), dtype=np.float32))
    return Image.frombytes(mode, (11, 2), RANDOM.bytes(88))


def jpeg() -> bytes:
    out = io.BytesIO()
    image("L").save(out, "JPEG", optimize=True)
    return out.getvalue()


def every_encoding(i: int) -> dict[str, Any]:
    """The keys are the encodings."""
    return {
        **{name: getattr(np, name)(i * 1.5 if "float" in name else i * 11) for name in NUMBERS},
        "bytes": RANDOM.bytes(i),
        "str": "żółw🐢"[: i % 6],
        "int": -(2**40) * i,
        "json": {"a": [i, None, "é"]},
        "str_int": -(2**59) * i,
        "str_float": [0.1 * i, 1e-300, float("inf")][i % 3],
        "str_decimal": Decimal(i) / 7,
        "pkl": {"set": {i}},
        "ndarray": (RANDOM.random((2, i + 1)) * 100).astype(NUMBERS[i]),
        "ndarray:uint8": RANDOM.integers(0, 9, 300 if i == 3 else (1, i + 1, 2), dtype=np.uint8),
        "ndarray:float32:2,3": RANDOM.random((2, 3), dtype=np.float32),
        "pil": image(MODES[i]),
        "jpeg": image("L"),
        "png": image("RGB"),
        "jpeg_array": [jpeg() for _ in range(1 + i % 2)],
        "list[pil]": [image("L") for _ in range(i % 3)],
        "list[jpeg]": [image("L") for _ in range(i % 2)],
        "list[png]": [image("L") for _ in range(i % 3)],
    }


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def printed(encoding: str, value: Any) -> Any:
    if encoding == "pkl":
        return digest(pickle.dumps(value))
    if encoding == "list[pil]":
        files = [io.BytesIO() for _ in value]
        for file, item in zip(files, value, strict=True):
            np.save(file, np.asarray(item))
        return [digest(file.getvalue()) for file in files]
    if encoding in ("jpeg_array", "list[jpeg]", "list[png]"):
        return [printed("jpeg", item) for item in value]
    if encoding in ("jpeg", "png"):
        return digest(value.fp.getvalue())
    if encoding == "pil":
        return np.asarray(value).tolist()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, bytes):
        return digest(value)
    return str(value) if isinstance(value, Decimal) else value


def write(folder: str, columns: dict[str, str], samples: list[dict[str, Any]], **options: Any) -> None:
    with MDSWriter(out=str(HERE / folder), columns=columns, **options) as writer:
        for sample in samples:
            writer.write(sample)


def expect(name: str) -> None:
    with tempfile.TemporaryDirectory() as cache, open(HERE / f"{name}.jsonl", "w") as out:
        shutil.copytree(HERE / name, cache, dirs_exist_ok=True)
        for shard in json.loads((HERE / name / "index.json").read_text())["shards"]:
            if shard["zip_data"]:
                data = Path(cache, shard["zip_data"]["basename"]).read_bytes()
                Path(cache, shard["raw_data"]["basename"]).write_bytes(decompress(shard["compression"], data))
            reader = reader_from_json(cache, None, shard)
            encodings = dict(zip(shard["column_names"], shard["column_encodings"], strict=True))
            for i in range(len(reader)):
                print(json.dumps({key: printed(encodings[key], value) for key, value in reader[i].items()}), file=out)


def hashed() -> None:
    rows = [{"id": i, "text": f"row {i}"} for i in range(21)]
    for name, codec in (("raw", None), ("br", "br")):  # Brotli has no checksum of its own
        write(f"hashed/{name}", {"id": "int", "text": "str"}, rows, compression=codec, hashes=sorted(get_hashes()))


def main() -> None:
    for name in ("encodings", "merged", "json", "hashed"):
        shutil.rmtree(HERE / name, ignore_errors=True)
    samples = [every_encoding(i) for i in range(len(MODES))]
    write("encodings", {name: name for name in samples[0]}, samples, size_limit=12000)
    expect("encodings")

    # One part for each codec, and an uncompressed one whose columns differ.
    for codec in CODECS:
        rows = [{"id": i, "text": f"{codec} row {i} " * (i % 4)} for i in range(30)]
        write(f"merged/{codec.split(':')[0]}", {"id": "int", "text": "str"}, rows, compression=codec, size_limit=1000)
    write("merged/raw", {"id": "int16", "extra": "bytes"}, [{"id": i, "extra": b"x" * i} for i in range(20)])
    parts = sorted(str(path) for path in (HERE / "merged").glob("*/index.json"))
    merge_index(parts, str(HERE / "merged"), keep_local=True)
    expect("merged")

    hashed()

    with JSONWriter(out=str(HERE / "json"), columns={"id": "int"}) as writer:
        writer.write({"id": 1})


if __name__ == "__main__":
    main()

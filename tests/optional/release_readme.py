"""Runs the README's first example against MinIO, anew and from a checkpoint, and prints what `step` was given.

python release_readme.py EXAMPLE SHARD
"""

import json
import os
import runpy
import sys
import tempfile
from pathlib import Path

import local_s3


def run(example, checkpoint):
    """Returns each step, and the example's loader."""
    steps = []

    def step(images, labels):
        steps.append([str(images.dtype), list(images.shape), labels.tolist()])

    loader = runpy.run_path(example, {"checkpoint": checkpoint, "step": step})["loader"]
    return steps, loader


def main(example, shard):
    with tempfile.TemporaryDirectory() as folder, local_s3.serve(Path(folder)) as variables:
        os.environ.update(variables)
        s3 = local_s3.client(variables)
        s3.create_bucket(Bucket="bucket")
        s3.upload_file(shard, "bucket", "imagenet/train-0.tar")
        whole, loader = run(example, None)
        loader.set_epoch(88)
        resumed, _ = run(example, {"data": loader.state_dict()})
    print(json.dumps([whole, resumed]))


if __name__ == "__main__":
    main(*sys.argv[1:])

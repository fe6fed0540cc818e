import io
import json
import random
import socket
import subprocess
import tarfile
import time

import headrace as hr
import numpy as np
from headrace._engine import _executable


def payload(i, size=40):
    return random.Random(i).randbytes(size)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def write_members(path, members):
    """Members are (name, bytes)."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz" if path.suffix in (".gz", ".tgz") else "w") as tar:
        for name, value in members:
            member = tarfile.TarInfo(name)
            member.size = len(value)
            tar.addfile(member, io.BytesIO(value))
    return path


def write_tar(path, samples):
    """Samples are (key, {field: bytes})."""
    return write_members(
        path, ((f"{key}.{field}", value) for key, fields in samples for field, value in fields.items())
    )


def write_shards(folder, counts, size=40, suffix=".tar"):
    """Sample i has cls i, and payload(i) as bin."""
    first = 0
    for number, count in enumerate(counts):
        samples = ((f"{i:06}", {"cls": b"%d" % i, "bin": payload(i, size)}) for i in range(first, first + count))
        write_tar(folder / f"shard-{number:03}{suffix}", samples)
        first += count
    return folder


def loaders(ds, world_size, batch_size, state=None, **options):
    made = [
        hr.Loader(ds, batch_size, rank=rank, world_size=world_size, output="numpy", **options)
        for rank in range(world_size)
    ]
    for loader in made if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    return made


def real(batch):
    """The numbers of a batch's samples, without the masked ones."""
    return (batch["cls"][~batch["__pad__"]] if "__pad__" in batch else batch["cls"]).tolist()


def run_steps(ranks, limit=None, accumulate=1):
    """Reads all ranks in lockstep, and returns each step's sorted samples."""
    passes = [iter(loader) for loader in ranks]
    rounds = []
    while limit is None or len(rounds) < limit * accumulate:
        batches = [next(each, None) for each in passes]
        if all(batch is None for batch in batches):
            break
        assert None not in batches, "ranks take unequal numbers of steps"
        rounds.append([i for batch in batches for i in real(batch)])
    return [sorted(flat(rounds[i : i + accumulate])) for i in range(0, len(rounds), accumulate)]


def flat(lists):
    return [value for values in lists for value in values]


def wait_until(condition):
    """For what gives no sign by itself. The only limit is the test's own."""
    while not condition():
        time.sleep(0.002)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def cli(*arguments, check=True):
    result = subprocess.run([_executable(), *map(str, arguments)], capture_output=True, text=True, timeout=120)
    assert (result.returncode == 0) == check, result.stderr
    return result


def cat(*arguments):
    return [json.loads(line) for line in cli("cat", *arguments).stdout.splitlines()]

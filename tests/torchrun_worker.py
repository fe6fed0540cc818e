"""Prints each step's samples over all ranks, at a global batch of 12, and saves the state."""

import itertools
import json
import sys
from pathlib import Path

import headrace as hr
import torch.distributed as dist

source, state, steps = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
dist.init_process_group("gloo")
index = sys.argv[4] == "True"
shuffle, length = (True, None) if index else (hr.Shuffle(block=1, window="100KB"), 15)
loader = hr.Loader(hr.open(source, index=index), 12 // dist.get_world_size(), shuffle, pad=True, steps=length)
if state.exists():
    loader.load_state_dict(json.loads(state.read_text()))
for batch in itertools.islice(loader, steps):
    everyone = [None] * dist.get_world_size()
    dist.all_gather_object(everyone, batch["cls"][~batch["__pad__"]].tolist())
    if dist.get_rank() == 0:
        print(f"step {sorted(itertools.chain(*everyone))}", flush=True)
if dist.get_rank() == 1:
    state.write_text(json.dumps(loader.state_dict()))
dist.barrier()
dist.destroy_process_group()

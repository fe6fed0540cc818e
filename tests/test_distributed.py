"""Real training on several processes: under torchrun, with Lightning, and with Transformers' Trainer."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import headrace as hr
import pytest
import torch
import training
from launching import own_fork_server, require_exact_resumes, torchrun  # noqa: F401
from support import real, write_shards
from torch import nn

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks a process that has loaded PyTorch")


@pytest.mark.parametrize(("framework", "seed"), [("lightning", 0), ("transformers", 42)])
def test_a_trainer_is_killed_and_resumes_within_an_epoch_and_at_its_end(tmp_path, framework, seed):
    require_exact_resumes(tmp_path, f"train_{framework}.py", seed)


def weights_of_one_process(data, steps):
    samples = hr.open(data)[:]
    inputs, labels = torch.tensor(samples["npy"]), torch.tensor(samples["cls"])
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for step in steps:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs[step]), labels[step], reduction="sum")
        (loss / training.GLOBAL_BATCH).backward()
        optimizer.step()
    return model.state_dict()


def test_four_ranks_lose_one_and_resume_on_two_and_on_three(tmp_path):
    data = training.write_digits(tmp_path / "data")
    steps = training.unbroken(data)

    def train(ranks, kill_at=0):
        logs = tmp_path / f"logs-{ranks}"
        code, said = torchrun(ranks, training.__file__, logs, kill_at, "train_ddp.py", data, tmp_path / str(ranks))
        assert training.was_killed(logs) == bool(code) == bool(kill_at), said
        assert len(os.listdir(logs)) == ranks
        return training.noted(logs)

    assert train(4, kill_at=8) == steps[:7]
    for ranks in 2, 3:
        shutil.copytree(tmp_path / "4", tmp_path / str(ranks))
        assert train(ranks) == steps[5:]
        trained = torch.load(tmp_path / str(ranks) / "last.pt")["model"]
        torch.testing.assert_close(trained, weights_of_one_process(data, steps))


@pytest.mark.parametrize("index", [True, False])
def test_one_ranks_state_resumes_on_another_world_size(tmp_path, s3, index):
    data, worker = write_shards(tmp_path / "data", [100, 100]), Path(__file__).with_name("torchrun_worker.py")
    url = s3.upload(data)

    def read(ranks, steps):
        code, said = torchrun(ranks, worker, url, tmp_path / "state.json", steps, index)
        assert code == 0, said
        assert "read again" not in said, "one rank's state_dict() has the others' places"
        return [json.loads(step) for step in re.findall(r"step (\[.*?\])", said)]

    shuffle, length = (True, None) if index else (hr.Shuffle(block=1, window="100KB"), 15)
    expected = [sorted(real(batch)) for batch in hr.Loader(hr.open(data, index=index), 12, shuffle, steps=length)]
    assert read(3, 14) + read(2, 100) == expected


SHARING = """
import json, pickle, sys
import headrace as hr, torch.distributed as dist, training
from headrace.integrations import gather_state, restore_state
from torch.distributed.device_mesh import init_device_mesh

dist.init_process_group("gloo")
mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
ds = hr.open(sys.argv[1])
expected = list(map(training.numbers, hr.Loader(ds, 24, True, rank=dist.get_rank() // 2, world_size=2)))
for group in mesh, mesh["dp"], mesh.get_group("dp"):
    assert list(map(training.numbers, hr.Loader(ds, 24, True, group=group))) == expected
assert len(pickle.loads(pickle.dumps(hr.Loader(ds, 24, group=mesh)))) == 10
assert len(hr.Loader(ds, 24, group=init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp_replicate", "dp_shard")))) == 5

first, second = (hr.Loader(hr.open(sys.argv[1], index=False), 8, True, steps=6, group=mesh) for _ in range(2))
batches = iter(first)
next(batches)
shared = [json.dumps(gather_state(first))]
dist.broadcast_object_list(shared)
restore_state(second, json.loads(shared[0]))
assert list(map(training.numbers, second)) == list(map(training.numbers, batches))
dist.barrier()
print("agreed", flush=True)
dist.destroy_process_group()
"""


def test_tensor_parallel_ranks_share_a_data_rank(tmp_path):
    (script := tmp_path / "sharing.py").write_text(SHARING)
    code, said = torchrun(4, script, training.write_digits(tmp_path / "data"))
    assert code == 0 and said.count("agreed") == 4, said

"""The manual's examples that need a framework, or Go. Each skips where its own is absent."""

import json
import os
import shutil
import subprocess
from importlib.util import find_spec

import headrace as hr
import pytest
import ray_cluster
from doc_examples import data
from doc_examples.data import LABELS, SAMPLES
from doc_examples.pages import ROOT

pytest_plugins = ["doc_examples.runner"]

# Tests get an empty XDG_CACHE_HOME, in which Go would compile its whole library again.
_ENVIRONMENT = dict(os.environ)
_PROGRAM = """package main

import ("context"; "fmt"; "headrace"; "github.com/apache/arrow-go/v18/arrow")

%s
func main() {
	state, err := train(context.Background(), func(batch arrow.RecordBatch) { fmt.Println(batch.NumRows()) })
	if err != nil { panic(err) }
	fmt.Println(string(state))
}
"""


def needs(package):
    return pytest.mark.skipif(find_spec(package) is None, reason=f"{package} is not installed")


@pytest.fixture
def ds(manual):
    return hr.open(data.shards("shards"), columns=["npy", "cls"])


@pytest.mark.skipif(not shutil.which("go"), reason="Go is not installed")
def test_go(manual):
    manual.upload("train", data.shards)
    (program := manual.folder / "main.go").write_text(_PROGRAM % manual.source("docs/command-line.md#go"))
    subprocess.run(["go", "build", "-o", manual.folder / "train", program], cwd=ROOT, env=_ENVIRONMENT, check=True)
    rows, state = subprocess.check_output([manual.folder / "train"], text=True).splitlines()
    assert int(rows) == json.loads(state)["samples"] == SAMPLES


@needs("lightning")
def test_lightning(manual, ds):
    import lightning
    import torch

    class Model(lightning.LightningModule):
        def __init__(self, stop_at):
            super().__init__()
            self.linear, self.stop_at = torch.nn.Linear(4, 1), stop_at

        def training_step(self, batch, _):
            steps.append(batch["cls"].tolist())
            if len(steps) == self.stop_at:
                self.trainer.should_stop = True
            return self.linear(batch["npy"]).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    steps, saver = [], lightning.pytorch.callbacks.ModelCheckpoint(".", "last", every_n_train_steps=1)
    lightning.Trainer(callbacks=[saver], logger=False).fit(Model(stop_at=2), hr.Loader(ds, 16, shuffle=True))
    given = {"lightning": lightning, "model": Model(stop_at=6), "loader": hr.Loader(ds, 16, shuffle=True)}
    manual.run("docs/integrations.md#lightning", **given)
    assert steps == [batch["cls"].tolist() for batch in hr.Loader(ds, 16, shuffle=True)]


@needs("accelerate")
def test_accelerate(manual, ds):
    from accelerate import Accelerator
    from headrace.integrations.accelerate import Loader

    batches = iter(Loader(earlier := Accelerator(), ds, 32, shuffle=True))
    first = next(batches)
    earlier.save_state("checkpoint")
    manual.run("docs/integrations.md#accelerate", accelerator=Accelerator(), ds=ds)
    assert sorted(label for batch in (first, *manual.names["loader"]) for label in batch["cls"].tolist()) == LABELS


@needs("accelerate")
@needs("transformers")
def test_transformers(manual, ds):
    import torch
    import transformers
    from headrace.integrations.transformers import Trainer

    class Model(torch.nn.Linear):
        def forward(self, npy, cls):
            seen.extend(cls.tolist())
            return {"loss": super().forward(npy).sum()}

    def arguments(steps):
        return transformers.TrainingArguments("out", per_device_train_batch_size=16, max_steps=steps, report_to=[])

    seen = []
    Trainer(model=Model(4, 1), args=arguments(2), train_dataset=ds).train()
    given = {"model": Model(4, 1), "args": arguments(6), "ds": ds, "transformers": transformers}
    manual.run("docs/integrations.md#hugging-face-trainer", **given)
    assert sorted(seen) == LABELS


@needs("jax")
def test_jax(manual, ds, monkeypatch):
    import jax
    from jax.sharding import NamedSharding, PartitionSpec

    # One process stands for the cluster, which JAX would otherwise look for.
    monkeypatch.setattr(jax.distributed, "initialize", lambda: None)
    given = {"jax": jax, "NamedSharding": NamedSharding, "PartitionSpec": PartitionSpec, "ds": ds, "weights": 0}
    mesh = jax.sharding.Mesh(jax.devices("cpu"), ["data"])
    manual.run("docs/integrations.md#jax", mesh=mesh, step=lambda total, batch: total + batch["cls"].sum(), **given)
    assert manual.names["weights"] == sum(LABELS)


@needs("ray")
def test_ray(manual, minio):
    manual.upload("train", data.shards)
    with ray_cluster.start(minio):
        manual.run("docs/integrations.md#ray", embed=lambda batch: {"red": batch["jpg"][:, 0, 0, 0]})
        assert sorted(round(red / 60) for red in hr.open("s3://bucket/embeddings/")[:]["red"]) == LABELS
        assert sorted(hr.open("s3://bucket/shuffled/")[:]["cls"]) == LABELS

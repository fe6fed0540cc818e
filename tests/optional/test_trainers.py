"""Each framework's example on two processes, and what its adapter does beyond that."""

import functools
import importlib.util
import itertools
import json
import os
import re

import headrace as hr
import pytest
import training
from launching import launch, own_fork_server, require_exact_resumes  # noqa: F401
from support import free_port
from training import numbers


def needs(*packages):
    missing = [name for name in packages if importlib.util.find_spec(name) is None]
    return pytest.mark.skipif(bool(missing), reason=f"needs {missing}")


@pytest.fixture
def data(tmp_path):
    return training.write_digits(tmp_path / "data")


# tests/test_distributed.py does this for Lightning and Transformers.
@pytest.mark.parametrize(
    "framework",
    [
        pytest.param("accelerate", marks=needs("accelerate")),
        pytest.param("torchdata", marks=needs("torchdata")),
        pytest.param("jax", marks=needs("jax", "orbax")),
    ],
)
def test_an_example_is_killed_and_resumes_within_an_epoch_and_at_its_end(tmp_path, monkeypatch, framework):
    def new_coordinator():
        address = f"127.0.0.1:{free_port()}"
        monkeypatch.setenv("JAX_COORDINATOR_ADDRESS", address)
        monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", address)

    require_exact_resumes(tmp_path, f"train_{framework}.py", before_each=new_coordinator)


def fit_with_lightning(loader, folder, resume, callbacks=(), saving=None, validation=None, **options):
    """Returns the samples of each step. Every checkpoint is kept, under the number of its step."""
    import lightning
    import torch

    seen = []

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(()))

        def training_step(self, batch):
            seen.append(numbers(batch))
            return self.weight * 2

        def validation_step(self, batch):
            pass

        def configure_model(self):
            """The model-parallel strategy asks for one."""

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    saver = lightning.pytorch.callbacks.ModelCheckpoint(folder, "{step}", save_top_k=-1, **saving or {})
    quiet = dict.fromkeys(("logger", "enable_progress_bar", "enable_model_summary"), False)
    trainer = lightning.Trainer(accelerator="cpu", callbacks=[saver, *callbacks], **quiet, **options)
    trainer.fit(Model(), loader, validation, ckpt_path=resume and folder / f"step={resume}.ckpt")
    return seen


def lightning_without_the_callback(data, folder):
    ds = hr.open(data)
    expected = hr.Loader(ds, 96, True)
    epochs = [list(map(numbers, expected)) for _ in range(3)]
    cases = [
        ({"every_n_train_steps": 1}, {"max_epochs": 3}, (2, 5, 7)),
        ({}, {"max_epochs": 3}, (5, 10)),
        ({}, {"max_steps": 15}, (5,)),
        ({"every_n_train_steps": 1}, {"max_steps": 15}, (3, 5)),
        ({"save_on_train_epoch_end": False}, {"max_epochs": 3, "validation": hr.Loader(ds, 500)}, (5,)),
        ({}, {"max_epochs": 3, "limit_train_batches": 2}, (2,)),
    ]
    for number, (saving, options, resumes) in enumerate(cases):
        steps = [batch for epoch in epochs for batch in epoch[: options.get("limit_train_batches")]]
        for resume in None, *resumes:
            seen = fit_with_lightning(hr.Loader(ds, 96, True), folder / str(number), resume, saving=saving, **options)
            assert seen == steps[resume:], (saving, options, resume)


def lightning_on_uncounted_data(data, folder, ranks):
    from headrace.integrations.lightning import LoaderCheckpoint

    def fit(name, resume, saving):
        loader = hr.Loader(hr.open(data, index=False), 96, True, steps=5 if ranks > 1 else None)
        options = {"max_epochs": 2, "devices": ranks, "strategy": "ddp"}
        return fit_with_lightning(loader, folder / name, resume, [LoaderCheckpoint(loader)], saving, **options)

    for name, saving, resumes in ("steps", {"every_n_train_steps": 1}, (2, 7)), ("epochs", {}, (5,)):
        whole = fit(name, None, saving)
        assert len(whole) == 10
        for resume in resumes:
            assert fit(name, resume, saving) == whole[resume:], (name, resume)


@needs("lightning")
def test_lightning_resumes_a_plain_loader_from_every_kind_of_checkpoint(data, tmp_path):
    assert launch(lightning_without_the_callback, data, tmp_path, ranks=1) == [0]


@needs("lightning")
@pytest.mark.parametrize("ranks", [1, 2])
def test_lightning_resumes_uncounted_data_on_each_rank_despite_its_prefetching(data, tmp_path, ranks):
    assert launch(lightning_on_uncounted_data, data, tmp_path, ranks, ranks=ranks) == [0] * ranks


def lightning_on_a_mix(data, folder):
    from headrace.integrations.lightning import LoaderCheckpoint

    def fit(resume):
        ds = hr.open(data)
        loader = hr.Loader(hr.mix([ds.select(range(300)), ds.select(range(300, 400))], epoch=96), 32, True)
        saving = {"every_n_train_steps": 1}
        return fit_with_lightning(loader, folder, resume, [LoaderCheckpoint(loader)], saving, max_epochs=2)

    whole = fit(None)
    assert len(whole) == 6 and fit(2) == whole[2:] and fit(3) == whole[3:]


@needs("lightning")
def test_lightnings_callback_resumes_a_mix(data, tmp_path):
    assert launch(lightning_on_a_mix, data, tmp_path, ranks=1) == [0]


def lightning_on_two_nodes(data, folder):
    """Has the variables that Lightning's own launcher gives the processes that it starts."""
    rank = int(os.environ["RANK"])
    for name in "RANK", "GROUP_RANK", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID":
        del os.environ[name]
    os.environ.update(NODE_RANK=str(rank), LOCAL_RANK="0")
    loader = hr.Loader(hr.open(data), 96, True)
    seen = fit_with_lightning(loader, folder, None, max_epochs=1, num_nodes=2, devices=1, strategy="ddp")
    assert seen == list(map(numbers, hr.Loader(hr.open(data), 96, True, rank=rank, world_size=2)))


def lightning_with_one_model_on_two_ranks(data, folder):
    from headrace.integrations.lightning import LoaderCheckpoint
    from lightning.pytorch.strategies import ModelParallelStrategy

    loader = hr.Loader(hr.open(data), 96, True)
    strategy = ModelParallelStrategy(data_parallel_size=1, tensor_parallel_size=2)
    seen = fit_with_lightning(
        loader, folder, None, [LoaderCheckpoint(loader)], max_epochs=1, devices=2, strategy=strategy
    )
    assert seen == list(map(numbers, hr.Loader(hr.open(data), 96, True, world_size=1)))


@needs("lightning")
@pytest.mark.parametrize("run", [lightning_on_two_nodes, lightning_with_one_model_on_two_ranks])
def test_a_loader_made_before_fit_gets_lightnings_data_rank(data, tmp_path, run):
    assert launch(run, data, tmp_path) == [0, 0]


def accelerate_in_detail(data, folder):
    import torch
    from accelerate import Accelerator
    from headrace.integrations.accelerate import Loader

    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=4)
    loader = Loader(accelerator, hr.open(data), 24)
    assert accelerator.prepare(loader) is loader
    ends = []
    for number, _ in enumerate(loader, 1):
        with accelerator.accumulate():
            ends += [number] * accelerator.sync_gradients
    assert ends == [4, 8, 10]

    loader = Loader(accelerator, hr.open(data, index=False), 8, shuffle=True, steps=2)
    batches = iter(loader)
    next(batches)
    accelerator.save_state(folder / "saved")
    accelerator.wait_for_everyone()
    rest = list(map(numbers, batches))
    accelerator.load_state(folder / "saved")
    assert len(rest) == 7 and list(map(numbers, loader)) == rest

    class Wrapped(torch.utils.data.IterableDataset):
        def __iter__(self):
            yield from hr.Loader(hr.open(data), 24)

    # The second leaves rank 1 waiting for rank 0, so only that one tries.
    for dispatch in [False, True] if accelerator.is_main_process else [False]:
        accelerator.dataloader_config.dispatch_batches = dispatch
        with pytest.raises(hr.Error, match="divide that again"):
            next(iter(accelerator.prepare(torch.utils.data.DataLoader(Wrapped(), batch_size=1))))


@needs("accelerate")
def test_accelerate_accumulates_resumes_uncounted_data_and_never_divides_twice(data, tmp_path):
    assert launch(accelerate_in_detail, data, tmp_path) == [0, 0]


def train_with_transformers(ds, folder, resume=None, trainer=None, **options):
    """Returns the samples of each batch. Every checkpoint is kept."""
    import torch
    from headrace.integrations.transformers import Trainer
    from transformers import TrainingArguments

    seen = []

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(()))

        def forward(self, npy):
            seen.append(numbers({"npy": npy}))
            return {"loss": self.weight * 2}

    options = {"per_device_train_batch_size": 24, "gradient_accumulation_steps": 3, **options}
    arguments = TrainingArguments(str(folder), use_cpu=True, report_to="none", save_steps=1, **options)
    (trainer or Trainer)(Model(), arguments, train_dataset=ds).train(resume and str(folder / f"checkpoint-{resume}"))
    torch.distributed.barrier()
    return seen


def transformers_in_detail(data, folder):
    import torch

    def train(ds, name, resume=None, **options):
        return train_with_transformers(ds, folder / name, resume, **options)

    sequential, indexed = hr.open(data, index=False), hr.open(data)
    whole = train(sequential, "sequential", max_steps=5)
    assert len(whole) == 15 and train(sequential, "sequential", 2, max_steps=5) == whole[6:]

    whole = train(indexed, "indexed", num_train_epochs=2)
    everyone = [None, None]
    torch.distributed.all_gather_object(everyone, list(itertools.chain(*whole)))
    assert sorted(itertools.chain(*everyone)) == sorted([*range(training.SAMPLES)] * 2)
    assert train(indexed, "indexed", 5, num_train_epochs=2) == whole[13:]
    with pytest.raises(hr.Error, match="global batch of 144 and this run of 48"):
        train(indexed, "indexed", 2, gradient_accumulation_steps=1)
    with pytest.raises(hr.Error, match="makes the Loader"):
        train(hr.Loader(indexed, 24), "loader")
    with pytest.warns(UserWarning, match="group_by_length"):
        train(indexed, "grouped", max_steps=1, train_sampling_strategy="group_by_length")


@needs("transformers", "accelerate")
def test_the_trainer_resumes_with_accumulation_and_on_uncounted_data(data, tmp_path):
    assert launch(transformers_in_detail, data, tmp_path) == [0, 0]


def transformers_with_a_rank_left_out(data, folder):
    seen = train_with_transformers(hr.open(data).select(range(49)), folder, num_train_epochs=1)
    assert list(map(len, seen)) == [24, 1]


@needs("transformers", "accelerate")
def test_the_trainers_model_is_not_handed_the_mask(data, tmp_path):
    assert launch(transformers_with_a_rank_left_out, data, tmp_path) == [0, 0]


def transformers_on_windows(folder):
    import torch
    import transformers
    from headrace.integrations.transformers import Trainer

    rows = [{"input_ids": list(range(i, i + 11)), "labels": [-100] * 4 + list(range(i + 4, i + 11))} for i in range(3)]
    (folder / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    stored = hr.open(folder / "a.jsonl")
    arguments = transformers.TrainingArguments(str(folder / "out"), use_cpu=True, report_to="none", num_train_epochs=1)
    config = transformers.GPT2Config(vocab_size=16, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)

    def learnt(ds):
        """The inputs, and the targets that the model's loss takes for them, in training and in evaluation."""
        model, seen = transformers.GPT2LMHeadModel(config), []

        def note(_, __, given):
            seen.append((given["input_ids"].tolist(), given["labels"][:, 1:].tolist()))

        model.register_forward_pre_hook(note, with_kwargs=True)
        trainer = Trainer(model, arguments, train_dataset=ds, eval_dataset=ds)
        trainer.train(), trainer.evaluate()
        return seen

    _, (inputs, targets) = seen = learnt(stored.windows(8))
    assert (inputs[0], targets[0]) == (list(range(8)), [-100] * 3 + [4, 5, 6, 7])
    assert seen == learnt(stored.windows(8, shift=False))
    own = stored.windows(8).map(lambda sample: {**sample, "labels": sample["input_ids"]})
    assert all(targets == [row[1:] for row in inputs] for inputs, targets in learnt(own))

    class Plain(torch.nn.Linear):
        def forward(self, input_ids, labels):
            assert ((labels[:, :-1] == input_ids[:, 1:]) | (labels[:, :-1] == -100)).all()
            return {"loss": self.weight.sum()}

    Trainer(Plain(1, 1), arguments, train_dataset=stored.windows(8)).train()
    for name in "accumulate", "batch_sampler", "batch_size":
        with pytest.raises(hr.Error) as refusal:
            Trainer(Plain(1, 1), arguments, loader_options={name: 2})
        assert hasattr(arguments, re.search(r"set (\w+) in", str(refusal.value))[1])


@needs("transformers", "accelerate")
def test_a_causal_model_learns_the_next_token_from_either_kind_of_windows(tmp_path):
    assert launch(transformers_on_windows, tmp_path, ranks=1) == [0]


def micro_batches_for_deepspeed(data, folder):
    """Runs the frameworks' own code for DeepSpeed's settings, without DeepSpeed."""
    import accelerate
    from headrace.integrations.accelerate import Loader
    from lightning.pytorch import Callback
    from lightning.pytorch.strategies import DeepSpeedStrategy

    sizes = []

    class Asking(Callback):
        def setup(self, trainer, *_, **__):
            sizes.append(DeepSpeedStrategy._auto_select_batch_size(trainer.strategy))

    fit_with_lightning(hr.Loader(hr.open(data), 96), folder, None, [Asking()], max_steps=1)
    assert sizes == [96]

    class Accelerator(accelerate.Accelerator):
        deepspeed_plugin = accelerate.DeepSpeedPlugin()

    assert Accelerator.deepspeed_plugin.is_auto("train_micro_batch_size_per_gpu")
    for size in 24, 100:
        Loader(Accelerator(cpu=True), hr.open(data), size)
    assert Accelerator.deepspeed_plugin.get_value("train_micro_batch_size_per_gpu") == 24


@needs("lightning", "accelerate")
def test_deepspeed_is_told_the_micro_batch(data, tmp_path):
    assert launch(micro_batches_for_deepspeed, data, tmp_path, ranks=1) == [0]


class Rounds:
    """Stands in for DeepSpeed's Ulysses adapter: all ranks train on each one's batch in turn."""

    sp_world_size = 2

    def __init__(self, loader):
        self.dl, self._batches = loader, self._gathered(iter(loader))

    def _gathered(self, batches):
        import torch

        for batch in batches:
            torch.distributed.all_gather_object(everyones := [None, None], batch)
            yield from everyones

    def __iter__(self):
        return self

    def __next__(self):
        return next(self._batches)


def transformers_with_sequence_parallelism(data, folder):
    from headrace.integrations.transformers import Trainer

    class Ulysses(Trainer):
        def get_sp_size(self):
            return 2

        def _prepare_for_training(self, *arguments):
            model, loader = super()._prepare_for_training(*arguments)
            self.callback_handler.train_dataloader = rounds = Rounds(loader)
            return model, rounds

    def train(resume):
        return train_with_transformers(hr.open(data), folder, resume, Ulysses, num_train_epochs=1)

    whole = train(None)
    assert sorted(itertools.chain(*whole)) == list(range(training.SAMPLES))
    for resume in 1, 2, 3:  # an odd number of steps ends within a round
        assert train(resume) == whole[3 * resume :]


@needs("transformers", "accelerate")
def test_the_trainer_resumes_under_sequence_parallelism(data, tmp_path):
    assert launch(transformers_with_sequence_parallelism, data, tmp_path) == [0, 0]


def jax_in_detail(data, address):
    import jax
    import numpy as np
    from headrace.integrations import gather_state, restore_state
    from headrace.integrations.jax import global_batches
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    rank = int(os.environ["RANK"])
    for name in "RANK", "LOCAL_RANK", "WORLD_SIZE":
        del os.environ[name]
    jax.distributed.initialize(
        address, 2, rank, cluster_detection_method="deactivate", coordinator_bind_address=address
    )
    mesh, ds = Mesh(np.array(jax.devices()), ("data",)), hr.open(data)
    rows = NamedSharding(mesh, PartitionSpec("data"))
    batches = list(global_batches(hr.Loader(ds, 24, pad=True, output="numpy", with_ids=True), rows))
    assert [batch["npy"].shape for batch in batches] == [(48, 8, 8)] * 10 and len(batches[0]["__key__"]) == 24
    assert sum(int((~batch["__pad__"]).sum()) for batch in batches) == training.SAMPLES
    with pytest.raises(hr.Error, match="pad=True"):
        global_batches(hr.Loader(ds, 24, output="numpy"), rows)
    with pytest.raises(hr.Error, match="joins 1 batches"):
        next(global_batches(hr.Loader(ds, 24, pad=True, output="numpy"), NamedSharding(mesh, PartitionSpec())))

    loader = hr.Loader(hr.open(data, index=False), 8, True, steps=4, output="numpy")
    next(batches := iter(loader))
    state, rest = gather_state(loader), list(map(numbers, batches))
    restore_state(loader, state)
    assert len(state["processes"]) == 2 and list(map(numbers, loader)) == rest
    jax.distributed.shutdown()


@needs("jax")
def test_jax_gives_the_rank_and_gets_one_shape(data):
    assert launch(jax_in_detail, data, f"127.0.0.1:{free_port()}") == [0, 0]


def by_budget(data, folder, framework):
    import torch
    from headrace.integrations.lightning import LoaderCheckpoint
    from headrace.integrations.transformers import Trainer

    ds, budget = hr.open(data).map(lambda s: {"npy": s["npy"], "size": s["cls"] + 1}), hr.Budget(60, by="size")

    def run(resume):
        if framework == "transformers":
            trainer = functools.partial(Trainer, loader_options={"batch_size": budget})
            return train_with_transformers(ds, folder, resume, trainer, max_steps=6, gradient_accumulation_steps=1)
        loader = hr.Loader(ds, budget, True, steps=6)
        options = {"max_epochs": 1, "devices": 2, "strategy": "ddp"}
        saving = {"every_n_train_steps": 1}
        return fit_with_lightning(loader, folder, resume, [LoaderCheckpoint(loader)], saving, **options)

    whole, everyone = run(None), [None, None]
    assert len(whole) == 6 and run(4) == whole[4:]
    assert all(len(batch) * max(n % 10 + 1 for n in batch) <= 60 for batch in whole) and len({*map(len, whole)}) > 1
    torch.distributed.all_gather_object(everyone, list(itertools.chain(*whole)))
    assert not set(everyone[0]) & set(everyone[1])


@needs("lightning", "transformers", "accelerate")
@pytest.mark.parametrize("framework", ["lightning", "transformers"])
def test_batches_by_a_budget_give_ranks_equal_steps_and_resume(data, tmp_path, framework):
    assert launch(by_budget, data, tmp_path, framework) == [0, 0]

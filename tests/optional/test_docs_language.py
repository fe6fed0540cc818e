"""The page on language models. Our own Hub serves the data, and folders of the models' names stand for them."""

from pathlib import Path

import headrace as hr
import hubs
import language_cases as cases
import numpy as np
import pytest
import torch
from doc_examples import data

pytest_plugins = ["doc_examples.runner"]


@pytest.fixture
def tok(manual, monkeypatch):
    for name, value in {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}.items():
        monkeypatch.setenv(name, value)
    return cases.write_model(Path("HuggingFaceTB/SmolLM2-135M-Instruct"))


def test_from_the_hub(manual, tok, monkeypatch):
    (web := manual.folder / "web/sample/10BT").mkdir(parents=True)
    (chats := manual.folder / "chats").mkdir()
    cases.write_web(web)
    cases.write_chats(chats)
    with hubs.serve(manual.folder) as servers:
        monkeypatch.delenv("HF_HUB_OFFLINE")
        for name, value in servers.variables().items():
            monkeypatch.setenv(name, value)
        servers.tell(f"HuggingFaceFW/fineweb-edu {manual.folder / 'web'}")
        servers.tell(f"HuggingFaceTB/smol-smoltalk {chats}")
        manual.train("docs/language-models.md#pretrain", 4, 5, 3, torchrun=True)
        model, batch = manual.names["model"].eval(), manual.names["batch"]
        # What follows the end of a document does not depend on it.
        row, start = (batch["position_ids"][:, 1:] == 0).nonzero()[0].tolist()
        changed = batch["input_ids"].clone()
        changed[row, : start + 1] = 7
        before, after = (
            model(ids, position_ids=batch["position_ids"]).logits[row] for ids in (batch["input_ids"], changed)
        )
        torch.testing.assert_close(before[start + 1 :], after[start + 1 :])

        (done,) = manual.run("docs/language-models.md#fine-tune-on-chats")
        assert done.global_step == 20 and 0 < done.training_loss < 10


def test_a_mix(manual, tok):
    manual.upload("web", cases.write_web)
    manual.upload("code", cases.write_code)
    manual.run("docs/language-models.md#mix-sources", tok=tok)
    for _ in zip(range(10), manual.names["loader"], strict=False):
        pass
    assert [source["samples"] for source in manual.names["loader"].stats()["sources"]] == pytest.approx([56, 24], abs=2)


def test_stored_tokens(manual, tok):
    manual.upload("web", cases.write_web)
    manual.upload("", data.files, {"train.bin": np.arange(2049, dtype="<u2").tobytes()})
    manual.run("docs/language-models.md#stored-tokens", tok=tok)
    tokens = sum(len(tok.encode(sample["text"])) + 1 for sample in hr.open("s3://bucket/web/"))
    assert len(manual.names["stored"]) == (tokens - 1) // 1024
    assert manual.names["flat"][0]["labels"].tolist() == list(range(1, 2049))

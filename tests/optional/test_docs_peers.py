"""The page on migrating, against the other loaders themselves."""

import subprocess
from importlib.util import find_spec

import numpy as np
import pytest
from doc_examples import data
from doc_examples.pages import ROOT

pytest_plugins = ["doc_examples.runner"]

PEERS = ROOT / "build/peers/bin/python"


@pytest.mark.skipif(not PEERS.exists(), reason="`make bench` installs the peers into build/peers")
@pytest.mark.parametrize(
    ("heading", "module", "entry"),
    [
        ("WebDataset", "webdataset", "WebDataset"),
        ("Mosaic Streaming", "streaming", "StreamingDataset"),
        ("Hugging Face datasets", "datasets", "load_dataset"),
    ],
)
def test_the_table_has_every_argument(heading, module, entry):
    script = f"import inspect, {module}; print(*inspect.signature({module}.{entry}).parameters)"
    arguments = set(subprocess.check_output([PEERS, "-c", script], text=True).split()) - {"config_kwargs"}
    section = (ROOT / "docs/migrating.md").read_text().split(f"## {heading}\n")[1].partition("\n## ")[0]
    assert arguments and [name for name in arguments if f"`{name}`" not in section] == []


@pytest.mark.skipif(find_spec("mxnet") is None, reason="needs mxnet: see environment-mxnet.yml")
def test_mxnet_gives_the_same_pixels(manual):
    vars(np).setdefault("bool", bool)
    import mxnet as mx

    data.recordio("data")
    ours = []
    manual.run("docs/migrating.md#mxnet", step=lambda *both: ours.extend(zip(*both, strict=True)))
    colours = {"mean_r": 123.68, "mean_g": 116.28, "mean_b": 103.53, "std_r": 58.4, "std_g": 57.1, "std_b": 57.4}
    batches = mx.io.ImageRecordIter(
        path_imgrec="data/train.rec", data_shape=(3, 224, 224), resize=256, batch_size=4, **colours
    )
    by_label = next(batches).data[0].asnumpy()
    assert len(ours) == data.SAMPLES and all(
        np.allclose(image, by_label[int(label)], atol=0.05) for image, label in ours
    )

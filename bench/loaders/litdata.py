import tempfile
from collections.abc import Iterator
from typing import Any

import boto3  # noqa: F401 - these two are imported late otherwise, on the clock
import numpy as np
import obstore  # noqa: F401
import torch
from litdata import StreamingDataLoader, StreamingDataset, TokensLoader
from litdata.streaming import downloader

from bench.loaders import Batch, Source
from bench.suites import BATCH_SIZE

# By default it leaves 50 GB of the disk free, and on a fuller disk it then downloads one chunk at a time.
_CACHE = {"max_cache_size": "100GB", "max_pre_download": 16}


def _stack(blocks: list[np.ndarray]) -> torch.Tensor:
    return torch.from_numpy(np.stack(blocks))


def batches(source: Source) -> Iterator[Batch]:
    # Its fast path, obstore, refuses an endpoint without TLS unless told otherwise.
    downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True
    tokens = source.row.job == "tokens"
    settings: dict[str, Any] = {} if source.row.local else {"cache_dir": tempfile.mkdtemp(), **_CACHE}
    if tokens:
        settings["item_loader"] = TokensLoader(block_size=source.row.length + 1)
    dataset = StreamingDataset(source.url, shuffle=True, seed=source.seed, **settings)
    collate = _stack if tokens else source.collate
    for batch in StreamingDataLoader(dataset, batch_size=BATCH_SIZE, num_workers=source.workers, collate_fn=collate):
        # Tokens leave the workers at 2 bytes each, and are widened afterwards, as LitGPT does.
        yield (batch[:, :-1].long(), batch[:, 1:].long()) if tokens else batch

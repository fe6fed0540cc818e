"""Answers the engine's asks for rows. internal/serve/bridge/served.go asks."""

import contextlib
import json
import socket
import threading
from typing import Any

import numpy as np
import pyarrow as pa

from .. import _sockets
from .._engine import Engine, Error
from . import calls
from .snapshot import Snapshot

_THREADS = 4


def serve(engine: Engine, snapshot: Snapshot, source: int = 0) -> None:
    """The threads do not hold the engine, and end when it does."""
    for _ in range(_THREADS):
        with contextlib.closing(engine.request("serve", source=source)) as channel:
            connection = _sockets.adopt(channel.receive_descriptor())
        threading.Thread(target=_answer, args=(connection, snapshot), name="headrace-rows", daemon=True).start()


def _answer(connection: socket.socket, snapshot: Snapshot) -> None:
    with connection, contextlib.suppress(OSError):
        while True:
            _reply(connection, snapshot, json.loads(_sockets.receive_message(connection)))


def _reply(connection: socket.socket, snapshot: Snapshot, ask: dict[str, Any]) -> None:
    try:
        body = calls.start(snapshot.label, lambda: _encoded(snapshot, ask)).result()
        header = json.dumps({"size": len(body), **snapshot.stats()}).encode()
    except Error as error:
        body, header = b"", json.dumps({"error": str(error)}).encode()
    _sockets.send_message(connection, header)
    connection.sendall(body, _sockets.NO_SIGNAL)


def _encoded(snapshot: Snapshot, ask: dict[str, Any]) -> pa.Buffer:
    """All spans are read in one take, and sent as a batch each."""
    spans = [np.arange(span["from"], span["to"]) for span in ask["spans"]]
    table, rows = snapshot.narrowed(ask["columns"]).take(np.concatenate(spans))
    sink, first = pa.BufferOutputStream(), 0
    with pa.ipc.new_stream(sink, table.schema) as writer:
        for span in spans:
            writer.write_batch(table.slice(int(rows[first]), len(span)))
            first += len(span)
    return sink.getvalue()

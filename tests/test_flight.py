import contextlib
import itertools
import json
import os
import subprocess
import sys

import flight_client
import headrace as hr
import numpy as np
import psutil
import pyarrow as pa
import pytest
from flight_client import batches
from headrace._engine import _executable
from pyarrow import flight
from support import wait_until
from test_decode import RANDOM, shard


@contextlib.contextmanager
def serving(*arguments, **environment):
    command = [_executable(), "serve", "--listen", "127.0.0.1:0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment) as server:
        try:
            yield server.stdout.readline().strip(), psutil.Process(server.pid)
        finally:
            server.terminate()
    assert server.returncode == 0


def test_a_rank_gets_the_loaders_batches_and_resumes(tmp_path):
    path = shard(tmp_path / "a.tar")
    options = {"batch_size": 4, "shuffle": True, "seed": 7, "rank": 1, "world_size": 2, "with_ids": True}
    loader = hr.Loader(hr.open(path).decode(jpg=RANDOM), output="arrow", **options)
    with serving(path, "--image", "jpg={size: 16, crop: random_resized, flip: true}") as (url, _):
        client = flight.connect(url)
        served = list(batches(client, None, **options))
        assert [batch for batch, _ in served] == list(loader)
        assert list(batches(client, None, **options, state=served[1][1])) == served[2:]
        loader.load_state_dict(served[3][1])
        assert list(loader) == [batch for batch, _ in served[4:]]

        info = client.get_flight_info(flight.FlightDescriptor.for_command(json.dumps(options)))
        assert client.do_get(info.endpoints[0].ticket).read_all().schema == info.schema == served[0][0].schema
        example = subprocess.run([sys.executable, flight_client.__file__, url], capture_output=True, text=True)
        assert example.stdout == "48 samples\n"


def test_only_named_sources_are_served(tmp_path):
    a, b, other = (shard(tmp_path / f"{name}.tar", count) for name, count in [("a", 3), ("b", 5), ("c", 1)])
    with serving("--dataset", f"train={a}", "--dataset", f"val={b}") as (url, _):
        client = flight.connect(url)
        assert [(f.descriptor.path, f.total_records) for f in client.list_flights()] == [([b"train"], 3), ([b"val"], 5)]
        assert [batch.num_rows for batch, _ in batches(client, None, dataset="val")] == [5]
        for ticket, message in [
            ({"dataset": str(other)}, "has no dataset"),
            ({"dataset": "val", "sources": [str(other)]}, "unknown field"),
            ({"dataset": "val", "memory": 1 << 40}, "unknown field"),
            ({"dataset": "val", "rank": 1}, "not one of the 1 ranks"),
            ({"dataset": "val", "batch_size": 1 << 23}, "smaller batch_size"),
            ({"dataset": "val", "state": {}}, "not a loader's state"),
        ]:
            with pytest.raises(pa.ArrowInvalid, match=message):
                list(batches(client, None, **ticket))


def test_tokens_and_tls(tmp_path):
    path, cert, key = shard(tmp_path / "a.tar", 3), tmp_path / "cert.pem", tmp_path / "key.pem"
    for address in ("0.0.0.0:0", ":0"):
        refused = subprocess.run([_executable(), "serve", path, "--listen", address], capture_output=True, text=True)
        assert refused.returncode == 1 and "needs a token" in refused.stderr

    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert, *subject]
    subprocess.run(command, check=True, capture_output=True)
    with serving(path, "--tls-cert", cert, "--tls-key", key, HEADRACE_TOKEN="open sesame") as (url, _):
        assert url.startswith("grpc+tls://")
        client = flight.connect(url, tls_root_certs=cert.read_bytes())
        assert len(list(batches(client, "open sesame"))) == 1
        for call in (lambda: list(batches(client, "open")), lambda: list(batches(client, None))):
            with pytest.raises(flight.FlightUnauthenticatedError):
                call()
        with pytest.raises(flight.FlightUnauthenticatedError):
            client.get_flight_info(flight.FlightDescriptor.for_path("default"))


# gRPC would otherwise size its buffers by how fast the first data came.
STALLS = """
import json, sys
from flight_client import batches, flight
client = flight.connect(sys.argv[1], generic_options=[("grpc.http2.bdp_probe", 0)])
next(stream := batches(client, None, **json.loads(sys.argv[2])))
print("stalled", flush=True)
input()
"""


def test_a_stalled_client_stops_the_reading_and_a_dead_one_frees_its_stream(tmp_path, s3):
    np.save(tmp_path / "a.npy", np.zeros((400, 50_000), np.uint8))
    ticket, batch_bytes = {"batch_size": 8, "steps": 10**9}, 400_000

    def is_served():
        try:
            return next(batches(flight.connect(url), None, **ticket))[0].num_rows == 8
        except pa.ArrowException as refusal:
            assert "max-streams" in str(refusal)
            return False

    with serving(s3.upload(tmp_path), "--memory", "100MB", "--max-streams", "2") as (url, server):
        command = [sys.executable, "-c", STALLS, url, json.dumps(ticket)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, cwd=os.path.dirname(flight_client.__file__), **pipes) as stalled:
            assert stalled.stdout.readline() == b"stalled\n"
            # A client that goes on sets the pace: were nothing to stop the other stream, it would read as much.
            going = batches(flight.connect(url), None, **ticket)
            taken = batch_bytes * sum(1 for _ in itertools.islice(going, 1250))
            print(server.io_counters().read_chars, taken)
            assert taken <= server.io_counters().read_chars < taken + 2 * 100e6
            assert not is_served()
            stalled.kill()
        wait_until(is_served)
        going.close()

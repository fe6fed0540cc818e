import contextlib
import json
import socket
import subprocess
import threading
from urllib.parse import urlsplit

import flaky_server
import headrace as hr
import local_s3
import pytest
from headrace._engine import _executable
from support import cat, cli, payload, write_shards


@pytest.fixture
def server(tmp_path):
    with flaky_server.serve(write_shards(tmp_path / "data", [250] * 4, size=500)) as server:
        server.source = server.url + "/shard-{000..003}.tar"
        yield server


@pytest.mark.parametrize("index", ["true", "false"])
def test_output_is_the_same_with_failed_cut_and_stalled_reads(server, index):
    arguments = server.source, "--index", index, "--shuffle", "--digest", "--batch-size", 50
    clean = cat(*arguments)
    server.failed, server.stalled = (0.05, 0.01) if index == "true" else (0.3, 0.05)
    assert cat(*arguments) == clean
    assert len(clean) == 1000
    assert "failed" in server.faults and ("stalled" in server.faults or index == "false")


def test_output_is_the_same_across_a_restart_of_the_s3_server(tmp_path, monkeypatch):
    def read(loader, at_second_batch=lambda: None):
        seen = []
        for batch in loader:
            assert batch["bin"][0] == payload(int(batch["cls"][0]), 100_000)
            seen.append((batch["cls"].tolist(), hash(tuple(batch["bin"]))))
            if len(seen) == 2:
                at_second_batch()
        return seen

    def crash():
        first.close()
        restart.start()

    def come_back():
        """Not before a request has failed."""
        with socket.create_server(("127.0.0.1", urlsplit(variables["AWS_ENDPOINT_URL"]).port)) as listener:
            listener.settimeout(120)
            listener.accept()[0].close()
        second.enter_context(local_s3.serve(tmp_path / "minio", variables))

    with contextlib.ExitStack() as first, contextlib.ExitStack() as second:
        variables = first.enter_context(local_s3.serve(tmp_path / "minio"))
        restart = threading.Thread(target=come_back)
        second.callback(lambda: restart.is_alive() and restart.join())
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        client = local_s3.client(variables)
        client.create_bucket(Bucket="bucket")
        for shard in write_shards(tmp_path / "data", [200] * 4, size=100_000).iterdir():
            client.put_object(Bucket="bucket", Key=shard.name, Body=shard.read_bytes())
        ds = hr.open("s3://bucket/")
        # The data is larger than the memory, so most of it is read after the crash.
        clean, disturbed = (
            hr.Loader(ds, 8, shuffle=hr.Shuffle(block="1MB", window="8MB"), output="numpy", memory="100MB")
            for _ in range(2)
        )
        assert read(clean) == read(disturbed, crash)
        assert disturbed.stats()["retries"] > 0


def test_an_outage_warns_while_it_lasts(server):
    server.status = 503
    command = [_executable(), "info", server.source, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as process:
        try:
            warning = process.stderr.readline().decode()
        finally:
            server.status = 0
        output, notices = process.communicate()
    assert "has been unavailable" in warning and "503" in warning and "trying for another 9m" in warning
    assert b"answers again" in notices
    assert json.loads(output)["samples"] == 1000


def test_an_outage_ends_in_a_clear_error(server):
    ds = hr.open(server.source, storage_options={"outage_timeout": 0.3})
    server.status = 503
    with pytest.raises(hr.Error, match=r"shard-002.tar: gave up at offset \d+ after \d+ tries .* 503"):
        ds[600]
    server.status = 0
    assert ds[600]["cls"] == 600
    assert "not a time" in cli("info", server.source, "--storage-option", "outage_timeout=soon", check=False).stderr


def test_an_index_and_a_destination_follow_the_same_policy(server, tmp_path):
    data, patient = tmp_path / "data", "--storage-option=outage_timeout=1h"
    cli("index", data, "--output", data / "_headrace/named", patient)
    cli("pack", data, tmp_path / "out", patient)
    server.status = 503
    hasty = "--storage-option=outage_timeout=0.2"
    bucket = "s3://bucket/out", f"--storage-option=endpoint={server.url}", "--storage-option=anonymous=true"
    assert "gave up" in cli("info", data, "--index", f"{server.url}/_headrace/named", hasty, check=False).stderr
    with subprocess.Popen([_executable(), "pack", data, *bucket], stderr=subprocess.PIPE, text=True) as process:
        warning = process.stderr.readline()
        process.kill()
    assert "s3://bucket/out/ has been unavailable" in warning


def test_a_permanent_error_is_not_retried(server):
    ds = hr.open(server.source)
    server.status = 403
    with pytest.raises(hr.Error, match=r"shard-002\.tar: access denied"):
        ds[600]


def test_a_server_that_ignores_range_is_read_sequentially(server):
    server.ranges = False
    result = cli("cat", server.source, "--shuffle")
    assert "ignores Range, so each shard is read from its start" in result.stderr
    assert sorted(json.loads(line)["cls"] for line in result.stdout.splitlines()) == list(range(1000))

import contextlib
import json
import os
import pickle
import random
import shutil
import subprocess
import threading

import flaky_server
import headrace as hr
import psutil
import pytest
from headrace._cache import Cache
from headrace._engine import _executable
from support import cat, cli, flat, payload, wait_until, write_shards

SIZE = 8000


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Its index is published, so that opening it reads no data."""
    folder = write_shards(tmp_path_factory.mktemp("data"), [300] * 8, size=SIZE)
    cli("index", folder, "--publish")
    return folder


def size_of(folder):
    return sum(path.stat().st_size for path in folder.glob("*.tar"))


def disk_of(folder):
    total = 0
    for path in [folder, *folder.rglob("*")]:
        with contextlib.suppress(FileNotFoundError):
            total += max(path.stat().st_size, path.stat().st_blocks * 512)
    return total


@contextlib.contextmanager
def staying_within(folder, cap):
    sizes, done = [], threading.Event()

    def watch():
        while not done.wait(0.002):
            sizes.append(disk_of(folder))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    assert cap / 2 < max(*sizes, disk_of(folder)) <= cap


def start(*arguments):
    return subprocess.Popen([_executable(), *map(str, arguments)], stdout=subprocess.PIPE, text=True)


def bytes_read(*arguments, ranks=1):
    running = [
        start("bench", "--json", "--batch-size", 16, "--rank", r, "--world-size", ranks, *arguments)
        for r in range(ranks)
    ]
    return sum(json.loads(process.communicate()[0])["bytes_read"] for process in running)


def test_a_quarter_of_the_data_saves_a_fifth_with_four_processes(data, s3, tmp_path):
    cap = size_of(data) // 4
    cached = s3.upload(data), "--shuffle", "--shuffle-block", "100KB", "--cache", tmp_path, "--cache-size", cap
    with staying_within(tmp_path, cap):
        first, second = (bytes_read(*cached, "--epoch", epoch, ranks=4) for epoch in (0, 1))
    assert first <= 1.05 * size_of(data)  # a hedge reads a little twice
    assert second <= 0.8 * first


def test_a_cache_that_fits_reads_no_data(data, s3, tmp_path):
    url, cache = s3.upload(data), Cache(tmp_path, 1.1 * size_of(data))

    def read(ds, **options):
        batches = list(hr.Loader(ds, 32, output="numpy", **options))
        return sorted(flat(zip(batch["cls"].tolist(), batch["bin"], strict=True) for batch in batches))

    expected = [(i, payload(i, SIZE)) for i in range(2400)]
    assert read(hr.open(url, cache=cache), shuffle=hr.Shuffle(block="90KB")) == expected
    ds = pickle.loads(pickle.dumps(hr.open(url, cache=cache)))
    assert read(ds, shuffle=hr.Shuffle(block="200KB"), seed=7) == expected
    assert read(ds) == expected
    index = sum(path.stat().st_size for path in data.glob("_headrace/**/*") if path.is_file())
    assert bytes_read(url, "--shuffle", "--cache", tmp_path, "--cache-size", int(cache.size)) <= index


def test_corrupted_files_are_fetched_again_unseen(data, tmp_path):
    arguments = data, "--shuffle", "--digest", "--cache", tmp_path, "--cache-size", "100MB"
    clean = cli("cat", *arguments).stdout
    for name in ("data-0", "index", "state"):
        path = next(tmp_path.glob(f"*/{name}"))
        content = bytearray(path.read_bytes())
        for at in range(10, len(content), 5000):
            content[at] ^= 0xFF
        path.write_bytes(content)
        result = cli("cat", *arguments)
        assert (result.stdout, result.stderr) == (clean, "")
        assert bytes_read(data, *arguments[3:]) < 0.01 * size_of(data)


def kill_after_work(process, cpu_seconds):
    wait_until(lambda: process.poll() is not None or sum(psutil.Process(process.pid).cpu_times()[:2]) >= cpu_seconds)
    process.kill()
    process.communicate()


def test_kill_9_breaks_neither_the_cap_nor_the_data(data, tmp_path):
    cap, chance = size_of(data) // 2, random.Random(0)
    cache = "--cache", tmp_path, "--cache-size", cap
    with staying_within(tmp_path, cap):
        for seed in range(6):
            # Two selections are two datasets, which displace each other.
            sources = data, data / "shard-00[0-6].tar"
            running = [start("bench", each, "--shuffle", "--seed", seed, "--steps", 10**6, *cache) for each in sources]
            for process in running[:: 1 if seed % 2 else -1]:
                kill_after_work(process, chance.uniform(0.03, 0.25))
        assert cat(data, "--digest", *cache) == cat(data, "--digest")
    assert bytes_read(data, *cache) < 0.7 * size_of(data)


def test_a_changed_file_is_not_served_from_the_cache(tmp_path):
    for size in (40, 41):
        ds = hr.open(write_shards(tmp_path / "data", [10], size=size), cache=Cache(tmp_path / "cache", "1MB"))
        assert ds[3]["bin"] == payload(3, size)


def test_urls_that_differ_in_their_query_alone_are_kept_apart(tmp_path):
    with flaky_server.serve(write_shards(tmp_path / "data", [10, 10])) as server:
        server.etag = '"same"'
        for n in (0, 1):
            ds = hr.open(f"{server.url}/get.tar?file=shard-00{n}.tar", index=False, cache=Cache(tmp_path, "1MB"))
            assert next(iter(hr.Loader(ds, 10, output="numpy")))["cls"][0] == 10 * n


def test_loose_files(tmp_path):
    for i in range(500):
        path = tmp_path / "data" / f"class-{i % 5}" / f"{i}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(payload(i, 700))
    arguments = tmp_path / "data", "--cache", tmp_path / "cache", "--cache-size", "500KB"
    assert "350 kB of 350 kB" in cli("cache", "warm", *arguments).stdout
    assert bytes_read(*arguments, "--shuffle") == 0


def test_warm_show_and_clear(data, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    cache = "--cache", tmp_path, "--cache-size", "30MB"
    assert "holds no cache" in cli("cache", "show", tmp_path).stdout
    assert "cached 23 MB of 23 MB" in cli("cache", "warm", data, *cache).stdout
    assert bytes_read(data, "--shuffle", *cache) < 0.01 * size_of(data)
    usage = json.loads(cli("cache", "show", "--cache", tmp_path, "--json").stdout)
    assert size_of(data) < usage["bytes"] < usage["cap"] == 30_000_000
    assert [each["source"] for each in usage["datasets"]] == [str(data)]
    assert "freed 2" in cli("cache", "clear", tmp_path).stdout
    assert os.listdir(tmp_path) == ["notes.txt"]


def test_a_full_disk_turns_the_cache_off(data, tmp_path):
    script = 'mount -t tmpfs -o size=1m tmpfs "$0" && exec "$@"'
    small_disk = ["unshare", "--mount", "--map-root-user", "sh", "-c", script, tmp_path]
    if not shutil.which("unshare") or subprocess.run([*small_disk, "true"], capture_output=True).returncode:
        pytest.skip("no mount namespace is available")
    cache = "--cache", tmp_path, "--cache-size", "1GB"
    result = subprocess.run(
        [*small_disk, _executable(), "cat", data, "--digest", *cache], capture_output=True, text=True
    )
    assert result.stdout == cli("cat", data, "--digest").stdout
    assert result.stderr.count("is off") == 1 and "no space left" in result.stderr
    warming = subprocess.run(
        [*small_disk, _executable(), "cache", "warm", data, *cache], capture_output=True, text=True
    )
    assert warming.returncode == 1 and "cannot be filled" in warming.stderr


def test_an_unusable_folder_is_a_warning(data, tmp_path, caplog):
    (tmp_path / "file").touch()
    assert hr.open(data, cache=Cache(tmp_path / "file", "1GB"))[5]["cls"] == 5
    assert "is off" in caplog.text


@pytest.mark.parametrize(
    "folder, size", [("s3://bucket", "1GB"), ("", "1GB"), ("c", 0), ("c", 100), ("c", "big"), ("c", None)]
)
def test_bad_settings_are_refused(data, folder, size):
    with pytest.raises(hr.Error, match="cache"):
        hr.open(data, cache=Cache(folder, size))


def test_the_cache_needs_both_folder_and_size(data, tmp_path):
    with pytest.raises(hr.Error, match=r"hr\.Cache\(dir, size\)"):
        hr.open(data, cache=tmp_path)
    assert "--cache-size" in cli("cat", data, "--cache", tmp_path, check=False).stderr
    assert "--cache DIR" in cli("cat", data, "--cache-size", "1GB", check=False).stderr

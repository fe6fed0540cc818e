"""Each store, end to end. Every secret here holds the word SECRET."""

import base64
import functools
import hmac
import http.server
import json
import logging
import os
import shutil
import socket
import subprocess
import threading
import time
import urllib.request
import zipfile
from pathlib import Path

import headrace as hr
import hubs as servers
import numpy as np
import pyarrow as pa
import pytest
from support import cat, cli, free_port, payload, write_shards

ROOT = Path(__file__).parents[1]
AZURE_KEY = "SECRETAA"


@pytest.fixture(scope="module")
def running_hubs(tmp_path_factory):
    with servers.serve(tmp_path_factory.mktemp("hubs")) as running:
        yield running


@pytest.fixture
def hubs(running_hubs, monkeypatch):
    for name, value in running_hubs.variables().items():
        monkeypatch.setenv(name, value)
    return running_hubs


@pytest.fixture
def start(tmp_path_factory):
    """Runs a program of scripts/install-stores, given its arguments up to the port. Returns its URL."""
    processes = []

    def run(program, arguments, **variables):
        if not shutil.which(program) and "CI" not in os.environ:
            pytest.skip(f"{program} is not on PATH: run scripts/install-stores")
        address = "127.0.0.1", free_port()
        command, folder = [program, *arguments.split(), str(address[1])], tmp_path_factory.mktemp(program)
        processes.append(subprocess.Popen(command, cwd=folder, env=os.environ | variables))
        while processes[-1].poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(address) == 0:
                    break
            time.sleep(0.05)
        return f"http://127.0.0.1:{address[1]}"

    yield run
    for process in processes:
        process.kill()
        process.wait()


def send(method, url, data=b"", headers=None):
    urllib.request.urlopen(urllib.request.Request(url, data, headers or {}, method=method)).close()


class WholeFiles(http.server.SimpleHTTPRequestHandler):
    """Ignores Range, as `python -m http.server` does. It breaks off its first answer to a long range."""

    def copyfile(self, source, target):
        span = self.headers["Range"].removeprefix("bytes=").split("-")
        long = int(span[1]) - int(span[0]) > 20_000
        self.server.downloads += [self.path] * long
        target.write(source.read(15_000 if long and self.server.breaks and self.server.breaks.pop() else -1))

    def log_message(self, *_):
        pass


@pytest.fixture
def web(tmp_path):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(WholeFiles, directory=tmp_path))
    server.url, server.downloads, server.breaks = f"http://127.0.0.1:{server.server_port}", [], []
    server.handle_error = lambda *_: None  # we hang up on answers that are longer than we asked for
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


# Each of these puts a folder into a store. It returns the source, its options, and options that are refused.


def in_gs(request, folder):
    url = request.getfixturevalue("start")(
        "fake-gcs-server", "-scheme http -host 127.0.0.1 -log-level error -backend memory -port"
    )
    send("POST", f"{url}/storage/v1/b", b'{"name": "bucket"}', {"Content-Type": "application/json"})
    for file in folder.iterdir():
        send("POST", f"{url}/upload/storage/v1/b/bucket/o?uploadType=media&name=data/{file.name}", file.read_bytes())
    return "gs://bucket/data", {"endpoint": url, "token": "SECRET"}, {"endpoint": url, "credentials": '{"SECRET"'}


def in_az(request, folder):
    arguments = "--silent --disableTelemetry --inMemoryPersistence --blobHost 127.0.0.1 --blobPort"
    url = request.getfixturevalue("start")("azurite-blob", arguments, AZURITE_ACCOUNTS=f"me:{AZURE_KEY}") + "/me"
    signed = b"me\nrwdlc\nb\nco\n\n2999-01-01T00:00:00Z\n\n\n2019-12-12\n"
    signature = base64.b64encode(hmac.digest(base64.b64decode(AZURE_KEY), signed, "sha256")).decode()
    sas = f"sv=2019-12-12&sp=rwdlc&ss=b&srt=co&se=2999-01-01T00:00:00Z&sig={urllib.parse.quote_plus(signature)}"
    send("PUT", f"{url}/box?restype=container&{sas}")
    for file in folder.iterdir():
        headers = {"x-ms-blob-type": "BlockBlob", "Content-Type": "application/x-tar"}
        send("PUT", f"{url}/box/data/{file.name}?{sas}", file.read_bytes(), headers)
    return f"abfs://box@me.dfs.core.windows.net/data?{sas}", {"endpoint": url}, {"endpoint": f"{url}/wrong"}


def in_s3(request, folder):
    s3 = request.getfixturevalue("s3")
    return s3.upload(folder), {}, {"key": "headrace", "secret": "SECRET"}


def in_hf(request, folder):
    request.getfixturevalue("hubs").tell(f"me/shards {folder}")
    return "hf://datasets/me/shards", {}, {"token": "SECRET-wrong"}


def in_kaggle(request, folder):
    shutil.copytree(folder, request.getfixturevalue("hubs").folder / "competitions/shards")
    return "kaggle://competitions/shards/shard-{000..001}.tar", {}, {"username": "me", "key": "SECRET-wrong"}


def in_http(request, folder):
    url = request.getfixturevalue("web").url.replace("://", "://me:SECRET@")
    return url + "/data/shard-{000..001}.tar?sig=SECRET", {}, {"ca_bundle": str(folder)}


def in_dvc(request, folder):
    s3, outs = request.getfixturevalue("s3"), []
    for number, file in enumerate(sorted(folder.iterdir())):
        s3.put(f"files/md5/00/{number:030}", file.read_bytes())
        outs.append({"path": f"data/{file.name}", "md5": f"{number:032}", "hash": "md5"})
    (folder / ".dvc").mkdir()
    (folder / ".dvc/config").write_text(f"[core]\nremote = a\n['remote \"a\"']\nurl = {s3.url}\n")
    (folder / "dvc.lock").write_text(json.dumps({"stages": {"make": {"outs": outs}}}))
    return f"{folder}/dvc.lock::data/", {}, {"key": "headrace", "secret": "SECRET"}


@pytest.mark.parametrize("place", [in_s3, in_gs, in_az, in_hf, in_kaggle, in_http, in_dvc])
def test_a_copy_reads_alike_and_shows_no_secret(place, request, tmp_path, caplog, capfd):
    caplog.set_level(logging.DEBUG, logger="headrace")
    folder = write_shards(tmp_path / "data", [20, 20])

    def loader(ds):
        return hr.Loader(ds, 8, shuffle=True, output="numpy", with_ids=True)

    at_home = loader(hr.open(folder, index=place is not in_http))
    next(iter(at_home))
    state = at_home.state_dict()
    at_home.load_state_dict(state)
    expected = [batch["bin"] for batch in at_home]

    source, options, wrong = place(request, folder)
    ds = hr.open(source, storage_options=options)
    resumed = loader(ds)
    resumed.load_state_dict(state)
    batches = list(resumed)
    assert len(batches) == 4 and [batch["bin"] for batch in batches] == expected

    shown = [repr(ds), resumed.state_dict(), resumed.stats(), [batch["__source__"] for batch in batches]]
    with pytest.raises(hr.Error) as refused:
        hr.open(source, storage_options=wrong)
    with pytest.raises(hr.Error) as misread:
        hr.open(source, "parquet", storage_options=options)
    flags = [f"--storage-option={name}={value}" for name, value in options.items()]
    indexed = cli("index", source, "--output", tmp_path / "index", *flags)
    shown += [refused.value, misread.value, indexed.stdout, indexed.stderr, caplog.text, capfd.readouterr()]
    shown += [unpacked(file) for file in (tmp_path / "index").rglob("*") if file.is_file()]
    for secret in ("SECRET", "sig=", "Signature=", os.environ.get("AWS_SECRET_ACCESS_KEY", "SECRET")):
        assert secret not in str(shown)


def unpacked(file):
    """The frame of an index file, as text."""
    data = file.read_bytes()
    frame = data[20 : 20 + int.from_bytes(data[12:16], "little")]
    return pa.input_stream(pa.py_buffer(frame), "zstd").read() if data.startswith(b"HR") else data


@pytest.mark.parametrize("place", [in_gs, in_az, in_hf])
def test_packing_into_a_store(place, request, tmp_path):
    source, options, _ = place(request, write_shards(tmp_path / "data", [1]))
    destination = "hf://datasets/me/packed" if place is in_hf else source.replace("/data", "/packed")
    flags = [f"--storage-option={name}={value}" for name, value in options.items()]
    packed = cli("pack", write_shards(tmp_path / "large", [30], size=700_000), destination, *flags)
    assert "SECRET" not in packed.stdout + packed.stderr and "sig=" not in packed.stdout + packed.stderr
    samples = hr.open(destination, storage_options=options)
    assert [sample["bin"] for sample in samples] == [payload(i, 700_000) for i in range(30)]


@pytest.mark.parametrize("flags", [["--publish"], ["--publish", "--metadata"], ["--output", "hf://datasets/me/index"]])
def test_an_index_is_committed_to_the_hub(hubs, tmp_path, monkeypatch, flags):
    repository = f"me/indexed{len(flags[-1])}"
    hubs.tell(f"{repository} {write_shards(tmp_path / 'data', [20, 20])}")
    source = f"hf://datasets/{repository}"
    cli("index", source, *flags)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another machine"))
    index = flags[1] if flags[0] == "--output" else f"{source}/_headrace"
    assert hr.open(source, index=index)[39]["bin"] == payload(39)
    if "--metadata" in flags:
        assert len(hr.open(f"{index}/metadata/*.parquet")) == 40


def test_a_bare_option_never_reaches_a_second_kind_of_store(hubs, s3, tmp_path):
    source, hub = s3.upload(write_shards(tmp_path / "data", [5])), "hf://datasets/me/elsewhere"
    for arguments in (
        ["pack", source, hub],
        ["pack", source, tmp_path / "out", "--labels", f"{hub}/a.csv"],
        ["pack", tmp_path / "data", hub, "--shuffle", "--index=false", "--scratch", s3.url],
        ["index", source, "--output", hub],
        ["info", source, "--index", hub],
    ):
        said = cli(*arguments, "--storage-option=token=SECRET", check=False).stderr
        assert "call it aws_token or hf_token" in said
    with pytest.raises(hr.Error, match="call it aws_token or hf_token"):
        hr.pack(hr.open(tmp_path / "data"), hub, scratch=s3.url, storage_options={"token": "SECRET"})
    ds = hr.open(source, storage_options={"endpoint": s3.variables["AWS_ENDPOINT_URL"]})
    with pytest.raises(hr.Error, match="call it aws_endpoint or hf_endpoint"):
        hr.pack(ds, tmp_path / "out", labels=f"{hub}/a.csv")
    said = cli("pack", source, hub, f"--destination-option=token={hubs.token}", "--storage-option=region=us-east-1")
    assert f'hr.open("{hub}/", storage_options={{"token": ...}})' in said.stdout


def test_a_hub_dataset_by_split_and_name(hubs):
    data = ROOT / "internal/format/huggingface/testdata/hub"
    hubs.tell(f"me/card {data}")
    for name, split in [("reviews", "train"), ("reviews", "holdout"), ("lines", "validation")]:
        rows = list(hr.open("hf://datasets/me/card", name=name, split=split))
        assert rows and repr(rows) == repr(list(hr.open(data, name=name, split=split)))


def test_hub_links_are_reused_and_renewed(hubs, tmp_path):
    hubs.tell(f"me/links {write_shards(tmp_path, [50, 50])}")
    before = hubs.tell()["resolves"]
    ds = hr.open("hf://datasets/me/links/*.tar")
    assert [ds[i]["bin"] for i in range(100)] == [payload(i) for i in range(100)]
    assert hubs.tell("expire")["resolves"] == before + 2
    assert [sample["cls"] for sample in ds] == list(range(100))
    assert hubs.tell()["resolves"] == before + 4


def test_a_200_gb_kaggle_zip_is_read_in_place(hubs):
    path = hubs.folder / "competitions/scans.zip"
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for i in range(40):
            hole = zipfile.ZipInfo(f"volumes/{i:02}.raw")
            hole.file_size = hole.compress_size = 5 * 10**9
            hole.header_offset, hole.CRC = archive.fp.tell(), 0
            archive.fp.write(hole.FileHeader(zip64=True))
            archive.start_dir = archive.fp.seek(hole.file_size, os.SEEK_CUR)
            archive.filelist.append(hole)
            archive.writestr(f"train/{i:02}.dcm", payload(i, 3000))
        archive.writestr("train.csv", "id,label\n" + "".join(f"{i},{i % 2}\n" for i in range(40)))
    try:
        assert path.stat().st_size > 200 * 10**9
        before = hubs.tell()
        ds = hr.open("kaggle://competitions/scans/train/*.dcm")
        assert sorted(sample["data"] for sample in ds) == sorted(payload(i, 3000) for i in range(40))
        after = hubs.tell("expire")
        assert after["kaggle_calls"] == before["kaggle_calls"] + 1
        assert after["kaggle_bytes"] < before["kaggle_bytes"] + 2_000_000
        assert ds[39]["data"] == payload(39, 3000)
        assert len(hr.open("kaggle://competitions/scans", format_options={"sample": "file"})) == 81
        assert [row["label"] for row in hr.open("kaggle://competitions/scans::train.csv")] == [0, 1] * 20
    finally:
        path.unlink()


def test_a_kaggle_table_that_arrives_zipped(hubs):
    table = hubs.folder / "datasets/me/table/1/train.csv"
    table.parent.mkdir(parents=True)
    table.write_text("n\n1\n2\n")
    with zipfile.ZipFile(f"{table}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(table, table.name)
    assert [row["n"] for row in cat("kaggle://datasets/me/table/train.csv")] == [1, 2]


@pytest.mark.parametrize("version", ["v2", "v3"])
def test_dvc_outputs(version):
    project = ROOT / "internal/store/dvc/testdata" / version / "project"
    assert [row["word"] for row in hr.open(project / "data/table.csv.dvc")] == ["a", "b"]
    assert [row["n"] for row in hr.open(f"{project}/dvc.lock::out/rows")] == [0, 1]
    assert len(hr.open(project / "data/images.dvc")) == 3


def test_a_server_that_ignores_range(web, tmp_path, caplog):
    write_shards(tmp_path, [300, 300], size=20_000)
    ds = hr.open(web.url + "/shard-{000..001}.tar")
    assert "ignores Range" in caplog.text
    web.downloads.clear()
    assert sorted(sample["cls"] for sample in ds) == list(range(600))
    assert sorted(web.downloads) == ["/shard-000.tar", "/shard-001.tar"]
    web.breaks += [True, True]
    assert [sample["bin"] for sample in ds] == [payload(i, 20_000) for i in range(600)]
    assert not web.breaks


@pytest.mark.parametrize(
    ("name", "format"), [("a.zip", None), ("a.zip::*.jpg", None), ("a", "zip"), ("a.parquet", None), ("a.npz", None)]
)
def test_a_large_file_that_needs_ranges_is_refused(web, tmp_path, name, format):
    with open(tmp_path / name.partition("::")[0], "wb") as file:
        file.write(b"PAR1" if "parquet" in name else b"PK\3\4")
        file.truncate(40 << 20)
    with pytest.raises(hr.Error, match=r"\(42 MB\) ignores Range, and .* is read by range: download it"):
        hr.open(f"{web.url}/{name}", format)
    assert not web.downloads


def test_a_small_file_that_needs_ranges_is_read(web, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("1.jpg", payload(1))
    assert hr.open(f"{web.url}/a.zip")[0]["data"] == payload(1)


def test_blocks_of_an_array_share_one_download(web, tmp_path):
    array = np.arange(6_000_000).reshape(600, -1)
    np.save(tmp_path / "a.npy", array)
    ds = hr.open(web.url + "/a.npy")
    web.downloads.clear()
    assert np.array_equal([next(iter(sample.values())) for sample in ds], array)
    assert len(web.downloads) <= 2

"""Large fields that are left out, or delivered as lazy files."""

import io
import json
import multiprocessing
import os
import pickle
import random
import tarfile
import zipfile

import flaky_server
import headrace as hr
import large_fields
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from format_cases import CASES
from headrace._blob import open_pointer
from large_fields import WRITERS
from support import cli, payload, write_shards, write_tar

BLOBS = [b"\xff\xd8\xff" + payload(i, 150_000 + 20_011 * (i % 9)) for i in range(40)]
TOTAL = sum(map(len, BLOBS))


def column(ds, name, **options):
    return [value for batch in hr.Loader(ds, 8, output="arrow", **options) for value in batch[name].to_pylist()]


def pointed(ds, name):
    return hr.Dataset(ds._chain.derive({"kind": "pointers", "columns": [name]}))


def files(ds, name, **options):
    return [each and open_pointer(ds._chain.opened, each) for each in column(pointed(ds, name), name, **options)]


def bytes_read(ds):
    """All that the dataset's engine has read, with one pass over it."""
    loader = hr.Loader(ds, 8, output="arrow")
    list(loader)
    return loader.stats()["bytes_read"]


@pytest.mark.parametrize("name", WRITERS)
def test_large_fields_cost_nothing_until_they_are_read(name, tmp_path, s3):
    large, small, values = WRITERS[name](tmp_path, BLOBS)
    assert column(hr.open(tmp_path, columns=[large]), large) == BLOBS

    labels = hr.open(tmp_path, columns=[small])
    places = pq.read_table(labels._chain.call("metadata")["path"])[large].to_pylist()
    assert [(tmp_path / p["object"]).read_bytes()[p["offset"] :][: p["length"]] for p in places] == BLOBS
    assert column(labels, small) == values

    ds = hr.open(tmp_path)
    assert column(pointed(ds, large), small) == values
    assert max(map(len, column(pointed(ds, large), large))) < 100
    assert [file.read() for file in files(ds, large)] == BLOBS

    url = s3.upload(tmp_path)
    cli("index", url)
    baseline = json.loads(cli("bench", url, "--limit", 0, "--json").stdout)["bytes_read"]
    assert bytes_read(hr.open(url)) >= TOTAL
    assert bytes_read(hr.open(url, columns=[small])) - baseline < TOTAL / 20
    assert bytes_read(pointed(hr.open(url), large)) - baseline < TOTAL / 20
    (labels := hr.open(url, columns=[small]))._chain.call("metadata")
    assert bytes_read(labels) - baseline < TOTAL / 10


def test_one_read_serves_where_little_can_be_passed_over(tmp_path):
    large_fields.write_webdataset(tmp_path, BLOBS * 2)
    write_shards(tmp_path / "small", [200], size=5000)
    with flaky_server.serve(tmp_path) as server:
        url, reads = server.url, server.reads

        def cost(path, columns):
            ds = hr.open(f"{url}/{path}", columns=columns)
            for _ in range(2):  # the first read finds out what is worth passing over
                reads.clear()
                list(hr.Loader(ds, 8, output="arrow"))
            return len(reads)

        assert cost("small/shard-000.tar", ["cls"]) == cost("small/shard-000.tar", None)
        assert cost("data.tar", ["bin"]) == cost("data.tar", None)
        assert cost("data.tar", ["txt"]) <= 1.5 * 80


@pytest.mark.parametrize("name", ["mds", "mds-compressed", "litdata", "litdata-arrow", "recordio", "tfrecord", "tfds"])
def test_pointers_give_the_same_bytes_on_real_files(name, tmp_path):
    CASES[name].write(tmp_path)
    ds = hr.open(tmp_path, **CASES[name].options)
    blobs = [field.name for field in ds.schema if field.type == pa.large_binary()]
    assert blobs
    for blob in blobs:
        assert [file and file.read() for file in files(ds, blob)] == column(ds, blob)


def test_what_has_no_range_is_carried(tmp_path):
    blobs = [*BLOBS[:3], b""]
    write_tar(tmp_path / "a.tar.gz", ((f"{i}", {"bin": blob}) for i, blob in enumerate(blobs)))
    write_tar(tmp_path / "a.tar", ((f"{i}", {"bin": blob}) for i, blob in enumerate(blobs)))
    pq.write_table(pa.table({"bin": [*blobs, None]}), tmp_path / "a.parquet")
    large_fields.write_zip(tmp_path, blobs, zipfile.ZIP_DEFLATED)
    for ds, name, want in [
        (hr.open(tmp_path / "a.tar.gz"), "bin", blobs),
        (hr.open(tmp_path / "a.tar", index=False), "bin", blobs),
        (hr.open(tmp_path / "a.tar"), "bin", blobs),
        (hr.open(tmp_path / "a.parquet"), "bin", [*blobs, None]),
        (hr.open(tmp_path / "data.zip"), "data", blobs),
    ]:
        assert [file and pickle.loads(pickle.dumps(file)).read() for file in files(ds, name)] == want


def test_a_blob_behaves_as_a_file_does(tmp_path):
    content = payload(0, 700_000)
    (got,) = files(hr.open(write_tar(tmp_path / "a.tar", [("a", {"mp4": content})])), "mp4")
    assert (got.size, got.name) == (len(content), "a.tar@512.mp4")
    want, draw = io.BytesIO(content), random.Random(0)
    for _ in range(500):
        size = draw.choice([0, 1, 100, 40_000, 200_000])
        seeks = [(draw.randrange(750_000), 0), (draw.randrange(-90_000, 90_000), 1), (-size, 2)]
        method, arguments = draw.choice([("read", [size])] * 3 + [("readline", [])] + [("seek", s) for s in seeks])
        assert getattr(got, method)(*arguments) == getattr(want, method)(*arguments)
        assert got.tell() == want.tell()
    got.seek(5)
    assert got.readinto(room := bytearray(9)) == 9 and room == content[5:14]
    assert pickle.loads(pickle.dumps(got)).read() == content[14:]
    got.close()
    with pytest.raises(ValueError, match="closed"):
        got.read()


def read_in_worker(blobs):
    return [blob.read() for blob in blobs], {blob._opened.engine().process.pid for blob in blobs}


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker_reads_all_blobs_with_one_engine(method, tmp_path):
    blobs = files(hr.open(write_shards(tmp_path, [4])), "bin")
    with multiprocessing.get_context(method).Pool(1) as pool:
        (first, engine), (second, again) = pool.map(read_in_worker, [blobs[:2], blobs[2:]], 1)
    assert first + second == [payload(i) for i in range(4)]
    assert engine == again and len(engine) == 1 and blobs[0]._opened.engine().process.pid not in engine


def test_a_replaced_object_is_an_error(tmp_path):
    ds = hr.open(write_shards(tmp_path, [4]))
    blob = files(ds, "bin")[0]
    os.replace(write_shards(tmp_path / "new", [4], size=41) / "shard-000.tar", tmp_path / "shard-000.tar")
    with pytest.raises(hr.Error, match="changed"):
        blob.read()
    ds._chain.opened.engine().stop()
    with pytest.raises(hr.Error, match="changed"):
        blob.read()


def test_refusals(tmp_path):
    ds = hr.open(write_shards(tmp_path, [4]))
    with pytest.raises(hr.Error, match='no column "mp4": the columns are cls, bin'):
        pointed(ds, "mp4")
    with pytest.raises(hr.Error, match='needs a column of bytes, and "cls" holds int64'):
        pointed(ds, "cls")
    with pytest.raises(hr.Error, match="no pointer"):
        open_pointer(ds._chain.opened, b"junk")


def test_huge_samples_need_no_memory_and_keep_their_order(tmp_path):
    with open(tmp_path / "videos.tar", "wb") as file:  # holes, so it takes no disk
        for i in range(12):
            member = tarfile.TarInfo(f"{i}.mp4")
            member.size = 2 << 30
            file.write(member.tobuf())
            file.seek(member.size - 1, os.SEEK_CUR)
            file.write(bytes([i]))
    ds = hr.open(tmp_path / "videos.tar", index=True)
    blobs = files(ds, "mp4", memory="200MB", shuffle=True)
    assert [blob.seek(-1, os.SEEK_END) for blob in blobs] == [(2 << 30) - 1] * 12
    keys = column(hr.open(tmp_path / "videos.tar", index=True, columns=["__key__"]), "__key__")
    assert sorted(blob.read()[0] for blob in blobs) == list(map(int, keys))

    large_fields.write_webdataset(tmp_path, [blob * 2 for blob in BLOBS])
    ds = hr.open(tmp_path / "data.tar")
    assert column(pointed(ds, "bin"), "cls", shuffle=True) == column(ds, "cls", shuffle=True)


def test_sixteen_frames_cost_a_small_share_of_a_video(tmp_path):
    av = pytest.importorskip("av")
    noise = np.random.default_rng(0).integers(0, 256, (7, 96, 128, 3), np.uint8)
    with av.open(tmp_path / "long.mp4", "w") as video:
        stream = video.add_stream("mpeg4", 25, options={"g": "5", "qmin": "1", "qmax": "1"})
        stream.codec_context.width, stream.codec_context.height = 128, 96
        for i in range(1000):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(noise[i % 7])))
        video.mux(stream.encode())
    content = (tmp_path / "long.mp4").read_bytes()
    write_tar(tmp_path / "a.tar", [("a", {"mp4": content})])
    large_fields.write_zip(tmp_path, [content])

    def frames(file):
        with av.open(file) as video:
            stream, found = video.streams.video[0], []
            for i in range(16):
                video.seek(stream.duration * i // 16, stream=stream)
                found.append(next(video.decode(stream)).to_ndarray().tobytes())
            return found

    with flaky_server.serve(tmp_path) as server:
        url, reads = server.url, server.reads
        for path, name in [("a.tar", "mp4"), ("data.zip", "data"), ("long.mp4", "data")]:
            ds = hr.open(f"{url}/{path}")
            reads.clear()
            (blob,) = files(ds, name)
            assert frames(blob) == frames(io.BytesIO(content))
            assert sum(reads) < len(content) / 10 and len(reads) < 40

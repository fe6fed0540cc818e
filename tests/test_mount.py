import errno
import io
import mmap
import os
import random
import shutil
import signal
import subprocess
import sys
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from headrace._engine import _executable
from mounting import mounted, unmount
from support import cli, payload

MEMBERS = {"a/1.bin": payload(1, 5000), "a/é b.txt": b"text " * 999, "empty": b"", "d/" * 70 + "x": payload(2, 3 << 20)}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "mount"


@pytest.fixture
def small(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "a.bin").write_bytes(payload(0, 9 << 20))
    return tmp_path / "data"


def tarred(files, mode="w"):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=mode) as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return out.getvalue()


def zipped(files, method=zipfile.ZIP_STORED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method, compresslevel=1) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return out.getvalue()


def fails(number, call, *arguments):
    with pytest.raises(OSError) as caught:
        call(*arguments)
    assert caught.value.errno == number


def test_a_prefix_appears_as_read_only_files(s3, folder):
    files = {"a b/ü+%.txt": b"odd", ".hidden": b"h", "empty": b"", "x/y/z.bin": payload(0, 300_000)}
    for name, data in files.items():
        s3.put(f"data/{name}", data)
    s3.put("data-beside", b"no")
    with mounted(f"{s3.url}/data", folder) as mount:
        assert mount.files() == files
        assert (folder / "x/y/z.bin").stat().st_size == 300_000
        fails(errno.ENOENT, open, folder / "missing")
        fails(errno.EROFS, open, folder / "empty", "w")
        fails(errno.EROFS, os.mkdir, folder / "new")


def test_a_folder_of_many_files(tmp_path, folder):
    names = [f"{i:05}{'x' * (i % 50)}" for i in range(5000)]
    (tmp_path / "many.zip").write_bytes(zipped({name: name for name in names}))
    with mounted(tmp_path / "many.zip", folder, "--archives"):
        assert os.listdir(folder) == names == os.listdir(folder)
        assert all((folder / name).read_text() == name for name in names[::50])


def test_archives_appear_as_folders(s3, folder):
    archives = {"a.tar": tarred(MEMBERS), "sub/s.zip": zipped(MEMBERS), "torch.pth.tar": zipped(MEMBERS)}
    archives["d.ZIP"] = zipped(MEMBERS, zipfile.ZIP_DEFLATED)
    plain = {"c.tar.gz": tarred({"x": b"x"}, "w:gz"), "notes.txt": b"notes"}
    for name, data in {**archives, **plain}.items():
        s3.put(f"data/{name}", data)
    with mounted(f"{s3.url}/data", folder, "--archives") as mount:
        assert mount.files() == {f"{a}/{name}": data for a in archives for name, data in MEMBERS.items()} | plain
        assert "compressed tars (1, such as" in mount.said()
    for archive in ("d.ZIP", "a.tar"):
        with mounted(f"{s3.url}/data/{archive}::a", folder) as mount:
            assert sorted(mount.files()) == ["1.bin", "é b.txt"]
    with mounted(f"{s3.url}/data/*.tar", folder) as mount:
        assert mount.files() == {name: archives[name] for name in ("a.tar", "torch.pth.tar")}
    assert "decompress it" in cli("mount", f"{s3.url}/data/c.tar.gz", folder, "--archives", check=False).stderr


def test_a_damaged_archive_fails_alone(small, folder):
    (small / "cut.tar").write_bytes(tarred(MEMBERS)[:20_000])
    (small / "bit.zip").write_bytes(zipped({"bad": b"content", "good": b"fine"}).replace(b"content", b"CONTENT"))
    with mounted(small, folder, "--archives") as mount:
        fails(errno.EIO, os.listdir, folder / "cut.tar")
        fails(errno.EIO, (folder / "bit.zip/bad").read_bytes)
        assert (folder / "bit.zip/good").read_bytes() == b"fine"
        assert "cut.tar at byte" in mount.said() and "CRC" in mount.said()


@pytest.mark.parametrize("flags", [[], ["--page-cache"]])
def test_random_reads_under_a_small_budget(s3, folder, flags):
    data = payload(3, (12 << 20) + 123)
    s3.put("data/plain", data)
    s3.put("data/a.tar", tarred({"first": b"1", "m": data}))
    s3.put("data/s.zip", zipped({"first": b"1", "m": data}))
    s3.put("data/d.zip", zipped({"first": b"1", "m": data}, zipfile.ZIP_DEFLATED))

    def check(seed):
        rng = random.Random(seed)
        with open(folder / ["plain", "a.tar/m", "s.zip/m", "d.zip/m"][seed % 4], "rb") as file:
            for _ in range(20):
                offset, size = rng.randrange(len(data) + 100), int(2 ** rng.uniform(0, 21))
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                assert os.pread(file.fileno(), size, offset) == data[offset : offset + size]
            assert mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)[:] == data

    with mounted(f"{s3.url}/data", folder, "--archives", "--memory", "8MiB", *flags), ThreadPoolExecutor(8) as threads:
        list(threads.map(check, range(8)))


def test_numpy_maps_arrays(s3, folder, tmp_path):
    array = np.random.default_rng(0).random((3000, 400))
    np.save(tmp_path / "a.npy", array)
    s3.put("data/a.npy", (tmp_path / "a.npy").read_bytes())
    s3.put("data/z.zip", zipped({"a.npy": (tmp_path / "a.npy").read_bytes()}, zipfile.ZIP_DEFLATED))
    with mounted(f"{s3.url}/data", folder, "--archives"):
        for name, mode in [("a.npy", "r"), ("a.npy", "c"), ("z.zip/a.npy", "r")]:
            mapped = np.load(folder / name, mmap_mode=mode)
            assert np.array_equal(mapped[[2900, 7, 1500]], array[[2900, 7, 1500]])
            assert np.array_equal(mapped, array)
            del mapped


def test_image_folder(s3, folder, tmp_path):
    from PIL import Image
    from torchvision.datasets import ImageFolder

    local = tmp_path / "images"
    for i in range(12):
        (local / f"class {i % 3}").mkdir(parents=True, exist_ok=True)
        Image.frombytes("RGB", (32, 32), payload(i, 3072)).save(local / f"class {i % 3}" / f"{i}.png")
    s3.upload(local, "data/loose")
    for kind in ("zip", "tar"):
        s3.put(f"data/images.{kind}", Path(shutil.make_archive(local, kind, local)).read_bytes())

    def samples(root):
        return [(image.tobytes(), label) for image, label in ImageFolder(root)]

    with mounted(f"{s3.url}/data", folder, "--archives"):
        for name in ("loose", "images.zip", "images.tar"):
            assert samples(folder / name) == samples(local)


def test_a_changed_object_is_an_error(s3, folder):
    s3.put("data/a", payload(0, 8 << 20))
    with mounted(f"{s3.url}/data", folder) as mount, open(folder / "a", "rb") as file:
        assert file.read(100) == payload(0, 8 << 20)[:100]
        s3.put("data/a", payload(1, 8 << 20))
        fails(errno.EIO, os.pread, file.fileno(), 100, 7 << 20)
        assert mount.said().count(f"{s3.url}/data/a has changed since it was mounted: mount again") == 1


def test_the_cache_serves_a_later_mount(s3, folder, tmp_path):
    data = payload(0, 3 << 20)
    s3.put("data/a", data)
    flags = ["--cache", tmp_path / "cache", "--cache-size", "100MB"]
    flags += ["--storage-option", f"endpoint={s3.client.meta.endpoint_url}"]
    with mounted(f"{s3.url}/data", folder, *flags, variables={"AWS_ENDPOINT_URL": ""}) as mount:
        assert mount.files() == {"a": data}
    with mounted(f"{s3.url}/data", folder, *flags) as mount:
        s3.client.delete_object(Bucket=s3.name, Key="data/a")
        assert mount.files() == {"a": data}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_unmounts_with_a_file_open(small, folder, number):
    if number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN:
        pytest.skip("under nohup, a hangup is rightly ignored")
    with mounted(small, folder) as mount:
        file = os.open(folder / "a.bin", os.O_RDONLY)
        mount.process.send_signal(number)
        assert mount.process.wait(20) == 0
        assert os.listdir(folder) == []
        fails(errno.ENOTCONN, os.read, file, 10)
        os.close(file)


def test_umount_ends_the_process(small, folder):
    with mounted(small, folder) as mount:
        assert unmount(folder)
        assert mount.process.wait(20) == 0
    with mounted(small, folder) as mount:
        with open(folder / "a.bin", "rb") as file:
            assert not unmount(folder)
            assert unmount(folder, lazily=True)
            assert file.read() == (small / "a.bin").read_bytes()
        assert mount.process.wait(20) == 0


def test_a_signal_spares_a_later_mount_on_the_folder(small, folder):
    with mounted(small, folder) as first, open(folder / "a.bin", "rb"):
        assert unmount(folder, lazily=True)
        with mounted(small, folder):
            first.process.terminate()
            assert first.process.wait(20) == 0
            assert os.listdir(folder) == ["a.bin"]


def test_refusals(small, folder):
    def refusal(*arguments):
        return cli("mount", *arguments, check=False).stderr

    assert "is not empty" in refusal(small, small)
    assert "is not a folder" in refusal(small, small / "a.bin")
    assert "mkdir" in refusal(small, folder)
    assert "DIRECTORY" in refusal(small)
    assert "at least 8.0 MiB" in refusal(small, folder, "--memory", "1MB")
    with mounted(small, folder) as mount:
        assert "mounted already" in refusal(small, folder)
        assert os.listdir(folder) == ["a.bin"]
        mount.process.kill()
        mount.process.wait()
        assert "stale mount" in refusal(small, folder)
    assert "not found" in refusal(small / "missing", folder)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs a mount namespace")
def test_missing_fuse_is_explained(small, folder):
    without_devices = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /dev && exec "$@"', "sh"]
    if subprocess.run([*without_devices, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make a mount namespace")
    folder.mkdir()
    result = subprocess.run([*without_devices, _executable(), "mount", small, folder], capture_output=True, text=True)
    assert result.returncode == 1 and "FUSE is not available" in result.stderr and "modprobe" in result.stderr

"""Damaged and huge files, and decoders that crash."""

import gzip
import os
import random
import signal
import struct
from pathlib import Path

import flaky_server
import headrace as hr
import numpy as np
import pydicom
import pytest
import soundfile
from headrace._deadline import deadline, untimed
from media_files import decoded, tones, write_nifti, write_sound, write_video

PYDICOM = Path(pydicom.__file__).parent / "data/test_files"
NOISE = np.random.default_rng(0).integers(0, 99, (24, 24, 24), np.int16)
SOUNDS = {"wav": "pcm_s16le", "flac": "flac", "mp3": "libmp3lame", "opus": "libopus", "m4a": "aac", "mka": "flac"}


def write(folder, suffix):
    """A good file, and its decoder."""
    path = folder / f"good.{suffix}"
    if suffix in SOUNDS:
        return write_sound(path, tones(2, 48000), 48000, SOUNDS[suffix]), hr.Audio()
    if suffix == "dcm":
        path.write_bytes((PYDICOM / "CT_small.dcm").read_bytes())
        return path, hr.Volume(8)
    if suffix.startswith("nii"):
        return write_nifti(path, NOISE), hr.Volume(8)
    return write_video(path, 30, muxing={"movflags": "faststart"} if suffix == "mov" else {}), hr.Video(30)


@pytest.mark.parametrize("suffix", [*SOUNDS, "dcm", "nii", "nii.gz", "mp4", "mov", "mkv", "avi"])
def test_a_short_empty_or_foreign_file_is_named_or_skipped(tmp_path, caplog, suffix):
    good, decoder = write(tmp_path, suffix)
    data = good.read_bytes()
    bad = {"cut": data[: len(data) * 3 // 4], "empty": b"", "html": b"<html>Not found</html>" * 40, "stub": data[:30]}
    for name, content in bad.items():
        (tmp_path / f"{name}.{suffix}").write_bytes(content)
    with pytest.raises(hr.Error, match=rf"cut\.{suffix}.*: column 'data': .*(cut short|cannot be decoded)"):
        list(hr.Loader(decoded(tmp_path, decoder), 5, output="numpy"))
    (batch,) = loader = hr.Loader(decoded(tmp_path, decoder, on_error="skip"), 5, output="numpy")
    assert batch["__pad__"].tolist() == [True, True, False, True, True] and loader.stats()["skipped"] == 4
    assert all(f"{name}.{suffix}" in caplog.text for name in bad)


@pytest.mark.parametrize("suffix", ["flac", "opus", "nii.gz", "mov"])
def test_damage_in_the_middle_is_found(tmp_path, suffix):
    path, decoder = write(tmp_path, suffix)
    data = bytearray(path.read_bytes())
    data[len(data) * 2 // 3 : len(data) * 2 // 3 + 200] = bytes(200)
    path.write_bytes(data)
    with pytest.raises(hr.Error, match=r"good\..*: column 'data'"):
        decoded(path, decoder)[0]


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "dcm", "nii", "mov", "mkv"])
def test_any_damage_to_a_header_gives_a_sample_or_a_skip(tmp_path, suffix):
    good, decoder = write(tmp_path, suffix)
    draws = random.Random(0)
    for number in range(40):
        data = bytearray(good.read_bytes())
        for _ in range(3):
            data[draws.randrange({"dcm": 6000, "mov": 1200, "mkv": 600, "nii": 348}.get(suffix, 60))] = draws.choice(
                [0, 127, 255]
            )
        (tmp_path / f"{number}.{suffix}").write_bytes(data)
    loader = hr.Loader(decoded(tmp_path, decoder, on_error="skip"), 41, collate_fn=len)
    assert list(loader) == [41] and 0 < loader.stats()["skipped"] < 41


def patched(path, at, value):
    data = bytearray(path.read_bytes())
    data[at : at + len(value)] = value
    path.write_bytes(data)
    return path


def test_a_huge_declared_size_is_refused(tmp_path):
    def refused(path, decoder, message):
        with pytest.raises(hr.Error, match=message):
            decoded(path, decoder)[0]

    nifti = patched(write(tmp_path, "nii")[0], 42, struct.pack("<3h", 30000, 30000, 30000))
    refused(nifti, hr.Volume(), "declares 1 x 30000 x 30000 x 30000 voxels, and max_voxels is")
    (tmp_path / "a.nii.gz").write_bytes(
        gzip.compress(patched(nifti, 42, struct.pack("<3h", 999, 999, 999)).read_bytes())
    )
    refused(tmp_path / "a.nii.gz", hr.Volume(), "its header needs 1,994,006,350 bytes")
    refused(write(tmp_path, "nii")[0], hr.Volume(spacing=0.001), "would be resampled to")

    image = pydicom.dcmread(PYDICOM / "MR_small_jp2klossless.dcm")
    image.Rows = image.Columns = 65535
    image.save_as(tmp_path / "a.dcm")
    refused(tmp_path / "a.dcm", hr.Volume(), "declares 1 x 65535 x 65535 voxels")

    refused(patched(write(tmp_path, "flac")[0], 21, b"\x7f\xff\xff\xff\xff"), hr.Audio(), "over max_seconds=7200")
    refused(patched(write(tmp_path, "wav")[0], 24, struct.pack("<I", 1)), hr.Audio(), "declares 1 samples a second")

    video = write(tmp_path, "mp4")[0]
    refused(video, hr.Video(max_pixels=6000), "96 x 64, which is over max_pixels=6,000")
    refused(write(tmp_path, "mkv")[0], hr.Video(max_pixels=6000), "96 x 64, which is over max_pixels=6,000")
    refused(patched(video, video.read_bytes().rindex(b"stsz") + 12, b"\xff" * 4), hr.Video(), "4,294,967,295 frames")


def test_a_playlist_opens_nothing(tmp_path):
    write_video(tmp_path / "private.ts", 10)
    for text in (
        f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{tmp_path}/private.ts\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile private.ts\n",
    ):
        (tmp_path / "list.mp4").write_text(text)
        with pytest.raises(hr.Error, match="is no video file"):
            decoded(tmp_path / "list.mp4", hr.Video())[0]


def test_a_failing_store_is_never_taken_for_a_bad_file(tmp_path, monkeypatch):
    """libsndfile reads a long file by itself, and cannot pass an exception on."""
    soundfile.write(tmp_path / "a.flac", np.random.default_rng(0).uniform(-1, 1, 3_000_000), 16000)
    monkeypatch.setattr("headrace._mapping.native.Native.may_crash", True)
    with flaky_server.serve(tmp_path) as server:
        loader = hr.Loader(decoded(f"{server.url}/a.flac", hr.Audio(seconds=1), on_error="skip"), 1, output="numpy")
        assert next(iter(loader))["data"].shape == (1, 16000) and sum(server.reads) < 1_500_000
        seek = soundfile.SoundFile.seek
        monkeypatch.setattr(soundfile.SoundFile, "seek", lambda *args: setattr(server, "status", 403) or seek(*args))
        with pytest.raises(hr.Error, match="403"):
            list(loader)
        assert loader.stats()["skipped"] == 0


@pytest.fixture
def crashing(tmp_path, monkeypatch):
    """Six sounds, of which the one at 12,345 Hz gives a real segmentation fault in the resampler."""
    (tmp_path / "library").mkdir()
    (tmp_path / "library/soxr.py").write_text(
        "import ctypes, faulthandler, resource\n"
        "faulthandler.disable()\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "def resample(*_): ctypes.string_at(0)\n"
    )
    monkeypatch.syspath_prepend(tmp_path / "library")
    monkeypatch.setattr("headrace._media.apart._helpers.own", None, raising=False)
    (tmp_path / "data").mkdir()
    for number in range(6):
        soundfile.write(tmp_path / f"data/{number}.wav", tones(0.1, 16000), 12345 if number == 3 else 16000)
    return tmp_path / "data"


@pytest.mark.parametrize("workers", [0, 2])
def test_a_crash_is_a_bad_sample(crashing, workers):
    options = {"num_workers": workers, "start_method": "spawn", "output": "numpy"}
    with pytest.raises(hr.Error, match=r"'3\.wav'.*the decoder crashed on it: it was killed by SIGSEGV"):
        list(hr.Loader(decoded(crashing, hr.Audio()), 2, **options))
    loader = hr.Loader(decoded(crashing, hr.Audio(), on_error="skip"), 2, **options)
    for _ in range(2):
        assert np.concatenate([batch["__pad__"] for batch in loader]).tolist() == [i == 3 for i in range(6)]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_decoder_that_hangs_is_ended(crashing, workers):
    hang = "import ctypes\ndef resample(*_): ctypes.PyDLL(None).sleep(1000)\n"  # with the interpreter's lock
    (crashing.parent / "library/soxr.py").write_text(hang)
    ds = decoded(crashing / "3.wav", hr.Audio(timeout=0.5))
    with pytest.raises(hr.Error, match=r"'3\.wav'.*the decoder hung on it.*timeout="):
        list(hr.Loader(ds, 1, num_workers=workers, start_method="spawn", output="numpy"))


def test_waiting_for_the_store_is_no_hang():
    with deadline(100):
        with untimed():
            assert signal.getitimer(signal.ITIMER_REAL)[0] == 0
        assert 0 < signal.getitimer(signal.ITIMER_REAL)[0] <= 100


def test_a_crash_in_a_stage_is_a_bad_sample_too(crashing):
    ds = decoded(crashing, hr.Audio(), on_error="skip").filter(lambda sample: sample["data"].any())
    (batch,) = hr.Loader(ds, 6, num_workers=1, start_method="spawn", with_ids=True, output="numpy")
    assert batch["__id__"].tolist() == [0, 1, 2, 4, 5]


def test_a_crash_in_a_lookup_is_an_error(crashing):
    ds = decoded(crashing, hr.Audio())
    with pytest.raises(hr.Error, match="the decoder crashed"):
        ds[3]
    assert len(ds[4]["data"]) == 1600


def test_a_crash_in_the_users_function_is_not_blamed_on_the_file(crashing):
    ds = decoded(crashing / "0.wav", hr.Audio(), on_error="skip").map(lambda _: os.kill(os.getpid(), signal.SIGSEGV))
    with pytest.raises(hr.Error, match=r"a worker .* has ended: it was killed by SIGSEGV"):
        list(hr.Loader(ds, 1, num_workers=1, start_method="spawn", output="numpy"))


def test_columns_are_checked_at_once(tmp_path):
    ds = hr.open(write(tmp_path, "wav")[0], format="files")
    with pytest.raises(KeyError, match="no column 'offset'"):
        ds.decode(data=hr.Audio(start="offset"))
    with pytest.raises(ValueError, match="decoded already"):
        ds.decode(data=hr.Audio()).decode(data=hr.Video())
    with pytest.raises(ValueError, match="call decode first"):
        ds.decode(data=hr.Audio()).map(dict).decode(data=hr.Video())

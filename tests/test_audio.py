import json
import random

import av
import headrace as hr
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
import soxr
from media_files import all_samples, decoded, tones, write_sound

# What FFmpeg writes, and how far from its own decoding a sample may be.
KINDS = {
    "16.wav": ("pcm_s16le", {}, 0),
    "24.wav": ("pcm_s24le", {}, 0),
    "32.wav": ("pcm_s32le", {}, 0),
    "8.wav": ("pcm_u8", {}, 0),
    "float.wav": ("pcm_f32le", {}, 0),
    "mulaw.wav": ("pcm_mulaw", {}, 0),
    "a.flac": ("flac", {}, 0),
    "a.mp3": ("libmp3lame", {}, 1e-4),
    "uncounted.mp3": ("libmp3lame", {"write_xing": "0"}, 1e-4),
    "a.opus": ("libopus", {}, 2e-3),
    "a.m4a": ("aac", {}, 0),
    "a.webm": ("libopus", {}, 0),
}


def sound(path, **options):
    return decoded(path, hr.Audio(**options))[0]["data"]


@pytest.mark.parametrize("name", KINDS)
def test_samples_are_those_that_ffmpeg_decodes(tmp_path, name):
    codec, muxing, tolerance = KINDS[name]
    path = write_sound(tmp_path / name, tones(3, 48000, 2), 48000, codec, muxing)
    expected, whole = all_samples(path), sound(path, rate=None, mono=False)
    assert whole.dtype == np.float32 and whole.shape == expected.shape and np.abs(whole - expected).max() <= tolerance
    part = sound(path, rate=48000, mono=False, start=1.71, end=2.5)
    assert np.abs(part - expected[:, 82080:120000]).max() <= tolerance
    assert np.abs(sound(path) - soxr.resample(expected.mean(0), 48000, 16000)).max() <= tolerance + 1e-6


def test_vorbis_is_as_libsndfile_decodes_it(tmp_path):
    soundfile.write(tmp_path / "a.ogg", tones(3, 22050), 22050)
    expected = soundfile.read(tmp_path / "a.ogg", dtype="float32")[0]
    assert np.array_equal(sound(tmp_path / "a.ogg", rate=22050), expected)
    assert np.array_equal(sound(tmp_path / "a.ogg", rate=22050, start=2, seconds=0.5), expected[44100:55125])


def test_part_of_a_flac_of_32_bits(tmp_path):
    expected = np.sin(np.arange(32000) / 9)[None] * 0.9
    frame = av.AudioFrame.from_ndarray((expected * 2**31).astype(np.int32), format="s32", layout="mono")
    frame.sample_rate, options = 16000, {"strict": "experimental", "bits_per_raw_sample": "32"}
    with av.open(tmp_path / "a.flac", "w") as file:
        stream = file.add_stream("flac", rate=16000, layout="mono", format="s32", options=options)
        file.mux([*stream.encode(frame), *stream.encode(None)])
    assert np.allclose(sound(tmp_path / "a.flac", start=1, seconds=0.5), expected[0, 16000:24000], atol=1e-6)


def test_a_wav_from_a_pipe_has_no_length(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", tones(1, 16000), 16000)
    expected, data = sound(path), path.read_bytes()
    path.write_bytes(data[:40] + b"\xff" * 4 + data[44:])
    assert np.array_equal(sound(path), expected)


def test_the_hubs_audio_folder(corpus):
    for sample in hr.open(corpus / "hf/audiofolder").decode(audio=hr.Audio(rate=None, mono=False)):
        expected, rate = soundfile.read(corpus / "hf/audiofolder" / sample["__key__"], dtype="float32", always_2d=True)
        assert np.array_equal(sample["audio"], expected.T) and sample["audio_rate"] == rate


@pytest.fixture
def speech(tmp_path):
    """A Parquet file as the Hub has them, whose sounds last from 0.1 to 0.8 s."""
    rows = []
    for number in range(8):
        soundfile.write(path := tmp_path / f"{number}.flac", tones((number + 1) / 10, 16000), 16000)
        rows.append({"audio": {"bytes": path.read_bytes(), "path": path.name}, "number": number})
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "train.parquet")
    return hr.open(tmp_path / "train.parquet")


@pytest.mark.parametrize("workers", [0, 2])
def test_batches_are_padded_and_have_lengths(speech, workers):
    for batch in hr.Loader(speech.decode(audio=hr.Audio()), 3, shuffle=True, num_workers=workers, output="numpy"):
        assert batch["audio_length"].tolist() == ((batch["number"] + 1) * 1600).tolist()
        assert batch["audio"].shape == (len(batch["number"]), batch["audio_length"].max())
        for row, length in zip(batch["audio"], batch["audio_length"], strict=True):
            assert np.abs(row[:length] - tones(length / 16000, 16000)[:, 0]).max() < 1e-4 and not row[length:].any()


def test_single_samples_are_not_padded(speech):
    ds, lengths = speech.decode(audio=hr.Audio()), list(range(1600, 14400, 1600))
    assert [len(sample["audio"]) for sample in ds] == [len(s["audio"]) for s in ds.__getitems__(range(8))] == lengths
    assert next(iter(hr.Loader(ds, 8, collate_fn=lambda samples: [len(s["audio"]) for s in samples]))) == lengths
    assert ds[:3]["audio"].shape == (3, 4800)


def test_padding_follows_a_map_a_rename_and_a_mix(speech):
    ds = speech.decode(audio=hr.Audio())
    halved = ds.map(lambda sample: {**sample, "audio": sample["audio"][::2]}).rename(audio="x", audio_length="n")
    batch = next(iter(hr.Loader(halved, 3, output="numpy")))
    assert batch["x"].shape == (3, 2400) and batch["n"].tolist() == [800, 1600, 2400]
    framed = ds.map(lambda sample: {"audio": sample["audio"].reshape(-1, 160)})
    assert [each.shape for each in next(iter(hr.Loader(framed, 2, output="numpy")))["audio"]] == [(10, 160), (20, 160)]
    for mixed in (
        hr.mix([ds, speech.decode(audio=hr.Audio(seconds=0.3))]),
        hr.mix([speech] * 2).decode(audio=hr.Audio()),
    ):
        batch = next(iter(hr.Loader(mixed, 8, output="numpy")))
        assert batch["audio"].shape == (8, batch["audio_length"].max()) and batch["audio_length"].min() == 1600


def test_clips_of_one_length(speech):
    batch = next(iter(hr.Loader(speech.decode(audio=hr.Audio(8000, seconds=0.25)), 2, output="numpy")))
    assert batch["audio"].shape == (2, 2000) and batch["audio_length"].tolist() == [800, 1600]
    whole = speech.decode(audio=hr.Audio())[7]["audio"]
    assert np.array_equal(speech.decode(audio=hr.Audio(seconds=0.2, clip="center"))[7]["audio"], whole[4800:8000])
    ds, windows = (
        speech.decode(audio=hr.Audio(seconds=0.2, start=0.1, end=0.6)),
        np.lib.stride_tricks.sliding_window_view,
    )
    random.seed(0)
    firsts = [(windows(whole, 8) == ds[7]["audio"][:8]).all(1).argmax() for _ in range(30)]
    assert 1600 <= min(firsts) < 2400 and 5600 < max(firsts) <= 6400


def test_a_stretch_of_a_long_wav_fetches_little_more(s3, sent, tmp_path):
    soundfile.write(tmp_path / "long.wav", tones(300, 16000), 16000)
    ds = decoded(s3.upload(tmp_path), hr.Audio(seconds=2))
    sent.clear()
    list(hr.Loader(ds, 1, output="numpy"))
    assert 64000 < sum(sent) < 96000


@pytest.fixture
def manifest(tmp_path):
    """As NeMo has it: 60 parts of one recording."""
    soundfile.write(tmp_path / "talk.wav", tones(30, 16000), 16000, "FLOAT")
    rows = ({"audio_filepath": "talk.wav", "offset": i / 4, "duration": (1 + i % 10) / 10} for i in range(60))
    (tmp_path / "manifest.json").write_text("\n".join(map(json.dumps, rows)))
    return hr.open(tmp_path / "manifest.json")


@pytest.mark.parametrize(
    ("budget", "workers"),
    [(hr.Budget(3, by="duration"), 0), (hr.Budget(3, by="duration"), 1), (hr.Budget(48000, by="audio_length"), 1)],
)
def test_a_budget_of_seconds_from_a_manifest(manifest, budget, workers):
    ds = manifest.rename(audio_filepath="audio").decode(audio=hr.Audio())
    talk, offsets = tones(30, 16000)[:, 0], []
    for batch in hr.Loader(ds, budget, shuffle=True, num_workers=workers, output="numpy"):
        assert 0.7 * batch["audio"].size < batch["audio_length"].sum() <= batch["audio"].size <= 48000
        for row, offset, duration in zip(batch["audio"], batch["offset"], batch["duration"], strict=True):
            first, length = round(offset * 16000), round(duration * 16000)
            assert np.array_equal(row[:length], talk[first : first + length]) and not row[length:].any()
            offsets.append(offset)
    assert sorted(offsets) == [i / 4 for i in range(60)]


def test_a_manifests_parts_are_never_taken_for_whole_files(manifest, tmp_path):
    assert manifest.files(audio="./{audio_filepath}").decode(audio=hr.Audio())[1]["audio_length"] == 3200
    for other in "offset", "duration":
        narrow = hr.open(tmp_path / "manifest.json", columns=["audio_filepath", other])
        with pytest.raises(hr.Error, match="add offset and duration to columns="):
            narrow.decode(audio_filepath=hr.Audio())
    assert len(narrow.decode(audio_filepath=hr.Audio(start=0))[1]["audio_filepath"]) == 30 * 16000


def test_mixed_channels_are_refused(tmp_path):
    for channels in 1, 2:
        soundfile.write(tmp_path / f"{channels}.wav", tones(0.1, 16000, channels), 16000)
    with pytest.raises(hr.Error, match="differ in their channels: pass mono=True"):
        list(hr.Loader(decoded(tmp_path, hr.Audio(mono=False)), 2, output="numpy"))

"""`Dataset.head`, and what `headrace info` finds in the samples."""

import base64
import io
import json
import wave
from html.parser import HTMLParser

import av
import headrace as hr
import nibabel
import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from list_cases import png, write
from support import cli, write_shards


class Page(HTMLParser):
    """What a browser would make of a head."""

    def __init__(self, head):
        super().__init__()
        self.tags, self.media, self.text = set(), [], ""
        self.feed(head._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if source := dict(attributes).get("src"):
            self.media.append((tag, base64.b64decode(source.partition(",")[2])))

    def handle_data(self, data):
        self.text += data

    def pixels(self, number):
        return np.asarray(PIL.Image.open(io.BytesIO(self.media[number][1])).convert("RGB")).astype(int)


def encoded(pixels):
    PIL.Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def recording(path, codec, seconds):
    with av.open(str(path), "w") as file:
        if codec in ("mpeg4", "libvpx"):
            stream = file.add_stream(codec, 10, width=48, height=32)
            frames = [av.VideoFrame.from_ndarray(np.full((32, 48, 3), 8 * i, np.uint8)) for i in range(10 * seconds)]
        else:
            stream = file.add_stream(codec, 48000, layout="mono")
            tone = np.sin(np.arange(48000 * seconds, dtype=np.float32) / 20)[None]
            frames = [av.AudioFrame.from_ndarray(tone, "flt", "mono")]
            frames[0].sample_rate = 48000
        for frame in [*frames, None]:
            file.mux(stream.encode(frame))
    return path


def test_head_is_the_first_samples_of_any_dataset(tmp_path):
    ds = hr.open(write_shards(tmp_path, [4, 4]))
    assert ds.head() == list(ds)[:5] and len(ds.head(99)) == 8 and repr(ds.head(0)) == "no samples"
    assert repr(ds.head(1)).split() == ["__key__", "cls", "bin", "000000", "0", "40", "bytes"]
    for view in (hr.open(tmp_path, index=False), hr.mix([ds, ds]), ds.map(dict), ds.filter(lambda row: row["cls"] < 6)):
        assert [row["cls"] for row in view.head(3)] == [row["cls"] for row in view][:3]


def test_text_stays_text(tmp_path):
    text = '<script>alert("&")</script>\x1b[2J'
    columns = {"<b>name": [text], "kind": ["<i>cat"], "nested": [{"<u>": ["<hr>"]}], "svg": [b"<svg onload=x>"]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    head = hr.open(tmp_path / "a.parquet").encode_labels("kind").head()
    page = Page(head)
    assert page.tags == {"table", "tr", "th", "td"} and "\x1b" not in repr(head)
    assert all(each in page.text for each in ("<b>name", text[:27], "0 (<i>cat)", "<u>: [<hr>]", "14 bytes"))


@pytest.fixture
def scene(tmp_path):
    """A gray picture with a mask on its left quarter, and a box on its right half."""
    mask = np.zeros((50, 100), np.uint8)
    mask[:, :25] = 1
    box = {"image_id": 1, "category_id": 1, "bbox": [60, 10, 30, 30]}
    coco = json.dumps({"images": [{"id": 1, "file_name": "a.png"}], "annotations": [box]})
    files = {"a.png": encoded(np.full((50, 100, 3), 128, np.uint8)), "masks/a.png": encoded(mask)}
    return hr.open(write(tmp_path, {**files, "a.coco.json": coco})).select([0] * 8).files(mask="masks/{file_name}")


def coloured(pixels):
    """The hundredths of the width at which the middle row is not gray."""
    return set((100 * np.flatnonzero(np.ptp(pixels[len(pixels) // 2], axis=-1) > 40) // pixels.shape[1]).tolist())


def check_drawn(pixels, flipped=False):
    found = coloured(pixels[:, ::-1] if flipped else pixels)
    assert found >= {*range(23), 60, 89} and not found & {*range(27, 57), *range(64, 86), *range(93, 100)}
    assert abs(pixels[len(pixels) // 2, pixels.shape[1] // 2] - 128).max() < 6


def test_masks_and_boxes_are_drawn_before_and_after_augmentation(scene):
    check_drawn(Page(scene.head(1)).pixels(0))
    image = hr.Image((40, 60), "none", flip=True, mean=(0.1, 0.5, 0.9), std=0.2)
    head = scene.decode(image=image, mask=hr.Mask(), boxes=hr.Boxes()).head(8)
    page, flips = Page(head), [bool(row["mask"][0, -1]) for row in head]
    assert set(flips) == {True, False}
    for i, flipped in enumerate(flips):
        check_drawn(page.pixels(2 * i), flipped)
    unmasked = Page(scene.decode(image=image, boxes=hr.Boxes(), mask=None).head(1)).pixels(0)
    assert not coloured(unmasked) & {*range(6), *range(94, 100)}  # a stored mask would not fit the crop


def test_what_a_function_has_made_is_drawn_too(scene, tmp_path):
    def mirror(row):
        image, mask = (np.asarray(PIL.Image.open(io.BytesIO(row[name])))[:, ::-1] for name in ("image", "mask"))
        return {"image": image, "mask": mask, "boxes": np.array([[10.0, 10, 40, 40]])}

    check_drawn(Page(scene.map(mirror).head(1, boxes="xyxy")).pixels(0), flipped=True)
    assert len(Page(hr.open(tmp_path, columns="image").decode(image=hr.Image(8, views=3)).head(1)).media) == 3


def test_players_and_slices(tmp_path):
    sound, video = recording(tmp_path / "a.flac", "flac", 1), recording(tmp_path / "a.mp4", "mpeg4", 1)
    for name, voxels in [("ct", np.full((8, 8, 8), 0.5, np.float32)), ("mask", np.ones((8, 8, 8), np.uint8))]:
        nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), tmp_path / f"{name}.nii")
    ds = hr.open(write(tmp_path, {"list.csv": "sound,video,ct,mask\na.flac,a.mp4,ct.nii,mask.nii\n"}) / "list.csv")
    lazy = ds.files(sound="{sound}").decode(video=hr.Blob()).head()
    assert Page(lazy).media == [("audio", sound.read_bytes()), ("video", video.read_bytes())]
    assert lazy[0]["video"].tell() == 0
    page = Page(ds.decode(sound=hr.Audio(8000), video=hr.Video(4, stride=2), ct=hr.Volume(), mask=hr.Mask()).head())
    with wave.open(io.BytesIO(page.media[0][1])) as played:
        assert (played.getframerate(), played.getnframes()) == (8000, 8000)
    assert PIL.Image.open(io.BytesIO(page.media[1][1])).n_frames == 4
    assert len(page.media) == 4 and len(coloured(page.pixels(2))) == 100


def contents(*arguments):
    return {each["name"]: each for each in json.loads(cli("info", *arguments, "--json").stdout)["contents"]}


def test_info_counts_classes_and_measures_images(tmp_path):
    pictures = {f"cat/{i}.png": encoded(np.zeros((20, 10 + i), np.uint8)) for i in range(5)}
    write(tmp_path, {**pictures, "dog/0.png": png(0), "dog/broken.png": png(0)[:20]})
    found = contents(tmp_path)
    assert found["label"]["classes"] == [{"name": "cat", "count": 5}, {"name": "dog", "count": 2}]
    assert (found["data"]["ranges"]["width"], found["data"]["ranges"]["height"]) == ([9, 12, 14], [7, 20, 20])
    text = " ".join(cli("info", tmp_path).stdout.split())
    assert "label in all 7 samples 2 classes cat 5 dog 2" in text and "width 9 to 14, median 12" in text
    few = contents(tmp_path, "--samples", 2)
    assert (few["data"]["samples"], few["label"]["samples"]) == (2, 7) and contents(tmp_path, "--samples", 0) == {}


def test_info_says_when_it_saw_only_the_first_samples(tmp_path):
    found = contents(write_shards(tmp_path, [30, 30]), "--index", "false", "--samples", 10)
    assert (found["cls"]["first"], len(found["cls"]["classes"]), found["bin"]["ranges"]) == (
        True,
        10,
        {"bytes": [40] * 3},
    )


def test_info_reads_durations_from_the_files_that_a_list_names(tmp_path):
    codecs = {"wav": "pcm_s16le", "flac": "flac", "mp3": "mp3", "opus": "libopus", "m4a": "aac"}
    codecs |= {"mp4": "mpeg4", "mov": "mpeg4", "mkv": "mpeg4", "webm": "libvpx"}
    row = {kind: recording(tmp_path / f"a.{kind}", codec, 3).name for kind, codec in codecs.items()}
    nibabel.save(nibabel.Nifti1Image(np.zeros((5, 6, 7), np.uint8), np.eye(4)), tmp_path / "a.nii.gz")
    write(tmp_path, {"list.jsonl": json.dumps({**row, "volume": "a.nii.gz", "duration": 2.5, "label": "\x1b[2J"})})
    found = {name: each.get("ranges") for name, each in contents(tmp_path / "list.jsonl").items()}
    assert {kind: found[kind]["seconds"][1] for kind in codecs} == pytest.approx(dict.fromkeys(codecs, 3), abs=0.1)
    assert (found["mp4"]["width"][0], found["volume"]["depth"][0], found["duration"]["seconds"][0]) == (48, 7, 2.5)
    assert "\x1b" not in cli("info", tmp_path / "list.jsonl").stdout

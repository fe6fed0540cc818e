"""Masks, boxes and keypoints follow their image as in torchvision's transforms v2. Views, and sizes by aspect ratio."""

import io
import json

import headrace as hr
import numpy as np
import PIL.Image
import PIL.ImageOps
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from list_cases import write
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

WIDTH, HEIGHT = 97, 61
NEAREST = v2.InterpolationMode.NEAREST_EXACT


def encoded(pixels, kind="PNG", **options):
    picture = pixels if isinstance(pixels, PIL.Image.Image) else PIL.Image.fromarray(pixels)
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def noise(width=WIDTH, height=HEIGHT, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def opened(tmp_path, on_error="raise", **columns):
    pq.write_table(pa.table(columns), tmp_path / "rows.parquet")
    return hr.open(tmp_path / "rows.parquet", on_error=on_error)


def batches(ds, size, **options):
    return list(hr.Loader(ds, size, output="numpy", **options))


@pytest.fixture
def scene(tmp_path):
    """Forty samples of one image. Each pixel of its mask has an id of its own."""
    draw = np.random.default_rng(1)
    corners = np.sort(draw.uniform(-5, (WIDTH + 5, HEIGHT + 5), (30, 2, 2)), axis=1).reshape(30, 4)
    ids = np.arange(WIDTH * HEIGHT, dtype=np.uint16).reshape(HEIGHT, WIDTH)
    points = draw.uniform(0, (WIDTH, HEIGHT), (30, 2, 2))
    sample = {"image": encoded(noise()), "mask": encoded(ids), "labels": list(range(30)), "points": points.tolist()}
    sample |= {"boxes": corners.tolist(), "names": list(map(str, range(30)))}
    expected = {
        "image": tv_tensors.Image(noise().transpose(2, 0, 1)),
        "mask": tv_tensors.Image(ids.astype(np.float32)),
        "boxes": tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=(HEIGHT, WIDTH), clamping_mode=None),
        "points": tv_tensors.KeyPoints(points, canvas_size=(HEIGHT, WIDTH)),
    }
    return opened(tmp_path, **{name: [value] * 40 for name, value in sample.items()}), expected


def decoded(ds, image):
    boxes = hr.Boxes("xyxy", labels=["labels", "names", "points"])
    return ds.decode(image=image, mask=hr.Mask(), boxes=boxes, points=hr.Keypoints("xy", flipped=[1, 0]))


def compare(row, expected, transform, flipped=False):
    want = {name: transform(value, NEAREST if name == "mask" else "bilinear") for name, value in expected.items()}
    want = {name: F.horizontal_flip(value) for name, value in want.items()} if flipped else want
    height, width = row["mask"].shape
    assert np.abs(row["image"].astype(int) - want["image"].numpy()).max() <= 2
    assert (row["mask"] != want["mask"][0].numpy()).mean() < 0.03  # where a middle lies on an edge, rounding decides
    boxes = F.clamp_bounding_boxes(want["boxes"], clamping_mode="hard")
    boxes, kept = F.sanitize_bounding_boxes(boxes)
    np.testing.assert_allclose(row["boxes"], boxes, atol=1e-3)
    assert row["labels"].tolist() == kept.nonzero()[:, 0].tolist() == list(map(int, row["names"]))
    # torchvision mirrors a point as a pixel's number, and a box as a pixel's edge. Here both are edges.
    points = (want["points"].flip(1) + torch.tensor([1, 0]) if flipped else want["points"])[kept].numpy()
    inside = ((points >= 0) & (points <= (width, height))).all(-1, keepdims=True)
    np.testing.assert_allclose(row["points"], np.concatenate([points * inside, 2 * inside], -1), atol=1e-3)
    return len(boxes)


def test_random_crops_and_flips_agree_with_torchvision(scene):
    ds, expected = scene
    (batch,) = batches(decoded(ds, hr.Image((80, 120), "random_resized", flip=True)), 40)
    assert batch["mask"].dtype == batch["labels"][0].dtype == np.int64 and batch["boxes"][0].dtype == np.float32
    flips, counts = set(), set()
    for i, mask in enumerate(batch["mask"]):
        (top, left), (bottom, right) = divmod(int(mask.min()), WIDTH), divmod(int(mask.max()), WIDTH)
        crop = top, left, bottom + 1 - top, right + 1 - left
        flips.add(flipped := bool(mask[0, 0] > mask[0, -1]))
        row = {name: column[i] for name, column in batch.items()}
        counts.add(compare(row, expected, lambda v, how, at=crop: F.resized_crop(v, *at, [80, 120], how), flipped))
    assert flips == {True, False} and min(counts) < 20 < max(counts)


def test_centre_crops_and_stretches_agree_with_torchvision(scene):
    ds, expected = scene
    row = decoded(ds, hr.Image(32, resize=45))[0]
    compare(row, expected, lambda v, how: F.center_crop(F.resize(v, [45], how), [32]))
    compare(decoded(ds, hr.Image((50, 40), "none"))[0], expected, lambda v, how: F.resize(v, [50, 40], how))


def test_renaming_mapping_mixing_and_resuming_keep_all_together(scene):
    ds = decoded(scene[0], hr.Image(16, "random_resized", flip=True))
    whole = batches(ds, 8, shuffle=True)
    loader = hr.Loader(ds.rename(image="x", boxes="y").map(dict), 8, shuffle=True)
    next(iter(loader))
    resumed = hr.Loader(loader.dataset, 8, shuffle=True, num_workers=1)
    resumed.load_state_dict(loader.state_dict())
    for want, got in zip(whole[1:], resumed, strict=True):
        assert np.array_equal(want["mask"], got["mask"])
        assert [each.tolist() for each in want["boxes"]] == [each.tolist() for each in got["y"]]
    for batch in batches(hr.mix([ds, ds]), 8):
        assert list(map(len, batch["boxes"])) == list(map(len, batch["labels"])) == list(map(len, batch["points"]))


IDS = np.array([[0, 1, 2], [3, 255, 0]], np.uint8)


def paletted():
    picture = PIL.Image.fromarray(IDS).convert("P")
    picture.putpalette(noise(256, 1).tobytes())
    return picture


@pytest.mark.parametrize(
    ("file", "mask", "ids"),
    [
        (encoded(paletted()), hr.Mask(), IDS),
        (encoded(paletted(), transparency=0), hr.Mask(dtype=np.uint8), IDS),
        (encoded(paletted(), "GIF", optimize=False), hr.Mask(), IDS),
        (encoded(paletted(), "TIFF"), hr.Mask(), IDS),
        (encoded(np.dstack([IDS] * 3)), hr.Mask(), IDS),
        (encoded(IDS * np.uint16(200)), hr.Mask(), IDS * np.uint16(200)),
        (encoded(IDS > 1), hr.Mask(), IDS > 1),
        (encoded(IDS > 1, "TIFF"), hr.Mask(), IDS > 1),
        (
            encoded(np.dstack([IDS == 1, IDS == 2, IDS == 3]) * np.uint8(9)),
            hr.Mask(colors=9 * np.eye(4, 3, -1, int)),
            IDS % 255,
        ),
        (encoded(np.uint8(255) * (IDS > 1), "JPEG", quality=95), hr.Mask(threshold=127), IDS > 1),
    ],
    ids=range(10),
)
def test_masks_keep_their_ids(tmp_path, file, mask, ids):
    ds = opened(tmp_path, image=[encoded(noise(30, 20))], mask=[file])
    assert np.array_equal(
        ds.decode(image=hr.Image((8, 9), "none"), mask=mask)[0]["mask"], ids.repeat(4, 0).repeat(3, 1)
    )


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (encoded(noise(30, 20)), "colors="),
        (encoded(IDS, "JPEG"), "threshold="),
        (encoded(noise(20, 30)[..., 0]), "do not line up"),
        (encoded(IDS * np.uint16(200)), "uint8 cannot hold"),
        (encoded(IDS)[:45], "cannot decode"),
    ],
    ids=range(5),
)
def test_a_mask_that_would_be_misread_is_refused(tmp_path, file, message):
    ds = opened(tmp_path, image=[encoded(noise(30, 20))], mask=[file])
    with pytest.raises(hr.Error, match=f'column "mask".*{message}'):
        ds.decode(image=hr.Image(8, "none"), mask=hr.Mask(dtype="uint8"))[0]


def test_a_threshold_is_a_level_and_no_share(tmp_path):
    ds = opened(tmp_path, image=[encoded(noise(30, 20))], mask=[encoded(IDS)])
    with pytest.raises(hr.Error, match="a whole level from 0 to 255"):
        ds.decode(image=hr.Image(8), mask=hr.Mask(threshold=0.5))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_annotations_are_those_of_the_upright_image(tmp_path, orientation):
    (exif := PIL.Image.Exif())[274] = orientation
    stored = encoded(noise(12, 8)[..., 0], exif=exif)
    upright = np.asarray(PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(stored))))
    ds = opened(tmp_path, image=[stored] * 6, turned=[stored] * 6, plain=[encoded(upright)] * 6, box=[[0, 1, 3, 2]] * 6)
    image = hr.Image(upright.shape, flip=True, exif=True, mode="gray")
    for row in ds.decode(image=image, turned=hr.Mask(), plain=hr.Mask(), box=hr.Boxes("xyxy")):
        assert np.array_equal(row["image"][0], row["turned"]) and np.array_equal(row["turned"], row["plain"])
        ((left, top, right, bottom),) = row["box"].astype(int)
        assert sorted(row["image"][0, top:bottom, left:right].flat) == sorted(upright[1, :3])


def test_coco_and_yolo_need_no_settings(tmp_path):
    picture, category = encoded(noise(100, 50)), {"id": 1, "name": "person", "keypoints": ["left_eye", "right_eye"]}
    notes = [
        {"image_id": 1, "category_id": 1, "bbox": box, "keypoints": [30, 10, 1, 0, 0, 0]}
        for box in ([0, 0, 20, 9], [30, 10, 20, 30])
    ]
    coco = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": notes, "categories": [category]}
    write(tmp_path / "coco", {"a.png": picture, "instances_train.json": json.dumps(coco)})
    config = "train: images\nnames: [nobody, person]\nkpt_shape: [2, 3]\nflip_idx: [1, 0]"
    lines = "1 .1 .09 .2 .18 .3 .2 1 0 0 0\n1 .4 .5 .2 .6 .3 .2 1 0 0 0"
    write(tmp_path / "yolo", {"images/a.png": picture, "labels/a.txt": lines, "data.yaml": config})
    both = [hr.open(tmp_path / name, columns=["image", "boxes", "labels", "keypoints"]) for name in ("coco", "yolo")]
    assert both[1].decode(image=hr.Image(50, "none"))[0]["boxes"][0] == [0.1, 0.09, 0.2, 0.18]  # shares still fit
    for ds in both:
        with pytest.raises(hr.Error, match=r"add boxes=headrace\.Boxes"):
            ds.decode(image=hr.Image(50))
        with pytest.raises(hr.Error, match=r"add keypoints=headrace\.Keypoints"):
            ds.decode(image=hr.Image(50, "none", flip=True), boxes=hr.Boxes())
        ds = ds.select([0] * 12).decode(image=hr.Image(50, flip=True), boxes=hr.Boxes(), keypoints=hr.Keypoints())
        seen = {str([row[name].round(3).tolist() for name in ("boxes", "labels", "keypoints")]) for row in ds}
        assert sorted(map(json.loads, seen)) == [
            [[[5, 10, 25, 40]], [1], [[[5, 10, 1], [0, 0, 0]]]],
            [[[25, 10, 45, 40]], [1], [[[0, 0, 0], [45, 10, 1]]]],
        ]
        assert ds.classes("labels")[1] == "person"
    row = (
        hr.open(tmp_path / "coco")
        .decode(image=hr.Image(50), boxes=hr.Boxes(labels="labels"), keypoints=hr.Keypoints())
        .encode_labels("labels")[0]
    )
    assert row["labels"].tolist() == row["iscrowd"].tolist() == [0]
    with pytest.raises(hr.Error, match="coordinates"):
        hr.mix(both)


@pytest.mark.parametrize(
    "objects",
    [
        {"bbox": [[0, 0, 2, 2], [8, 0, 4, 4]], "kind": [7, 8]},
        [{"bbox": [0, 0, 2, 2], "kind": 7}, {"bbox": [8, 0, 4, 4], "kind": 8}],
    ],
)
def test_boxes_inside_a_struct_as_on_the_hub(tmp_path, objects):
    ds = opened(tmp_path, image=[encoded(noise(20, 10))] * 3, objects=[objects, None, objects])
    batch = ds.decode({"image": hr.Image(10), "objects.bbox": hr.Boxes("xywh", "objects.kind")})[:]
    assert [each.tolist() for each in batch["objects.bbox"]] == [[[3, 0, 7, 4]], [], [[3, 0, 7, 4]]]
    assert [each.tolist() for each in batch["objects.kind"]] == [[8], [], [8]] and batch["objects.bbox"][1].shape == (
        0,
        4,
    )


@pytest.mark.parametrize(
    ("name", "value", "decoder"),
    [
        ("mask", encoded(IDS), "Mask"),
        ("mask_path", "masks/1.png", "Mask"),
        ("annotation", encoded(noise(20, 10, 1)), "Mask"),
        ("bbox", [1, 2, 3, 4], "Boxes"),
        ("objects", {"bbox": [[1, 2, 3, 4]]}, "Boxes"),
        ("xmin", 3, "Boxes"),
        ("landmarks", [[1, 2]], "Keypoints"),
        *(("attention_mask", [1, 0], None), ("has_mask", True, None), ("thumbnail", encoded(IDS), None)),
    ],
    ids=range(10),
)
def test_what_a_table_has_beside_a_cropped_image_is_not_left_behind(tmp_path, name, value, decoder):
    ds = opened(tmp_path, photo=[encoded(noise(20, 10))], **{name: [value]})
    if decoder:
        with pytest.raises(hr.Error, match=rf"{name}.*would stay as stored.*headrace\.{decoder}.*{name}=None"):
            ds.decode(photo=hr.Image(8))[0]
    assert str(ds.decode(photo=hr.Image(8), **({name: None} if decoder else {}))[0][name]) == str(ds[0][name])


@pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")
def test_cocos_outlines_are_masks_that_follow_the_image(tmp_path):
    from pycocotools import mask as reference

    draw, blot = np.random.default_rng(0), np.asfortranarray(noise()[..., 0] > 99, np.uint8)
    turns = np.linspace(0, 2 * np.pi, 9)[:-1]
    stars = (
        c + draw.uniform(12, 30, (8, 1)) * np.c_[np.cos(turns), np.sin(turns)] for c in draw.uniform(0, 60, (9, 2))
    )
    stars = [star.ravel().tolist() for star in stars]
    packed = reference.encode(blot)
    plain = {"size": [HEIGHT, WIDTH], "counts": [0, 70, 900, 500, HEIGHT * WIDTH - 1470]}
    outlines = [*([star] for star in stars[2:]), stars[:2], plain]
    coded = [reference.frPyObjects(each, HEIGHT, WIDTH) for each in outlines]
    coded = [reference.merge(each) if isinstance(each, list) else each for each in coded] + [packed]
    outlines.append({**packed, "counts": packed["counts"].decode()})
    notes = [
        {"image_id": 1, "category_id": i, "bbox": reference.toBbox(own).tolist(), "segmentation": outline}
        for i, (outline, own) in enumerate(zip(outlines, coded, strict=True))
    ]
    coco = {"images": [{"id": i, "file_name": "a.png"} for i in (1, 2)], "annotations": notes}
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    picture = encoded(np.dstack([rows, columns, rows]).astype(np.uint8))
    write(tmp_path, {"a.png": picture, "instances_train.json": json.dumps(coco)})
    ds = hr.open(tmp_path, format_options={"segmentation": True})
    with pytest.raises(hr.Error, match=r"add segmentation=headrace\.Mask"):
        ds.decode(image=hr.Image(50), boxes=hr.Boxes())
    image = hr.Image((122, 194), "random_resized", flip=True)
    ds = ds.decode(image=image, boxes=hr.Boxes(), segmentation=hr.Mask())
    assert ds[1]["segmentation"].shape == (0, 122, 194) and "<img" in ds.head(2)._repr_html_()
    (batch,), counts = batches(ds.select([0] * 12), 12), set()
    for pixels, labels, masks in zip(batch["image"], batch["labels"], batch["segmentation"], strict=True):
        y, x = pixels[0].astype(int), pixels[1].astype(int)  # where each pixel came from
        expected = reference.decode(coded).transpose(2, 0, 1)[labels][:, y, x]
        assert masks.dtype == np.uint8 and masks.shape == expected.shape
        assert ((masks != expected).mean((1, 2)) < 0.02).all()
        counts.add(len(labels))
    assert min(counts) < max(counts)
    whole = hr.open(tmp_path, format_options={"segmentation": True}, columns=["image", "segmentation"])
    masks = whole.decode(image=hr.Image((HEIGHT, WIDTH)), segmentation=hr.Mask())[0]["segmentation"]
    assert np.array_equal(masks[-2:], reference.decode(coded[-2:]).transpose(2, 0, 1))


def test_bad_boxes_are_named_or_skipped(tmp_path):
    boxes = [[[0, 0, 4, 4]], [[0, 0, 4]], [[0, 0, 4, 4]], [[4, 4, 1, 1]], [[0, 0, 4, None]]]
    columns = {"image": [encoded(noise(8, 8))] * 5, "boxes": boxes, "labels": [[1], [2], [3, 3], [4], [5]]}
    decoders = {"image": hr.Image(8), "boxes": hr.Boxes("xyxy", "labels")}
    for i, message in enumerate(["four numbers", "2 values for 1 boxes", "ends before it starts", "four numbers"], 1):
        with pytest.raises(hr.Error, match=f"position {i}.*{message}"):
            opened(tmp_path, **columns).decode(decoders)[i]
    (batch,) = batches(opened(tmp_path, "skip", **columns).decode(decoders), 5)
    assert batch["__pad__"].tolist() == [False, True, True, True, True]
    assert np.array_equal(batch["boxes"], [[[0, 0, 4, 4]]] * 5) and np.array_equal(batch["labels"], [[1]] * 5)


def test_small_and_mostly_hidden_boxes_can_be_dropped(tmp_path):
    ds = opened(tmp_path, image=[encoded(noise(20, 10))], boxes=[[[0, 0, 8, 9], [6, 0, 8, 9], [6, 0, 14, 9]]])
    for options, count in [({}, 3), ({"min_size": 3}, 2), ({"min_visible": 0.5}, 2), ({"min_size": 9}, 0)]:
        assert len(ds.decode(image=hr.Image(10), boxes=hr.Boxes("xyxy", **options))[0]["boxes"]) == count


@pytest.mark.parametrize(
    ("decoders", "message"),
    [
        ({"mask": hr.Mask()}, "follows an image"),
        ({"image": hr.Image(4), "boxes": hr.Boxes(labels=[])}, "format="),
        ({"image": hr.Image(4), "boxes": hr.Boxes("xyxy")}, "labels="),
        ({"image": hr.Image(4, flip=True), "points": hr.Keypoints("xy")}, "flipped="),
        ({"image": hr.Image(4), "mask": hr.Image(4), "points": hr.Keypoints("xy")}, "of="),
        ({"image": hr.Image(4, views=2), "mask": hr.Mask()}, "all views"),
        ({"image": hr.Image(4), "names": hr.Boxes("xyxy")}, "not lists of numbers"),
        ({"image": {"mask": hr.Image(4)}}, '"mask" already'),
        ({"image": hr.Image(4, views=0)}, "views must be"),
        ({"image": hr.Image(4), "mask": hr.Mask(colors=[(1, 2)])}, "wrong kind"),
    ],
)
def test_what_is_unclear_is_refused_at_once(scene, decoders, message):
    with pytest.raises(hr.Error, match=message):
        scene[0].decode(decoders)


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_views_are_drawn_apart_from_one_read(tmp_path, kind):
    pixels = np.stack([*np.mgrid[:200, :200], np.zeros((200, 200))], -1).astype(np.uint8)
    ds = opened(tmp_path, jpg=[encoded(pixels + np.uint8([0, 0, 20 * i]), kind) for i in range(8)], n=range(8))
    crop = {"crop": "random_resized", "flip": True}
    views = {"a": hr.Image(16, **crop), "b": hr.Image(16, **crop), "local": hr.Image(8, views=6, **crop)}
    (batch,), (again,) = batches(ds.decode(jpg=views), 8), batches(ds.decode(jpg=views), 8)
    assert {name: column.shape for name, column in batch.items()} == {
        **{"a": (8, 3, 16, 16), "n": (8,), "b": (8, 3, 16, 16), "local": (8, 6, 3, 8, 8)}
    }
    assert all(np.array_equal(batch[name], again[name]) for name in batch)
    for i in range(8):
        own = [batch["a"][i], batch["b"][i], *batch["local"][i]]
        assert len({view[:2, 0, 0].tobytes() for view in own}) == 8
        assert all(abs(view[2].mean() - 20 * i) < 3 for view in own)


def test_a_mask_follows_the_view_that_it_names(tmp_path):
    level = encoded(np.arange(64, dtype=np.uint8).reshape(8, 8))
    image = hr.Image(8, flip=True, mode="gray")
    ds = opened(tmp_path, jpg=[level] * 20, mask=[level] * 20).decode(
        jpg={"a": image, "b": image}, mask=hr.Mask(of="b")
    )
    (batch,) = batches(ds, 20)
    assert np.array_equal(batch["b"][:, 0], batch["mask"]) and not np.array_equal(batch["a"], batch["b"])


SIZES = [(16, 16), (12, 24), (24, 12)]


@pytest.fixture
def shaped(tmp_path):
    shapes = [(40, 44), (30, 70), (80, 35)] * 8
    pixels = [noise(width, height, i)[..., 0] for i, (height, width) in enumerate(shapes)]
    return opened(tmp_path, jpg=list(map(encoded, pixels)), mask=list(map(encoded, pixels)), n=range(24))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_each_image_gets_the_size_nearest_to_its_aspect_ratio(shaped, dtype):
    ds = shaped.decode(jpg=hr.Image(SIZES, dtype=dtype), mask=hr.Mask())
    mixed = ds[:6]
    assert mixed["jpg_bucket"].tolist() == [0, 1, 2] * 2
    for i in range(6):
        alone = shaped.decode(jpg=hr.Image(SIZES[i % 3], dtype=dtype), mask=hr.Mask())[i]
        assert np.array_equal(mixed["jpg"][i], alone["jpg"]) and np.array_equal(mixed["mask"][i], alone["mask"])
    assert (ds[1::3]["jpg"].shape, ds[2::3]["mask"].shape) == ((8, 3, 12, 24), (8, 24, 12))


def test_boxes_follow_through_buckets_and_filters(shaped):
    objects = {
        "n": list(range(24)),
        "boxes": [[[0, 0, 1, 1], [0, 0, 0.001, 1]]] * 24,
        "labels": [[n, -1] for n in range(24)],
    }
    ds = shaped.join(objects, on="n").decode(jpg=hr.Image(SIZES), mask=hr.Mask(), boxes=hr.Boxes("xyxyn", "labels"))
    for view in (ds, ds.map(dict), ds.filter(lambda row: len(row["boxes"]) == 1)):
        found = batches(view, 4, shuffle=True, buckets="jpg_bucket")
        assert sorted(int(n) for batch in found for n in batch["n"]) == list(range(24))
        for batch in found:
            height, width = SIZES[batch["jpg_bucket"][0]]
            assert batch["jpg"].shape[2:] == batch["mask"].shape[1:] == (height, width)
            assert np.allclose(batch["boxes"], [0, 0, width, height]) and np.array_equal(
                np.ravel(batch["labels"]), batch["n"]
            )

"""Patterns of paths, and the folders of COCO, YOLO and LibriSpeech, loose and zipped."""

import json
import random
import zipfile

import headrace as hr
import pytest
from list_cases import png, write, zipped
from support import cli, write_tar


@pytest.fixture(params=["folder", "zip"])
def lay(request, tmp_path):
    """Puts files into a folder or a zip, and returns its path."""
    if request.param == "folder":
        return lambda files: write(tmp_path / "data", files)
    return lambda files: zipped(tmp_path / "data.zip", files, zipfile.ZIP_DEFLATED)


def itself(*names):
    return {name: name for name in names}


def test_a_pattern_gives_columns_gathers_and_pairs(lay):
    slices = [f"ct/{p}/{s}/IM{i}.dcm" for p, s in [("p1", "a"), ("p1", "b"), ("p2", "a")] for i in (10, 2, 1)]
    source = lay(itself(*slices, "masks/p1.nii.gz", "masks/p9.nii.gz", "train.csv", "ct/p1/a/._IM1.dcm"))
    ds = hr.open(source, pattern={"image": ["ct/{patient}/{series}/*.dcm"], "mask": "masks/{patient}.nii.gz"})
    assert [(row["patient"], row["series"], row["mask"]) for row in ds] == [
        ("p1", "a", b"masks/p1.nii.gz"),
        ("p1", "b", b"masks/p1.nii.gz"),
        ("p2", "a", None),
    ]
    assert ds.get("p1/b")["image"] == [b"ct/p1/b/IM%d.dcm" % i for i in (1, 2, 10)]
    assert len(ds.filter("mask is not null")) == 2
    sides = ds.train_test_split(0.5, group="patient")
    assert sorted({row["patient"] for row in side}.pop() for side in sides) == ["p1", "p2"]
    assert ds.decode(mask=hr.Blob())[1]["mask"].read() == b"masks/p1.nii.gz"
    each = hr.open(source, pattern="ct/{patient}/**/*.{dcm,nii}")
    assert sorted(each[:]["data"]) == sorted(name.encode() for name in slices) and each[-1]["patient"] == "p2"


def test_masks_beside_their_images_are_no_samples(lay):
    source = lay(itself("B_1/B_1.png", "B_1/B_1_mask.png", "x/2.png", "x/2_mask.png"))
    ds = hr.open(source, pattern={"image": "*/{id}.png", "mask": "*/{id}_mask.png"})
    assert ds[:]["mask"] == [b"B_1/B_1_mask.png", b"x/2_mask.png"]
    assert hr.open(source, pattern="{id}/{id}_{kind}.png")[:] == {
        "__key__": ["B_1/B_1_mask.png"],
        "data": [b"B_1/B_1_mask.png"],
        "id": ["B_1"],
        "kind": ["mask"],
    }


def test_patterns_pair_across_zips_and_choose_splits(tmp_path):
    zipped(tmp_path / "images.zip", itself("train/1.jpg", "val/1.jpg"))
    zipped(tmp_path / "masks.zip", itself("val/1.png", "train/1.png"))
    pattern = {"image": "images.zip/{split}/{id}.jpg", "mask": "masks.zip/{split}/{id}.png"}
    ds = hr.open(tmp_path, pattern=pattern, split="validation")
    assert (len(ds), ds[0]["image"], ds.decode(mask=hr.Blob())[0]["mask"].read()) == (1, b"val/1.jpg", b"val/1.png")
    assert hr.open(f"{tmp_path}/images.zip::val", pattern="{id}.jpg")[0]["data"] == b"val/1.jpg"


def test_no_path_or_pattern_leads_into_a_tar(tmp_path):
    tar = write_tar(tmp_path / "a.tar", [("cats/1", {"jpg": b"1"})])
    for source, options in [(f"{tar}::cats", {}), (f"{tar}/cats/*.jpg", {}), (tar, {"pattern": "{label}/*.jpg"})]:
        with pytest.raises(hr.Error, match=r"cannot lead into a tar: .*__key__"):
            hr.open(source, **options)


def test_a_path_leads_into_a_zip_that_is_named_as_a_tar_or_lies_beside_one(tmp_path):
    write_tar(tmp_path / "a.tar", [("cats/1", {"jpg": b"1"})])
    for name in ("b.zip", "c.pth.tar"):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("cats/2.jpg", name)
    assert [sample["data"] for sample in hr.open(f"{tmp_path}/[ab].*::cats")] == [b"b.zip"]
    assert [sample["data"] for sample in hr.open(f"{tmp_path}/c.pth.tar::cats")] == [b"c.pth.tar"]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("{id}.jpg", "no file matches.*such as"),
        ({"a": "a/{id}.jpg", "b": "b/{id}_*.png"}, "could each be the b of a/1.jpg"),
        ({"a": "a/{id}.jpg", "b": "b/{id}.png"}, "agrees in its fields"),
        ({"a": "a/{id}.jpg", "b": "b/{id}_{n}.png"}, "has {n}"),
        ({"id": "a/{id}.jpg"}, "two are"),
        ("a/{id.jpg", "lone brace"),
        ({"a": ["x", "y"]}, "a pattern is text"),
    ],
)
def test_a_pattern_that_does_not_fit_is_refused(tmp_path, pattern, message):
    with pytest.raises(hr.Error, match=message):
        hr.open(write(tmp_path, itself("a/1.jpg", "b/1_x.png", "b/1_y.png")), pattern=pattern)


def test_fields_are_found_in_random_paths(tmp_path):
    draw = random.Random(0)
    rows = {tuple("".join(draw.choices("ab.é -{", k=draw.randint(1, 4))) for _ in "xy") for _ in range(200)}
    source = zipped(tmp_path / "a.zip", {f"p{x}/d/p{x}_{y}.bin": f"{x}|{y}" for x, y in rows})
    found = {(row["x"], row["y"], row["data"].decode()) for row in hr.open(source, pattern="p{x}/**/p{x}_{y}.bin")}
    assert found == {(x, y, f"{x}|{y}") for x, y in rows}


def coco(names, annotations, **more):
    images = [{"id": 10 + i, "file_name": name, "width": 9, "height": 7} for i, name in enumerate(names)]
    categories = [{"id": 1, "name": "person"}, {"id": 3, "name": "car"}]
    return json.dumps({"info": {}, "images": images, "annotations": annotations, "categories": categories, **more})


BOXES = [
    {"image_id": 10, "category_id": 3, "bbox": [1, 2, 3.25, 4], "iscrowd": 0, "segmentation": [[1, 2, 3, 4, 5, 6]]},
    {"image_id": 10, "category_id": 1, "bbox": [0, 0, 9, 7], "iscrowd": 1, "segmentation": {"counts": "a"}},
]
ANNOTATIONS = {
    "annotations/instances_train2017.json": coco(["a.png", "b.png"], BOXES),
    "annotations/instances_val2017.json": coco(["a.png"], BOXES[:1]),
    "annotations/captions_val2017.json": coco(["a.png"], [{"image_id": 10, "caption": "A car."}]),
    "annotations/person_keypoints_val2017.json": coco(["a.png"], [{**BOXES[0], "keypoints": [1, 2, 2, 0, 0, 0]}]),
}
PICTURES = {"train2017/a.png": png(1), "train2017/b.png": png(2), "val2017/a.png": png(3)}


def test_coco_as_it_is_unpacked(lay):
    source = lay({**ANNOTATIONS, **PICTURES})
    ds = hr.open(source, split="train")
    common = {"width": 9, "height": 7}
    assert ds.format == "coco" and list(ds)[1]["boxes"] == [] and ds.classes("labels") == ["", "person", "", "car"]
    assert ds[0] == {
        **{"__key__": "a.png", "image": png(1), "image_id": 10, "file_name": "a.png", **common},
        **{"boxes": [[1, 2, 3.25, 4], [0, 0, 9, 7]], "labels": [3, 1], "iscrowd": [0, 1]},
    }
    assert ds.encode_labels("labels")[0]["labels"] == [1, 0] and len(ds.filter("len(boxes) > 0")) == 1
    assert hr.open(source, split="val")[0]["image"] == png(3) and len(hr.open(source, split="all")) == 3
    assert hr.open(source, split="val", name="captions")[0]["captions"] == ["A car."]
    assert hr.open(source, split="val", name="person_keypoints")[0]["keypoints"] == [[1, 2, 2, 0, 0, 0]]
    shapes = hr.open(source, split="train", format_options={"segmentation": True})[0]["segmentation"]
    assert list(map(json.loads, shapes)) == [box["segmentation"] for box in BOXES]
    with pytest.raises(hr.Error, match="several splits"):
        hr.open(source)


def test_coco_as_it_is_downloaded_in_s3_and_indexed(tmp_path, s3):
    zipped(tmp_path / "annotations_trainval2017.zip", ANNOTATIONS, zipfile.ZIP_DEFLATED)
    for split in ("train2017", "val2017"):
        zipped(tmp_path / f"{split}.zip", {name: data for name, data in PICTURES.items() if name.startswith(split)})
    source = s3.upload(tmp_path)
    assert hr.open(source, split="train")[:]["image"] == [png(1), png(2)]
    cli("index", "--publish", "--split", "val", source)
    assert hr.open(source, split="val").decode(image=hr.Blob())[0]["image"].read() == png(3)


def test_coco_from_roboflow_and_under_any_name(tmp_path):
    files = {f"{s}/_annotations.coco.json": coco(["a.png"], BOXES) for s in ("train", "valid")}
    write(tmp_path / "roboflow", {**files, "train/a.png": png(1), "valid/a.png": png(2)})
    assert hr.open(tmp_path / "roboflow", split="validation")[0]["image"] == png(2)
    write(tmp_path / "own", {"result.json": coco(["x/a.png", "x/gone.png"], BOXES), "pictures/x/a.png": png(4) * 99})
    ds = hr.open(tmp_path / "own")
    assert ds[0]["labels"] == [3, 1]
    with pytest.raises(hr.Error, match=r"result\.json names pictures/x/gone\.png, which is missing"):
        ds[1]
    write(tmp_path / "own", {"others/x/a.png": png(5)})
    with pytest.raises(hr.Error, match="may be those in others/ or in pictures/"):
        hr.open(tmp_path / "own")
    assert hr.open(tmp_path / "own", format_options={"images": "others"})[0]["image"] == png(5)


def test_a_coco_file_alone_is_a_list_of_files(tmp_path):
    write(tmp_path, {**ANNOTATIONS, **PICTURES})
    ds = hr.open(tmp_path / "annotations/instances_train2017.json", allow=tmp_path)
    assert ds.files(image="../train2017/{file_name}")[:]["image"] == [png(1), png(2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (coco(["a.png"], BOXES)[:-9], "unexpected end"),
        (coco(["a.png"], [{**BOXES[0], "bbox": [1, 2]}]), "bbox of four numbers"),
        (coco(["a.png"], [{**BOXES[0], "bbox": "1 2 3 4"}]), "bbox must be"),
        (coco(["a.png"], [{**BOXES[0], "image_id": 77}]), "no annotation's image_id"),
        (coco(["../b.png"], BOXES), "none of its images"),
    ],
)
def test_broken_coco_is_refused(tmp_path, text, message):
    write(tmp_path, {"data/instances_all.json": text, "data/a.png": png(1), "b.png": png(2)})
    with pytest.raises(hr.Error, match=f"instances_all.json.*{message}"):
        hr.open(tmp_path / "data")[0]


def test_yolo_from_roboflow(lay):
    source = lay(
        {
            "data.yaml": "train: ../train/images\nval: ../valid/images\ntest:\nnc: 2\nnames: ['cat', 'dog']\n",
            "train/images/a.rf.1.png": png(1),
            "train/labels/a.rf.1.txt": "1 0.5 0.5 0.25 0.5\r\n\r\n0 0 0 0.5 0 0.5 0.25",
            "train/images/empty.png": png(2),
            "valid/images/a.png": png(3),
            "valid/labels/a.txt": "",
        }
    )
    ds = hr.open(source, split="train")
    assert (ds.format, ds.classes("labels")) == ("yolo", ["cat", "dog"])
    assert ds[:] == {
        "__key__": ["train/images/a.rf.1.png", "train/images/empty.png"],
        "image": [png(1), png(2)],
        "boxes": [[[0.5, 0.5, 0.25, 0.5], [0.25, 0.125, 0.5, 0.25]], []],
        "labels": [[1, 0], []],
    }
    assert ds.metadata("labels")["labels"].to_pylist() == [[1, 0], []]
    assert hr.open(source, split="validation")[:]["boxes"] == [[]]
    assert "images" in hr.open(source, split="train", format_options={"sample": "stem"})[0]


def test_yolo_with_lists_keypoints_and_paths_of_another_machine(tmp_path):
    config = "path: /old\ntrain: [/old/set/images/train]\nval: val.txt\nkpt_shape: [2, 2]\nnames:\n  0: hand\n"
    files = {"set/pose.yaml": config, "set/val.txt": "./images/val/b.png\n"}
    for name in ("train/a", "val/b", "val/unlisted"):
        files |= {f"set/images/{name}.png": png(1), f"set/labels/{name}.txt": "0 .5 .5 1 1 .1 .2 .3 .4"}
    for split in ("train", "val"):
        (row,) = hr.open(write(tmp_path, files), split=split)
        assert row["keypoints"] == [[0.1, 0.2, 2, 0.3, 0.4, 2]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2 .5 .5 .1 .1", "number of no class"),
        ("0 .5 .5 .1", "3 numbers"),
        ("0 50 50 9 9", "pixels"),
        ("a", "no number"),
    ],
)
def test_a_broken_line_of_yolo_is_a_bad_sample(tmp_path, line, message):
    write(tmp_path, {"classes.txt": "cat\ndog\n", "a.png": png(1), "a.txt": f"1 .5 .5 .1 .1\n{line}", "b.png": png(2)})
    with pytest.raises(hr.Error, match=f"a.txt, line 2: .*{message}"):
        hr.open(tmp_path, "yolo")[0]
    assert [row["image"] for row in hr.open(tmp_path, "yolo", on_error="skip")] == [png(2)]


def test_librispeech(lay):
    files = {"LibriSpeech/SPEAKERS.TXT": "; notes"}
    for split, speaker in [("train-clean-100", 19), ("dev-clean", 84), ("dev-other", 116)]:
        folder, keys = f"LibriSpeech/{split}/{speaker}/7", [f"{speaker}-7-000{i}" for i in range(2)]
        files[f"{folder}/{speaker}-7.trans.txt"] = "".join(f"{key} IT'S {key}\n" for key in keys)
        files |= {f"{folder}/{key}.flac": key for key in keys}
    source = lay(files)
    ds = hr.open(source, split="train-clean-100")
    assert len(ds) == 2 and ds.get("19-7-0001") == {
        "__key__": "19-7-0001",
        "audio": b"19-7-0001",
        "text": "IT'S 19-7-0001",
        "speaker": 19,
        "chapter": 7,
    }
    assert sorted(hr.open(source, split="dev-clean+dev-other")[:]["speaker"]) == [84, 84, 116, 116]

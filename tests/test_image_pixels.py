"""Pixels against Pillow and torchvision, within the tolerances of docs/images.md. `make test` runs both builds."""

import itertools

import headrace as hr
import numpy as np
import pytest
import torch
from image_cases import drawing, kinds, opened, oriented, photo, saved
from PIL import Image
from support import write_tar
from torchvision.io import decode_image
from torchvision.transforms import v2

pytestmark = pytest.mark.filterwarnings("ignore:Palette images with Transparency")

# The mean and the largest difference in one image, in levels of 255.
EXACT = (0.75, 5)
USUAL = (1.0, 40)
REDUCED = (4.0, 56)
PURE_COLOURS = (2.5, 56)


@pytest.fixture
def dataset(tmp_path):
    """Opens files as one column. All are named .jpg, whatever they hold."""
    numbers = itertools.count()

    def make(files):
        samples = ((f"image{i:04}", {"jpg": data}) for i, data in enumerate(files))
        return hr.open(write_tar(tmp_path / f"{next(numbers)}.tar", samples))

    return make


def decode(ds, *arguments, **options):
    view = ds.decode(jpg=hr.Image(*arguments, **{"layout": "hwc", **options}))
    return next(iter(hr.Loader(view, len(ds), output="numpy")))["jpg"]


def assert_close(names, images, references, tolerance):
    misses = {}
    for name, image, reference in zip(names, images, references, strict=True):
        difference = np.abs(image.astype(int) - np.asarray(reference).reshape(image.shape))
        if difference.mean() > tolerance[0] or difference.max() > tolerance[1]:
            misses[name] = (round(float(difference.mean()), 2), int(difference.max()))
    assert not misses


def centre(size, resize):
    return v2.Compose([v2.Resize(resize), v2.CenterCrop(size)])


def check_against_pillow(ds, files, exact):
    def check(options, transform, tolerance=USUAL):
        mode = "L" if options.get("mode") == "gray" else "RGB"
        references = [transform(opened(data, mode)) for data in files.values()]
        assert_close(files, decode(ds, exact=exact, **options), references, EXACT if exact else tolerance)

    check({"size": 224, "resize": 256}, centre(224, 256))
    check({"size": 96}, centre(96, 96))
    check({"size": (171, 203), "crop": "none"}, v2.Resize((171, 203)))
    check({"size": (171, 203), "crop": "none", "mode": "gray"}, v2.Resize((171, 203)))
    check({"size": (9, 15), "crop": "none"}, v2.Resize((9, 15)), REDUCED)


@pytest.mark.parametrize("exact", [True, False])
def test_every_kind_agrees_with_pillow(dataset, exact):
    files = kinds()
    check_against_pillow(dataset(files.values()), files, exact)


@pytest.mark.parametrize("exact", [True, False])
def test_the_corpus_agrees_with_pillow(dataset, corpus, exact):
    files = {path.name: path.read_bytes() for path in sorted(corpus.glob("images/*/*"))}
    assert len(files) > 20
    with pytest.raises(hr.Error, match="only from 0 to 255"):
        decode(dataset([files.pop("i_trns.png")]), 8)
    check_against_pillow(dataset(files.values()), files, exact)


@pytest.mark.parametrize("exact", [True, False])
def test_pure_colours(dataset, exact):
    file = saved(drawing(), "JPEG", quality=90)
    images = decode(dataset([file]), 96, exact=exact)
    assert_close(["drawing"], images, [centre(96, 96)(opened(file))], EXACT if exact else PURE_COLOURS)


@pytest.mark.parametrize("size", [250, 130, 64, 30])
def test_reduced_scales(dataset, size):
    files = {
        "baseline": saved(photo(1003, 751), "JPEG", quality=90),
        "4:2:2": saved(photo(1003, 751), "JPEG", subsampling=1),
        "progressive": saved(photo(1003, 751), "JPEG", progressive=True),
    }
    references = [centre(size - 9, size)(opened(data)) for data in files.values()]
    assert_close(files, decode(dataset(files.values()), size - 9, resize=size), references, REDUCED)


@pytest.mark.parametrize("exact", [True, False])
def test_agrees_with_torchvision_tensors(dataset, exact):
    names = ["jpeg 4:2:0", "jpeg 4:4:4", "jpeg progressive", "jpeg gray", "jpeg cmyk", "png", "png gray"]
    files = list(map(kinds().get, names))
    tensors = [decode_image(torch.frombuffer(bytearray(data), dtype=torch.uint8), "RGB") for data in files]
    images = decode(dataset(files), 96, resize=110, layout="chw", exact=exact)
    assert_close(names, images, map(centre(96, 110), tensors), EXACT if exact else USUAL)


def ruler(width, height):
    """Red is the column and green the row."""
    rows, columns = np.indices((height, width), np.uint8)
    return saved(Image.fromarray(np.dstack([columns, rows, rows])), "PNG")


def boxes(rulers):
    """The top, left, height, width and flip of each crop. Enlarging keeps the corner pixels."""
    for image in rulers.astype(int):
        (first, top), (last, bottom) = image[0, 0, :2], image[-1, -1, :2]
        yield top, min(first, last), bottom - top + 1, abs(last - first) + 1, first > last


@pytest.mark.parametrize("exact", [True, False])
def test_random_crops_agree_with_pillow(dataset, exact):
    files = [(name, data) for name, data in kinds().items() if opened(data).size == (203, 149)] * 3
    # The same positions and seed give the same draws, whatever the size.
    rulers = decode(dataset([ruler(203, 149)] * len(files)), 210, "random_resized", flip=True)
    images = decode(dataset(data for _, data in files), (72, 90), "random_resized", flip=True, exact=exact)
    references = []
    for (_, data), (*box, flipped) in zip(files, boxes(rulers), strict=True):
        crop = np.asarray(v2.functional.resized_crop(opened(data), *box, (72, 90)))
        references.append(crop[:, ::-1] if flipped else crop)
    assert_close([name for name, _ in files], images, references, EXACT if exact else USUAL)


@pytest.mark.parametrize("limits", [{}, {"scale": (0.5, 0.6), "ratio": (1, 2)}, {"scale": (1, 1), "ratio": (0.5, 0.5)}])
def test_random_crops_have_torchvisions_distribution(dataset, limits):
    count = 1500
    ours = np.array(list(boxes(decode(dataset([ruler(60, 45)] * count), 60, "random_resized", flip=True, **limits))))
    torch.manual_seed(0)
    transform, blank = v2.RandomResizedCrop(60, **limits), torch.empty(3, 45, 60)
    theirs = np.array([transform.get_params(blank, transform.scale, transform.ratio) for _ in range(count)])
    for side in range(4):
        shares = [np.bincount(each[:, side], minlength=61).cumsum() / count for each in (ours, theirs)]
        assert np.abs(shares[0] - shares[1]).max() < 0.07  # Kolmogorov-Smirnov, p = 0.001
    assert 0.45 < ours[:, 4].mean() < 0.55


@pytest.mark.parametrize("exif", [True, False])
def test_orientations(dataset, exif):
    cases = list(itertools.product(["JPEG", "PNG", "WEBP"], range(1, 9)))
    files = [oriented(photo(101, 70), *case) for case in cases]
    upright = [opened(data, exif=exif) for data in files]
    ds = dataset(files)
    assert_close(cases, decode(ds, (40, 51), resize=56, exif=exif), map(centre((40, 51), 56), upright), USUAL)
    random = {"size": (40, 51), "crop": "random_resized", "flip": True}
    references = decode(dataset(saved(image, "BMP") for image in upright), **random)
    assert_close(cases, decode(ds, exif=exif, **random), references, USUAL)


def test_orientations_of_the_corpus(dataset, corpus):
    files = {path.name: path.read_bytes() for path in corpus.glob("images/*/*orientation*")}
    references = [centre(64, 64)(opened(data, exif=True)) for data in files.values()]
    assert_close(files, decode(dataset(files.values()), 64, exif=True, exact=True), references, EXACT)


def test_a_mean_on_the_scale_of_255_is_refused(dataset):
    with pytest.raises(hr.Error, match="divide it and std by 255"):
        decode(dataset([saved(photo(), "JPEG")]), (30, 41), mean=[123.7, 116.3, 103.5], std=[58.4, 57.1, 57.4])


def test_floats_equal_torchvisions_normalisation(dataset):
    ds = dataset([saved(photo(), "JPEG"), saved(photo().convert("L"), "PNG")])
    for mode, mean, std in (("rgb", [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]), ("gray", [0.5], [0.25])):
        levels = torch.from_numpy(decode(ds, (30, 41), mode=mode, layout="chw"))
        expected = v2.Normalize(mean, std)(levels.float() / 255)
        for dtype, layout in itertools.product(["float32", "float16"], ["chw", "hwc"]):
            images = decode(ds, (30, 41), mode=mode, mean=mean, std=std, dtype=dtype, layout=layout)
            images = images.transpose(0, 3, 1, 2) if layout == "hwc" else images
            np.testing.assert_array_equal(images, expected.to(getattr(torch, dtype)).numpy(), strict=True)


def test_a_truncated_or_huge_image_is_an_error_with_its_key(dataset):
    jpeg = saved(photo(), "JPEG")
    size = jpeg.index(b"\xff\xc0") + 5
    bad = [(jpeg[:-50], "truncated"), (jpeg[:size] + b"\xfd\xe8\xfd\xe8" + jpeg[size + 4 :], "max_pixels")]
    bad += [(saved(photo(), kind)[:900], "cannot decode") for kind in ("PNG", "WEBP", "GIF", "BMP", "TIFF")]
    bad += [(saved(photo(), "WEBP", save_all=True, append_images=[photo(seed=1)]), "animated")]
    ds = dataset([jpeg] + [data for data, _ in bad]).decode(jpg=hr.Image(32, "random_resized"))
    for i, (_, cause) in enumerate(bad, 1):
        with pytest.raises(hr.Error, match=f"image{i:04}.*{cause}"):
            next(iter(hr.Loader(ds.select([i]), 1, output="numpy")))
    assert next(iter(hr.Loader(ds.select([0]), 1, output="numpy")))["jpg"].shape == (1, 3, 32, 32)

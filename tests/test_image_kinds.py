"""Whatever Pillow writes is decoded to the pixels that Pillow reads back, or refused with the cause."""

import io
import itertools
import re

import headrace as hr
import numpy as np
import pytest
from image_cases import opened, oriented, photo, saved, with_alpha
from PIL import Image, ImageOps
from support import write_tar

pytestmark = pytest.mark.filterwarnings("ignore:Palette images with Transparency")

WIDTH, HEIGHT = 37, 29
PICTURE = photo(WIDTH, HEIGHT)
DEEP = np.random.default_rng(0).integers(0, 1 << 16, (HEIGHT, WIDTH), np.uint16)
MODES = {
    **{mode: PICTURE.convert(mode) for mode in ("1", "L", "RGB", "RGBX", "CMYK", "YCbCr", "LAB", "I", "F")},
    "LA": with_alpha(PICTURE.convert("L")),
    "RGBA": with_alpha(PICTURE),
    "P": PICTURE.quantize(200),
    "P4": PICTURE.quantize(4),
    "P16": PICTURE.quantize(16),
    "PA": with_alpha(PICTURE.quantize(200)),
    "I;16": Image.fromarray(DEEP),
    "I;16B": Image.fromarray(DEEP.astype(">u2")),
}
PHOTOMETRIC, FILL_ORDER, ROWS_PER_STRIP, FAX_OPTIONS, PREDICTOR = 262, 266, 278, 292, 317
PLAIN = "1 L RGB RGBA P P4 P16"
IN_TIFF, OTHERS = PLAIN + " I;16 I;16B", "LA PA RGBX CMYK YCbCr LAB I F"

# The format, the options of `save`, the modes that are decoded, and those that are refused.
MATRIX = [
    ("JPEG", {}, "1 L RGB CMYK YCbCr", ""),
    ("JPEG", {"progressive": True}, "L RGB CMYK", ""),
    ("MPO", {"save_all": True, "append_images": [photo(seed=1)]}, "L RGB", ""),
    ("PNG", {}, PLAIN + " LA I;16", ""),
    ("PNG", {"transparency": 1}, "1 L P P4 I;16", ""),
    ("PNG", {"transparency": PICTURE.getpixel((0, 0))}, "RGB", ""),
    ("PNG", {"save_all": True, "append_images": [photo(WIDTH, HEIGHT, 1)]}, "RGB", ""),
    ("WEBP", {}, "L RGB RGBA", ""),
    ("WEBP", {"lossless": True}, PLAIN + " LA", ""),
    ("WEBP", {"save_all": True, "append_images": [photo(WIDTH, HEIGHT, 1)]}, "", "RGB"),
    ("GIF", {}, PLAIN + " LA", ""),
    ("GIF", {"transparency": 1, "interlace": True, "comment": b"x" * 300}, "L P P4", ""),
    ("GIF", {"save_all": True, "append_images": [photo(WIDTH, HEIGHT, 1)]}, "P RGB", ""),
    ("BMP", {}, PLAIN, ""),
    *(
        ("TIFF", {"compression": compression}, IN_TIFF, OTHERS)
        for compression in ("raw", "packbits", "tiff_lzw", "tiff_adobe_deflate")
    ),
    ("TIFF", {"compression": "tiff_lzw", "tiffinfo": {PREDICTOR: 2, ROWS_PER_STRIP: 5}}, "L RGB RGBA I;16", ""),
    ("TIFF", {"tiffinfo": {PHOTOMETRIC: 0}}, "1 L I;16", ""),
    ("TIFF", {"tiffinfo": {FILL_ORDER: 2}}, "", "1 L"),
    ("TIFF", {"save_all": True, "append_images": [photo(seed=1)]}, "L RGB", ""),
    ("TIFF", {"big_tiff": True}, "", "L RGB"),
    *(
        ("TIFF", {"compression": compression, "tiffinfo": tags}, "1", "")
        for compression in ("group3", "group4")
        for tags in ({}, {PHOTOMETRIC: 0}, {FILL_ORDER: 2}, {ROWS_PER_STRIP: 5})
    ),
    *(("TIFF", {"compression": "group3", "tiffinfo": {FAX_OPTIONS: bits}}, "", "1") for bits in (1, 4)),
    ("TIFF", {"compression": "tiff_ccitt"}, "", "1"),
    ("TIFF", {"compression": "jpeg"}, "", "L RGB"),
]


@pytest.fixture
def dataset(tmp_path):
    numbers = itertools.count()

    def make(**columns):
        rows = enumerate(zip(*columns.values(), strict=True))
        samples = ((f"{i:04}", dict(zip(columns, row, strict=True))) for i, row in rows)
        return hr.open(write_tar(tmp_path / f"{next(numbers)}.tar", samples))

    return make


def whole(size=(HEIGHT, WIDTH), **options):
    return hr.Image(size, "none", layout="hwc", exact=True, **options)


def test_formats_by_modes(dataset):
    cases = [
        (kind, options, mode, mode in refused.split())
        for kind, options, decoded, refused in MATRIX
        for mode in f"{decoded} {refused}".split()
    ]
    files = [saved(MODES[mode].copy(), kind, **options) for kind, options, mode, _ in cases]
    ds, misses = dataset(png=files), []
    for view, mode in (ds.decode(png=whole()), "RGB"), (ds.decode(png=whole(mode="gray")), "L"):
        for i, (kind, options, _, is_refused) in enumerate(cases):
            try:
                pixels = view[i]["png"].astype(int)
            except hr.Error as error:
                if not is_refused or not re.search(f"{i:04}.*not supported.*Pillow", str(error)):
                    misses.append((cases[i], str(error)))
                continue
            is_lossy = kind in ("JPEG", "MPO") or (kind == "WEBP" and not options)
            most = np.abs(pixels - np.asarray(opened(files[i], mode)).reshape(pixels.shape)).max()
            if is_refused or most > (5 if is_lossy else 0):
                misses.append((cases[i], most))
    assert not misses


@pytest.mark.parametrize("exif", [True, False])
def test_a_tiff_is_turned_as_pillow_opens_it(dataset, exif):
    files = [oriented(PICTURE, "TIFF", orientation) for orientation in range(1, 9)]
    ds = dataset(tif=files)
    for i, data in enumerate(files):
        expected = np.asarray(opened(data, exif=exif))
        np.testing.assert_array_equal(ds.decode(tif=whole(expected.shape[:2], exif=exif))[i]["tif"], expected)


@pytest.mark.parametrize("kind", ["JPEG", "WEBP"])
def test_an_orientation_in_xmp(dataset, kind):
    data = saved(PICTURE, kind, xmp=b'<rdf:Description tiff:Orientation="6"/>', lossless=True)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))), int)
    assert expected.shape == (WIDTH, HEIGHT, 3)
    assert np.abs(dataset(jpg=[data]).decode(jpg=whole((WIDTH, HEIGHT), exif=True))[0]["jpg"] - expected).max() <= 5


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_floats_keep_every_level_of_an_x_ray(dataset, kind):
    levels = np.random.default_rng(0).permutation(4096).reshape(64, 64).astype(np.uint16)
    ds = dataset(png=[saved(Image.fromarray(levels), kind)])
    exact = levels.astype(np.float32) / 65535
    np.testing.assert_array_equal(ds.decode(png=whole(64, mode="gray", dtype="float32"))[0]["png"][..., 0], exact)
    np.testing.assert_array_equal(ds.decode(png=hr.Image(64, dtype="float16"))[0]["png"], [exact.astype("f2")] * 3)

    small = ds.decode(png=hr.Image((20, 27), "none", mode="gray", mean=0, std=1 / 65535))[0]["png"][0]
    resized = Image.fromarray(levels.astype(np.float32)).resize((27, 20), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(small, np.asarray(resized), atol=1)
    with pytest.raises(hr.Error, match=r'from 0 to 4095.*16 of their levels.*dtype="float32"'):
        ds.decode(png=hr.Image(64))[0]


def test_bytes_are_refused_only_where_they_would_lose_most_levels(dataset):
    dim = (DEEP >> 12).astype(np.uint16)
    kept, lost = [dim * 257, dim * 256, dim * 0, dim * 0 + 40_000], [dim, dim * 0 + 3, (DEEP >> 4) + 31_744]
    ds = dataset(png=[saved(Image.fromarray(values), "PNG") for values in kept + lost]).decode(png=whole(mode="gray"))
    for i, values in enumerate(kept):
        np.testing.assert_array_equal(ds[i]["png"][..., 0], values >> 8)
    for i in range(len(kept), len(ds)):
        with pytest.raises(hr.Error, match="float32"):
            ds[i]


def test_floats_of_deep_images_get_the_crop_flip_and_turn_of_bytes(dataset):
    gray = PICTURE.convert("L")
    deep = Image.fromarray(np.asarray(gray, np.uint16) * 257)
    ds = dataset(
        a=[oriented(gray, "PNG", n) for n in range(1, 9)] * 3, b=[oriented(deep, "PNG", n) for n in range(1, 9)] * 3
    )
    options = hr.Image((12, 17), "random_resized", flip=True, exif=True, dtype="float32")
    (batch,) = hr.Loader(ds.decode(a=options, b=options), 24, output="numpy")
    np.testing.assert_allclose(batch["a"], batch["b"], atol=1.5 / 255)


def ramp(width, height):
    """Red runs from left to right, and green from top to bottom."""
    rows, columns = np.indices((height, width)) + 0.5
    return saved(Image.fromarray(np.dstack([columns / width * 255, rows / height * 255, rows * 0]).astype("u1")), "PNG")


@pytest.mark.parametrize(
    ("crop", "size"),
    [*itertools.product(["random_resized", "center"], [(80, 60), (641, 480)]), ("random_resized", (99, 99))],
)
def test_columns_of_different_sizes_line_up(dataset, crop, size):
    ds = dataset(a=[ramp(320, 240)] * 60, b=[ramp(*size)] * 60)
    options = hr.Image(16, crop, flip=True)
    (both,) = hr.Loader(ds.decode(a=options, b=options), 60, output="numpy")
    (alone,) = hr.Loader(ds.decode(a=options), 60, output="numpy")
    assert np.abs(both["a"].astype(int) - both["b"]).max() <= 3
    assert np.array_equal(both["a"], alone["a"]) and len(np.unique(both["a"], axis=0)) > 1

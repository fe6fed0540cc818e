import random
import shutil
from pathlib import Path

import headrace as hr
import nibabel
import numpy as np
import pydicom
import pytest
from media_files import decoded, write_nifti, write_series
from scipy import ndimage

NIBABEL, PYDICOM = Path(nibabel.__file__).parent / "tests/data", Path(pydicom.__file__).parent / "data/test_files"
VALUES = np.random.default_rng(0).integers(-1000, 1000, (20, 16, 12)).astype(np.int16)
SLICES = np.arange(6 * 8 * 10, dtype=np.uint16).reshape(6, 8, 10)


def series(folder, **options):
    ds = hr.open(str(folder), format="files", format_options={"sample": "folder"})
    return ds.decode(data=hr.Volume(**options))[0]


def volume(path, **options):
    return decoded(path, hr.Volume(**options))[0]


def at(origin, side):
    return tuple(slice(start, start + side) for start in origin)


@pytest.mark.parametrize(
    "name", ["anatomical.nii", "functional.nii", "example4d.nii.gz", "example_nifti2.nii.gz", "standard.nii.gz"]
)
def test_nibabels_own_files(name):
    image, sample = nibabel.load(NIBABEL / name), volume(NIBABEL / name)
    expected = np.moveaxis(image.get_fdata().reshape(*image.shape[:3], -1), 3, 0).astype(np.float32)
    assert sample["data"].dtype == np.float32 and np.array_equal(sample["data"], expected)
    assert np.array_equal(sample["data_affine"], image.affine)
    patch = volume(NIBABEL / name, patch=3)
    assert np.array_equal(patch["data"], expected[(slice(None), *at(patch["data_origin"], 3))])


DICOM = [
    *("CT_small", "MR_small_implicit", "MR_small_bigendian", "MR_small_RLE", "image_dfl", "liver_1frame"),
    *("MR_small_jp2klossless", "JPEG2000", "693_J2KI", "MR_small_jpeg_ls_lossless", "JPEGLSNearLossless_16"),
    *("SC_rgb_jpeg_dcmtk", "SC_rgb_jpeg_gdcm", "SC_rgb_rle_2frame", "examples_ybr_color", "rtdose", "rtdose_rle"),
]


def test_pydicoms_own_files(tmp_path):
    for name in DICOM:
        (tmp_path / f"{name}.dcm").write_bytes((PYDICOM / f"{name}.dcm").read_bytes())
    for sample in (ds := decoded(tmp_path, hr.Volume())):
        image = pydicom.dcmread(tmp_path / sample["__key__"])
        expected = pydicom.pixels.apply_modality_lut(image.pixel_array, image).astype(np.float32)
        expected = np.moveaxis(expected.reshape(-1, image.Rows, image.Columns, image.SamplesPerPixel), 3, 0)
        assert np.array_equal(sample["data"], expected), sample["__key__"]
    assert len(ds) == len(DICOM)


def test_pydicoms_own_series():
    folder = PYDICOM / "dicomdirtests/98892001/CT5N"
    images = sorted(map(pydicom.dcmread, folder.iterdir()), key=lambda image: image.ImagePositionPatient[2])
    expected = [pydicom.pixels.apply_modality_lut(image.pixel_array, image) for image in images]
    assert np.array_equal(series(folder)["data"][0], expected)


def test_monochrome1_is_inverted():
    image = pydicom.dcmread(path := PYDICOM / "dicomdirtests/77654033/CR1/6154")
    inverted = 2**image.BitsStored - 1 - image.pixel_array
    assert image.PhotometricInterpretation == "MONOCHROME1"
    assert np.allclose(volume(path)["data"][0, 0], pydicom.pixels.apply_modality_lut(inverted, image))


def test_a_series_is_ordered_in_space_and_rescaled_by_slice(tmp_path):
    sagittal, positions = (0, 1, 0, 0, 0, -1), [(30 - 2.5 * i, 7, 9) for i in range(6)]
    write_series(tmp_path / "s", SLICES, positions, sagittal, RescaleSlope=lambda i: i + 1, RescaleIntercept=-1024)
    sample = series(tmp_path)
    assert np.array_equal(sample["data"][0], SLICES * np.arange(1, 7)[:, None, None] - 1024.0)
    assert sample["data_affine"] @ [2, 4, 5, 1] == pytest.approx([-25, -(7 + 5 * 0.8), 9 - 4 * 0.5, 1])


def test_a_missing_slice_is_refused_or_interpolated(tmp_path):
    kept = [0, 1, 2, 4, 5]
    write_series(tmp_path / "s", SLICES[kept], [(0, 0, 2 * i) for i in kept])
    with pytest.raises(hr.Error, match=r"2 mm apart, but 4 mm after slice 3.*fill_gaps=True"):
        series(tmp_path)
    assert np.array_equal(series(tmp_path, fill_gaps=True)["data"][0], SLICES)


@pytest.mark.parametrize("tag", ["ImagesInAcquisition", "NumberOfSeriesRelatedInstances", "NumberOfSlices", "GE"])
def test_slices_missing_at_an_end_are_found_by_the_tags(tmp_path, tag):
    write_series(tmp_path / "s", SLICES, [(0, 0, 2 * i) for i in range(6)], **({} if tag == "GE" else {tag: 6}))
    images = {path: pydicom.dcmread(path) for path in (tmp_path / "s").iterdir()}
    for path, image in images.items() if tag == "GE" else ():
        image.private_block(0x21, "GEMS_RELA_01", create=True).add_new(0x4F, "SS", 6)
        image.save_as(path)
    assert np.array_equal(series(tmp_path)["data"][0], SLICES)
    max(images, key=lambda path: images[path].ImagePositionPatient[2]).unlink()
    with pytest.raises(hr.Error, match=r"it has 5 slices, and its tag .* says 6.*partial=True"):
        series(tmp_path)
    assert np.array_equal(series(tmp_path, partial=True)["data"][0], SLICES[:5])


def test_slices_missing_at_an_end_are_found_by_the_mask(tmp_path):
    write_series(tmp_path / "scans/7", SLICES[1:], [(0, 0, 2 * i) for i in range(1, 6)])
    write_nifti(tmp_path / "masks/7.nii", SLICES.T, np.diag([-0.8, -0.5, 2, 1]))
    ds = hr.open(tmp_path, pattern={"image": ["scans/{n}/*.dcm"], "mask": "masks/{n}.nii"})
    with pytest.raises(hr.Error, match=r"it has 6 slices and its series 5.*partial=True"):
        ds.decode(image=hr.Volume(), mask=hr.Mask())[0]
    assert np.array_equal(ds.decode(image=hr.Volume(partial=True), mask=hr.Mask())[0]["mask"], SLICES[1:])


def test_a_series_without_positions_may_lack_no_number(tmp_path):
    write_series(
        tmp_path / "s", SLICES, np.zeros((6, 3)), ImagePositionPatient=None, InstanceNumber=lambda i: i + i // 4
    )
    with pytest.raises(hr.Error, match="some numbers are missing"):
        series(tmp_path)


def test_files_of_several_frames_are_ordered_by_their_numbers(tmp_path):
    parts = SLICES.reshape(2, 3, 8, 10)
    write_series(tmp_path / "s", parts, np.zeros((2, 3)), ImagePositionPatient=None, InstanceNumber=int)
    assert np.array_equal(series(tmp_path)["data"][0], SLICES)


def test_thicker_slices_leave_no_gap_and_a_masks_ids_are_not_blended(tmp_path):
    places, ids = [(0, 0, z) for z in (0, 2, 4, 6, 10, 14)], np.zeros_like(SLICES)
    ids[4] = 2
    for name, values in ("scan", SLICES), ("mask", ids):
        write_series(tmp_path / name / "a", values, places, SliceThickness=lambda i: 2 if i < 4 else 4)
    ds = hr.open(tmp_path, pattern={"image": ["scan/{n}/*.dcm"], "mask": ["mask/{n}/*.dcm"]})
    sample = ds.decode(image=hr.Volume(), mask=hr.Mask())[0]
    assert sample["mask"].shape == (8, 8, 10) and set(sample["mask"].flat) == {0, 2}


def test_an_enhanced_file_has_its_places_and_scales_by_frame(tmp_path):
    def items(**tags):
        item = pydicom.Dataset()
        item.update(tags)
        return [item]

    image, order = pydicom.Dataset(), [3, 0, 5, 1, 2, 4]
    image.SOPClassUID = pydicom.uid.EnhancedCTImageStorage
    image.set_pixel_data(SLICES[order], "MONOCHROME2", 16)
    image.SharedFunctionalGroupsSequence = items(
        PlaneOrientationSequence=items(ImageOrientationPatient=[1, 0, 0, 0, 1, 0]),
        PixelMeasuresSequence=items(PixelSpacing=[2, 3]),
    )
    image.PerFrameFunctionalGroupsSequence = [
        items(
            PlanePositionSequence=items(ImagePositionPatient=[0, 0, 4 * i]),
            PixelValueTransformationSequence=items(RescaleSlope=1, RescaleIntercept=i),
        )[0]
        for i in order
    ]
    image.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    sample = volume(tmp_path / "a.dcm")
    assert np.array_equal(sample["data"][0], SLICES + np.arange(6)[:, None, None])
    assert np.linalg.norm(sample["data_affine"][:3, :3], axis=0).tolist() == [4, 2, 3]


@pytest.mark.parametrize(
    ("depths", "tags", "message"),
    [
        ([0, 1, 2, 0, 1, 2], {}, "lie at one place"),
        (range(6), {"SeriesInstanceUID": lambda i: f"1.{i // 3}"}, "differ in SeriesInstanceUID"),
        (range(6), {"ImageOrientationPatient": lambda i: [1, 0, 0, 0, int(i > 0), int(i == 0)]}, "not parallel"),
    ],
)
def test_files_that_are_no_volume_are_refused(tmp_path, depths, tags, message):
    write_series(tmp_path / "s", SLICES, [(0, 0, depth) for depth in depths], **tags)
    with pytest.raises(hr.Error, match=message):
        series(tmp_path)


def test_spacing_size_window_and_orientation(tmp_path):
    import torch

    affine = np.array([[0, -1.0, 0, 5], [0, 0, 2, 6], [1.5, 0, 0, 7], [0, 0, 0, 1]])
    path = write_nifti(tmp_path / "a.nii.gz", VALUES, affine)
    expected = ndimage.affine_transform(VALUES * 1.0, [0.8, 1.2, 0.6], 0, (25, 14, 19), order=1, mode="nearest")
    assert np.abs(volume(path, spacing=1.2)["data"][0] - expected).max() < 1e-2
    expected = torch.nn.functional.interpolate(torch.tensor(VALUES * 1.0)[None, None], (9, 30, 12), mode="trilinear")
    assert np.abs(volume(path, size=(9, 30, 12))["data"] - expected[0].numpy()).max() < 1e-2
    assert np.allclose(volume(path, window=(-100, 300))["data"][0], (VALUES.clip(-100, 300) + 100) / 400)
    canonical, sample = nibabel.as_closest_canonical(nibabel.load(path)), volume(path, orientation="RAS")
    assert np.array_equal(sample["data"][0], canonical.get_fdata())
    assert np.array_equal(sample["data_affine"], canonical.affine)


@pytest.mark.parametrize("seed", range(6))
def test_a_patch_is_that_part_of_the_whole_and_its_affine_says_so(tmp_path, seed):
    random.seed(seed)
    values = np.random.default_rng(seed).normal(size=(60, 50, 40)).astype(np.float32)
    path = write_nifti(tmp_path / random.choice(["a.nii", "a.nii.gz"]), values)
    options = {"orientation": random.choice([None, "LPS", "SRA"]), "spacing": random.choice([None, 0.7, (2, 1, 3)])}
    whole, ds = volume(path, **options), decoded(path, hr.Volume(8, flip=True, **options))
    for patch in (ds[0] for _ in range(5)):
        matrix = np.rint(np.linalg.inv(whole["data_affine"]) @ patch["data_affine"]).astype(int)
        places = np.tensordot(matrix[:3, :3], np.indices((8, 8, 8)), 1) + matrix[:3, 3, None, None, None]
        assert np.allclose(patch["data"][0], whole["data"][0][tuple(places)], atol=1e-4)
        assert places.min((1, 2, 3)).tolist() == patch["data_origin"].tolist()
        assert tuple(patch["data_shape"]) == whole["data"].shape[1:]


def test_a_small_volume_is_padded(tmp_path):
    patch = volume(write_nifti(tmp_path / "a.nii", VALUES), patch=(20, 16, 14), window=(-1000, 1000))["data"][0]
    assert np.allclose(patch[..., :12], (VALUES + 1000) / 2000) and not patch[..., 12:].any()


def pair(folder, **options):
    ds = hr.open(str(folder), format_options={"sample": "stem"})
    return ds.decode(images=hr.Volume(**options), masks=hr.Mask())


@pytest.mark.parametrize("suffix", ["nii", "nii.gz"])
def test_a_mask_gets_the_crop_and_the_flip(tmp_path, suffix):
    write_nifti(tmp_path / f"images/a.{suffix}", VALUES)
    write_nifti(tmp_path / f"masks/a.{suffix}", (VALUES % 300).astype(np.float32))
    (batch,) = hr.Loader(pair(tmp_path, patch=(6, 7, 14), patches=20, flip=True, orientation="LAI"), 1, output="numpy")
    assert batch["images"].shape == (1, 20, 1, 6, 7, 14) and batch["masks"].dtype == np.int64
    assert np.array_equal(batch["masks"], batch["images"][:, :, 0] % 300)
    assert len({each.tobytes() for each in batch["images"][0]}) == 20
    assert set(np.unique(pair(tmp_path, spacing=0.7)[0]["masks"])) == set(np.unique(VALUES % 300))


def test_a_mask_can_be_bytes(tmp_path):
    write_nifti(tmp_path / "images/a.nii.gz", VALUES)
    ds = hr.open(write_nifti(tmp_path / "masks/a.nii.gz", VALUES % 256).parents[1], format_options={"sample": "stem"})
    sample = ds.decode(images=hr.Volume(5), masks=hr.Mask(dtype=np.uint8))[0]
    assert sample["masks"].dtype == np.uint8 and np.array_equal(sample["masks"], sample["images"][0] % 256)
    with pytest.raises(hr.Error, match="uint8 cannot hold"):
        ds.decode(masks=hr.Volume(5), images=hr.Mask(dtype="uint8"))[0]


def test_patches_favour_the_foreground(tmp_path):
    mask = np.zeros((60, 50, 40), np.uint8)
    mask[50, 3, 30], mask[10, 20, 5] = 1, 2
    write_nifti(tmp_path / "images/a.nii", mask.astype(np.int16))
    write_nifti(tmp_path / "masks/a.nii.gz", mask)
    random.seed(0)
    for share in 0, 0.5, 1:
        labels = pair(tmp_path, patch=6, patches=200, foreground=share, spacing=1)[0]["masks"].max((1, 2, 3))
        assert [(labels == label).mean() for label in (1, 2)] == pytest.approx([share / 2] * 2, abs=0.1)
    write_nifti(tmp_path / "masks/a.nii.gz", mask * 0)
    assert not pair(tmp_path, patch=6, foreground=1)[0]["masks"].any()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_grid_puts_the_volume_back_together(tmp_path, workers):
    for name in "ab":
        write_nifti(tmp_path / f"images/{name}.nii.gz", VALUES)
        write_nifti(tmp_path / f"masks/{name}.nii.gz", VALUES % 3)
    ds, whole = pair(tmp_path, patch=8, crop="grid", overlap=0.25), np.zeros((2, 2, *VALUES.shape))
    batches = list(hr.Loader(ds, 5, num_workers=workers, with_ids=True, output="numpy"))
    for batch in batches:
        assert (batch["images_shape"] == VALUES.shape).all()
        for row, origin in enumerate(batch["images_origin"]):
            whole[batch["__id__"][row]][(slice(None), *at(origin, 8))] = batch["images"][row, 0], batch["masks"][row]
    assert (whole == [VALUES, VALUES % 3]).all() and sum(len(batch["masks"]) for batch in batches) == 2 * 3 * 3 * 2


def ball(affine, shape):
    """Whether each voxel lies within 9 mm of one point."""
    places = nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, 3))
    return np.linalg.norm(places - [-14, -9, 22], axis=3) < 9


@pytest.mark.parametrize(
    ("affine", "shape", "least"),
    [
        ([[-0.8, 0, 0, 0], [0, 0.5, 0, -23.5], [0, 0, 2, 10], [0, 0, 0, 1]], (40, 48, 14), 1),  # as dcm2niix writes it
        ([[-0.8, 0, 0, -4], [0, 0.5, 0, -20], [0, 0, 2, 12], [0, 0, 0, 1]], (26, 42, 12), 1),  # cut to the organ
        ([[0.48, -0.14, 0, -25], [0.14, 0.48, 0, -28], [0, 0, 0.5, 10], [0, 0, 0, 1]], (64, 64, 56), 0.95),  # turned
    ],
)
def test_a_nifti_mask_meets_its_series_by_their_affines(tmp_path, affine, shape, least):
    inside = ball(np.array([[0, 0, -0.8, 0], [0, -0.5, 0, 0], [2, 0, 0, 10], [0, 0, 0, 1]]), (14, 48, 40))
    write_series(tmp_path / "scans/7", inside.astype(np.uint16), [(0, 0, 10 + 2 * i) for i in range(14)])
    write_nifti(tmp_path / "masks/7.nii.gz", ball(np.array(affine), shape).astype(np.uint8), np.array(affine))
    ds = hr.open(tmp_path, pattern={"image": ["scans/{patient}/*.dcm"], "mask": "masks/{patient}.nii.gz"})
    random.seed(0)
    for options in {}, {"patch": (8, 30, 20), "flip": True, "foreground": 1}:
        sample = ds.decode(image=hr.Volume(**options), mask=hr.Mask())[0]
        image, mask = sample["image"][0] > 0, sample["mask"] > 0
        assert image.sum() > 500 and (image & mask).sum() / (image | mask).sum() >= least


@pytest.mark.parametrize(
    ("mask", "affine", "message"),
    [
        (VALUES % 2, nibabel.affines.from_matvec(np.diag([1, 1, 2]), [15, 0, 0]), "have only 25% in common"),
        (VALUES % 2, nibabel.affines.from_matvec(np.diag([1, 1, 2]), [3, 0, 0]), "3.0 voxels off"),
        (VALUES % 2, np.diag([1, 1, 1.5, 1]), "voxels off"),
        (VALUES[1:] % 2, np.eye(4), "do not both say where they lie"),
        (VALUES / 7, None, "a mask holds whole numbers"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(tmp_path, mask, affine, message):
    write_nifti(tmp_path / "images/a.nii", VALUES)
    write_nifti(tmp_path / "masks/a.nii", mask, affine)
    with pytest.raises(hr.Error, match=f"column 'masks': .*{message}"):
        pair(tmp_path)[0]


@pytest.mark.parametrize("axis", range(3))
def test_a_mirrored_mask_needs_to_be_told_how_it_lies(tmp_path, axis):
    mirror, ids = np.eye(4), (VALUES % 5).astype(np.uint8)
    mirror[axis, axis], mirror[axis, 3] = -1, VALUES.shape[axis] - 1
    write_nifti(tmp_path / "images/a.nii", VALUES)
    write_nifti(tmp_path / "masks/a.nii", ids, np.diag([1, 1, 2, 1]) @ mirror)
    with pytest.raises(hr.Error, match=r"column 'masks': its affine is mirrored.*align="):
        pair(tmp_path)[0]
    assert np.array_equal(pair(tmp_path, align="affine")[0]["masks"], np.flip(ids, axis))
    assert np.array_equal(pair(tmp_path, align="voxels")[0]["masks"], ids)


def test_a_mask_that_has_its_series_own_signs_is_refused(tmp_path):
    corner = (-0.8 * 4.5, -0.5 * 3.5, 0)
    write_series(tmp_path / "scans/7", SLICES, [np.add(corner, (0, 0, 2 * i)) for i in range(6)])
    write_nifti(tmp_path / "masks/7.nii", SLICES.T, nibabel.affines.from_matvec(np.diag([0.8, 0.5, 2]), corner))
    ds = hr.open(tmp_path, pattern={"image": ["scans/{n}/*.dcm"], "mask": "masks/{n}.nii"})
    with pytest.raises(hr.Error, match="its affine is mirrored"):
        ds.decode(image=hr.Volume(), mask=hr.Mask())[0]
    assert np.array_equal(ds.decode(image=hr.Volume(align="affine"), mask=hr.Mask())[0]["mask"], SLICES[:, ::-1, ::-1])


def test_another_sequence_follows_the_first(tmp_path):
    write_nifti(tmp_path / "t1/a.nii", VALUES)
    write_nifti(tmp_path / "t2/a.nii", VALUES[::-1], nibabel.affines.from_matvec(np.diag([-1, 1, 2]), [19, 0, 0]))
    ds = hr.open(tmp_path, pattern={"t1": "t1/{scan}.nii", "t2": "t2/{scan}.nii"})
    sample = ds.decode(t1=hr.Volume(5, flip=True), t2=hr.Volume(like="t1", window=(-1000, 1000)))[0]
    assert np.allclose(sample["t2"], (sample["t1"] + 1000) / 2000)


@pytest.mark.parametrize("kind", ["nii.gz", "zip"])
@pytest.mark.parametrize("options", [{"patches": 8}, {"crop": "grid"}])
def test_a_packed_volume_is_read_once_for_all_its_patches(s3, sent, tmp_path, kind, options):
    values, path = np.random.default_rng(0).integers(0, 4096, (32, 192, 192), np.uint16), tmp_path / f"up/a.{kind}"
    if kind == "zip":
        write_series(tmp_path / "scans/1", values, [(0, 0, i) for i in range(32)])
        shutil.make_archive(tmp_path / "up/a", "zip", tmp_path / "scans")
    else:
        write_nifti(path, values)
    ds = hr.open(
        s3.upload(path.parent) + f"/a.{kind}", format_options={"sample": "folder" if kind == "zip" else "file"}
    )
    loader = hr.Loader(ds.decode(data=hr.Volume((16, 96, 96), **options)), 8, output="numpy")
    sent.clear()
    (batch,) = loader
    assert batch["data"].size == values.size and 0.9 < sum(sent) / path.stat().st_size < 1.1


@pytest.mark.parametrize("kind", ["nifti", "dicom"])
def test_a_patch_of_an_uncompressed_volume_fetches_under_a_tenth(s3, sent, tmp_path, kind):
    values = np.random.default_rng(0).integers(0, 4096, (300, 192, 192), np.uint16)
    if kind == "nifti":
        write_nifti(tmp_path / "a.nii", values)
    else:
        image = pydicom.Dataset()
        image.SOPClassUID = pydicom.uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
        image.set_pixel_data(values, "MONOCHROME2", 16)
        image.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    side = 48 if kind == "nifti" else 16
    ds = decoded(s3.upload(tmp_path), hr.Volume(side))
    sent.clear()
    (batch,) = hr.Loader(ds, 1, output="numpy")
    assert np.array_equal(batch["data"][0, 0], values[at(batch["data_origin"][0], side)])
    assert side**3 * 2 < sum(sent) < values.nbytes / 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patch": (1, 2)}, "patch is a positive whole number, or 3"),
        ({"window": (400, 40)}, "window is a pair"),
        ({"patches": 4}, "need random patches"),
        ({"orientation": "RLS"}, "one each"),
        ({"like": "t1", "patch": 8}, "only a window"),
    ],
)
def test_wrong_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        hr.Volume(**options)

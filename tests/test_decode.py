import io
import pickle
import tarfile

import headrace as hr
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from image_cases import saved
from PIL import Image
from support import write_tar

RANDOM = hr.Image(16, crop="random_resized", flip=True)


def picture(seed, kind="JPEG"):
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    out = io.BytesIO()
    Image.fromarray(coarse).resize((64, 48)).save(out, kind)
    return out.getvalue()


def shard(path, count=48, broken=(), masks=False):
    with tarfile.open(path, "w") as tar:
        for i in range(count):
            jpg = b"\xff\xd8\xff not a picture" if i in broken else picture(i)
            mask = {"mask.png": picture(i, "PNG")} if masks else {}
            for name, data in {"jpg": jpg, **mask, "cls": b"%d" % i, "txt": b"t%d" % i}.items():
                member = tarfile.TarInfo(f"k{i:03}.{name}")
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
    return path


def pixels(batches):
    return {int(i): image.tobytes() for batch in batches for i, image in zip(batch["cls"], batch["jpg"], strict=True)}


def test_pixels_follow_seed_and_epoch_alone(tmp_path):
    ds = hr.open(shard(tmp_path / "a.tar")).decode(jpg=RANDOM)
    loader = hr.Loader(ds, 12, shuffle=True, seed=3, output="numpy")
    first, second = pixels(loader), pixels(loader)
    assert len(first) == 48 and sum(first[i] != second[i] for i in first) > 40
    assert pixels(hr.Loader(pickle.loads(pickle.dumps(ds)), 12, shuffle=True, seed=3, output="numpy")) == first

    loader.set_epoch(0)
    resumed = pixels([next(iter(loader))])
    for rank in range(3):
        other = hr.Loader(ds, 2, accumulate=2, shuffle=True, seed=3, output="numpy", rank=rank, world_size=3)
        other.load_state_dict(loader.state_dict())
        resumed |= pixels(other)
    assert resumed == first


@pytest.mark.parametrize("group", [1, 2])
def test_pixels_of_a_balanced_view_do_not_depend_on_the_ranks(tmp_path, group):
    ds = hr.open(shard(tmp_path / "a.tar", 20)).join({"cls": range(20), "kind": [0, 1] * 10}, on="cls")
    ds = ds.balance("kind", group=group).decode(jpg=RANDOM)
    ranks = [hr.Loader(ds, 4, True, output="numpy", rank=rank, world_size=2) for rank in range(2)]
    assert pixels(ranks[0]) | pixels(ranks[1]) == pixels(hr.Loader(ds, 8, True, output="numpy"))


def test_stored_columns_named_like_ids_stay(tmp_path):
    pq.write_table(pa.table({"__id__": [70, 71], "jpg": [picture(0)] * 2}), tmp_path / "a.parquet")
    ds = hr.open(tmp_path / "a.parquet").decode(jpg=RANDOM)
    assert next(iter(hr.Loader(ds, 2, output="numpy")))["__id__"].tolist() == [70, 71]
    assert [sample["__id__"] for sample in ds] == [sample["__id__"] for sample in ds.map(dict)] == [70, 71]
    with pytest.raises(hr.Error, match="decoded already"):
        ds.decode(jpg=hr.Blob())


def test_a_mask_gets_the_crop_of_its_image(tmp_path):
    ds = hr.open(shard(tmp_path / "a.tar", masks=True)).decode({"mask.png": RANDOM}, jpg=RANDOM)
    (batch,) = hr.Loader(ds, 48, output="numpy")
    assert np.abs(batch["jpg"].astype(int) - batch["mask.png"]).mean() < 8


def test_outputs_agree_and_kept_batches_stay(tmp_path):
    ds = hr.open(shard(tmp_path / "a.tar")).rename(jpg="image").decode(image=hr.Image((8, 10), mean=0.5, std=0.25))
    whole = ds[:]["image"]
    assert (whole.shape, whole.dtype, ds[3]["image"].shape) == ((48, 3, 8, 10), np.float32, (3, 8, 10))
    assert ds.schema.names == ["image", "cls", "txt"]
    views = [batch["image"][1:] for batch in hr.Loader(ds, 4)]
    assert np.array_equal(np.stack(views), whole.reshape(12, 4, 3, 8, 10)[:, 1:])
    records = list(hr.Loader(ds, 5, output="arrow"))
    assert records[0].schema == ds.schema
    assert np.array_equal(np.concatenate([np.array(r["image"].flatten()) for r in records]), whole.ravel())


@pytest.mark.parametrize("index", [True, False])
def test_a_broken_image_is_named_or_skipped(tmp_path, index):
    path = shard(tmp_path / "a.tar", broken={5, 8, 9, 10, 11})
    with pytest.raises(hr.Error, match=r'a\.tar, sample.*key "k005".*column "jpg".*on_error="skip"'):
        list(hr.Loader(hr.open(path, index=index).decode(jpg=hr.Image(8)), 4, output="numpy"))

    loader = hr.Loader(hr.open(path, index=index, on_error="skip").decode(jpg=hr.Image(8)), 4, output="numpy")
    batches = list(loader)
    assert set(batches[0]) == {"jpg", "cls", "txt", "__pad__"}
    assert [b["__pad__"].tolist() for b in batches[1:3]] == [[False, True, False, False], [True] * 4]
    twin = batches[1]["cls"][1] - 4
    assert twin != 1 and batches[1]["txt"][1] == batches[1]["txt"][twin]
    assert np.array_equal(batches[1]["jpg"][1], batches[1]["jpg"][twin])
    assert not batches[2]["jpg"].any()
    assert loader.stats()["skipped"] == 5


def test_refusals(tmp_path):
    ds = hr.open(shard(tmp_path / "a.tar", 2, broken={1}))
    for make, message in [
        (lambda: ds.decode(png=hr.Image(8)), 'no column "png": the columns are jpg'),
        (lambda: ds.decode(cls=hr.Image(8)), "not the bytes of image files"),
        (lambda: ds.decode(txt=hr.Image(8))[0], "t0 is listed, but missing"),
        (lambda: ds.decode(jpg=hr.Image(0)), "size must be"),
        (lambda: ds.decode(jpg=hr.Image(8, crop="random")), "random_resized"),
        (lambda: ds.decode(jpg=hr.Image(8, mean=float("nan"))), "not finite"),
        (lambda: ds.decode(jpg=224), r"headrace\.Image"),
        (lambda: ds.decode(jpg=RANDOM).decode(jpg=RANDOM), "decoded already"),
        (lambda: ds.decode(jpg=RANDOM)[1], 'key "k001"'),
        (lambda: ds.rename(jpg="cls"), 'two columns would be named "cls"'),
        (lambda: ds.rename(jpg="__id__"), "the loader uses"),
        (lambda: ds.rename(png="x"), 'no column "png"'),
    ]:
        with pytest.raises(hr.Error, match=message):
            make()


def test_names_can_be_swapped(tmp_path):
    sample = hr.open(shard(tmp_path / "a.tar", 2)).rename(cls="txt", txt="cls")[1]
    assert (sample["cls"], sample["txt"]) == ("t1", 1)


def red_values(ds):
    batches = hr.Loader(ds.decode(image=hr.Image(4)), 5, output="numpy")
    return [(int(i), int(image[0, 0, 0])) for b in batches for i, image in zip(b["cls"], b["image"], strict=True)]


def plain(i):
    return saved(Image.new("L", (8, 8), i), "JPEG" if i < 6 else "PNG", quality=100)


@pytest.mark.parametrize("layout", ["indexed", "unindexed", "parquet"])
def test_pictures_of_several_extensions_make_one_column(tmp_path, layout):
    if layout == "parquet":
        files = list(map(plain, range(12)))
        table = {"cls": range(12), "jpg": files[:6] + [None] * 6, "png": [None] * 6 + files[6:]}
        pq.write_table(pa.table(table), tmp_path / "a.parquet")
    else:
        for first, extension in (0, "jpg"), (6, "png"):
            samples = ((f"k{i:02}", {extension: plain(i), "cls": b"%d" % i}) for i in range(first, first + 6))
            write_tar(tmp_path / f"{first}.tar", samples)
    ds = hr.open(tmp_path, index=layout != "unindexed")
    joined = ds.rename({"jpg;jpeg;png": "image"})
    assert sorted(joined.schema.names) == ["cls", "image"]
    assert red_values(joined) == [(i, i) for i in range(12)]
    if ds.counted:
        assert joined[7]["image"] == plain(7)
        assert red_values(joined.filter("cls % 4 = 3")) == [(3, 3), (7, 7), (11, 11)]
        assert joined.metadata()["cls"].to_pylist() == list(range(12))
        with pytest.raises(hr.Error, match=r'an image in "png".*rename\(\{"jpg;png": "image"\}\)'):
            ds.decode(jpg=hr.Image(4))[7]


def test_the_first_alternative_with_a_value_counts(tmp_path):
    pq.write_table(pa.table({"a": [1, None, None, 4], "b": [5, 6, None, 8], "c": list("wxyz")}), tmp_path / "a.parquet")
    ds = hr.open(tmp_path)
    assert [sample["n"] for sample in ds.rename({"a;b": "n"})] == [1, 6, None, 4]
    assert [sample["n"] for sample in ds.rename({"b;a": "n"})] == [5, 6, None, 8]
    for names, message in [
        ({"a;c": "n"}, "different types"),
        ({"x;y": "n"}, "no column"),
        ({"a;b": "n", "b": "m"}, "renamed twice"),
    ]:
        with pytest.raises(hr.Error, match=message):
            ds.rename(names)

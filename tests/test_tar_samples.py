"""Which members of a tar make one sample: those that were meant to, or else an error names the cause."""

import headrace as hr
import pytest
from support import write_members

INDEX = pytest.mark.parametrize("index", [True, False])


def tar(path, names, size=1):
    return write_members(path, ((name, b"1" * (size if name.endswith("jpg") else 1)) for name in names))


def keys(path, **settings):
    return [sample["__key__"] for sample in hr.open(path, format_options=settings)]


@INDEX
@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ([f"{i}.{field}" for field in ("jpg", "cls") for i in range(6)], 'sample "0" lie apart.*--sort=name'),
        (["a.jpg", "b.jpg", "b.cls", "a.cls"], 'sample "a" lie apart'),
        (
            [f"{folder}/{i}.{field}" for folder, field in (("images", "jpg"), ("labels", "txt")) for i in range(6)],
            "different folders",
        ),
    ],
)
def test_members_that_lie_apart(tmp_path, index, names, cause):
    with pytest.raises(hr.Error, match=f"a.tar.*{cause}"):
        hr.open(tar(tmp_path / "a.tar", names), index=index)
    assert keys(tmp_path, sample="file") == names


def test_an_unsorted_tar_of_which_only_the_start_is_seen(tmp_path):
    names = [f"{i % 40}.{'jpg' if (i + i // 40) % 2 else 'cls'}" for i in range(80)]
    with pytest.raises(hr.Error, match="may lie apart"):
        hr.open(tar(tmp_path / "a.tar", names, 200_000), index=False)


@INDEX
def test_labels_in_a_tar_of_their_own(tmp_path, index):
    for name, field in ("images", "jpg"), ("labels", "cls"):
        tar(tmp_path / f"{name}.tar", [f"{i}.{field}" for i in range(6)])
    with pytest.raises(hr.Error, match=r"labels.tar has only labels.*images.tar has none"):
        hr.open(tmp_path, index=index)


@INDEX
@pytest.mark.parametrize(
    "stems",
    [
        [f"{animal}.{i}" for animal in ("cat", "dog") for i in range(3)],
        [f"1.2.840.{i}" for i in range(6)],
        [f"{i}_jpg.rf.{i}f" for i in range(6)],
        ["a", "b", "photo v1.2", "c"],
        ["Dr.No", "Mr.Bean", "St.Paul"],
    ],
)
def test_dots_in_names(tmp_path, index, stems):
    tar(tmp_path / "a.tar", [f"{stem}.{field}" for stem in stems for field in ("jpg", "txt")])
    with pytest.raises(hr.Error, match=r"a.tar.*dots.*sample=stem.*sample=key"):
        hr.open(tmp_path, index=index)
    whole = hr.open(tmp_path, index=index, format_options={"sample": "stem"})
    assert list(whole) == [{"__key__": stem, "jpg": b"1", "txt": "1"} for stem in stems]
    assert keys(tmp_path, sample="key") == list(dict.fromkeys(stem.split(".")[0] for stem in stems))


@pytest.mark.parametrize(
    ("names", "count"),
    [
        ([f"{i}.{field}" for i in range(5) for field in ("left.jpg", "right.jpg")], 5),
        ([f"{i}.{view}.jpg" for i in range(5) for view in range(12)], 5),
        ([name for i in range(5) for name in (f"{i}.json", *(f"{i}.{frame}.jpg" for frame in range(3 * i)))], 5),
        (["a.png", "a.seg.png", "b.png"], 2),
        (["a.jpg", "a.cls", "b.jpg", "b.cls", "a.jpg", "a.cls"], 3),
        (["cats/1.jpg", "cats/2.jpg", "dogs/1.png", "dogs/2.png"], 4),
        (["a.jpg", "b.jpg", "b.txt", "c.txt", "labels.json"], 4),
    ],
)
def test_ordinary_samples_are_read(tmp_path, names, count):
    assert len(hr.open(tar(tmp_path / "a.tar", names))) == count

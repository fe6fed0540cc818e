"""Augmentations against torchvision's transforms v2. `make test` runs both builds."""

import collections
import itertools

import headrace as hr
import numpy as np
import pytest
import torch
from image_cases import photo, saved
from PIL import Image
from support import write_tar
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

HEIGHT, WIDTH = SIZE = 22, 37
NORMAL = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
RECIPE = {"flip": True, "rand_augment": True, "color_jitter": (0.4, 0.4, 0.4, 0.1), "random_erasing": 0.5}
JITTERS = F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue


def picture(seed=0, mode="RGB"):
    """Noise, in which a pixel from the wrong place shows, in a range that autocontrast widens."""
    pixels = np.random.default_rng(seed).integers((9, 30, 0), (250, 200, 180), (*SIZE, 3), np.uint8)
    return Image.fromarray(pixels).convert(mode)


@pytest.fixture
def dataset(tmp_path):
    numbers = itertools.count()

    def make(files, **options):
        samples = ((f"{i:04}", {"png": data, "cls": b"%d" % i, "twin": data}) for i, data in enumerate(files))
        path = write_tar(tmp_path / f"{next(numbers)}.tar", samples)
        return hr.open(path, index=True, **{"columns": ["png", "cls"], **options})

    return make


@pytest.fixture
def varied(dataset):
    return dataset([saved(picture(i), "PNG") for i in range(24)])


def decode(ds, size=SIZE, crop="none", **options):
    return next(iter(hr.Loader(ds.decode(png=hr.Image(size, crop, **options)), len(ds))))["png"]


def distances(images, references):
    """The largest difference of each image from each reference. Of a reference's variants, any may give a pixel."""
    references = torch.stack(references).flatten(2).numpy().astype(np.int16)
    return torch.tensor(np.array([np.abs(references - image).min(1).max(1) for image in images.flatten(1).numpy()]))


def operations(transform, image, bins):
    """All that it may do, by name. Where a pixel or a level lies on a border, rounding decides: hence two variants."""
    for name, (magnitudes_of, signed) in transform._AUGMENTATION_SPACE.items():
        magnitudes = magnitudes_of(31, *SIZE)
        sizes = [0.0] if magnitudes is None else [float(magnitudes[i]) for i in bins]
        for size, sign in itertools.product(sizes, (1, -1) if signed else (1,)):
            nudges = (1 - 2e-5, 1 + 2e-5) if name.startswith(("Shear", "Translate", "Rotate", "Solarize")) else (1, 1)
            amounts = [min(size * nudge, 1) if name == "Solarize" else size * sign * nudge for nudge in nudges]
            apply = transform._apply_image_or_video_transform
            yield (
                name,
                torch.stack([apply(image, name, each, transform.interpolation, transform._fill) for each in amounts]),
            )


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("magnitude", [9, 20, 30])
def test_rand_augment_draws_evenly_from_torchvisions_operations(dataset, mode, magnitude):
    image = picture(mode=mode)
    names, references = zip(*operations(v2.RandAugment(), F.pil_to_tensor(image), [magnitude]), strict=True)
    options = {"rand_augment": (1, magnitude), "mode": "rgb" if mode == "RGB" else "gray"}
    apart = distances(decode(dataset([saved(image, "PNG")] * 420), **options), references)
    assert apart.amin(1).max() <= 1 and apart.amin(0).max() <= 1
    if mode == "RGB":
        counts = collections.Counter(names[i] for i in apart.argmin(1))
        assert len(counts) == 14 and 12 <= min(counts.values()) <= max(counts.values()) <= 52


def test_rand_augment_chains_its_operations(dataset):
    image, transform = picture(), v2.RandAugment()
    firsts = [first[0] for _, first in operations(transform, F.pil_to_tensor(image), [9])]
    pairs = [second for first in firsts for _, second in operations(transform, first, [9])]
    images = decode(dataset([saved(image, "PNG")] * 40), rand_augment=True)
    assert distances(images, pairs).amin(1).max() <= 2
    assert (distances(images, [first[None] for first in firsts]).amin(1) > 1).sum() > 25


def test_trivial_augment_draws_its_magnitudes(dataset):
    image = picture()
    names, references = zip(*operations(v2.TrivialAugmentWide(), F.pil_to_tensor(image), range(31)), strict=True)
    apart, nearest = distances(decode(dataset([saved(image, "PNG")] * 200), trivial_augment=True), references).min(1)
    assert not {names[i] for i in nearest[apart > 1]}
    assert len({names[i] for i in nearest}) == 14 and len(nearest.unique()) > 100


@pytest.mark.parametrize("which", range(4))
def test_each_jitter_is_within_one_level(dataset, which):
    levels = [0, 1, 2, 63, 100, 127, 128, 200, 254, 255]
    corners = np.resize(np.array(list(itertools.product(levels, repeat=3)), np.uint8)[38:], (*SIZE, 3))
    images = [picture(), Image.fromarray(corners), picture(mode="L"), photo(WIDTH, HEIGHT)]
    ds = dataset([saved(image, "PNG") for image in images])
    for amount in (-0.5, -0.31, -0.02, 0.1, 1 / 3, 0.5) if which == 3 else (0.0, 0.37, 0.99, 1.4, 2.0):
        got = decode(ds, color_jitter=[None] * which + [(amount, amount)])
        wanted = torch.stack([JITTERS[which](F.pil_to_tensor(image.convert("RGB")), amount) for image in images])
        assert (got.short() - wanted).abs().max() <= 1, amount


def test_jitters_come_in_every_order_and_before_normalising(dataset):
    image, amounts, references = picture(), (1.4, 0.6, 1.4, 0.1), []
    for order in itertools.permutations(range(4)):
        pixels = F.pil_to_tensor(image)
        for i in order:
            pixels = JITTERS[i](pixels, amounts[i])
        references.append(pixels[None])
    ds, jitter = dataset([saved(image, "PNG")] * 150), [(amount, amount) for amount in amounts]
    images = decode(ds, color_jitter=jitter)
    assert distances(images, references).amin(1).max() <= 5
    assert len(images.unique(dim=0)) == 24
    assert torch.equal(decode(ds, color_jitter=jitter, **NORMAL), F.normalize(images / 255, *NORMAL.values()))


def test_a_number_spreads_the_factor_evenly(dataset):
    ds = dataset([saved(Image.new("RGB", (2, 2), (100, 100, 100)), "PNG")] * 400)
    levels = decode(ds, 2, color_jitter=(0.4,))[:, 0, 0, 0].float()
    assert torch.allclose(levels.quantile(torch.linspace(0, 1, 5)), torch.linspace(60, 140, 5), atol=5)


@pytest.mark.parametrize("layout", ["chw", "hwc"])
def test_random_erasing_has_torchvisions_patches(dataset, layout):
    ds = dataset([saved(Image.new("RGB", (WIDTH, HEIGHT), "white"), "PNG")] * 600)
    images = decode(ds, random_erasing=0.7, layout=layout, **NORMAL)
    erased = (images if layout == "chw" else images.movedim(3, 1)) == 0
    assert torch.equal(erased, erased.any(2, keepdim=True) & erased.any(3, keepdim=True) & erased.all(1, keepdim=True))
    torch.manual_seed(0)
    wanted = torch.stack([v2.RandomErasing(0.7)(torch.ones(3, *SIZE)) == 0 for _ in range(600)])
    for measure in (lambda e: e.flatten(1).any(1), lambda e: e.any(2), lambda e: e.any(3), lambda e: e):
        assert float(measure(erased).float().mean() / measure(wanted).float().mean()) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("float16", 1e-3), ("uint8", 0.51)])
def test_mixup_is_torchvisions(varied, dtype, tolerance):
    options = {"dtype": dtype, **({} if dtype == "uint8" else NORMAL), **RECIPE}
    mixed, plain = (
        hr.Loader(varied.decode(png=hr.Image(48, mixup=mixup, **options)), 5, shuffle=True)
        for mixup in (hr.MixUp("cls", 30, alpha=4), None)
    )
    for got, batch in zip(mixed, plain, strict=True):
        images, labels = batch["png"].float(), batch["cls"]
        drawn = {"lam": float(got["cls"][0, labels[0]]), "labels": labels, "batch_size": len(labels)}
        transform = v2.MixUp(num_classes=30).transform
        assert 0 < drawn["lam"] < 1
        torch.testing.assert_close(got["png"].float(), transform(images, drawn), atol=tolerance, rtol=0)
        torch.testing.assert_close(got["cls"], transform(labels, drawn), atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("alpha", "cutmix_alpha", "layout"), [(0.2, 0, "chw"), (8, 0, "chw"), (0, 1, "chw"), (0.2, 1, "hwc")]
)
def test_mixup_and_cutmix_have_torchvisions_weights(dataset, alpha, cutmix_alpha, layout):
    ds = dataset([saved(Image.new("RGB", (2, 2), colour), "PNG") for colour in ("white", "black")])
    mixup = hr.MixUp("cls", 2, alpha=alpha, cutmix_alpha=cutmix_alpha)
    weights, cuts = [], 0
    for batch in hr.Loader(ds.decode(png=hr.Image(SIZE, dtype="float32", layout=layout, mixup=mixup)), 2, steps=400):
        image = batch["png"][0] if layout == "chw" else batch["png"][0].movedim(2, 0)
        assert torch.allclose(batch["png"].mean((1, 2, 3)), batch["cls"][:, 0], atol=1e-5)
        if image.min() != image.max():
            patch, cuts = image == 0, cuts + 1
            assert torch.equal(image != 1, patch.any(1, keepdim=True) & patch.any(2, keepdim=True) & patch.all(0))
        weights.append(batch["cls"][0, 0])
    assert cuts / 400 == pytest.approx(0 if not cutmix_alpha else 0.5 if alpha else 1, abs=0.08)

    torch.manual_seed(0)
    kinds = [kind(alpha=float(a), num_classes=2) for kind, a in ((v2.MixUp, alpha), (v2.CutMix, cutmix_alpha)) if a]
    drawn = [kind.make_params([torch.zeros(2, 3, *SIZE)]) for kind in kinds for _ in range(1000)]
    wanted = torch.tensor([each.get("lam", each.get("lam_adjusted")) for each in drawn])
    edges = torch.linspace(0.02, 0.98, 25)[:, None]
    assert ((torch.stack(weights) < edges).float().mean(1) - (wanted < edges).float().mean(1)).abs().max() < 0.09


def test_draws_follow_the_position_and_not_the_ranks(varied):
    view = varied.decode(png=hr.Image(16, "random_resized", views=2, **RECIPE))

    def by_sample(ranks):
        loaders = [hr.Loader(view, 12 // ranks, shuffle=True, rank=rank, world_size=ranks) for rank in range(ranks)]
        images, labels = (torch.cat([b[name] for loader in loaders for b in loader]) for name in ("png", "cls"))
        return images[labels.argsort()]

    assert torch.equal(by_sample(1), by_sample(3))
    for option in ({"color_jitter": 0.4}, {"random_erasing": 1}, {"rand_augment": True}, {"trivial_augment": True}):
        views = decode(varied, views=2, **option)
        assert (views[:, 0] != views[:, 1]).flatten(1).any(1).sum() > 20
        augmented = varied.decode(png=hr.Image(SIZE, **option))
        assert len({augmented[0]["png"].tobytes() for _ in range(8)}) > 1


def test_a_whole_recipe_resumes_exactly(varied):
    view = varied.decode(png=hr.Image(16, "random_resized", mixup=hr.MixUp("cls", 24, cutmix_alpha=1), **RECIPE))
    first, second = hr.Loader(view, 4, shuffle=True), hr.Loader(view.map(dict), 4, shuffle=True, num_workers=1)
    batches = iter(first)
    next(batches)
    second.load_state_dict(first.state_dict())
    for wanted, got in zip(batches, second, strict=True):
        assert torch.equal(got["png"], wanted["png"]) and torch.equal(got["cls"], wanted["cls"])


def test_mixup_skips_a_bad_sample_and_follows_a_filter(dataset):
    files = [saved(Image.new("L", (2, 2), 50 * i), "PNG") for i in range(6)]
    image = hr.Image(2, dtype="float32", mixup=hr.MixUp("cls", 5))
    with pytest.raises(hr.Error, match=r'0005.*"cls": mixup needs a class from 0 to 4, and it is 5'):
        list(hr.Loader(dataset(files).decode(png=image), 6))
    files[2] = b"broken"
    skipping = dataset(files, on_error="skip").decode(png=image)
    for view in (skipping, skipping.filter(lambda sample: sample["png"].max() > 0)):
        [batch] = hr.Loader(view, 6)
        assert not batch["cls"][:, 2].any() and 0 < batch["cls"].max() < 1.001
        assert torch.allclose(batch["png"][:, 0, 0, 0], batch["cls"] @ torch.arange(5.0) * 50 / 255)


def test_what_would_no_longer_line_up_is_refused(dataset):
    ds = dataset([saved(picture(mode="L"), "PNG")] * 8, columns=["png", "twin", "cls"])
    mixup = hr.MixUp("cls", 8)
    for name, value in {"rand_augment": True, "trivial_augment": True, "mixup": mixup}.items():
        image = hr.Image(16, **{name: value})
        with pytest.raises(hr.Error, match=f'"twin" cannot follow the {name} of column "png"'):
            ds.decode(png=image, twin=hr.Mask())
        with pytest.raises(hr.Error, match=f'{name} of column "png".*"twin"'):
            ds.decode(twin=hr.Image(16)).decode(png=image)
    with pytest.raises(hr.Error, match="mixup blends the samples of a batch"):
        list(hr.Loader(ds.decode(png=hr.Image(16, mixup=mixup)).flat_map(lambda sample: [sample]), 2))

    warped = hr.Image(16, "random_resized", rand_augment=True)
    [batch] = hr.Loader(ds.decode(png=warped, twin=warped), 8)
    assert torch.equal(batch["png"], batch["twin"])
    masks = [
        next(iter(hr.Loader(ds.decode(png=hr.Image(16, "random_resized", **options), twin=hr.Mask()), 8)))["twin"]
        for options in ({}, {"color_jitter": 0.4, "random_erasing": 1})
    ]
    assert torch.equal(*masks)


def test_bad_options_are_named(varied):
    for message, options in {
        "magnitude from 0 to 30": {"rand_augment": (2, 31)},
        r"True or \(num_ops, magnitude\)": {"rand_augment": 2},
        "choose one": {"rand_augment": True, "trivial_augment": True},
        "hue of color_jitter": {"color_jitter": (0, 0, 0, 0.6)},
        "brightness of color_jitter": {"color_jitter": -0.1},
        "not finite": {"color_jitter": float("nan")},
        "a probability": {"random_erasing": 2},
        "mixup is headrace.MixUp": {"mixup": 0.2},
        "pass num_classes": {"mixup": hr.MixUp("cls")},
        "one must be positive": {"mixup": hr.MixUp("cls", 24, alpha=0)},
        "not a class's number": {"mixup": hr.MixUp("png", 24)},
        "not with views": {"mixup": hr.MixUp("cls", 24), "views": 2},
    }.items():
        with pytest.raises(hr.Error, match=message):
            varied.decode(png=hr.Image(16, **options))

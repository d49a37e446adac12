"""Copies are found by content and by name, and images that merely look alike are left apart."""

import gzip
import io
import itertools

import cv2
import numpy as np
import pytest
from PIL import Image

from bareflow.datasets import ImageFormat, conform, read_image
from bareflow.datasets.copies import copy_groups, finding, merged, name_groups, resembles, sketches
from bareflow.datasets.hashing import digests


def sketched(images):
    return sketches(np.asarray(images), np.arange(len(images)))


def groups(images):
    images = np.asarray(images)
    contents = digests(image.tobytes() for image in images)
    return copy_groups(images, np.arange(len(images)), sketched(images), contents).tolist()


def pictures(count, side=64, seed=0):
    knots = np.random.default_rng(seed).integers(30, 226, (count, 5, 5, 3), np.uint8)
    return np.stack([cv2.resize(each, (side, side)) for each in knots])


def resaved(image, scale=0.75, kind="JPEG", quality=75, gain=1.0):
    picture = Image.fromarray((image * gain).clip(0, 255).astype(np.uint8).squeeze())
    file = io.BytesIO()
    picture.resize([int(side * scale) for side in picture.size]).save(file, kind, quality=quality)
    return conform(np.asarray(Image.open(file)), ImageFormat(*image.shape))


@pytest.mark.parametrize(
    "change",
    [(0.5, "PNG"), (0.75, "JPEG", 90), (1, "JPEG", 50), (2, "WEBP"), (1, "JPEG", 90, 1.1)],
    ids=str,
)
def test_a_resaved_picture_joins_its_original(change):
    originals = pictures(30)
    copies = [resaved(image, *change) for image in originals[:10]]
    assert groups([*originals, *copies]) == [*range(30), *range(10)]
    found = resembles(sketched([*copies, *originals[20:]]), sketched(originals[:20]))
    assert found.tolist() == [True] * 10 + [False] * 10


def noise(rng):
    return rng.integers(0, 256, (20, 40, 640, 3), np.uint8)


def shifted_rings(rng):
    blank = np.zeros((64, 64, 1), np.uint8)
    return [cv2.circle(blank.copy(), (20 + i, 32), 16, (255,), 3) for i in range(20)]


def signs_on_noise(rng):
    grounds = rng.integers(60, 140, (200, 32, 32, 3), np.uint8)
    discs = [cv2.circle(ground, (16, 16), 13, (20, 60, 200), -1) for ground in grounds]
    return [cv2.arrowedLine(disc, (7, 16), (25, 16), (255, 255, 255), 2) for disc in discs]


def small_defects(rng):
    parts = pictures(1, 224).repeat(12, axis=0)
    for number, part in enumerate(parts[1:], 1):
        part[16 * number :][:6, 100:106] = 255 * (part[16 * number, 100].mean() < 128)
    return parts


def one_layout(rng):
    return (pictures(1) * 0.8 + pictures(200, seed=1) * 0.2).astype(np.uint8)[..., :1]


def flat_shades(rng):
    return [np.full((8, 8, 3), level, np.uint8) for level in range(0, 256, 5)]


def equally_bright_colours(rng):
    blank = np.zeros((32, 32, 3), np.uint8)
    colours = (200, 0, 0), (0, 102, 0), (0, 55, 250)
    return [cv2.circle(blank.copy(), (16, 16), 8, colour, -1) for colour in colours]


@pytest.mark.parametrize(
    "draw",
    [
        noise,
        shifted_rings,
        signs_on_noise,
        small_defects,
        one_layout,
        flat_shades,
        equally_bright_colours,
    ],
)
def test_images_that_look_alike_stay_apart(draw):
    images = draw(np.random.default_rng(0))
    assert groups(images) == list(range(len(images)))
    assert not resembles(sketched(images[::2]), sketched(images[1::2])).any()


def test_the_pixels_tell_apart_what_sketches_cannot():
    lined = pictures(1).repeat(2, axis=0) // 2
    lined[0, ::2] += 100
    lined[1, :, ::2] += 100
    assert resembles(sketched(lined[:1]), sketched(lined[1:])).all()
    assert groups(lined) == [0, 1]


def test_sketches_compare_across_sizes_and_channels():
    originals = pictures(20, 100)
    others = [conform(image, ImageFormat(40, 56, 1)) for image in originals]
    found = resembles(sketched(others), sketched(originals[:10]))
    assert found.tolist() == [True] * 10 + [False] * 10


def test_a_sketch_is_what_stored_runs_hold():
    image = np.zeros((1, 24, 40, 3), np.uint8)
    image[:, :, :21, 0] = 200
    (sketch,) = sketched(image).tolist()
    assert sketch[:256] == ([60] * 8 + [24] + [0] * 7) * 16
    assert sketch[256:] == [94, 94, 125, 128, 228, 228, 138, 128] * 4 + [24, 1]


def test_rows_pick_the_examples_and_their_order_changes_no_group():
    originals = pictures(100, 32)
    # Some of these are too poor to be found, so the order has a chance to matter.
    images = np.stack([*originals, *(resaved(image, 0.5, quality=60) for image in originals)])
    expected = np.array(groups(images))
    assert 100 < len(set(expected)) < 200
    rows = np.random.default_rng(0).permutation(200)
    contents = digests(images[row].tobytes() for row in rows)
    found = copy_groups(images, rows, sketches(images, rows), contents)
    assert np.array_equal(found, np.argmax(expected[rows] == expected[rows, None], axis=1))


def test_thousands_of_copies_are_one_group_at_a_few_comparisons_each(monkeypatch):
    compared, same_pixels = [], finding.same_pixels
    monkeypatch.setattr(
        finding, "same_pixels", lambda a, b: compared.append(len(a)) or same_pixels(a, b)
    )
    grain = np.random.default_rng(0).integers(0, 3, (2000, 16, 16, 3), np.uint8)
    images = np.concatenate([pictures(1, 16) + grain, np.zeros_like(grain)])
    rows = np.arange(4000)
    found = copy_groups(images, rows, sketched(images), rows.astype(np.uint64))
    assert found.tolist() == [0] * 2000 + [2000] * 2000
    assert sum(compared) < 3 * 4000


def test_none_or_one():
    one = pictures(1)
    assert groups(one) == [0] and groups(one[:0]) == []
    assert resembles(sketched(one), sketched(one[:0])).tolist() == [False]
    assert name_groups([]).tolist() == []


def test_no_two_test_digits_of_mnist_are_copies(real_data):
    content = gzip.decompress((real_data / "mnist/t10k-images-idx3-ubyte.gz").read_bytes())
    images = np.frombuffer(content, np.uint8, offset=16).reshape(-1, 28, 28, 1)
    assert groups(images) == list(range(10_000))
    assert not resembles(sketched(images[:5000]), sketched(images[5000:])).any()


def test_copies_of_real_photos_are_found(real_data):
    files = sorted((real_data / "dogs-vs-cats/train").iterdir())[::100]
    photos = [read_image(file, ImageFormat(96, 96, 3)) for file in files]
    assert groups([*photos, *map(resaved, photos)]) == [*range(40)] * 2


HEX, UUID = "0123456789abcdef" * 2, "01234567-89ab-cdef-0123-456789abcdef"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            [f"train/a_jpg.rf.{HEX}.jpg", f"test/b_jpg.rf.{HEX}.jpg", f"valid/a_jpg.rf.{HEX}.jpg"],
            [0, 1, 0],
        ),
        ([f"output/cat_original_a.jpg_{UUID}.jpg", "b.jpg", "a.jpg"], [0, 1, 0]),
        (
            [f"cat_original_{name}.jpg_{UUID[:-1]}{i}.jpg" for i, name in enumerate("aba")],
            [0, 1, 0],
        ),
        (["a.jpg", "a_aug3.jpg", "a_flip_rot90.png", "a - Copy (2).jpg", "aug_a.jpg"], [0] * 5),
        (["train/0.jpg", "test/0.jpg", "test/0_flip.jpg"], [0, 1, 1]),
        (["cat.jpg", "cat (1).jpg", "cat (2).jpg", "cat_1.jpg"], [0, 1, 2, 3]),
        (["cat_aug_0.jpg", "cat_aug_1.jpg"], [0, 1]),
        (["cat.jpg", *(f"cat_aug_{i}.jpg" for i in range(1000))], list(range(1001))),
    ],
)
def test_names_that_mark_copies(files, expected):
    assert name_groups(files).tolist() == expected


def test_merged_groupings_follow_chains():
    order = np.random.default_rng(0).permutation(1000)
    groupings = np.tile(np.arange(1001), (2, 1))
    for step, pair in enumerate(itertools.pairwise(order)):
        groupings[step % 2, max(pair)] = min(pair)
    assert merged(*groupings).tolist() == [0] * 1000 + [1000]

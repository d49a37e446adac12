"""The forms in which a model takes images."""

import io

import networks
import numpy as np
import pytest
from PIL import ExifTags, Image

from bareflow import BareflowError, datasets, engine
from bareflow import layers as L
from bareflow.jobs.predicting import Model


def untrained(*shape):
    classifier = engine.Classifier(L.build(networks.plain(3), shape), ("a", "b", "c"))
    return Model(classifier, datasets.ImageFormat(*shape), "untrained")


@pytest.fixture(scope="module")
def model():
    return untrained(12, 12, 3)


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def scores(model, images, **options):
    return np.array([prediction.probabilities for prediction in model.predict(images, **options)])


def write_photo(file, side=30, orientation=6):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(noise(9, 9, 3)).resize((side, side + 10)).save(file, exif=exif)
    return file


def test_an_array_gives_what_its_file_gives_and_a_flip_may_be_averaged(model, tmp_path):
    file = write_photo(tmp_path / "photo.png")
    image = datasets.read_image(file, model.image_format)
    np.testing.assert_array_equal(scores(model, file), scores(model, image))
    both = scores(model, [image, image[:, ::-1]], flip=True)
    np.testing.assert_allclose(both[0], both[1], atol=1e-6)
    assert np.abs(both[0] - scores(model, file)).max() > 1e-4


@pytest.mark.parametrize(
    ("name", "side"), [("a.png", 30), ("a.tiff", 30), ("a.jpg", 30), ("large.jpg", 700)]
)
def test_bytes_and_pillow_images_give_what_their_file_gives(model, tmp_path, name, side):
    file = write_photo(tmp_path / name, side)
    expected = scores(model, file)
    unturned = scores(model, write_photo(tmp_path / f"unturned-{name}", side, orientation=1))
    assert np.abs(expected - unturned).max() > 1e-3
    with Image.open(file) as picture:
        size = picture.size
        for image in (file.read_bytes(), bytearray(file.read_bytes()), picture, str(file)):
            np.testing.assert_array_equal(scores(model, image), expected)
            np.testing.assert_array_equal(scores(model, [image]), expected)
        assert picture.size == size
        # A large JPEG file is decoded at a smaller size, which loaded pixels can only come near.
        np.testing.assert_allclose(
            scores(model, picture.copy()), expected, atol=5e-3 if side > 640 else 0
        )
    assert len(model.predict(np.array([str(file)] * 2))) == 2


@pytest.mark.parametrize("shape", [(20, 30), (20, 3), (20, 30, 1), (20, 30, 3), (20, 30, 4)])
def test_these_arrays_are_one_image(model, shape):
    np.testing.assert_array_equal(scores(model, noise(*shape)), scores(model, [noise(*shape)]))


def test_a_measured_fourth_band_is_not_taken_for_transparency(model):
    image = noise(20, 30, 4)
    with pytest.warns(UserWarning, match="last band"):
        np.testing.assert_array_equal(scores(model, image), scores(model, image[..., :3]))
    image[..., 3] = 0
    np.testing.assert_array_equal(scores(model, image), scores(model, np.full_like(image, 255)))


@pytest.mark.parametrize("shape", [(3, 20, 30), (5, 20, 30, 3), (1, 20, 30, 1), (0, 20, 30, 3)])
def test_these_arrays_are_a_batch(model, shape):
    assert len(model.predict(noise(*shape))) == shape[0]


def test_a_model_of_very_narrow_images_knows_a_batch_by_its_own_size():
    narrow = untrained(4, 4, 1)
    assert [len(narrow.predict(noise(*shape))) for shape in [(7, 4, 4), (4, 4, 1)]] == [7, 1]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (None, "not NoneType"),
        (3, "not int"),
        ([[1, 2], [3, 4]], "not list"),
        (io.BytesIO(b"a\nb"), "not BytesIO"),
        (b"words", "given image: it is not an image"),
        (np.zeros((9, 9)), r"uint8 .* not float64 \[9, 9\]"),
        (noise(9), r"not uint8 \[9\]"),
        (np.array(3), "must be uint8"),
    ],
)
def test_what_is_no_image_is_named(model, given, message):
    with pytest.raises(BareflowError, match=message):
        model.predict(given)

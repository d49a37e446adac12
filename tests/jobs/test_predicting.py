import numpy as np
import pytest
from support import NOISY, write_photos

import bareflow
from bareflow import datasets, jobs


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loading")
    photos = write_photos(folder / "photos", 60, 20, names=("猫", "dog", "cow"))
    jobs.train(jobs.plan(model=NOISY, data=str(photos), epochs=3, batch_size=8), folder / "small")
    return folder


def test_predict_takes_files_and_arrays_and_may_average_a_flip(folder):
    small, file = (
        bareflow.load(folder / "small", precision="float32"),
        next(folder.glob("photos/dog/*")),
    )
    image = datasets.read_image(file, small.image_format)
    (from_file,), (from_array,) = small.predict(file), small.predict(image)
    np.testing.assert_array_equal(from_file.probabilities, from_array.probabilities)
    both = small.predict([image, image[:, ::-1]], flip=True)
    np.testing.assert_allclose(both[0].probabilities, both[1].probabilities, atol=1e-6)
    assert np.abs(both[0].probabilities - from_file.probabilities).max() > 1e-4

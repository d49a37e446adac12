import numpy as np
import pytest

from bareflow.datasets import Augmentation, SplitRule, from_arrays
from bareflow.datasets.hashing import scramble

NOISE = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
ALL = np.arange(400)


def copies(image, **settings):
    pair = np.stack([image] * len(ALL)), ALL % 2
    return from_arrays(pair, rule=SplitRule(validation=0), augmentation=Augmentation(**settings))


def test_the_hash_is_splitmix64():
    assert scramble(np.array([0, 1234567])).tolist() == [0xE220A8397B1DCDAF, 6457827717110365317]


@pytest.mark.parametrize("image", [NOISE, NOISE[..., 0]])
def test_a_warp_depends_on_seed_epoch_and_index_alone(image):
    data = copies(image, rotation=45, shear=5, zoom=0.2, shift=0.1, flip="random")
    whole = data.training_inputs(ALL, seed=1, epoch=2)
    np.testing.assert_array_equal(data.training_inputs([9, 3], seed=1, epoch=2), whole[[9, 3]])
    others = [data.training_inputs(ALL, seed=s, epoch=e) for s, e in [(2, 1), (1, 3), (0, 2)]]
    assert len({image.tobytes() for image in np.concatenate([whole, *others])}) == 4 * len(ALL)
    assert np.all(data.train.inputs[:] == np.atleast_3d(image))


def test_shifts_and_flips_move_whole_pixels_and_repeat_the_edge():
    padded = np.pad(NOISE, [(1, 1), (2, 2), (0, 0)], "edge")
    crops = [padded[y : y + 12, x : x + 16] for y in range(3) for x in range(5)]
    expected = {crop[:, ::step].tobytes() for crop in crops for step in (1, -1)}
    images = copies(NOISE, shift=0.11, flip="random").training_inputs(ALL, seed=0, epoch=0)
    assert {image.tobytes() for image in images} == expected


def test_zoom_scales_each_axis_apart_and_blends_pixels():
    square = np.pad(np.full((20, 20), 255, np.uint8), 10)
    warped = copies(square, zoom=0.2).training_inputs(ALL, seed=0, epoch=0)[..., 0]
    widths, heights = warped[:, 20].sum(1), warped[:, :, 20].sum(1)
    assert abs(np.corrcoef(widths, heights)[0, 1]) < 0.2
    assert len(np.unique(warped)) > 20


def test_alternating_flips_show_each_side_in_turn():
    data = copies(NOISE, flip="alternating")
    first, second = (data.training_inputs(ALL, seed=3, epoch=epoch) for epoch in (4, 5))
    np.testing.assert_array_equal(first[:, :, ::-1], second)
    assert 160 < sum(np.array_equal(image, NOISE) for image in first) < 240


@pytest.mark.parametrize("image", [NOISE, NOISE[..., 0]])
def test_small_epochs_average_areas_and_grow_to_the_whole_image(image):
    data, image = copies(image, small_epochs=5), np.atleast_3d(image)
    for epoch, quarters in enumerate([2, 2, 3, 3, 3, 4]):
        fine = image.repeat(quarters, 0).repeat(quarters, 1)
        means = fine.reshape(3 * quarters, 4, 4 * quarters, 4, -1).mean((1, 3))
        (shown,) = data.training_inputs([7], seed=0, epoch=epoch)
        assert (shown.shape, shown.dtype) == (means.shape, np.uint8)
        np.testing.assert_allclose(shown, means, atol=0.51)


@pytest.mark.parametrize(
    ("settings", "measure", "low", "high"),
    [
        ({"rotation": 30}, lambda x, y: np.degrees(np.arctan2(x, y)), -30, 30),
        ({"rotation": 30}, np.hypot, 16, 16),
        ({"shear": 20}, lambda x, y: np.degrees(np.arctan2(x, y)), -20, 20),
        ({"zoom": 0.2}, lambda x, y: y, 16 / 1.2, 16 / 0.8),
    ],
)
def test_a_dot_moves_over_the_stated_range(settings, measure, low, high):
    image = np.zeros((61, 51), np.uint8)
    image[44:49, 23:28] = 255
    warped = copies(image, **settings).training_inputs(ALL, seed=0, epoch=0)[..., 0]
    weights = warped / warped.sum((1, 2), keepdims=True)
    values = measure(weights.sum(1) @ np.arange(-25, 26), weights.sum(2) @ np.arange(-30, 31))
    np.testing.assert_allclose([values.min(), values.max()], [low, high], rtol=0.04)

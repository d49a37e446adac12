"""Each fast algorithm against the plain op: values and gradients, on odd shapes."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from bareflow import layers as L
from bareflow.engine.hardware import has_bfloat16
from bareflow.layers.speedups import cheapest_conv, costs, patches, winograd
from bareflow.layers.speedups.hashed_dropout import dropout


def errors(shape, kernel_size, width, stride, padding, dtype=tf.float32, relu=True):
    """Relative errors of the output and of the input's, kernel's and bias's gradients."""
    rng = np.random.default_rng(0)
    layer = L.build(L.Conv2D(width, kernel_size, stride, padding), shape[1:])
    layer.offset.assign(rng.normal(size=width))
    x = tf.Variable(rng.normal(size=shape), dtype=tf.float32)
    probe = rng.normal(size=(shape[0], *layer.output_shape)).astype("float32")
    sources = [x, layer.kernel, layer.offset]
    with tf.GradientTape(persistent=True) as tape:
        plain = tf.nn.relu(layer(x)) if relu else layer(x)
        inputs, kernel, bias = (tf.cast(source, dtype) for source in sources)
        fast = tf.cast(
            cheapest_conv.conv2d(inputs, kernel, stride, padding, bias, relu), tf.float32
        )
    resting = tf.cast(
        cheapest_conv.conv2d(inputs, kernel, stride, padding, bias, relu, False), tf.float32
    )
    ours = [fast, *tape.gradient(fast, sources, tf.constant(probe)), resting]
    theirs = [plain, *tape.gradient(plain, sources, tf.constant(probe)), plain]
    assert [a.shape for a in ours] == [b.shape for b in theirs]
    return [
        np.linalg.norm(a - b) / (np.linalg.norm(b) + 1e-9)
        for a, b in zip(ours, theirs, strict=True)
    ]


sides = st.integers(1, 11)


@pytest.mark.parametrize("algorithm", [costs.DIRECT, costs.PATCHES, 2, 3, 4])
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    shape=st.tuples(st.integers(1, 3), sides, sides, st.integers(1, 5)),
    size=st.tuples(st.integers(1, 4), st.integers(1, 5)),
    padding=st.sampled_from(["SAME", "VALID", 1, (0, 3)]),
)
def test_each_algorithm_in_float32(algorithm, shape, size, padding):
    size = (3, 3) if isinstance(algorithm, int) else size
    if padding != "SAME":
        shape = (shape[0], shape[1] + size[0] - 1, shape[2] + size[1] - 1, shape[3])

    def forced(work, **_):
        return algorithm if work.kernel[:2] == size else costs.DIRECT

    def for_maps(work, **_):
        is_unfit = algorithm == costs.PATCHES and work.kernel[:2] != (1, 1)
        return costs.DIRECT if is_unfit else forced(work)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(costs, "for_output", for_maps)
        patch.setattr(costs, "for_input_gradient", for_maps)
        patch.setattr(costs, "for_filter_gradient", forced)
        assert max(errors(shape, size, 3, (1, 1), padding)) < 5e-5


@pytest.mark.parametrize("tile", [2, 3, 4])
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(
    shape=st.tuples(st.integers(1, 4), st.integers(3, 11), st.integers(3, 11), st.integers(1, 5)),
    padding=st.sampled_from(["SAME", "VALID", 1, (0, 3)]),
    piece=st.sampled_from([1, 2**20]),
)
def test_gradients_that_share_a_transform(tile, shape, padding, piece):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cheapest_conv, "LARGEST_PIECE", piece)
        patch.setattr(costs, "for_input_gradient", lambda work: costs.SHARED)
        patch.setattr(costs, "for_filter_gradient", lambda work: tile)
        assert max(errors(shape, 3, 3, (1, 1), padding)) < 5e-5


def test_only_small_maps_share_a_transform():
    small, large = (costs.Work(64, n, n, (3, 3, 64, 4096), tf.bfloat16) for n in (8, 20))
    assert costs.for_input_gradient(small) == costs.SHARED != costs.for_input_gradient(large)


@pytest.mark.parametrize(("images", "calls"), [(0.5, 5), (2, 3), (5, 1)])
def test_winograd_takes_large_maps_in_pieces(monkeypatch, images, calls):
    shape, sizes, whole = (5, 7, 9, 4), [], winograd.filter_gradient
    monkeypatch.setattr(cheapest_conv, "LARGEST_PIECE", int(images * 7 * 9 * 4 * 4))
    for choice in ("for_output", "for_input_gradient", "for_filter_gradient"):
        monkeypatch.setattr(costs, choice, lambda work, **_: 4)
    monkeypatch.setattr(
        winograd, "filter_gradient", lambda x, *rest: sizes.append(len(x)) or whole(x, *rest)
    )
    assert max(errors(shape, 3, 3, (1, 1), "SAME")) < 5e-5
    assert (len(sizes), sum(sizes)) == (calls, 5)


@pytest.mark.parametrize(
    ("shape", "size", "stride", "padding"),
    [
        ((2, 14, 14, 3), (5, 5), (5, 5), "SAME"),
        ((3, 11, 7, 2), (2, 3), (2, 3), "VALID"),
        ((1, 9, 8, 2), (1, 2), (1, 2), 1),
        ((2, 9, 10, 3), (3, 3), (2, 2), 1),
        ((2, 9, 10, 3), (3, 3), (2, 1), "SAME"),
        ((1, 9, 10, 3), (3, 4), (2, 1), "SAME"),
        ((1, 9, 10, 3), (7, 7), (2, 2), 3),
        ((5, 1, 1, 3), (3, 4), (1, 1), "SAME"),
        ((5, 1, 1, 3), (3, 3), (2, 2), "SAME"),
        ((2, 7, 6, 3), (1, 1), (2, 3), "SAME"),
        ((2, 7, 6, 3), (1, 1), (2, 2), 1),
        ((2, 3, 5, 70), (1, 1), (1, 1), "SAME"),
    ],
)
def test_strided_and_tiny_shapes(shape, size, stride, padding):
    assert max(errors(shape, size, 4, stride, padding)) < 5e-5


def test_in_bfloat16_only_gradients_get_the_large_winograd_tile():
    work = costs.Work(4, 27, 28, (3, 3, 512, 512), tf.bfloat16)
    assert (costs.for_output(work, True), costs.for_input_gradient(work)) == (2, 4)
    assert costs.for_filter_gradient(work) == 4


@pytest.mark.skipif(not has_bfloat16(), reason="emulated bfloat16 rounds its partial sums too")
def test_bfloat16_rounding_stays_within_the_documented_bounds():
    # The shape of the test above.
    output, dx, dkernel, dbias, _ = errors(
        (4, 27, 28, 512), 3, 512, (1, 1), "SAME", tf.bfloat16, False
    )
    assert max(output, dbias) < 0.007
    assert max(dx, dkernel) < 0.025


@pytest.mark.parametrize(
    ("instructions", "expected"), [(("avx2",), costs.PATCHES), (("avx512f",), costs.DIRECT)]
)
def test_long_rows_go_through_patches_only_on_short_vectors(monkeypatch, instructions, expected):
    monkeypatch.setattr(costs, "vector_instructions", lambda: instructions)
    assert costs.for_filter_gradient(costs.Work(8, 99, 99, (5, 5, 32, 64), tf.float32)) == expected


@pytest.mark.parametrize(("size", "expected"), [((2, 3), [4, 1]), ((4, 4), [2, 2, 1])])
def test_patches_take_fewer_images_at_once_for_a_larger_kernel(monkeypatch, size, expected):
    sizes, whole = [], patches.filter_gradient
    monkeypatch.setattr(cheapest_conv, "LARGEST_PIECE", 4 * 7 * 9 * 4 * 4)
    monkeypatch.setattr(costs, "for_filter_gradient", lambda work: costs.PATCHES)
    monkeypatch.setattr(
        patches, "filter_gradient", lambda x, dy, **how: sizes.append(len(x)) or whole(x, dy, **how)
    )
    assert max(errors((5, 7, 9, 4), size, 3, (2, 1), "SAME")) < 5e-5
    assert sizes == expected


def test_a_huge_image_is_never_cut_into_patches(monkeypatch):
    monkeypatch.setattr(costs, "vector_instructions", lambda: ("avx2",))
    work = costs.Work(1, 1500, 1500, (5, 5, 32, 64), tf.float32)
    assert costs.for_filter_gradient(work) == costs.DIRECT


def test_a_kernel_larger_than_its_map_gets_its_gradient_from_patches():
    work = costs.Work(4, 4, 20, (7, 1, 128, 128), tf.float32)
    assert costs.for_filter_gradient(work) == costs.PATCHES
    assert max(errors((4, 4, 20, 8), (7, 1), 8, (1, 1), "SAME")) < 5e-5


def test_hashed_dropout_is_unbiased_independent_and_masks_its_gradient():
    x = tf.Variable(tf.ones((64, 32, 32, 8)))
    with tf.GradientTape() as tape:
        y = dropout(x, 0.3, tf.constant([1, 5], tf.int64))
    np.testing.assert_allclose(np.unique(y), [0, 1 / 0.7], rtol=1e-6)
    np.testing.assert_array_equal(tape.gradient(y, x), y)
    dropped = y.numpy() == 0
    assert dropped.mean() == pytest.approx(0.3, abs=0.003)
    np.testing.assert_allclose(dropped.mean((0, 1, 2)), 0.3, atol=0.01)
    others = [np.roll(dropped, 1, axis) for axis in range(4)]
    others.append(dropout(x, 0.3, tf.constant([1, 6], tf.int64)).numpy() == 0)
    for other in others:
        assert (dropped & other).mean() == pytest.approx(0.09, abs=0.003)

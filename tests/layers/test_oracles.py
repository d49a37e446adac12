"""Values against NumPy, and gradients against finite differences of that NumPy, in float64."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.lib.stride_tricks import sliding_window_view

from bareflow import layers as L

MAP, VECTOR = (7, 6, 3), (5,)


def windows(x, size, stride, rows=(0, 0), columns=(0, 0), fill=0.0):
    padded = np.pad(x, [(0, 0), rows, columns, (0, 0)], constant_values=fill)
    return sliding_window_view(padded, size, (1, 2))[:, ::stride, ::stride]


def conv(x, kernel, stride=1, rows=(1, 1), columns=(1, 1)):
    return np.einsum(
        "nijkrc,rcko->nijo", windows(x, kernel.shape[:2], stride, rows, columns), kernel
    )


def norm(x, w):
    axes = tuple(range(x.ndim - 1))
    return (x - x.mean(axes)) / np.sqrt(x.var(axes) + 1e-3) * w["gamma"] + w["beta"]


def adaptive(x, w):
    rows, columns = [(0, 3), (2, 5), (4, 7)], [(0, 2), (2, 4), (4, 6)]
    cells = [[x[:, a:b, c:d].mean((1, 2)) for c, d in columns] for a, b in rows]
    return np.transpose(cells, (2, 0, 1, 3))


CASES = {
    "conv_same_strided": (
        L.Conv2D(4, (3, 3), 2),
        MAP,
        lambda x, w: conv(x, w["kernel"], 2, (1, 1), (0, 1)) + w["bias"],
    ),
    "conv_valid_row": (
        L.Conv2D(2, (1, 4), padding="VALID", bias=False),
        MAP,
        lambda x, w: conv(x, w["kernel"], 1, (0, 0), (0, 0)),
    ),
    "conv_explicit": (
        L.Conv2D(2, 3, 2, (2, 1), bias=False),
        MAP,
        lambda x, w: conv(x, w["kernel"], 2, (2, 2), (1, 1)),
    ),
    "whitening": (L.PatchWhitening(), MAP, lambda x, w: conv(x, w["kernel"], 1, (0, 0), (0, 0))),
    "dense": (L.Dense(3), VECTOR, lambda x, w: x @ w["kernel"] + w["bias"]),
    "bias": (L.Bias(), MAP, lambda x, w: x + w["bias"]),
    "scale": (L.Scale(0.3), VECTOR, lambda x, w: 0.3 * x),
    "flatten": (L.Flatten(), MAP, lambda x, w: x.reshape(len(x), -1)),
    "norm_maps": (L.BatchNorm(), MAP, norm),
    "norm_vectors": (L.BatchNorm(), VECTOR, norm),
    "norm_frozen": (
        L.freeze(L.BatchNorm()),
        MAP,
        lambda x, w: (x - w["mean"]) / np.sqrt(w["variance"] + 1e-3) * w["gamma"] + w["beta"],
    ),
    "max_pool": (L.MaxPool(), MAP, lambda x, w: windows(x, (2, 2), 2).max((4, 5))),
    "max_pool_padded": (
        L.MaxPool(3, 2, 1),
        MAP,
        lambda x, w: windows(x, (3, 3), 2, (1, 1), (1, 1), -np.inf).max((4, 5)),
    ),
    "avg_pool_counts_explicit_zeros": (
        L.AvgPool(3, 1, 1),
        MAP,
        lambda x, w: windows(x, (3, 3), 1, (1, 1), (1, 1)).mean((4, 5)),
    ),
    "avg_pool_ignores_same_padding": (
        L.AvgPool(3, 1, "SAME"),
        MAP,
        lambda x, w: np.nanmean(windows(x, (3, 3), 1, (1, 1), (1, 1), np.nan), (4, 5)),
    ),
    "adaptive_pool": (L.AdaptiveAvgPool(3), MAP, adaptive),
    "global_avg": (L.GlobalAvgPool(), MAP, lambda x, w: x.mean((1, 2))),
    "global_max": (L.GlobalMaxPool(), MAP, lambda x, w: x.max((1, 2))),
    "relu": (L.ReLU(), VECTOR, lambda x, w: np.maximum(x, 0)),
    "leaky": (L.LeakyReLU(0.1), VECTOR, lambda x, w: np.where(x > 0, x, 0.1 * x)),
    "gelu": (
        L.GELU(),
        VECTOR,
        lambda x, w: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    ),
    "quick_gelu": (L.QuickGELU(), VECTOR, lambda x, w: x / (1 + np.exp(-1.702 * x))),
    "silu": (L.SiLU(), VECTOR, lambda x, w: x / (1 + np.exp(-x))),
    "sigmoid": (L.Sigmoid(), VECTOR, lambda x, w: 1 / (1 + np.exp(-x))),
    "tanh": (L.Tanh(), VECTOR, lambda x, w: np.tanh(x)),
    "sequential": (
        L.Sequential(L.Bias(), L.Tanh()),
        MAP,
        lambda x, w: np.tanh(x + w["bias_1/bias"]),
    ),
    "branches": (
        L.Branches(L.Tanh(), L.Scale(2)),
        MAP,
        lambda x, w: np.concatenate([np.tanh(x), 2 * x], -1),
    ),
    "residual": (L.Residual(L.Tanh()), MAP, lambda x, w: np.tanh(x) + x),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    layer, shape, oracle = CASES[name]
    rng = np.random.default_rng(1)
    weights = {path: rng.uniform(0.2, 1, size) for path, size in L.sketch(layer, shape).items()}
    x = rng.normal(size=(3, *shape))
    sources = {
        "x": tf.Variable(x, dtype="float32"),
        **L.trainable_variables(L.build(layer, shape, 0, weights)),
    }
    probe = rng.normal(size=(3, *layer.output_shape))
    with tf.GradientTape() as tape:
        y = layer(sources["x"], L.Mode(training=True))
        loss = tf.reduce_sum(y * probe)
    np.testing.assert_allclose(y, oracle(x, weights), atol=2e-5)

    for path, gradient in tape.gradient(loss, sources).items():
        direction = rng.normal(size=gradient.shape)
        losses = []
        for nudge in (1e-6, -1e-6):
            moved = {"x": x, **weights}
            moved[path] = moved[path] + nudge * direction
            losses.append((oracle(moved["x"], moved) * probe).sum())
        slope = (losses[0] - losses[1]) / 2e-6
        assert (gradient.numpy() * direction).sum() == pytest.approx(slope, rel=1e-3, abs=1e-3)


def test_batch_norm_stores_a_running_mean_and_unbiased_variance():
    x = np.random.default_rng(0).normal(3, 2, (6, 4)).astype("float32")
    layer = L.build(L.BatchNorm(momentum=0.9), (4,))
    layer(tf.constant(x), L.Mode(training=True))
    np.testing.assert_allclose(layer.mean, 0.1 * x.mean(0), rtol=1e-5)
    np.testing.assert_allclose(layer.variance, 0.9 + 0.1 * x.var(0, ddof=1), rtol=1e-5)


@pytest.mark.parametrize(("layer", "batch"), [(L.BatchNorm(), 1), (L.freeze(L.BatchNorm()), 6)])
def test_a_lone_example_or_a_frozen_layer_leaves_the_statistics_alone(layer, batch):
    y = L.build(layer, (4,))(tf.random.normal((batch, 4), 5), L.Mode(training=True))
    assert np.isfinite(y).all()
    assert (layer.mean.numpy() == 0).all() and (layer.variance.numpy() == 1).all()


def test_dropout_is_a_function_of_key_and_path():
    first, second = L.children(
        L.build(L.Sequential(L.Dropout(0.25), L.Dropout(0.25)), (4000,))
    ).values()
    x = tf.Variable(tf.ones((5, 4000)))

    def drop(layer, step):
        return layer(x, L.Mode(True, tf.constant([7, step], tf.int64)))

    with tf.GradientTape() as tape:
        y = drop(first, 1)
    np.testing.assert_allclose(np.unique(y), [0, 4 / 3])
    np.testing.assert_allclose(tape.gradient(y, x), y)
    assert np.mean(y == 0) == pytest.approx(0.25, abs=0.01)
    np.testing.assert_array_equal(y, drop(first, 1))
    for other in (drop(first, 2), drop(second, 1)):
        assert np.mean((y == 0) & (other == 0)) == pytest.approx(0.25**2, abs=0.01)
    np.testing.assert_array_equal(first(x), x)


def test_whitening_decorrelates_patches():
    images = np.random.default_rng(0).normal(size=(300, 6, 6, 2)).cumsum(1).astype("float32")
    net = L.build(L.Sequential(L.Scale(2), L.PatchWhitening(epsilon=0), L.Conv2D(2)), (6, 6, 2))
    L.fit_whitening(net, tf.constant(images))
    y = net.parts["patchwhitening_1"](2 * tf.constant(images)).numpy().reshape(-1, 16)
    np.testing.assert_allclose(y[:, :8].T @ y[:, :8] / len(y), np.eye(8), atol=1e-3)
    np.testing.assert_allclose(y[:, 8:], -y[:, :8], atol=1e-5)
    assert not L.blank_whitening(net)

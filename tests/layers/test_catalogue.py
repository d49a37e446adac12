"""Every layer, through every way of running it."""

import numpy as np
import pytest
import tensorflow as tf

from bareflow import layers as L
from bareflow.engine.tools.sizes import summarize_layer
from bareflow.errors import BareflowError

MAP, WIDE_MAP, TOKENS, VECTOR = (7, 6, 3), (6, 4, 4), (5, 6), (5,)
CATALOGUE = {
    "conv": (lambda: L.Conv2D(4, (3, 2), stride=2), MAP),
    "conv_padded": (lambda: L.Conv2D(4, 3, padding=(2, 1), bias=False), MAP),
    "dense": (lambda: L.Dense(4), VECTOR),
    "bias": (lambda: L.Bias(), MAP),
    "scale": (lambda: L.Scale(0.5), VECTOR),
    "flatten": (L.Flatten, MAP),
    "norm_maps": (L.BatchNorm, MAP),
    "norm_vectors": (lambda: L.BatchNorm(scale=False), VECTOR),
    "dropout": (lambda: L.Dropout(0.4), MAP),
    "max_pool": (lambda: L.MaxPool(3, 2, padding=1), MAP),
    "avg_pool": (lambda: L.AvgPool(2, padding="SAME"), MAP),
    "adaptive_pool": (lambda: L.AdaptiveAvgPool(4), MAP),
    "global_avg": (L.GlobalAvgPool, MAP),
    "global_max": (L.GlobalMaxPool, MAP),
    "whitening": (L.PatchWhitening, MAP),
    "sequential": (lambda: L.Sequential(L.Dense(3), L.ReLU(), last=L.Dense(2)), VECTOR),
    "branches": (lambda: L.Branches(L.Conv2D(2), L.Conv2D(3, 1)), MAP),
    "residual": (lambda: L.Residual(L.Conv2D(3)), MAP),
    "depths": (lambda: L.PooledDepths("a,b", a=L.Conv2D(4), b=L.Conv2D(2)), MAP),
    "projected": (lambda: L.Residual(L.Conv2D(4), L.Conv2D(4, 1)), MAP),
    "conv_grouped": (lambda: L.Conv2D(6, 2, groups=2, dilation=(2, 1)), WIDE_MAP),
    "conv_depthwise": (lambda: L.Conv2D(6, 3, 2, 1, groups=3), MAP),
    "conv_depthwise_dilated": (lambda: L.Conv2D(3, groups=3, dilation=2), MAP),
    "conv_transposed": (lambda: L.Conv2DTranspose(2), MAP),
    "dense_tokens": (lambda: L.Dense(4), TOKENS),
    "layer_norm": (L.LayerNorm, TOKENS),
    "group_norm": (lambda: L.GroupNorm(2), WIDE_MAP),
    "attention": (lambda: L.MultiHeadAttention(2), (3, 4)),
    "patches": (lambda: L.PatchEmbedding(3, 2), WIDE_MAP),
    "positions": (lambda: L.PositionEmbedding(5), WIDE_MAP),
    "tokens": (L.Tokens, MAP),
    "first_token": (L.FirstToken, TOKENS),
    "layer_scale": (L.LayerScale, MAP),
    "squeeze_excite": (lambda: L.SqueezeExcite(2, "silu", "hard_sigmoid"), MAP),
    "stochastic_depth": (lambda: L.StochasticDepth(0.4), TOKENS),
    "reshape": (lambda: L.Reshape((-1, 9)), MAP),
    "nearest": (L.UpSample, MAP),
    "bilinear": (lambda: L.UpSample(3, "bilinear"), MAP),
    **{k.__name__: (k, VECTOR) for k in (L.ExactGELU, L.HardSigmoid, L.HardSwish)},
    "quick_gelu": (L.QuickGELU, VECTOR),
    **{k.__name__: (k, VECTOR) for k in (L.ReLU, L.LeakyReLU, L.GELU, L.SiLU, L.Sigmoid, L.Tanh)},
}


@pytest.fixture(params=CATALOGUE)
def built(request):
    make, shape = CATALOGUE[request.param]
    rng = np.random.default_rng(0)
    weights = {p: rng.uniform(0.2, 1, s) for p, s in L.sketch(make(), shape).items()}
    return L.build(make(), shape, weights=weights), tf.constant(
        rng.normal(size=(4, *shape)), "float32"
    )


def test_no_layer_is_missing_from_the_catalogue():
    exported = {c for c in vars(L).values() if isinstance(c, type) and issubclass(c, L.Layer)}
    assert exported - {L.Layer} == {type(make()) for make, _ in CATALOGUE.values()}


@pytest.mark.parametrize("training", [False, True])
def test_tracing_with_an_unknown_batch_size(built, training):
    layer, x = built
    mode = L.Mode(training, tf.constant([1, 2], tf.int64))
    signature = [tf.TensorSpec((None, *x.shape[1:]))]
    traced = tf.function(lambda x: layer(x, mode), input_signature=signature, autograph=False)
    for batch in (x, x[:3]):
        np.testing.assert_allclose(traced(batch), layer(batch, mode), atol=1e-5)
    assert traced(x).shape[1:] == layer.output_shape


def test_xla(built):
    layer, x = built
    # XLA draws other random floats, so dropout is compared at rest.
    mode = L.Mode(not isinstance(layer, L.Dropout | L.StochasticDepth))
    compiled = tf.function(lambda x: layer(x, mode), jit_compile=True, autograph=False)
    np.testing.assert_allclose(compiled(x), layer(x, mode), atol=1e-5)


def test_bfloat16_computes_in_that_type_and_keeps_float32_variables(built):
    layer, x = built
    mode, trained = L.Mode(True, tf.constant([1, 2], tf.int64)), L.trainable_variables(layer)
    with tf.GradientTape() as tape:
        y = layer(tf.cast(x, tf.bfloat16), mode)
    assert y.dtype == (tf.float32 if isinstance(layer, L.PooledDepths) else tf.bfloat16)
    np.testing.assert_allclose(tf.cast(y, tf.float32), layer(x, mode), atol=0.06, rtol=0.03)
    assert all(g.dtype == tf.float32 for g in tape.gradient(y, trained).values())


def test_save_rebuild_and_restore(built, tmp_path):
    layer, x = built
    file = tf.train.Checkpoint(weights=L.variables(layer)).write(tmp_path / "layer")
    twin = L.build(L.rebuild(L.describe(layer)), x.shape[1:], seed=9)
    tf.train.Checkpoint(weights=L.variables(twin)).read(file).assert_consumed()
    np.testing.assert_array_equal(twin(x), layer(x))
    assert L.describe(twin) == L.describe(layer)


def test_pooled_depths_summarise_tokens_as_numpy_does():
    x = np.random.default_rng(0).normal(size=(2, *TOKENS)).astype(np.float32)
    layer = L.build(L.PooledDepths("a,b", a=L.Tanh(), b=L.ReLU(), norm=L.Scale(2)), TOKENS)
    depths = 2 * np.tanh(x), 2 * np.maximum(np.tanh(x), 0)
    expected = [part for t in depths for part in (t[:, 0], t[:, 1:].mean(1), t[:, 1:].std(1))]
    np.testing.assert_allclose(layer(x), np.hstack(expected), atol=2e-4)
    assert layer.widths() == [3 * TOKENS[1]] * 2


def test_padding_never_wins_a_max_pool():
    x = -tf.ones((1, *MAP))
    np.testing.assert_array_equal(L.build(L.MaxPool(3, 1, padding=1), MAP)(x), x)


@pytest.mark.parametrize(
    ("make", "shape", "words"),
    [
        (lambda: L.Conv2D(4, groups=2), MAP, "2 groups must divide both the 3 channels"),
        (lambda: L.Conv2D(4, groups=3), MAP, "its width of 4"),
        (lambda: L.Conv2D(4, groups=0), MAP, "groups must be a whole number"),
        (lambda: L.Conv2D(4, dilation=(1, 0)), MAP, "dilation must be a whole number"),
        (lambda: L.Conv2DTranspose(4, padding=1), MAP, "SAME or VALID"),
        (lambda: L.GroupNorm(2), MAP, "2 groups must divide the 3 channels"),
        (lambda: L.MultiHeadAttention(4), TOKENS, "4 heads must divide the width of 6"),
        (lambda: L.MultiHeadAttention(3), MAP, "needs tokens"),
        (lambda: L.PatchEmbedding(8, 14), (28, 32, 3), "multiple of 14, such as 28 or 42"),
        (lambda: L.PatchEmbedding(8, 14), MAP, "multiple of 14, such as 14"),
        (lambda: L.PositionEmbedding(3), TOKENS, "needs maps"),
        (L.FirstToken, MAP, "needs tokens"),
        (lambda: L.SqueezeExcite(2, gate="tanh"), MAP, "gate is one of relu, silu"),
        (lambda: L.StochasticDepth(1), MAP, "below 1"),
        (lambda: L.Reshape((4, -1)), MAP, "126 values do not make"),
        (lambda: L.Reshape((-1, -1)), MAP, "at most one -1"),
        (lambda: L.UpSample(1.5), MAP, "factor must be a whole number"),
        (lambda: L.UpSample(2, "cubic"), MAP, "one of nearest, bilinear"),
    ],
)
def test_a_bad_shape_or_argument_is_refused_in_plain_words(make, shape, words):
    with pytest.raises(BareflowError, match=words):
        L.sketch(make(), shape)


@pytest.mark.parametrize(
    ("layer", "shape", "count"),
    [
        (L.Conv2D(3, 5, groups=3), MAP, 42 * 25 * 3),
        (L.Conv2DTranspose(2), MAP, 42 * 9 * 3 * 2),
        (L.Dense(4), TOKENS, 5 * 6 * 4),
        (L.MultiHeadAttention(2), TOKENS, 4 * 5 * 6 * 6 + 2 * 5 * 5 * 6),
        (L.SqueezeExcite(2), MAP, 2 * 3 * 2),
        (L.PositionEmbedding(5), MAP, 0),
    ],
)
def test_multiply_adds(layer, shape, count):
    L.sketch(layer, shape)
    assert summarize_layer(layer).multiply_adds == count

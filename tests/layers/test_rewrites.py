"""A rewritten tree against the plain one: outputs, gradients and stored statistics."""

import numpy as np
import pytest
import tensorflow as tf

from bareflow import engine
from bareflow import layers as L
from bareflow.engine import hardware
from bareflow.engine.tools.heat_maps import grad_cam
from bareflow.engine.tools.ops_view import trace_layers
from bareflow.engine.weights import weights_of
from bareflow.layers.speedups import compiled_stand_ins, costs
from bareflow.layers.speedups.rewrites import speed_up

SHAPE = (13, 11, 3)


class Negated(L.ReLU):
    def compute(self, x, mode):
        return -super().compute(x, mode)


def every_pattern():
    net = L.Sequential(
        *(L.Conv2D(5), L.ReLU(), L.Bias(), L.MaxPool(2, padding="SAME")),
        L.Sequential(L.Conv2D(5, bias=False), L.BatchNorm(0.5, scale=False), L.ReLU()),
        L.Residual(L.Sequential(L.Conv2D(5, 1), L.freeze(L.BatchNorm()), L.ReLU())),
        L.Branches(
            L.Conv2D(2, (1, 3)), L.freeze(L.Sequential(L.Conv2D(3), L.BatchNorm(), L.Dropout(0.5)))
        ),
        *(L.Conv2D(4, 3, 2, 1), L.ReLU(), L.BatchNorm(0.5), Negated(), L.MaxPool()),
        *(L.Flatten(), L.Dense(6, bias=False), L.BatchNorm(0.5), L.ReLU(), L.Dense(3)),
    )
    return with_random_weights(net)


def newer_patterns():
    def scaled(*layers):
        return L.Residual(
            L.Sequential(L.LayerNorm(), *layers, L.LayerScale(), L.StochasticDepth(0.3))
        )

    net = L.Sequential(
        *(L.Conv2D(4, dilation=2), L.Conv2D(4, groups=2), L.BatchNorm(0.5), L.ReLU()),
        *(L.Conv2D(4, 5, groups=4), L.freeze(L.BatchNorm()), L.ReLU()),
        *(L.Conv2D(8, 3, 2, groups=4, bias=False), L.BatchNorm(0.5)),
        *(L.Conv2D(8, 1, bias=False), L.LayerScale(), L.PositionEmbedding(3), L.Tokens()),
        scaled(L.MultiHeadAttention(2)),
        scaled(L.Dense(5), L.ExactGELU(), L.Dense(8)),
        *(L.Residual(L.MultiHeadAttention(4)), L.Dense(4), L.BatchNorm(0.5), L.Flatten()),
    )
    return with_random_weights(net)


def with_random_weights(net):
    rng = np.random.default_rng(0)
    weights = {path: rng.normal(0, 0.4, shape) for path, shape in L.sketch(net, SHAPE).items()}
    positive = {path: abs(value) + 0.5 for path, value in weights.items() if "variance" in path}
    return L.build(net, SHAPE, weights=weights | positive)


MODES = [(True, False), (False, False), (False, True)]


@pytest.mark.parametrize(
    ("make", "training", "fixed", "on_cpu"),
    [
        *((every_pattern, *mode, on_cpu) for mode in MODES for on_cpu in (True, False)),
        (newer_patterns, True, False, True),
        (newer_patterns, False, True, True),
        (newer_patterns, False, False, False),
    ],
)
def test_a_rewritten_tree_computes_the_same(make, training, fixed, on_cpu):
    x = tf.random.stateless_normal((7, *SHAPE), (1, 2))

    def results(rewrite):
        net = make()
        before, running = L.describe(net), rewrite(net)

        @tf.function(autograph=False)
        def step(x):
            with tf.GradientTape() as tape:
                y = running(x, L.Mode(training, tf.constant([1, 2], tf.int64)))
                loss = tf.reduce_sum(tf.sin(y))
            return y, tape.gradient(loss, L.trainable_variables(net)) if training else {}

        found = tf.nest.flatten([step(x), weights_of(net)])
        assert L.describe(net) == before
        return found

    fast = results(lambda net: speed_up(net, training, fixed, on_cpu))
    for ours, theirs in zip(fast, results(lambda net: net), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=3e-4, rtol=1e-3)


@pytest.mark.parametrize("activation", [L.GELU, L.ExactGELU, L.QuickGELU, L.SiLU, L.HardSwish])
@pytest.mark.parametrize(("dtype", "tolerance"), [(tf.float32, 1e-5), (tf.bfloat16, 5e-3)])
def test_compiled_activations_match_the_plain_ones(activation, dtype, tolerance):
    x, dy = tf.unstack(tf.cast(4 * tf.random.stateless_normal((2, 41, *SHAPE), (1, 2)), dtype))
    plain = L.build(L.Sequential(activation()), SHAPE)

    def results(net, x, dy):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = net(x, L.Mode(training=True))
        return tf.cast([y, tape.gradient(y, x, dy)], tf.float32)

    ours = tf.function(results)(speed_up(plain, training=True), x, dy)
    theirs = results(plain, tf.cast(x, tf.float32), tf.cast(dy, tf.float32))
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=1e-4)
    (unit,) = trace_layers(engine.Classifier(plain, ()), 41)
    # A step that is compiled whole needs no islands.
    assert unit.forward[-1].startswith("XLA(") != hardware.prefers_xla()


@pytest.mark.parametrize(("dtype", "tolerance"), [(tf.float32, 1e-5), (tf.bfloat16, 0.02)])
@pytest.mark.parametrize(
    ("layer", "shape", "training", "stand_in"),
    [
        (L.Conv2D(3, 3, 2, 1, groups=3), SHAPE, True, "Depthwise"),
        (L.Conv2D(3, (5, 4), 2, groups=3), SHAPE, True, "Depthwise"),
        (L.Conv2D(3, 5, 3, "VALID", groups=3), SHAPE, True, "Depthwise"),
        (L.Conv2D(3, 7, groups=3), (2, 2, 3), True, "Depthwise"),
        (L.MultiHeadAttention(2), (257, 8), True, "FoldedAttention"),
        (L.Conv2D(4, groups=2), (32, 32, 4), True, "FoldedConv"),
        (L.Sequential(L.Dense(8), L.LayerScale()), (1000, 4), True, "FoldedDense"),
        (L.Conv2D(3, 3, 2, 1, groups=3), (12, 10, 3), False, "Depthwise"),
        (L.Conv2D(3, (3, 4), 1, (3, 1), groups=3), SHAPE, True, "Depthwise"),
        (L.Conv2D(40, 3, 2, 1), (8, 7, 40), True, "CheapestConv"),
        (L.Conv2D(40, 1, 2), (8, 7, 40), True, "CheapestConv"),
        (L.Conv2D(40, 1), (20, 17, 24), True, "CheapestConv"),
        (L.LayerNorm(0.1), (257, 64), False, "Compiled"),
        (L.LayerNorm(0.1), (257, 64), True, "Compiled"),
        (L.SqueezeExcite(3, "silu"), (32, 32, 8), True, "Compiled"),
        (L.StochasticDepth(0.4), (257, 64), True, "CompiledStochasticDepth"),
        (L.BatchNorm(), (9, 8, 20), True, "ActivatedNorm"),
        (L.Sequential(L.BatchNorm(), L.SiLU()), (32, 32, 8), True, "ActivatedNorm"),
        (L.Conv2D(3, (2, 7), 2, groups=3), SHAPE, True, "Depthwise"),
        (L.Conv2D(3, (7, 8), 1, (8, 9), groups=3), SHAPE, True, "Depthwise"),
    ],
)
def test_a_stand_in_matches_its_layer_in_both_types(
    layer, shape, training, stand_in, dtype, tolerance
):
    rng = np.random.default_rng(0)
    weights = {path: rng.normal(0, 0.4, size) for path, size in L.sketch(layer, shape).items()}
    fast = speed_up(L.build(layer, shape, weights=weights), training)
    assert [type(part).__name__ for part in L.children(fast).values()] == [stand_in]
    x = tf.constant(rng.normal(size=(3, *shape)), dtype)
    dy = tf.constant(rng.normal(size=(3, *layer.output_shape)), dtype)

    def results(net, x, dy):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = net(x, L.Mode(training, tf.constant([1, 2], tf.int64)))
        return [y, *tape.gradient(y, [x, *L.trainable_variables(layer).values()], dy)]

    exact = results(layer, tf.cast(x, tf.float32), tf.cast(dy, tf.float32))
    for ours, theirs in zip(tf.function(results, autograph=False)(fast, x, dy), exact, strict=True):
        error = tf.cast(ours, tf.float32) - theirs
        assert np.linalg.norm(error) < tolerance * np.linalg.norm(theirs)


def traced(net, x, mode):
    """The output, and the types of the ops that gave it."""
    function = tf.function(lambda x: net(x, mode), autograph=False).get_concrete_function(x)
    return function(x), [op.type for op in function.graph.get_operations()]


@pytest.mark.parametrize("activation", [None, L.ReLU, L.HardSwish])
@pytest.mark.parametrize(("scale", "centre"), [(True, 0), (False, 300)])
def test_a_compiled_batch_norm_matches_float64(activation, scale, centre, monkeypatch):
    monkeypatch.setattr(compiled_stand_ins, "SMALLEST_COMPILED_NORM", 1)
    rng, after = np.random.default_rng(0), [activation()] if activation else []
    net = with_random_weights(L.Sequential(L.BatchNorm(0.7, 0.1, scale), *after))
    norm, fast = net[0], speed_up(net, training=True)
    x, dy = (tf.constant(rng.normal(mean, size=(4, *SHAPE)), "float32") for mean in (centre, 1))
    assert "FusedBatchNormV3" not in traced(fast, x, L.Mode(training=True))[1]
    stored, learned = (
        [norm.mean.numpy(), norm.variance.numpy()],
        [norm.beta, norm.gamma][: 1 + scale],
    )

    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = fast(x, L.Mode(training=True))
        wide, gamma, beta = (tf.cast(each, tf.float64) for each in (x, norm.gamma, norm.beta))
        exact = tf.nn.batch_normalization(wide, *tf.nn.moments(wide, [0, 1, 2]), beta, gamma, 0.1)
        exact = tf.cast(after[0](exact) if after else exact, tf.float32)
    ours, theirs = ([each, *tape.gradient(each, [x, *learned], dy)] for each in (y, exact))
    rows = wide.numpy().reshape(-1, SHAPE[-1])
    ours += [norm.mean, norm.variance]
    theirs += list(0.7 * np.array(stored) + 0.3 * np.array([rows.mean(0), rows.var(0, ddof=1)]))
    for found, expected in zip(ours, theirs, strict=True):
        assert np.linalg.norm(found - expected) < 3e-4 * np.linalg.norm(expected)


@pytest.mark.parametrize("instructions", [("avx2",), ("avx2", "avx512f")])
@pytest.mark.parametrize("on_cpu", [True, False])
def test_a_transformer_block_infers_the_same_on_each_kind_of_cpu(instructions, on_cpu, monkeypatch):
    monkeypatch.setattr(costs, "vector_instructions", lambda: instructions)
    parts = L.MultiHeadAttention(2), L.Dense(48), L.ExactGELU(), L.Dense(5), L.ReLU()
    net = with_random_weights(L.Sequential(L.Conv2D(16, 1), L.Tokens(), *parts))
    x = 4 * tf.random.stateless_normal(
        (9, *SHAPE), (1, 2)
    )  # Unshifted, the softmax would overflow.
    y, ops = traced(speed_up(net, training=False, on_cpu=on_cpu), x, L.Mode())
    assert np.linalg.norm(y - net(x)) < 1e-5 * np.linalg.norm(y)
    is_compiled = on_cpu and "avx512f" not in instructions
    assert ("Softmax" in ops, "Erf" in ops) == (not is_compiled, not is_compiled)


@pytest.mark.parametrize(("last", "tokens"), [(L.LayerScale(), 1), (Negated(), 144)])
def test_after_the_last_mixing_only_the_first_token_is_worked_on(last, tokens):
    mlp = L.Residual(L.Sequential(L.LayerNorm(), L.Dense(3), L.StochasticDepth(0.5), last))
    mix = L.Residual(L.MultiHeadAttention(1))
    net = L.Sequential(L.Tokens(), mix, L.Sequential(mlp, L.LayerNorm()), L.FirstToken())
    x, seen = tf.random.stateless_normal((7, *SHAPE), (1, 2)), {}

    def note(layer, x, mode):
        seen[layer.path] = x.shape[1]
        return layer.compute(x, mode)

    def results(running):
        with tf.GradientTape() as tape:
            y = tf.sin(running(x, L.Mode(True, tf.constant([1, 2], tf.int64), note)))
        return [y, *tape.gradient(y, list(L.trainable_variables(net).values()))]

    plain = results(with_random_weights(net))
    for ours, theirs in zip(results(speed_up(net, training=True)), plain, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    assert (seen[mix.path], seen[mlp.path]) == (144, tokens)


def test_the_op_view_shows_what_really_runs(monkeypatch):
    monkeypatch.setenv("BAREFLOW_XLA", "0")
    net = L.build(
        L.Sequential(L.Conv2D(4), L.ReLU(), L.Residual(L.Dropout(0.5)), L.Flatten()), SHAPE
    )
    plain = list(trace_layers(engine.Classifier(net, (), reference=True), 2))
    assert "Conv2D float32[2, 13, 11, 4]" in plain[0].forward and not plain[0].speed_up
    assert "Conv2DBackpropFilter float32[3, 3, 3, 4]" in plain[0].backward
    conv, dropout, residual, _ = trace_layers(engine.Classifier(net, ()), 32, profile=True)
    assert (conv.layers, conv.speed_up) == (["conv2d_1", "relu_1"], "CheapestConv")
    assert conv.gflops > 0 and dropout.forward[-1].startswith("XLA(")
    assert residual.forward == ["AddV2 float32[32, 13, 11, 4]"]
    monkeypatch.setenv("BAREFLOW_XLA", "1")
    conv, dropout, *_ = trace_layers(engine.Classifier(net, ()), 32)
    assert (conv.speed_up, dropout.speed_up) == ("FoldedConv", "")


def test_grad_cam_lights_up_the_evidence_for_the_class():
    net = L.Sequential(L.Scale(1), L.GlobalAvgPool(), L.Dense(3, bias=False))
    L.build(net, (4, 4, 3), weights={"dense_1/kernel": np.eye(3)})
    image = np.zeros((4, 4, 3), np.uint8)
    image[0, 1, 0] = image[3, 2, 2] = 255
    heat = grad_cam(engine.Classifier(net, ()), np.stack([image, image]), np.array([0, 2]))
    np.testing.assert_allclose(heat, image.transpose(2, 0, 1)[[0, 2]] / 255)


@pytest.mark.parametrize("training", [True, False])
def test_autograph_reads_the_stand_ins_in_a_users_own_function(training, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_STRICT_CONVERSION", "1")  # What would be a warning is raised.
    fast = speed_up(every_pattern(), training)
    run = tf.function(lambda x: fast(x, L.Mode(training, tf.constant([1, 2], tf.int64))))
    assert np.isfinite(run(tf.ones((2, *SHAPE)))).all()

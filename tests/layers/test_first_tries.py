"""What a student writes first works, or is refused in plain words."""

import numpy as np
import pytest
import tensorflow as tf
from support import assert_same_run, stripes, tiny_data, tiny_trainer

import bareflow
from bareflow import BareflowError, engine
from bareflow import layers as L

X = tf.random.stateless_normal((4, 12, 12, 3), (1, 2))


class InConstructor(L.Layer):
    def __init__(self):
        super().__init__()
        self.w = tf.Variable(tf.random.normal((3, 3)))

    def compute(self, x, mode):
        return x @ self.w  # With no cast.


class InCreate(L.Layer):
    def create(self, shape, new):
        self.ws = [tf.Variable(tf.random.normal((shape[-1], 3)))]

    def compute(self, x, mode):
        return x @ self.ws[0]


class Block(L.Layer):
    """Makes its layers in `create`, and calls them with no mode."""

    def __init__(self):
        super().__init__()
        self.steps = []

    def create(self, shape, new):
        self.dense = L.Dense(shape[-1])
        self.steps.append(L.Dropout(0.1))

    def compute(self, x, mode):
        return self.steps[0](self.dense(x))


def around(layer):
    return L.Sequential(pool=L.GlobalAvgPool(), own=layer, head=L.Dense(3))


@pytest.mark.parametrize("kind", [InConstructor, InCreate, Block])
def test_it_trains_in_bfloat16_is_saved_and_resumes(kind, tmp_path):
    net = around(kind())
    trainer = tiny_trainer(tmp_path, net, precision="bfloat16")
    path = next(path for path in L.variables(net) if path.startswith("own/"))
    before = L.variables(net)[path].numpy()
    trainer.fit(1)
    assert len(L.variables(net)) == (4 if kind is Block else 3)
    assert (L.variables(net)[path].numpy() != before).all()
    loaded = bareflow.load(tmp_path, net=around(kind()), precision="float32")
    np.testing.assert_allclose(loaded.classifier.net(X), net(X), rtol=1e-6)
    for again in (net, around(kind())):
        assert tiny_trainer(tmp_path, again, precision="bfloat16").state.progress.epoch == 1


def test_layers_made_in_create_are_frozen_with_their_maker():
    net = L.build(around(L.freeze(Block())), (12, 12, 3))
    assert set(L.trainable_variables(net)) == {"head/kernel", "head/bias"}


def test_a_layer_called_with_no_mode_has_its_callers():
    block, x = L.build(Block(), (50,)), tf.ones((20, 50))
    assert np.mean(block(x, L.Mode(True, tf.constant([0, 1]))) == 0) > 0.05
    assert np.mean(block(x) == 0) == 0


def test_a_variable_that_could_not_be_saved_is_refused():
    outside = tf.Variable(1.0)

    class Borrowing(L.Layer):
        def compute(self, x, mode):
            return x * outside

    class Late(L.Layer):
        def compute(self, x, mode):
            self.w = tf.Variable(1.0)
            return x * self.w

    first, second = InConstructor(), InConstructor()
    second.w = first.w
    for layer, words in [
        (Borrowing(), "no layer holds"),
        (Late(), "own/w is made in compute"),
        (L.Sequential(first, second), "One variable is held at"),
    ]:
        with pytest.raises(BareflowError, match=words):
            L.build(around(layer), (12, 12, 3))


def test_a_network_that_is_not_built_says_so():
    net = around(L.ReLU())
    with pytest.raises(BareflowError, match=r"layers\.build"):
        net(X)
    L.sketch(net, (12, 12, 3))
    with pytest.raises(BareflowError, match=r"layers\.build"):
        net(X)
    with pytest.raises(BareflowError, match="Mode"):
        L.build(net, (12, 12, 3))(X, True)


@pytest.mark.parametrize("restore_first", [False, True])
def test_a_stock_checkpoint_holds_a_network(tmp_path, restore_first):
    def make():
        return L.Sequential(L.Conv2D(3), L.BatchNorm(), around(L.Sequential(Block(), InCreate())))

    net, other = L.build(make(), (12, 12, 3), seed=1), make()
    net(X, L.Mode(True, tf.constant([0, 1])))
    path = tf.train.Checkpoint(net=net).write(str(tmp_path / "stock"))
    if not restore_first:
        L.build(other, (12, 12, 3))
    status = tf.train.Checkpoint(net=other).read(path)
    if restore_first:
        L.build(other, (12, 12, 3))
    status.assert_consumed()
    np.testing.assert_array_equal(other(X), net(X))
    assert (len(net.variables), len(net.trainable_variables)) == (11, 9)


def test_a_stock_saved_model_holds_a_network(tmp_path):
    net = L.build(L.Sequential(L.Conv2D(3), L.BatchNorm(), around(Block())), (12, 12, 3))
    net.serve = tf.function(lambda x: net(x), input_signature=[tf.TensorSpec(X.shape)])
    tf.saved_model.save(net, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    np.testing.assert_allclose(loaded.serve(X), net(X), atol=1e-6)


def test_a_network_shows_itself_and_gives_its_parts():
    net = L.Sequential(body=L.freeze(L.Sequential(L.Conv2D(4, 5), L.Flatten())), head=L.Dense(3))
    assert repr(L.build(net, (2, 2, 1))).splitlines() == [
        "Sequential(",
        "  body: Sequential(",
        "    conv2d_1: Conv2D(width=4, size=5) → 2×2×4, frozen",
        "    flatten_1: Flatten() → 16, frozen",
        "  ) → 16, frozen",
        "  head: Dense(width=3) → 3",
        ") → 3",
    ]
    assert net[-1] is net["head"] is net.head and net[0][0] is net["body/conv2d_1"]
    assert len(net) == 2 and list(net) == [net.body, net.head]
    with pytest.raises(KeyError, match="body, head"):
        net["tail"]


def with_default_batch_norm():
    return L.Sequential(L.Conv2D(6), L.BatchNorm(), L.ReLU(), L.GlobalAvgPool(), L.Dense(3))


@pytest.mark.parametrize("limits", [{}, {"max_steps": 10}])
def test_statistics_are_those_of_the_final_weights_after_a_short_run(limits):
    net = with_default_batch_norm()
    trainer = tiny_trainer(net=net, optimizer=engine.Adam(0.05), precision="float32")
    trainer.fit(3, **limits)
    maps = net[0](stripes(50)[0].astype(np.float32) / 255).numpy()
    np.testing.assert_allclose(net[1].mean, maps.mean(axis=(0, 1, 2)), rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(net[1].variance, maps.var(axis=(0, 1, 2)), rtol=1e-3)
    assert limits or trainer.evaluate(trainer.data.train).accuracy > 0.9


def test_resume_is_exact_across_the_step_from_which_running_averages_are_trusted(tmp_path):
    def fit(name, **limits):
        net = L.Sequential(L.Conv2D(4), L.BatchNorm(0.1), L.GlobalAvgPool(), L.Dense(3))
        tiny_trainer(tmp_path / name, net, tiny_data(48)).fit(4, **limits)  # From step 11.1

    fit("whole")
    for step in (9, 14):
        fit("broken", max_steps=step)
    fit("broken")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")

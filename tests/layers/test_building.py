import json
from dataclasses import dataclass

import keras
import numpy as np
import pytest
import tensorflow as tf

from bareflow import BareflowError
from bareflow import layers as L
from bareflow.engine.tools.sizes import summarize
from bareflow.layers import initializers


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (initializers.glorot_uniform, keras.initializers.GlorotUniform(0)),
        (initializers.glorot_normal, keras.initializers.GlorotNormal(0)),
        (initializers.he_normal, keras.initializers.HeNormal(0)),
        (initializers.truncated_normal(0.1), keras.initializers.TruncatedNormal(0, 0.1, 0)),
        (initializers.uniform(0.05), keras.initializers.RandomUniform(-0.05, 0.05, 0)),
    ],
)
def test_initialisers_have_the_distribution_of_keras(ours, theirs):
    shape, levels = (3, 3, 64, 200), [0, 0.05, 0.25, 0.75, 0.95, 1]
    values = ours(shape, np.random.default_rng(0))
    np.testing.assert_allclose(
        np.quantile(values, levels), np.quantile(theirs(shape), levels), rtol=0.03
    )


def test_a_partly_identity_kernel_copies_its_input():
    x = np.random.default_rng(0).normal(size=(1, 4, 4, 3)).astype("float32")
    y = L.build(L.Conv2D(5, initializer=initializers.partly_identity), (4, 4, 3))(x)
    np.testing.assert_allclose(y[..., :3], x)
    assert np.abs(y[..., 3:]).max() > 0


def test_first_weights_depend_on_seed_and_path_alone():
    def kernel(*before, seed=0):
        net = L.build(L.Sequential(*before, head=L.Dense(3)), (4,), seed)
        return L.variables(net)["head/kernel"].numpy()

    np.testing.assert_array_equal(kernel(), kernel(L.Dense(4)))
    assert (kernel() != kernel(seed=1)).all()


def test_a_shape_error_names_the_layer_and_the_smallest_input():
    net = L.Sequential(L.MaxPool(), deep=L.Sequential(L.Conv2D(2, 5, padding="VALID"), L.MaxPool()))
    with pytest.raises(L.ShapeError, match=r"deep/maxpool_1 \(MaxPool\).* 1×1×2.* 12×12"):
        L.build(net, (10, 10, 1))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: L.Sequential(L.Flatten(), L.Conv2D(2)), "conv2d_1.*needs maps"),
        (lambda: L.Residual(L.Conv2D(2)), "the body gives"),
        (lambda: L.Sequential(*[L.ReLU()] * 2), "relu_1 and at relu_2"),
        (lambda: L.Sequential(L.ReLU), "takes layers"),
        (lambda: L.Sequential(L.ReLU(), relu_1=L.Tanh()), "Two parts .* relu_1"),
        (lambda: L.Sequential(**{"a b": L.ReLU()}), "must be ASCII"),
        (lambda: L.Dropout(1), "dropout rate"),
    ],
)
def test_mistakes_are_explained(make, message):
    with pytest.raises(BareflowError, match=message):
        L.build(make(), (4, 4, 1))


def test_a_users_layer_may_hold_layers_and_is_not_rebuilt_from_json():
    @dataclass(eq=False)
    class Twice(L.Layer):
        steps: list

        def compute(self, x, mode):
            return self.steps[1](self.steps[0](x, mode), mode)

    net = L.build(Twice([L.freeze(L.Dense(3, bias=False)), L.Dense(2, bias=False)]), (4,))
    assert list(L.variables(net)) == ["steps_1/kernel", "steps_2/kernel"]
    assert list(L.trainable_variables(net)) == ["steps_2/kernel"]
    with pytest.raises(L.UnknownLayerError, match="Twice"):
        L.rebuild(L.describe(net))


def test_a_description_spells_out_defaults_so_that_they_may_change():
    expected = {
        "kind": "Conv2D",
        "width": 2,
        "size": 3,
        "stride": 1,
        "padding": "SAME",
        "bias": True,
        "groups": 1,
        "dilation": 1,
    }
    assert L.describe(L.Conv2D(2)) == expected


def test_numpy_arguments_are_stored_and_rebuilt_as_plain_ones():
    def network(whole, real, truth, sizes):
        return L.Sequential(
            L.Conv2D(whole(4), (whole(3), whole(1)), whole(1), whole(1), truth(False)),
            L.BatchNorm(real(0.5), scale=truth(False)),
            L.MaxPool(sizes([2, 1]), sizes([2, 2])),
            *(L.Dropout(real(0.25)), L.Flatten(), L.Dense(whole(3))),
        )

    net, x = network(np.int64, np.float32, np.bool_, np.array), np.ones((1, 4, 4, 1), "float32")
    stored = json.dumps(L.describe(net))
    assert stored == json.dumps(L.describe(network(int, float, bool, tuple)))
    twin = L.build(L.rebuild(json.loads(stored)), (4, 4, 1))
    np.testing.assert_array_equal(L.build(net, (4, 4, 1))(x), twin(x))


def test_a_users_own_constructor_has_its_numpy_arguments_described():
    class Own(L.Layer):
        def __init__(self, width):
            super().__init__()
            self.width = width

    assert json.loads(json.dumps(L.describe(Own(np.int32(3)))))["width"] == 3


def test_defaults_fill_what_a_stored_description_lacks_in_our_layers_only():
    own = {"kind": "Dense", "custom": True, "parts": {"inner": {"kind": "LeakyReLU"}}}
    stored = {"kind": "Sequential", "parts": {"pool": {"kind": "MaxPool", "size": 3}, "own": own}}
    before = json.dumps(stored)
    assert L.with_defaults(stored)["parts"] == {
        "pool": L.describe(L.MaxPool(3)),
        "own": own | {"parts": {"inner": {"kind": "LeakyReLU", "slope": 0.2}}},
    }
    assert json.dumps(stored) == before


class Shifts(L.Layer):
    """Keeps its variables in a list, which `create` fills in place."""

    def __init__(self, role=None):
        super().__init__()
        self.role, self.held = role, []

    def create(self, shape, new):
        self.held[:] = [new("shift", shape, initializers.ones, role=self.role)]

    def compute(self, x, mode):
        return x + self.held[0]


def test_a_built_network_stays_whole_through_a_sketch_and_a_failed_build():
    body = L.Sequential(L.Conv2D(2, padding="VALID"), Shifts(), L.BatchNorm())
    net = L.build(L.Sequential(body, L.Flatten(), L.Dense(3)), (4, 4, 1))

    def state():
        variables = {path: id(variable) for path, variable in L.variables(net).items()}
        return variables, summarize(net), net(tf.ones((1, 4, 4, 1))).numpy().tolist()

    before = state()
    assert L.sketch(net, (5, 5, 1))["dense_1/kernel"] == (18, 3)
    assert state() == before
    assert "other/conv2d_1/kernel" in L.sketch(L.Sequential(other=body), (4, 4, 1))
    assert state() == before
    with pytest.raises(L.ShapeError, match="too small"):
        L.sketch(net, (2, 2, 1))
    assert state() == before
    with pytest.raises(L.ShapeError, match="its weights have"):
        L.build(net, (4, 4, 1), weights={"dense_1/bias": np.zeros(9)})
    assert state() == before


def test_our_layers_state_their_roles_and_other_variables_go_by_shape():
    maps = L.PatchWhitening(), L.Conv2D(2), L.BatchNorm(), L.Bias(), Shifts(), Shifts("embedding")
    net = L.build(L.Sequential(*maps, L.Flatten(), Shifts(), L.Dense(2)), (4, 4, 1))
    assert [L.role(variable) for variable in L.variables(net).values()] == [
        *("kernel", "kernel", "bias", "scale", "bias", "statistic", "statistic", "bias"),
        *("kernel", "embedding", "bias", "kernel", "bias"),
    ]
    costs = {row.path: row.multiply_adds for row in summarize(net)}
    assert (costs["shifts_1"], costs["shifts_2"], costs["conv2d_1"]) == (9 * 18, 0, 9 * 9 * 8 * 2)
    with pytest.raises(BareflowError, match=r"one of kernel, .* not 'weight'"):
        L.build(Shifts("weight"), (2,))


def test_a_frozen_part_is_still_frozen_when_rebuilt():
    net = L.Sequential(L.freeze(L.Sequential(L.Dense(2))), head=L.Dense(2, bias=False))
    assert list(L.trainable_variables(L.build(L.rebuild(L.describe(net)), (3,)))) == ["head/kernel"]

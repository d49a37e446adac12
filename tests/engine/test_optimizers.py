import keras
import numpy as np
import pytest
import tensorflow as tf
from support import tiny_trainer

from bareflow import engine, models
from bareflow import layers as L
from bareflow.engine.optimizers import OPTIMIZERS, STARTING_POINTS, orthogonalize
from bareflow.layers.roles import with_role


def trajectory(optimizer, start, gradients, role=None):
    variable = with_role(tf.Variable(start), role) if role else tf.Variable(start)
    slots = optimizer.create_slots(variable)
    for step, gradient in enumerate(gradients):
        rate, t = np.float32([optimizer.schedule(step, len(gradients)), step + 1])
        optimizer.apply(
            [engine.Update(variable, tf.constant(gradient), slots)],
            tf.constant(rate),
            tf.constant(t),
        )
        yield variable.numpy()


def problem(*shape):
    values = np.random.default_rng(0).normal(size=(13, *shape)).astype("float32")
    return values[0], values[1:]


schedules = keras.optimizers.schedules


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (engine.Adam(0.1), lambda: keras.optimizers.Adam(0.1)),
        (engine.Adam(0.1, 0.5, 0.9, 0.01), lambda: keras.optimizers.Adam(0.1, 0.5, 0.9, 0.01)),
        (engine.AdamW(0.1, weight_decay=0.3), lambda: keras.optimizers.AdamW(0.1, 0.3)),
        (engine.SGD(0.1, 0), lambda: keras.optimizers.SGD(0.1)),
        (
            engine.SGD(engine.InverseTime(0.1, decay=0.5), nesterov=True),
            lambda: keras.optimizers.SGD(schedules.InverseTimeDecay(0.1, 1, 0.5), 0.9, True),
        ),
        (
            engine.SGD(engine.Cosine(0.1)),
            lambda: keras.optimizers.SGD(schedules.CosineDecay(0.1, 12), 0.9),
        ),
        (
            engine.Adam(engine.Linear(0.1)),
            lambda: keras.optimizers.Adam(schedules.PolynomialDecay(0.1, 12, 0.0)),
        ),
    ],
)
def test_trajectory_follows_keras(ours, theirs):
    start, gradients = problem(4, 3)
    twin, optimizer = keras.Variable(start), theirs()
    for value, gradient in zip(trajectory(ours, start, gradients), gradients, strict=True):
        optimizer.apply([tf.constant(gradient)], [twin])
        np.testing.assert_allclose(value, twin.numpy(), atol=2e-5)


def test_adamw_leaves_vectors_undecayed():
    ends = [list(trajectory(o, *problem(5)))[-1] for o in (engine.Adam(0.1), engine.AdamW(0.1))]
    np.testing.assert_array_equal(*ends)


def test_warm_up_climbs_and_then_the_schedule_runs_its_whole_course():
    rates = [engine.Linear(1.0, warmup_steps=4)(step, 8) for step in range(8)]
    assert rates == [0.25, 0.5, 0.75, 1, 1, 0.75, 0.5, 0.25]


def test_a_scaled_line_is_lower_only_in_a_long_run():
    schedule = engine.ScaledLinear(1.0, full_steps=4)
    assert [schedule(step, 2) for step in range(2)] == [1, 0.5]
    assert [schedule(step, 16) for step in (0, 8)] == [0.5, 0.25]


def test_warm_up_ends_at_the_rate_that_a_scaled_line_starts_from():
    schedule = engine.ScaledLinear(1.0, warmup_steps=2, full_steps=4)
    assert [schedule(step, 18) for step in range(3)] == [0.25, 0.5, 0.5]
    assert [schedule(step, 2) for step in range(2)] == [0.5, 1]


def by_svd(matrix, iterations):
    u, s, vt = np.linalg.svd(matrix.astype("float64") / np.linalg.norm(matrix), full_matrices=False)
    for _ in range(iterations):
        s = 3.4445 * s - 4.775 * s**3 + 2.0315 * s**5
    return u * s @ vt


@pytest.mark.parametrize("shape", [(20, 6), (6, 20)])
def test_orthogonalize_acts_on_singular_values(shape):
    matrix = problem(*shape)[0]
    result = orthogonalize(tf.constant(matrix), 5).numpy()
    np.testing.assert_allclose(result, by_svd(matrix, 5), atol=1e-4)
    np.testing.assert_allclose(np.linalg.svd(result)[1], 1, atol=0.35)


def test_orthogonalize_stays_bounded_on_a_matrix_of_low_rank():
    matrix = problem(200, 2)[0] @ problem(2, 40)[0]
    assert np.linalg.svd(orthogonalize(tf.constant(matrix), 12))[1].max() < 1.35


def test_muon_follows_numpy_on_kernels_and_sgd_elsewhere():
    muon = engine.Muon(0.1, momentum=0.6, dense_rate=3)
    kernel, gradients = problem(3, 3, 2, 4)
    velocity = 0
    for value, gradient in zip(list(trajectory(muon, kernel, gradients)), gradients, strict=True):
        velocity = 0.6 * velocity + gradient
        direction = by_svd((gradient + 0.6 * velocity).reshape(18, 4), 3).reshape(kernel.shape)
        kernel = 2 * kernel / np.linalg.norm(kernel) - 0.1 * direction
        np.testing.assert_allclose(value, kernel, atol=1e-4)
    ends = [list(trajectory(o, *problem(4, 3)))[-1] for o in (muon, engine.SGD(0.3, 0.85, True))]
    np.testing.assert_allclose(*ends, atol=1e-5)


@pytest.mark.parametrize(
    ("optimizer", "twin"),
    [(engine.AdamW(0.1), engine.Adam(0.1)), (engine.Muon(0.001), engine.SGD(0.1, 0.85, True))],
)
def test_an_embedding_is_not_taken_for_a_kernel_of_its_rank(optimizer, twin):
    ends = [
        list(trajectory(o, *problem(1, 2, 2, 3), L.Role.EMBEDDING))[-1] for o in (optimizer, twin)
    ]
    np.testing.assert_allclose(*ends, atol=1e-5)


def test_muon_with_adam_orthogonalises_hidden_kernels_and_leaves_the_rest_to_adam():
    muon = engine.Muon(0.1, momentum=0.6, adam_rate=0.5)
    problems = [problem(3, 3, 2, 4), problem(4, 9), problem(9), problem(9, 2), problem(2)]
    variables = [tf.Variable(start) for start, _ in problems]
    slots = [muon.create_slots(variable) for variable in variables]
    for step in range(12):
        gradients = [tf.constant(gradients[step]) for _, gradients in problems]
        updates = list(map(engine.Update, variables, gradients, slots))
        muon.apply(updates, tf.constant(0.1), tf.constant(step + 1.0))
    for variable, (kernel, gradients) in zip(variables[:2], problems[:2], strict=True):
        velocity = 0
        for gradient in gradients:
            velocity = 0.6 * velocity + gradient
            matrix = (gradient + 0.6 * velocity).reshape(-1, kernel.shape[-1])
            size = 0.2 * np.sqrt(max(matrix.shape))
            kernel = kernel - 0.1 * size * by_svd(matrix, 3).reshape(kernel.shape)
        np.testing.assert_allclose(variable, kernel, atol=1e-4)
    for variable, rest in zip(variables[2:], problems[2:], strict=True):
        expected = list(trajectory(engine.Adam(0.05), *rest))[-1]
        np.testing.assert_allclose(variable, expected, atol=1e-5)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_starting_point_trains_a_network_with_no_batch_norm(name):
    rate, options = STARTING_POINTS[name]
    optimizer = OPTIMIZERS[name](rate, **options)
    history = tiny_trainer(net=models.create("mnist_cnn", 3), optimizer=optimizer).fit(8)
    assert history[-1]["val_loss"] < 0.8 * np.log(3)

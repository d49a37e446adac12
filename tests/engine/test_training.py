"""The step and the loop, through the library."""

import gc
import tracemalloc

import keras
import networks
import numpy as np
import pytest
import tensorflow as tf
from sklearn import metrics
from support import stripes, tiny_data, tiny_trainer

from bareflow import BareflowError, datasets, engine
from bareflow import layers as L
from bareflow.engine import hardware
from bareflow.engine.weights import Start, weights_of


def probabilities(trainer, split):
    return np.exp(trainer.classifier.log_probabilities(split.inputs[:]))


def plain_trainer(**settings):
    options = {"optimizer": engine.SGD(0.05), "precision": "float32"} | settings
    return tiny_trainer(net=networks.plain(3), **options)


def assert_close_weights(first, second, tolerance=1e-5):
    theirs = weights_of(second.classifier.net)
    for path, value in weights_of(first.classifier.net).items():
        np.testing.assert_allclose(value, theirs[path], atol=tolerance, err_msg=path)


def test_it_learns_and_stops_tracing_after_the_first_epoch():
    calls = []

    class Witness(L.Layer):
        def compute(self, x, mode):
            calls.append(mode.training)
            return x

    trainer = tiny_trainer(net=L.Sequential(Witness(), networks.noisy(3)), data=tiny_data(150))
    calls.clear()
    trainer.fit(1)
    # The full batch, the last batch, batch norm's statistics, and every evaluation.
    assert calls == [True, True, False, False]
    assert trainer.fit(8)[-1]["val_accuracy"] > 0.9
    trainer.evaluate(trainer.data.test)
    assert len(calls) == 4


def test_an_epochs_figures_count_each_example_once():
    trainer = plain_trainer(optimizer=engine.SGD(0.0))
    (row,), train = trainer.fit(1), trainer.data.train
    scores = probabilities(trainer, train)
    assert row["train_loss"] == pytest.approx(metrics.log_loss(train.labels, scores), rel=1e-5)
    assert row["train_accuracy"] == metrics.accuracy_score(train.labels, scores.argmax(1))


def test_scores_equal_scikit_learns():
    trainer = tiny_trainer(precision="float32")
    images, labels = stripes(600)
    split = datasets.Split(
        "all", images, np.minimum(labels + (labels == 0) * (np.arange(600) > 90), 1)
    )
    score, scores = trainer.evaluate(split), probabilities(trainer, split)
    truth, guess, names = split.labels, scores.argmax(1), [0, 1, 2]
    assert score.accuracy == metrics.accuracy_score(truth, guess)
    assert score.loss == pytest.approx(metrics.log_loss(truth, scores, labels=names))
    recalls = metrics.recall_score(truth, guess, labels=[0, 1], average="macro")
    assert score.balanced_accuracy == pytest.approx(recalls)
    np.testing.assert_array_equal(
        score.confusion, metrics.confusion_matrix(truth, guess, labels=names)
    )
    expected = metrics.precision_recall_fscore_support(truth, guess, labels=names, zero_division=0)
    np.testing.assert_allclose([score.precision, score.recall, score.f1, score.support], expected)


def test_label_smoothing_equals_keras():
    logits, labels = tf.random.normal((5, 4), seed=1), tf.constant([0, 3, 1, 1, 2])
    expected = keras.losses.categorical_crossentropy(tf.one_hot(labels, 4), logits, True, 0.2)
    np.testing.assert_allclose(engine.cross_entropy(logits, labels, 0.2), expected, rtol=1e-5)


def test_balancing_weighs_each_class_equally():
    images, _ = stripes(50)
    data = datasets.from_arrays((images, np.repeat([0, 1, 2], [40, 8, 2])), stripes(9, seed=1))
    options = {"optimizer": engine.SGD(0.1, 0), "batch_size": 50, "balance_classes": True}
    trainer = plain_trainer(data=data, **options)
    errors = probabilities(trainer, data.train) - np.eye(3)[data.train.labels]
    means = [errors[data.train.labels == label].mean(axis=0) for label in range(3)]
    assert "val_balanced_accuracy" in trainer.fit(1)[0]
    bias = weights_of(trainer.classifier.net)["dense_1/bias"]
    np.testing.assert_allclose(bias, -0.1 * np.mean(means, axis=0), atol=1e-6)


def test_accumulating_follows_the_whole_batch():
    # 49 examples leave a last batch of one, which cannot be split.
    whole, parts = (plain_trainer(data=tiny_data(49), l2=0.01, accumulate=k) for k in (1, 3))
    for ours, theirs in zip(parts.fit(2), whole.fit(2), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-4)
    assert_close_weights(whole, parts)


def test_the_whole_step_under_xla_as_on_a_gpu(monkeypatch):
    def train():
        net = L.Sequential(
            L.Conv2D(4, bias=False), L.BatchNorm(), L.ReLU(), L.MaxPool(), L.Flatten(), L.Dense(3)
        )
        trainer = tiny_trainer(
            net=net, data=tiny_data(48), optimizer=engine.SGD(0.01), precision="float32"
        )
        return trainer, trainer.fit(1)

    on_cpu, history = train()
    monkeypatch.setattr(hardware, "prefers_xla", lambda: True)
    with_xla, xla_history = train()
    assert xla_history[0] == pytest.approx(history[0], rel=1e-3)
    assert_close_weights(on_cpu, with_xla, 1e-4)
    assert tiny_trainer(data=tiny_data(48)).fit(4)[-1]["val_accuracy"] > 0.6


def test_a_last_batch_of_one_does_not_break_batch_norm():
    assert tiny_trainer(data=tiny_data(49)).fit(8)[-1]["val_accuracy"] > 0.9


def test_frozen_layers_keep_every_variable():
    net = L.Sequential(
        body=L.freeze(L.Sequential(L.Conv2D(4), L.BatchNorm(), L.Flatten())), head=L.Dense(3)
    )
    trainer = tiny_trainer(net=net, l2=0.1)
    before = weights_of(net)
    trainer.fit(1)
    moved = {path for path, value in weights_of(net).items() if (value != before[path]).any()}
    assert moved == {"head/kernel", "head/bias"}


def test_starting_weights_must_fit_but_for_the_output_layer():
    source = weights_of(L.build(networks.plain(3), (12, 12, 3), seed=5))

    def kept(start):
        weights = weights_of(plain_trainer(init=start).classifier.net)
        return {
            path for path in source if "kernel" in path and (weights[path] == source[path]).all()
        }

    assert kept(Start(source, ["0", "1", "2"])) == {"conv2d_1/kernel", "dense_1/kernel"}
    assert kept(Start(source, ["a", "b", "c"])) == {"conv2d_1/kernel"}
    with pytest.raises(BareflowError, match="unused extra"):
        kept(source | {"extra": np.zeros(1)})
    with pytest.raises(BareflowError, match="lack conv2d_1/bias"):
        kept({path: value for path, value in source.items() if path != "conv2d_1/bias"})


def test_a_network_must_have_an_output_for_each_class():
    with pytest.raises(BareflowError, match=r"Dense\(3\)"):
        tiny_trainer(net=networks.plain(10))
    with pytest.raises(BareflowError, match="after Flatten"):
        tiny_trainer(net=L.Dense(3))


def test_the_heap_stays_flat_over_ten_thousand_steps(tmp_path):
    net = L.Sequential(L.GlobalAvgPool(), L.Dense(3))
    trainer = tiny_trainer(tmp_path, net, tiny_data(2000), batch_size=1)
    trainer.fit(1, checkpoint_every_steps=500)
    tracemalloc.start()
    try:
        trainer.fit(6, checkpoint_every_steps=500)
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 200_000
    finally:
        tracemalloc.stop()

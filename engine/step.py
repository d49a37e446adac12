"""One training step: forward, loss, gradients, update. It is compiled once and does no I/O."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from .. import layers as L
from ..errors import BareflowError
from ..settings import Settings
from . import hardware
from .classifier import Classifier
from .optimizers import Optimizer, Update, is_kernel
from .parallel.team import ALONE, Team


class Slice(NamedTuple):
    """What one replica takes at once: all of a batch, unless it is shared or accumulated."""

    inputs: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    """Each example's share of the whole batch's loss."""
    key: np.ndarray


class Part(NamedTuple):
    """What all replicas take at once."""

    slices: list[Slice]
    """Those of this process's replicas."""
    sizes: tuple[int, ...]
    """Of every replica's slice. Processes can only sum together if they all trace together."""


class TrainStep:
    def __init__(
        self, classifier: Classifier, optimizer: Optimizer, settings: Settings, team: Team = ALONE
    ) -> None:
        self.classifier, self.optimizer = classifier, optimizer
        self.settings, self.team = settings, team
        trained = L.trainable_variables(classifier.net)
        if not trained:
            raise BareflowError("There is nothing to train: every layer with variables is frozen.")
        self.trained = list(trained.values())
        self.slots = {path: optimizer.create_slots(variable) for path, variable in trained.items()}
        kernels = [v for v in L.variables(classifier.net).values() if is_kernel(v)]
        self.penalized = {id(kernel) for kernel in kernels[:-1]} if settings.l2 else set()
        # Gradients wait here between the parts of a batch. Between steps they are zero.
        waiting = self.trained if settings.accumulate > 1 else []
        self.pending = [tf.Variable(tf.zeros(v.shape), trainable=False) for v in waiting]
        self.traces: dict[tuple[int, ...], Callable[..., Sequence[tf.Tensor]]] = {}
        """One for each image size and batch size. An epoch's last batch may be smaller."""

    def __call__(self, parts: Sequence[Part], rate: float, step: int) -> np.ndarray:
        """Train on a batch, given in one part or more. Returns [loss, right answers, L2]."""
        clock, totals = np.array([rate, step + 1], np.float32), np.zeros(3)
        for number, (slices, sizes) in enumerate(parts, 1):
            last = number == len(parts)
            kind = (last, *slices[0].inputs.shape[1:], *sizes)
            if kind not in self.traces:
                self.traces[kind] = self._trace(slices, clock, last)
            totals += self.traces[kind](*chain(*slices), clock)[0].numpy()
        return totals

    def _trace(self, slices: Sequence[Slice], clock: np.ndarray, last: bool) -> Callable:
        function = tf.function(self._on_each_replica, autograph=False)
        try:
            traced = function.get_concrete_function(slices, clock, last)
        except ValueError as error:
            shape = slices[0].inputs.shape[1:]
            if shape == self.classifier.net.input_shape:
                raise
            raise BareflowError(
                f"The network cannot take the {shape[0]}×{shape[1]} images of --small_epochs. It "
                "needs a global pool before its dense layers, and a pixel left after each pool."
            ) from error
        # Calling the graph itself skips the argument checks, a quarter of a small network's step.
        graph, variables = traced.inference_fn, traced.captured_inputs
        return lambda *arrays: graph.call_flat(*map(tf.constant, arrays), *variables)

    def _on_each_replica(self, slices: Sequence[Slice], clock: tf.Tensor, last: bool) -> tf.Tensor:
        return self.team.run(lambda *piece: self._step(Slice(*piece), clock, last), slices)

    def _step(self, piece: Slice, clock: tf.Tensor, last: bool) -> tf.Tensor:
        with self._sharing_statistics(piece):
            totals, gradients = self._maybe_xla(self._gradients)(piece)
        if self.pending:
            gradients = [held + new for held, new in zip(self.pending, gradients, strict=True)]
            for held, gradient in zip(self.pending, gradients, strict=True):
                held.assign(tf.zeros_like(gradient) if last else gradient, read_value=False)
        penalty = tf.zeros([1])
        if last:
            gradients = self.team.sum_over_replicas(gradients)
            penalty += self._maybe_xla(self._update)(gradients, clock[0], clock[1])
        return tf.concat([*self.team.sum_over_replicas([totals]), penalty], axis=0)

    def _gradients(self, piece: Slice) -> tuple[tf.Tensor, list[tf.Tensor]]:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(self.trained)
            logits = self.classifier.forward(piece.inputs, L.Mode(training=True, key=piece.key))
            losses = cross_entropy(logits, piece.labels, self.settings.label_smoothing)
            loss = tf.reduce_sum(losses * piece.weights)
        gradients = tape.gradient(loss, self.trained, unconnected_gradients="zero")
        right = tf.argmax(logits, axis=1, output_type=tf.int32) == piece.labels
        right = tf.reduce_sum(tf.cast(right, tf.float32) * tf.sign(piece.weights))
        return tf.stack([loss, right]), gradients

    def _update(self, gradients: list[tf.Tensor], rate: tf.Tensor, t: tf.Tensor) -> tf.Tensor:
        """Apply the gradients. L2 joins here, so that it counts once however a batch is split."""
        penalty, l2, updates = tf.zeros([]), self.settings.l2, []
        for variable, gradient, slots in zip(
            self.trained, gradients, self.slots.values(), strict=True
        ):
            if id(variable) in self.penalized:
                penalty += 2 * l2 * tf.nn.l2_loss(variable)  # l2_loss is Σw² / 2
                gradient += 2 * l2 * variable
            updates.append(Update(variable, gradient, slots))
        self.optimizer.apply(updates, rate, t)
        return penalty

    @contextmanager
    def _sharing_statistics(self, piece: Slice) -> Iterator[None]:
        """Average over the replicas what the block does to stored statistics, by slice size."""
        every = L.variables(self.classifier.net).values() if self.team.replicas > 1 else ()
        statistics = [variable for variable in every if not variable.trainable]
        before = [variable.read_value() for variable in statistics]
        yield
        if statistics:
            count = tf.reduce_sum(tf.sign(piece.weights))
            moves = [
                (variable - old) * count for variable, old in zip(statistics, before, strict=True)
            ]
            total, *moves = self.team.sum_over_replicas([count, *moves])
            for variable, old, move in zip(statistics, before, moves, strict=True):
                variable.assign(old + move / total, read_value=False)

    def _maybe_xla(self, function: Callable) -> Callable:
        if hardware.prefers_xla() and not self.settings.reference:
            return tf.function(function, jit_compile=True, autograph=False)
        return function


def cross_entropy(logits: tf.Tensor, labels: tf.Tensor, smoothing: float = 0.0) -> tf.Tensor:
    """−Σ target · log softmax(logits), with `smoothing` of each target spread evenly."""
    classes = logits.shape[-1]
    targets = tf.one_hot(labels, classes) * (1 - smoothing) + smoothing / classes
    return -tf.reduce_sum(targets * tf.nn.log_softmax(logits), axis=1)

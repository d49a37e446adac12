"""Update rules. An optimiser holds settings only; its state lives in slots beside each variable."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import tensorflow as tf

from .. import layers as L
from .schedules import Constant, Schedule

Slots = Mapping[str, tf.Variable]

ADAM_STEP_SIZE = 0.2
"""The usual root mean square of one of Adam's steps, as a share of the learning rate."""


class Update(NamedTuple):
    variable: tf.Variable
    gradient: tf.Tensor
    slots: Slots


@dataclass(frozen=True)
class Optimizer:
    learning_rate: float | Schedule = 1e-3

    @property
    def schedule(self) -> Schedule:
        rate = self.learning_rate
        return rate if isinstance(rate, Schedule) else Constant(float(rate))

    def create_slots(self, variable: tf.Variable) -> Slots:
        return _zeros_like(variable, "velocity")

    def apply(self, updates: Sequence[Update], rate: tf.Tensor, t: tf.Tensor) -> None:
        """Take step number `t`, counted from 1. `rate` and `t` are float32 scalars."""
        raise NotImplementedError


@dataclass(frozen=True)
class SGD(Optimizer):
    """v ← momentum·v − rate·g, then w ← w + v; or with Nesterov, w ← w + momentum·v − rate·g."""

    momentum: float = 0.9
    nesterov: bool = False

    def apply(self, updates: Sequence[Update], rate: tf.Tensor, t: tf.Tensor) -> None:
        for variable, gradient, slots in updates:
            tf.raw_ops.ResourceApplyKerasMomentum(
                var=variable.handle,
                accum=slots["velocity"].handle,
                lr=rate,
                grad=gradient,
                momentum=float(self.momentum),
                use_nesterov=self.nesterov,
            )


@dataclass(frozen=True)
class Adam(Optimizer):
    """With m and v the running means of g and g²: w ← w − rate·√(1−β₂ᵗ)/(1−β₁ᵗ) · m/(√v + ε)."""

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-7

    def create_slots(self, variable: tf.Variable) -> Slots:
        return _zeros_like(variable, "m", "v")

    def apply(self, updates: Sequence[Update], rate: tf.Tensor, t: tf.Tensor) -> None:
        # Made once for all variables: every op in the graph adds to the wait for the first step.
        shared = {
            n: tf.constant(getattr(self, n), tf.float32) for n in ("beta1", "beta2", "epsilon")
        }
        shared |= {"beta1_power": self.beta1**t, "beta2_power": self.beta2**t, "lr": rate}
        for variable, gradient, slots in updates:
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=slots["m"].handle,
                v=slots["v"].handle,
                grad=gradient,
                **shared,
            )


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam, after shrinking each kernel by rate·weight_decay. Biases and scales do not shrink."""

    weight_decay: float = 0.01

    def apply(self, updates: Sequence[Update], rate: tf.Tensor, t: tf.Tensor) -> None:
        for variable, _, _ in updates:
            if is_kernel(variable):
                variable.assign_sub(rate * self.weight_decay * variable, read_value=False)
        super().apply(updates, rate, t)


@dataclass(frozen=True)
class Muon(Optimizer):
    """Moves kernels along their momentum with all singular values set near 1. It has two forms.

    The default suits `fast_cnn` and `long_cnn` only. Convolution kernels are held at norm √outputs,
    so each needs a batch norm after it. Dense kernels and vectors take Nesterov SGD, at
    `dense_rate` and `vector_rate` times the learning rate.

    With `adam_rate` it suits any network, at Adam's learning rates. Every kernel but the last takes
    a step of about the size of Adam's, and keeps no norm. The last kernel, which is the output
    layer's, and all else take Adam, at `adam_rate` times the learning rate.
    """

    learning_rate: float | Schedule = 0.14
    momentum: float = 0.7
    iterations: int = 3
    sgd_momentum: float = 0.85
    dense_rate: float = 2000.0
    vector_rate: float = 100.0
    adam_rate: float | None = None

    def create_slots(self, variable: tf.Variable) -> Slots:
        if self.adam_rate is None:
            return super().create_slots(variable)
        return Adam().create_slots(variable)

    def apply(self, updates: Sequence[Update], rate: tf.Tensor, t: tf.Tensor) -> None:
        if self.adam_rate is None:
            self._apply_with_held_norms(updates, rate, t)
            return
        hidden = [update for update in updates if is_kernel(update.variable)][:-1]
        for kernel, gradient, slots in hidden:
            direction = self._direction(gradient, slots["m"])
            # An orthogonal matrix's entries have a root mean square of 1 / √(its longer side).
            longer_side = max(math.prod(kernel.shape[:-1]), kernel.shape[-1])
            size = ADAM_STEP_SIZE * math.sqrt(longer_side)
            kernel.assign_sub(rate * size * direction, read_value=False)
        moved = {id(update.variable) for update in hidden}
        rest = [update for update in updates if id(update.variable) not in moved]
        Adam().apply(rest, self.adam_rate * rate, t)

    def _apply_with_held_norms(
        self, updates: Sequence[Update], rate: tf.Tensor, t: tf.Tensor
    ) -> None:
        sgd = SGD(momentum=self.sgd_momentum, nesterov=True)
        for update in updates:
            variable, gradient, slots = update
            if is_kernel(variable) and variable.shape.rank == 4:
                direction = self._direction(gradient, slots["velocity"])
                rescaled = math.sqrt(variable.shape[-1]) * tf.math.l2_normalize(variable)
                variable.assign(rescaled - rate * direction, read_value=False)
            else:
                factor = self.dense_rate if is_kernel(variable) else self.vector_rate
                sgd.apply([update], factor * rate, t)

    def _direction(self, gradient: tf.Tensor, slot: tf.Variable) -> tf.Tensor:
        """Nesterov's momentum, orthogonalised as a matrix [inputs, outputs]."""
        velocity = self.momentum * slot + gradient
        slot.assign(velocity, read_value=False)
        matrix = tf.reshape(gradient + self.momentum * velocity, [-1, slot.shape[-1]])
        return tf.reshape(orthogonalize(matrix, self.iterations), slot.shape)


def orthogonalize(matrix: tf.Tensor, iterations: int) -> tf.Tensor:
    """Push singular values towards 1 by Newton–Schulz: s → 3.4445s − 4.775s³ + 2.0315s⁵.

    An iteration is x ← x·p, where p is a polynomial of the Gram matrix xᵀx, which then becomes
    p·xᵀx·p. Those are small squares, so several iterations can pass before x itself is touched.
    """
    if matrix.shape[0] < matrix.shape[1]:  # The Gram matrix of the shorter side is the cheaper one.
        return tf.transpose(orthogonalize(tf.transpose(matrix), iterations))
    x = tf.math.l2_normalize(matrix, epsilon=1e-30)
    # Each iteration makes the Gram matrix's rounding errors 12 times larger, so renew it after 3.
    for done in range(0, iterations, 3):
        gram, factors = tf.matmul(x, x, transpose_a=True), []
        for _ in range(min(iterations - done, 3)):
            factors.append(3.4445 * tf.eye(x.shape[1]) - 4.775 * gram + 2.0315 * gram @ gram)
            gram = factors[-1] @ gram @ factors[-1]
        x = x @ reduce(tf.matmul, factors)
    return x


def is_kernel(variable: tf.Variable) -> bool:
    return L.role(variable) is L.Role.KERNEL


def _zeros_like(variable: tf.Variable, *names: str) -> Slots:
    return {name: tf.Variable(tf.zeros(variable.shape), trainable=False) for name in names}


OPTIMIZERS = {"adam": Adam, "adamw": AdamW, "sgd": SGD, "muon": Muon}
STARTING_POINTS: dict[str, tuple[float, dict]] = {
    "adam": (1e-3, {}),
    "adamw": (1e-3, {}),
    "sgd": (0.01, {}),
    "muon": (2e-3, {"momentum": 0.9, "adam_rate": 0.5}),
}
"""For each optimiser, a learning rate and options that are safe on any network."""

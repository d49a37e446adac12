"""Norms over each example by itself. They store no statistics, so training and inference agree."""

from dataclasses import dataclass

import tensorflow as tf

from .base import Layer, Mode, NewVariable, Shape
from .geometry import require_counts
from .initializers import ones, zeros
from .roles import Role


@dataclass(eq=False)
class LayerNorm(Layer):
    """y = gamma · (x − mean) / √(variance + epsilon) + beta, over the last axis of any shape.

    Ba et al., "Layer Normalization".
    """

    epsilon: float = 1e-6

    def create(self, shape: Shape, new: NewVariable) -> None:
        self.gamma = new("gamma", shape[-1:], ones, role=Role.SCALE)
        self.beta = new("beta", shape[-1:], zeros, role=Role.BIAS)

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        return tf.cast(standardize(x, [-1], self.epsilon) * self.gamma + self.beta, x.dtype)


@dataclass(eq=False)
class GroupNorm(Layer):
    """As LayerNorm, with the mean and variance of each group of channels over all positions.

    Wu and He, "Group Normalization".
    """

    groups: int
    """Of neighbouring channels."""
    epsilon: float = 1e-5

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "groups")

    def create(self, shape: Shape, new: NewVariable) -> None:
        if shape[-1] % self.groups:
            raise ValueError(f"its {self.groups} groups must divide the {shape[-1]} channels")
        self.gamma = new("gamma", shape[-1:], ones, role=Role.SCALE)
        self.beta = new("beta", shape[-1:], zeros, role=Role.BIAS)

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        positions = x.shape[1:-1].num_elements()
        grouped = tf.reshape(x, [-1, positions, self.groups, x.shape[-1] // self.groups])
        y = tf.reshape(standardize(grouped, [1, 3], self.epsilon), [-1, *x.shape[1:]])
        return tf.cast(y * self.gamma + self.beta, x.dtype)


def standardize(x: tf.Tensor, axes: list[int], epsilon: float) -> tf.Tensor:
    """In float32: with its three digits, bfloat16 would lose small differences from the mean."""
    precise = tf.cast(x, tf.float32)
    centred = precise - tf.reduce_mean(precise, axes, keepdims=True)
    return centred * tf.math.rsqrt(tf.reduce_mean(centred * centred, axes, keepdims=True) + epsilon)

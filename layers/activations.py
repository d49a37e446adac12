"""Functions applied to each value by itself."""

from dataclasses import dataclass

import tensorflow as tf

from .base import Layer, Mode


@dataclass(eq=False)
class ReLU(Layer):
    """max(x, 0)"""

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        return tf.nn.relu(x)


@dataclass(eq=False)
class LeakyReLU(Layer):
    """x where it is positive, else slope · x"""

    slope: float = 0.2

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        return tf.nn.leaky_relu(x, self.slope)


@dataclass(eq=False)
class GELU(Layer):
    """x · Φ(x), with the normal distribution Φ in its tanh approximation"""

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        return tf.nn.gelu(x, approximate=True)


@dataclass(eq=False)
class QuickGELU(Layer):
    """x · sigmoid(1.702 · x), which is within 0.021 of GELU and takes fewer ops"""

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        return x * tf.sigmoid(1.702 * x)


@dataclass(eq=False)
class SiLU(Layer):
    """x · sigmoid(x)"""

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        return x * tf.sigmoid(x)


@dataclass(eq=False)
class Sigmoid(Layer):
    """1 / (1 + exp(−x))"""

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        return tf.sigmoid(x)


@dataclass(eq=False)
class Tanh(Layer):
    """tanh(x)"""

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        return tf.tanh(x)

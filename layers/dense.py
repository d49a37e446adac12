"""The fully connected layer, and the small layers that go with it."""

import math
from dataclasses import dataclass

import tensorflow as tf

from .base import Layer, Mode, NewVariable, Shape
from .initializers import Initializer, glorot_uniform, zeros
from .roles import Role


@dataclass(eq=False)
class Dense(Layer):
    """[batch, …, in] → [batch, …, width]: y = x · kernel + offset, on the last axis."""

    width: int
    bias: bool = True
    initializer: Initializer = glorot_uniform

    def create(self, shape: Shape, new: NewVariable) -> None:
        self.kernel = new("kernel", (shape[-1], self.width), self.initializer, role=Role.KERNEL)
        if self.bias:
            self.offset = new("bias", (self.width,), zeros, role=Role.BIAS)

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        return affine(x, self.kernel, self.offset if self.bias else None)


def affine(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor | None) -> tf.Tensor:
    """x · kernel + bias on the last axis, as one product of two matrices, which is quickest."""
    if x.shape.rank > 2:
        rows = affine(tf.reshape(x, [-1, x.shape[-1]]), kernel, None)
        # Not bias_add: its gradient sums in bfloat16, and is 10% off after a few thousand rows.
        rows = rows if bias is None else rows + tf.cast(bias, x.dtype)
        return tf.reshape(rows, [-1, *x.shape[1:-1], rows.shape[-1]])
    y = tf.matmul(x, tf.cast(kernel, x.dtype))
    return y if bias is None else tf.nn.bias_add(y, tf.cast(bias, x.dtype))


@dataclass(eq=False)
class Flatten(Layer):
    """[batch, h, w, channels] → [batch, h·w·channels], with channels running fastest."""

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        return tf.reshape(x, [-1, math.prod(x.shape[1:])])


@dataclass(eq=False)
class Bias(Layer):
    """y = x + offset, with one learned number for each channel."""

    initializer: Initializer = zeros

    def create(self, shape: Shape, new: NewVariable) -> None:
        self.offset = new("bias", shape[-1:], self.initializer, role=Role.BIAS)

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        return tf.nn.bias_add(x, tf.cast(self.offset, x.dtype))


@dataclass(eq=False)
class Scale(Layer):
    """y = factor · x, for a fixed factor."""

    factor: float

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        return x * self.factor

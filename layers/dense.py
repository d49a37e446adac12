"""The fully connected layer, and the small layers that go with it."""

import math
from dataclasses import dataclass

import tensorflow as tf

from .base import Layer, Mode, NewVariable, Shape
from .initializers import Initializer, glorot_uniform, zeros
from .roles import Role


@dataclass(eq=False)
class Dense(Layer):
    """[batch, in] → [batch, width]: y = x · kernel + offset."""

    width: int
    bias: bool = True
    initializer: Initializer = glorot_uniform

    def create(self, shape: Shape, new: NewVariable) -> None:
        if len(shape) != 1:
            raise ValueError("it needs vectors, so put Flatten or GlobalAvgPool before it")
        self.kernel = new("kernel", (shape[0], self.width), self.initializer, role=Role.KERNEL)
        if self.bias:
            self.offset = new("bias", (self.width,), zeros, role=Role.BIAS)

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        y = tf.matmul(x, tf.cast(self.kernel, x.dtype))
        return tf.nn.bias_add(y, tf.cast(self.offset, x.dtype)) if self.bias else y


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

from dataclasses import dataclass

import tensorflow as tf

from .base import Layer, Mode, NewVariable, Shape
from .geometry import Padding, Size, pad, pair, require_maps
from .initializers import Initializer, glorot_uniform, zeros
from .roles import Role


@dataclass(eq=False)
class Conv2D(Layer):
    """[batch, h, w, in] → [batch, h', w', width], with a kernel [rows, columns, in, width].

    y[n, i, j, o] = Σ x[n, i·stride + r, j·stride + c, k] · kernel[r, c, k, o] + offset[o]
    """

    width: int
    size: Size = 3
    stride: Size = 1
    padding: Padding = "SAME"
    bias: bool = True
    initializer: Initializer = glorot_uniform

    def create(self, shape: Shape, new: NewVariable) -> None:
        require_maps(shape)
        kernel_shape = (*pair(self.size), shape[-1], self.width)
        self.kernel = new("kernel", kernel_shape, self.initializer, role=Role.KERNEL)
        if self.bias:
            self.offset = new("bias", (self.width,), zeros, role=Role.BIAS)

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        # Variables stay float32, so that small updates add up; the input sets the compute type.
        kernel = tf.cast(self.kernel, x.dtype)
        x, padding = pad(x, self.padding)
        y = tf.nn.conv2d(x, kernel, pair(self.stride), padding)
        return tf.nn.bias_add(y, tf.cast(self.offset, x.dtype)) if self.bias else y

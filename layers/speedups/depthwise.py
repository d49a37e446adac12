"""Depthwise convolution on a CPU, going around TensorFlow's slow gradients."""

from collections.abc import Callable

import tensorflow as tf

from ..geometry import Pads, explicit_pads
from .patches import NO_PADS, mirrored_pads

WIDEST_QUICK_KERNEL = 3
"""oneDNN has quick code for the gradient of a kernel of any height, but only up to this width."""

_kernel_gradient = tf.nn.depthwise_conv2d_backprop_filter


def depthwise_conv2d(
    x: tf.Tensor, kernel: tf.Tensor, stride: int, pads: Pads, training: bool
) -> tf.Tensor:
    """With a kernel [rows, columns, 1, channels]."""
    kernel, strides = tf.reshape(kernel, [*kernel.shape[:2], -1, 1]), [1, stride, stride, 1]
    is_same = pads == explicit_pads(x.shape[1:3], kernel.shape[:2], (stride, stride), "SAME")
    if not is_same or (training and stride > 1):
        # The ops take amounts too, but with oneDNN they abort the process.
        x, pads = _padded(x, pads), NO_PADS
    padding = "VALID" if pads == NO_PADS else "SAME"

    @tf.custom_gradient
    def convolve(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            if kernel.shape[1] <= WIDEST_QUICK_KERNEL:
                dkernel = _kernel_gradient(x, kernel.shape, dy, strides, padding)
            else:
                dkernel = _kernel_gradient_in_strips(x, kernel, dy, stride, pads)
            return _input_gradient(x, kernel, dy, stride, pads), dkernel

        return tf.nn.depthwise_conv2d(x, kernel, strides, padding), gradients

    return convolve(x, kernel) if training else tf.nn.depthwise_conv2d(x, kernel, strides, padding)


def _padded(x: tf.Tensor, pads: Pads) -> tf.Tensor:
    return x if pads == NO_PADS else tf.pad(x, [(0, 0), *pads, (0, 0)])


def _input_gradient(
    x: tf.Tensor, kernel: tf.Tensor, dy: tf.Tensor, stride: int, pads: Pads
) -> tf.Tensor:
    if stride == 1:  # The forward op is the quickest.
        mirrored = tf.reverse(kernel, [0, 1])
        return depthwise_conv2d(dy, mirrored, 1, mirrored_pads(kernel.shape, pads), training=False)
    # With a stride, bfloat16 would take 7 to 40 times as long.
    kernel, dy = tf.cast(kernel, tf.float32), tf.cast(dy, tf.float32)
    strides = [1, stride, stride, 1]
    dx = tf.nn.depthwise_conv2d_backprop_input(tf.shape(x), kernel, dy, strides, "VALID")
    return tf.cast(dx, x.dtype)


def _kernel_gradient_in_strips(
    x: tf.Tensor, kernel: tf.Tensor, dy: tf.Tensor, stride: int, pads: Pads
) -> tf.Tensor:
    """A few of the kernel's columns at a time, from the part of x that they pass over."""
    rows, columns, channels, _ = kernel.shape
    with tf.control_dependencies([dy]):  # Or the copies would fill memory from the forward pass on.
        x = _padded(tf.identity(x), pads)
    strips, strides = [], [1, stride, stride, 1]
    for first in range(0, columns, WIDEST_QUICK_KERNEL):
        width = min(WIDEST_QUICK_KERNEL, columns - first)
        passed = tf.slice(x, [0, 0, first, 0], [-1, -1, x.shape[2] - columns + width, -1])
        strips.append(_kernel_gradient(passed, [rows, width, channels, 1], dy, strides, "VALID"))
    return tf.concat(strips, axis=1)

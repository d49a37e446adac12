"""Depthwise convolution on a CPU, going around TensorFlow's slow gradients."""

from collections.abc import Callable

import tensorflow as tf

LARGEST_QUICK_KERNEL = 3
"""oneDNN has quick code for the kernel's gradient up to this side, and reference code beyond."""


def depthwise_conv2d(x: tf.Tensor, kernel: tf.Tensor, stride: int) -> tf.Tensor:
    """Of padded maps, with a kernel [rows, columns, 1, channels]."""
    strides = [1, stride, stride, 1]

    @tf.custom_gradient
    def convolve(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            dx = _input_gradient(x, kernel, dy, stride)
            if max(kernel.shape[:2]) > LARGEST_QUICK_KERNEL:
                return dx, _kernel_gradient(x, kernel, dy, stride)
            return dx, tf.nn.depthwise_conv2d_backprop_filter(x, kernel.shape, dy, strides, "VALID")

        return tf.nn.depthwise_conv2d(x, kernel, strides, "VALID"), gradients

    return convolve(x, tf.reshape(kernel, [*kernel.shape[:2], -1, 1]))


def _input_gradient(x: tf.Tensor, kernel: tf.Tensor, dy: tf.Tensor, stride: int) -> tf.Tensor:
    # With a stride, bfloat16 takes 7 to 40 times as long as float32.
    dtype = x.dtype if stride == 1 else tf.float32
    dx = tf.nn.depthwise_conv2d_backprop_input(
        tf.shape(x), tf.cast(kernel, dtype), tf.cast(dy, dtype), [1, stride, stride, 1], "VALID"
    )
    return tf.cast(dx, x.dtype)


def _kernel_gradient(x: tf.Tensor, kernel: tf.Tensor, dy: tf.Tensor, stride: int) -> tf.Tensor:
    """It is itself a depthwise convolution, of each map of each image with its own map of dy."""
    rows, columns, channels, _ = kernel.shape
    spread = _with_gaps(dy, stride)[:, : x.shape[1] - rows + 1, : x.shape[2] - columns + 1]
    image, kernels = _as_channels(x)[None], _as_channels(spread)[..., None]
    each = tf.nn.depthwise_conv2d(image, kernels, [1, 1, 1, 1], "VALID")
    each = tf.reshape(tf.cast(each, tf.float32), [rows, columns, -1, channels])
    return tf.cast(tf.reduce_sum(each, axis=2)[..., None], x.dtype)


def _with_gaps(maps: tf.Tensor, stride: int) -> tf.Tensor:
    """Each pixel followed by stride − 1 zeros along both axes."""
    if stride == 1:
        return maps
    _, height, width, channels = maps.shape
    gap, none = (0, stride - 1), (0, 0)
    padded = tf.pad(tf.reshape(maps, [-1, 1, width, 1, channels]), [none, gap, none, gap, none])
    return tf.reshape(padded, [-1, height * stride, width * stride, channels])


def _as_channels(maps: tf.Tensor) -> tf.Tensor:
    """[batch, h, w, channels] → [h, w, batch·channels]"""
    return tf.reshape(tf.transpose(maps, [1, 2, 0, 3]), [*maps.shape[1:3], -1])

"""A formula on each value as one pass over memory, compiled by XLA."""

from collections.abc import Callable

import tensorflow as tf


def in_one_pass(formula: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor) -> tf.Tensor:
    """The gradient is one pass too. It works `formula` out again, so only `x` is stored."""

    def value(x: tf.Tensor) -> tf.Tensor:
        return tf.cast(formula(tf.cast(x, tf.float32)), x.dtype)

    def gradient(x: tf.Tensor, dy: tf.Tensor) -> tf.Tensor:
        return tf.gradients(value(x), x, dy)[0]

    forward, backward = (
        tf.function(function, jit_compile=True, autograph=False) for function in (value, gradient)
    )

    @tf.custom_gradient
    def apply(x: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        return forward(x), lambda dy: backward(x, dy)

    return apply(x)

"""A formula of many small ops as a pass or two over memory, compiled by XLA."""

from collections.abc import Callable
from functools import cache

import tensorflow as tf

Formula = Callable[..., tf.Tensor]

SMALLEST_COMPILED = 2**14
"""On fewer values than this, calling into XLA costs more than it saves."""


def is_too_small_to_compile(x: tf.Tensor) -> bool:
    """A trace that serves every batch size is judged by one example."""
    return (x.shape[0] or 1) * x.shape[1:].num_elements() < SMALLEST_COMPILED


def in_one_pass(formula: Formula, x: tf.Tensor, *others: tf.Tensor) -> tf.Tensor:
    """formula(x in float32, *others), in the type of `x`.

    The gradient is compiled too. It works `formula` out again, so only the inputs are stored.
    """
    forward, backward = _compiled(formula)

    @tf.custom_gradient
    def apply(*inputs: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        # Or the tape would trace a gradient of its own, which is never used.
        return forward(*map(tf.stop_gradient, inputs)), lambda dy: backward(dy, *inputs)

    return apply(x, *others)


@cache
def _compiled(formula: Formula) -> list[Callable]:
    """Layers that share a formula and a shape are compiled once."""

    def value(x: tf.Tensor, *others: tf.Tensor) -> tf.Tensor:
        return tf.cast(formula(tf.cast(x, tf.float32), *others), x.dtype)

    def gradients(dy: tf.Tensor, *inputs: tf.Tensor) -> list[tf.Tensor]:
        return tf.gradients(value(*inputs), list(inputs), dy, unconnected_gradients="zero")

    return [tf.function(each, jit_compile=True, autograph=False) for each in (value, gradients)]

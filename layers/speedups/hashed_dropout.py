"""Dropout as one pass over memory, compiled by XLA."""

from collections.abc import Callable

import tensorflow as tf


def dropout(x: tf.Tensor, rate: float, key: tf.Tensor) -> tf.Tensor:
    """The mask is a hash of each position. The gradient hashes again, so none is ever stored."""
    seeds = tf.random.stateless_uniform([2], key, None, None, tf.uint32)

    masked = _masked.get_concrete_function(tf.TensorSpec(x.shape, x.dtype), seeds, rate)

    @tf.custom_gradient
    def drop(x: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        return masked(x, seeds, rate), lambda dy: masked(dy, seeds, rate)

    return drop(tf.convert_to_tensor(x))


@tf.function(jit_compile=True, autograph=False)
def _masked(x: tf.Tensor, seeds: tf.Tensor, rate: float) -> tf.Tensor:
    bits = tf.cast(tf.range(tf.size(x)), tf.uint32)
    # Each multiplication carries low bits up, and each shift brings high bits back down.
    for seed, multiplier in zip(tf.unstack(seeds), (0x85EBCA6B, 0xC2B2AE35), strict=True):
        bits = (bits + seed) * multiplier
        bits = tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, 15))
    keep = tf.reshape(bits * 0x9E3779B1 >= int(rate * 2**32), tf.shape(x))
    return tf.cast(tf.where(keep, tf.cast(x, tf.float32) * (1 / (1 - rate)), 0.0), x.dtype)

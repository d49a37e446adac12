"""Batch norm on a batch's own statistics and the activation after it, compiled by XLA.

That takes a few passes in the order of memory. oneDNN's op takes a few channels at a time, which
wastes the cache on a wide map, and leaves the activation a pass of its own each way.
"""

from collections.abc import Callable, Sequence
from functools import cache

import tensorflow as tf

from ... import layers as L
from .patches import as_rows

Tensors = Sequence[tf.Tensor]
Activation = Callable[[], L.Layer] | None


def activated_norm(x: tf.Tensor, norm: L.BatchNorm, activation: Activation) -> Tensors:
    """activation(norm(x)), and the batch's mean and variance."""
    forward, backward = _compiled(activation, norm.epsilon)

    @tf.custom_gradient
    def apply(*inputs: tf.Tensor) -> tuple[Tensors, Callable]:
        y, *moments = forward(*map(tf.stop_gradient, inputs))
        return [y, *moments], lambda dy, *_: backward(dy, *inputs, *moments)

    gamma = tf.convert_to_tensor(norm.gamma) if norm.scale else tf.ones(x.shape[-1])
    return apply(x, gamma, norm.beta.value())


@cache
def _compiled(activation: Activation, epsilon: float) -> list[Callable]:
    def activate(z: tf.Tensor) -> tf.Tensor:
        return activation().compute(z, L.Mode()) if activation else z

    def forward(x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor) -> Tensors:
        mean = tf.reduce_mean(as_rows(x), axis=0)
        variance = tf.reduce_mean(as_rows(tf.square(x - mean)), axis=0)
        z = (x - mean) * (gamma * tf.math.rsqrt(variance + epsilon)) + beta
        return activate(z), mean, variance

    def backward(dy: tf.Tensor, x: tf.Tensor, *per_channel: tf.Tensor) -> Tensors:
        gamma, beta, mean, variance = per_channel
        count, inverse = x.shape[:-1].num_elements(), tf.math.rsqrt(variance + epsilon)
        z = (x - mean) * (gamma * inverse) + beta
        (dz,) = tf.gradients(activate(z), z, dy)
        dbeta = tf.reduce_sum(as_rows(dz), axis=0)
        # Σ dz · (x − mean). Writing x − mean would take a pass, and keeping it a map's memory.
        dgamma = (tf.reduce_sum(as_rows(dz * x), axis=0) - mean * dbeta) * inverse
        # The mean and the variance depend on x too, and each takes its share of dz away.
        dx = (dz - dbeta / count - (x - mean) * (inverse * dgamma / count)) * (gamma * inverse)
        return dx, dgamma, dbeta

    return [tf.function(each, jit_compile=True, autograph=False) for each in (forward, backward)]

"""Stand-ins for the layers of a transformer."""

from collections.abc import Callable
from functools import cache

import tensorflow as tf

from ... import layers as L
from .costs import has_short_vectors
from .elementwise import is_too_small_to_compile
from .stand_ins import StandIn, dense, once_if


class FoldedAttention(StandIn):
    """Attention with the queries' scale, and any LayerScale after it, folded into the kernels."""

    def __init__(self, *replaced: L.Layer, fixed: bool, on_cpu: bool) -> None:
        super().__init__(*replaced)
        self.fixed, self.on_cpu = fixed, on_cpu

    def weights(self, dtype: tf.DType) -> list[tuple[tf.Tensor, tf.Tensor]]:
        """The kernel and bias for q, k, v and the output."""
        layer, *followers = self.replaced
        with once_if(self.fixed):
            kernels = [*tf.split(layer.qkv_kernel, 3, axis=1), layer.output_kernel]
            biases = [*tf.split(layer.qkv_bias, 3), layer.output_bias]
            depth = layer.input_shape[-1] // layer.heads
            scales = [depth**-0.5, 1.0, 1.0, followers[0].gamma if followers else 1.0]
            return [
                (tf.cast(kernel * scale, dtype), tf.cast(bias * scale, dtype))
                for kernel, bias, scale in zip(kernels, biases, scales, strict=True)
            ]

    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        heads = self.replaced[0].heads
        *inputs, output = self.weights(x.dtype)
        # Three products need no pass over memory to split their result.
        qkv = [dense(x, *weights, mode, self.on_cpu) for weights in inputs]
        is_compiled = self.on_cpu and has_short_vectors(x.dtype) and not is_too_small_to_compile(x)
        if is_compiled and not mode.training:
            mixed = _compiled_mixing(heads)(*qkv)
        else:
            q, k, v = (_by_head(each, heads) for each in qkv)
            softmax = _softmax if mode.training and self.on_cpu else tf.nn.softmax
            mixed = _joined(tf.matmul(softmax(tf.matmul(q, k, transpose_b=True)), v))
        return dense(mixed, *output, mode, self.on_cpu)


@cache
def _compiled_mixing(heads: int) -> Callable:
    """Dividing by the softmax's sum comes last, where there are fewer values to divide."""

    def mix(*qkv: tf.Tensor) -> tf.Tensor:
        q, k, v = (_by_head(each, heads) for each in qkv)
        scores = tf.matmul(q, k, transpose_b=True)
        weights = tf.exp(scores - tf.reduce_max(scores, -1, keepdims=True))
        return _joined(tf.matmul(weights, v) / tf.reduce_sum(weights, -1, keepdims=True))

    return tf.function(mix, jit_compile=True, autograph=False)


def _by_head(x: tf.Tensor, heads: int) -> tf.Tensor:
    _, tokens, width = x.shape
    return tf.transpose(tf.reshape(x, [-1, tokens, heads, width // heads]), [0, 2, 1, 3])


def _joined(x: tf.Tensor) -> tf.Tensor:
    _, heads, tokens, depth = x.shape
    return tf.reshape(tf.transpose(x, [0, 2, 1, 3]), [-1, tokens, heads * depth])


class OnlyFirstToken(StandIn):
    """[batch, tokens, width] → [batch, 1, width], where nothing later reads the others."""

    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        return x[:, :1]


class FixedPositions(StandIn):
    """The table is resampled while tracing, and not in each call."""

    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        with tf.init_scope():
            table = tf.cast(self.replaced[0].resampled(*x.shape[1:3]), x.dtype)
        return x + table


@tf.custom_gradient
def _softmax(scores: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """The op sums in float32 by itself, so it needs no casts around it."""
    shares = tf.nn.softmax(scores)
    return shares, lambda dy: _softmax_gradient(shares, dy)


@tf.function(jit_compile=True, autograph=False)
def _softmax_gradient(shares: tf.Tensor, dy: tf.Tensor) -> tf.Tensor:
    y, precise = tf.cast(shares, tf.float32), tf.cast(dy, tf.float32)
    return tf.cast(y * (precise - tf.reduce_sum(precise * y, -1, keepdims=True)), dy.dtype)

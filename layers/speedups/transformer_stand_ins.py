"""Stand-ins for the layers of a transformer."""

import tensorflow as tf

from ... import layers as L
from ..example_norms import standardize
from .stand_ins import SMALLEST_COMPILED, StandIn, finish, once_if


class FoldedAttention(StandIn):
    """Attention with the queries' scale, and any LayerScale after it, folded into the kernels."""

    def __init__(self, *replaced: L.Layer, fixed: bool) -> None:
        super().__init__(*replaced)
        self.fixed = fixed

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
        (_, tokens, width), heads = x.shape, self.replaced[0].heads
        *inputs, output = self.weights(x.dtype)

        def project(rows: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
            return finish(tf.matmul(rows, kernel), bias, relu=False, precise_gradient=mode.training)

        def by_head(rows: tf.Tensor) -> tf.Tensor:
            return tf.transpose(tf.reshape(rows, [-1, tokens, heads, width // heads]), [0, 2, 1, 3])

        # Three products need no pass over memory to split their result.
        rows = tf.reshape(x, [-1, width])
        q, k, v = (by_head(project(rows, *weights)) for weights in inputs)
        # The softmax op sums in float32 by itself, so the casts around it can go.
        mixed = tf.matmul(tf.nn.softmax(tf.matmul(q, k, transpose_b=True)), v)
        rows = tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [-1, width])
        return tf.reshape(project(rows, *output), [-1, tokens, width])


class FixedPositions(StandIn):
    """The table is resampled while tracing, and not in each call."""

    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        with tf.init_scope():
            table = tf.cast(self.replaced[0].resampled(*x.shape[1:3]), x.dtype)
        return x + table


class CompiledLayerNorm(StandIn):
    """For inference: the statistics, the scaling and both casts as one XLA island."""

    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        (norm,) = self.replaced
        # By one example's size, as a trace for inference serves every batch size.
        if x.shape[1:].num_elements() < SMALLEST_COMPILED:
            return norm.compute(x, mode)
        return _layer_norm(x, norm.gamma.value(), norm.beta.value(), norm.epsilon)


@tf.function(jit_compile=True, autograph=False)
def _layer_norm(x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, epsilon: float) -> tf.Tensor:
    """One function for all the norms of a network, so that each shape is compiled once."""
    return tf.cast(standardize(x, [-1], epsilon) * gamma + beta, x.dtype)

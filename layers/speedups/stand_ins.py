"""Layers that stand in for plain ones and compute the same thing sooner. They own no variables."""

from contextlib import nullcontext

import tensorflow as tf

from ... import layers as L
from ..geometry import pair
from . import cheapest_conv
from .elementwise import in_one_pass
from .hashed_dropout import dropout

SMALLEST_COMPILED = 2**14
"""On fewer values than this, calling into XLA costs more than it saves."""


class StandIn(L.Layer):
    def __init__(self, *replaced: L.Layer) -> None:
        super().__init__()
        self.replaced = replaced
        self.path = replaced[0].path


class Linear(StandIn):
    """A convolution or dense layer, with any batch norm on stored statistics folded into it."""

    def __init__(self, *replaced: L.Layer, fixed: bool) -> None:
        super().__init__(*replaced)
        self.fixed = fixed
        self.relu = isinstance(replaced[-1], L.ReLU)

    def weights(self, dtype: tf.DType) -> tuple[tf.Tensor, tf.Tensor | None]:
        """norm(x·kernel + bias) = x·(kernel·scale) + (bias − mean)·scale + beta"""
        layer, *rest = self.replaced
        # Under init_scope the work is done now, once, and not in each call of the traced function.
        with tf.init_scope() if self.fixed else nullcontext():
            kernel, bias = layer.kernel.value(), layer.offset.value() if layer.bias else None
            if rest and isinstance(norm := rest[0], L.BatchNorm):
                scale = norm.gamma * tf.math.rsqrt(norm.variance + norm.epsilon)
                centred = -norm.mean if bias is None else bias - norm.mean
                kernel, bias = kernel * scale, centred * scale + norm.beta
            return tf.cast(kernel, dtype), None if bias is None else tf.cast(bias, dtype)


class FoldedConv(Linear):
    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        layer, (kernel, bias) = self.replaced[0], self.weights(x.dtype)
        return cheapest_conv.finish(layer.convolve(x, kernel), bias, self.relu)


class CheapestConv(Linear):
    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        layer, (kernel, bias) = self.replaced[0], self.weights(x.dtype)
        stride = pair(layer.stride)
        return cheapest_conv.conv2d(
            x, kernel, stride, layer.padding, bias, self.relu, mode.training
        )


class FoldedDense(Linear):
    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        kernel, bias = self.weights(x.dtype)
        rows = cheapest_conv.finish(
            tf.matmul(tf.reshape(x, [-1, x.shape[-1]]), kernel), bias, self.relu
        )
        return tf.reshape(rows, [-1, *x.shape[1:-1], rows.shape[-1]])


class InFloat32(StandIn):
    """For the output layer: bfloat16 logits have under three digits, so classes would tie."""

    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        return self.replaced[0].compute(tf.cast(x, tf.float32), mode)


class FusedBatchNorm(StandIn):
    """Batch norm in training, as one op forward and one backward."""

    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        (norm,) = self.replaced
        if x.shape[:-1].num_elements() in (None, 1):
            return norm.compute(x, mode)
        y, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
            x=x,
            scale=norm.gamma if norm.scale else tf.ones(x.shape[-1]),
            offset=norm.beta,
            mean=norm.mean,
            variance=norm.variance,
            epsilon=norm.epsilon,
            exponential_avg_factor=1 - norm.momentum,
        )
        norm.mean.assign(mean, read_value=False)
        norm.variance.assign(variance, read_value=False)
        return y


class CompiledActivation(StandIn):
    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        (layer,) = self.replaced
        if _is_too_small_to_compile(x):
            return layer.compute(x, mode)
        return in_one_pass(lambda x: layer.compute(x, mode), x)


class HashedDropout(StandIn):
    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        (layer,) = self.replaced
        if _is_too_small_to_compile(x):
            return layer.compute(x, mode)
        return dropout(x, layer.rate, L.layer_key(layer, mode))


def _is_too_small_to_compile(x: tf.Tensor) -> bool:
    return (x.shape.num_elements() or 0) < SMALLEST_COMPILED

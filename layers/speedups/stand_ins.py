"""Layers that stand in for plain ones and compute the same thing sooner. They own no variables."""

from contextlib import AbstractContextManager, nullcontext

import tensorflow as tf

from ... import layers as L
from ..geometry import pair
from . import cheapest_conv
from .depthwise import depthwise_conv2d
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
    """A convolution or dense layer, with a batch norm at rest or a LayerScale folded into it."""

    def __init__(self, *replaced: L.Layer, fixed: bool) -> None:
        super().__init__(*replaced)
        self.fixed = fixed
        self.relu = isinstance(replaced[-1], L.ReLU)

    def weights(self, dtype: tf.DType) -> tuple[tf.Tensor, tf.Tensor | None]:
        """norm(x·kernel + bias) = x·(kernel·scale) + (bias − mean)·scale + beta"""
        layer, *rest = self.replaced
        with once_if(self.fixed):
            kernel, bias = layer.kernel.value(), layer.offset.value() if layer.bias else None
            if rest and isinstance(norm := rest[0], L.BatchNorm):
                scale = norm.gamma * tf.math.rsqrt(norm.variance + norm.epsilon)
                centred = -norm.mean if bias is None else bias - norm.mean
                kernel, bias = kernel * scale, centred * scale + norm.beta
            if rest and isinstance(factor := rest[0], L.LayerScale):
                kernel, bias = kernel * factor.gamma, None if bias is None else bias * factor.gamma
            return tf.cast(kernel, dtype), None if bias is None else tf.cast(bias, dtype)


class FoldedConv(Linear):
    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        layer, (kernel, bias) = self.replaced[0], self.weights(x.dtype)
        is_grouped = layer.groups > 1
        return finish(layer.convolve(x, kernel), bias, self.relu, mode.training and is_grouped)


class CheapestConv(Linear):
    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        layer, (kernel, bias) = self.replaced[0], self.weights(x.dtype)
        stride = pair(layer.stride)
        return cheapest_conv.conv2d(
            x, kernel, stride, layer.padding, bias, self.relu, mode.training
        )


class TrainedDepthwise(Linear):
    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        layer, (kernel, bias) = self.replaced[0], self.weights(x.dtype)
        stride = pair(layer.stride)
        pads = cheapest_conv.explicit_pads(x.shape[1:3], pair(layer.size), stride, layer.padding)
        y = depthwise_conv2d(tf.pad(x, [(0, 0), *pads, (0, 0)]), kernel, stride[0])
        return finish(y, bias, self.relu, mode.training)


class FoldedDense(Linear):
    """oneDNN does the product, bias and activation in one pass if no reshape comes between."""

    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        kernel, bias = self.weights(x.dtype)
        is_matrix = x.shape.rank == 2
        rows = x if is_matrix else tf.reshape(x, [-1, x.shape[-1]])
        y = finish(tf.matmul(rows, kernel), bias, self.relu, mode.training and not is_matrix)
        if isinstance(last := self.replaced[-1], L.ExactGELU):
            y = last.compute(y, mode)
        return y if is_matrix else tf.reshape(y, [-1, *x.shape[1:-1], y.shape[-1]])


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


def finish(y: tf.Tensor, bias: tf.Tensor | None, relu: bool, precise_gradient: bool) -> tf.Tensor:
    """The gradient of bias_add sums in bfloat16, and that of a plain sum in float32."""
    if precise_gradient and bias is not None:
        return cheapest_conv.finish(y + bias, None, relu)
    return cheapest_conv.finish(y, bias, relu)


def once_if(fixed: bool) -> AbstractContextManager:
    """Under init_scope the work is done now, once, and not in each call of the traced function."""
    return tf.init_scope() if fixed else nullcontext()


def _is_too_small_to_compile(x: tf.Tensor) -> bool:
    return (x.shape.num_elements() or 0) < SMALLEST_COMPILED

"""Layers that stand in for plain ones and compute the same thing sooner. They own no variables."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import tensorflow as tf

from ... import layers as L
from ..geometry import explicit_pads, pair
from . import cheapest_conv
from .costs import has_short_vectors
from .depthwise import depthwise_conv2d
from .elementwise import in_one_pass, is_too_small_to_compile
from .fused_norm import batch_norm
from .patches import as_rows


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
        follower = rest[0] if rest else None
        with once_if(self.fixed):
            kernel, bias = layer.kernel.value(), layer.offset.value() if layer.bias else None
            if isinstance(follower, L.BatchNorm):
                scale = follower.gamma * tf.math.rsqrt(follower.variance + follower.epsilon)
                centred = -follower.mean if bias is None else bias - follower.mean
                kernel, bias = kernel * scale, centred * scale + follower.beta
            if isinstance(follower, L.LayerScale):
                scale = follower.gamma
                kernel, bias = kernel * scale, None if bias is None else bias * scale
            return tf.cast(kernel, dtype), None if bias is None else tf.cast(bias, dtype)


class FoldedConv(Linear):
    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        layer = self.replaced[0]
        # With groups, the gradients' ops may round every partial sum to their own type.
        dtype = tf.float32 if mode.training and layer.groups > 1 else x.dtype
        kernel, bias = self.weights(dtype)
        y = cheapest_conv.finish(layer.convolve(tf.cast(x, dtype), kernel), bias, self.relu)
        return tf.cast(y, x.dtype)


class CheapestConv(Linear):
    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        layer, (kernel, bias) = self.replaced[0], self.weights(x.dtype)
        stride = pair(layer.stride)
        return cheapest_conv.conv2d(
            x, kernel, stride, layer.padding, bias, self.relu, mode.training
        )


class Depthwise(Linear):
    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        layer, (kernel, bias) = self.replaced[0], self.weights(x.dtype)
        stride = pair(layer.stride)
        pads = explicit_pads(x.shape[1:3], pair(layer.size), stride, layer.padding)
        y = depthwise_conv2d(x, kernel, stride[0], pads, mode.training)
        return finish(y, bias, self.relu, mode.training)


class FoldedDense(Linear):
    def __init__(self, *replaced: L.Layer, fixed: bool, on_cpu: bool) -> None:
        super().__init__(*replaced, fixed=fixed)
        self.on_cpu = on_cpu

    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        last = self.replaced[-1]
        activation = last if type(last) in (L.ReLU, L.ExactGELU) else None
        return dense(x, *self.weights(x.dtype), mode, self.on_cpu, activation)


class InFloat32(StandIn):
    """For the output layer: bfloat16 logits have under three digits, so classes would tie."""

    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        return self.replaced[0].compute(tf.cast(x, tf.float32), mode)


class FusedBatchNorm(StandIn):
    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        (norm,) = self.replaced
        if x.shape[:-1].num_elements() in (None, 1):
            return norm.compute(x, mode)
        y, mean, variance = batch_norm(x, norm, norm.momentum)
        norm.mean.assign(mean, read_value=False)
        norm.variance.assign(variance, read_value=False)
        return y


def dense(
    x: tf.Tensor,
    kernel: tf.Tensor,
    bias: tf.Tensor | None,
    mode: L.Mode,
    on_cpu: bool,
    activation: L.Layer | None = None,
) -> tf.Tensor:
    """oneDNN does the product, bias and activation in one pass if no reshape comes between.

    With short vectors, that op is a fifth slower on many rows than the product and a pass after it.
    """
    is_matrix, shape = x.shape.rank == 2, [-1, *x.shape[1:-1], kernel.shape[-1]]
    y, has_gelu = tf.matmul(x if is_matrix else as_rows(x), kernel), type(activation) is L.ExactGELU
    if on_cpu and has_short_vectors(x.dtype) and not is_matrix:
        y = tf.reshape(y, shape)
        if has_gelu and bias is not None and not is_too_small_to_compile(y):
            return in_one_pass(_gelu_of_sum, y, bias)
    y = finish(y, bias, relu=False, precise_gradient=mode.training and not is_matrix)
    y = activation.compute(y, mode) if activation else y
    return y if is_matrix else tf.reshape(y, shape)


def _gelu_of_sum(y: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    return L.ExactGELU().compute(y + bias, L.Mode())


def finish(y: tf.Tensor, bias: tf.Tensor | None, relu: bool, precise_gradient: bool) -> tf.Tensor:
    if precise_gradient and bias is not None:
        return cheapest_conv.finish(_add_bias(y, bias), None, relu)
    return cheapest_conv.finish(y, bias, relu)


@tf.custom_gradient
def _add_bias(y: tf.Tensor, bias: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """The op's own gradient sums in bfloat16, and is 10% off after a few thousand rows."""
    return tf.nn.bias_add(y, bias), lambda dy: (dy, cheapest_conv.channel_sums(dy))


def once_if(fixed: bool) -> AbstractContextManager:
    """Under init_scope the work is done now, once, and not in each call of the traced function."""
    return tf.init_scope() if fixed else nullcontext()

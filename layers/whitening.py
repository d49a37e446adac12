"""A fixed first convolution that removes the correlation between neighbouring pixels."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from .base import Layer, Mode, NewVariable, Shape, walk
from .geometry import require_maps
from .initializers import zeros
from .roles import Role


@dataclass(eq=False)
class PatchWhitening(Layer):
    """[batch, h, w, c] → [batch, h − size + 1, w − size + 1, 2·size²·c]

    Projects each patch on the principal axes of all patches, scaled to unit variance, and on their
    negatives, so that a ReLU after it loses nothing. `fit_whitening` sets the kernel from data; the
    trainer calls it when a run starts.
    """

    size: int = 2
    epsilon: float = 5e-4

    def create(self, shape: Shape, new: NewVariable) -> None:
        require_maps(shape)
        patch = (self.size, self.size, shape[-1])
        kernel_shape = (*patch, 2 * int(np.prod(patch)))
        self.kernel = new("kernel", kernel_shape, zeros, trainable=False, role=Role.KERNEL)

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        return tf.nn.conv2d(x, tf.cast(self.kernel, x.dtype), 1, "VALID")


def blank_whitening(net: Layer) -> list[PatchWhitening]:
    """The whitening layers that have not seen data yet."""
    layers = [layer for _, layer in walk(net) if isinstance(layer, PatchWhitening)]
    return [layer for layer in layers if not layer.kernel.numpy().any()]


def fit_whitening(net: Layer, inputs: tf.Tensor) -> None:
    """Fit each whitening layer that is still blank to what reaches it when `net` gets `inputs`."""
    blank = blank_whitening(net)

    def fit(layer: Layer, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        if not blank:  # The rest of the network has nothing to learn from this pass.
            return tf.zeros((0, *layer.output_shape))
        if layer in blank:
            blank.remove(layer)
            layer.kernel.assign(_whitening_kernel(x, layer.size, layer.epsilon))
        return layer.compute(x, mode)

    net(inputs, Mode(tap=fit))


def _whitening_kernel(x: tf.Tensor, size: int, epsilon: float) -> tf.Tensor:
    patches = tf.image.extract_patches(x, [1, size, size, 1], [1] * 4, [1] * 4, "VALID")
    patches = tf.reshape(patches, [-1, patches.shape[-1]])
    covariance = tf.matmul(patches, patches, transpose_a=True) / len(patches)
    variances, axes = tf.linalg.eigh(covariance)
    kernel = axes * tf.math.rsqrt(tf.nn.relu(variances) + epsilon)
    return tf.reshape(tf.concat([kernel, -kernel], axis=1), [size, size, x.shape[-1], -1])

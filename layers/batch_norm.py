from dataclasses import dataclass

import tensorflow as tf

from .base import Layer, Mode, NewVariable, Shape
from .initializers import ones, zeros
from .roles import Role


@dataclass(eq=False)
class BatchNorm(Layer):
    """y = gamma · (x − mean) / √(variance + epsilon) + beta for each channel, on maps or vectors.

    Training uses the batch's own mean and variance, and moves the stored ones towards them.
    Inference uses the stored ones. They trail by about 1 / (1 − momentum) steps, so in a short run
    the trainer measures them afresh. (Ioffe and Szegedy, "Batch Normalization", 2015.)
    """

    momentum: float = 0.99
    epsilon: float = 1e-3
    scale: bool = True

    def create(self, shape: Shape, new: NewVariable) -> None:
        channels = shape[-1:]
        self.gamma = new("gamma", channels, ones, role=Role.SCALE) if self.scale else 1.0
        self.beta = new("beta", channels, zeros, role=Role.BIAS)
        self.mean = new("mean", channels, zeros, trainable=False, role=Role.STATISTIC)
        self.variance = new("variance", channels, ones, trainable=False, role=Role.STATISTIC)

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        precise = tf.cast(x, tf.float32)
        if mode.training:
            mean, variance = self.moments(precise)
            self.remember(mean, variance, x)
        else:
            mean, variance = self.mean, self.variance
        return tf.cast(self.normalize(precise, mean, variance), x.dtype)

    def moments(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.nn.moments(x, axes=list(range(x.shape.rank - 1)))

    def remember(self, mean: tf.Tensor, variance: tf.Tensor, x: tf.Tensor) -> None:
        # n values understate the variance by (n − 1) / n. One alone shows none: store nothing.
        n = tf.cast(tf.size(x) // x.shape[-1], tf.float32)
        rate, unbiased = (1 - self.momentum) * tf.sign(n - 1), variance * n / tf.maximum(n - 1, 1)
        self.mean.assign_add(rate * (mean - self.mean))
        self.variance.assign_add(rate * (unbiased - self.variance))

    def normalize(self, x: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
        return (x - mean) * (self.gamma * tf.math.rsqrt(variance + self.epsilon)) + self.beta

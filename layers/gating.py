"""Layers that multiply each channel by a learned factor."""

from dataclasses import dataclass

import tensorflow as tf

from .activations import HardSigmoid, ReLU, Sigmoid, SiLU
from .base import Layer, Mode, NewVariable, Shape
from .dense import affine
from .geometry import require_choice, require_counts, require_maps
from .initializers import constant, glorot_uniform, zeros
from .roles import Role

FUNCTIONS = {"relu": ReLU, "silu": SiLU, "sigmoid": Sigmoid, "hard_sigmoid": HardSigmoid}


@dataclass(eq=False)
class LayerScale(Layer):
    """y = gamma · x, with one learned number for each channel.

    Touvron et al., "Going deeper with Image Transformers".
    """

    initial: float = 1e-5
    """Small, so that a residual block starts as nearly the identity."""

    def create(self, shape: Shape, new: NewVariable) -> None:
        self.gamma = new("gamma", shape[-1:], constant(self.initial), role=Role.SCALE)

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        # The gradient of gamma sums over every position, which needs float32.
        return tf.cast(tf.cast(x, tf.float32) * self.gamma, x.dtype)


@dataclass(eq=False)
class SqueezeExcite(Layer):
    """[batch, h, w, channels] → the same: y = x · gate(expand(activation(reduce(each map's mean))))

    Hu et al., "Squeeze-and-Excitation Networks".
    """

    hidden: int
    """The width between the two linear layers, reduce and expand."""
    activation: str = "relu"
    gate: str = "sigmoid"
    """This and the activation are each relu, silu, sigmoid or hard_sigmoid."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "hidden")
        require_choice(self, "activation", FUNCTIONS)
        require_choice(self, "gate", FUNCTIONS)

    def create(self, shape: Shape, new: NewVariable) -> None:
        require_maps(shape)
        wide, narrow = shape[-1], self.hidden
        self.reduce_kernel = new("reduce_kernel", (wide, narrow), glorot_uniform, role=Role.KERNEL)
        self.reduce_bias = new("reduce_bias", (narrow,), zeros, role=Role.BIAS)
        self.expand_kernel = new("expand_kernel", (narrow, wide), glorot_uniform, role=Role.KERNEL)
        self.expand_bias = new("expand_bias", (wide,), zeros, role=Role.BIAS)

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        activation, gate = FUNCTIONS[self.activation](), FUNCTIONS[self.gate]()
        means = tf.reduce_mean(tf.cast(x, tf.float32), axis=[1, 2])
        hidden = activation.compute(affine(means, self.reduce_kernel, self.reduce_bias), mode)
        factors = gate.compute(affine(hidden, self.expand_kernel, self.expand_bias), mode)
        return x * tf.reshape(tf.cast(factors, x.dtype), [-1, 1, 1, x.shape[-1]])

"""Layers on `tf.nn` and `tf.Variable`. Images are NHWC: [batch, height, width, channels]."""

from . import initializers
from .activations import GELU, LeakyReLU, QuickGELU, ReLU, Sigmoid, SiLU, Tanh
from .base import Layer, Mode, NewVariable, Shape, children, freeze, walk
from .batch_norm import BatchNorm
from .building import ShapeError, build, sketch, trainable_variables, variables
from .composition import Branches, Residual, Sequential
from .convolution import Conv2D
from .dense import Bias, Dense, Flatten, Scale
from .description import UnknownLayerError, describe, rebuild, with_defaults
from .dropout import Dropout, layer_key
from .pooling import AdaptiveAvgPool, AvgPool, GlobalAvgPool, GlobalMaxPool, MaxPool
from .roles import Role, role
from .whitening import PatchWhitening, blank_whitening, fit_whitening

__all__ = [
    "GELU",
    "AdaptiveAvgPool",
    "AvgPool",
    "BatchNorm",
    "Bias",
    "Branches",
    "Conv2D",
    "Dense",
    "Dropout",
    "Flatten",
    "GlobalAvgPool",
    "GlobalMaxPool",
    "Layer",
    "LeakyReLU",
    "MaxPool",
    "Mode",
    "NewVariable",
    "PatchWhitening",
    "QuickGELU",
    "ReLU",
    "Residual",
    "Role",
    "Scale",
    "Sequential",
    "Shape",
    "ShapeError",
    "SiLU",
    "Sigmoid",
    "Tanh",
    "UnknownLayerError",
    "blank_whitening",
    "build",
    "children",
    "describe",
    "fit_whitening",
    "freeze",
    "initializers",
    "layer_key",
    "rebuild",
    "role",
    "sketch",
    "trainable_variables",
    "variables",
    "walk",
    "with_defaults",
]

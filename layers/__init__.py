"""Layers on `tf.nn` and `tf.Variable`. Images are NHWC: [batch, height, width, channels]."""

from . import initializers
from .activations import (
    GELU,
    ExactGELU,
    HardSigmoid,
    HardSwish,
    LeakyReLU,
    QuickGELU,
    ReLU,
    Sigmoid,
    SiLU,
    Tanh,
)
from .attention import MultiHeadAttention
from .base import Layer, Mode, NewVariable, Shape, children, freeze, walk
from .batch_norm import BatchNorm
from .building import ShapeError, build, sketch, trainable_variables, variables
from .composition import Branches, Residual, Sequential
from .convolution import Conv2D, Conv2DTranspose
from .dense import Bias, Dense, Flatten, Scale
from .depths import PooledDepths
from .description import UnknownLayerError, describe, rebuild, with_defaults
from .dropout import Dropout, StochasticDepth, layer_key
from .embeddings import FirstToken, PatchEmbedding, PositionEmbedding, Tokens
from .example_norms import GroupNorm, LayerNorm
from .gating import LayerScale, SqueezeExcite
from .pooling import AdaptiveAvgPool, AvgPool, GlobalAvgPool, GlobalMaxPool, MaxPool
from .resizing import Reshape, UpSample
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
    "Conv2DTranspose",
    "Dense",
    "Dropout",
    "ExactGELU",
    "FirstToken",
    "Flatten",
    "GlobalAvgPool",
    "GlobalMaxPool",
    "GroupNorm",
    "HardSigmoid",
    "HardSwish",
    "Layer",
    "LayerNorm",
    "LayerScale",
    "LeakyReLU",
    "MaxPool",
    "Mode",
    "MultiHeadAttention",
    "NewVariable",
    "PatchEmbedding",
    "PatchWhitening",
    "PooledDepths",
    "PositionEmbedding",
    "QuickGELU",
    "ReLU",
    "Reshape",
    "Residual",
    "Role",
    "Scale",
    "Sequential",
    "Shape",
    "ShapeError",
    "SiLU",
    "Sigmoid",
    "SqueezeExcite",
    "StochasticDepth",
    "Tanh",
    "Tokens",
    "UnknownLayerError",
    "UpSample",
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

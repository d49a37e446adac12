"""Architectures assembled from layers, and their pretrained weights. Each returns logits."""

from .architecture import Architecture, Pretrained
from .catalogue import ARCHITECTURES, PRETRAINED, create
from .pretrained import (
    holds_transformer,
    imagenet_classes,
    imagenet_weights,
    read_start,
    stored_preprocessing,
)

__all__ = [
    "ARCHITECTURES",
    "PRETRAINED",
    "Architecture",
    "Pretrained",
    "create",
    "holds_transformer",
    "imagenet_classes",
    "imagenet_weights",
    "read_start",
    "stored_preprocessing",
]

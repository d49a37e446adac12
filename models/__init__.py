"""Architectures assembled from layers, and their pretrained weights. Each returns logits."""

from .architecture import Architecture, Pretrained
from .catalogue import ARCHITECTURES, NETWORKS, PRETRAINED, create
from .pretrained import (
    imagenet_classes,
    imagenet_weights,
    read_start,
    read_weights,
    stored_preprocessing,
)

__all__ = [
    "ARCHITECTURES",
    "NETWORKS",
    "PRETRAINED",
    "Architecture",
    "Pretrained",
    "create",
    "imagenet_classes",
    "imagenet_weights",
    "read_start",
    "read_weights",
    "stored_preprocessing",
]

"""The size and cost of each layer of a network that is built or sketched."""

import math
from typing import NamedTuple

from ... import layers as L


class LayerSummary(NamedTuple):
    path: str
    kind: str
    output_shape: L.Shape
    parameters: int
    multiply_adds: int
    """For one example, in convolutions and dense layers."""
    trainable_parameters: int


def summarize(net: L.Layer) -> list[LayerSummary]:
    return [
        summarize_layer(layer)
        for _, layer in L.walk(net)
        if layer.variable_specs or not (L.children(layer) or isinstance(layer, L.Sequential))
    ]


def summarize_layer(layer: L.Layer) -> LayerSummary:
    sizes = [(math.prod(spec.shape), spec) for spec in layer.variable_specs]
    # A kernel is used whole at each position of the output.
    positions = math.prod(layer.output_shape[:-1])
    return LayerSummary(
        layer.path,
        type(layer).__name__,
        layer.output_shape,
        parameters=sum(size for size, _ in sizes),
        multiply_adds=positions * sum(size for size, spec in sizes if spec.role is L.Role.KERNEL),
        trainable_parameters=0 if layer.frozen else sum(n for n, spec in sizes if spec.trainable),
    )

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
    """For one example, in matrix products and convolutions."""
    trainable_parameters: int


def summarize(net: L.Layer) -> list[LayerSummary]:
    return [
        summarize_layer(layer)
        for _, layer in L.walk(net)
        if layer.variable_specs or not (L.children(layer) or isinstance(layer, L.Sequential))
    ]


def summarize_layer(layer: L.Layer) -> LayerSummary:
    sizes = [(math.prod(spec.shape), spec) for spec in layer.variable_specs]
    return LayerSummary(
        layer.path,
        type(layer).__name__,
        layer.output_shape,
        parameters=sum(size for size, _ in sizes),
        multiply_adds=_multiply_adds(layer),
        trainable_parameters=0 if layer.frozen else sum(n for n, spec in sizes if spec.trainable),
    )


def _multiply_adds(layer: L.Layer) -> int:
    kernels = [spec.shape for spec in layer.variable_specs if spec.role is L.Role.KERNEL]
    weights = sum(math.prod(shape) for shape in kernels)
    if isinstance(layer, L.SqueezeExcite):  # Its kernels see one vector of means.
        return weights
    if isinstance(layer, L.Conv2DTranspose):  # Each pixel of the input stamps the kernel.
        return weights * math.prod(layer.input_shape[:-1])
    if isinstance(layer, L.MultiHeadAttention) and kernels:
        tokens, width = layer.input_shape
        # Each pair of tokens meets twice: for its score, and to mix the values.
        return weights * tokens + 2 * tokens * tokens * width
    # Any other kernel is used whole at each position of the output.
    return weights * math.prod(layer.output_shape[:-1])

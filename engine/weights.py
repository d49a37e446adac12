"""Starting a network from weights that were trained elsewhere."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .. import layers as L
from ..errors import BareflowError

log = logging.getLogger(__name__)

Weights = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Start:
    weights: Weights
    classes: Sequence[str] | None = None
    """What the weights' output layer stands for, where that is known."""

    def fitted_to(self, net: L.Layer, shape: L.Shape, classes: Sequence[str]) -> Weights:
        """The weights that `net` takes over. Only its output layer or its whole head may be new."""
        shapes, weights = L.sketch(net, shape), dict(self.weights)
        last = [layer for _, layer in L.walk(net) if layer.variable_specs][-1]
        new = {spec.path for spec in last.variable_specs}
        if not any(path.startswith("head/") for path in weights):
            new |= {path for path in shapes if path.startswith("head/")}
        same_shape = all(path in weights and weights[path].shape == shapes[path] for path in new)
        if same_shape and (self.classes is None or list(self.classes) == list(classes)):
            new = set()
        elif new & weights.keys():
            log.info(
                "The output layer is replaced by a new one for these %d classes.", len(classes)
            )
        hint = "Give the --model or --recipe that they were trained with."
        if missing := shapes.keys() - weights.keys() - new:
            raise BareflowError(f"The starting weights lack {min(missing)}. {hint}")
        if unused := weights.keys() - shapes.keys():
            raise BareflowError(f"The starting weights have an unused {min(unused)}. {hint}")
        return {path: value for path, value in weights.items() if path not in new}


def weights_of(net: L.Layer) -> dict[str, np.ndarray]:
    return {path: variable.numpy() for path, variable in L.variables(net).items()}

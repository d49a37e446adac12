"""What every layer is: variables made from an input shape, and a computation over them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from .arguments import plain
from .initializers import Initializer
from .roles import Role

Shape = tuple[int, ...]
"""The shape of one example, with no batch axis: (height, width, channels) or (features,)."""


@dataclass(frozen=True)
class Mode:
    """All that a layer may know of the call it is in."""

    training: bool = False
    key: tf.Tensor | None = None
    """Two int64s, new for each step, from which every random draw derives."""
    tap: Callable[[Layer, tf.Tensor, Mode], tf.Tensor] | None = None
    """Called in place of each layer's `compute`: how tools look inside a network."""


INFERENCE = Mode()


class VariableSpec(NamedTuple):
    path: str
    shape: Shape
    trainable: bool
    role: Role


class NewVariable(Protocol):
    def __call__(
        self,
        name: str,
        shape: Shape,
        initializer: Initializer,
        trainable: bool = True,
        role: Role | str | None = None,
    ) -> tf.Variable: ...


class Layer(tf.Module):
    """Subclasses write `compute`, and `create` if they have variables. `build` does the rest."""

    # Tracking wraps each tuple and dict that is assigned. Checkpoints go by path and need none.
    _self_setattr_tracking = False

    frozen = False
    is_built = False
    path = ""
    input_shape: Shape = ()
    output_shape: Shape = ()
    own_variables: tuple[tf.Variable, ...] = ()
    variable_specs: tuple[VariableSpec, ...] = ()

    def __post_init__(self) -> None:
        super().__init__()
        for name, value in vars(self).items():
            # To our layers an array can only be a pair of sizes. A user's layer may want it whole.
            is_sizes = isinstance(value, np.ndarray) and value.ndim == 1 and self._is_ours()
            self.__dict__[name] = plain(tuple(value) if is_sizes else value)

    def _is_ours(self) -> bool:
        return type(self).__module__.startswith(f"{__package__}.")

    def create(self, shape: Shape, new: NewVariable) -> None:
        """Make this layer's variables, for inputs of shape [batch, *shape]."""

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        raise NotImplementedError

    def __call__(self, x: tf.Tensor, mode: Mode = INFERENCE) -> tf.Tensor:
        if self.frozen:
            mode = replace(mode, training=False)
        # A trailing slash makes the scope absolute, so that a graph's scopes are the layer paths.
        with tf.name_scope(self.path + "/" if self.path else "network"):
            return mode.tap(self, x, mode) if mode.tap else self.compute(x, mode)


def children(layer: Layer) -> dict[str, Layer]:
    """The layers that `layer` holds, by name: as attributes, or in a list or dict."""
    found: dict[str, object] = {}
    for name, value in vars(layer).items():
        if isinstance(value, dict):
            prefix = "" if name == "parts" else f"{name}_"
            found |= {f"{prefix}{key}": item for key, item in value.items()}
        elif isinstance(value, list | tuple):
            found |= {f"{name}_{number}": item for number, item in enumerate(value, 1)}
        else:
            found[name] = value
    return {name: value for name, value in found.items() if isinstance(value, Layer)}


def walk(layer: Layer, path: str = "") -> Iterator[tuple[str, Layer]]:
    """Each layer of a tree with its path, parents before children."""
    yield path, layer
    for name, child in children(layer).items():
        yield from walk(child, f"{path}/{name}" if path else name)


def freeze(layer: Layer) -> Layer:
    """Keep `layer` and all inside it as they are: no updates, stored statistics, no dropout."""
    for _, part in walk(layer):
        part.frozen = True
    return layer

"""Layers that give their input another shape, and learn nothing."""

import math
from dataclasses import dataclass

import tensorflow as tf

from ..errors import BareflowError
from .base import Layer, Mode, Shape
from .geometry import require_choice, require_counts, require_maps


@dataclass(eq=False)
class Reshape(Layer):
    """[batch, …] → [batch, *shape], with the values in the same order."""

    shape: Shape
    """Of one example. One length may be −1, for whatever is left."""

    def __post_init__(self) -> None:
        super().__post_init__()
        lengths = list(self.shape) if isinstance(self.shape, tuple | list) else []
        are_valid = all(isinstance(n, int) and (n > 0 or n == -1) for n in lengths)
        if not lengths or not are_valid or lengths.count(-1) > 1:
            raise BareflowError(
                f"Reshape takes lengths such as (7, 7, -1), with at most one -1, not {self.shape}."
            )

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        values = math.prod(x.shape[1:])
        left = values // math.prod(n for n in self.shape if n != -1)
        shape = [left if n == -1 else n for n in self.shape]
        if math.prod(shape) != values:
            raise ValueError(f"{values} values do not make the shape {tuple(self.shape)}")
        return tf.reshape(x, [-1, *shape])


@dataclass(eq=False)
class UpSample(Layer):
    """[batch, h, w, channels] → [batch, h·factor, w·factor, channels]"""

    factor: int = 2
    method: str = "nearest"
    """Either nearest, which repeats each pixel, or bilinear, between the pixels' centres."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "factor")
        require_choice(self, "method", ("nearest", "bilinear"))

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        require_maps(x.shape[1:])
        sides = [side * self.factor for side in x.shape[1:3]]
        return tf.cast(tf.image.resize(tf.cast(x, tf.float32), sides, self.method), x.dtype)

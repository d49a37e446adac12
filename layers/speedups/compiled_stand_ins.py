"""Stand-ins that run a layer of many small ops as an island of XLA."""

from dataclasses import astuple
from functools import cache
from typing import Any

import tensorflow as tf

from ... import layers as L
from .compiled_norm import activated_norm
from .elementwise import Formula, in_one_pass, is_too_small_to_compile
from .hashed_dropout import dropout
from .stand_ins import FusedBatchNorm, StandIn

SMALLEST_COMPILED_NORM = 2**19
"""On fewer values, batch norm would need thousands of steps to win back the time of compiling."""


class Compiled(StandIn):
    """The plain layer's own `compute`, with its variables as arguments."""

    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        layer: Any = self.replaced[0]
        if is_too_small_to_compile(x):
            return layer.compute(x, mode)
        own = {name: v.value() for name, v in vars(layer).items() if isinstance(v, tf.Variable)}
        recipe: tuple = type(layer), *astuple(layer)
        return in_one_pass(_formula(recipe, tuple(own)), x, *own.values())


class ActivatedNorm(StandIn):
    """A batch norm that learns, and any activation after it."""

    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        norm, *rest = self.replaced
        if x.dtype != tf.float32 or (x.shape.num_elements() or 0) < SMALLEST_COMPILED_NORM:
            x = FusedBatchNorm(norm).compute(x, mode)
            for activation in rest:
                is_one_op = type(activation) is L.ReLU
                x = (activation if is_one_op else Compiled(activation)).compute(x, mode)
            return x
        y, mean, variance = activated_norm(x, norm, type(rest[0]) if rest else None)
        norm.remember(mean, variance, x)
        return y


class CompiledStochasticDepth(StandIn):
    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        (layer,) = self.replaced
        if is_too_small_to_compile(x):
            return layer.compute(x, mode)
        return in_one_pass(_scaled, x, layer.factors(x, mode))


class HashedDropout(StandIn):
    def compute(self, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        (layer,) = self.replaced
        if x.shape[0] is None or is_too_small_to_compile(x):
            return layer.compute(x, mode)
        return dropout(x, layer.rate, L.layer_key(layer, mode))


@cache
def _formula(recipe: tuple, names: tuple[str, ...]) -> Formula:
    kind, *arguments = recipe

    def formula(x: tf.Tensor, *values: tf.Tensor) -> tf.Tensor:
        layer = kind(*arguments)
        vars(layer).update(zip(names, values, strict=True))
        return layer.compute(x, L.Mode())

    return formula


def _scaled(x: tf.Tensor, factors: tf.Tensor) -> tf.Tensor:
    return x * tf.stop_gradient(factors)

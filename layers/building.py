"""Building a network: give each layer its path, learn its shapes, make its variables."""

import copy
import re
import zlib
from bisect import bisect_left
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ..errors import BareflowError
from .base import Layer, Mode, Shape, VariableSpec, walk
from .initializers import Initializer
from .roles import Role, choose_role, with_role

LARGEST_SUGGESTED_SIDE = 1024


class ShapeError(BareflowError):
    """A layer cannot take what reaches it."""


def build(
    net: Layer, shape: Shape, seed: int = 0, weights: Mapping[str, np.ndarray] | None = None
) -> Layer:
    """Make `net` ready for inputs [batch, *shape].

    A variable starts from `weights[its path]` if that is there. Otherwise it is drawn from the
    seed and its path, so adding a layer changes no other layer's start. If it fails, a network
    that was built stays as it was.
    """
    given = weights or {}

    def make(spec: VariableSpec, initializer: Initializer) -> tf.Variable:
        path, shape, trainable, role = spec
        if path in given:
            value = given[path]
            if value.shape != shape:
                raise ShapeError(f"{path} has shape {shape}, but its weights have {value.shape}.")
        else:
            value = initializer(shape, np.random.default_rng([seed, zlib.crc32(path.encode())]))
        variable = tf.Variable(np.asarray(value, np.float32), trainable=trainable, name=path)
        return with_role(variable, role)

    earlier = _set_aside(net)
    try:
        _measure(net, shape)
        for _, layer in walk(net):
            if layer.input_shape:
                _create(layer, make)
    except BaseException:
        _put_back(earlier)
        raise
    for _, layer in walk(net):
        layer.is_built = True
    return net


def sketch(net: Layer, shape: Shape) -> dict[str, Shape]:
    """Return the shapes of the variables for inputs [batch, *shape], allocating nothing.

    Each unbuilt layer is given its path and shapes. A built one stays as it is.
    """
    earlier = _set_aside(net)
    try:
        _measure(net, shape)
        return {spec.path: spec.shape for _, layer in walk(net) for spec in layer.variable_specs}
    finally:
        _put_back(earlier)


def variables(net: Layer) -> dict[str, tf.Variable]:
    """Every variable of a built network, by path."""
    return {
        spec.path: variable
        for _, layer in walk(net)
        for spec, variable in zip(layer.variable_specs, layer.own_variables, strict=False)
    }


def trainable_variables(net: Layer) -> dict[str, tf.Variable]:
    """The variables that an optimiser updates: no statistics, and nothing frozen."""
    frozen = {id(v) for _, layer in walk(net) if layer.frozen for v in layer.own_variables}
    return {path: v for path, v in variables(net).items() if v.trainable and id(v) not in frozen}


def _set_aside(net: Layer) -> list[tuple[Layer, dict[str, Any]]]:
    """The attributes of each built layer, which `create` is about to overwrite."""
    earlier = [(layer, dict(vars(layer))) for _, layer in walk(net) if layer.is_built]
    for layer, attributes in earlier:
        for name, value in attributes.items():
            if isinstance(value, list | dict):  # `create` may fill these in place.
                setattr(layer, name, copy.copy(value))
    return earlier


def _put_back(earlier: list[tuple[Layer, dict[str, Any]]]) -> None:
    for layer, attributes in earlier:
        layer.__dict__.clear()
        layer.__dict__.update(attributes)


def _measure(net: Layer, shape: Shape) -> None:
    _name(net)
    try:
        _trace(net, shape)
    except ShapeError as error:
        raise ShapeError(f"{error}{_suggestion(net, shape)}") from None


def _name(net: Layer) -> None:
    seen: dict[int, str] = {}
    for path, layer in walk(net):
        if not re.fullmatch(r"([A-Za-z0-9][\w./-]*)?", path, re.ASCII):
            raise BareflowError(f"Layer name {path!r} must be ASCII letters, digits and _ . -")
        if seen.setdefault(id(layer), path) != path:
            raise BareflowError(
                f"One layer object is used at {seen[id(layer)]} and at {path}. Make one for each."
            )
        layer.path, layer.input_shape, layer.output_shape = path, (), ()


def _create(layer: Layer, make: Callable[[VariableSpec, Initializer], tf.Variable]) -> None:
    def new(
        name: str,
        shape: Shape,
        initializer: Initializer,
        trainable: bool = True,
        role: Role | str | None = None,
    ) -> tf.Variable:
        path = f"{layer.path}/{name}".lstrip("/")
        spec = VariableSpec(path, tuple(shape), trainable, choose_role(role, shape, trainable))
        layer.variable_specs += (spec,)
        layer.own_variables += (make(spec, initializer),)
        return layer.own_variables[-1]

    layer.own_variables, layer.variable_specs = (), ()
    layer.create(layer.input_shape, new)


def _trace(net: Layer, shape: Shape) -> None:
    """Run `net` in a graph that is thrown away, with placeholders standing in for variables."""

    def stand_in(spec: VariableSpec, initializer: Initializer) -> tf.Tensor:
        return tf.raw_ops.Placeholder(dtype=tf.float32, shape=spec.shape)

    def measure(layer: Layer, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        layer.input_shape = tuple(x.shape[1:])
        where = f"{layer.path or 'The network'} ({type(layer).__name__})"
        problem = f"{where} cannot take an input of {_spell(layer.input_shape)}"
        try:
            _create(layer, stand_in)
            y = layer.compute(x, mode)
        except ValueError as error:
            reason = str(error).split(" for '{{node")[0]
            reason = "it is too small" if reason.startswith("Negative dimension") else reason
            raise ShapeError(f"{problem}: {reason}.") from None
        finally:
            layer.own_variables = ()
        layer.output_shape = tuple(y.shape[1:])
        if 0 in layer.output_shape:
            raise ShapeError(f"{problem}: it is too small.")
        return y

    with tf.Graph().as_default():
        net(tf.raw_ops.Placeholder(dtype=tf.float32, shape=(1, *shape)), Mode(tap=measure))


def _suggestion(net: Layer, shape: Shape) -> str:
    def fits(side: int) -> bool:
        try:
            _trace(net, (side, side, shape[2]))
        except ShapeError:
            return False
        return True

    if len(shape) != 3 or not fits(LARGEST_SUGGESTED_SIDE):
        return ""
    side = bisect_left(range(LARGEST_SUGGESTED_SIDE), True, lo=1, key=fits)
    return f" The smallest image that works is {side}×{side}."


def _spell(shape: Shape) -> str:
    return "×".join(map(str, shape))

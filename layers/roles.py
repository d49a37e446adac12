"""What a variable is for. Weight decay, Muon and the weight loader go by it."""

from collections.abc import Sized
from enum import StrEnum

import tensorflow as tf

from ..errors import BareflowError


class Role(StrEnum):
    KERNEL = "kernel"
    """Multiplies its input as a matrix, with the outputs on its last axis."""
    BIAS = "bias"
    SCALE = "scale"
    EMBEDDING = "embedding"
    """Learned rows that are looked up or added, such as positions."""
    STATISTIC = "statistic"
    """Measured from the data, with no gradient."""


def role(variable: tf.Variable) -> Role:
    """The role that the variable's layer gave it, or else the one that its shape suggests."""
    stated = getattr(variable, "bareflow_role", None)
    return choose_role(stated, variable.shape, variable.trainable)


def choose_role(stated: str | None, shape: Sized, trainable: bool) -> Role:
    if stated is None:
        if len(shape) > 1:
            return Role.KERNEL
        return Role.BIAS if trainable else Role.STATISTIC
    if stated not in list(Role):
        raise BareflowError(f"A variable's role is one of {', '.join(Role)}, not {stated!r}.")
    return Role(stated)


def with_role(variable: tf.Variable, role: Role) -> tf.Variable:
    # On the variable itself, because that is all that an optimiser is given.
    variable.bareflow_role = role
    return variable

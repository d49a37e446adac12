"""Variables that a layer makes with `tf.Variable` itself, and not with the `new` it is given."""

from collections.abc import Iterable

import tensorflow as tf

from ..errors import BareflowError
from .base import Layer, holdings, walk


def plain_variables(layer: Layer) -> dict[str, tf.Variable]:
    """By name: as attributes, in a list or dict, or inside a `tf.Module` that is no layer."""
    found: dict[str, tf.Variable] = {}
    for name, value in holdings(layer).items() if layer.keeps_plain_variables else ():
        if isinstance(value, tf.Module) and not isinstance(value, Layer):
            found |= {f"{name}_{number}": v for number, v in enumerate(value.variables, 1)}
        elif isinstance(value, tf.Variable) and not hasattr(value, "bareflow_role"):
            found[name] = value
    return found


def ignore_plain_variables(net: Layer) -> None:
    """Runs of format 1 neither trained nor saved them, so there they stay as they are made."""
    for _, layer in walk(net):
        layer.keeps_plain_variables = False


def refuse_strays(net: Layer, used: Iterable[tf.Variable]) -> None:
    """Each trainable variable that the network reads must be saved, and saved once."""
    holders: dict[int, str] = {}
    for path, layer in walk(net):
        listed = {spec.path.rpartition("/")[2] for spec in layer.variable_specs}
        for name, variable in plain_variables(layer).items():
            where = f"{path}/{name}".lstrip("/")
            if name not in listed and layer.input_shape:
                raise BareflowError(
                    f"The variable {where} is made in compute, which runs again for each call. "
                    "Make it in create(self, shape, new)."
                )
            if holders.setdefault(id(variable), where) != where:
                raise BareflowError(
                    f"One variable is held at {holders[id(variable)]} and at {where}. Keep it in "
                    "one layer."
                )
    if net.keeps_plain_variables and (strays := [v for v in used if id(v) not in holders]):
        raise BareflowError(
            f"The network uses a variable of shape {strays[0].shape} that no layer holds, so it "
            "would not be trained or saved. Make it in create, and keep it in an attribute."
        )

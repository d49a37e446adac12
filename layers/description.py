"""A network's structure as JSON values, so that a run folder can rebuild it without a pickle."""

import inspect
import sys
from functools import cache
from typing import Any

from ..errors import BareflowError
from .arguments import plain
from .base import Layer, children


class UnknownLayerError(BareflowError):
    """The description holds a layer that only its author's code can make."""


def describe(layer: Layer) -> dict[str, Any]:
    """Kind, constructor arguments and parts. Initialisers only matter once and are left out."""
    description: dict[str, Any] = {"kind": type(layer).__name__}
    if type(layer) not in _library_layers().values():
        description["custom"] = True
    names = inspect.signature(type(layer).__init__).parameters
    description |= _storable({name: getattr(layer, name, None) for name in names})
    if layer.frozen:
        description["frozen"] = True
    # What `create` makes follows from the rest, and is only there once the layer is built.
    if parts := {n: part for n, part in children(layer).items() if n not in layer.made_in_create}:
        description["parts"] = {name: describe(part) for name, part in parts.items()}
    return description


def rebuild(description: dict[str, Any]) -> Layer:
    """The unbuilt network that `describe` was given."""
    arguments: dict[str, Any] = {
        k: tuple(v) if isinstance(v, list) else v for k, v in description.items()
    }
    kind, frozen = arguments.pop("kind"), arguments.pop("frozen", False)
    if arguments.get("custom") or kind not in _library_layers():
        raise UnknownLayerError(f"{kind} is not one of bareflow's layers.")
    parts = {name: rebuild(part) for name, part in arguments.pop("parts", {}).items()}
    layer = _library_layers()[kind](**arguments, **parts)
    layer.frozen = frozen
    return layer


def with_defaults(description: dict[str, Any]) -> dict[str, Any]:
    """A stored description, with the default of each argument that our layers have gained since."""
    filled = dict(description)
    if not description.get("custom") and (kind := _library_layers().get(description["kind"])):
        parameters = inspect.signature(kind.__init__).parameters
        for name, value in _storable({name: p.default for name, p in parameters.items()}).items():
            filled.setdefault(name, value)
    if "parts" in description:
        filled["parts"] = {name: with_defaults(part) for name, part in description["parts"].items()}
    return filled


def _storable(arguments: dict[str, Any]) -> dict[str, Any]:
    stored: dict[str, Any] = {}
    for name, argument in arguments.items():
        value = plain(argument)
        if isinstance(value, bool | int | float | str):
            stored[name] = value
        elif isinstance(value, tuple | list) and all(isinstance(item, int) for item in value):
            stored[name] = list(value)
    return stored


@cache
def _library_layers() -> dict[str, type[Layer]]:
    exported = vars(sys.modules[__package__]).items()
    return {name: c for name, c in exported if isinstance(c, type) and issubclass(c, Layer)}

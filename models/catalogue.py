"""Networks by name: the built-in ones, and `my_net.py:function` for the user's own."""

import importlib
import inspect
import pkgutil
import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from .. import layers as L
from ..errors import BareflowError
from .architecture import Architecture


def _find_architectures() -> dict[str, Architecture]:
    """The rows of every family's file in this folder, so that a new file needs no other edit."""
    found: dict[str, Architecture] = {}
    for file in pkgutil.iter_modules(sys.modules[__package__].__path__):
        if file.name in ("catalogue", "pretrained"):  # They read the registry.
            continue
        module = importlib.import_module(f"{__package__}.{file.name}")
        for architecture in getattr(module, "ARCHITECTURES", ()):
            if architecture.name in found:
                raise ValueError(f"{module.__name__} lists a second {architecture.name}.")
            found[architecture.name] = architecture
    return found


ARCHITECTURES = _find_architectures()
PRETRAINED = {name: row.pretrained for name, row in ARCHITECTURES.items() if row.pretrained}


def create(name: str, classes: int, width: int | None = None) -> L.Layer:
    """An unbuilt network with `classes` outputs."""
    function = ARCHITECTURES[name].build if name in ARCHITECTURES else _users_function(name)
    if width is not None and "width" not in inspect.signature(function).parameters:
        raise BareflowError(f"{name} has no width to set. Leave out --width.")
    try:
        net = function(classes) if width is None else function(classes, width=width)
    except Exception as error:
        raise _users_error(name, error) from error
    if not isinstance(net, L.Layer):
        raise BareflowError(f"{name} must return a layer, not {type(net).__name__}.")
    return net


def _users_function(name: str) -> Callable[..., L.Layer]:
    file, _, function = name.rpartition(":")
    if not file.endswith(".py"):
        known = ", ".join(ARCHITECTURES)
        raise BareflowError(
            f"No model is called {name!r}. Give my_net.py:function or one of {known}."
        )
    if not Path(file).is_file():
        raise BareflowError(f"The model file {file} does not exist.")
    # As when Python runs a script, the file may import its neighbours.
    sys.path.insert(0, str(Path(file).resolve().parent))
    try:
        defined = runpy.run_path(file)
    except Exception as error:
        raise _users_error(name, error) from error
    if not callable(defined.get(function)):
        raise BareflowError(f"{file} defines no function {function!r}.")
    return defined[function]


def _users_error(name: str, error: Exception) -> BareflowError:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if name.startswith(f"{frame.filename}:")]
    where = f" at line {lines[-1]}" if lines else ""
    return BareflowError(f"{name} failed{where}: {type(error).__name__}: {error}")

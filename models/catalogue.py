"""Networks by name: the built-in ones, and `my_net.py:function` for the user's own."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .. import layers as L
from ..errors import BareflowError
from . import fast, inception, resnet, small, vgg

NETWORKS: dict[str, Callable[..., L.Layer]] = {
    "mnist_cnn": small.mnist_cnn,
    "cifar10_vgg": small.cifar10_vgg,
    "mnist_vgg": small.mnist_vgg,
    "dogs_vs_cats_vgg16": vgg.dogs_vs_cats_vgg16,
    "fruits_inception": inception.fruits_inception,
    "fast_cnn": fast.fast_cnn,
    "long_cnn": fast.long_cnn,
    "inception_v3": inception.inception_v3,
    **{f"vgg{depth}": partial(vgg.vgg, depth) for depth in vgg.CONVOLUTIONS},
    **{f"resnet{depth}": partial(resnet.resnet, depth) for depth in resnet.BLOCKS},
}


def create(name: str, classes: int, width: int | None = None) -> L.Layer:
    """An unbuilt network with `classes` outputs."""
    function = NETWORKS.get(name) or _users_function(name)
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
        known = ", ".join(NETWORKS)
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

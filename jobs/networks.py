"""A run's network, unbuilt: made by name, or from what a stored run says of it."""

from contextlib import suppress
from fnmatch import fnmatchcase

from .. import layers as L
from .. import models
from ..engine.store.migrations import Record
from ..engine.weights import Weights
from ..errors import BareflowError
from ..recipes import RunSpec


def stored_network(record: Record) -> L.Layer:
    """The whole of it, a frozen backbone included. It runs no code of the user's."""
    net = L.rebuild(record["network"])
    if "backbone" in record:
        return L.Sequential(backbone=L.rebuild(record["backbone"]), **L.children(net))
    return net


def create_network(spec: RunSpec, classes: int, like: Record | None = None) -> L.Layer:
    """With `like`, a model file is only run for layer classes that it alone has."""
    net = None
    if like:
        with suppress(L.UnknownLayerError):
            net = _adapted(stored_network(like), like, spec, classes)
        if not net and "spec" not in like:
            raise BareflowError(
                "That run has layers of your own. Name its network with --model=my_net.py:function."
            )
    is_new = net is None
    net = net or models.create(spec.model, classes, spec.width)
    for pattern in spec.freeze or ():
        matches = [layer for path, layer in L.walk(net) if fnmatchcase(path, pattern)]
        if not matches and not spec.cached_features:
            raise BareflowError(
                f"--freeze={pattern} matches no layer. The network's parts are "
                f"{', '.join(L.children(net))}; bareflow-summary lists every path."
            )
        for layer in matches:
            L.freeze(layer)
    if is_new and spec.dropout_scale != 1:
        _scale_dropout(net, spec.dropout_scale)
    return net


def _scale_dropout(net: L.Layer, scale: float) -> None:
    layers = [layer for _, layer in L.walk(net) if isinstance(layer, L.Dropout | L.StochasticDepth)]
    if all(layer.frozen or not layer.rate for layer in layers):
        raise BareflowError("No dropout trains in this network. Leave out --dropout_scale.")
    for layer in layers:
        layer.rate *= scale


def _adapted(net: L.Layer, record: Record, spec: RunSpec, classes: int) -> L.Layer:
    layers = [layer for _, layer in L.walk(net)]
    frozen = record.get("spec", {}).get("freeze")
    if frozen is None or tuple(frozen) != spec.freeze:
        for layer in layers:
            layer.frozen = False
    if classes != len(record["classes"]):
        [*_, output] = (layer for layer in layers if isinstance(layer, L.Dense | L.Conv2D))
        output.width = classes
    return net


def has_linear_head(net: L.Layer) -> bool:
    head = L.children(net).get("head")
    return type(head) is L.Dense and head.bias


def with_pooled_depths(net: L.Layer, model: str) -> L.Layer:
    """The same layers under the same paths, but the head sees several depths of the backbone."""
    architecture = models.ARCHITECTURES.get(model)
    if not (architecture and architecture.depths) or isinstance(net["backbone"], L.PooledDepths):
        return net
    after = ",".join(path.removeprefix("backbone/") for path in architecture.depths)
    backbone = L.PooledDepths(after, **L.children(net["backbone"]))
    backbone.frozen = net["backbone"].frozen
    return L.Sequential(backbone=backbone, head=net["head"])


def suited_to_head(net: L.Layer, spec: RunSpec, weights: Weights) -> L.Layer:
    """Weights with a solved head need the depths that it was solved on."""
    pooled = with_pooled_depths(net, spec.model)
    if pooled is net or "head/kernel" not in weights:
        return net
    (inputs, _) = L.sketch(pooled, spec.image_format.shape)["head/kernel"]
    return pooled if inputs == len(weights["head/kernel"]) else net

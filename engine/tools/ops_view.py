"""The TensorFlow ops that each layer really traces to in a training step, and what they cost."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import tensorflow as tf

from ... import layers as L
from ...layers.speedups.stand_ins import StandIn
from ..classifier import Classifier
from .sizes import summarize_layer

# These name or describe values, and do no work on them.
BOOKKEEPING = {"Const", "Placeholder", "Identity", "IdentityN", "NoOp", "ReadVariableOp", "Shape"}
CALLS = ("PartitionedCall", "StatefulPartitionedCall")


@dataclass(frozen=True)
class Traced:
    layers: list[str]
    """The paths of the plain layers that run here as one."""
    speed_up: str
    forward: list[str]
    backward: list[str]
    milliseconds: float | None = None
    gflops: float | None = None
    """Per second, counting the plain algorithm's arithmetic, forward and backward."""


def trace_layers(
    classifier: Classifier, batch_size: int, profile: bool = False
) -> Iterator[Traced]:
    """In running order. Each layer is traced alone, and with `profile` also timed alone."""
    for number, (layer, inputs) in enumerate(_units(classifier, batch_size)):
        yield _trace(layer, inputs, profile, takes_images=number == 0)


def _units(classifier: Classifier, batch_size: int) -> list[tuple[L.Layer, list[tf.TensorSpec]]]:
    """Each layer that does work, with its input, or with its parts' outputs if it joins them."""
    units, outputs = [], {}

    def note(layer: L.Layer, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        is_group = type(layer) in (L.Sequential, L.Branches, L.Residual)
        y = layer.compute(x, mode if is_group else L.Mode(mode.training, mode.key))
        outputs[id(layer)] = y
        if type(layer) is not L.Sequential:
            taken = [outputs[id(part)] for part in L.children(layer).values()] if is_group else [x]
            units.append((layer, [tf.TensorSpec.from_tensor(tensor) for tensor in taken]))
        return y

    def forward(inputs: tf.Tensor) -> tf.Tensor:
        return classifier.forward(inputs, L.Mode(True, tf.zeros(2, tf.int64), note))

    images = tf.TensorSpec((batch_size, *classifier.net.input_shape), tf.uint8)
    tf.function(forward, autograph=False).get_concrete_function(images)
    return units


def _trace(layer: L.Layer, specs: list[tf.TensorSpec], profile: bool, takes_images: bool) -> Traced:
    plain = layer.replaced if isinstance(layer, StandIn) else (layer,)
    joins = type(layer) in (L.Branches, L.Residual)
    trained = [] if joins else [v for part in plain for v in L.trainable_variables(part).values()]
    forward_ops = 0

    def both_ways(key: tf.Tensor, *inputs: tf.Tensor) -> list[tf.Tensor]:
        nonlocal forward_ops
        given = iter(inputs)
        mode = L.Mode(not layer.frozen, key, (lambda *_: next(given)) if joins else None)
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = layer.compute(inputs[0], mode)
        forward_ops = len(y.graph.get_operations())
        sources = trained if takes_images else [*inputs, *trained]
        return [y, *(tape.gradient(y, sources, y, "zero") if sources else ())]

    key = tf.zeros(2, tf.int64)
    function = tf.function(both_ways, autograph=False).get_concrete_function(key, *specs)
    ops = function.graph.get_operations()
    algorithms = dict.fromkeys(re.findall(r"winograd_\d|patches", " ".join(op.name for op in ops)))
    speed_up = " ".join([type(layer).__name__, *algorithms]) if isinstance(layer, StandIn) else ""
    milliseconds = gflops = None
    if profile:
        inputs = [tf.random.normal(spec.shape, dtype=spec.dtype) for spec in specs]
        milliseconds = _fastest(function, key, *inputs) * 1000
        multiply_adds = sum(summarize_layer(part).multiply_adds for part in plain)
        # Two operations a multiply-add, in the output, the input's gradient and the kernel's.
        gflops = (
            2
            * (1 + bool(trained) + (not takes_images))
            * multiply_adds
            * specs[0].shape[0]
            / milliseconds
            / 1e6
        )
    needed = _needed(function.graph)
    forward, backward = (
        _spell([op for op in half if op in needed])
        for half in (ops[:forward_ops], ops[forward_ops:])
    )
    return Traced([part.path for part in plain], speed_up, forward, backward, milliseconds, gflops)


def _needed(graph: tf.Graph) -> set[tf.Operation]:
    """TensorFlow prunes what no output depends on, such as gradients that nobody asked for."""
    needed, waiting = set(), [*(output.op for output in graph.outputs), *graph.control_outputs]
    while waiting:
        if (op := waiting.pop()) not in needed:
            needed.add(op)
            waiting += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
    return needed


def _fastest(function: tf.types.experimental.ConcreteFunction, *inputs: tf.Tensor) -> float:
    function(*inputs)
    times = []
    for _ in range(3):
        began = time.perf_counter()
        function(*inputs)
        tf.test.experimental.sync_devices()
        times.append(time.perf_counter() - began)
    return min(times)


def _spell(ops: Sequence[tf.Operation]) -> list[str]:
    def name(op: tf.Operation) -> str:
        if op.type not in CALLS:
            return op.type
        library = op.graph.as_graph_def().library.function
        (called,) = (f for f in library if f.signature.name == op.get_attr("f").name)
        inner = dict.fromkeys(node.op for node in called.node_def if node.op not in BOOKKEEPING)
        return f"XLA({' '.join(inner)})"

    def result(op: tf.Operation) -> str:
        return f" {op.outputs[0].dtype.name}{op.outputs[0].shape.as_list()}" if op.outputs else ""

    def computes_indices(op: tf.Operation) -> bool:
        return bool(op.outputs) and op.outputs[0].dtype.is_integer

    return [
        name(op) + result(op)
        for op in ops
        if op.type not in BOOKKEEPING and not computes_indices(op)
    ]

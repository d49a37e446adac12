"""Convolution on a CPU, with the output and each gradient computed by its cheapest algorithm."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import TypeVar

import tensorflow as tf

from ..geometry import Padding, Pads, Pair, explicit_pads, pad
from . import costs, patches, winograd
from .costs import DIRECT, PATCHES, SHARED, Algorithm, Work
from .patches import NO_PADS

Result = TypeVar("Result")

USUAL_BATCH = 16
"""Assumed where a trace serves every batch size."""
LARGEST_PIECE = 64 * 2**20
"""In bytes. Tiles and patches are several times their input, so larger maps go in pieces."""
USUAL_COPIES = 4
"""Of its input, by an algorithm. One that makes more takes smaller pieces."""


def conv2d(
    x: tf.Tensor,
    kernel: tf.Tensor,
    stride: Pair,
    padding: Padding,
    bias: tf.Tensor | None = None,
    relu: bool = False,
    training: bool = True,
) -> tf.Tensor:
    """relu(conv(x, kernel) + bias). oneDNN does all three in one pass if they are adjacent."""
    if training:  # Only the forward op is quick with explicit padding.
        x, padding = pad(x, padding)
    pads = explicit_pads(x.shape[1:3], kernel.shape[:2], stride, padding)
    if x.shape[1:3] == (1, 1) and padding == "SAME":  # Every other tap only ever meets padding.
        centre = [pads[0][0], pads[1][0], 0, 0]
        kernel, pads = tf.slice(kernel, centre, [1, 1, *kernel.shape[2:]]), NO_PADS

    if stride == tuple(kernel.shape[:2]) != (1, 1):
        return finish(patches.tiled_conv2d(x, kernel, pads), bias, relu)
    height, width = (
        (x.shape[1 + i] + sum(pads[i]) - kernel.shape[i]) // stride[i] + 1 for i in (0, 1)
    )
    work = Work(x.shape[0] or USUAL_BATCH, height, width, tuple(kernel.shape), x.dtype, stride)
    algorithm = costs.for_output(work, finished=bias is not None)
    if not training:
        return finish(_output(x, kernel, pads, algorithm, stride), bias, relu)

    @tf.custom_gradient
    def convolve(x: tf.Tensor, kernel: tf.Tensor, *biases: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        y = finish(_output(x, kernel, pads, algorithm, stride), biases[0] if biases else None, relu)

        def gradients(dy: tf.Tensor) -> list[tf.Tensor]:
            if relu:
                dy = tf.raw_ops.ReluGrad(gradients=dy, features=y)
            return [*_gradients(x, kernel, dy, pads, work), *(channel_sums(dy) for _ in biases)]

        return y, gradients

    return convolve(x, kernel, *([] if bias is None else [bias]))


def finish(y: tf.Tensor, bias: tf.Tensor | None, relu: bool) -> tf.Tensor:
    y = y if bias is None else tf.nn.bias_add(y, bias)
    return tf.nn.relu(y) if relu else y


def _output(
    x: tf.Tensor, kernel: tf.Tensor, pads: Pads, algorithm: Algorithm, stride: Pair = (1, 1)
) -> tf.Tensor:
    if algorithm == DIRECT:
        return _direct(x, kernel, pads, stride)
    if algorithm == PATCHES:
        return patches.tiled_conv2d(x, kernel, pads)
    # A kernel whose value is known while tracing is transformed then, and not on each call.
    with (
        tf.init_scope()
        if tf.is_symbolic_tensor(x) > tf.is_symbolic_tensor(kernel)
        else nullcontext()
    ):
        transformed = winograd.transform_kernel(kernel, int(algorithm))
    pieces = _in_pieces(lambda x: winograd.conv2d(x, transformed, pads, int(algorithm)), x)
    return tf.concat(pieces, axis=0)


def _direct(x: tf.Tensor, kernel: tf.Tensor, pads: Pads, stride: Pair) -> tf.Tensor:
    if x.shape[0] != 1 or x.dtype != tf.float32:
        return tf.raw_ops.Conv2D(input=x, filter=kernel, **_options(x, kernel, pads, stride))
    # Conv2D keeps a lone float32 image's kernel in a layout for which oneDNN may have only its
    # reference code, hundreds of times slower. Conv3D, here on a volume one pixel deep, does not.
    volume = tf.expand_dims(tf.pad(x, [(0, 0), *pads, (0, 0)]), 1)
    return tf.squeeze(tf.nn.conv3d(volume, kernel[None], [1, 1, *stride, 1], "VALID"), 1)


def _gradients(
    x: tf.Tensor, kernel: tf.Tensor, dy: tf.Tensor, pads: Pads, work: Work
) -> tuple[tf.Tensor, tf.Tensor]:
    for_input, for_filter = costs.for_input_gradient(work), costs.for_filter_gradient(work)
    if for_filter != DIRECT:
        # Otherwise x is cut up in the forward pass, and its pieces fill memory until dy comes.
        with tf.control_dependencies([dy]):
            x = tf.identity(x)
    if for_input != SHARED:
        dkernel = _filter_gradient(x, kernel, dy, pads, for_filter, work.stride)
        return _input_gradient(x, kernel, dy, pads, for_input, work.stride), dkernel
    tile = int(for_filter)
    transformed = winograd.transform_kernel(kernel, tile)
    pieces = _in_pieces(
        lambda x, dy: winograd.both_gradients(x, transformed, dy, pads, tile), x, dy
    )
    dxs, dkernels = zip(*pieces, strict=True)
    return tf.concat(dxs, axis=0), tf.add_n(dkernels)


def _input_gradient(
    x: tf.Tensor, kernel: tf.Tensor, dy: tf.Tensor, pads: Pads, algorithm: Algorithm, stride: Pair
) -> tf.Tensor:
    if algorithm == DIRECT:
        return tf.raw_ops.Conv2DBackpropInput(
            input_sizes=tf.shape(x),
            filter=kernel,
            out_backprop=dy,
            **_options(x, kernel, pads, stride),
        )
    # It is itself a convolution: of dy, with the kernel mirrored and its channel axes swapped.
    mirrored = tf.transpose(tf.reverse(kernel, [0, 1]), [0, 1, 3, 2])
    return _output(dy, mirrored, patches.mirrored_pads(kernel.shape, pads), algorithm)


def _filter_gradient(
    x: tf.Tensor, kernel: tf.Tensor, dy: tf.Tensor, pads: Pads, algorithm: Algorithm, stride: Pair
) -> tf.Tensor:
    if algorithm == DIRECT:
        return tf.raw_ops.Conv2DBackpropFilter(
            input=x, filter_sizes=kernel.shape, out_backprop=dy, **_options(x, kernel, pads, stride)
        )
    if algorithm == PATCHES:
        size = kernel.shape[:2]
        of_piece = partial(patches.filter_gradient, size=size, pads=pads, stride=stride)
        return tf.add_n(_in_pieces(of_piece, x, dy, copies=math.prod(size) // math.prod(stride)))
    return tf.add_n(
        _in_pieces(lambda x, dy: winograd.filter_gradient(x, dy, pads, int(algorithm)), x, dy)
    )


def _in_pieces(
    function: Callable[..., Result], *maps: tf.Tensor, copies: int = USUAL_COPIES
) -> list[Result]:
    """`function` of a few images at a time. Each call waits for the last, and reuses its memory."""
    image_bytes = max(each.shape[1:].num_elements() * each.dtype.size for each in maps)
    image_bytes = image_bytes * max(copies, USUAL_COPIES) // USUAL_COPIES
    batch, step = maps[0].shape[0], max(LARGEST_PIECE // image_bytes, 1)
    if batch is None or batch <= step:
        return [function(*maps)]
    results: list[Result] = []
    for first in range(0, batch, step):
        with tf.control_dependencies(tf.nest.flatten(results[-1:])):
            results.append(function(*(each[first : first + step] for each in maps)))
    return results


def channel_sums(x: tf.Tensor) -> tf.Tensor:
    """As a matrix product, which sums in float32 and is several times quicker than BiasAddGrad."""
    rows = patches.as_rows(x)
    return tf.reshape(tf.matmul(tf.ones([1, patches.batch_size(rows)], x.dtype), rows), [-1])


def _options(x: tf.Tensor, kernel: tf.Tensor, pads: Pads, stride: Pair) -> dict[str, object]:
    strides = [1, *stride, 1]
    for name in ("VALID", "SAME"):
        if pads == explicit_pads(x.shape[1:3], kernel.shape[:2], stride, name):
            return {"strides": strides, "padding": name}
    amounts = [0, 0, *pads[0], *pads[1], 0, 0]
    return {"strides": strides, "padding": "EXPLICIT", "explicit_paddings": amounts}

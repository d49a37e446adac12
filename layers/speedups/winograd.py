"""3×3 convolution with fewer multiplications (Lavin and Gray, 2015).

A convolution multiplies polynomials. Evaluate both at n = tile + 2 points, multiply the values, and
interpolate: a tile×tile block of outputs then takes n² products instead of 9·tile².

    y = Aᵀ [(G kernel Gᵀ) ⊙ (Bᵀ x B)] A

Summed over channels, each of the n² products is a matrix product, and so is each transform.
"""

from functools import cache

import numpy as np
import tensorflow as tf
from numpy.polynomial.polynomial import polyfromroots

from .patches import (
    NO_PADS,
    Pads,
    Pair,
    as_rows,
    batch_size,
    pixel_rows,
    window_pixels,
    window_places,
)

# With these points A and B are exact in bfloat16, and rounding errors grow least. ∞ is the last.
POINTS = (0.0, 1.0, -1.0, 2.0, -0.5)


def conv2d(x: tf.Tensor, kernel: tf.Tensor, pads: Pads, tile: int) -> tf.Tensor:
    """[batch, h, w, in] at stride 1, with `kernel` from `transform_kernel`."""
    a, _, b = _transforms(tile)
    height, width = (x.shape[1 + axis] + sum(pads[axis]) - 2 for axis in (0, 1))
    count = _tile_count((height, width), tile)
    products = tf.matmul(
        _mix(b, _tiles(x, tile + 2, tile, count, pads)), kernel, name=f"winograd_{tile}"
    )
    blocks = _mix(a.T, products)  # [pixels of a tile, batch·tiles, out]

    rows, columns = np.mgrid[:height, :width].astype(np.int32)
    batch, tiles = batch_size(x), count[0] * count[1]
    within, which = rows % tile * tile + columns % tile, rows // tile * count[1] + columns // tile
    firsts = tf.reshape(tf.range(batch) * tiles, [-1, 1, 1])
    return tf.gather(as_rows(blocks), within * (batch * tiles) + which + firsts)


def transform_kernel(kernel: tf.Tensor, tile: int) -> tf.Tensor:
    """[3, 3, in, out] → [n², in, out]"""
    return _mix(_transforms(tile)[1], tf.reshape(kernel, [9, *kernel.shape[2:]]))


def filter_gradient(x: tf.Tensor, dy: tf.Tensor, pads: Pads, tile: int) -> tf.Tensor:
    """Gᵀ [Σ over tiles of (Bᵀ x B) ⊙ (A dy Aᵀ)] G"""
    a, _, b = _transforms(tile)
    count = _tile_count(dy.shape[1:3], tile)
    inputs = _mix(b, _tiles(x, tile + 2, tile, count, pads))
    return _sum_over_tiles(inputs, _mix(a, _tiles(dy, tile, tile, count, NO_PADS)), tile)


def both_gradients(
    x: tf.Tensor, kernel: tf.Tensor, dy: tf.Tensor, pads: Pads, tile: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Of x and of the 3×3 kernel, from one transform of dy. `kernel` is from `transform_kernel`.

    On a small map, cutting tiles and transforming them is one matrix over all the pixels. Its
    transpose takes the gradient back, and adds up the tiles where they overlap.
    """
    _, height, width, channels = x.shape
    count = _tile_count(dy.shape[1:3], tile)
    whole_map = _whole_map_transform((height, width), tile, count, pads)
    pixels = tf.transpose(tf.reshape(x, [-1, height * width, channels]), [1, 0, 2])
    inputs = tf.reshape(_mix(whole_map, pixels), [(tile + 2) ** 2, -1, channels])
    outputs = _mix(_transforms(tile)[0], _tiles(dy, tile, tile, count, NO_PADS, batch_last=True))

    dinputs = tf.matmul(outputs, kernel, transpose_b=True, name=f"winograd_{tile}")
    dx = tf.transpose(_mix(whole_map.T, dinputs), [1, 0, 2])
    return tf.reshape(dx, tf.shape(x)), _sum_over_tiles(inputs, outputs, tile)


def _sum_over_tiles(inputs: tf.Tensor, outputs: tf.Tensor, tile: int) -> tf.Tensor:
    """[n², tiles, in] and [n², tiles, out] → [3, 3, in, out]"""
    products = tf.matmul(inputs, outputs, transpose_a=True, name=f"winograd_{tile}")
    kernel = _mix(_transforms(tile)[1].T, products)
    return tf.reshape(kernel, [3, 3, inputs.shape[-1], outputs.shape[-1]])


def _whole_map_transform(shape: Pair, tile: int, count: Pair, pads: Pads) -> np.ndarray:
    """[n²·tiles, pixels]: Bᵀ x B for every tile of a map."""
    n = tile + 2
    places = window_places((n, n), (tile, tile), count, pads)
    rows, columns = (
        at[..., None] == np.arange(side) for at, side in zip(places, shape, strict=True)
    )
    b = _transforms(tile)[2].reshape(-1, n, n)
    matrix = np.einsum("pij,tih,ujw->ptuhw", b, rows, columns, optimize=True)
    return matrix.reshape(-1, shape[0] * shape[1])


def _tile_count(outputs: Pair, tile: int) -> Pair:
    return -(-outputs[0] // tile), -(-outputs[1] // tile)


def _tiles(
    x: tf.Tensor, size: int, step: int, count: Pair, pads: Pads, batch_last: bool = False
) -> tf.Tensor:
    """[batch, h, w, c] → [size², batch·tiles, c], or with `batch_last`, [size², tiles·batch, c]"""
    numbers = window_pixels(x, (size, size), (step, step), count, pads)
    if batch_last:
        numbers = tf.reshape(numbers, [-1, count[0] * count[1], size**2])
    numbers = tf.reshape(tf.transpose(numbers), [size**2, -1])
    if size == step and (count[0] * step, count[1] * step) == x.shape[1:3]:
        return tf.gather(as_rows(x), numbers - 1)  # No padding is read, so spare the copy.
    return tf.gather(pixel_rows(x), numbers)


def _mix(matrix: np.ndarray, planes: tf.Tensor) -> tf.Tensor:
    """[p, q] and [q, rows, c] → [p, rows, c]"""
    mixed = tf.matmul(tf.constant(matrix, planes.dtype), tf.reshape(planes, [matrix.shape[1], -1]))
    return tf.reshape(mixed, [len(matrix), -1, planes.shape[-1]])


@cache
def _transforms(tile: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A, G and Bᵀ for both axes at once, as Kronecker squares."""
    points = POINTS[: tile + 1]
    others = [[q for q in points if q != p] for p in points]
    a, g = (np.vstack([np.vander(points, n, increasing=True), np.eye(n)[-1]]) for n in (tile, 3))
    b = np.array([*([*polyfromroots(roots), 0] for roots in others), polyfromroots(points)])
    g[:-1] /= np.prod(np.subtract(np.array(points)[:, None], others), axis=1, keepdims=True)
    return np.kron(a, a), np.kron(g, g), np.kron(b, b)

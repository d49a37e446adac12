"""Grad-CAM (Selvaraju et al., 2017): where in an image the evidence for a class lies."""

from dataclasses import replace

import numpy as np
import tensorflow as tf

from ... import layers as L
from ..classifier import Classifier

SMALLEST_MAP = 3


def grad_cam(classifier: Classifier, images: np.ndarray, targets: np.ndarray) -> np.ndarray | None:
    """Heat in 0…1, [batch, h, w] at the size of the last map. None for a network without maps.

    heat = relu(Σ over channels of map · mean over positions of ∂logit/∂map)

    A transformer's last map is the patch tokens as they enter its last attention: after that, the
    class token no longer hears of them.
    """
    if any(isinstance(layer, L.MultiHeadAttention) for _, layer in L.walk(classifier.net)):
        classifier = replace(classifier, reference=True)  # A speed-up would hide the attention.
    watched, grid = None, (0, 0)

    def watch(tensor: tf.Tensor) -> None:
        nonlocal watched
        tape.reset()  # Only what follows the last map needs a gradient.
        tape.watch(tensor)
        watched = tensor

    def look(layer: L.Layer, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        nonlocal grid
        if isinstance(layer, L.MultiHeadAttention) and _holds_patches(x, grid):
            watch(x)
        y = layer.compute(x, mode)
        if y.shape.rank == 4 and min(y.shape[1:3]) >= SMALLEST_MAP:
            watch(y)
            grid = (y.shape[1], y.shape[2])
        return y

    with tf.GradientTape(watch_accessed_variables=False) as tape:
        logits = classifier.forward(images, L.Mode(tap=look))
        # Measured against the other classes, since a softmax ignores what all logits share.
        evidence = tf.gather(logits, targets, batch_dims=1) - tf.reduce_mean(logits, axis=1)
    if watched is None:
        return None
    gradient = tape.gradient(evidence, watched, unconnected_gradients="zero")
    maps, gradient = _as_maps(watched, grid), _as_maps(gradient, grid)
    if watched.shape.rank == 4:
        heat = np.einsum("nhwc,nc->nhw", maps, gradient.mean(axis=(1, 2)))
    else:
        # A token's own gradient says how much it was attended to; the mean would light up the
        # background. Attention picks out single patches, so each is averaged with its neighbours.
        shares = (maps * gradient).sum(axis=-1, keepdims=True)
        heat = tf.nn.avg_pool2d(shares, 3, 1, "SAME").numpy()[..., 0]
    heat = np.maximum(heat, 0)
    return heat / np.maximum(heat.max(axis=(1, 2), keepdims=True), 1e-30)


def _holds_patches(tokens: tf.Tensor, grid: tuple[int, int]) -> bool:
    """Whether there is a token for each cell of `grid`, with or without a class token."""
    cells = grid[0] * grid[1]
    return cells > 0 and tokens.shape[1] in (cells, cells + 1)


def _as_maps(tensor: tf.Tensor, grid: tuple[int, int]) -> np.ndarray:
    values = tensor.numpy().astype(np.float32)
    if values.ndim == 4:
        return values
    patches = values[:, -grid[0] * grid[1] :]
    return patches.reshape(len(values), *grid, -1)

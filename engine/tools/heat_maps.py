"""Grad-CAM (Selvaraju et al., 2017): where in an image the evidence for a class lies."""

import numpy as np
import tensorflow as tf

from ... import layers as L
from ..classifier import Classifier

SMALLEST_MAP = 3


def grad_cam(classifier: Classifier, images: np.ndarray, targets: np.ndarray) -> np.ndarray | None:
    """Heat in 0…1, [batch, h, w] at the size of the last map. None for a network without maps.

    heat = relu(Σ over channels of map · mean over positions of ∂logit/∂map)
    """
    last_map = None

    def watch(layer: L.Layer, x: tf.Tensor, mode: L.Mode) -> tf.Tensor:
        nonlocal last_map
        y = layer.compute(x, mode)
        if y.shape.rank == 4 and min(y.shape[1:3]) >= SMALLEST_MAP:
            tape.reset()  # Only what follows the last map needs a gradient.
            tape.watch(y)
            last_map = y
        return y

    with tf.GradientTape(watch_accessed_variables=False) as tape:
        logits = classifier.forward(images, L.Mode(tap=watch))
        # Measured against the other classes, since a softmax ignores what all logits share.
        evidence = tf.gather(logits, targets, batch_dims=1) - tf.reduce_mean(logits, axis=1)
    if last_map is None:
        return None
    gradient = tape.gradient(evidence, last_map, unconnected_gradients="zero")
    maps, gradient = (tensor.numpy().astype(np.float32) for tensor in (last_map, gradient))
    heat = np.maximum(np.einsum("nhwc,nc->nhw", maps, gradient.mean(axis=(1, 2))), 0)
    return heat / np.maximum(heat.max(axis=(1, 2), keepdims=True), 1e-30)

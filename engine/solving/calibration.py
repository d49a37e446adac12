"""Adjusting held-out scores, so that a confidence of 90% is right nine times in ten."""

import numpy as np

from ..metrics import log_softmax

LOG_SCALES = -7.0, 7.0
LIFTS = (0.0, 0.04, 0.08, 0.12, 0.16, 0.2, 0.24, 0.28)


def best_scale(scores: np.ndarray, labels: np.ndarray) -> float:
    """The factor with the least cross-entropy on these held-out scores (Guo et al., 2017).

    As in Platt's method, one more example counts as wrong, or few examples would give certainty.
    """
    right = scores[np.arange(len(labels)), labels]
    rival = np.where(np.arange(scores.shape[1]) == labels[:, None], -np.inf, scores).max(axis=1)
    aim = (len(labels) * right.mean() + rival.mean()) / (len(labels) + 1)
    # The loss is convex in the factor, and least where the expected score meets that aim.
    low, high = LOG_SCALES
    for _ in range(16):
        middle = (low + high) / 2
        expected = (np.exp(log_softmax(np.exp(middle) * scores)) * scores).sum(axis=1).mean()
        low, high = (middle, high) if expected < aim else (low, middle)
    return float(np.exp(low))


def calibrated_losses(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each example's cross-entropy at the best scale, weighted so that classes count the same."""
    losses = -log_softmax(best_scale(scores, labels) * scores)[np.arange(len(labels)), labels]
    return losses / np.bincount(labels)[labels]


def lifts_for_rare_classes(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """What to add to each class's score: a multiple of its rarity, chosen on held-out scores.

    With more features than examples a fit is nearly exact, so class weights hardly move it, and a
    rare class is still predicted too seldom.
    """
    counts = np.maximum(np.bincount(labels, minlength=scores.shape[1]), 1)
    rarity = np.log(counts.max() / counts).astype(scores.dtype)
    return min(
        (share * rarity for share in LIFTS),
        key=lambda lifts: calibrated_losses(scores + lifts, labels).sum(),
    )

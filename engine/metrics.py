"""Scores of a split, all derived from what was predicted for each example."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .data import Split

CROSS_VALIDATED = "cross-validated"
Z_95 = 1.959964


@dataclass(frozen=True)
class Score:
    split: str
    classes: tuple[str, ...]
    labels: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    """The probability given to the predicted class."""
    losses: np.ndarray
    families: np.ndarray | None = None
    """Equal for related examples, which tend to be right or wrong together."""
    chose_epoch: bool = False
    """Whether these images chose the checkpoint, which makes the score a little too good."""
    left_out: int = 0
    """How many more there were, which the weights had trained on."""

    @property
    def count(self) -> int:
        return len(self.labels)

    @property
    def loss(self) -> float:
        """Mean cross-entropy, with no smoothing, class weights or L2."""
        return float(self.losses.mean())

    @property
    def accuracy(self) -> float:
        return float((self.predicted == self.labels).mean())

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the accuracy. A family counts about as one example does."""
        families = np.arange(self.count) if self.families is None else self.families
        sizes = np.unique(families, return_counts=True)[1]
        n, p = sizes.sum() ** 2 / (sizes**2).sum(), self.accuracy  # Kish's effective size
        centre = p + Z_95**2 / (2 * n)
        reach = Z_95 * math.sqrt(p * (1 - p) / n + Z_95**2 / (4 * n**2))
        low, high = np.array([centre - reach, centre + reach]) / (1 + Z_95**2 / n)
        return float(np.clip(low, 0, p)), float(np.clip(high, p, 1))

    @property
    def balanced_accuracy(self) -> float:
        """Mean recall of the classes that the split has."""
        return float(self.recall[self.support > 0].mean())

    @cached_property
    def confusion(self) -> np.ndarray:
        """[true class, predicted class]"""
        n = len(self.classes)
        cells = self.labels.astype(np.int64) * n + self.predicted
        return np.bincount(cells, minlength=n * n).reshape(n, n)

    @property
    def support(self) -> np.ndarray:
        return self._tally(self.labels)

    @property
    def precision(self) -> np.ndarray:
        return self._hits / np.maximum(self._tally(self.predicted), 1)

    @property
    def recall(self) -> np.ndarray:
        return self._hits / np.maximum(self.support, 1)

    @property
    def f1(self) -> np.ndarray:
        return 2 * self._hits / np.maximum(self.support + self._tally(self.predicted), 1)

    def without(self, left_out: np.ndarray) -> "Score":
        names = ("labels", "predicted", "confidence", "losses", "families")
        kept = {n: array[~left_out] for n in names if (array := getattr(self, n)) is not None}
        return replace(self, **kept, left_out=self.left_out + int(left_out.sum()))

    @property
    def _hits(self) -> np.ndarray:
        return self._tally(self.labels[self.labels == self.predicted])

    def _tally(self, labels: np.ndarray) -> np.ndarray:
        return np.bincount(labels, minlength=len(self.classes))


def score_of(name: str, classes: tuple[str, ...], split: Split, logits: np.ndarray) -> Score:
    scores = log_softmax(logits)
    losses, confidence = -scores[np.arange(len(scores)), split.labels], np.exp(scores.max(axis=1))
    predicted = scores.argmax(axis=1)
    return Score(name, classes, split.labels, predicted, confidence, losses, split.families)


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))

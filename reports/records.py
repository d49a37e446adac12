"""What a report is drawn from: plain values, with no layers, tensors or datasets in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class Scores:
    """How a model did on one split. Accuracies and per-class scores are fractions in 0..1."""

    split: str
    accuracy: float
    balanced_accuracy: float
    loss: float
    confusion: np.ndarray  # Counts, [true, predicted].
    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray
    interval: tuple[float, float]  # 95%, of the accuracy.
    chose_epoch: bool = False
    left_out: int = 0  # Images that the weights had trained on.


class TagRow(NamedTuple):
    name: str
    average_precision: float  # NaN if no image has the tag.
    threshold: float
    precision: float
    recall: float
    f1: float
    support: int


@dataclass(frozen=True)
class Measures:
    """The same for tags, or for a task of the user's own."""

    split: str
    count: int
    values: Mapping[str, float]
    interval: tuple[float, float] | None = None  # 95%, of the first value.
    tags: Sequence[TagRow] = ()
    chose_epoch: bool = False
    left_out: int = 0


@dataclass(frozen=True)
class Mistake:
    """An image that the model put in the wrong class."""

    image: np.ndarray  # uint8 [H, W, 1 or 3], grey or RGB.
    name: str  # A path, or words such as "test image 17".
    truth: str
    predicted: str
    probability: float  # Of the predicted class.
    heat: np.ndarray | None = None  # Grad-CAM in 0..1, [h, w] at any size.


@dataclass(frozen=True)
class Growth:
    """Held-out answers, from heads that had more and more images to learn from."""

    counts: Sequence[int]
    right: np.ndarray  # How many were right, [counts, classes].
    sizes: np.ndarray  # Of the classes.


@dataclass(frozen=True)
class Report:
    """Everything on the page. What is empty or None gets no section."""

    title: str
    settings: Mapping[str, str]
    classes: Sequence[str]
    history: Sequence[Mapping[str, float]] = ()  # The rows of history.csv.
    resume_epochs: Sequence[float] = ()  # Fractional epochs at which the run resumed.
    checkpoint: str = ""  # Which one was scored, such as "the best by validation, epoch 7".
    scores: Scores | None = None
    measures: Measures | None = None
    mistakes: Sequence[Mistake] = ()  # The most confident first.
    samples: np.ndarray | None = None  # Augmented training images, uint8 [N, H, W, C].
    filters: np.ndarray | None = None  # The first convolution's kernel, [kh, kw, in, out].
    skipped: Sequence[tuple[str, str]] = ()  # Path and reason.
    # Path, kind, output shape, parameters and multiply-adds.
    layers: Sequence[tuple[str, str, tuple[int, ...], int, int]] = ()
    sample_labels: Sequence[str] = ()
    chosen_epoch: int | None = None
    solved: bool = False  # The head took no steps, so there are no curves.
    suspects: Sequence[Mistake] = ()  # Training images whose label is probably wrong.
    growth: Growth | None = None
    audited_before_tuning: bool = False  # The suspects and growth are the frozen backbone's.

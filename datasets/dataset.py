"""What loading gives: class names and splits of inputs and labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..preprocessing import ImageFormat
from .augmentation import UNCHANGED, Augmentation, augment
from .photos.conforming import conform


class Rows:
    """Chosen rows of an image array, read (and conformed, given a format) only when indexed."""

    def __init__(
        self, images: np.ndarray, rows: np.ndarray, image_format: ImageFormat | None = None
    ) -> None:
        self._images, self._rows, self._format = images, rows, image_format
        self.shape = (len(rows), *(image_format.shape if image_format else images.shape[1:]))
        self.dtype = images.dtype

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> np.ndarray:
        rows = self._rows[index]
        images = self._images[np.ravel(rows)]
        if self._format:
            images = np.array([conform(image, self._format) for image in images], np.uint8)
        return images.reshape(*np.shape(rows), *self.shape[1:])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


@dataclass(frozen=True, eq=False)
class Split:
    name: str  # "train", "validation", "test" or "all"
    inputs: np.ndarray | Rows = field(repr=False)  # uint8 [N, H, W, C], or features [N, D]
    labels: np.ndarray = field(repr=False)  # int32 [N]
    paths: Sequence[str] | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class Skipped:
    """A file that was left out, and why."""

    path: str
    reason: str


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    classes: tuple[str, ...]
    train: Split
    validation: Split | None
    test: Split | None
    fingerprint: str  # of contents, labels, class names and the order within each split
    skipped: tuple[Skipped, ...] = ()
    image_format: ImageFormat | None = None
    augmentation: Augmentation | None = None
    inventory: Mapping[str, str] = field(default_factory=dict, repr=False)
    """By each photo's path in its source: its digest, the source's split and its class."""
    own_splits: tuple[str, ...] = ()
    """Those that the source came with."""

    def training_inputs(
        self, indices: Sequence[int] | np.ndarray, *, seed: int, epoch: int
    ) -> np.ndarray:
        """These training examples, each augmented as (seed, epoch, its index) decide."""
        indices = np.asarray(indices, np.intp)
        inputs = self.train.inputs[indices]
        if self.augmentation is None or self.augmentation == UNCHANGED:
            return inputs
        return augment(inputs, indices, self.augmentation, seed=seed, epoch=epoch)

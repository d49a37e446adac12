"""Seeded splits within each class, decided by the images' contents rather than their order."""

from dataclasses import dataclass

import numpy as np

from ..errors import BareflowError
from ..options import Options, option
from .examples import TEST, TRAIN, UNUSED, VALIDATION
from .hashing import scramble

# `SplitRule.first` comes from MNIST, where 5,000 images are one part in twelve.
_PARTS_FOR_FIRST = 12


@dataclass(frozen=True)
class SplitRule(Options):
    """How to make, from a source's training images, the splits that it lacks."""

    validation: float | None = option(
        0.2,
        "The share that validates; None for a fifth, or a tenth beside a test split.",
        lowest=0,
        below=1,
    )
    test: float = option(0.0, "The share that tests.", lowest=0, below=1)
    first: int = option(0, "Validate on this many leading images instead.", lowest=0)
    limit: int | None = option(None, "Use at most this many, before they are split.", lowest=1)
    balanced: bool = option(False, "Use equally many of each class.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.validation or 0) + self.test >= 1:
            raise BareflowError(
                f"A validation share of {self.validation} and a test share of {self.test} leave no "
                "images for training. Lower them."
            )


def _validation_share(sides: np.ndarray, rule: SplitRule) -> float:
    if rule.first:
        return 1 / _PARTS_FOR_FIRST
    if rule.validation is not None:
        return rule.validation
    pool = min(np.sum(sides == TRAIN).item(), rule.limit or len(sides))
    return min(0.1, 5000 / pool) if TEST in sides else 0.2


def assign_sides(
    sides: np.ndarray,
    labels: np.ndarray,
    digests: np.ndarray,
    rule: SplitRule,
    seed: int,
    *,
    ordered: bool,
) -> np.ndarray:
    """Move some of the source's training examples to the sides it lacks, or to UNUSED.

    `ordered` says that the examples' order is the source's own, so that "first" has a meaning.
    """
    sides = sides.copy()
    test_share = 0.0 if TEST in sides else rule.test
    validation_share = _validation_share(sides, rule)
    pool = np.flatnonzero(sides == TRAIN)
    if VALIDATION in sides:
        validation_share = 0.0
    elif ordered and _can_spare_first(labels[pool], rule.first):
        sides[pool[: rule.first]] = VALIDATION
        pool, validation_share = pool[rule.first :], 0.0

    queue = pool[np.lexsort((scramble(digests[pool], seed), labels[pool]))]
    sizes = np.unique(labels[queue], return_counts=True)[1]
    used = _used(sizes, rule)
    tests = np.minimum(_shares(used, test_share), used - 1)
    validations = np.minimum(_shares(used, validation_share), used - 1 - tests)
    counts = np.stack([tests, validations, used - tests - validations, sizes - used], axis=1)
    sides[queue] = np.repeat(np.tile([TEST, VALIDATION, TRAIN, UNUSED], len(sizes)), counts.ravel())

    # Copies of one image all go to the lowest side among them, so no class loses a training image.
    kept = queue[sides[queue] != UNUSED]
    groups = np.unique(digests[kept], return_inverse=True)[1]
    lowest = np.full(len(kept), TEST, sides.dtype)
    np.minimum.at(lowest, groups, sides[kept])
    sides[kept] = lowest[groups]
    return sides


def _can_spare_first(labels: np.ndarray, first: int) -> bool:
    """Whether the data is large enough, and mixed enough that both sides get every class."""
    if not first or len(labels) < first * _PARTS_FOR_FIRST:
        return False
    return np.array_equal(np.unique(labels[:first]), np.unique(labels[first:]))


def _used(sizes: np.ndarray, rule: SplitRule) -> np.ndarray:
    limit = rule.limit or sizes.sum()
    if rule.balanced:
        return np.full_like(sizes, np.clip(limit // len(sizes), 1, sizes.min()))
    return _shares(sizes, min(1.0, limit / sizes.sum()))


def _shares(sizes: np.ndarray, share: float) -> np.ndarray:
    """That share of each class, and at least one. Rounding running totals keeps the sum right."""
    totals = np.round(np.cumsum(sizes) * share).astype(int)
    return np.maximum(np.diff(totals, prepend=0), int(share > 0))

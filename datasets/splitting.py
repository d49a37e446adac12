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
    finds_copies: bool = option(True, "False splits as the runs of format 1 did.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.validation or 0) + self.test >= 1:
            raise BareflowError(
                f"A validation share of {self.validation} and a test share of {self.test} leave no "
                "images for training. Lower them."
            )


def assign_sides(
    own: np.ndarray,
    labels: np.ndarray,
    keys: np.ndarray,
    families: np.ndarray,
    trained: np.ndarray,
    rule: SplitRule,
    seed: int,
    *,
    ordered: bool,
) -> np.ndarray:
    """Move some of the source's training examples to the sides it lacks, or to UNUSED.

    `own` are the source's sides, and `keys` decide who moves. A family moves as one, and never if
    it has `trained` already. `ordered` says that the order is the source's, so that it has a first.
    """
    sides, pool = own.copy(), np.flatnonzero(own == TRAIN)
    test_share = 0.0 if TEST in own else rule.test
    validation_share = 0.0 if VALIDATION in own else _validation_share(own, rule)
    if validation_share and ordered and _can_spare_first(labels[pool], rule.first):
        sides[pool[: rule.first]] = VALIDATION
        pool, validation_share = pool[rule.first :], 0.0

    ranks = scramble(keys, seed)
    queue = pool[np.lexsort((ranks[pool], labels[pool]))]
    sizes = np.unique(labels[queue], return_counts=True)[1]
    is_used = _places(sizes) < np.repeat(_used(sizes, rule), sizes)
    sides[queue[~is_used]] = UNUSED
    used = queue[is_used]
    sides[used] = _hold_out(
        labels[used], ranks[used], families[used], trained[used], test_share, validation_share
    )
    sides[(own == TRAIN) & (sides != UNUSED) & trained] = TRAIN
    return _with_every_class_training(sides, own, labels, families)


def lowest_side(sides: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each example, the first of train, validation and test that its group is in."""
    used = sides != UNUSED
    lowest = np.full(len(sides), TEST, sides.dtype)
    np.minimum.at(lowest, groups[used], sides[used])
    return np.where(used, lowest[groups], UNUSED).astype(sides.dtype)


def _hold_out(
    labels: np.ndarray,
    ranks: np.ndarray,
    families: np.ndarray,
    trained: np.ndarray,
    test_share: float,
    validation_share: float,
) -> np.ndarray:
    """In each class the families stand in a queue, whose head tests and whose next part validates.

    The examples come sorted by class and rank.
    """
    _, first, family, members = np.unique(
        families, return_index=True, return_inverse=True, return_counts=True
    )
    rank = np.full(len(first), np.iinfo(np.uint64).max)
    np.minimum.at(rank, family, ranks)
    label = _commonest(labels, family)
    queue = np.lexsort((first, rank, trained[first], label))
    which_class = np.unique(label[queue], return_inverse=True)[1]
    members = members[queue]
    sizes = np.bincount(which_class, members).astype(int)
    tests = np.minimum(_shares(sizes, test_share), sizes - 1)
    validations = np.minimum(_shares(sizes, validation_share), sizes - 1 - tests)

    # A family goes where its middle falls. The first goes where it starts, so that a class of a
    # few large families still gives one, unless that would be most of the class.
    start = np.cumsum(members) - members - (np.cumsum(sizes) - sizes)[which_class]
    leads = (start == 0) & (2 * members <= sizes[which_class])
    place = np.where(leads, 0, start + members / 2)
    ends = tests[which_class], (tests + validations)[which_class]
    sides = np.empty(len(queue), np.int8)
    sides[queue] = np.select([place < ends[0], place < ends[1]], [TEST, VALIDATION], TRAIN)
    return sides[family]


def _commonest(labels: np.ndarray, family: np.ndarray) -> np.ndarray:
    classes = int(labels.max()) + 1
    pairs, counts = np.unique(family * classes + labels, return_counts=True)
    ranked = pairs[np.lexsort((-counts, pairs // classes))]
    return ranked[np.unique(ranked // classes, return_index=True)[1]] % classes


def _with_every_class_training(
    sides: np.ndarray, own: np.ndarray, labels: np.ndarray, families: np.ndarray
) -> np.ndarray:
    """A rare class can lie wholly within families that are held out for another."""
    is_movable = (own == TRAIN) & (sides != UNUSED)
    for label in np.setdiff1d(labels[is_movable], labels[sides == TRAIN]):
        if not (labels[sides == TRAIN] == label).any():
            family = families[is_movable & (labels == label)][0]
            sides[is_movable & (families == family)] = TRAIN
    return sides


def _validation_share(sides: np.ndarray, rule: SplitRule) -> float:
    if rule.first:
        return 1 / _PARTS_FOR_FIRST
    if rule.validation is not None:
        return rule.validation
    pool = min(np.sum(sides == TRAIN).item(), rule.limit or len(sides))
    return min(0.1, 5000 / pool) if TEST in sides else 0.2


def _can_spare_first(labels: np.ndarray, first: int) -> bool:
    """Whether the data is large enough, and mixed enough that both sides get every class."""
    if not first or len(labels) < first * _PARTS_FOR_FIRST:
        return False
    return np.array_equal(np.unique(labels[:first]), np.unique(labels[first:]))


def _places(sizes: np.ndarray) -> np.ndarray:
    """0, 1, 2, … within each of several runs of these lengths."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def _used(sizes: np.ndarray, rule: SplitRule) -> np.ndarray:
    limit = rule.limit or sizes.sum()
    if rule.balanced:
        return np.full_like(sizes, np.clip(limit // len(sizes), 1, sizes.min()))
    return _shares(sizes, min(1.0, limit / sizes.sum()))


def _shares(sizes: np.ndarray, share: float) -> np.ndarray:
    """That share of each class, and at least one. Rounding running totals keeps the sum right."""
    totals = np.round(np.cumsum(sizes) * share).astype(int)
    return np.maximum(np.diff(totals, prepend=0), int(share > 0))

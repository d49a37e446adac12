"""Deciding each example's side, so that nothing which trains has a relative that is scored."""

import logging
from dataclasses import dataclass

import numpy as np

from .dataset import Duplicate
from .examples import SPLITS, TRAIN, UNUSED, VALIDATION, Examples
from .kinship import Kinship, grouped, with_relatives
from .seen import Seen
from .splitting import SplitRule, assign_sides, lowest_side

logger = logging.getLogger(__name__)

TWO_LABELS = "the same picture has another label"


@dataclass(frozen=True, eq=False)
class Separation:
    sides: np.ndarray
    contradicted: np.ndarray
    """Left out, as the same picture has another label."""
    leaking: np.ndarray
    """Held out by the source, but related to what trains or validates."""
    trained: np.ndarray
    """By the starting weights."""


def separate(
    examples: Examples,
    labels: np.ndarray,
    kin: Kinship,
    rule: SplitRule,
    seed: int,
    seen: Seen | None,
) -> Separation:
    if not rule.finds_copies:
        return _as_format_1_did(examples, labels, kin, rule, seed)
    contradicted = _contradicted(examples, labels, kin)
    own = np.where(contradicted, UNUSED, examples.sides).astype(np.int8)
    trained = np.zeros(len(own), bool)
    if seen:
        trained = with_relatives(seen.holds(examples.digests, kin.sketches), kin.families)
    ordered = examples.files is None
    sides = assign_sides(own, labels, kin.keys, kin.families, trained, rule, seed, ordered=ordered)
    lowest = np.where(trained & (sides != UNUSED), TRAIN, lowest_side(sides, kin.families))
    # Our own splits give way. The source's are not ours to add to, so its examples are dropped.
    leaking = (own > TRAIN) & (lowest != sides)
    separation = Separation(
        np.where(leaking, UNUSED, lowest).astype(np.int8), contradicted, leaking, trained
    )
    _tell(examples, kin, separation)
    return separation


def _contradicted(examples: Examples, labels: np.ndarray, kin: Kinship) -> np.ndarray:
    found = with_relatives(labels != labels[kin.same_picture], kin.same_picture)
    trains = examples.sides == TRAIN
    is_all_of_a_class = trains & ~np.isin(labels, labels[trains & ~found])
    if is_all_of_a_class.any():
        logger.warning(
            "Every training image in the class of %s is also in another class. They are kept, but "
            "no model can tell those classes apart.",
            examples.name_of(int(is_all_of_a_class.argmax())),
        )
    return found & ~with_relatives(is_all_of_a_class, kin.same_picture)


def _as_format_1_did(
    examples: Examples, labels: np.ndarray, kin: Kinship, rule: SplitRule, seed: int
) -> Separation:
    """Only identical files kept to one side, and a source's own splits were never checked."""
    own, alone, none = examples.sides, np.arange(len(labels)), np.zeros(len(labels), bool)
    ordered = examples.files is None
    sides = assign_sides(own, labels, examples.digests, alone, none, rule, seed, ordered=ordered)
    is_ours = own == TRAIN
    if ordered and rule.first and (sides[is_ours][: rule.first] == VALIDATION).all():
        is_ours[np.flatnonzero(is_ours)[: rule.first]] = False
    lowest = lowest_side(np.where(is_ours, sides, UNUSED), grouped(examples.digests))
    sides = np.where(is_ours, lowest, sides).astype(np.int8)
    return Separation(
        sides, none, (sides > TRAIN) & with_relatives(sides == TRAIN, kin.copies), none
    )


def list_duplicates(
    examples: Examples, kin: Kinship, separation: Separation
) -> tuple[Duplicate, ...]:
    copied = np.flatnonzero(np.bincount(kin.copies)[kin.copies] > 1)
    copied = copied[np.argsort(kin.copies[copied], kind="stable")]
    numbers = np.unique(kin.copies[copied], return_inverse=True)[1] + 1

    def fate(index: int) -> str:
        if separation.contradicted[index]:
            return f"left out: {TWO_LABELS}"
        if separation.leaking[index]:
            side = max(examples.sides[index], separation.sides[index])
            return f"left out of the {SPLITS[side]} score"
        return "unused" if separation.sides[index] == UNUSED else SPLITS[separation.sides[index]]

    return tuple(
        Duplicate(number, examples.name_of(i), examples.classes[examples.labels[i]], fate(i))
        for number, i in zip(numbers.tolist(), copied.tolist(), strict=True)
    )


def _tell(examples: Examples, kin: Kinship, separation: Separation) -> None:
    trained = separation.trained

    def warn(left_out: np.ndarray, what: str, reason: str) -> None:
        if left_out.any():
            count, first = f"{left_out.sum():,}", examples.name_of(int(left_out.argmax()))
            logger.warning("Left out %s %s, %s. The first is %s.", count, what, reason, first)

    warn(separation.contradicted, "images", "which are the same pictures under different labels")
    is_copy = lowest_side(examples.sides, kin.copies) != examples.sides
    for side in np.unique(examples.sides[separation.leaking]):
        leaking, what = separation.leaking & (examples.sides == side), f"{SPLITS[side]} images"
        warn(leaking & is_copy, what, "which are copies of images in an earlier split")
        warn(leaking & ~is_copy & trained, what, "which the starting weights trained on")
        warn(leaking & ~is_copy & ~trained, what, "whose group is also in an earlier split")
    if (moved := trained & (separation.sides == TRAIN)).any():
        logger.info(
            "The starting weights trained on %s of these images, so none of those is held out.",
            f"{moved.sum():,}",
        )

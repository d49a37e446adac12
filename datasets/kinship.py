"""Which examples are so closely related that one must not train while another is scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..preprocessing import ImageFormat
from . import copies
from .dataset import Rows
from .examples import Examples
from .hashing import digests
from .sources.arrays import own_format


@dataclass(frozen=True, eq=False)
class Kinship:
    """A grouping gives each example the index of its group's first member."""

    sketches: np.ndarray
    same_picture: np.ndarray
    copies: np.ndarray
    """Those, and the augmented copies that an exporter has named."""
    families: np.ndarray
    """Those, and the groups of `group_by`."""
    keys: np.ndarray
    """What a split goes by: a group's name where there is one, as it outlasts its members."""


def find_kinship(
    examples: Examples,
    labels: np.ndarray,
    group_names: Sequence[str] | None = None,
    own: ImageFormat | None = None,
) -> Kinship:
    """`own` is the format that the source's images came in."""
    images: Any = examples.images
    if own and 2 * own.height * own.width < images.shape[1] * images.shape[2]:
        # Enlarging has made the noise of a resaved copy look like content.
        images = Rows(images, np.arange(len(images)), replace(own, channels=images.shape[3]))
    elif images.shape[-1] not in (1, 3):  # An array with transparency
        images = Rows(images, np.arange(len(images)), own_format(images.shape))[:]
    sketches = copies.sketches(images, examples.rows)
    same = copies.copy_groups(images, examples.rows, sketches, examples.digests)
    every_copy = same
    if examples.files is not None:
        every_copy = copies.merged(same, named_copies(examples.files, labels))
    if group_names is None:
        return Kinship(sketches, same, every_copy, every_copy, examples.digests)
    keys = name_keys(group_names)
    return Kinship(sketches, same, every_copy, copies.merged(every_copy, grouped(keys)), keys)


def named_copies(files: Sequence[str], labels: np.ndarray) -> np.ndarray:
    """Class by class, since 1.jpg of the cats and 1.jpg of the dogs were two pictures."""
    groups, order = np.arange(len(files)), np.argsort(labels, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        groups[members] = members[copies.name_groups([files[i] for i in members.tolist()])]
    return groups


def name_keys(names: Sequence[str]) -> np.ndarray:
    return digests(name.encode(errors="backslashreplace") for name in names)


def grouped(keys: np.ndarray) -> np.ndarray:
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[which]


def with_relatives(marked: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Whether each example's group has a marked member."""
    return np.isin(groups, groups[marked])

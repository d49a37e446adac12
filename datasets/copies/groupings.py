"""Groupings: for each example, the index of the first member of its group."""

import numpy as np


def merged(*groupings: np.ndarray) -> np.ndarray:
    """Examples are together if a chain of groups, from any of the groupings, joins them."""
    everyone = np.arange(len(groupings[0]))
    return joined(everyone, np.tile(everyone, len(groupings)), np.concatenate(groupings))


def grouped_by(keys: np.ndarray) -> np.ndarray:
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[which]


def joined(grouping: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The grouping, with the groups of each `left[i]` and `right[i]` made one."""
    firsts = grouping.copy()
    while (apart := firsts[left] != firsts[right]).any():
        left, right = firsts[left[apart]], firsts[right[apart]]
        np.minimum.at(firsts, np.maximum(left, right), np.minimum(left, right))
        # Each pass halves every chain, so even a long one takes few.
        while not np.array_equal(further := firsts[firsts], firsts):
            firsts = further
    return firsts

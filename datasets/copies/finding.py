"""Copies by content: sketches suggest pairs, and the pixels decide."""

from collections.abc import Callable

import numpy as np

from .candidates import candidate_pairs
from .comparing import same_pixels, same_sketches
from .groupings import grouped_by, joined
from .sketching import batches, thumbnails

# Where everything looks alike, this bounds the work for each image.
_TRIES = 3

Judge = Callable[[np.ndarray, np.ndarray], np.ndarray]


def copy_groups(
    images: np.ndarray, rows: np.ndarray, sketches: np.ndarray, digests: np.ndarray
) -> np.ndarray:
    """For each of `images[rows]`, the index of the first member of its group of copies."""
    # One of each file, in the order of digests, so that the examples' order decides nothing.
    _, chosen, which = np.unique(digests, return_index=True, return_inverse=True)
    rows, sketches = rows[chosen], sketches[chosen]

    def judge(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        same = same_sketches(sketches[left], sketches[right])
        likely = np.flatnonzero(same)
        for part in batches(len(likely), images.shape[1:]):
            pairs = likely[part]
            same[pairs] = same_pixels(images[rows[left[pairs]]], images[rows[right[pairs]]])
        return same

    return grouped_by(_grown(np.arange(len(chosen)), sketches, judge)[which])


def resembles(sketches: np.ndarray, known_sketches: np.ndarray) -> np.ndarray:
    """Whether each is a copy of one of the known, as far as sketches alone can tell."""
    known = len(known_sketches)
    if not known or not len(sketches):
        return np.zeros(len(sketches), bool)
    both = np.concatenate([known_sketches, sketches])
    as_bytes = both.view(f"V{both.shape[1]}").ravel()
    _, chosen, which = np.unique(as_bytes, return_index=True, return_inverse=True)
    distinct = both[chosen]

    def judge(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return same_sketches(distinct[left], distinct[right])

    # The known start as one group, so no time goes on comparing them with each other.
    groups = _grown(grouped_by(np.where(chosen < known, 0, chosen)), distinct, judge)[which]
    return groups[known:] == groups[0]


def _grown(grouping: np.ndarray, sketches: np.ndarray, judge: Judge) -> np.ndarray:
    """In each round, every image tries its nearest untried candidate outside its own group."""
    pairs = candidate_pairs(thumbnails(sketches))
    for _ in range(_TRIES):
        pairs = pairs[grouping[pairs[:, 0]] != grouping[pairs[:, 1]]]
        nearest = np.full(len(sketches), len(pairs))
        np.minimum.at(nearest, pairs.ravel(), np.arange(len(pairs)).repeat(2))
        now = np.isin(np.arange(len(pairs)), nearest)
        tried, pairs = pairs[now], pairs[~now]
        same = np.zeros(len(tried), bool)
        for part in batches(len(tried), sketches.shape[1:]):
            same[part] = judge(*tried[part].T)
        grouping = joined(grouping, *tried[same].T)
    return grouping

"""Pairs of thumbnails that are worth comparing, found without comparing all with all.

Each outline is described by which side of 32 random planes it lies on. Sorted by those bits, an
image and its copy mostly end up near each other. With several sets of planes they rarely fail to.
"""

import numpy as np

from ..hashing import scramble
from .sketching import batches

_SORTINGS, _PLANES, _NEIGHBOURS = 8, 32, 4
_CELLS = 64
_LENGTH = 1024  # of an outline: its products are then exact in float32
_FARTHEST = 200


def candidate_pairs(thumbnails: np.ndarray) -> np.ndarray:
    """[P, 2] indices, nearest pair first. P is at most a fixed multiple of the thumbnails."""
    count = len(thumbnails)
    outlines = np.empty((count, _CELLS), np.float32)
    for part in batches(count, thumbnails.shape[1:]):
        outlines[part] = _outlines(thumbnails[part])
    # Planes through the average outline also divide images that share one layout.
    outlines -= outlines.sum(axis=0, dtype=np.float64) // max(count, 1)
    squares = np.einsum("ij,ij->i", outlines, outlines)

    codes, distances = [], []
    for signs in scramble(np.arange(_SORTINGS * _CELLS * _PLANES)).reshape(-1, _CELLS, _PLANES) % 2:
        bits = outlines @ (2 * signs.astype(np.float32) - 1) > 0
        keys = np.packbits(bits).view(">u4").astype(np.int64)
        order = np.argsort(keys * count + np.arange(count))
        ranked, lengths = outlines[order], squares[order]
        for gap in range(1, _NEIGHBOURS + 1):
            products = np.einsum("ij,ij->i", ranked[:-gap], ranked[gap:])
            squared = lengths[:-gap] + lengths[gap:] - 2 * products
            near = squared <= _FARTHEST**2
            distances.append(squared[near])
            left, right = order[:-gap][near], order[gap:][near]
            codes.append(np.minimum(left, right) * count + np.maximum(left, right))
    found, firsts = np.unique(np.concatenate(codes), return_index=True)
    found = found[np.argsort(np.concatenate(distances)[firsts], kind="stable")]
    return np.stack(np.divmod(found, count), axis=1)


def _outlines(thumbnails: np.ndarray) -> np.ndarray:
    """8×8 whole numbers that brightness and contrast do not change."""
    rows = thumbnails[:, ::2].astype(np.int16) + thumbnails[:, 1::2]
    cells = (rows[:, :, ::2] + rows[:, :, 1::2]).reshape(-1, _CELLS).astype(np.float64)
    cells -= cells.sum(axis=1, keepdims=True) / _CELLS
    # The constant keeps the rounding errors of a nearly blank image from being magnified.
    lengths = np.sqrt(np.einsum("ij,ij->i", cells, cells) + 100**2)
    return np.rint(cells * (_LENGTH / lengths)[:, None])

"""Whether two images are one picture, apart from brightness, sharpness and a little noise.

The limits are in grey levels, and were chosen with benchmarks/copies.py. Arrays hold whole numbers,
so that no sum depends on the order in which a machine adds it up.
"""

from typing import NamedTuple

import numpy as np

from .sketching import YCC, shorter_sides, thumbnails, tint_gaps

_STEPS = 16  # to a grey level
_SMALLEST_SIDE = 8  # Below it, too few pixels agree for that to be evidence.


class _Difference(NamedTuple):
    """What a change of brightness and sharpness leaves unexplained, for each pair."""

    largest: np.ndarray
    typical: np.ndarray  # the root of the mean square
    slight: np.ndarray  # whether it, and the change of brightness, are small beside the contrast


def same_sketches(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    one, other = (thumbnails(each).astype(np.int32) * _STEPS for each in (first, second))
    largest, typical, slight = _difference(one + other, one - other, _detail(one + other))
    # A cell of a larger image averages more pixels, and so less noise is left in it.
    sides = np.minimum(shorter_sides(first), shorter_sides(second))
    slight &= sides >= _SMALLEST_SIDE
    # Resaving leaves errors all over. One place that stands out is a difference of content.
    limits = np.minimum(3 + 600 / sides.clip(min=34), 2 + 6 * typical)
    same = slight & (largest <= limits) & (typical <= 5.5) & (tint_gaps(first, second) <= 10)
    if same.any():
        # Noise mostly blurs away. What two scans with one layout differ by does not.
        both, gap = _blurred(one[same] + other[same]), _blurred(one[same] - other[same])
        same[same] = _difference(both, gap, _detail(both)).typical <= 2.3
    return same


def same_pixels(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair from two uint8 arrays [N, H, W, 1 or 3]."""
    one, other = _grey(first), _grey(second)
    both = _blurred(one + other)
    # Filters differ in what they do at the edge, and the blur has taken it in already.
    planes = (each[:, 1:-1, 1:-1] for each in (both, _blurred(one - other), _detail(both)))
    largest, typical, slight = _difference(*planes)
    # The blur hides lines one pixel wide.
    finest = _root_mean_square(_detail(one - other).reshape(len(one), -1).astype(float)) / _STEPS
    return slight & (largest <= np.minimum(24, 5 + 8 * typical)) & (typical <= 3.8) & (finest <= 35)


def _difference(total: np.ndarray, gap: np.ndarray, detail: np.ndarray) -> _Difference:
    """From the sum of two images, their difference, and the fine detail of the sum."""
    total, gap, detail = (
        each.reshape(len(each), -1).astype(float) for each in (total, gap, detail)
    )
    shift = np.rint(gap.mean(axis=1))
    gap -= shift[:, None]
    total -= np.rint(total.mean(axis=1, keepdims=True))
    # A share of 1/8 of the sum makes one image 9/7 as bright as the other.
    gap = _without(gap, total, most=1 / 8)
    gap = _without(gap, _without(detail, total, most=1), most=2)
    typical, contrast = _root_mean_square(gap) / _STEPS, _root_mean_square(total) / (2 * _STEPS)
    slight = (typical <= 0.5 + 0.16 * contrast) & (
        abs(shift) / _STEPS <= 1.5 + contrast.clip(0, 28)
    )
    return _Difference(np.abs(gap).max(axis=1) / _STEPS, typical, slight)


def _without(values: np.ndarray, pattern: np.ndarray, most: float) -> np.ndarray:
    """Each row less the multiple of its pattern that fits best, up to `most` either way."""
    shares = _dot(values, pattern) / (_dot(pattern, pattern) + 1)
    return values - np.rint(shares.clip(-most, most)[:, None] * pattern)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second)


def _root_mean_square(values: np.ndarray) -> np.ndarray:
    return np.sqrt(_dot(values, values) / values.shape[1])


def _grey(images: np.ndarray) -> np.ndarray:
    weights = YCC[0].astype(np.int32) if images.shape[3] == 3 else [np.int32(256)]
    return np.add.reduce([images[..., i] * w for i, w in enumerate(weights)]) // (256 // _STEPS)


def _detail(planes: np.ndarray) -> np.ndarray:
    return planes - _blurred(planes)


def _blurred(planes: np.ndarray) -> np.ndarray:
    """Weights of 1, 2, 1 along each axis."""
    planes = np.pad(planes, ((0, 0), (1, 1), (1, 1)), "edge")
    for _ in range(2):
        planes = planes[:, 1:] + planes[:, :-1]
        planes = planes[:, :, 1:] + planes[:, :, :-1]
    return planes // 16

"""A sketch: a 16×16 grey thumbnail, 4×4 tints, the shorter side, and whether it has colour.

Runs store sketches, so the layout and the arithmetic are fixed. Every sum is of whole numbers
that its float type holds exactly, and is therefore the same on any machine.
"""

import math
from collections.abc import Iterator

import numpy as np

_SIDE, _TINT_SIDE = 16, 4
_GREYS = _SIDE**2
LENGTH = _GREYS + 2 * _TINT_SIDE**2 + 2
# Grey, blueness and redness from red, green and blue, in 256ths, as JPEG defines them.
YCC = np.array([[77, 150, 29], [-43, -85, 128], [128, -107, -21]])
_VALUES_AT_ONCE = 2**18


def sketches(images: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """uint8 [len(rows), LENGTH], of those rows of uint8 [M, H, W, 1 or 3]."""
    height, width, channels = images.shape[1:]
    mix = YCC if channels == 3 else np.array([[256], [0], [0]])
    down = _shares(height, _SIDE).T.astype(np.float32)
    sides = _SIDE, _TINT_SIDE, _TINT_SIDE
    columns = [np.kron(_shares(width, n), m[:, None]) for n, m in zip(sides, mix, strict=True)]
    across = np.hstack(columns) / 256

    result = np.empty((len(rows), LENGTH), np.uint8)
    for part in batches(len(rows), images.shape[1:]):
        pixels = images[rows[part]].reshape(-1, height, width * channels).astype(np.float32)
        sums = (down @ pixels).reshape(-1, width * channels).astype(np.float64) @ across
        grey, tints = np.split(sums.reshape(len(pixels), _SIDE, -1), [_SIDE], axis=2)
        bands = tints.reshape(len(pixels), _TINT_SIDE, 4, -1).sum(axis=2).reshape(len(pixels), -1)
        result[part, :_GREYS] = np.rint(grey / (height * width)).reshape(len(pixels), -1)
        result[part, _GREYS:-2] = np.rint(bands / (4 * height * width) + 128).clip(0, 255)
    result[:, -2:] = min(height, width, 255), channels == 3
    return result


def thumbnails(sketches: np.ndarray) -> np.ndarray:
    return sketches[:, :_GREYS].reshape(-1, _SIDE, _SIDE)


def shorter_sides(sketches: np.ndarray) -> np.ndarray:
    return sketches[:, -2]


def tint_gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The largest difference in tint of each pair of sketches; 0 if either format is grey."""
    gaps = np.abs(first[:, _GREYS:-2].astype(np.int16) - second[:, _GREYS:-2]).max(axis=1)
    return gaps * first[:, -1] * second[:, -1]


def batches(count: int, shape: tuple[int, ...]) -> Iterator[slice]:
    """Slices of so few items of this shape that they stay in the processor's cache."""
    step = max(1, _VALUES_AT_ONCE // math.prod(shape))
    return (slice(start, start + step) for start in range(0, count, step))


def _shares(pixels: int, cells: int) -> np.ndarray:
    """[pixels, cells]: how much of each pixel lies in each cell. A column sums to `pixels`."""
    pixel, cell = np.arange(pixels)[:, None], np.arange(cells)
    ends = np.minimum((pixel + 1) * cells, (cell + 1) * pixels)
    return np.maximum(ends - np.maximum(pixel * cells, cell * pixels), 0)

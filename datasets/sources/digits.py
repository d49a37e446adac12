"""Synthetic digits that need no network: OpenCV's fonts, bent, scratched and speckled."""

import itertools

import numpy as np

from ..examples import TEST, TRAIN
from ..hashing import uniform
from .arrays import Pair

SIDE = 28
_TRAINING, _TESTING = 12_000, 2_000
_CANVAS = 64
_KNOTS = 4  # a warp is fixed at this many points along each axis, and smooth between them


def draw_digits() -> dict[int, Pair]:
    import cv2

    numbers = np.arange(_TRAINING + _TESTING)
    labels = numbers % 10
    glyphs = _glyphs()
    style, ink, scratch_ink, patch = uniform(numbers, 4, 1)
    styles = (style * len(glyphs)).astype(int)
    strokes = (uniform(numbers, 8, 2).T * SIDE).astype(int).reshape(-1, 2, 2, 2).tolist()
    speckle = (uniform(np.arange(2**16), 1, 3)[0] ** 4 * 90).astype(np.uint8)
    starts = (patch * (len(speckle) - SIDE**2)).astype(int)

    images = np.empty((len(numbers), SIDE, SIDE), np.uint8)
    for index, knots in enumerate(_knots(numbers)):
        places = cv2.resize(knots, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        glyph = glyphs[styles[index]][labels[index]]
        image = cv2.remap(glyph, places[..., 0], places[..., 1], cv2.INTER_LINEAR)
        gap, scratch = strokes[index]
        cv2.line(image, gap[0], gap[1], (0,), 1, cv2.LINE_AA)
        cv2.line(image, scratch[0], scratch[1], (200 * scratch_ink[index],), 1, cv2.LINE_AA)
        noise = speckle[starts[index] :][: SIDE**2].reshape(SIDE, SIDE)
        images[index] = cv2.addWeighted(image, 0.6 + 0.6 * ink[index], noise, 1, 0)
    return {
        TRAIN: (images[:_TRAINING], labels[:_TRAINING]),
        TEST: (images[_TRAINING:], labels[_TRAINING:]),
    }


def _glyphs() -> list[list[np.ndarray]]:
    """The ten digits in each style. OpenCV's releases differ in type size, so each is refitted."""
    import cv2

    fonts = cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_COMPLEX, cv2.FONT_HERSHEY_SCRIPT_SIMPLEX
    styles = []
    for font, slant, thickness in itertools.product(fonts, (0, cv2.FONT_ITALIC), (1, 2, 4)):
        glyphs = []
        for digit in "0123456789":
            page = np.zeros((128, 128), np.uint8)
            cv2.putText(page, digit, (32, 96), font | slant, 2, (255,), thickness, cv2.LINE_AA)
            left, top, width, height = cv2.boundingRect(page)
            centre = left + width / 2, top + height / 2
            square = cv2.getRectSubPix(page, (height * 3 // 2,) * 2, centre)
            glyphs.append(cv2.GaussianBlur(cv2.resize(square, (_CANVAS, _CANVAS)), (0, 0), 1))
        styles.append(glyphs)
    return styles


def _knots(numbers: np.ndarray) -> np.ndarray:
    """[N, knots, knots, 2]: where on its glyph each knot of each image looks."""
    turn, slant, wide, tall, right, down = (2 * uniform(numbers, 6, 4) - 1)[..., None, None]
    steps = (np.arange(_KNOTS) + 0.5) / _KNOTS - 0.5
    x, y = np.meshgrid(steps, steps)
    x, y = (x + 0.08 * right) * (1 + 0.2 * wide), (y + 0.08 * down) * (1 + 0.15 * tall)
    x = x + 0.2 * slant * y
    cos, sin = np.cos(0.3 * turn), np.sin(0.3 * turn)
    knots = np.stack([cos * x - sin * y, sin * x + cos * y], axis=-1)
    jitter = 2 * uniform(numbers, 2 * _KNOTS**2, 5).T.reshape(knots.shape) - 1
    return np.ascontiguousarray((knots + 0.06 * jitter + 0.5) * _CANVAS, np.float32)

"""Rotation, shear, zoom, shift and flip as one affine warp per image; then any shrinking."""

import math
from dataclasses import dataclass

import numpy as np

from ..options import Options, option
from .hashing import uniform


@dataclass(frozen=True)
class Augmentation(Options):
    """Random changes to training images; each number is the largest change either way."""

    rotation: float = option(0.0, "In degrees.", lowest=0, highest=180, flag=False)
    shear: float = option(0.0, "In degrees.", lowest=0, below=90, flag=False)
    zoom: float = option(0.0, "Each axis is scaled by 1 ± zoom.", lowest=0, below=1, flag=False)
    shift: float = option(
        0.0, "A share of the side, rounded to whole pixels.", lowest=0, highest=1, flag=False
    )
    flip: str = option(
        "none",
        "Mirror training images left to right; alternating does so in every second epoch.",
        choices=("none", "random", "alternating"),
    )
    small_epochs: int = option(
        0, "Begin with this many epochs on shrunken images, which cost less.", lowest=0
    )

    def scale(self, epoch: int) -> float:
        """Of an image's sides in `epoch`, counted from 0: a half, then three quarters, then all."""
        small = self.small_epochs
        return 0.5 if epoch < small // 2 else 0.75 if epoch < small else 1.0


UNCHANGED = Augmentation()


def augment(
    images: np.ndarray, indices: np.ndarray, settings: Augmentation, *, seed: int, epoch: int
) -> np.ndarray:
    """Warp uint8 [N, H, W, C]. Image i's warp depends on (seed, epoch, indices[i]) alone."""
    import cv2

    height, width = images.shape[1:3]
    warps = _warps(indices, height, width, settings, seed, epoch)
    between_pixels = settings.rotation or settings.shear or settings.zoom
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_LINEAR if between_pixels else cv2.INTER_NEAREST)
    warped = np.empty(images.shape, images.dtype)
    for image, warp, target in zip(images, warps, warped, strict=True):
        cv2.warpAffine(image, warp, (width, height), target, flags, cv2.BORDER_REPLICATE)
    if (scale := settings.scale(epoch)) == 1:
        return warped
    size = math.ceil(width * scale), math.ceil(height * scale)
    shrunken = [cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in warped]
    return np.reshape(shrunken, (len(images), size[1], size[0], images.shape[3]))


def _warps(
    indices: np.ndarray, height: int, width: int, settings: Augmentation, seed: int, epoch: int
) -> np.ndarray:
    """[N, 2, 3] matrices that take an output pixel (x, y, 1) to its place in the input."""
    turn, slant, zoom_x, zoom_y, shift_x, shift_y, coin = 2 * uniform(indices, 7, seed, epoch) - 1
    if settings.flip == "alternating":
        mirrored = (uniform(indices, 1, seed)[0] < 0.5) ^ bool(epoch % 2)
    else:
        mirrored = (coin < 0) & (settings.flip == "random")

    angle = np.radians(turn * settings.rotation)
    cos, sin, lean = np.cos(angle), np.sin(angle), np.tan(np.radians(slant * settings.shear))
    x_scale = (1 + zoom_x * settings.zoom) * np.where(mirrored, -1, 1)
    y_scale = 1 + zoom_y * settings.zoom
    x_axis = np.stack([cos, sin], -1) * x_scale[:, None]
    y_axis = np.stack([lean * cos - sin, lean * sin + cos], -1) * y_scale[:, None]

    size = np.array([width, height])
    reach = np.round(settings.shift * size)
    shift = np.floor(np.stack([shift_x, shift_y], -1) * (reach + 0.5) + 0.5)
    centre = (size - 1) / 2
    origin = centre + shift - x_axis * centre[0] - y_axis * centre[1]
    return np.stack([x_axis, y_axis, origin], -1)

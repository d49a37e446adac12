"""Rotation, shear, zoom, shift and flip as one affine warp per image; then any shrinking."""

import math

import numpy as np

from .hashing import uniform
from .settings import Augmentation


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

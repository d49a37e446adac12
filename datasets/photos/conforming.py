"""The one path from a picture to a model's input, for training, scoring and prediction."""

import math

import numpy as np
from PIL import Image

from ...errors import BareflowError
from ...preprocessing import ImageFormat
from .transparency import on_backdrop

_LONGEST_SCALED_SIDE = 16_384


def conform(image: np.ndarray, image_format: ImageFormat) -> np.ndarray:
    """Turn uint8 [H, W] or [H, W, C] (grey or RGB, with or without alpha) into the format."""
    channels = image.shape[2] if image.ndim == 3 else 1
    if image.dtype != np.uint8 or image.ndim not in (2, 3) or channels > 4 or not image.size:
        raise BareflowError(
            "An image must be uint8 [height, width] or [height, width, 1 to 4 channels], "
            f"not {image.dtype} {list(image.shape)}."
        )
    plain = image.reshape(image.shape[:2]) if channels == 1 else image
    return conform_picture(Image.fromarray(plain), image_format)


def conform_picture(picture: Image.Image, image_format: ImageFormat) -> np.ndarray:
    """The same for an upright picture of 8 bits."""
    picture = _grey_or_rgb(picture, image_format.adaptive_backdrop)
    # Resizing one channel is cheaper than three, so colour goes first and comes last.
    if image_format.channels == 1 and picture.mode != "L":
        picture = picture.convert("L")
    picture = _resized(picture, image_format)
    if image_format.channels == 3 and picture.mode != "RGB":
        picture = picture.convert("RGB")
    return np.frombuffer(bytearray(picture.tobytes()), np.uint8).reshape(image_format.shape)


def _grey_or_rgb(picture: Image.Image, adaptive_backdrop: bool) -> Image.Image:
    if picture.mode in ("I", "F"):
        raise BareflowError("its pixels are signed or 32-bit; save it with 8 or 16 bits")
    if picture.has_transparency_data:
        picture = on_backdrop(picture, adaptive_backdrop)
    return picture if picture.mode in ("L", "RGB") else picture.convert("RGB")


def _resized(picture: Image.Image, image_format: ImageFormat) -> Image.Image:
    width, height = size = image_format.width, image_format.height
    method = Image.Resampling[image_format.interpolation.upper()]
    if image_format.crop_fraction is None:
        return picture if picture.size == size else picture.resize(size, method)

    least_width, least_height = (math.floor(side / image_format.crop_fraction) for side in size)
    scaled_width = max(least_width, least_height * picture.width // picture.height)
    scaled_height = max(least_height, least_width * picture.height // picture.width)
    left, top = round((scaled_width - width) / 2), round((scaled_height - height) / 2)
    if max(scaled_width, scaled_height) > _LONGEST_SCALED_SIDE:
        # Enlarging the whole of a thin strip could take gigabytes.
        x, y = picture.width / scaled_width, picture.height / scaled_height
        box = left * x, top * y, (left + width) * x, (top + height) * y
        return picture.resize(size, method, box)
    scaled = picture.resize((scaled_width, scaled_height), method)
    return scaled.crop((left, top, left + width, top + height))

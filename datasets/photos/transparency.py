"""What lies behind a clear pixel, and whether an array's last band is transparency at all."""

import numpy as np
from PIL import Image

from ...errors import BareflowError

_LIGHT = 160  # The grey level from which ink shows better on black than on white, with a margin.
_MOST_DRAWN_SHADES = 32
_NEARLY_OPAQUE = 250
_SAMPLE = 256


def on_backdrop(picture: Image.Image, adaptive: bool) -> Image.Image:
    if picture.mode == "La":  # Pillow converts premultiplied grey to nothing else.
        picture = picture.convert("LA")
    picture = picture.convert("RGBA")
    colour = "black" if adaptive and _is_light_drawing(picture) else "white"
    return Image.alpha_composite(Image.new("RGBA", picture.size, colour), picture)


def _is_light_drawing(picture: Image.Image) -> bool:
    alpha = np.asarray(picture.getchannel("A"))
    if alpha.min() == alpha.max():
        return False
    ink = Image.fromarray(alpha > alpha.max() // 2)
    shades = picture.convert("L").histogram(ink)
    is_light = sum(shades[_LIGHT:]) >= 0.95 * sum(shades)
    # A pale object that was cut out of a photo is shaded, and fills most of its outline's box.
    box = ink.crop(ink.getbbox())
    is_solid = sum(shades) > box.width * box.height / 2
    is_shaded = np.count_nonzero(shades) > _MOST_DRAWN_SHADES
    return is_light and not (is_solid and is_shaded)


def has_measured_band(image: np.ndarray) -> bool:
    """Whether one image's second or fourth band looks like a measurement, such as infrared."""
    has_spare_band = image.ndim == 3 and image.shape[2] in (2, 4) and image.size > 0
    return has_spare_band and not _is_clear_or_opaque(image[..., -1])


def check_alpha(images: np.ndarray, split: str) -> None:
    """Refuse such a band in [N, H, W, C]. A whole set also tells a sparse stain from a drawing."""
    bands = images.shape[3]
    if bands not in (2, 4):
        return
    band = images[:: max(1, len(images) // _SAMPLE), ..., -1]
    shown = band[band > 0]
    is_inked = shown.size and (np.ptp(shown) == 0 or np.mean(shown >= _NEARLY_OPAQUE) >= 0.1)
    if not (is_inked and _is_clear_or_opaque(band)):
        raise BareflowError(
            f"The {split} images have {bands} bands, and the last does not look like transparency."
            f"\nKeep 1 or 3, as in images[..., :{bands - 1}]. If it is transparency, save the "
            "images as PNG files."
        )


def _is_clear_or_opaque(band: np.ndarray) -> bool:
    return bool(np.ptp(band) == 0 or np.mean((band == 0) | (band == 255)) >= 0.5)

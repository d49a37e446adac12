"""From an image of more than 8 bits to one of 8."""

import numpy as np
from PIL import ExifTags, Image, ImageFile
from PIL.TiffImagePlugin import TiffImageFile

from ...preprocessing import SIXTEEN_BIT_WHITE

_WHITE_IS_ZERO = 0


def own_white(picture: Image.Image) -> int:
    """The largest value that the file can hold. Ask before loading, which forgets the header."""
    is_deep_grey = picture.mode.startswith("I;16")
    tiles = picture.tile if isinstance(picture, ImageFile.ImageFile) else []
    if isinstance(picture, TiffImageFile):
        if is_deep_grey or (tiles and picture.mode in ("RGB", "RGBA")):
            return 2 ** max(picture.tag_v2[ExifTags.Base.BitsPerSample]) - 1
    elif picture.format == "PNG" and tiles and ";16" in str(tiles[0].args):
        return SIXTEEN_BIT_WHITE
    elif picture.format == "PPM" and picture.mode in ("I", "RGB"):
        if tiles and isinstance(tiles[0].args, tuple):
            return max(int(tiles[0].args[-1]), 255)
        is_deep_grey = picture.mode == "I"
    return SIXTEEN_BIT_WHITE if is_deep_grey else 255


def brightest_value(picture: Image.Image, content: bytes) -> int:
    """65,535 is left out: among 12-bit values it marks a stuck pixel or a missing one."""
    values = _values(picture, content)[..., :3]
    return int(values.max(initial=0, where=values < SIXTEEN_BIT_WHITE))


def eight_bit(picture: Image.Image, content: bytes | None, white_level: int | None) -> Image.Image:
    """The loaded picture, with `white_level` as 255. `content` is its file, if that is at hand."""
    own = own_white(picture)
    white = min(white_level or own, own)
    is_colour = picture.mode in ("RGB", "RGBA")
    # Pillow scales colour that uses its whole range. It would clip grey above 255 to white.
    if own <= 255 or (is_colour and (white == own or content is None)):
        picture.load()
        return picture
    values = _values(picture, content)
    if picture.format == "PPM" and content is None and values.max() > white:
        white = own  # Loading has already stretched the file's own range to 16 bits.
    pixels = _scaled(values, white)
    if is_colour:
        if values.shape[2] == 4 and values[..., 3].max() > white:
            pixels[..., 3] = _scaled(values[..., 3], own)
        return Image.fromarray(pixels)
    if _is_negative(picture):
        pixels = 255 - pixels
    if "transparency" in picture.info:
        alpha = np.where(values == picture.info["transparency"], 0, 255).astype(np.uint8)
        return Image.fromarray(np.concatenate([pixels, alpha], axis=2))
    return Image.fromarray(pixels[..., 0])


def _values(picture: Image.Image, content: bytes | None) -> np.ndarray:
    """As the file has them: [H, W, grey, RGB or RGBA]."""
    if content is None or picture.mode.startswith("I;16"):
        return np.asarray(picture)[..., None]
    import cv2  # Pillow keeps only the high byte of colour, and rescales a PGM in slow Python.

    if picture.format != "PPM":
        picture.load()  # It names the fault in a damaged file, where OpenCV only fails.
    values = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise ValueError("not all of its pixels can be read")
    if values.ndim == 2:
        return values[..., None]
    has_alpha = picture.has_transparency_data and values.shape[2] == 4
    return values[..., [2, 1, 0, 3] if has_alpha else [2, 1, 0]]


def _scaled(values: np.ndarray, white: int) -> np.ndarray:
    clipped = np.minimum(values, white).astype(np.uint32)
    return ((clipped * 255 + white // 2) // white).astype(np.uint8)


def _is_negative(picture: Image.Image) -> bool:
    """Pillow turns such a TIFF round only when it has 8 bits or fewer."""
    tags = picture.tag_v2 if isinstance(picture, TiffImageFile) else None
    return tags is not None and tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO

"""From an image file to upright pixels, or to the reason why not."""

import functools
import io
import logging
import os
import stat
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin, UnidentifiedImageError

from ...errors import BareflowError
from ...preprocessing import ImageFormat
from ..dataset import Skipped
from .conforming import conform_picture
from .depth import brightest_value, eight_bit, own_white
from .jpeg_ending import with_end_marker
from .other_kinds import why_unopened
from .threads import map_in_order

MAX_PIXELS = 250_000_000
_MAX_BYTES = 2**31
# Pillow knows many more, and hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "HEIF", "PPM")
_GREY_MODES = ("1", "L", "LA", "La", "I", "I;16", "I;16B")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_image(path: str | os.PathLike[str], image_format: ImageFormat) -> np.ndarray:
    image = _image_or_skipped(path, image_format)
    if isinstance(image, Skipped):
        raise BareflowError(f"Cannot read {image.path}: {image.reason}.")
    return image


def read_images(
    paths: Iterable[str | os.PathLike[str]], image_format: ImageFormat
) -> Iterator[tuple[Path, np.ndarray | Skipped]]:
    """Decode in parallel and yield in order, reading only a few files ahead."""
    return map_in_order(lambda path: (Path(path), _image_or_skipped(path, image_format)), paths)


def _image_or_skipped(
    path: str | os.PathLike[str], image_format: ImageFormat
) -> np.ndarray | Skipped:
    try:
        return decode(file_bytes(path), image_format)
    except BareflowError as error:
        return Skipped(os.fspath(path), str(error))


def file_bytes(path: str | os.PathLike[str]) -> bytes:
    """The file's contents. A BareflowError gives the bare reason, as `decode`'s does."""
    try:
        with io.FileIO(path) as file:
            status = os.fstat(file.fileno())
            if stat.S_ISCHR(status.st_mode) or status.st_size > _MAX_BYTES:
                raise BareflowError("it is too large to be an image")
            return file.readall()
    except OSError as error:
        raise BareflowError((error.strerror or str(error)).lower()) from None


def decode(content: bytes, image_format: ImageFormat) -> np.ndarray:
    if not content:
        raise BareflowError("the file is empty")
    with _naming_the_fault():
        try:
            return _decode(content, image_format)
        except OSError:
            if mended := with_end_marker(content):
                return _decode(mended, image_format)
            raise


def _decode(content: bytes, image_format: ImageFormat) -> np.ndarray:
    picture = _open(content)
    if image_format.crop_fraction is None:
        # A large JPEG decodes much faster at 1/2, 1/4 or 1/8 size. Enough is kept for the
        # antialiased resize to have the last word.
        side = max(320, max(image_format.height, image_format.width) * 3 // 2)
        if min(picture.size) >= 2 * side:
            picture.draft(None, (side, side))
    return _conformed(picture, content, image_format)


def _open(content: bytes) -> Image.Image:
    _prepare_pillow()
    try:
        return Image.open(io.BytesIO(content), formats=_FORMATS)
    except UnidentifiedImageError:
        raise BareflowError(why_unopened(content)) from None


def decode_picture(picture: Image.Image, image_format: ImageFormat) -> np.ndarray:
    """What `decode` gives for the file that the caller opened. `picture` keeps its pixels."""
    with _naming_the_fault():
        unloaded = isinstance(picture, ImageFile.ImageFile) and picture.tile and picture.tell() == 0
        # Decoding at a smaller size would shrink the caller's own JPEG, and loading would drop the
        # low bits of a deep picture.
        if unloaded and (picture.format in ("JPEG", "MPO") or own_white(picture) > 255):
            assert isinstance(picture, ImageFile.ImageFile)
            if picture.fp is None:
                raise BareflowError("its file was closed before its pixels were loaded")
            picture.fp.seek(0)
            return decode(picture.fp.read(), image_format)
        return _conformed(picture, None, image_format)


def _conformed(
    picture: Image.Image, content: bytes | None, image_format: ImageFormat
) -> np.ndarray:
    pixels = eight_bit(picture, content, image_format.white_level)
    turn = _UPRIGHT.get(_orientation(picture))
    return conform_picture(pixels if turn is None else pixels.transpose(turn), image_format)


@contextmanager
def _naming_the_fault() -> Iterator[None]:
    try:
        yield
    except (BareflowError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise BareflowError(f"it has more than {MAX_PIXELS // 10**6} million pixels") from None
    except Exception as error:  # Pillow's plug-ins raise many kinds for a damaged file.
        detail = " ".join(str(error).split())
        raise BareflowError(f"it is cut off or damaged ({detail})") from None


def read_header(path: Path) -> tuple[int, int, bool] | None:
    """Upright height and width, and whether the image is grey; None for a bad file."""
    _prepare_pillow()
    try:
        with Image.open(path, formats=_FORMATS) as picture:
            width, height = picture.size
            # Pillow gives a TIFF's size already upright.
            if picture.format != "TIFF" and _orientation(picture) in (5, 6, 7, 8):
                width, height = height, width
            return height, width, picture.mode in _GREY_MODES
    except Exception:
        return None


def read_brightest(path: str) -> int | None:
    """The brightest value in an image of more than 8 bits; None for another or a bad file."""
    _prepare_pillow()
    try:
        with Image.open(path, formats=_FORMATS) as picture:
            return brightest_value(picture, file_bytes(path)) if own_white(picture) > 255 else None
    except Exception:  # Decoding will say what is wrong with it.
        return None


def _orientation(picture: Image.Image) -> int:
    if picture.format == "JPEG" and "exif" not in picture.info and "xmp" not in picture.info:
        return 1  # Asking anyway is a noticeable part of decoding a tiny file.
    try:
        return int(picture.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Garbled metadata is no reason to lose sound pixels.
        return 1


@functools.cache
def _prepare_pillow() -> None:
    import pi_heif

    pi_heif.register_heif_opener()
    for byte_order in TiffImagePlugin.II, TiffImagePlugin.MM:
        # Grey with a second sample that no tag explains. Pillow takes RGB's fourth for alpha too.
        TiffImagePlugin.OPEN_INFO.setdefault((byte_order, 1, (1,), 1, (8, 8), ()), ("LA", "LA"))
    # It logs a line about a TIFF of many bands, without the file's name. We give the reason.
    logging.getLogger(TiffImagePlugin.__name__).setLevel(logging.CRITICAL)
    # Pillow warns above its limit and refuses, before decoding, above twice that.
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")

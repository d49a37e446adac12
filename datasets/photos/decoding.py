"""From an image file to upright pixels, or to the reason why not."""

import functools
import io
import os
import stat
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from ...errors import BareflowError
from ...preprocessing import ImageFormat
from ..dataset import Skipped
from .conforming import conform_picture
from .threads import map_in_order

MAX_PIXELS = 250_000_000
_MAX_BYTES = 2**31
# Pillow knows many more, and hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "HEIF", "PPM")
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
    _prepare_pillow()
    with _naming_the_fault():
        picture = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image_format.crop_fraction is None:
            # A large JPEG decodes much faster at 1/2, 1/4 or 1/8 size. Enough is kept for the
            # antialiased resize to have the last word.
            side = max(320, max(image_format.height, image_format.width) * 3 // 2)
            if min(picture.size) >= 2 * side:
                picture.draft(None, (side, side))
        return conform_picture(_upright(picture), image_format)


def decode_picture(picture: Image.Image, image_format: ImageFormat) -> np.ndarray:
    """What `decode` gives for the file that the caller opened. `picture` keeps its pixels."""
    with _naming_the_fault():
        if isinstance(picture, JpegImageFile) and picture.tile and picture.tell() == 0:
            # Not loaded yet. Decoding at a smaller size would shrink the caller's own picture.
            if picture.fp is None:
                raise BareflowError("its file was closed before its pixels were loaded")
            picture.fp.seek(0)
            return decode(picture.fp.read(), image_format)
        return conform_picture(_upright(picture), image_format)


def _upright(picture: Image.Image) -> Image.Image:
    picture.load()
    turn = _UPRIGHT.get(_orientation(picture))
    return picture if turn is None else picture.transpose(turn)


@contextmanager
def _naming_the_fault() -> Iterator[None]:
    try:
        yield
    except (BareflowError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise BareflowError(f"it has more than {MAX_PIXELS // 10**6} million pixels") from None
    except UnidentifiedImageError:
        raise BareflowError("it is not an image of a known kind, or is damaged") from None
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
            return height, width, picture.mode in ("1", "L", "LA", "I;16", "I;16B")
    except Exception:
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
    # Pillow warns above its limit and refuses, before decoding, above twice that.
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")

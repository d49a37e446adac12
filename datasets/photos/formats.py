"""The size, colour and range that suit a set of photos."""

import logging
import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...preprocessing import SIXTEEN_BIT_WHITE, ImageFormat
from ..examples import TRAIN, name_as_text
from ..sources.layouts import Album
from .decoding import read_brightest, read_header
from .threads import map_in_order

logger = logging.getLogger(__name__)

_LARGEST_SIDE = 224
_LARGEST_GREY_SIDE = 48
_SAMPLE = 64
_STRIP_RATIO = 2.5  # Cinema frames and phone screens stay below it.
_STRIP_COST = 4  # A strip may have this many times the pixels of the largest square.
_FLATTENED = 16  # A photo this many times dimmer than white is left with few grey levels.

_PNG, _PNG_DEPTH, _PNG_COLOUR_TYPE = b"\x89PNG", 24, 25
_PNG_GREY_TYPES = (0, 4)
_TIFF_OR_PNM = (b"II", b"MM", b"P")


def album_format(album: Album) -> ImageFormat:
    """The photos' own size, from the headers of an evenly spread sample, and their channels."""
    files = _training_files(album)
    headers = [header for file in _sample(files) if (header := read_header(album.root / file))]
    if not headers:  # Decoding will say what is wrong with each.
        return ImageFormat(_LARGEST_SIDE, _LARGEST_SIDE, 3)
    sizes = [header[:2] for header in headers]
    is_small = max(map(max, sizes)) <= _LARGEST_GREY_SIDE
    # Colour may be what marks a rare class, so grey takes every photo's word.
    is_grey = is_small and not any(_has_colour(album.root / file) for file in files)
    return ImageFormat(*_common_size(sizes), 1 if is_grey else 3)


def fitted_size(height: int, width: int, smallest: int, largest: int) -> tuple[int, int]:
    """Each side brought into a network's range. A strip keeps its shape, at a bounded cost."""
    short, long = sorted((height, width))
    ratio = long / short
    if ratio <= _STRIP_RATIO:
        return min(max(height, smallest), largest), min(max(width, smallest), largest)
    most_pixels = _STRIP_COST * largest**2
    short = max(min(short, largest, math.isqrt(int(most_pixels / ratio))), smallest)
    long = min(round(short * ratio), most_pixels // short)
    return (short, long) if height < width else (long, short)


def with_range(album: Album, image_format: ImageFormat) -> ImageFormat:
    """Settle an open `white_level` at the fewest bits that hold every training photo.

    It stays open if none has more than 8 bits, as nothing is then known about deeper ones.
    """
    if image_format.white_level is not None:
        return image_format
    named = (file for file in _training_files(album) if not file.lower().endswith(("jpg", "jpeg")))
    paths = [str(path) for file in named if _may_be_deep(path := album.root / file)]
    peaks = _peaks(_sample(paths))
    fills_sixteen_bits = peaks and statistics.median(peaks.values()) > SIXTEEN_BIT_WHITE // 2
    if not fills_sixteen_bits:  # Any other photo could be brighter than the sample.
        peaks |= _peaks([path for path in paths if path not in peaks])
    if not peaks:
        return image_format
    white = 2 ** max(max(peaks.values()).bit_length(), 8) - 1
    typical = statistics.median_low(peaks.values())
    if 0 < typical * _FLATTENED <= white:
        logger.warning(
            "Most photos will be dark: their values reach about %d, but those of %s reach %d.",
            typical,
            max(peaks, key=peaks.__getitem__),
            max(peaks.values()),
        )
    return replace(image_format, white_level=white)


def _training_files(album: Album) -> list[str]:
    training = [photo for photo in album.photos if photo.side == TRAIN] or album.photos
    return sorted((photo.file for photo in training), key=name_as_text)


def _sample(files: Sequence[str]) -> Sequence[str]:
    return files[:: max(1, len(files) // _SAMPLE)]


def _common_size(sizes: Sequence[tuple[int, int]]) -> tuple[int, int]:
    if len(set(sizes)) == 1 and max(sizes[0]) <= _LARGEST_SIDE:
        return sizes[0]
    short = statistics.median_low(map(min, sizes))
    ratio = statistics.median_low(max(size) / min(size) for size in sizes)
    if ratio <= _STRIP_RATIO:
        return min(short, _LARGEST_SIDE), min(short, _LARGEST_SIDE)
    long = round(short * ratio)
    wide_share = sum(width > height for height, width in sizes) / len(sizes)
    if wide_share >= 0.75:
        return fitted_size(short, long, 1, _LARGEST_SIDE)
    if wide_share <= 0.25:
        return fitted_size(long, short, 1, _LARGEST_SIDE)
    # Strips that lie both ways need their length in both directions.
    return min(long, _LARGEST_SIDE), min(long, _LARGEST_SIDE)


def _peaks(paths: Sequence[str]) -> dict[str, int]:
    peaks = zip(paths, map_in_order(read_brightest, paths), strict=True)
    return {path: peak for path, peak in peaks if peak is not None}


def _has_colour(path: Path) -> bool:
    if png := _png_header(_first_bytes(path)):
        return png[_PNG_COLOUR_TYPE] not in _PNG_GREY_TYPES
    header = read_header(path)
    return header is not None and not header[2]


def _may_be_deep(path: Path) -> bool:
    start = _first_bytes(path)
    png = _png_header(start)
    return png[_PNG_DEPTH] == 16 if png else start.startswith(_TIFF_OR_PNM)


def _png_header(start: bytes) -> bytes | None:
    return start if start.startswith(_PNG) and len(start) > _PNG_COLOUR_TYPE else None


def _first_bytes(path: Path) -> bytes:
    """Several times quicker than Pillow's reading of a header, which counts when all are read."""
    try:
        with path.open("rb", buffering=0) as file:
            return file.read(_PNG_COLOUR_TYPE + 1)
    except OSError:
        return b""

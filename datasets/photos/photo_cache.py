"""Decoded photos, kept in one memory-mapped file for each source and format.

The file holds the pixel rows, then a compressed JSON index with a stamp and a digest for each row,
then the index's offset. It is only ever replaced whole, by a rename, so a kill cannot damage it
and a process that has it mapped keeps its own version.
"""

import hashlib
import json
import logging
import math
import mmap
import os
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ...errors import BareflowError
from ...files import partial_path, sync
from ...preprocessing import ImageFormat
from ..cache import cache_folder, open_entry, writing
from ..hashing import digest
from .decoding import decode, file_bytes
from .threads import map_in_order

logger = logging.getLogger(__name__)

_VERSION = 2  # Raise it when the same file and format would give other pixels.
_MOST_RESIDENT_BYTES = 2**29
_TINY_FILE_BYTES = 3000

Decoded = tuple[np.ndarray, int] | str  # pixels and the file's digest, or why there are none


@dataclass
class Store:
    images: np.ndarray
    stamps: list[str] = field(default_factory=list)
    digests: list[int] = field(default_factory=list)


def cached_photos(
    source: Path, paths: Sequence[str], wanted: Iterable[int], image_format: ImageFormat
) -> tuple[Store, dict[int, int], dict[int, str]]:
    """The store, with the row in it of each wanted photo that is sound, and why the rest are not.

    `paths` is all of the source: its rows are kept even when they are not wanted this time.
    Failures are not stored, as their cause (a permission, a network drive) may pass.
    """
    key = repr((_VERSION, os.fsencode(source.resolve()), image_format))
    path = cache_folder() / "photos" / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.pixels"
    stamps = list(map(_stamp, paths))
    wanted = list(wanted)
    with writing(path):
        partial_path(path).unlink(missing_ok=True)
        store = _open(path, image_format)
        held = set(store.stamps)
        missing = {stamps[index]: paths[index] for index in wanted if stamps[index] not in held}
        failures = {}
        if missing:
            failures = _extend(path, store, set(stamps), missing, image_format)
            store = _open(path, image_format)
    row_of = {stamp: row for row, stamp in enumerate(store.stamps)}
    rows = {index: row_of[stamps[index]] for index in wanted if stamps[index] in row_of}
    return store, rows, {index: failures[stamps[index]] for index in wanted if index not in rows}


def _stamp(path: str) -> str:
    """Changes when the file does. Copying tools can restore mtime, but not ctime."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path for each of many files is slow)
    except OSError:
        return f"0 {path}"
    name = path.rpartition("/")[2]
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino} {name}"


def _open(path: Path, image_format: ImageFormat) -> Store:
    """What is stored; nothing, if the file is missing or something else has damaged it."""
    try:
        with open_entry(path) as file:
            file.seek(-8, os.SEEK_END)
            offset = file.seek(int.from_bytes(file.read()))
            stamps, digests = json.loads(zlib.decompress(file.read()[:-8]))
            if offset == len(stamps) * math.prod(image_format.shape):
                return Store(_mapped(file, (len(stamps), *image_format.shape)), stamps, digests)
    except (FileNotFoundError, ValueError, zlib.error):
        pass
    except OSError:
        path.unlink()  # If that is refused too, the user hears of it.
    return Store(np.empty((0, *image_format.shape), np.uint8))


class _Releasing(np.ndarray):
    """Pages that have been read count as the process's memory until it lets go of them."""

    mapping: mmap.mmap | None = None

    def __getitem__(self, index: Any) -> np.ndarray:
        rows = np.asarray(self)[index]
        if self.mapping and isinstance(index, np.ndarray):  # Then the rows are a copy.
            self.mapping.madvise(mmap.MADV_DONTNEED)
        return rows


def _mapped(file: BinaryIO, shape: tuple[int, ...]) -> np.ndarray:
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    images = np.frombuffer(mapping, np.uint8, math.prod(shape)).reshape(shape)
    if images.nbytes <= _MOST_RESIDENT_BYTES:
        return images
    large = images.view(_Releasing)
    large.mapping = mapping
    return large


def _extend(
    path: Path, old: Store, current: set[str], missing: dict[str, str], image_format: ImageFormat
) -> dict[str, str]:
    """Replace the file by the missing photos plus its own current rows. Returns the failures."""
    index: dict[str, int] = {}
    failures = {}
    partial = partial_path(path)
    try:
        # Plain writes: a full disk is then an error, where a mapped write would be SIGBUS.
        with partial.open("wb", buffering=2**18) as file:
            for stamp, result in zip(missing, _decode_all(missing, image_format), strict=True):
                if isinstance(result, str):
                    failures[stamp] = result
                else:
                    file.write(result[0].data)
                    index[stamp] = result[1]
            if not index:
                return failures
            for image, stamp, file_digest in zip(old.images, old.stamps, old.digests, strict=True):
                if stamp in current:
                    file.write(image.data)
                    index[stamp] = file_digest
            _write_index(file, index)
        sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return failures


def _write_index(file: BinaryIO, index: dict[str, int]) -> None:
    offset = file.tell()
    file.write(zlib.compress(json.dumps([list(index), list(index.values())]).encode(), 1))
    file.write(offset.to_bytes(8))


def _decode_all(missing: dict[str, str], image_format: ImageFormat) -> Iterator[Decoded]:
    from rich.console import Console
    from rich.progress import track

    def read(path: str) -> Decoded:
        try:
            content = file_bytes(path)
            return decode(content, image_format), digest(content)
        except BareflowError as error:
            return str(error)

    many = len(missing) >= 200
    if many:
        logger.info("Decoding %s photos into the cache, once.", f"{len(missing):,}")
    # A tiny file's time is spent in Python, where threads only fight over the interpreter lock.
    size = sum(int(stamp.partition(" ")[0]) for stamp in missing) / len(missing)
    tiny = size < _TINY_FILE_BYTES and image_format.height * image_format.width <= 64 * 64
    results = map(read, missing.values()) if tiny else map_in_order(read, missing.values())
    if sys.stderr.isatty():
        console = Console(stderr=True)
        yield from track(results, "Decoding", len(missing), console=console, transient=True)
    else:
        yield from results

"""The folder for what can be made again: downloads, decoded photos and features.

Whoever makes or removes an entry holds the lock file beside it. Whoever reads one holds a shared
lock on the entry itself. Both die with their process.
"""

import fcntl
import logging
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..errors import BareflowError
from .eviction import DOWNLOAD_LIST_SUFFIX, lock_path, trim

logger = logging.getLogger(__name__)

DEFAULT_GIGABYTES = 10

_held_downloads: dict[Path, BinaryIO] = {}


def cache_folder() -> Path:
    import pooch

    return Path(os.environ.get("BAREFLOW_CACHE") or pooch.os_cache("bareflow")).expanduser()


def _limit_in_bytes() -> float:
    text = os.environ.get("BAREFLOW_CACHE_GB") or DEFAULT_GIGABYTES
    try:
        gigabytes = float(text)
    except ValueError:
        gigabytes = math.nan
    if not gigabytes >= 0:
        raise BareflowError(f"BAREFLOW_CACHE_GB must be a number such as 20 or 0.5, not {text!r}.")
    return gigabytes * 1e9


def open_entry(path: Path) -> BinaryIO:
    """Mark an entry as just used, and keep it while this file is open or mapped into memory."""
    file = path.open("rb")
    with suppress(OSError):  # Some network drives have no such locks.
        fcntl.flock(file, fcntl.LOCK_SH)
    with suppress(OSError):  # In a shared cache the entry may be another user's.
        os.utime(path)
    return file


def hold_download(folder: Path, names: Sequence[str]) -> None:
    """List what is ours in a download's folder, and keep it until this process ends."""
    listing = folder.with_name(folder.name + DOWNLOAD_LIST_SUFFIX)
    if not listing.exists() or listing.read_text().splitlines() != list(names):
        listing.write_text("\n".join(names))
    if earlier := _held_downloads.get(folder):
        earlier.close()
    _held_downloads[folder] = open_entry(listing)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Be the only process at work on this cache entry.

    Afterwards the cache is trimmed to its limit, so open the entry before the block ends.
    """
    from filelock import FileLock, Timeout

    limit = _limit_in_bytes()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(lock_path(path))
        try:
            lock.acquire(timeout=2)
        except Timeout:
            logger.info("Waiting for another process that is preparing the same data.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
    except OSError as error:
        raise BareflowError(
            f"Cannot write to the cache in {path.parent}: {error.strerror or error}.\n"
            "Make room there, or set BAREFLOW_CACHE to another folder."
        ) from None
    trim(cache_folder(), limit)

"""Keeping the cache within its limit, by removing the entries that were used longest ago."""

import fcntl
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

DOWNLOAD_LIST_SUFFIX = ".bareflow-files"

# The cache may be a folder that holds other things, so only these names are ours.
_OWN_NAMES = {
    "photos": re.compile(r"[0-9a-f]{24}\.pixels"),
    "features": re.compile(r"[0-9a-f]{32}-\w+\.float32"),
}
_EARLIER_PHOTOS = re.compile(r"[0-9a-f]{24}")  # Version 0.2.1's, if its lock file is beside it.


@dataclass(frozen=True)
class _Entry:
    file: Path  # Its readers lock it, and its time is that of the last use.
    lock: Path
    parts: list[Path]
    size: int
    last_used: int


def lock_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.lock")


def trim(cache: Path, limit: float) -> None:
    entries = sorted(_entries(cache), key=lambda entry: entry.last_used)
    total = sum(entry.size for entry in entries)
    for entry in entries:
        if total <= limit:
            return
        with suppress(OSError):  # It is in use, or another user's, or already gone.
            _remove(entry)
            total -= entry.size


def _entries(cache: Path) -> Iterator[_Entry]:
    for kind, own_name in _OWN_NAMES.items():
        for file in (cache / kind).glob("*"):
            name = file.name.removeprefix(".").removesuffix(".partial")
            lock = lock_path(file.with_name(name or file.name))
            is_earlier = kind == "photos" and _EARLIER_PHOTOS.fullmatch(name) and lock.exists()
            if (own_name.fullmatch(name) or is_earlier) and file.is_file():
                with suppress(OSError):  # Another process may be trimming too.
                    yield _measured(file, lock, [file])
    for file in (cache / "downloads").glob(f"*{DOWNLOAD_LIST_SUFFIX}"):
        folder = file.with_suffix("")
        with suppress(OSError):
            names = file.read_text().splitlines()
            parts = [part for part in sorted(folder.iterdir()) if part.name in names]
            yield _measured(file, lock_path(folder), [*parts, file])


def _measured(file: Path, lock: Path, parts: list[Path]) -> _Entry:
    inner = [path for part in parts if _is_folder(part) for path in part.rglob("*")]
    size = sum(path.lstat().st_size for path in parts + inner)
    return _Entry(file, lock, parts, size, file.stat().st_mtime_ns)


def _remove(entry: _Entry) -> None:
    """Raises an OSError if any process is making or reading the entry."""
    from filelock import FileLock

    with FileLock(entry.lock, timeout=0), entry.file.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for part in entry.parts:
            if _is_folder(part):
                shutil.rmtree(part)
            else:
                part.unlink()


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()

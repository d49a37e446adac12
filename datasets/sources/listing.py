"""Finding image files, and passing over what operating systems and people leave among them."""

import os
import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import BareflowError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".heic", ".heif", ".avif", ".pgm", ".ppm"),
)
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl")
_NOTE_SUFFIXES = (*TABLE_SUFFIXES, ".json", ".xml", ".md", ".db", ".ini")
# Camera raw files begin as TIFF does, but hold only a thumbnail that we could read.
_RAW_SUFFIXES = (".arw", ".cr2", ".dng", ".nef", ".nrw", ".pef", ".srw", ".3fr", ".ovr")
_LITTER = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|....ftyp(heic|avif)"
    rb"|II[*+]\0|MM\0[*+]|BM....\0\0\0\0|P[56]\s+[\d#]",
    re.S,
)


@dataclass
class Folder:
    """A folder's images and subfolders. Paths are relative to the root of the listing."""

    name: str
    path: str
    real: Path  # where it is, with links resolved
    is_linked: bool = False  # whether it was reached through a link
    images: list[str] = field(default_factory=list)
    folders: list["Folder"] = field(default_factory=list)  # those with an image somewhere below
    empty: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)  # also those in its empty folders

    def walk(self) -> Iterator["Folder"]:
        yield self
        for folder in self.folders:
            yield from folder.walk()

    def all_images(self) -> list[str]:
        return [image for folder in self.walk() for image in folder.images]


def list_folder(root: Path) -> Folder:
    followed: set[Path] = set()

    def visit(folder: Folder, above: frozenset[Path]) -> Folder:
        above |= {folder.real}
        prefix = f"{folder.path}/" if folder.path else ""
        for name, is_folder in _entries(root / folder.path, above, TABLE_SUFFIXES):
            if not is_folder:
                is_table = name.lower().endswith(TABLE_SUFFIXES)
                (folder.tables if is_table else folder.images).append(prefix + name)
                continue
            real = (folder.real / name).resolve()
            is_link = real != folder.real / name
            if is_link and folder.is_linked and real in followed:
                continue  # Folders that link to one another have countless paths.
            if is_link:
                followed.add(real)
            child = visit(Folder(name, prefix + name, real, folder.is_linked or is_link), above)
            if child.images or child.folders:
                folder.folders.append(child)
            else:
                folder.empty.append(child.path)
                folder.tables += child.tables
        return folder

    try:
        real_root = root.resolve()
        return visit(Folder(real_root.name, "", real_root), frozenset(real_root.parents))
    except OSError as error:
        raise BareflowError(f"Cannot list {error.filename}: {error.strerror}.") from None


def second_paths(top: Folder, files: Iterable[str]) -> set[str]:
    """Those of the files that a linked folder only shows once more."""
    folders = {folder.path: folder for folder in top.walk()}
    if not any(folder.is_linked for folder in folders.values()):
        return set()
    first: dict[tuple[Path, str], str] = {}
    listed = {file for file in files if file.rpartition("/")[0] in folders}
    for file in sorted(listed, key=lambda f: (folders[f.rpartition("/")[0]].is_linked, f)):
        path, _, name = file.rpartition("/")
        first.setdefault((folders[path].real, name), file)
    return listed - set(first.values())


def find_images(paths: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    """The named files, and the images below the named folders in sorted order.

    A path that is missing or cannot be listed is yielded too, so that reading it reports why.
    """
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        yield from _walk(path, set(Path(os.path.realpath(path)).parents))


def _walk(path: Path, visited: set[Path]) -> Iterator[Path]:
    real = Path(os.path.realpath(path))
    if real in visited:
        return
    visited.add(real)
    try:
        entries = _entries(path, visited)
    except OSError:
        yield path
        return
    # Links come last, so that a file is found under its own path.
    for name, is_folder in sorted(entries, key=lambda e: e[1] and (path / e[0]).is_symlink()):
        yield from _walk(path / name, visited) if is_folder else [path / name]


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def _entries(
    folder: Path, above: Container[Path], also: tuple[str, ...] = ()
) -> list[tuple[str, bool]]:
    """Sorted (name, is a folder) of folders, images and files that end as in `also`.

    A link to a folder `above` is left out: it would loop.
    """
    found = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if is_litter(entry.name):
                continue
            if entry.is_symlink() and not Path(entry).exists():
                if entry.name.lower().endswith(IMAGE_SUFFIXES):
                    found.append((entry.name, False))
            elif entry.is_dir():
                if Path(entry).resolve() not in above and not _is_run_folder(Path(entry)):
                    found.append((entry.name, True))
            elif entry.is_file() and (entry.name.lower().endswith(also) or _is_image(entry)):
                found.append((entry.name, False))
    return sorted(found)


def _is_run_folder(folder: Path) -> bool:
    """Training from inside the photo folder puts a run there, whose plots are not examples."""
    return (folder / "run.json").exists() and (folder / "checkpoints").is_dir()


def _is_image(entry: os.DirEntry[str]) -> bool:
    name = entry.name.lower()
    if name.endswith(IMAGE_SUFFIXES):
        return True
    if name.endswith(_NOTE_SUFFIXES + _RAW_SUFFIXES):
        return False
    try:
        with Path(entry).open("rb") as file:
            return bool(_SIGNATURE.match(file.read(12)))
    except OSError:
        return False

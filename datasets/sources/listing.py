"""Finding image files, and passing over what operating systems and people leave among them."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import BareflowError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".heic", ".heif", ".avif", ".pgm", ".ppm"),
)
_NOTE_SUFFIXES = (".txt", ".csv", ".json", ".xml", ".md", ".db", ".ini")
_LITTER = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}
_SIGNATURE = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|....ftyp(heic|avif)", re.S)


@dataclass
class Folder:
    """A folder's images and subfolders. Paths are relative to the root of the listing."""

    name: str
    path: str
    images: list[str] = field(default_factory=list)
    folders: list["Folder"] = field(default_factory=list)  # those with an image somewhere below
    empty: list[str] = field(default_factory=list)

    def all_images(self) -> list[str]:
        return self.images + [image for folder in self.folders for image in folder.all_images()]


def list_folder(root: Path) -> Folder:
    def visit(name: str, relative: str, above: frozenset[Path]) -> Folder:
        folder = Folder(name, relative)
        above |= {(root / relative).resolve()}
        prefix = f"{relative}/" if relative else ""
        for entry, is_folder in _entries(root / relative, above):
            if not is_folder:
                folder.images.append(prefix + entry)
            elif (child := visit(entry, prefix + entry, above)).images or child.folders:
                folder.folders.append(child)
            else:
                folder.empty.append(child.path)
        return folder

    try:
        return visit(root.resolve().name, "", frozenset(root.resolve().parents))
    except OSError as error:
        raise BareflowError(f"Cannot list {error.filename}: {error.strerror}.") from None


def find_images(paths: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    """The named files, and the images below the named folders in sorted order.

    A path that is missing or cannot be listed is yielded too, so that reading it reports why.
    """
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        yield from _walk(path, frozenset(Path(os.path.realpath(path)).parents))


def _walk(path: Path, above: frozenset[Path]) -> Iterator[Path]:
    above |= {Path(os.path.realpath(path))}
    try:
        entries = _entries(path, above)
    except OSError:
        yield path
        return
    for name, is_folder in entries:
        yield from _walk(path / name, above) if is_folder else [path / name]


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def _entries(folder: Path, above: frozenset[Path]) -> list[tuple[str, bool]]:
    """Sorted (name, is a folder). A link to a folder `above` is left out: it would loop."""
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
            elif entry.is_file() and _is_image(entry):
                found.append((entry.name, False))
    return sorted(found)


def _is_run_folder(folder: Path) -> bool:
    """Training from inside the photo folder puts a run there, whose plots are not examples."""
    return (folder / "run.json").exists() and (folder / "checkpoints").is_dir()


def _is_image(entry: os.DirEntry[str]) -> bool:
    name = entry.name.lower()
    if name.endswith(IMAGE_SUFFIXES):
        return True
    if name.endswith(_NOTE_SUFFIXES):
        return False
    try:
        with Path(entry).open("rb") as file:
            return bool(_SIGNATURE.match(file.read(12)))
    except OSError:
        return False

"""Reading each photo's class and split from the way its folder is laid out."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...errors import BareflowError
from ..examples import TEST, TRAIN, VALIDATION, name_as_text
from .listing import Folder, list_folder

_SPLIT_NAME = re.compile(
    r"(?:seg_)?(?:(train(?:ing)?)|(val(?:id(?:ation)?)?)|(test(?:ing)?))"
    r"(?:[ _-]?(?:set|data|images))?\d?",
    re.IGNORECASE,
)
NO_LABEL = "it has no label"
_LABELLED_NAME = re.compile(r"([^./]+)\.\d+\.\w+")  # cat.0.jpg


class Photo(NamedTuple):
    file: str  # relative to the album's root
    label: str
    side: int


@dataclass
class Album:
    """Labelled photos, not yet read, and what was found beside them."""

    root: Path
    photos: list[Photo] = field(default_factory=list)
    passed_over: list[tuple[str, str]] = field(default_factory=list)  # a file, and the reason
    notices: list[str] = field(default_factory=list)
    origins: dict[int, str] = field(default_factory=dict)  # by side, such as "the folder dev/"
    cells: dict[str, dict[str, str]] = field(default_factory=dict)  # by heading, then by file


def side_named(name: str) -> int | None:
    match = _SPLIT_NAME.fullmatch(name)
    return (TRAIN, VALIDATION, TEST)[match.lastindex - 1] if match and match.lastindex else None


def folder_album(root: Path) -> Album:
    album = Album(root)
    folder = list_folder(root)
    if not folder.images and not folder.folders:
        raise BareflowError(f"{root} holds no images. Put them in it, in one folder per class.")
    while not _has_splits(folder) and _is_wrapper(folder):
        _pass_over_strays(album, folder)
        folder = folder.folders[0]
    if not _has_splits(folder):
        # Images with no other label are all of the class that their folder names.
        if not _add_classes(album, folder, TRAIN):
            _add_class(album, folder, TRAIN)
        return album

    _pass_over_strays(album, folder)
    for child in folder.folders:
        side = side_named(child.name)
        if side is None:
            album.notices.append(f"Ignoring {root / child.path}: it is not named as a split.")
        elif not _add_split(album, child, side):
            album.notices.append(f"Ignoring {root / child.path}: its images have no labels.")
    if not album.photos:
        raise BareflowError(
            f"The images in {root} have no labels.\nPut them in one folder per class, name them "
            "like cat.0.jpg, or give a CSV file of names and labels as --data."
        )
    return album


def _has_splits(folder: Folder) -> bool:
    """Whether the subfolders are splits. Among "bus" and "car", "train" is a class."""
    splits = [child for child in folder.folders if side_named(child.name) is not None]
    others = [child for child in folder.folders if side_named(child.name) is None]
    if not splits or _mostly_labelled_by_name(folder):
        return False
    if not others:
        return True
    with_classes = [child for child in splits if _holds_classes(child)]
    return bool(with_classes) and (len(splits) > 1 or not any(map(_holds_classes, others)))


def _holds_classes(folder: Folder) -> bool:
    if _is_wrapper(folder):
        return _holds_classes(folder.folders[0])
    return len(folder.folders) > 1 or len(set(_name_labels(folder).values())) > 1


def _is_wrapper(folder: Folder) -> bool:
    return len(folder.folders) == 1 and len(folder.images) < len(folder.folders[0].all_images())


def _pass_over_strays(album: Album, folder: Folder) -> None:
    """Note the loose images and empty folders in a folder whose subfolders are what counts."""
    album.passed_over += [(file, NO_LABEL) for file in folder.images]
    album.notices += [f"Ignoring {album.root / path}: it holds no images." for path in folder.empty]


def _add_split(album: Album, folder: Folder, side: int) -> bool:
    while _is_wrapper(folder):
        inner = folder.folders[0]
        if side_named(inner.name) != side and not _holds_classes(inner):
            break  # a split with a single class
        _pass_over_strays(album, folder)
        folder = folder.folders[0]
    return _add_classes(album, folder, side)


def _add_classes(album: Album, folder: Folder, side: int) -> bool:
    """Add photos labelled by file name or by subfolder, and say whether there were any."""
    if _mostly_labelled_by_name(folder):
        labels = _name_labels(folder)
        album.photos += [Photo(file, label, side) for file, label in labels.items()]
        album.passed_over += [(f, NO_LABEL) for f in folder.all_images() if f not in labels]
        return True
    if not folder.folders:
        return False
    _pass_over_strays(album, folder)
    for child in folder.folders:
        if side_named(child.name) in (VALIDATION, TEST):
            album.notices.append(f"Taking {album.root / child.path} for a class, not a split.")
        _add_class(album, child, side)
    return True


def _add_class(album: Album, folder: Folder, side: int) -> None:
    label = name_as_text(folder.name)
    album.photos += [Photo(file, label, side) for file in folder.all_images()]


def _mostly_labelled_by_name(folder: Folder) -> bool:
    return bool(folder.images) and 2 * len(_name_labels(folder)) > len(folder.all_images())


def _name_labels(folder: Folder) -> dict[str, str]:
    matches = {file: _LABELLED_NAME.fullmatch(file.rpartition("/")[2]) for file in folder.images}
    return {file: name_as_text(match[1]) for file, match in matches.items() if match}

"""Whether sibling folders are splits, classes, or a copy of the others."""

import filecmp
import re
from pathlib import Path

from ...errors import BareflowError
from ..examples import TRAIN, some
from .listing import Folder
from .naming import dotted_labels, side_mentioned, side_named

_YEAR = re.compile(r"(?<!\d)(19|20)\d\d")


def is_wrapper(folder: Folder) -> bool:
    return len(folder.folders) == 1 and len(folder.images) < len(folder.folders[0].all_images())


def is_labelled_by_name(folder: Folder) -> bool:
    return bool(folder.images) and 2 * len(dotted_labels(folder.images)) > len(folder.all_images())


def inner_classes(folder: Folder) -> set[str]:
    """The classes that the folder would hold as a split, if they are two or more."""
    folder = _unwrapped(folder)
    names = [child.name for child in folder.folders]
    if len(names) < 2:
        names = list(dotted_labels(folder.images).values())
    return {name.casefold() for name in names} if len(set(names)) > 1 else set()


def split_sides(root: Path, folder: Folder, are_splits: bool) -> dict[str, int]:
    """Each split folder's side, by name; empty if the subfolders are not splits."""
    if is_labelled_by_name(folder) and not are_splits:
        return {}
    inner = {child.name: inner_classes(child) for child in folder.folders}
    named = {name: side for name in inner if (side := side_named(name)) is not None}
    mentioned = {name: side for name in inner if (side := side_mentioned(name)) is not None}
    # Beside train/, the folder train_augmented/ is something else.
    sides = named | {name: side for name, side in mentioned.items() if side not in named.values()}
    if not sides:
        return {}
    others = [name for name in inner if name not in sides]
    alike = [name for name in others if any(_overlap(inner[name], inner[s]) for s in sides)]
    if not (are_splits or _are_splits(root / folder.path, inner, named, sides, alike)):
        return {}
    if TRAIN not in sides.values() and len(alike) == 1:
        sides[alike[0]] = TRAIN
    return sides


def _are_splits(
    path: Path,
    inner: dict[str, set[str]],
    named: dict[str, int],
    sides: dict[str, int],
    alike: list[str],
) -> bool:
    """Among "bus" and "car", "train" is a class."""
    several = len(set(sides.values())) > 1
    if len(named) == len(inner) or (several and len(sides) == len(inner)):
        return True
    nested = {name for name in inner if inner[name]}
    if nested & named.keys() and (len(named) > 1 or nested <= named.keys()):
        return True
    contents = [inner[name] for name in sides if name in nested]
    if all(_YEAR.search(name) for names in contents for name in names):
        return False
    if several:
        return nested <= sides.keys() or any(_overlap(contents[0], c) for c in contents[1:])
    if not alike or (len(alike) > 1 and set(named.values()) <= {TRAIN}):
        return False
    if len(alike) == 1 and named and TRAIN not in named.values():
        return True  # images/cat beside test/cat
    raise BareflowError(
        f"Cannot tell whether {some([*sides, *alike])} in {path} are splits or classes: they hold "
        "the same folders.\nSay --subfolders=splits or --subfolders=classes."
    )


def _overlap(first: set[str], second: set[str]) -> bool:
    return 2 * len(first & second) > min(len(first), len(second))


def repeats_of_siblings(folder: Folder) -> list[Folder]:
    """The subfolders that hold their siblings' names again, as pets/cat does beside cat."""
    inner = {child.name.casefold(): inner_classes(child) for child in folder.folders}
    repeats = []
    for child in folder.folders:
        name = child.name.casefold()
        shared = [other for other in inner[name] if other in inner and other != name]
        is_most = len(shared) > 1 and 2 * len(shared) > len(inner[name])
        # Classes 0 and 1 may each hold the videos 0 and 1.
        if is_most and not any(inner[other] & inner[name] for other in shared):
            repeats.append(child)
    return repeats


def is_copy(root: Path, repeat: Folder, parent: Folder) -> bool:
    """Whether most of its files are also in the same place among its siblings."""
    inner = _unwrapped(repeat)
    files = [file.removeprefix(f"{inner.path}/") for file in inner.all_images()]
    same, _, _ = filecmp.cmpfiles(root / inner.path, root / parent.path, files, shallow=False)
    return 2 * len(same) > len(files)


def _unwrapped(folder: Folder) -> Folder:
    while is_wrapper(folder):
        folder = folder.folders[0]
    return folder

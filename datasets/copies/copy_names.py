"""Copies by the names that exporters, augmenters and file managers give them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from .groupings import joined

_EXTENSION = r"(?:jpe?g|png|bmp|webp|tiff?|gif|heic)"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_ROBOFLOW = re.compile(rf"(.+?)(?:_{_EXTENSION})?\.rf\.[0-9a-f]{{16,}}")
_AUGMENTOR = re.compile(rf".*?_original_(.+)\.{_EXTENSION}_{_UUID}")
_CHANGE = (
    r"(?:aug(?:mented|mentation)?|[hv]?flip(?:ped)?(?:[_-]?(?:[hv]|lr|ud|tb|horizontal|vertical))?"
    r"|mirror(?:ed)?|rot(?:ated?|ation)?|blur(?:red)?|nois[ey]|bright(?:ness)?|contrast"
    r"|zoom(?:ed)?|shear(?:ed)?|shift(?:ed)?|crop(?:ped)?|resized|copy)"
)
_SUFFIXED = re.compile(rf"(.+?)[ _-]+\(?{_CHANGE}(?:[ _-]*\(?\d+\)?)?\)?")
_PREFIXED = re.compile(rf"(?:copy of |{_CHANGE}\d*[_-])(.+)")
# More files than this under one name are a numbered series, such as cat_aug_0 to cat_aug_999.
_MOST_COPIES = 50


def name_groups(files: Sequence[str]) -> np.ndarray:
    """The grouping of one class's files, given as paths from the data's root."""
    places = [_folder_and_stem(file) for file in files]
    families: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, (_, stem) in enumerate(places):
        if exported := _ROBOFLOW.fullmatch(stem) or _AUGMENTOR.fullmatch(stem):
            families["exported", exported[1]].append(index)

    index_of = {place: index for index, place in enumerate(places)}
    # Every split may have its own 0.jpg, so a name leads out of its folder only if it is unique.
    counts = Counter(stem for _, stem in places)
    unique = {stem: index for index, (_, stem) in enumerate(places) if counts[stem] == 1}
    for index, (folder, stem) in enumerate(places):
        for earlier in _earlier_names(stem):
            original = index_of.get((folder, earlier), unique.get(earlier))
            if original is not None:
                families.setdefault(("derived", files[original]), [original]).append(index)
                break

    links = [
        (family[0], member)
        for family in families.values()
        if len(family) <= _MOST_COPIES + 1
        for member in family
    ]
    left, right = np.array(links, np.intp).reshape(-1, 2).T
    return joined(np.arange(len(files)), left, right)


def _folder_and_stem(file: str) -> tuple[str, str]:
    folder, _, name = file.rpartition("/")
    return folder, (name.rpartition(".")[0] or name).lower()


def _earlier_names(stem: str) -> list[str]:
    """What the file may have been made from, nearest first: a_flip_rot90 gives a_flip and a."""
    names = []
    while found := (
        _AUGMENTOR.fullmatch(stem) or _SUFFIXED.fullmatch(stem) or _PREFIXED.fullmatch(stem)
    ):
        stem = found[1]
        names.append(stem)
    return names

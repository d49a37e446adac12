"""What the name of a folder, a table or a photo says about its split or its class."""

import re
from collections import Counter
from collections.abc import Collection

from ..examples import TEST, TRAIN, VALIDATION, name_as_text

_SPLIT_NAME = re.compile(
    r"(?:seg_)?(?:(train(?:ing)?)|(val(?:id(?:ation)?)?)|(test(?:ing)?))"
    r"(?:[ _-]?(?:set|data|images))?\d?",
    re.IGNORECASE,
)
_OTHER_SPLIT_WORDS = {
    "trn": TRAIN,
    **dict.fromkeys(("dev", "devel", "development", "eval", "evaluation", "validate"), VALIDATION),
    **dict.fromkeys(("tst", "tests", "holdout", "heldout"), TEST),
}
# Words for pictures as such, which name no class.
_PICTURE_WORD = re.compile(r"(image|img|jpe?g|jpegimage|photo|pic|picture|file|frame)s?|data")
_CAMERA_WORD = re.compile(r"dsc[fn]?|pxl|p|dji|gopr|mvimg|cimg|imgp|pict|screenshot|scan|copy")
_DOTTED_NAME = re.compile(r"([^./]+)\.\d+\.\w+")  # cat.0.jpg
_NUMBERED_NAME = re.compile(r"(\D*[^\W\d_])[ _.-]*\(?\d+\)?\.\w+")  # cat_0.jpg, cat (1).jpg


def words(name: str) -> list[str]:
    """In lower case, parted at capitals and at whatever is not a letter."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def side_named(name: str) -> int | None:
    """The side of a name that says nothing else, such as Training or test_set."""
    match = _SPLIT_NAME.fullmatch(name)
    return (TRAIN, VALIDATION, TEST)[match.lastindex - 1] if match and match.lastindex else None


def side_mentioned(name: str) -> int | None:
    """The side of a name with a split word in it, such as dev or cars_train."""
    parts = words(re.sub(r"(?i)(hol|hel)d[ _-]out", r"\1dout", name))
    sides = {_OTHER_SPLIT_WORDS.get(word, side_named(word)) for word in parts} - {None}
    return sides.pop() if len(sides) == 1 else None


def side_of_folder(path: str) -> int | None:
    """The side that the outermost folder with a split word gives."""
    sides = map(side_mentioned, path.split("/"))
    return next((side for side in sides if side is not None), None)


def names_pictures(name: str) -> bool:
    """Whether it is a name like images or img_2, as opposed to the name of a class."""
    parts = words(name)
    return bool(parts) and all(_PICTURE_WORD.fullmatch(word) for word in parts)


def dotted_labels(files: list[str]) -> dict[str, str]:
    return _labels(_DOTTED_NAME, files)


def numbered_labels(files: list[str], known: Collection[str]) -> dict[str, str]:
    """Labels from names like cat_0.jpg, or none if such names look like a camera's or like ids.

    With `known` classes, most of the files must be of those.
    """
    labels = _labels(_NUMBERED_NAME, files)
    if known:
        folded = {name.casefold() for name in known}
        count = sum(label.casefold() in folded for label in labels.values())
        return labels if 2 * count > len(files) else {}
    counts = Counter(labels.values())
    classes = {label for label in counts if not _names_no_class(label)}
    labels = {file: label for file, label in labels.items() if label in classes}
    sides = {side_mentioned(label) for label in classes} - {None}
    repeat = len(labels) >= 2 * len(classes)
    if len(classes) > 1 and repeat and len(sides) < 2 and 2 * len(labels) > len(files):
        return labels
    return {}


def _names_no_class(label: str) -> bool:
    return all(_PICTURE_WORD.fullmatch(w) or _CAMERA_WORD.fullmatch(w) for w in words(label))


def _labels(pattern: re.Pattern[str], files: list[str]) -> dict[str, str]:
    matches = {file: pattern.fullmatch(name_as_text(file.rpartition("/")[2])) for file in files}
    return {file: match[1] for file, match in matches.items() if match}

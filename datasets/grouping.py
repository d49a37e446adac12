"""`group_by`: which patient, video or specimen each photo shows."""

import re
from collections.abc import Callable, Mapping, Sequence

from ..errors import BareflowError
from .examples import some

FORMS = "a table's column, `folder`, a folder level such as 2, or a pattern such as '^(.+)_'"


def group_names(
    files: Sequence[str], cells: Mapping[str, Mapping[str, str]], group_by: str
) -> list[str]:
    """A name for each file, whose path starts from the data's folder. `cells` are its table's."""
    columns = {heading.casefold(): column for heading, column in cells.items()}
    if group_by.casefold() in columns:
        column = columns[group_by.casefold()]
        # A row that names no group belongs to none.
        return [column.get(file) or f"/{file}" for file in files]
    is_level = group_by == "folder" or re.fullmatch(r"-?[1-9]\d*", group_by)
    name_of = (
        _by_level(-1 if group_by == "folder" else int(group_by))
        if is_level
        else _by_pattern(group_by)
    )
    names = [name_of(file) for file in files]
    if "" in names:
        known = f" The table has {some(list(cells))}." if cells else ""
        raise BareflowError(
            f"--group_by={group_by} finds no group for {files[names.index('')]}.\n"
            f"Give {FORMS}.{known}"
        )
    return names


def _by_level(level: int) -> Callable[[str], str]:
    """1 is the first folder below the data's, and -1 the one that holds the file."""

    def name_of(file: str) -> str:
        folders = file.split("/")[:-1]
        if abs(level) > len(folders):
            return ""
        return folders[level - 1 if level > 0 else level]

    return name_of


def _by_pattern(text: str) -> Callable[[str], str]:
    """What its brackets match, or else all that it matches. With a slash, it sees the path."""
    try:
        pattern = re.compile(text)
    except re.error as error:
        raise BareflowError(
            f"--group_by={text} is not a pattern: {error}.\nGive {FORMS}."
        ) from None

    def name_of(file: str) -> str:
        match = pattern.search(file if "/" in text else file.rpartition("/")[2])
        return "/".join(filter(None, match.groups() or [match[0]])) if match else ""

    return name_of

"""From the cells of a table's label columns to class names."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection

from ...errors import BareflowError
from ..examples import class_name, some
from .columns import Table, UnclearLabelsError, is_number

# What pandas, R, databases and spreadsheets write for an empty cell.
_GAPS = {"", "NaN", "nan", "NAN", "NA", "<NA>", "N/A", "n/a", "#N/A", "NULL", "null", "\\N"}
_WHOLE_NUMBER = re.compile(r"(-?\d+)(?:[.,]0+)?")
_MANY_ROWS = 20


def row_labels(table: Table, columns: list[int]) -> list[str | None]:
    """Each row's class, or None if it has no label."""
    if len(columns) > 1:
        return [_marked_class(table, columns, line, cells) for line, cells in table.rows]
    labels = [_label(table, line, cells.get(columns[0], "")) for line, cells in table.rows]
    names = set(labels) - _GAPS
    gaps = set(_GAPS)
    if names and all(len(name) == 2 and name.isupper() for name in names):
        gaps.remove("NA")  # a code like the others
    if names - {"None"} and all(map(is_number, names - {"None"})):
        gaps.add("None")
    whole = {name: match[1] for name in names if (match := _WHOLE_NUMBER.fullmatch(name))}
    # Spellings are kept, unless one number has two.
    spelling = whole if len(set(whole.values())) < len(whole) else {}
    return [None if label in gaps else spelling.get(label, label) for label in labels]


def _label(table: Table, line: int, cell: str) -> str:
    if cell.startswith(("[", '{"choices"')):
        try:
            choices = json.loads(cell)
        except ValueError:
            choices = [cell]
        choices = choices["choices"] if isinstance(choices, dict) else choices
        if len(choices) > 1:
            raise BareflowError(f"{table.path}, line {line}: {cell} is several labels. Keep one.")
        cell = str(choices[0]) if choices else ""
    return class_name(" ".join(cell.split()))


def _marked_class(table: Table, columns: list[int], line: int, cells: dict[int, str]) -> str | None:
    marked = [table.heading(c) for c in columns if cells.get(c, "0")[0] in "1Tt"]
    if len(marked) > 1:
        raise UnclearLabelsError(
            f"{table.path}, line {line}: {some(marked)} are all marked, but an image has one "
            "class.\nMark one, or give the column to learn as --label_column."
        )
    # Roboflow's column for the images that nobody labelled.
    return class_name(marked[0]) if marked and marked != ["Unlabeled"] else None


def require_classes(table: Table, column: int, labels: list[str]) -> None:
    """Refuse a column of measurements, or of captions or ids."""
    names = set(labels)
    mostly_differ = 2 * len(names) > len(labels)
    if not all(map(is_number, names)):
        all_differ = len(labels) >= _MANY_ROWS and len(names) > 0.9 * len(labels)
        is_wrong = all_differ and not table.is_headed_as_labels(column)
    elif all(map(_WHOLE_NUMBER.fullmatch, names)):
        values = [float(name.replace(",", ".")) for name in names]
        is_sparse = max(values, default=0) - min(values, default=0) >= len(names)
        is_numbering = table.is_headed_as_labels(column) and not is_sparse
        is_wrong = len(labels) >= _MANY_ROWS and mostly_differ and not is_numbering
    else:
        is_wrong = len(names) > _MANY_ROWS or (len(names) > 5 and mostly_differ)
    if is_wrong:
        kind = "measurements" if all(map(is_number, names)) else "captions or ids"
        raise UnclearLabelsError(
            f"{table.path}: {table.heading(column)!r} has {len(names):,} different values in "
            f"{len(labels):,} rows. These are {kind}, not classes.\nGroup them into classes, or "
            "give --label_column: another column, or this one if they are classes."
        )


def known_spellings(labels: Collection[str], known: Collection[str]) -> dict[str, str]:
    """The known class for each label that is one, as the folder 00016 is for the cell 16."""
    by_meaning = defaultdict(list)
    for name in known:
        by_meaning[_meaning(name)].append(name)
    alike = {label: by_meaning[_meaning(label)] for label in labels}
    spellings = {label: names[0] for label, names in alike.items() if len(names) == 1}
    return spellings | {label: label for label, names in alike.items() if label in names}


def _meaning(label: str) -> str:
    match = _WHOLE_NUMBER.fullmatch(label)
    return match[1].lstrip("0") if match else label.casefold()


def likely_typos(labels: set[str]) -> list[str]:
    """Only a warning, as "A" and "a" are two classes in a set of letters."""
    spellings = defaultdict(list)
    for label in sorted(labels):
        spellings[unicodedata.normalize("NFKC", label).casefold().rstrip(".")].append(label)
    return [
        f"The labels {some(alike)} count as separate classes. If they are one, spell them alike."
        for alike in spellings.values()
        if len(alike) > 1
    ]

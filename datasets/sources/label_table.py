"""A CSV file of image names and labels, as spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from pathlib import Path, PurePosixPath

from ...errors import BareflowError
from ..examples import class_name, name_as_text, some
from .layouts import Album, Photo, side_named
from .listing import IMAGE_SUFFIXES, list_folder

_LABEL_HEADING = re.compile(r"(label|class|category|target|breed|species)(s|es|[ _]?name)?", re.I)
_SPLIT_HEADING = re.compile(r"split|subset|set|partition", re.I)

Row = tuple[int, dict[int, str]]  # a line number, and the filled cells by column


class _Files:
    """Finds the image that a cell means: by its path, or else by the end of a path."""

    def __init__(self, table: Path) -> None:
        self._table = table
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        for file in list_folder(table.parent).all_images():
            parts = name_as_text(file).casefold().split("/")
            for start in range(len(parts)):
                ending = "/".join(parts[start:])
                for key in {ending, ending.rpartition(".")[0] or ending}:
                    self._by_ending[key].append(file)

    def matches(self, cell: str) -> list[str]:
        name = str(PurePosixPath(cell.replace("\\", "/")))
        found = self._by_ending.get(class_name(name).casefold(), [])
        if name in found:
            return [name]
        if name.startswith(("/", "../")) and (self._table.parent / name).is_file():
            return [name]
        # Kaggle's train.csv means train/1.jpg, not test/1.jpg.
        stem = self._table.stem.casefold()
        return [file for file in found if stem.startswith(file.split("/")[0].casefold())] or found

    def looks_like_one(self, cell: str) -> bool:
        return cell.lower().endswith(IMAGE_SUFFIXES) or bool(self.matches(cell))


def table_album(table: Path) -> Album:
    files = _Files(table)
    rows, file_column = _rows_and_file_column(table, files)
    headings, rows = _split_off_headings(rows, file_column, files)
    split_column = next(iter(_columns_headed(_SPLIT_HEADING, headings)), -1)
    label_column = _label_column(table, headings, rows, {file_column, split_column})

    photos: dict[str, Photo] = {}
    for line, cells in rows:
        where = f"{table}, line {line}"
        file = _only_match(files, cells.get(file_column, ""), where)
        if label_column not in cells:
            raise BareflowError(f"{where}: {file} has no label. Add one or remove the row.")
        split = cells.get(split_column, "") if split_column >= 0 else "train"
        side = side_named(split)
        if side is None:
            raise BareflowError(f"{where}: the split {split!r} is not train, validation or test.")
        photo = Photo(file, class_name(" ".join(cells[label_column].split())), side)
        if photos.setdefault(file, photo) != photo:
            raise BareflowError(f"{where}: {file} is listed above with another label or split.")
    notices = _likely_typos({photo.label for photo in photos.values()})
    return Album(table.parent, sorted(photos.values()), notices=notices)


def _likely_typos(labels: set[str]) -> list[str]:
    """Only a warning, as "A" and "a" are two classes in a set of letters."""
    spellings = defaultdict(list)
    for label in sorted(labels):
        spellings[unicodedata.normalize("NFKC", label).casefold().rstrip(".")].append(label)
    return [
        f"The labels {some(alike)} count as separate classes. If they are one, spell them alike."
        for alike in spellings.values()
        if len(alike) > 1
    ]


def _rows_and_file_column(table: Path, files: _Files) -> tuple[list[Row], int]:
    """Take the delimiter and column that yield the most image names on rows with other cells."""
    from charset_normalizer import from_bytes

    try:
        text = str(from_bytes(table.read_bytes()).best() or "")
    except OSError as error:
        raise BareflowError(f"Cannot read {table}: {error.strerror}.") from None
    candidates = []
    for delimiter in ",;\t|":
        rows = _parse(text, delimiter)
        names = defaultdict(set)
        for _, cells in rows:
            for column, cell in cells.items():
                if len(cells) > 1 and files.looks_like_one(cell):
                    names[column].add(cell)
        for column, found in names.items():
            # A column of row numbers can match 1.jpg, 2.jpg, …; whole names are better evidence.
            whole = sum(name.lower().endswith(IMAGE_SUFFIXES) for name in found)
            existing = sum(bool(files.matches(name)) for name in found)
            candidates.append(((existing + whole, column), rows))
    if not candidates:
        raise BareflowError(
            f"{table} has no rows of an image's file name and a label.\n"
            "Write rows like photos/1.jpg,cat with paths that start from the table's folder."
        )
    (_, column), rows = max(candidates, key=lambda candidate: candidate[0][0])
    return rows, column


def _parse(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for row in reader:
            if cells := {column: cell.strip() for column, cell in enumerate(row) if cell.strip()}:
                rows.append((reader.line_num, cells))
    except csv.Error:
        return []
    return rows


def _split_off_headings(
    rows: list[Row], file_column: int, files: _Files
) -> tuple[dict[int, str], list[Row]]:
    """Titles and notes may stand above the headings, and there may be no headings."""
    start = next(
        index
        for index, (_, cells) in enumerate(rows)
        if files.looks_like_one(cells.get(file_column, ""))
    )
    for index in reversed(range(start)):
        headings = rows[index][1]
        if _columns_headed(_LABEL_HEADING, headings):
            return headings, [row for row in rows[index + 1 :] if row[1] != headings]
    return (rows[start - 1][1] if start else {}), rows[start:]


def _columns_headed(pattern: re.Pattern[str], headings: dict[int, str]) -> list[int]:
    return [column for column, heading in headings.items() if pattern.fullmatch(heading)]


def _label_column(table: Path, headings: dict[int, str], rows: list[Row], taken: set[int]) -> int:
    filled = {column for _, cells in rows for column in cells} - taken
    columns = sorted(filled.intersection(_columns_headed(_LABEL_HEADING, headings)) or filled)
    exact = [column for column in columns if headings.get(column, "").lower() == "label"]
    if len(exact or columns) != 1:
        names = [headings.get(column, f"column {column + 1}") for column in columns]
        choice = f" (of {some(names)})" if names else ""
        raise BareflowError(
            f"Cannot tell which column of {table} holds the labels{choice}. Head it 'label'."
        )
    return (exact or columns)[0]


def _only_match(files: _Files, cell: str, where: str) -> str:
    found = files.matches(cell) if cell else []
    if not found:
        raise BareflowError(
            f"{where}: there is no image file {cell!r}.\n"
            "Give its path from the table's folder, or remove the row."
        )
    if len(found) > 1:
        raise BareflowError(
            f"{where}: {cell!r} could be {some(found)}.\nGive its path from the table's folder."
        )
    return found[0]

"""The one file that each row of a table means, where a bare name fits several."""

from collections import Counter
from functools import cache

from ...errors import BareflowError
from ..examples import TEST, TRAIN, some
from .columns import Table
from .file_finder import FileFinder
from .naming import names_pictures, side_of_folder


def row_files(table: Table, files: FileFinder, sides: list[int | None]) -> list[str]:
    """`sides` are those that the table's name or its split column gives the rows."""
    folder_side = cache(side_of_folder)
    stem = table.path.stem.casefold()
    chosen: set[tuple[str, int | None]] = set()
    rejected: set[tuple[str, int | None]] = set()

    @cache
    def narrowed(cell: str, side: int | None) -> list[str]:
        everything = found = files.matches(cell) if cell else []
        if len(found) > 1:
            # Kaggle's train.csv means train/1.jpg, and a plain id means images/1.jpg, not its mask.
            if side is not None:
                found = [f for f in found if folder_side(_folder(f)) == side] or found
            found = [f for f in found if stem.startswith(f.split("/")[0].casefold())] or found
            found = [f for f in found if names_pictures(_folder(f).rpartition("/")[2])] or found
        if len(everything) > len(found) == 1:
            chosen.add((_folder(found[0]), side))
            rejected.update((_folder(file), side) for file in everything)
        return found

    result = []
    for (line, cells), side in zip(table.rows, sides, strict=True):
        cell = cells.get(table.file_column, "")
        found = narrowed(cell, side)
        if len(found) > 1:
            # Another cell may name the folder: the class, or the video of a frame.
            inside = {f for other in cells.values() for f in narrowed(f"{other}/{cell}", side)}
            found = sorted(inside) or found
        if not found:
            raise _lost(table, line, cell)
        if len(found) > 1:
            raise BareflowError(
                f"{table.path}, line {line}: {cell!r} could be {some(found)}.\n"
                "Give its path from the table's folder."
            )
        result.append(found[0])

    # A lost file must not be made up for by its namesake in a folder that is not meant.
    homes = Counter(folder_side(_folder(file)) for file in result)
    is_at_home = set(sides) == {TRAIN} and 2 * homes[TRAIN] > len(result)
    avoided = rejected - chosen
    for (line, cells), side, file in zip(table.rows, sides, result, strict=True):
        cell = cells[table.file_column]
        is_astray = is_at_home and folder_side(_folder(file)) == TEST
        if (is_astray or (_folder(file), side) in avoided) and _is_bare(cell, file):
            raise _lost(table, line, cell, f" beside the others ({file} is another image)")
    return result


def _folder(file: str) -> str:
    return file.rpartition("/")[0]


def _is_bare(cell: str, file: str) -> bool:
    return cell.replace("\\", "/").count("/") < file.count("/")


def _lost(table: Table, line: int, cell: str, detail: str = "") -> BareflowError:
    return BareflowError(
        f"{table.path}, line {line}: there is no image file {cell!r}{detail}.\n"
        "Give its path from the table's folder, or remove the row."
    )

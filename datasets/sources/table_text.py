"""From the bytes of a table to its rows."""

import codecs
import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...errors import BareflowError


class Row(NamedTuple):
    line: int
    cells: dict[int, str]  # the filled ones, by column


def read_text(table: Path, encoding: str | None) -> tuple[str, list[str]]:
    """The text, and a notice if its encoding is a guess."""
    try:
        content = table.read_bytes()
    except OSError as error:
        raise BareflowError(f"Cannot read {table}: {error.strerror}.") from None
    found = encoding or _detected_encoding(content)
    if found is None:
        raise BareflowError(f"{table} does not look like text. Save it as CSV, or give --encoding.")
    try:
        text = content.decode(found).removeprefix("\ufeff")
    except LookupError:
        raise BareflowError(f"--encoding={found} is unknown. Try one such as cp1252.") from None
    except UnicodeError:
        raise BareflowError(f"{table} is not {found} text. Name its --encoding.") from None
    name = codecs.lookup(found).name
    if encoding or text.isascii() or name.startswith("utf"):
        return text, []
    return text, [f"Guessing that {table} is {name} text. If names look wrong, give --encoding."]


def _detected_encoding(content: bytes) -> str | None:
    import chardet

    # Among all code pages, a table's few words fit some rare one best: niño would be niņo.
    in_use = chardet.EncodingEra.MODERN_WEB
    whole = len(content) + 1
    guess = chardet.detect(content, encoding_era=in_use, max_bytes=whole, prefer_superset=True)
    return guess["encoding"]


def possible_rows(table: Path, text: str) -> Iterator[list[Row]]:
    """The rows under each separator that the table might use, the likeliest first."""
    if table.suffix.lower() == ".jsonl":
        yield _json_rows(table, text)
        return
    for separator in ",;\t| ":
        if separator in text:
            yield _separated_rows(text, separator)


def _separated_rows(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        for row in reader:
            if cells := {column: cell.strip() for column, cell in enumerate(row) if cell.strip()}:
                rows.append(Row(reader.line_num, cells))
    except csv.Error:
        return []
    return rows


def _json_rows(table: Path, text: str) -> list[Row]:
    """One object a line. Their keys become a row of headings."""
    columns: dict[str, int] = {}
    rows = []
    for line, content in enumerate(io.StringIO(text, newline=None), 1):
        if not content.strip():
            continue
        try:
            record = json.loads(content)
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise BareflowError(f"{table}, line {line}: this is not a JSON object. Mend the line.")
        cells = {}
        for key, value in record.items():
            column = columns.setdefault(key, len(columns))
            cell = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            if value is not None and cell.strip():
                cells[column] = cell.strip()
        rows.append(Row(line, cells))
    return [Row(0, dict(enumerate(columns))), *rows]

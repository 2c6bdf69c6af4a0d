"""A text file or a workbook's sheet as rows of text."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pandas as pd

from gaszoo.errors import InputError, name_some
from gaszoo.files import MAX_FILE_BYTES, read_bytes, read_text

HEAD_LINES = 60
_HEAD_CHARACTERS = 4_000_000
_DATE = r"\d{1,4}[./-]\w{1,3}[./-]\d{1,4}"
_CLOCK = r"\d\d?:\d\d\S*(?: [AP]M\b)?(?: (?:UTC|GMT)\S*)?"
_WORD = r'"[^"]*"|\S+(?: [(\[][^)\]]*[)\]])?'  # a unit in brackets belongs to the name before it
# The ways to cut a line at spaces, for a header that has one name for date and clock, or two.
_SPACED_CELLS = (
    re.compile(rf"{_DATE} +{_CLOCK}|{_WORD}"),
    re.compile(rf"{_CLOCK}|{_WORD}"),
    re.compile(r"\S+(?: \S+)*"),
)


class NumericCell(str):
    """A workbook's number. It is spelled as Python spells it, whatever the decimal mark of text."""

    __slots__ = ()


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm", ".xls")


def sheet_names(path: Path) -> list[str]:
    with _damage():
        return [str(name) for name in _workbook(path).sheet_names]


def read_rows(path: Path, sheet: str | None = None) -> tuple[list[list[str]], str]:
    """The cells as stripped text, and the separator between them."""
    with _damage():
        if not is_workbook(path):
            return split_text(read_text(path))
        book = _workbook(path)
        names = {str(name).strip().lower(): name for name in book.sheet_names}
        if sheet is not None and sheet.strip().lower() not in names:
            raise InputError(f"it has no sheet '{sheet}', only {name_some(book.sheet_names)}")
        return _sheet_rows(book, names[sheet.strip().lower()] if sheet else 0), ","


def sheet_heads(path: Path) -> dict[str, list[list[str]]]:
    """By name, the first rows of each sheet."""
    with _damage():
        book = _workbook(path)
        return {str(name): _sheet_rows(book, name, HEAD_LINES) for name in book.sheet_names}


def split_text(text: str) -> tuple[list[list[str]], str]:
    """As `read_rows`, from the text of a file."""
    head = text[:_HEAD_CHARACTERS]
    separator = max(";\t|,", key=lambda mark: _table_likeness(head, mark))
    if _is_spaced(head, separator):
        return _split_at_spaces(text), " "
    return [[cell.strip() for cell in row] for row in _split(text, separator)], separator


def _sheet_rows(book: pd.ExcelFile, sheet: str | int, most: int | None = None) -> list[list[str]]:
    cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False, nrows=most)
    return [[_as_text(cell) for cell in row] for row in cells.to_numpy()]


def _as_text(cell: object) -> str:
    if pd.isna(cell):
        return ""
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return NumericCell(cell)
    return str(cell).strip()


def _workbook(path: Path) -> pd.ExcelFile:
    content = io.BytesIO(read_bytes(path))
    if not zipfile.is_zipfile(content):
        raise InputError("it is not an .xlsx workbook; save it as one, or as CSV")
    if sum(part.file_size for part in zipfile.ZipFile(content).infolist()) > MAX_FILE_BYTES // 2:
        raise InputError("unpacked, it is larger than the limit of 1 GiB")
    return pd.ExcelFile(content, engine="openpyxl")


@contextmanager
def _damage() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # a damaged workbook can fail anywhere in zip, XML or openpyxl
        raise InputError(f"it is not a readable table: {error}") from None


def _split(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _table_likeness(text: str, separator: str) -> int:
    """How many of the first lines this separator cuts into the same number of cells."""
    try:
        rows = list(islice(_split(text, separator), HEAD_LINES))
    except csv.Error:
        return 0
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _is_spaced(head: str, separator: str) -> bool:
    """Whether spaces part the cells, since the best other separator only occurs in numbers."""
    if _table_likeness(head, separator) > 1 and re.search(rf"\D[{separator}]|[;\t|]", head):
        return False
    lines = [line for line in head.splitlines()[:HEAD_LINES] if line.strip()]
    wordy = sum(len(_SPACED_CELLS[0].findall(line)) > 1 for line in lines)
    return 2 * wordy > len(lines) > 1 and not re.search(rf"{_CLOCK}[,;]\D", head)


def _split_at_spaces(text: str) -> list[list[str]]:
    lines = text.splitlines()
    filled = [number for number, line in enumerate(lines) if line.strip()]
    dated = (number for number in filled[1:HEAD_LINES] if re.search(_DATE, lines[number]))
    for first in [*dated, filled[1]]:
        header = lines[filled[filled.index(first) - 1]]
        for cell in _SPACED_CELLS:
            width = len(cell.findall(header))
            if 1 < width == len(cell.findall(lines[first])):
                rows = [[word.strip('"') for word in cell.findall(line)] for line in lines]
                _refuse_short_rows(rows, first, width)
                return rows
    raise InputError("its header and rows do not line up; part the cells with commas or tabs")


def _refuse_short_rows(rows: list[list[str]], first: int, width: int) -> None:
    """Spaces do not show which cell is missing."""
    for line, row in enumerate(rows[first:], first + 1):
        if 1 < len(row) < width and re.search(_DATE, " ".join(row)):
            raise InputError(
                f"line {line} has {len(row)} cells, the header has {width}; "
                "write n/a for a blank between spaces"
            )

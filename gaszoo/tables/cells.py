"""A CSV or Excel file as a grid of text, and that text as numbers."""

import csv
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, name_some
from gaszoo.files import MAX_FILE_BYTES, read_bytes, read_text
from gaszoo.tables import units

IsHeader = Callable[[list[str], list[str]], bool]
MAX_TEXT_CELLS = 200_000_000
_FAMILIES = units.PRESSURE, units.FLOW, units.AMOUNT, units.CALORIFIC, units.LENGTH
_UNITS = {name.replace("_", "") for family in _FAMILIES for name in family} | {"c", "f", "k"}
_SUMMARY = re.compile(r"(?i)(?:grand )?(?:total|sum|average|avg|mean|min|max|count)\W*")

_BLANKS = ["", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none"]
_BLANKS += ["#div/0!", "#value!", "#ref!", "#num!"]
HEAD_LINES = 60
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+(?:{1}\d*)?"


def read_cells(path: Path, is_header: IsHeader, sheet: str | None = None) -> pd.DataFrame:
    """The stripped text below the header, indexed by line number, without empty rows.

    The header is the first row for which `is_header(row, next row)` holds, else the first row.
    A row of units under it becomes part of the names.
    """
    rows, separator = read_rows(path, sheet)
    filled = {line: row for line, row in enumerate(rows, 1) if any(map(str.strip, row))}
    line, header = find_header(filled, is_header)
    body = [number for number in filled if number > line]
    # A sum under a table has a label in its first cell, and no other text.
    if (
        body
        and _SUMMARY.fullmatch(filled[body[-1]][0].strip())
        and not re.search("[A-Za-z]{2}", "".join(filled[body[-1]][1:]))
    ):
        body.pop()
    if len(body) * len(header) > MAX_TEXT_CELLS:
        raise InputError(
            f"it has more than the limit of {MAX_TEXT_CELLS:,} cells; save it as Parquet"
        )
    grid = np.full((len(body), len(header)), "", dtype=object)
    for i, line in enumerate(body):
        row = [cell.strip() for cell in filled[line]]
        if any(row[len(header) :]):
            raise InputError(f"line {line} has {len(row)} cells, the header has {len(header)}")
        grid[i, : len(row)] = row[: len(header)]
    used = [i for i, name in enumerate(header) if name or grid[:, i].any()]
    names = np.take(column_labels(header), used).tolist()
    cells = pd.DataFrame(grid[:, used], pd.Index(body, name="line"), names, dtype=object)
    cells.attrs["decimal"] = decimal_mark(grid, separator)
    return cells


def column_labels(header: list[str]) -> list[str]:
    return [name or f"column {number}" for number, name in enumerate(header, 1)]


def find_header(filled: dict[int, list[str]], is_header: IsHeader) -> tuple[int, list[str]]:
    """The last line above the data, and the columns' names."""
    if not filled:
        raise InputError("the file is empty")
    lines = list(islice(filled, HEAD_LINES))
    head = [[" ".join(cell.split()) for cell in filled[line]] for line in lines]
    pairs = enumerate(zip(head, [*head[1:], []], strict=True))
    at = next((i for i, (row, below) in pairs if is_header(row, below)), 0)
    if at and _is_units(head[at]) and sum(map(bool, head[at - 1])) >= sum(map(bool, head[at])):
        at -= 1
    header = head[at]
    if at + 1 < len(head) and _is_units(head[at + 1]):
        at += 1
        pairs_of = zip_longest(header, head[at][: len(header)], fillvalue="")
        header = [
            name
            if _ends_in(name, unit) or _letters(unit) not in _UNITS
            else f"{name} ({unit.strip('[]()')})"
            for name, unit in pairs_of
        ]
    repeated = [name for name, count in Counter(header).items() if name and count > 1]
    if repeated:
        raise InputError(f"line {lines[at]}: column {name_some(repeated)} appears twice")
    return lines[at], header


def _letters(text: object) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(text)).lower())


def _ends_in(name: object, unit: str) -> bool:
    return _letters(name).endswith(_letters(unit))


def _is_units(row: list[str]) -> bool:
    """No numbers, and either no label in the first cell or mostly units that we know."""
    if any(cell[:1].isdigit() for cell in row):
        return False
    named = [_letters(cell) for cell in row[1:] if _letters(cell)]
    return not _letters(row[0]) or 2 * sum(name in _UNITS for name in named) > len(named)


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm", ".xls")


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


def sheet_names(path: Path) -> list[str]:
    with _damage():
        return [str(name) for name in _workbook(path).sheet_names]


def read_rows(path: Path, sheet: str | None = None) -> tuple[list[list[str]], str]:
    """The cells as text, and the separator between them."""
    with _damage():
        if not is_workbook(path):
            return split_text(read_text(path))
        book = _workbook(path)
        names = {str(name).strip().lower(): name for name in book.sheet_names}
        if sheet is not None and sheet.lower() not in names:
            raise InputError(f"it has no sheet '{sheet}', only {name_some(book.sheet_names)}")
        cells = pd.read_excel(
            book, names[sheet.lower()] if sheet else 0, header=None, dtype=object, na_filter=False
        )
        return cells.fillna("").map(str).to_numpy().tolist(), ","


def split_text(text: str) -> tuple[list[list[str]], str]:
    separator = max(";\t|,", key=lambda mark: _table_likeness(text, mark))
    return list(_split(text, separator)), separator


def _split(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _table_likeness(text: str, separator: str) -> int:
    """How many of the first lines this separator cuts into the same number of cells."""
    try:
        rows = list(islice(_split(text[:4_000_000], separator), HEAD_LINES))
    except csv.Error:
        return 0
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def decimal_mark(cells: np.ndarray, separator: str) -> str | None:
    """The mark that the file's own numbers prove to be decimal, if they prove one."""
    text = "\n".join(cells.ravel())
    if "," not in text:
        return "." if separator in ",\t" or _proves(text, r"\.", ",") else None
    point, comma = _proves(text, r"\.", ","), _proves(text, ",", r"\.")
    if point != comma:
        return "." if point else ","
    # Semicolons are used because the comma is taken.
    return "," if separator == ";" and not point else None


def _proves(text: str, decimal: str, thousands: str) -> bool:
    could_be_grouped = _GROUPED.format(decimal, thousands)
    number = rf"[+-]?[\d{thousands}]*{decimal}\d+(?:[eE][+-]?\d+)?"
    return re.search(rf"(?m)^(?!{could_be_grouped}$){number}$", text) is not None


def to_numbers(column: pd.Series, decimal: str | None = ".") -> np.ndarray:
    """A column as floats, blanks as NaN. The column's index labels the place of any fault."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    if decimal == ".":
        try:
            return column.to_numpy(object).astype(float)
        except (ValueError, TypeError):
            pass
    text = column.astype("string").fillna("").str.normalize("NFKC").str.strip().str.lower()
    # A unit after a number is dropped only if it is the column's own.
    for unit in text.str.extract(r"\d ?([a-df-z°%][^\d]*3?[^\d]*)$")[0].dropna().unique()[:5]:
        if _letters(unit) and _ends_in(column.name, unit):
            text = text.str.removesuffix(unit).str.strip()
    text = text.str.replace(r"^\(([\d.,]+)\)$", r"-\1", regex=True).str.replace(
        r"^([\d.,]+)-$", r"-\1", regex=True
    )
    text = text.replace({"true": "1", "false": "0", "yes": "1", "no": "0"})
    text = text.str.replace("\u2212", "-").str.replace("(?<=\\d)[ '\u00a0\u202f]", "", regex=True)
    if decimal is None:
        unclear = text.str.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
        _refuse(
            column,
            unclear,
            "could hold a decimal mark or a thousands mark; drop the latter, or pass "
            "decimal= (--decimal)",
        )
    else:
        thousands = "," if decimal == "." else "."
        grouped = text.str.fullmatch(_GROUPED.format(re.escape(thousands), re.escape(decimal)))
        text = text.mask(grouped, text.str.replace(thousands, ""))
    if decimal != ".":
        text = text.str.replace(",", ".")
    blank = text.isin(_BLANKS)
    _refuse(column, pd.to_numeric(text, errors="coerce").isna() & ~blank, "is not a number")
    return text.mask(blank, "nan").to_numpy(object).astype(float)


def _refuse(column: pd.Series, wrong: pd.Series, cause: str) -> None:
    if wrong.any():
        at = int(np.argmax(wrong.to_numpy(bool)))
        place = f"{column.index.name or 'row'} {column.index[at]}, column {column.name}"
        raise InputError(f"{place}: '{column.iloc[at]}' {cause}")

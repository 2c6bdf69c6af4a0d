"""A CSV or Excel file as a grid of text, and that text as numbers."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, name_some
from gaszoo.files import read_bytes, read_text

_BLANKS = ["", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none"]
_HEAD_LINES = 60
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+(?:{1}\d*)?"


def read_cells(path: Path, is_header: Callable[[list[str], list[str]], bool]) -> pd.DataFrame:
    """The stripped text below the header, indexed by line number, without empty rows.

    The header is the first row for which `is_header(row, next row)` holds, else the first row.
    """
    rows, separator = _read_rows(path)
    filled = {line: row for line, row in enumerate(rows, 1) if any(map(str.strip, row))}
    if not filled:
        raise InputError("the file is empty")
    lines = list(filled)
    head = [[cell.strip() for cell in filled[line]] for line in lines[:_HEAD_LINES]]
    pairs = enumerate(zip(head, [*head[1:], []], strict=True))
    at = next((i for i, (row, below) in pairs if is_header(row, below)), 0)
    header, body = head[at], lines[at + 1 :]
    repeated = [name for name, count in Counter(header).items() if name and count > 1]
    if repeated:
        raise InputError(f"line {lines[at]}: column {name_some(repeated)} appears twice")
    grid = np.full((len(body), len(header)), "", dtype=object)
    for i, line in enumerate(body):
        row = [cell.strip() for cell in filled[line]]
        if any(row[len(header) :]):
            raise InputError(f"line {line} has {len(row)} cells, the header has {len(header)}")
        grid[i, : len(row)] = row[: len(header)]
    used = [i for i, name in enumerate(header) if name or grid[:, i].any()]
    names = [header[i] or f"column {i + 1}" for i in used]
    cells = pd.DataFrame(grid[:, used], pd.Index(body, name="line"), names, dtype=object)
    cells.attrs["decimal"] = _decimal_mark(cells, separator)
    return cells


def _read_rows(path: Path) -> tuple[list[list[str]], str]:
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            sheet = pd.read_excel(io.BytesIO(read_bytes(path)), header=None, engine="openpyxl")
            return sheet.astype(object).fillna("").map(str).to_numpy().tolist(), ","
        text = read_text(path)
        separator = max(";\t|,", key=lambda mark: _table_likeness(text, mark))
        return list(_split(text, separator)), separator
    except (csv.Error, zipfile.BadZipFile, KeyError) as error:
        raise InputError(f"it is not a readable table: {error}") from None


def _split(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _table_likeness(text: str, separator: str) -> int:
    """How many of the first lines this separator cuts into the same number of cells."""
    try:
        rows = list(islice(_split(text[:4_000_000], separator), _HEAD_LINES))
    except csv.Error:
        return 0
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _decimal_mark(cells: pd.DataFrame, separator: str) -> str | None:
    """The mark that the file's own numbers prove to be decimal, if they prove one."""
    text = "\n".join(cells.to_numpy().ravel())
    if "," not in text:
        return "." if separator in ",\t" or _proves(text, r"\.", ",") else None
    point, comma = _proves(text, r"\.", ","), _proves(text, ",", r"\.")
    if point != comma:
        return "." if point else ","
    return None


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
    text = column.astype("string").fillna("").str.strip().str.lower()
    text = text.replace({"true": "1", "false": "0", "yes": "1", "no": "0"})
    text = text.str.replace("\u2212", "-").str.replace("(?<=\\d)[ '\u00a0\u202f]", "", regex=True)
    if decimal is None:
        unclear = text.str.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
        _refuse(column, unclear, "could hold a decimal mark or a thousands mark; drop the latter")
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

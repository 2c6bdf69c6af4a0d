"""The cells under a table's header, as text and as numbers."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from gaszoo.errors import InputError
from gaszoo.tables import words
from gaszoo.tables.header import IsHeader, column_labels, find_header, without_copies
from gaszoo.tables.names import ends_in, has_unit, is_switch, letters
from gaszoo.tables.rows import NumericCell, read_rows

MAX_TEXT_CELLS = 200_000_000
_SUMMARY = re.compile(r"(?i)(?:grand )?(?:total|sum|average|avg|mean|min|max|count)\W*")
_EITHER_MARK = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_UNCLEAR = (
    "could hold a decimal mark or a thousands mark; drop the latter, or pass decimal= (--decimal)"
)


def read_cells(path: Path, is_header: IsHeader, sheet: str | None = None) -> pd.DataFrame:
    """The stripped text below the header, indexed by line number, without empty rows.

    `attrs["decimal"]` is the file's decimal mark, or None if it does not show one.
    """
    rows, separator = read_rows(path, sheet)
    filled = {line: row for line, row in enumerate(rows, 1) if any(row)}
    header_line, header = find_header(filled, is_header)
    # Exports that were joined end to end repeat their header.
    body = [line for line, row in filled.items() if line > header_line and row != header]
    if body and _is_summary(filled[body[-1]]):
        body.pop()
    if len(body) * len(header) > MAX_TEXT_CELLS:
        raise InputError(
            f"it has more than the limit of {MAX_TEXT_CELLS:,} cells; save it as Parquet"
        )
    grid = np.full((len(body), len(header)), "", dtype=object)
    for i, line in enumerate(body):
        row = filled[line]
        if any(row[len(header) :]):
            raise InputError(f"line {line} has {len(row)} cells, the header has {len(header)}")
        # As objects, or numpy would make plain text of a workbook's numbers.
        grid[i, : len(row)] = np.array(row[: len(header)], object)
    used = [i for i, name in enumerate(header) if name or grid[:, i].any()]
    names = np.take(column_labels(header), used).tolist()
    cells = pd.DataFrame(grid[:, used], pd.Index(body, name="line"), names, dtype=object)
    cells = without_copies(cells, header_line)
    cells.attrs["decimal"] = decimal_mark(grid, separator)
    return cells


def _is_summary(row: list[str]) -> bool:
    """A sum under a table has a label in its first cell, and no other text."""
    return bool(_SUMMARY.fullmatch(row[0])) and not re.search("[A-Za-z]{2}", "".join(row[1:]))


def decimal_mark(cells: np.ndarray, separator: str) -> str | None:
    """The mark that the file's own numbers prove to be decimal, if they prove one."""
    text = "\n".join([cell for cell in cells.ravel() if type(cell) is not NumericCell])
    point = _proves(text, ".")
    comma = _proves(text, ",")
    if comma and not point:
        # Where commas part the cells, a stray "1,2" is too little to make thousands of 52.125.
        is_stray = separator == "," and not re.search(r"\d\.\d{3}[.,]\d", text)
        return None if is_stray and re.search(r"(?m)^[+-]?\d+\.\d{3}$", text) else ","
    if point:
        return None if comma else "."
    if not re.search(r"\d,\d", text):
        return "." if separator in ",\t " else None
    # Semicolons are used because the comma is taken.
    return "," if separator == ";" else None


def _grouped(decimal: str) -> str:
    """The pattern of a number with marks between its thousands."""
    thousands = "," if decimal == "." else "."
    return rf"[+-]?[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+(?:[{decimal}]\d*)?"


def _proves(text: str, decimal: str) -> bool:
    """Whether a line is a number with this decimal mark, and could not be one with the other."""
    other = "," if decimal == "." else "."
    if "," not in text and decimal == "," and not re.search(r"\.\d{3}\.", text):
        return False
    with_decimals = rf"[+-]?(?:\d[\d ']*)?[{decimal}]\d+(?:[eE][+-]?\d+)?"
    number = rf"(?:{with_decimals}|{_grouped(decimal)})"
    return re.search(rf"(?m)^(?!{_grouped(other)}$|{_EITHER_MARK}$){number}$", text) is not None


def to_numbers(column: pd.Series, decimal: str | None = ".") -> np.ndarray:
    """A column as floats, blanks as NaN, and a switch's words, such as Open or Tripped, as 1 or 0.

    Args:
        column: Its name and index label the place of any fault.
        decimal: The decimal mark of its text. With None, a number such as 1,234 is refused.
    """
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    cells = column.to_numpy(object)
    if decimal == ".":
        try:
            return cells.astype(float)
        except (ValueError, TypeError):
            pass
    is_number = np.array([isinstance(cell, NumericCell | float) for cell in cells], bool)
    numbers = np.empty(len(cells))
    numbers[is_number] = cells[is_number].astype(float)
    text = column[~is_number].astype("string").fillna("")
    # Each spelling is read once, at the first place where it occurs.
    spellings = text.drop_duplicates()
    values, is_state = _read_spellings(spellings, decimal)
    numbers[~is_number] = values[pd.Index(spellings).get_indexer(text)]
    if is_state.any() and not could_be_switch(column.name, numbers):
        refuse_cell(spellings, is_state, "is not a number")
    return numbers


def could_be_switch(name: object, numbers: np.ndarray) -> bool:
    """By its name, or by having no unit and no values but 0 and 1."""
    if is_switch(name):
        return True
    return not has_unit(name) and bool(((numbers == 0) | (numbers == 1) | np.isnan(numbers)).all())


def _read_spellings(spellings: pd.Series, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The value of each, and whether it is the word for a state."""
    text = _with_decimal_point(spellings, _bare(spellings), decimal)
    is_word = pd.to_numeric(text, errors="coerce").isna().to_numpy(bool)
    values = text.mask(is_word, "nan").to_numpy(object).astype(float)
    is_word = is_word & ~text.isin(words.BLANKS).to_numpy(bool)
    values[is_word] = np.array([words.state_of(word) for word in spellings[is_word]], float)
    is_unknown = is_word & np.isnan(values)
    if is_switch(spellings.name):
        is_unknown[is_unknown] = [not words.is_no_reading(word) for word in spellings[is_unknown]]
        refuse_cell(spellings, is_unknown, words.ADVICE)
    refuse_cell(spellings, is_unknown, "is not a number")
    return values, is_word & ~np.isnan(values)


def _bare(spellings: pd.Series) -> pd.Series:
    """Without the column's own unit or spaces between thousands, and with a plain minus first."""
    text = spellings.str.normalize("NFKC").str.strip().str.lower()
    with_unit = text[text.str.contains(r"\d ?[a-df-z°%]")]
    for unit in with_unit.str.extract(r"\d ?([a-df-z°%][^\d]*3?[^\d]*)$")[0].dropna().unique()[:5]:
        if letters(unit) and ends_in(spellings.name, unit):
            text = text.str.removesuffix(unit).str.strip()
    text = text.str.replace(r"^\(([\d.,]+)\)$", r"-\1", regex=True)
    text = text.str.replace(r"^([\d.,]+)-$", r"-\1", regex=True)
    text = text.str.replace("\u2212", "-")
    is_spaced = text.str.fullmatch("[+-]?\\d{1,3}(?:[ '\u2019]\\d{3})+(?:[.,]\\d*)?")
    return text.mask(is_spaced, text.str.replace("[ '\u2019]", "", regex=True))


def _with_decimal_point(spellings: pd.Series, text: pd.Series, decimal: str | None) -> pd.Series:
    is_unclear = text.str.fullmatch(_EITHER_MARK)
    if decimal is None:
        refuse_cell(spellings, is_unclear, _UNCLEAR)
    elif decimal == "," and (is_unclear & text.str.contains(".", regex=False)).any():
        has_point = text.str.fullmatch(r"[+-]?\d*\.\d+") & ~is_unclear
        refuse_cell(spellings, has_point, "has a decimal point, but the decimal mark is a comma")
    result = text if decimal == "." else text.str.replace(",", ".")
    if decimal != ",":
        result = result.mask(text.str.fullmatch(_grouped(".")), text.str.replace(",", ""))
    if decimal != ".":
        ungrouped = text.str.replace(".", "").str.replace(",", ".")
        result = result.mask(text.str.fullmatch(_grouped(",")), ungrouped)
    return result


def refuse_cell(column: pd.Series, wrong: pd.Series | np.ndarray, cause: str) -> None:
    """Raise for the first cell that is `wrong`, naming its place and its text."""
    if wrong.any():
        at = int(np.argmax(np.asarray(wrong, bool)))
        place = f"{column.index.name or 'row'} {column.index[at]}, column {column.name}"
        raise InputError(f"{place}: '{column.iloc[at]}' {cause}")

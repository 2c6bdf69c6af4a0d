"""Writing tables."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, located, name_some
from gaszoo.files import PathLike, check_writable, replacing
from gaszoo.tables.large import write_numbers
from gaszoo.tables.rows import sheet_names

_FORMULA_STARTS = ("=", "+", "-", "@")
_ENDINGS = (".csv", ".xlsx", ".parquet", ".tsv", ".txt", ".dat", "")


def quote(text: object) -> object:
    """Keep a spreadsheet from running an id as a formula."""
    return f"'{text}" if isinstance(text, str) and text.startswith(_FORMULA_STARTS) else text


def unquote(text: object) -> object:
    is_quoted = isinstance(text, str) and text[:1] == "'" and text[1:].startswith(_FORMULA_STARTS)
    return str(text)[1:] if is_quoted else text


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    table = table.rename(columns=quote)
    if not isinstance(table.index, pd.DatetimeIndex):
        table = table.rename(index=quote)
    for name in table.select_dtypes(exclude=["number", "datetime", "datetimetz"]):
        table[name] = table[name].map(quote)
    return table


def check_table_path(path: PathLike) -> None:
    """Refuse a path that `write_table` cannot write, or where it would wipe other sheets."""
    check_writable(path)
    if Path(path).suffix.lower() not in _ENDINGS:
        raise InputError(f"{path}: end a table's name in .csv, .xlsx or .parquet")
    if len(sheets := sheets_at(Path(path))) > 1:
        raise InputError(
            f"{path}: writing it would wipe the sheets {name_some(sheets)}; choose another file"
        )


def sheets_at(path: Path) -> list[str]:
    """The sheets that writing to `path` would replace."""
    if path.suffix.lower() != ".xlsx" or not zipfile.is_zipfile(path):
        return []
    with located(path):
        return sheet_names(path)


def write_table(table: pd.DataFrame, path: PathLike, index: bool = True) -> None:
    """Write a table atomically.

    Args:
        table: Text that a spreadsheet would run as a formula is quoted.
        path: Its ending chooses CSV, Excel (.xlsx) or Parquet.
        index: Whether the index is written too, as the first column.
    """
    check_table_path(path)
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx" and (len(table) >= 2**20 or table.shape[1] >= 2**14):
        raise InputError(f"{path}: the table is too large for Excel; write .csv or .parquet")
    table = table if suffix == ".parquet" else as_text(table)
    is_timed = isinstance(table.index, pd.DatetimeIndex)
    with replacing(path) as scratch:
        if suffix == ".parquet":
            table.to_parquet(scratch, index=index)
        elif suffix == ".xlsx":
            # Excel has no time zones, so times go in as text with their offset.
            table = table.astype(dict.fromkeys(table.select_dtypes("datetimetz"), str))
            table = table.set_axis(table.index.astype(str)) if is_timed else table
            table.to_excel(scratch, index=index)
        elif suffix == ".tsv":
            table.to_csv(scratch, sep="\t", index=index, float_format="%.10g")
        elif index and is_timed and (table.dtypes == np.float64).all():
            write_numbers(table, scratch)
        else:
            table.to_csv(scratch, index=index, float_format="%.10g")

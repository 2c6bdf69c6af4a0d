"""Large CSV files, read and written by Arrow without a Python object for each cell."""

import csv
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import csv as arrow_csv

from gaszoo.files import MAX_FILE_BYTES
from gaszoo.tables.cells import decimal_mark
from gaszoo.tables.header import IsHeader, column_labels, find_header, without_copies
from gaszoo.tables.rows import HEAD_LINES, split_text

LARGE_BYTES = 200_000
_CELLS_AT_ONCE = 5_000_000


def read_large(
    path: Path, is_header: IsHeader, decimal: str | None, is_text: Callable[[str], bool]
) -> pd.DataFrame | None:
    """What `read_cells` gives, with numbers as numbers. None if the file is small or irregular.

    `is_text` says by its name whether a column stays text whatever it holds.
    """
    if not path.is_file() or not LARGE_BYTES < path.stat().st_size <= MAX_FILE_BYTES:
        return None
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = [file.readline(1_000_000) for _ in range(HEAD_LINES)]
        rows, separator = split_text("".join(lines))
        line, header = find_header({n: row for n, row in enumerate(rows, 1) if any(row)}, is_header)
        head = np.array([row for row in rows[line:] if len(row) == len(header)], object)
        decimal = decimal or decimal_mark(head, separator)
        if decimal is None or separator == " " or not len(head) or len(rows) != len(lines):
            return None
        names = column_labels(header)
        number = re.compile(rf"(?:[-+]?[\d{decimal}]\d*[{decimal}]?\d*(?:[eE][-+]?\d+)?)?")
        types = {
            name: "float64" if all(map(number.fullmatch, cells)) and not is_text(name) else "string"
            for name, cells in zip(names, head.T, strict=True)
        }
        table = arrow_csv.read_csv(
            path,
            arrow_csv.ReadOptions(skip_rows=line, column_names=names, block_size=1 << 24),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=types, decimal_point=decimal),
        )
    except (ValueError, OSError, csv.Error, pyarrow.ArrowException):
        return None
    cells = table.to_pandas(self_destruct=True)
    cells.index = pd.RangeIndex(line + 1, line + 1 + len(cells), name="line")
    cells = without_copies(cells, line)
    cells = _without_empty_rows(cells, [name for name in types if types[name] == "string"])
    for name in set(names) - set(header):
        if cells[name].isna().all():
            del cells[name]
    cells.attrs["decimal"] = decimal
    return cells


def _without_empty_rows(cells: pd.DataFrame, text: list[str]) -> pd.DataFrame:
    """Also strips the columns of `text`, and drops rows that repeat the header."""
    is_empty = np.ones(len(cells), bool)
    is_header = np.full(len(cells), len(text) == cells.shape[1])
    for name in text:
        cells[name] = cells[name].str.strip()
        is_empty &= (cells[name] == "").to_numpy(bool)
        if is_header.any():
            is_header &= (cells[name] == name).to_numpy(bool)
    if is_empty.any():
        is_empty[is_empty] = cells[is_empty].drop(columns=text).isna().all(axis=1)
    return cells[~(is_empty | is_header)] if (is_empty | is_header).any() else cells


def write_numbers(table: pd.DataFrame, path: Path) -> None:
    """A time table of floats to ten digits, many times faster than pandas writes it."""
    with path.open("wb") as file:
        file.write(table.iloc[:0].to_csv(lineterminator="\n").encode())
        stamps, rows = table.index.astype(str), max(_CELLS_AT_ONCE // (table.shape[1] + 1), 1)
        for first in range(0, len(table), rows):
            values = table.iloc[first : first + rows].to_numpy()
            digits = 9 - np.floor(np.log10(np.nan_to_num(np.abs(values), nan=1, posinf=1) + 1e-13))
            scale = 10.0 ** np.clip(digits, 0, 22)
            columns = [pyarrow.array(stamps[first : first + rows].tolist())]
            columns += [
                pyarrow.array(x, from_pandas=True)
                for x in np.ascontiguousarray((np.round(values * scale) / scale).T)
            ]
            part = pyarrow.Table.from_arrays(columns, [""] * len(columns))
            arrow_csv.write_csv(
                part, file, arrow_csv.WriteOptions(include_header=False, quoting_style="none")
            )

"""Large CSV files of plain numbers, read and written by Arrow without a Python object for each
cell.
"""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import csv as arrow_csv

from gaszoo.files import MAX_FILE_BYTES
from gaszoo.tables.cells import (
    HEAD_LINES,
    IsHeader,
    column_labels,
    decimal_mark,
    find_header,
    is_workbook,
    split_text,
)

LARGE_BYTES = 200_000
_CELLS_AT_ONCE = 5_000_000


def read_large(path: Path, is_header: IsHeader, decimal: str | None) -> pd.DataFrame | None:
    """What `read_cells` gives, with numbers as numbers. None if the file is small or irregular."""
    if (
        is_workbook(path)
        or not path.is_file()
        or not LARGE_BYTES < path.stat().st_size <= MAX_FILE_BYTES
    ):
        return None
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = [file.readline(1_000_000) for _ in range(HEAD_LINES)]
        rows, separator = split_text("".join(lines))
        line, header = find_header({n: row for n, row in enumerate(rows, 1) if any(row)}, is_header)
        head = np.array([row for row in rows[line:] if len(row) == len(header)], object)
        decimal = decimal or decimal_mark(head, separator)
        if decimal is None or not len(head) or len(rows) != len(lines):
            return None
        is_number = pd.DataFrame(head).apply(
            lambda column: column.str.fullmatch(rf"[-+\deE{decimal}]*(?<![-+])").all()
        )
        is_number &= ~pd.DataFrame(head).apply(
            lambda column: column.str.contains(r"\d[-.]\d+[-.]\d").any()
        )
        names = column_labels(header)
        types = {
            name: "float64" if number else "string"
            for name, number in zip(names, is_number, strict=True)
        }
        table = arrow_csv.read_csv(
            path,
            arrow_csv.ReadOptions(skip_rows=line, column_names=names, block_size=1 << 24),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=types, decimal_point=decimal),
        )
    except (ValueError, OSError, csv.Error, pyarrow.ArrowException):
        return None
    cells = table.to_pandas(self_destruct=True, split_blocks=True)
    text = [name for name, kind in types.items() if kind == "string"]
    cells[text] = cells[text].apply(lambda column: column.str.strip())
    cells.index = pd.RangeIndex(line + 1, line + 1 + len(cells), name="line")
    blank = (cells[text] == "").all(axis=1)
    blank[blank] = cells[blank].drop(columns=text).isna().all(axis=1)
    cells = cells[~blank] if blank.any() else cells
    for name in set(names) - set(header):
        if cells[name].isna().all():
            del cells[name]
    cells.attrs["decimal"] = decimal
    return cells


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

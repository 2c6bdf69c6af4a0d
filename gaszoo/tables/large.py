"""Large CSV files, read and written by Arrow without a Python object for each cell."""

import csv
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import csv as arrow_csv

from gaszoo.files import MAX_FILE_BYTES
from gaszoo.tables.cells import decimal_mark
from gaszoo.tables.header import IsHeader, column_labels, find_header, without_copies
from gaszoo.tables.rows import HEAD_LINES, split_text

LARGE_BYTES = 200_000
_BLOCK_BYTES = 16 * 1024**2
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
        is_number = [
            all(map(number.fullmatch, column)) and not is_text(name)
            for name, column in zip(names, head.T, strict=True)
        ]
        cells = _read_body(path, line, is_number, separator, decimal).set_axis(names, axis=1)
    except (ValueError, OSError, csv.Error, pyarrow.ArrowException):
        return None
    cells.index = pd.RangeIndex(line + 1, line + 1 + len(cells), name="line")
    cells = _without_empty_rows(without_copies(cells, line))
    for name in set(names) - set(header):
        if cells[name].isna().all():
            del cells[name]
    cells.attrs["decimal"] = decimal
    return cells


class _Block(NamedTuple):
    """Whole lines of a file."""

    first_byte: int
    size: int
    rows: slice


def _blocks(path: Path, header_lines: int) -> list[_Block]:
    blocks = []
    with path.open("rb") as file:
        for _ in range(header_lines):
            file.readline()
        row = 0
        while content := file.read(_BLOCK_BYTES) + file.readline():
            is_break = np.frombuffer(content, np.uint8) == ord("\n")
            lines = int(np.count_nonzero(is_break[:-1])) + 1
            blocks.append(_Block(file.tell() - len(content), len(content), slice(row, row + lines)))
            row += lines
    if not blocks:
        raise ValueError("its lines do not end in a line feed")
    return blocks


def _read_body(
    path: Path, header_lines: int, is_number: list[bool], separator: str, decimal: str
) -> pd.DataFrame:
    """Blocks go straight into one array, on all cores. Arrow's whole table would double memory."""
    names = [str(place) for place in range(len(is_number))]
    numeric = list(compress(names, is_number))
    types = dict.fromkeys(names, "string") | dict.fromkeys(numeric, "float64")
    options = (
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=2 * _BLOCK_BYTES),
        arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(column_types=types, decimal_point=decimal),
    )
    blocks = _blocks(path, header_lines)
    numbers = np.empty((blocks[-1].rows.stop, len(numeric)), order="F")

    def fill_and_return_text(block: _Block) -> pyarrow.Table:
        with path.open("rb") as file:
            file.seek(block.first_byte)
            part = arrow_csv.read_csv(pyarrow.BufferReader(file.read(block.size)), *options)
        if len(part) != block.rows.stop - block.rows.start:
            raise ValueError("a cell has several lines")
        if numeric:
            batch = part.select(numeric).combine_chunks().to_batches()[0]
            numbers[block.rows] = batch.to_tensor(null_to_nan=True, row_major=False)
        return part.select([name for name in names if types[name] == "string"])

    with ThreadPoolExecutor(pyarrow.cpu_count()) as pool:
        text = pyarrow.concat_tables(pool.map(fill_and_return_text, blocks)).to_pandas()
    cells = pd.DataFrame(numbers, columns=numeric, copy=False)
    return pd.concat([cells, text], axis=1)[names]


def _without_empty_rows(cells: pd.DataFrame) -> pd.DataFrame:
    """Also strips the text, and drops rows that repeat the header."""
    text = list(cells.select_dtypes(exclude="number"))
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
